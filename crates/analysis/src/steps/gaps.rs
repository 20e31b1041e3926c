//! Single gaps in the GPU's work that the host caused, for a timeline to show.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use timeline::{CallSite, Stacks};

use super::account::{IdleAccount, Part};
use super::log::Log;

/// A run can have millions of gaps, so only this many of its first ones are kept, and then this many of the longest.
const FIRST_GAPS: usize = 30_000;
const LONGEST_GAPS: usize = 10_000;

/// Gaps are ordered by their lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub length: u64,
    pub start: u64,
    /// An index into the catalog's processes.
    pub process: u32,
    /// What the host spent most of the gap on, and where it was then.
    pub cause: Part,
    pub site: CallSite,
}

#[derive(Default)]
pub struct Gaps {
    first: Vec<Gap>,
    longest: BinaryHeap<Reverse<Gap>>,
}

impl Gaps {
    pub fn iter(&self) -> impl Iterator<Item = &Gap> {
        self.first.iter().chain(self.longest.iter().map(|Reverse(gap)| gap))
    }

    /// The time up to which no gap of this process was dropped.
    pub fn complete_until(&self, process: u32) -> u64 {
        if self.longest.len() < LONGEST_GAPS {
            return u64::MAX;
        }
        self.first.iter().rfind(|gap| gap.process == process).map_or(0, |gap| gap.start)
    }

    /// Takes the gaps before some of a log's operations, which must be in call order.
    pub(super) fn add(&mut self, log: &Log, stacks: &Stacks, process: u32, indices: Range<usize>) {
        for index in indices {
            let operation = &log.operations[index];
            let length = operation.gap_before;
            let start = operation.work.start - length;
            let was_queued = operation.call.end <= start;
            if was_queued || operation.lacks_call || !self.would_keep(length) {
                continue;
            }
            let mut account = IdleAccount::default();
            account.add(log, stacks, index..index + 1);
            if let Some((cause, site)) = account.main_cause(log) {
                self.keep(Gap { length, start, process, cause, site });
            }
        }
    }

    fn would_keep(&self, length: u64) -> bool {
        let shortest = self.longest.peek().filter(|_| self.longest.len() == LONGEST_GAPS);
        length > shortest.map_or(0, |Reverse(gap)| gap.length)
    }

    fn keep(&mut self, gap: Gap) {
        if self.first.len() < FIRST_GAPS {
            return self.first.push(gap);
        }
        self.longest.push(Reverse(gap));
        if self.longest.len() > LONGEST_GAPS {
            self.longest.pop();
        }
    }
}
