//! Where the time of some operations went. Each moment counts once, so the parts add up to the whole.

use std::collections::BTreeMap;
use std::ops::Range;

use model::Span;
use timeline::{CallSite, Stacks};

use super::log::Log;
use super::operation::{Action, BusyTime, Operation, TokenId, length, overlap};
use super::samples::{HOST_BUSY_NS, HostTime};
use crate::lists::grow_to;

/// A use of the GPU's time. All but the first three are causes of idle time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Compute,
    /// Collectives, while no other kernel runs.
    Communication,
    /// Copies and memsets, while no kernel runs.
    Copies,
    /// The host made no GPU call for a quarter of a millisecond or more.
    HostBusy,
    /// The host was launching, or was between two calls that came closer together than that.
    Launching,
    /// The host had yet to come back from a wait.
    Synchronising,
    Allocating,
    /// The host was inside a copy that holds it up.
    StagingCopies,
    /// The next work had been issued, and had yet to start.
    Queued,
    /// The trace does not have the call that issued the next work.
    Unknown,
}

impl Part {
    pub const ALL: [Self; 10] = [
        Self::Compute,
        Self::Communication,
        Self::Copies,
        Self::HostBusy,
        Self::Launching,
        Self::Synchronising,
        Self::Allocating,
        Self::StagingCopies,
        Self::Queued,
        Self::Unknown,
    ];

    /// The name that output files give this part.
    pub fn id(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication",
            Self::Copies => "copies",
            Self::HostBusy => "host-busy",
            Self::Launching => "launching",
            Self::Synchronising => "synchronising",
            Self::Allocating => "allocating",
            Self::StagingCopies => "staging-copies",
            Self::Queued => "queued",
            Self::Unknown => "unknown",
        }
    }

    /// What the summary and the HTML report call this part.
    pub fn description(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication that compute does not hide",
            Self::Copies => "copies",
            Self::HostBusy => "the host's own work",
            Self::Launching => "launching",
            Self::Synchronising => "returning from waits",
            Self::Allocating => "allocating and freeing",
            Self::StagingCopies => "staging copies",
            Self::Queued => "gaps between queued kernels",
            Self::Unknown => "gaps before work whose call is unknown",
        }
    }

    pub fn is_idle(self) -> bool {
        self >= Self::HostBusy
    }
}

/// Nanoseconds for each [`Part`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Breakdown([u64; Part::ALL.len()]);

impl Breakdown {
    pub fn of(&self, part: Part) -> u64 {
        self.0[part as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn idle(&self) -> u64 {
        self.0[Part::HostBusy as usize..].iter().sum()
    }

    pub(super) fn add(&mut self, more: &Self) {
        self.0.iter_mut().zip(more.0).for_each(|(time, more)| *time += more);
    }

    /// A kernel that outlasts its step can cover a copy of the next, so each union is cut down to the one around it.
    fn set_busy(&mut self, busy: BusyTime) {
        let in_kernels = busy.in_kernels.min(busy.in_any_work);
        let computing = busy.computing.min(in_kernels);
        self.0[..3].copy_from_slice(&[
            computing,
            in_kernels - computing,
            busy.in_any_work - in_kernels,
        ]);
    }
}

/// Where the host was while it was busy with work of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPlace {
    /// The stack at which the host was sampled. It is empty for native code, which is not sampled.
    pub sampled: CallSite,
    pub previous_call: CallSite,
    pub next_call: CallSite,
}

impl HostPlace {
    /// The stack that the time is charged to.
    pub fn site(&self) -> CallSite {
        if self.sampled.is_empty() { self.next_call } else { self.sampled }
    }
}

/// The time of one step, or of some work outside the steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    pub start: u64,
    pub breakdown: Breakdown,
    pub kernels: u64,
    /// The longest piece of the host's own work that left the GPU idle.
    pub longest_host_work: (HostPlace, HostTime),
}

/// The idle time of many stretches, by what caused it.
#[derive(Default)]
pub struct IdleAccount {
    /// By the token of the call that the host was in or was about to make.
    pub by_token: Vec<Breakdown>,
    pub host_busy: BTreeMap<HostPlace, HostTime>,
}

impl IdleAccount {
    pub fn absorb(&mut self, other: Self) {
        for (token, breakdown) in other.by_token.iter().enumerate() {
            grow_to(&mut self.by_token, token).add(breakdown);
        }
        for (place, time) in other.host_busy {
            self.host_busy.entry(place).or_default().add(time);
        }
    }

    /// What the host spent the most idle time on, with the site that had the most of that.
    pub fn main_cause(&self, log: &Log) -> Option<(Part, CallSite)> {
        let mut shares = Vec::new();
        for (place, time) in &self.host_busy {
            shares.push((Part::HostBusy, time.total, place.site()));
        }
        for (token, breakdown) in log.tokens.iter().zip(&self.by_token) {
            if breakdown.total() > 0 {
                shares.extend(Part::ALL.map(|part| (part, breakdown.of(part), token.site)));
            }
        }
        shares.retain(|&(part, time, _)| time > 0 && part != Part::Queued);
        let shares_of = |part: Part| shares.iter().filter(move |share| share.0 == part);
        let total_of = |part: &Part| shares_of(*part).map(|share| share.1).sum::<u64>();
        let cause = Part::ALL.into_iter().max_by_key(total_of)?;
        shares_of(cause).max().map(|&(_, _, site)| (cause, site))
    }

