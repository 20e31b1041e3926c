//! Running one stage on a thread of its own, a few batches ahead of the next stage.

use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;

use crate::error::{Error, Result};

const BATCHES_AHEAD: usize = 8;
/// Handing a batch over costs a system call, and a larger one would not stay in the processor's cache.
pub const BATCH_ITEMS: usize = 1024;
/// A batch of items with long names is handed over once their text reaches this size.
pub const BATCH_HEAP_BYTES: usize = 1 << 20;

/// Takes a batch. It fails once the [`Prefetcher`] has been dropped, which tells the producer to stop.
pub type SendBatch<'a, Batch> = &'a mut dyn FnMut(Batch) -> Result<()>;

pub struct Prefetcher<Batch, Outcome> {
    batches: Receiver<Batch>,
    producer: JoinHandle<Result<Outcome>>,
}

impl<Batch: Send + 'static, Outcome: Send + 'static> Prefetcher<Batch, Outcome> {
    pub fn start(
        name: &str,
        produce: impl FnOnce(SendBatch<Batch>) -> Result<Outcome> + Send + 'static,
    ) -> Result<Self> {
        let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        let body = move || produce(&mut |batch| sender.send(batch).map_err(|_| Error::Abandoned));
        let producer = host::spawn_joinable(name, body).map_err(Error::Thread)?;
        Ok(Self { batches, producer })
    }

    /// `None` once the producer has ended. Only [`Self::finish`] says whether it ended well.
    pub fn next_batch(&mut self) -> Option<Batch> {
        self.batches.recv().ok()
    }

    pub fn finish(self) -> Result<Outcome> {
        drop(self.batches);
        host::join(self.producer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_producer_that_fails_does_not_pass_for_one_that_finished() {
        let produce =
            |send: SendBatch<u32>| send(1).and(Err::<(), _>(Error::Unalike(Default::default())));
        let mut prefetcher = Prefetcher::start("test", produce).unwrap();
        assert_eq!([prefetcher.next_batch(), prefetcher.next_batch()], [Some(1), None]);
        assert!(matches!(prefetcher.finish(), Err(Error::Unalike(_))));
    }
}
