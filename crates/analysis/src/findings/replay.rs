//! Predicting how long some operations would take with one thing changed, by replaying what each waits for.
//!
//! The host makes its calls one after another. Work starts once it is issued, its stream is free, and any work on
//! another stream that it was seen to wait for has ended. A call that waits is held up by all the work that had ended
//! when the call returned in the real run.

use std::ops::Range;

use foldhash::HashMap;

use crate::steps::{Action, Log, Operation, length};

/// Tracing takes about this share of a traced launch call, on quick hosts and slow ones, but no more than the time below.
const TRACING_SHARE_OF_CALL: f64 = 0.4;
const MOST_TRACING_IN_CALL_NS: u64 = 5_000;
/// A framework makes a dozen queries before each launch, which tracing slows too. That takes up to this long, and up to
/// a quarter of the time between two launches.
const MOST_TRACING_BETWEEN_CALLS_NS: u64 = 1_500;
/// Untraced, a graph is launched in about this long. Tracing makes that up to a microsecond longer for each node.
const GRAPH_LAUNCH_NS: u64 = 12_000;
/// On the GPU, tracing leaves a gap of up to this before each kernel or copy.
const TRACING_GAP_NS: u64 = 500;
/// Work on an idle GPU starts at most this long after its call has returned.
const LAUNCH_LATENCY_NS: u64 = 5_000;
/// Work that is queued starts about this long after the work before it.
const QUEUED_GAP_NS: u64 = 1_000;
/// The driver holds a launch up while this many are pending. Such a call would otherwise take about `LAUNCH_CALL_NS`.
const QUEUE_DEPTH: usize = 1024;
pub const LAUNCH_CALL_NS: u64 = 4_000;
/// Two events that are closer than this are taken to be cause and effect. It also allows for the clocks' error.
const COINCIDENCE_NS: u64 = 10_000;

/// One operation as the untraced program would have made it. All times are in nanoseconds. A cure changes the public
/// fields.
#[derive(Clone, Copy, Default)]
pub struct Task {
    /// The host's own work before the call.
    pub host_time: u64,
    /// If the host's own work is a wait for another thread or process, the moment before which it cannot end. Otherwise
    /// it is 0.
    pub paced_until: u64,
    /// The time in the call, apart from waiting for the GPU.
    pub call_time: u64,
    pub waits: bool,
    /// Whether the call before was one that waits.
    pub follows_wait: bool,
    /// The work's duration. `None` if there is no work.
    pub gpu_time: Option<u64>,
    /// The least time from the start of the call to the start of the work.
    pub latency: u64,
    /// The least time from the end of the work that it follows.
    pub queued_gap: u64,
    stream: usize,
    /// The index of a task on another stream that this one follows.
    follows: Option<usize>,
    /// When the work really ended, and when the call really returned.
    seen_end: u64,
    seen_return: u64,
}

impl Task {
    /// Leaves only the host's own work before the call.
    pub fn remove(&mut self) {
        *self =
            Self { host_time: self.host_time, paced_until: self.paced_until, ..Self::default() };
    }
}

pub struct Replay {
    pub tasks: Vec<Task>,
    streams: usize,
    /// When the host began on the first task, and when the GPU did. The host may be far ahead.
    host_start: u64,
    gpu_start: u64,
}

