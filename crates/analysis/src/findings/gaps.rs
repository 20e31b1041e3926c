//! Why the GPU was idle, and slow copies. Each gap is put down to one cause at most.

use std::collections::VecDeque;

use foldhash::HashMap;
use model::{Body, MemoryCopy, MemoryKind, Span};
use timeline::{Catalog, Event, Purpose};

use super::Finding;
use crate::Durations;
use crate::words::{bandwidth, bytes, count, duration};

/// Something that happens fewer times than this is not taken for a loop.
const LOOP: u64 = 20;
/// Tiny launches and small copies matter only once there are this many.
const MANY: u64 = 100;
const TINY_KERNEL_NS: u64 = 20_000;
const SMALL_COPY_BYTES: u64 = 64 << 10;
/// A longer gap is not the cost of one launch or copy.
const LONGEST_OVERHEAD_NS: u64 = 1_000_000;
/// A gap counts for this at most in the GPU's time, so that start-up does not hide the steady state.
const LONGEST_IDLE_NS: u64 = 2_000_000;
const CALLS_REMEMBERED: usize = 8;

#[derive(Default)]
pub struct IdleGaps {
    /// By process and thread, the latest calls that hold a program up, and when each ended.
    calls: HashMap<(u32, u32), VecDeque<(Purpose, u64)>>,
    frees: u64,
    after_allocating: Durations,
    after_waiting: Durations,
    before_tiny_kernels: Durations,
    tiny_kernels: Durations,
    /// The time of each small copy, with the gap before it.
    small_copies: Durations,
    small_bytes: f64,
    pageable_copies: Durations,
    pageable_bytes: f64,
    /// The idle time, with each gap cut to [`LONGEST_IDLE_NS`].
    pub short_idle: f64,
}

#[derive(Default)]
struct HoldUps {
    /// The thread allocated or freed memory.
    allocated: bool,
    waited: bool,
}

impl IdleGaps {
    #[inline]
    pub fn add_call(&mut self, catalog: &Catalog, event: &Event) {
        let Some(purpose) = catalog.purpose(event) else { return };
        self.frees += u64::from(purpose == Purpose::Frees);
        let calls = self.calls.entry((event.process, event.thread)).or_default();
        calls.truncate(CALLS_REMEMBERED - 1);
        calls.push_front((purpose, event.span.end));
    }

    #[inline]
    pub fn add_work(&mut self, event: &Event, gap: Span) {
        let idle = gap.end - gap.start;
        let length = event.span.end - event.span.start;
        self.short_idle += idle.min(LONGEST_IDLE_NS) as f64;
        let is_node = event.placement().is_some_and(|placement| placement.graph.is_some());
        let is_small_copy = match &event.body {
            Body::Copy(copy) => self.add_copy(copy, length, is_node),
            _ => false,
        };
        let HoldUps { allocated, waited } = self.hold_ups_during(gap, event);
        let is_overhead = !allocated && idle < LONGEST_OVERHEAD_NS;
        if is_small_copy {
            self.small_copies.add(length.saturating_add(if is_overhead { idle } else { 0 }));
        }
        match event.body {
            _ if allocated => self.after_allocating.add(idle),
            _ if is_small_copy && is_overhead => {}
            _ if waited => self.after_waiting.add(idle),
            Body::Kernel(_) if is_overhead && !is_node && length < TINY_KERNEL_NS => {
                self.before_tiny_kernels.add(idle);
                self.tiny_kernels.add(length);
            }
            _ => {}
        }
    }

    /// Returns whether the copy is small, and was issued by itself.
    fn add_copy(&mut self, copy: &MemoryCopy, length: u64, is_node: bool) -> bool {
        let is_small = copy.bytes < SMALL_COPY_BYTES;
        let sides = [copy.source, copy.destination];
        let is_pageable = sides.iter().any(|side| side.kind == MemoryKind::Pageable);
        let reaches_a_gpu = sides.iter().any(|side| side.device.is_some());
        if !is_small && is_pageable && reaches_a_gpu {
            self.pageable_copies.add(length);
            self.pageable_bytes += copy.bytes as f64;
        } else if is_small && !is_node {
            self.small_bytes += copy.bytes as f64;
        }
        is_small && !is_node
    }

    /// What held up the work's thread between the start of the gap and the work's own call.
    #[inline]
    fn hold_ups_during(&self, gap: Span, work: &Event) -> HoldUps {
        let mut hold_ups = HoldUps::default();
        // Work that was issued before the gap began did not wait for the program.
        if work.issued_at > gap.start {
            let calls = self.calls.get(&(work.process, work.thread)).into_iter().flatten();
            for (purpose, _) in calls.filter(|(_, end)| (gap.start..=work.issued_at).contains(end))
            {
                hold_ups.waited |= *purpose == Purpose::Waits;
                hold_ups.allocated |= *purpose != Purpose::Waits;
            }
        }
        hold_ups
    }

    pub fn findings(&self) -> [Option<Finding>; 5] {
        let number = |series: &Durations| series.spread.count;
        let usual = |series: &Durations| duration(series.percentile(50) as f64);
        let Self { after_allocating, after_waiting, before_tiny_kernels, .. } = self;
        let small = &self.small_copies;
        let pageable = &self.pageable_copies;
        [
            (number(before_tiny_kernels) >= MANY).then(|| Finding {
                title: "Many tiny launches",
                stake: steady_total(before_tiny_kernels),
                evidence: format!(
                    "the GPU waited about {} for each of {} that take about {}",
                    usual(before_tiny_kernels),
                    count(number(before_tiny_kernels), "kernel"),
                    usual(&self.tiny_kernels)
                ),
                cure: "Fuse them, or launch them as a graph",
            }),
            (number(after_waiting) >= LOOP).then(|| Finding {
                title: "Synchronisation in a loop",
                stake: steady_total(after_waiting),
                evidence: format!(
                    "the GPU was idle for about {} after each of {}",
                    usual(after_waiting),
                    count(number(after_waiting), "wait")
                ),
                cure: "Queue more work before waiting, and read results less often",
            }),
            (number(after_allocating).min(self.frees) >= LOOP).then(|| Finding {
                title: "Allocation in a loop",
                stake: steady_total(after_allocating),
                evidence: format!(
                    "the GPU was idle for about {} at each of {} to allocate or free",
                    usual(after_allocating),
                    count(number(after_allocating), "stop")
                ),
                cure: "Allocate once and reuse, or use a stream-ordered pool",
            }),
            (number(small) >= MANY).then(|| Finding {
                title: "Many small copies",
                stake: steady_total(small),
                evidence: format!(
                    "{} of {} on average cost about {} each",
                    count(number(small), "copy"),
                    bytes(self.small_bytes / number(small) as f64),
                    usual(small)
                ),
                cure: "Pack them into a few large ones",
            }),
            (pageable.total > 0).then(|| Finding {
                title: "Pageable copies",
                stake: pageable.total as f64,
                evidence: format!(
                    "{} moved {} at {}",
                    count(number(pageable), "copy"),
                    bytes(self.pageable_bytes),
                    bandwidth(1e9 * self.pageable_bytes / pageable.total as f64)
                ),
                cure: "Pin the host's memory (cudaMallocHost, pin_memory=True)",
            }),
        ]
    }
}

/// The total, with the longest tenth cut down. A loop's few long gaps, such as that of its first turn, have other causes.
fn steady_total(gaps: &Durations) -> f64 {
    let most = gaps.percentile(90);
    gaps.counts().into_iter().map(|(gap, count)| gap.min(most) as f64 * count as f64).sum()
}
