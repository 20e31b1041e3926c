//! How many events of each sort a pass has shown.

use std::collections::BTreeSet;

use job::{Format, Output};
use model::Kind;
use timeline::{Catalog, Category, Event};

/// Below this duration, the time that timestamping adds to a counter of elapsed time is over 5% of it.
const SHORT_KERNEL_NS: u64 = 25_000;

#[derive(Default)]
pub struct EventCounts {
    /// A run has only a few categories, so a search of this list is quicker than a map.
    by_category: Vec<(Category, u64)>,
    /// The values that the program's own NVTX counters gave.
    pub counter_samples: u64,
    pub kernels_with_counters: u64,
    pub short_kernels_with_counters: u64,
    pub pids_with_counters: BTreeSet<u32>,
}

impl EventCounts {
    #[inline]
    pub(crate) fn add(&mut self, catalog: &Catalog, event: &Event, has_counters: bool) {
        let category = catalog.category(event);
        match self.by_category.iter_mut().find(|(known, _)| *known == category) {
            Some((_, count)) => *count += 1,
            None => self.by_category.push((category, 1)),
        }
        if has_counters {
            let is_short = event.duration().is_some_and(|duration| duration < SHORT_KERNEL_NS);
            self.kernels_with_counters += 1;
            self.short_kernels_with_counters += u64::from(is_short);
            self.pids_with_counters.insert(catalog.pid(event));
        }
    }

    pub fn total(&self) -> u64 {
        self.by_category.iter().map(|(_, count)| count).sum()
    }

    pub fn of(&self, kind: Kind) -> u64 {
        let of_kind = self.by_category.iter().filter(|(category, _)| category.kind == kind);
        of_kind.map(|(_, count)| count).sum()
    }

    /// Whether a minimum number of records leaves out some file. In CSV, each category has a file of its own.
    pub(crate) fn is_below(&self, minimum: u64, output: &Output) -> bool {
        let has_small_category = self.by_category.iter().any(|&(_, count)| count < minimum);
        (1..minimum).contains(&self.total())
            || has_small_category && output.formats.contains(&Format::Csv)
    }
}
