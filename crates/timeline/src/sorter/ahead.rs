//! Making batches on a second thread, a little ahead of their reader.

use std::io;
use std::sync::mpsc::{self, Receiver};

const BATCHES_AHEAD: usize = 16;

pub struct Ahead<T> {
    /// `None` after the last.
    batches: Option<Receiver<io::Result<Vec<T>>>>,
}

impl<T: Send + 'static> Ahead<T> {
    /// `make` is given a function that takes each batch, and that returns false once this is dropped.
    pub fn start(
        make: impl FnOnce(&dyn Fn(Vec<T>) -> bool) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        host::spawn_background("ahead", move || {
            let made = make(&|batch| batch.is_empty() || sender.send(Ok(batch)).is_ok());
            // The last batch is empty, so a thread that died does not pass for the end.
            let _ = sender.send(made.map(|()| Vec::new()));
        })?;
        Ok(Self { batches: Some(batches) })
    }
}

impl<T> Iterator for Ahead<T> {
    type Item = io::Result<Vec<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        let batches = self.batches.take()?;
        match batches.recv().unwrap_or_else(|error| Err(io::Error::other(error))) {
            Ok(batch) if batch.is_empty() => None,
            Ok(batch) => {
                self.batches = Some(batches);
                Some(Ok(batch))
            }
            failed => Some(failed),
        }
    }
}
