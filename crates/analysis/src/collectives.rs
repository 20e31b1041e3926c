//! Where the time of communication kernels goes: moving data, or waiting for the slowest rank.
//!
//! The ranks of one collective end together, and the rank that came last does not wait. So its time is the transfer,
//! and what any other rank took beyond that was waiting. Only durations are compared, so the hosts' clocks need not
//! agree closely.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use model::Span;
use timeline::{Catalog, Event};

use crate::steps::{length, overlap};
use crate::{WorkGroup, WorkKind};

/// The kernels of one collective end within this time of each other, or within the longer one's duration over this
/// divisor.
const END_TOLERANCE_NS: u64 = 200_000;
const END_TOLERANCE_SHARE: u64 = 4;

/// The totals of one communication kernel on one process, or on all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CollectiveTimes {
    pub calls: u64,
    pub total: u64,
    /// The calls that were found on another process too. Nothing is known of the waiting in the rest.
    pub matched_calls: u64,
    pub waiting: u64,
    /// The time in which a kernel of the same process computed too.
    pub overlapped: u64,
}

impl CollectiveTimes {
    pub fn known_waiting(&self) -> Option<u64> {
        (self.matched_calls > 0).then_some(self.waiting)
    }

    pub fn known_transfer(&self) -> Option<u64> {
        self.known_waiting().map(|waiting| self.total - waiting)
    }

    fn add(&mut self, more: &Self) {
        self.calls += more.calls;
        self.total = self.total.saturating_add(more.total);
        self.matched_calls += more.matched_calls;
        self.waiting = self.waiting.saturating_add(more.waiting);
        self.overlapped = self.overlapped.saturating_add(more.overlapped);
    }
}

/// A process and one of its GPUs.
type Worker = (u32, u32);

#[derive(Default)]
pub struct Collectives {
    /// By the group of work and the process.
    pub rows: BTreeMap<(usize, u32), CollectiveTimes>,
    /// Whether some ranks of the job are not in the run. One of those may have been later still.
    pub lacks_ranks: bool,
    /// Whether the run has any communication kernel. Most have none, and then nothing is looked at.
    is_active: bool,
    /// By group, the collectives that more ranks may still join, each with the kernels that were seen.
    open: BTreeMap<usize, VecDeque<Vec<(Worker, Span)>>>,
    activity: BTreeMap<Worker, WorkerActivity>,
}

#[derive(Default)]
struct WorkerActivity {
    computes_until: u64,
    /// The communication kernels that may still be running, each with its group.
    communicating: Vec<(usize, Span)>,
}

