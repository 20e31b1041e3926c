//! What the host was doing while a GPU was idle. docs/source-lines.md gives the method.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use model::Span;
use timeline::{CallSite, Event, FrameId, Stacks};

/// The host must have been at least this late for a gap to be looked into. No shorter silence is sampled.
const LONG_GAP_NS: u64 = 250_000;
/// When a GPU was idle, its next work begins right after the call. So only a thread's latest calls can border the gap.
const CALLS_REMEMBERED: usize = 16;
/// Samples are forgotten once no later gap can overlap them. This bounds them where a GPU stays idle for good.
const MOST_SAMPLES: usize = 1 << 16;

/// The user's lines around some long gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GapLines {
    /// The line on which the thread was most often sampled. Native code is not sampled.
    pub sampled: Option<FrameId>,
    /// The lines of the calls on either side of the thread's longest silence in the gap.
    pub previous_call: Option<FrameId>,
    pub next_call: Option<FrameId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GapTimes {
    pub gaps: u64,
    pub idle: u128,
    /// The parts of the idle time in which the thread was seen on a processor, and off one.
    pub running: u128,
    pub blocked: u128,
    /// The part in which Python's garbage collector was seen running.
    pub garbage_collection: u128,
}

#[derive(Default)]
pub struct IdleTime {
    /// By process and thread.
    threads: HashMap<(u32, u32), ThreadHistory>,
    /// By process, the thread that launched its latest forward work.
    forward_threads: HashMap<u32, u32>,
    /// By process and agent, when the latest work began. No later gap on that GPU begins before this.
    latest_work: BTreeMap<(u32, u32), u64>,
    pub long_gaps: BTreeMap<GapLines, GapTimes>,
}

#[derive(Default)]
struct ThreadHistory {
    /// In the order of time.
    samples: VecDeque<Sample>,
    /// The latest calls, by their starts, each with its end.
    calls: BTreeMap<u64, (u64, CallSite)>,
}

#[derive(Clone, Copy)]
struct Sample {
    span: Span,
    site: CallSite,
    is_running: bool,
}

impl IdleTime {
    pub fn add_sample(&mut self, event: &Event, is_running: bool) {
        let on_its_gpus = self.latest_work.range((event.process, 0)..=(event.process, u32::MAX));
        let horizon = on_its_gpus.map(|(_, &start)| start).min().unwrap_or(0);
        let samples = &mut self.threads.entry((event.process, event.thread)).or_default().samples;
        while samples.len() >= MOST_SAMPLES
            || samples.front().is_some_and(|oldest| oldest.span.end < horizon)
        {
            samples.pop_front();
        }
        samples.push_back(Sample { span: event.span, site: event.site, is_running });
    }

    #[inline]
    pub fn add_call(&mut self, event: &Event, span: Span) {
        let calls = &mut self.threads.entry((event.process, event.thread)).or_default().calls;
        calls.entry(span.start).or_insert((span.end, CallSite::of_call(event.site.call)));
        if calls.len() > CALLS_REMEMBERED {
            calls.pop_first();
        }
    }

    /// Shares out the `gap` before some work. `charge` is given each share with its site, and they add up to the gap.
    #[inline]
    pub fn add_work(
        &mut self,
        stacks: &Stacks,
        work: &Event,
        gap: Span,
        mut charge: impl FnMut(CallSite, u64),
    ) {
        let agent = work.placement().map_or(0, |placement| placement.device);
        self.latest_work.insert((work.process, agent), work.span.start);
        // The call itself is no event unless its API is traced.
        self.add_call(work, Span::instant(work.issued_at));
        let is_backward = stacks.origin(work.site).is_backward;
        if !is_backward {
            self.forward_threads.insert(work.process, work.thread);
        }

        let idle = gap.end - gap.start;
        let host_was_late =
            Span { start: gap.start, end: work.issued_at.clamp(gap.start, gap.end) };
        match host_was_late.end - host_was_late.start {
            0 => charge(work.site, idle),
            1..LONG_GAP_NS => charge(CallSite::of_call(work.site.call), idle),
            _ => {
                // Autograd's own threads only wait until the thread that ran the forward pass calls `backward`.
                let forward_thread =
                    self.forward_threads.get(&work.process).filter(|_| is_backward);
                let sampled_thread = (work.process, forward_thread.copied().unwrap_or(work.thread));
                self.explain_long_gap(
                    stacks,
                    work,
                    sampled_thread,
                    host_was_late,
                    idle,
                    &mut charge,
                );
            }
        }
    }

