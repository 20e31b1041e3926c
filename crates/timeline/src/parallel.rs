//! Doing the same work for several processes at once.

use std::io;

use rayon::prelude::*;

use crate::error::{Error, Result};

/// Returns the results in the order of the items.
pub fn map_in_parallel<Item: Send, Output: Send>(
    items: Vec<Item>,
    work: impl Fn(Item) -> Result<Output> + Send + Sync,
) -> Result<Vec<Output>> {
    if items.len() < 2 {
        return items.into_iter().map(work).collect();
    }
    // rayon's own threads take signals, and would swallow those that the launcher waits for during its next run.
    let spawn = |thread: rayon::ThreadBuilder| host::spawn_background("process", || thread.run());
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(spawn).build();
    let pool = pool.map_err(|cause| Error::Thread(io::Error::other(cause)))?;
    pool.install(|| items.into_par_iter().map(work).collect())
}