impl Replay {
    pub fn new(log: &Log, indices: Range<usize>) -> Self {
        let operations = &log.operations[indices.clone()];
        let mut ends = Vec::from_iter(
            operations.iter().zip(0..).map(|(it, index): (_, usize)| (it.work.end, index)),
        );
        ends.sort_unstable();
        let last_to_end_by =
            |time: u64| ends[..ends.partition_point(|&(end, _)| end <= time)].last().copied();

        let first_gap =
            operations.iter().find(|it| it.has_work()).map(|it| it.work.start - it.gap_before);
        let gpu_start = first_gap.unwrap_or(0);
        // By stream, its number from 0 and the end of its latest work.
        let mut streams = HashMap::<u32, (usize, u64)>::default();
        let mut tasks = Vec::with_capacity(operations.len());
        for (index, operation) in operations.iter().enumerate() {
            let Operation { call, work, waits, .. } = *operation;
            let mut task =
                Task { waits, seen_end: work.end, seen_return: call.end, ..Task::default() };
            let host_time = length(log.host_time_before(indices.start + index));
            task.host_time = host_time - MOST_TRACING_BETWEEN_CALLS_NS.min(host_time / 4);
            task.follows_wait =
                log.before(indices.start + index).is_some_and(|previous| previous.waits);
            task.call_time = if waits {
                let awaited_until =
                    last_to_end_by(call.end + COINCIDENCE_NS).map_or(0, |(end, _)| end);
                call.end.saturating_sub(awaited_until.max(call.start).max(work.end))
            } else {
                let queue_is_deep = index
                    .checked_sub(QUEUE_DEPTH / 2)
                    .is_some_and(|it| operations[it].work.end > call.start);
                untraced_call_time(operation, queue_is_deep)
            };
            if operation.has_work() {
                let next_stream = (streams.len(), gpu_start);
                let (stream, stream_end) = streams.entry(operation.stream).or_insert(next_stream);
                let ready_at = (*stream_end).max(call.end.min(work.start));
                task.stream = *stream;
                let between_nodes =
                    operation.gaps_within.min(TRACING_GAP_NS * u64::from(operation.kernels));
                task.gpu_time = Some(length(work).saturating_sub(between_nodes));
                task.latency =
                    work.start.saturating_sub(call.start).min(task.call_time + LAUNCH_LATENCY_NS);
                // Only work that really was queued shows its own gap.
                let longest_gap =
                    if call.end < *stream_end { COINCIDENCE_NS } else { QUEUED_GAP_NS };
                task.queued_gap =
                    work.start.saturating_sub(*stream_end + TRACING_GAP_NS).min(longest_gap);
                if work.start > ready_at + COINCIDENCE_NS && !operation.follows_pause {
                    match last_to_end_by(work.start) {
                        Some((end, other)) if end > ready_at && other < index => {
                            task.follows = Some(other)
                        }
                        // What held the work up is not in the trace, as when another process had the GPU.
                        _ if operation.action != Action::Graph => {
                            task.queued_gap = work.start - ready_at
                        }
                        _ => {}
                    }
                }
                *stream_end = work.end;
            }
            tasks.push(task);
        }
        let host_start =
            if indices.is_empty() { 0 } else { log.host_time_before(indices.start).start };
        Self { tasks, streams: streams.len().max(1), host_start, gpu_start }
    }

    /// The time from the GPU's start until everything has ended, with each task changed by `cure`, which is given its index.
    pub fn duration(&self, cure: impl Fn(usize, &mut Task)) -> u64 {
        let mut host = self.host_start;
        let mut stream_ends = vec![self.gpu_start; self.streams];
        let mut ends = Vec::with_capacity(self.tasks.len());
        // The work that no call has waited for yet: when it really ended, and when it ends now.
        let mut pending = Vec::<(u64, u64)>::new();
        for (index, mut task) in self.tasks.iter().copied().enumerate() {
            cure(index, &mut task);
            let has_room_at = index.checked_sub(QUEUE_DEPTH).map_or(0, |oldest| ends[oldest]);
            host = (host + task.host_time).max(task.paced_until).max(has_room_at);
            let mut end = 0;
            if let Some(gpu_time) = task.gpu_time {
                let followed_end =
                    task.follows.map_or(0, |other| ends[other]).max(stream_ends[task.stream]);
                end = (host + task.latency).max(followed_end + task.queued_gap) + gpu_time;
                stream_ends[task.stream] = end;
                pending.push((task.seen_end, end));
            }
            ends.push(end);
            if task.waits {
                // A copy from pageable memory returns just before its own work ends, but is held up by it all the same.
                let had_ended = |&mut (seen_end, _): &mut (u64, u64)| {
                    seen_end <= task.seen_return + COINCIDENCE_NS
                };
                host = pending
                    .extract_if(.., had_ended)
                    .map(|(_, end)| end)
                    .fold(host.max(end), u64::max);
            }
            host += task.call_time;
        }
        stream_ends.into_iter().max().unwrap_or(0).saturating_sub(self.gpu_start)
    }
}

/// The time in a call that does not wait, without what tracing or a full queue added to it.
fn untraced_call_time(operation: &Operation, queue_is_deep: bool) -> u64 {
    let traced = length(operation.call);
    match operation.action {
        Action::Graph => traced.min(GRAPH_LAUNCH_NS),
        _ if !operation.has_work() => traced,
        _ if queue_is_deep => traced.min(LAUNCH_CALL_NS),
        _ => traced - MOST_TRACING_IN_CALL_NS.min((TRACING_SHARE_OF_CALL * traced as f64) as u64),
    }
}