    #[inline(never)]
    fn explain_long_gap(
        &mut self,
        stacks: &Stacks,
        work: &Event,
        sampled_thread: (u32, u32),
        host_was_late: Span,
        idle: u64,
        charge: &mut impl FnMut(CallSite, u64),
    ) {
        let mut times = GapTimes { gaps: 1, idle: idle.into(), ..GapTimes::default() };
        let mut by_line = BTreeMap::<FrameId, u64>::new();
        let mut unexplained = idle;
        let samples = self
            .threads
            .get(&sampled_thread)
            .into_iter()
            .flat_map(|it| it.samples_during(host_was_late));
        for (sample, overlap) in samples {
            *if sample.is_running { &mut times.running } else { &mut times.blocked } +=
                u128::from(overlap);
            if !sample.site.is_empty() {
                let origin = stacks.origin(sample.site);
                let share = overlap.min(unexplained);
                charge(sample.site, share);
                unexplained -= share;
                origin.line.into_iter().for_each(|line| *by_line.entry(line).or_default() += share);
                times.garbage_collection +=
                    u128::from(if origin.is_collecting_garbage { share } else { 0 });
            }
        }
        let launch = CallSite::of_call(work.site.call);
        let (previous, next) =
            self.threads[&(work.process, work.thread)].calls_around_delay(host_was_late);
        let next = next.unwrap_or(launch);
        charge(next, unexplained);

        let lines = GapLines {
            sampled: by_line.into_iter().max_by_key(|&(_, time)| time).map(|(line, _)| line),
            previous_call: previous.and_then(|site| stacks.origin(site).line),
            next_call: stacks.origin(next).line,
        };
        let total = self.long_gaps.entry(lines).or_default();
        total.gaps += times.gaps;
        total.idle += times.idle;
        total.running += times.running;
        total.blocked += times.blocked;
        total.garbage_collection += times.garbage_collection;
    }
}

impl ThreadHistory {
    /// Each sample that overlaps a span, with the length of the overlap.
    fn samples_during(&self, span: Span) -> impl Iterator<Item = (Sample, u64)> {
        let first = self.samples.partition_point(|sample| sample.span.end <= span.start);
        let overlapping =
            self.samples.range(first..).take_while(move |sample| sample.span.start < span.end);
        overlapping.map(move |&sample| (sample, overlap(sample.span, span)))
    }

    /// The calls on either side of the longest silence within a span. If one call took longer than that, it is both.
    fn calls_around_delay(&self, span: Span) -> (Option<CallSite>, Option<CallSite>) {
        let mut longest = (0, (None, None));
        let mut previous = (0, None);
        for (&start, &(end, site)) in self.calls.range(..=span.end) {
            let (previous_end, previous_site) = std::mem::replace(&mut previous, (end, Some(site)));
            let silence = (
                overlap(Span { start: previous_end, end: start }, span),
                (previous_site, Some(site)),
            );
            let call = (overlap(Span { start, end }, span), (Some(site), Some(site)));
            for candidate in [silence, call] {
                longest = std::cmp::max_by_key(longest, candidate, |(length, _)| *length);
            }
        }
        longest.1
    }
}

fn overlap(one: Span, other: Span) -> u64 {
    one.end.min(other.end).saturating_sub(one.start.max(other.start))
}
