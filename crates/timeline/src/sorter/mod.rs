//! A stable sort for streams that are nearly in order already, in bounded memory.
//!
//! Items go in as they arrive. The caller takes them out once it knows that nothing earlier is still to come, so
//! usually only a few are held. If the waiting items outgrow their memory, they go to a temporary file as a sorted
//! run, and are merged back in as their turn comes. A caller that takes nothing out until the end gets an ordinary
//! external sort.

mod lanes;
mod merge;
mod sortable;
mod spill;

use std::path::Path;

use lanes::Lanes;
pub use merge::Merge;
pub use sortable::Sortable;
pub use spill::{Spill, Spool};

use crate::error::{Error, Result};

const MEMORY_BYTES: usize = 12 << 20;

pub struct Sorter<T: Sortable> {
    in_memory: Lanes<T>,
    memory_bytes: usize,
    spill: Spill,
    spilled: Merge<T>,
    /// `push` cannot fail, which keeps its callers simple. The first error waits here for the next `pop`.
    error: Option<Error>,
}

impl<T: Sortable> Sorter<T> {
    /// A temporary file is made in `folder` only if one is needed.
    pub fn new(folder: &Path) -> Self {
        Self {
            in_memory: Lanes::default(),
            memory_bytes: MEMORY_BYTES,
            spill: Spill::on_disk(folder),
            spilled: Merge::default(),
            error: None,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.in_memory.push(item);
        if self.in_memory.bytes() >= self.memory_bytes {
            self.spill_memory();
        }
    }

    #[cold]
    fn spill_memory(&mut self) {
        let mut lanes = std::mem::take(&mut self.in_memory);
        if self.error.is_none() {
            let first_key = lanes.first_key();
            let mut run = self.spill.spool();
            let written = std::iter::from_fn(|| lanes.pop()).try_for_each(|item| run.push(&item));
            self.error = written.and_then(|()| self.spilled.add_run(first_key, run)).err();
        }
    }

    /// Fails if items were lost because they could not be spilled.
    #[inline(always)]
    pub fn check_error(&mut self) -> Result<()> {
        if self.error.is_none() { Ok(()) } else { self.error.take().map_or(Ok(()), Err) }
    }

    /// The key of the item that [`Self::pop`] would give.
    #[inline]
    pub fn first_key(&self) -> Option<T::Key> {
        match (self.spilled.first_key(), self.in_memory.first_key()) {
            (Some(spilled), Some(in_memory)) => Some(spilled.min(in_memory)),
            (spilled, in_memory) => spilled.or(in_memory),
        }
    }

    /// Takes out the first item. Of items with equal keys, the one that was pushed first comes first.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<T>> {
        self.pop_if(|_| true)
    }

    /// Takes out the first item, if its key passes a test.
    #[inline(always)]
    pub fn pop_if(&mut self, is_due: impl FnOnce(T::Key) -> bool) -> Result<Option<T>> {
        self.check_error()?;
        match self.first_key().filter(|&key| is_due(key)) {
            None => Ok(None),
            first if self.spilled.first_key() == first => self.spilled.pop(),
            Some(_) => Ok(self.in_memory.pop()),
        }
    }

    /// Moves items to `batch` while their keys are due and `has_room` allows. `has_room` is asked after each item,
    /// and the batch never grows past its capacity.
    #[inline]
    pub(crate) fn fill(
        &mut self,
        batch: &mut Vec<T>,
        is_due: impl Fn(T::Key) -> bool,
        mut has_room: impl FnMut(&T) -> bool,
    ) -> Result<()> {
        self.check_error()?;
        let has_spilled = self.spilled.first_key().is_some();
        while batch.len() < batch.capacity()
            && let Some(key) = self.first_key().filter(|&key| is_due(key))
        {
            if has_spilled && self.spilled.first_key() == Some(key) {
                batch.extend(self.spilled.pop()?);
            } else {
                self.in_memory.pop_into(batch);
            }
            if !batch.last().is_some_and(&mut has_room) {
                break;
            }
        }
        Ok(())
    }

    /// Moves all the items to a spool, in order, and adds that to `merge` as its next run.
    pub(crate) fn drain_into(mut self, merge: &mut Merge<T>, spill: &Spill) -> Result<()> {
        let first_key = self.first_key();
        let mut run = spill.spool();
        while let Some(item) = self.pop()? {
            run.push(&item)?;
        }
        merge.add_run(first_key, run)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
    struct Item {
        key: usize,
        arrival: usize,
    }

    impl Sortable for Item {
        type Key = usize;

        fn key(&self) -> usize {
            self.key
        }

        fn heap_bytes(&self) -> usize {
            0
        }
    }

    fn config() -> ProptestConfig {
        let rng_seed = prop::test_runner::RngSeed::Fixed(1);
        ProptestConfig { rng_seed, cases: 96, ..Default::default() }
    }

    proptest! {
        #![proptest_config(config())]

        /// The least memory spills every item, and the most never spills.
        #[test]
        fn equals_a_stable_sort_at_any_lateness(
            delays in prop::collection::vec(prop_oneof![8 => 0..6usize, 1 => 0..300usize], 0..600),
            memory_bytes in prop::sample::select(vec![1, 600, MEMORY_BYTES]),
        ) {
            let late = |(arrival, delay): (usize, &usize)| Item { key: (arrival / 3).saturating_sub(*delay), arrival };
            let mut items = Vec::from_iter(delays.iter().enumerate().map(late));
            let mut sorter = Sorter { memory_bytes, ..Sorter::new(&std::env::temp_dir()) };
            let mut sorted = Vec::new();
            for (arrival, &item) in items.iter().enumerate() {
                sorter.push(item);
                let still_to_come = items[arrival + 1..].iter().map(|item| item.key).min();
                while let Some(item) = sorter.pop_if(|key| still_to_come.is_none_or(|next| key < next)).unwrap() {
                    sorted.push(item);
                }
            }
            items.sort_by_key(|item| item.key);
            prop_assert_eq!(sorted, items);
        }
    }

    #[test]
    fn items_that_are_taken_out_in_time_need_no_file() {
        let mut sorter = Sorter { memory_bytes: 600, ..Sorter::new(Path::new("/nonexistent")) };
        for arrival in 0..1000 {
            sorter.push(Item { key: arrival ^ 1, arrival });
            while sorter.pop_if(|key| key < arrival).unwrap().is_some() {}
        }
        (0..1000).for_each(|arrival| sorter.push(Item { key: 2000, arrival }));
        assert!(matches!(sorter.pop(), Err(Error::Spill { .. })));
    }
}
