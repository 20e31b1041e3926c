//! Sorted runs on disk, and merging them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::Key;

const FAN_IN: usize = 128;
const READ_AHEAD_BYTES: usize = 64 << 10;

/// Sorted runs, end to end in a file that has no name.
pub struct Spill {
    file: Arc<File>,
    writer: BufWriter<Arc<File>>,
    written: u64,
    runs: Vec<Range<u64>>,
}

/// The key, then the length of the item.
const HEAD_BYTES: usize = 20;

impl Spill {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let file = Arc::new(tempfile::tempfile_in(folder)?);
        Ok(Self {
            writer: BufWriter::with_capacity(1 << 20, Arc::clone(&file)),
            file,
            written: 0,
            runs: Vec::new(),
        })
    }

    #[inline]
    pub fn write(&mut self, key: Key, item: &[u8]) -> io::Result<()> {
        self.written += (HEAD_BYTES + item.len()) as u64;
        let mut head = [0; HEAD_BYTES];
        head[..16].copy_from_slice(&(u128::from(key.0) << 64 | u128::from(key.1)).to_le_bytes());
        head[16..].copy_from_slice(&(item.len() as u32).to_le_bytes());
        self.writer.write_all(&head)?;
        self.writer.write_all(item)
    }

    pub fn end_run(&mut self) -> io::Result<()> {
        self.runs.push(self.runs.last().map_or(0, |run| run.end)..self.written);
        self.writer.flush()
    }

    pub fn merge(mut self, folder: &Path) -> io::Result<Merge> {
        while self.runs.len() > FAN_IN {
            let mut fewer = Self::create(folder)?;
            for runs in self.runs.chunks(FAN_IN) {
                let mut merge = Merge::new(&self.file, runs)?;
                while merge.take_least(|key, item| fewer.write(key, item)).transpose()?.is_some() {}
                fewer.end_run()?;
            }
            self = fewer;
        }
        Merge::new(&self.file, &self.runs)
    }
}

pub struct Merge {
    runs: Vec<RunReader>,
    /// Each run's next key. On a tie the earlier run wins, which makes the sort stable.
    heads: BinaryHeap<Reverse<(Key, usize)>>,
}

impl Merge {
    fn new(file: &Arc<File>, runs: &[Range<u64>]) -> io::Result<Self> {
        let mut merge = Self { runs: Vec::new(), heads: BinaryHeap::new() };
        for (number, range) in runs.iter().enumerate() {
            let mut run = RunReader {
                file: Arc::clone(file),
                unread: range.clone(),
                buffer: Vec::new(),
                item: 0..0,
            };
            merge.heads.extend(run.advance()?.map(|key| Reverse((key, number))));
            merge.runs.push(run);
        }
        Ok(merge)
    }

    #[inline]
    pub fn take_least<R>(
        &mut self,
        take: impl FnOnce(Key, &[u8]) -> io::Result<R>,
    ) -> Option<io::Result<R>> {
        let mut head = self.heads.peek_mut()?;
        let Reverse((key, number)) = *head;
        let run = &mut self.runs[number];
        let taken = take(key, &run.buffer[run.item.clone()]);
        match run.advance() {
            Ok(Some(next)) => *head = Reverse((next, number)),
            Ok(None) => drop(PeekMut::pop(head)),
            Err(error) => return Some(Err(error)),
        }
        Some(taken)
    }
}

struct RunReader {
    file: Arc<File>,
    /// What is left in the file.
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// In the buffer.
    item: Range<usize>,
}

impl RunReader {
    /// Moves to the next item, and returns its key.
    #[inline]
    fn advance(&mut self) -> io::Result<Option<Key>> {
        loop {
            let (at, mut needed) = (self.item.end, HEAD_BYTES);
            if let Some((key, rest)) = self.buffer[at..].split_first_chunk()
                && let Some(length) = rest.first_chunk()
            {
                needed += u32::from_le_bytes(*length) as usize;
                if at + needed <= self.buffer.len() {
                    self.item = at + HEAD_BYTES..at + needed;
                    let key = u128::from_le_bytes(*key);
                    return Ok(Some(((key >> 64) as u64, key as u64)));
                }
            }
            if self.unread.is_empty() {
                return Ok(None);
            }
            self.refill(needed)?;
        }
    }

    #[cold]
    fn refill(&mut self, needed: usize) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.item).end);
        let (kept, left) = (self.buffer.len(), self.unread.end - self.unread.start);
        let more = left.min((needed.max(READ_AHEAD_BYTES) - kept) as u64);
        self.buffer.resize(kept + more as usize, 0);
        self.file.read_exact_at(&mut self.buffer[kept..], self.unread.start)?;
        self.unread.start += more;
        Ok(())
    }
}
