//! Encoding and writing on a second thread, while the first goes on formatting.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use capture::FileSeal;
use nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED;
use nix::fcntl::posix_fadvise;

/// Where batches end up.
pub trait Sink: Send + 'static {
    type Batch: Send + 'static;
    /// How many batches may wait for the sink.
    const QUEUE_LENGTH: usize;

    fn write_batch(&mut self, batch: Self::Batch) -> io::Result<()>;
}

/// Only this much of a file is left in the page cache. Gigabytes of output would push the user's own data out of it,
/// and the kernel reuses a few pages faster than it finds new ones.
const CACHED_BYTES: u64 = 256 << 20;
const RELEASE_EVERY_BYTES: u64 = 32 << 20;

/// A file of text that may grow very large. Its checksum is taken as it is written, which saves reading it again.
pub struct LargeFile {
    file: File,
    bytes: u64,
    checksum: crc32fast::Hasher,
}

impl LargeFile {
    pub fn new(file: File) -> Self {
        Self { file, bytes: 0, checksum: crc32fast::Hasher::new() }
    }

    pub fn seal(self) -> FileSeal {
        FileSeal { bytes: self.bytes, crc32: self.checksum.finalize() }
    }
}

impl Sink for LargeFile {
    type Batch = Vec<u8>;
    const QUEUE_LENGTH: usize = 4;

    fn write_batch(&mut self, batch: Vec<u8>) -> io::Result<()> {
        self.checksum.update(&batch);
        self.file.write_all(&batch)?;
        self.bytes += batch.len() as u64;
        if self.bytes > CACHED_BYTES && self.bytes % RELEASE_EVERY_BYTES < batch.len() as u64 {
            // This starts the writing back, and frees the pages that are done. It is only advice, so it may fail.
            let _ = posix_fadvise(&self.file, CACHED_BYTES as i64, 0, POSIX_FADV_DONTNEED);
        }
        Ok(())
    }
}

/// Hands batches to a sink on another thread. A file of one batch needs no thread, which matters when a thousand
/// processes each get their own files.
pub struct BackgroundWriter<S: Sink>(State<S>);

enum State<S: Sink> {
    Idle(S),
    Running(SyncSender<S::Batch>, JoinHandle<io::Result<S>>),
    Failed,
}

impl<S: Sink> BackgroundWriter<S> {
    pub fn new(sink: S) -> Self {
        Self(State::Idle(sink))
    }

    /// Queues a batch. The writing happens later, so an error that this returns may come from an earlier batch.
    pub fn write(&mut self, batch: S::Batch) -> io::Result<()> {
        let (sender, thread) = match std::mem::replace(&mut self.0, State::Failed) {
            State::Idle(mut sink) => {
                let (sender, batches) = mpsc::sync_channel(S::QUEUE_LENGTH);
                let write_all = move || {
                    batches.iter().try_for_each(|batch| sink.write_batch(batch))?;
                    Ok(sink)
                };
                (sender, host::spawn_joinable("write", write_all)?)
            }
            State::Running(sender, thread) => (sender, thread),
            State::Failed => return Err(earlier_failure()),
        };
        if sender.send(batch).is_err() {
            return host::join(thread).and(Err(earlier_failure()));
        }
        self.0 = State::Running(sender, thread);
        Ok(())
    }

    /// Waits for the earlier batches, writes the last one, and gives the sink back.
    pub fn finish(self, last_batch: S::Batch) -> io::Result<S> {
        let mut sink = match self.0 {
            State::Idle(sink) => sink,
            State::Running(sender, thread) => {
                drop(sender);
                host::join(thread)?
            }
            State::Failed => return Err(earlier_failure()),
        };
        sink.write_batch(last_batch)?;
        Ok(sink)
    }
}

impl<S: Sink<Batch = Vec<u8>>> BackgroundWriter<S> {
    /// Takes the bytes out of `buffer` once they are enough for a batch.
    #[inline]
    pub fn write_if_full(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        if buffer.len() < BATCH_BYTES {
            return Ok(());
        }
        // The extra room is for the row that fills the batch.
        self.write(std::mem::replace(buffer, Vec::with_capacity(BATCH_BYTES + BATCH_BYTES / 8)))
    }
}

/// The size at which a buffer of bytes becomes a batch. Perfetto takes at most twice this much in a compressed packet.
pub const BATCH_BYTES: usize = 256 << 10;

fn earlier_failure() -> io::Error {
    io::Error::other("an earlier write failed")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps batches until it has no room left.
    #[derive(Debug)]
    struct SmallDisk {
        batches: Vec<u32>,
        room: usize,
    }

    impl Sink for SmallDisk {
        type Batch = u32;
        const QUEUE_LENGTH: usize = 2;

        fn write_batch(&mut self, batch: u32) -> io::Result<()> {
            self.room = self.room.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
            self.batches.push(batch);
            Ok(())
        }
    }

    fn write_twenty(room: usize) -> io::Result<SmallDisk> {
        let mut writer = BackgroundWriter::new(SmallDisk { batches: Vec::new(), room });
        (0..19).try_for_each(|batch| writer.write(batch))?;
        writer.finish(19)
    }

    #[test]
    fn batches_keep_their_order() {
        assert_eq!(write_twenty(20).unwrap().batches, Vec::from_iter(0..20));
    }

    #[test]
    fn a_failed_write_is_reported_with_its_cause() {
        for room in [0, 18, 19] {
            assert_eq!(write_twenty(room).unwrap_err().kind(), io::ErrorKind::StorageFull);
        }
    }
}