impl Collectives {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        let ranks = Vec::from_iter(catalog.processes.iter().filter_map(|info| info.position.rank));
        let present = BTreeSet::from_iter(ranks.iter().map(|rank| rank.number));
        Self {
            lacks_ranks: ranks.iter().any(|rank| rank.of > present.len() as u64),
            is_active: catalog.kernels.iter().any(|kernel| kernel.communicates),
            ..Self::default()
        }
    }

    /// Work must come in the order of its starts.
    #[inline]
    pub(crate) fn add(&mut self, event: &Event, group_index: usize, group: &WorkGroup) {
        if self.is_active
            && group.kind != WorkKind::Transfer
            && let Some((placement, span)) = event.placement().zip(event.times())
        {
            let worker = (event.process, placement.device);
            if group.communicates {
                self.add_collective(worker, group_index, span)
            } else {
                self.add_compute(worker, span)
            }
        }
    }

    fn add_compute(&mut self, worker: Worker, span: Span) {
        let activity = self.activity.entry(worker).or_default();
        activity.communicating.retain(|(_, kernel)| kernel.end > span.start);
        let newly_covered = Span { start: span.start.max(activity.computes_until), end: span.end };
        activity.computes_until = activity.computes_until.max(span.end);
        for &(group, kernel) in &activity.communicating {
            let overlapped = length(overlap(kernel, newly_covered));
            self.rows
                .entry((group, worker.0))
                .or_default()
                .add(&CollectiveTimes { overlapped, ..CollectiveTimes::default() });
        }
    }

    fn add_collective(&mut self, worker: Worker, group: usize, span: Span) {
        let activity = self.activity.entry(worker).or_default();
        activity.communicating.retain(|(_, kernel)| kernel.end > span.start);
        activity.communicating.push((group, span));
        let overlapped = activity.computes_until.min(span.end).saturating_sub(span.start);
        let times = CollectiveTimes {
            calls: 1,
            total: length(span),
            overlapped,
            ..CollectiveTimes::default()
        };
        self.rows.entry((group, worker.0)).or_default().add(&times);

        let open = self.open.entry(group).or_default();
        let is_over = |kernels: &mut Vec<(Worker, Span)>| {
            kernels[0].1.end.saturating_add(END_TOLERANCE_NS) < span.start
        };
        while let Some(kernels) = open.pop_front_if(is_over) {
            share_out_waiting(&mut self.rows, group, &kernels);
        }
        let can_join = |kernels: &&mut Vec<(Worker, Span)>| {
            let (_, first) = kernels[0];
            let tolerance =
                END_TOLERANCE_NS.max(length(first).max(length(span)) / END_TOLERANCE_SHARE);
            first.end.abs_diff(span.end) <= tolerance
                && kernels.iter().all(|(other, _)| *other != worker)
        };
        match open
            .iter_mut()
            .filter(can_join)
            .min_by_key(|kernels| kernels[0].1.end.abs_diff(span.end))
        {
            Some(kernels) => kernels.push((worker, span)),
            None => open.push_back(vec![(worker, span)]),
        }
    }

    pub(crate) fn finish(&mut self) {
        for (group, open) in std::mem::take(&mut self.open) {
            open.iter().for_each(|kernels| share_out_waiting(&mut self.rows, group, kernels));
        }
    }

    /// The totals of each group of work over all processes, the longest first.
    pub fn by_kernel(&self) -> Vec<(usize, CollectiveTimes)> {
        let mut totals = BTreeMap::<usize, CollectiveTimes>::new();
        self.rows
            .iter()
            .for_each(|(&(group, _), times)| totals.entry(group).or_default().add(times));
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|(_, times)| std::cmp::Reverse(times.total));
        totals
    }

    /// The totals over all of one process's communication kernels.
    pub fn of_process(&self, process: u32) -> CollectiveTimes {
        let mut total = CollectiveTimes::default();
        self.rows
            .iter()
            .filter(|((_, own), _)| *own == process)
            .for_each(|(_, times)| total.add(times));
        total
    }

    /// Whether the waiting may have been longer, since some rank's part in a collective was not seen.
    pub fn is_lower_bound(&self, times: &CollectiveTimes) -> bool {
        self.lacks_ranks || times.matched_calls < times.calls
    }
}

fn share_out_waiting(
    rows: &mut BTreeMap<(usize, u32), CollectiveTimes>,
    group: usize,
    kernels: &[(Worker, Span)],
) {
    let Some(transfer) =
        kernels.iter().map(|&(_, span)| length(span)).min().filter(|_| kernels.len() > 1)
    else {
        return;
    };
    for &((process, _), span) in kernels {
        let times = CollectiveTimes {
            matched_calls: 1,
            waiting: length(span) - transfer,
            ..CollectiveTimes::default()
        };
        rows.entry((group, process)).or_default().add(&times);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn milliseconds(start: u64, end: u64) -> Span {
        Span { start: start * MS, end: end * MS }
    }

    #[test]
    fn the_last_rank_to_come_gives_the_transfer_and_compute_counts_once() {
        let mut collectives = Collectives::default();
        collectives.add_compute((0, 0), milliseconds(1, 12));
        collectives.add_collective((0, 0), 0, milliseconds(10, 40));
        collectives.add_compute((0, 0), milliseconds(11, 15));
        collectives.add_collective((1, 1), 0, milliseconds(35, 40));
        collectives.add_collective((1, 1), 0, milliseconds(50, 52));
        collectives.finish();
        let early = CollectiveTimes {
            calls: 1,
            total: 30 * MS,
            matched_calls: 1,
            waiting: 25 * MS,
            overlapped: 5 * MS,
        };
        let late = CollectiveTimes {
            calls: 2,
            total: 7 * MS,
            matched_calls: 1,
            waiting: 0,
            overlapped: 0,
        };
        assert_eq!(
            [collectives.is_lower_bound(&early), collectives.is_lower_bound(&late)],
            [false, true]
        );
        assert_eq!([0, 1].map(|process| collectives.of_process(process)), [early, late]);
    }
}
