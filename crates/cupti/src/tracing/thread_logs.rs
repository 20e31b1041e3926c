//! Lists to which the program's threads append, and which a thread of ours empties.

use std::sync::Mutex;

/// Threads share this many lists, so that they seldom wait for each other.
const LOGS: usize = 16;

pub struct ThreadLogs<T>([Log<T>; LOGS]);

/// One list, aligned so that no two lists share a cache line.
#[repr(align(128))]
struct Log<T>(Mutex<Vec<T>>);

impl<T> Default for ThreadLogs<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Log(Mutex::default())))
    }
}

impl<T> ThreadLogs<T> {
    /// Returns how long the calling thread's list now is.
    #[inline]
    pub fn push(&self, item: T) -> usize {
        let mut items = host::lock(&self.0[host::thread_id() as usize % LOGS].0);
        items.push(item);
        items.len()
    }

    /// Each thread's items come in the order in which it added them.
    pub fn take_all(&self) -> Vec<T> {
        let mut items = Vec::new();
        // Each list keeps its memory, so that the program's threads need not allocate.
        self.0.iter().for_each(|log| items.append(&mut host::lock(&log.0)));
        items
    }
}