    /// Accounts for some of a log's operations, which must be in call order.
    pub fn add(&mut self, log: &Log, stacks: &Stacks, indices: Range<usize>) -> Stretch {
        let mut stretch = Stretch { start: u64::MAX, ..Stretch::default() };
        let mut busy = BusyTime::default();
        for index in indices {
            let operation = &log.operations[index];
            if !operation.has_work() {
                continue;
            }
            let gap = Span {
                start: operation.work.start - operation.gap_before,
                end: operation.work.start,
            };
            stretch.start = stretch.start.min(gap.start);
            stretch.kernels += u64::from(operation.kernels);
            busy.add(operation.busy);
            if operation.lacks_call {
                self.charge(
                    &mut stretch,
                    operation.token,
                    Part::Unknown,
                    operation.gap_before + operation.gaps_within,
                );
                continue;
            }
            let was_queued = operation.call.end <= gap.start;
            let queued = operation.gaps_within + if was_queued { operation.gap_before } else { 0 };
            self.charge(&mut stretch, operation.token, Part::Queued, queued);
            if !was_queued && operation.gap_before > 0 {
                self.add_gap(&mut stretch, log, stacks, index, gap);
            }
        }
        stretch.breakdown.set_busy(busy);
        stretch
    }

    #[inline]
    fn charge(&mut self, stretch: &mut Stretch, token: TokenId, part: Part, time: u64) {
        if time > 0 {
            stretch.breakdown.0[part as usize] += time;
            grow_to(&mut self.by_token, token as usize).0[part as usize] += time;
        }
    }

    /// Goes back through what the host did, from the call that ended a gap until the gap's start.
    #[inline]
    fn add_gap(
        &mut self,
        stretch: &mut Stretch,
        log: &Log,
        stacks: &Stacks,
        last: usize,
        gap: Span,
    ) {
        // The work starts a moment after its call, and that moment counts as a part of the call.
        let mut rest = gap;
        let mut is_between_ranges = false;
        for index in (0..=last).rev() {
            let operation = &log.operations[index];
            let mut host_time = log.host_time_before(index);
            if index == 0 {
                host_time.start = host_time.start.min(rest.start);
            }
            is_between_ranges |= operation.action == Action::RangeStart;
            is_between_ranges &= operation.action != Action::RangeEnd;
            if is_between_ranges {
                let left_out = rest.end.saturating_sub(host_time.start.max(rest.start));
                rest.end -= left_out;
                stretch.start += left_out;
            }
            let in_call = rest.end.saturating_sub(operation.call.start.max(rest.start));
            rest.end -= in_call;
            self.charge(stretch, operation.token, part_for_call(operation), in_call);
            let while_idle = overlap(host_time, rest);
            rest.end -= length(while_idle);
            if length(host_time) < HOST_BUSY_NS {
                self.charge(stretch, operation.token, Part::Launching, length(while_idle));
            } else if length(while_idle) > 0 {
                self.add_host_work(stretch, log, stacks, index, while_idle);
            }
            if rest.end == rest.start {
                return;
            }
        }
    }

    #[inline(never)]
    fn add_host_work(
        &mut self,
        stretch: &mut Stretch,
        log: &Log,
        stacks: &Stacks,
        index: usize,
        span: Span,
    ) {
        stretch.breakdown.0[Part::HostBusy as usize] += length(span);
        for (place, time) in host_work_before(log, stacks, index, span) {
            self.host_busy.entry(place).or_default().add(time);
            if time.total > stretch.longest_host_work.1.total {
                stretch.longest_host_work = (place, time);
            }
        }
    }
}

/// What the host did in a span that lies between an operation's call and the call before.
pub fn host_work_before(
    log: &Log,
    stacks: &Stacks,
    index: usize,
    span: Span,
) -> impl Iterator<Item = (HostPlace, HostTime)> + use<> {
    let next = &log.operations[index];
    let previous = log.before(index).unwrap_or(next);
    let previous_call = log.site_of(previous);
    let next_call = log.site_of(next);
    let shares = log.samples.share_out(stacks, span, [next.thread, previous.thread]);
    shares
        .into_iter()
        .map(move |(sampled, time)| (HostPlace { sampled, previous_call, next_call }, time))
}

#[inline]
fn part_for_call(operation: &Operation) -> Part {
    match operation.action {
        Action::Wait => Part::Synchronising,
        Action::Allocate | Action::Free => Part::Allocating,
        Action::Copy { .. } if operation.waits => Part::StagingCopies,
        _ => Part::Launching,
    }
}
