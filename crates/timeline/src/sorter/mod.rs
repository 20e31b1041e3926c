//! A stable sort of more items than fit in memory: sorted runs in one temporary file, then merged.

mod ahead;
mod spill;

use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

pub use ahead::Ahead;
use serde::Serialize;
use serde::de::DeserializeOwned;
use spill::{Merge, Spill};

pub type Key = (u64, u64);

const RUN_BYTES: usize = 12 << 20;
/// Of encoded items. Decoded, a batch should still fit the processor's cache.
const BATCH_BYTES: usize = 32 << 10;

pub struct Sorter<T> {
    folder: PathBuf,
    run_bytes: usize,
    run: Run,
    count: u64,
    /// Writes the run before, and gives its memory back.
    writing: Option<JoinHandle<io::Result<(Spill, Run)>>>,
    /// `push` cannot fail, which keeps its callers simple: the first error waits for `finish`.
    error: Option<io::Error>,
    items: PhantomData<T>,
}

/// Items that have not been spilled.
#[derive(Default)]
struct Run {
    /// Encoded end to end.
    arena: Vec<u8>,
    index: Vec<(Key, Range<u32>)>,
}

impl Run {
    fn write_to(&mut self, spill: &mut Spill) -> io::Result<()> {
        self.index.sort_by_key(|(key, _)| *key);
        for (key, at) in self.index.drain(..) {
            spill.write(key, &self.arena[at.start as usize..at.end as usize])?;
        }
        self.arena.clear();
        spill.end_run()
    }
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Sorter<T> {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            run_bytes: RUN_BYTES,
            run: Run::default(),
            count: 0,
            writing: None,
            error: None,
            items: PhantomData,
        }
    }

    #[inline]
    pub fn push(&mut self, key: Key, item: &T) {
        self.count += 1;
        let Run { arena, index } = &mut self.run;
        let start = arena.len() as u32;
        record::append_encoded(item, arena);
        index.push((key, start..arena.len() as u32));
        if arena.len() + size_of_val(&index[..]) >= self.run_bytes {
            let full = std::mem::take(&mut self.run);
            if self.error.is_none() {
                self.error = self.begin_writing(full).err();
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    #[cold]
    fn begin_writing(&mut self, mut full: Run) -> io::Result<()> {
        let mut spill = match self.wait_for_writing()? {
            Some((spill, empty)) => {
                self.run = empty;
                spill
            }
            None => Spill::create(&self.folder)?,
        };
        let write = move || full.write_to(&mut spill).map(|()| (spill, full));
        self.writing = Some(host::spawn_joinable("sort", write)?);
        Ok(())
    }

    fn wait_for_writing(&mut self) -> io::Result<Option<(Spill, Run)>> {
        self.writing.take().map(host::join).transpose()
    }

    pub fn finish(mut self) -> io::Result<Sorted<T>> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let source = match self.wait_for_writing()? {
            Some((mut spill, _)) => {
                self.run.write_to(&mut spill)?;
                let merge = spill.merge(&self.folder)?;
                Source::Disk(Ahead::start(|send| decode_all(merge, send))?)
            }
            None => {
                self.run.index.sort_by_key(|(key, _)| *key);
                Source::Memory { arena: self.run.arena, index: self.run.index.into_iter() }
            }
        };
        Ok(Sorted { source, batch: Vec::new().into_iter() })
    }
}

fn decode_all<T: DeserializeOwned>(
    mut merge: Merge,
    send: &dyn Fn(Vec<T>) -> bool,
) -> io::Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while let Some(taken) = merge
        .take_least(|_, item| decode(item).map(|decoded| batch.push(decoded)).map(|()| item.len()))
    {
        bytes += taken?;
        if bytes >= BATCH_BYTES {
            let next = Vec::with_capacity(batch.len() * 9 / 8);
            bytes = 0;
            if !send(std::mem::replace(&mut batch, next)) {
                return Ok(());
            }
        }
    }
    send(batch);
    Ok(())
}

pub struct Sorted<T> {
    source: Source<T>,
    batch: std::vec::IntoIter<T>,
}

enum Source<T> {
    Memory { arena: Vec<u8>, index: std::vec::IntoIter<(Key, Range<u32>)> },
    Disk(Ahead<T>),
}

impl<T: DeserializeOwned> Sorted<T> {
    pub fn next_batch(&mut self) -> Option<io::Result<Vec<T>>> {
        const FROM_MEMORY: usize = 256;
        match &mut self.source {
            _ if self.batch.len() > 0 => Some(Ok(self.batch.by_ref().collect())),
            Source::Memory { arena, index } => (index.len() > 0).then(|| {
                index
                    .take(FROM_MEMORY)
                    .map(|(_, at)| decode(&arena[at.start as usize..at.end as usize]))
                    .collect()
            }),
            Source::Disk(ahead) => ahead.next(),
        }
    }
}

impl<T: DeserializeOwned> Iterator for Sorted<T> {
    type Item = io::Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.batch.len() == 0 {
            match self.next_batch()? {
                Ok(batch) => self.batch = batch.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        self.batch.next().map(Ok)
    }
}

#[inline]
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        /// Runs of one item force merges of merges; the largest size never spills.
        #[test]
        fn equals_a_stable_sort(keys in prop::collection::vec((0..20u64, 0..3u64), 0..600), run_bytes in prop::sample::select(vec![1, 300, RUN_BYTES])) {
            let mut sorter = Sorter { run_bytes, ..Sorter::new(&std::env::temp_dir()) };
            keys.iter().enumerate().for_each(|(position, key)| sorter.push(*key, &position));
            let mut expected: Vec<_> = (0..keys.len()).collect();
            expected.sort_by_key(|&position| keys[position]);
            prop_assert_eq!(sorter.finish().unwrap().collect::<io::Result<Vec<_>>>().unwrap(), expected);
        }
    }
}
