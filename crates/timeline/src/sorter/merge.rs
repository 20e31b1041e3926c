//! Merging sorted runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::sortable::Sortable;
use super::spill::{Spool, SpoolReader};
use crate::error::Result;

/// Gives the items of several sorted runs in one order. A run is not read until its first item is due, so runs that
/// follow each other take no memory while they wait.
pub struct Merge<T: Sortable> {
    runs: Vec<SortedRun<T>>,
    /// Each run's next key. On a tie the earlier run wins, which keeps a sort stable.
    next_keys: BinaryHeap<Reverse<(T::Key, usize)>>,
}

struct SortedRun<T> {
    reader: SpoolReader<T>,
    /// `None` until the run's first item is due.
    next_item: Option<T>,
}

impl<T: Sortable> Default for Merge<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), next_keys: BinaryHeap::new() }
    }
}

impl<T: Sortable> Merge<T> {
    /// `first_key` is `None` for a run that is empty.
    pub(crate) fn add_run(&mut self, first_key: Option<T::Key>, items: Spool<T>) -> Result<()> {
        let reader = items.read()?;
        self.next_keys.extend(first_key.map(|key| Reverse((key, self.runs.len()))));
        self.runs.push(SortedRun { reader, next_item: None });
        Ok(())
    }

    /// Adds the runs of another merge after this one's own.
    pub(crate) fn append(&mut self, other: Self) {
        let offset = self.runs.len();
        let shifted =
            other.next_keys.into_iter().map(|Reverse((key, run))| Reverse((key, run + offset)));
        self.next_keys.extend(shifted);
        self.runs.extend(other.runs);
    }

    #[inline]
    pub(super) fn first_key(&self) -> Option<T::Key> {
        self.next_keys.peek().map(|Reverse((key, _))| *key)
    }

    pub fn pop(&mut self) -> Result<Option<T>> {
        let Some(mut first) = self.next_keys.peek_mut() else { return Ok(None) };
        let Reverse((_, index)) = *first;
        let run = &mut self.runs[index];
        if run.next_item.is_none() {
            run.next_item = run.reader.next_item()?;
        }
        let item = std::mem::replace(&mut run.next_item, run.reader.next_item()?);
        match &run.next_item {
            Some(next) => *first = Reverse((next.key(), index)),
            None => drop(PeekMut::pop(first)),
        }
        Ok(item)
    }
}
