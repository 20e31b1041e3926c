//! The `host-busy` finding: long stretches in which the host made no GPU call.

use std::collections::BTreeMap;

use foldhash::HashMap;
use timeline::{CallSite, FrameId, Stacks};

use super::experiment::{Experiment, Place, heaviest};
use super::{Example, Finding, FindingKind};
use crate::steps::{Action, HOST_BUSY_NS, HostPlace, HostTime, host_work_before, length};
use crate::words::{duration, grouped};

/// A thread that is blocked in one of these files of Python's waits for another thread or process.
const WAITING_FILES: [&str; 5] =
    ["queue.py", "threading.py", "selectors.py", "connection.py", "synchronize.py"];
/// A thread whose innermost frame is in this folder has handed a backward pass to PyTorch's own thread.
const AUTOGRAD_FOLDER: &str = "/torch/autograd/";
/// Stretches of host work that are shorter than this on average are too short to suggest that data is being loaded.
const LEAST_LOADING_NS: u64 = 1_000_000;
/// Waits for another thread or process set the pace once they take this share of the time. Below it, the other side is
/// mostly ahead.
const PACING_SHARE: f64 = 0.05;
/// Host time of which nothing is known is taken for such a wait only if it has this share of the time.
const PACING_SHARE_IF_UNKNOWN: f64 = 0.2;
/// A saving of this many times the traced wait would look like a mistake, unless the evidence explains it.
const NOTABLY_MORE: f64 = 1.02;

/// The host's own work at one place.
#[derive(Default)]
pub struct HostWork {
    /// The time of each stretch of this work, by the index of the task that follows the stretch.
    times: HashMap<usize, u64>,
    total: HostTime,
    /// The part of the total in which the thread was seen waiting for another thread or process.
    waiting_for_others: u64,
    /// The part in which the GPU still had work.
    beside_gpu: u64,
    /// The stacks of the longest single piece of this work, with that piece's time.
    commonest: (HostPlace, u64),
    /// Whether this work is a wait for something that goes at its own pace.
    is_paced: bool,
}

impl Experiment<'_> {
    pub(super) fn host_work(&self) -> BTreeMap<Place, HostWork> {
        let stacks = self.context.stacks;
        let mut places = BTreeMap::<Place, HostWork>::new();
        let mut busy_until = 0;
        for (task, index) in self.indices.clone().enumerate() {
            let span = self.log.host_time_before(index);
            let beside_gpu = busy_until.clamp(span.start, span.end) - span.start;
            busy_until = busy_until.max(self.operations[task].work.end);
            if length(span) < HOST_BUSY_NS || self.operations[task].action == Action::RangeStart {
                continue;
            }
            for (host_place, time) in host_work_before(self.log, stacks, index, span) {
                let line = stacks.origin(host_place.site()).line;
                let place = line.map_or(Place::Token(self.operations[task].token), Place::Line);
                let work = places.entry(place).or_default();
                *work.times.entry(task).or_default() += time.total;
                work.total.add(time);
                work.beside_gpu += time.total.min(beside_gpu);
                work.waiting_for_others +=
                    if waits_for_others(stacks, host_place.sampled) { time.total } else { 0 };
                if time.total > work.commonest.1 {
                    work.commonest = (host_place, time.total);
                }
            }
        }
        places
    }

    /// A loader's workers deliver at their own pace, so a quicker step only waits for them longer. Each wait like that is
    /// made to end when it really did, and then no other cure seems to gain what it would not.
    pub(super) fn pin_waits_for_others(&mut self, places: &mut BTreeMap<Place, HostWork>) {
        let whole =
            self.operations.iter().map(|operation| operation.share_of_timeline()).sum::<u64>()
                as f64;
        let call_starts = self.call_starts_without_time_between_ranges();
        for work in places.values_mut() {
            let HostTime { total, running, garbage_collection, .. } = work.total;
            let is_unknown =
                work.commonest.0.sampled.is_empty() && 2 * (running + garbage_collection) < total;
            work.is_paced = work.waiting_for_others as f64 >= PACING_SHARE * whole
                || is_unknown && total as f64 >= PACING_SHARE_IF_UNKNOWN * whole;
            for (&task, &time) in work.times.iter().filter(|_| work.is_paced) {
                let paced = &mut self.replay.tasks[task];
                paced.paced_until = call_starts[task];
                paced.host_time = paced.host_time.saturating_sub(time);
            }
        }
    }

    fn call_starts_without_time_between_ranges(&self) -> Vec<u64> {
        let mut left_out = 0;
        Vec::from_iter(self.operations.iter().zip(self.indices.clone()).map(
            |(operation, index)| {
                if operation.action == Action::RangeStart {
                    left_out += length(self.log.host_time_before(index)) + length(operation.call);
                }
                operation.call.start.saturating_sub(left_out)
            },
        ))
    }

    pub(super) fn host_busy(&self, places: &BTreeMap<Place, HostWork>) -> Vec<Finding> {
        let longest =
            heaviest(places.iter().map(|(place, work)| ((place, work), work.total.total)));
        let finding = |(place, work): (&Place, &HostWork)| {
            let saving = self.saving(|index, task| match work.times.get(&index) {
                Some(_) if work.is_paced => task.paced_until = 0,
                Some(&time) => task.host_time = task.host_time.saturating_sub(time),
                None => {}
            })?;
            let (&longest_task, _) = work.times.iter().max_by_key(|&(task, time)| (time, task))?;
            let example =
                Example::HostWork(self.log.host_time_before(self.indices.start + longest_task));
            if self.is_a_wait_for_the_gpu(work) {
                return Some(self.sync_finding(*place, work.times.len(), saving, example));
            }
            let steps = self.step_count().unwrap_or(1);
            let is_rare = 4 * work.times.len() < steps;
            let how_long = if is_rare {
                let mean = duration(work.total.total as f64 / work.times.len() as f64);
                format!("{mean} in {} of {} steps", work.times.len(), grouped(steps as u64))
            } else {
                format!("{} a step", duration(self.per_step(work.total.total)))
            };
            let (state, cure) = state_and_cure(self.context.stacks, work, is_rare);
            // Traced, the rest of a step is slower, which leaves less of a wait for something that keeps its own pace.
            let grows = work.is_paced && saving > NOTABLY_MORE * self.per_step(work.total.total);
            let untraced = if grows { " (longer untraced)" } else { "" };
            let evidence = format!(
                "it makes no GPU call for {how_long}{untraced}{}{state}",
                self.whereabouts(work)
            );
            Some(Finding::predicted(
                FindingKind::HostBusy,
                place.line(),
                saving,
                evidence,
                cure,
                example,
            ))
        };
        longest.into_iter().filter_map(finding).collect()
    }

    /// JAX waits for results with no GPU call of the thread's own. It is then blocked in a library while the GPU works.
    fn is_a_wait_for_the_gpu(&self, work: &HostWork) -> bool {
        let is_most = |time: u64| 4 * time > 3 * work.total.total;
        let is_in_a_library = self.context.stacks.origin(work.commonest.0.sampled).callee.is_some();
        is_in_a_library
            && is_most(work.total.blocked)
            && is_most(work.beside_gpu)
            && !is_most(work.waiting_for_others)
            && !waits_for_autograd(self.context.stacks, work.commonest.0.sampled)
    }

    /// Says where the host was. Native code is not sampled, so it is known only by the calls around it.
    fn whereabouts(&self, work: &HostWork) -> String {
        let stacks = self.context.stacks;
        let HostPlace { sampled, previous_call, next_call } = work.commonest.0;
        let short = |line: FrameId| stacks.frame(line).short_place();
        match [previous_call, next_call].map(|site| stacks.origin(site).line) {
            _ if let Some(callee) = stacks.origin(sampled).callee => {
                format!(" in {}", stacks.frame(callee).name)
            }
            [Some(previous), Some(next)] if sampled.is_empty() && previous == next => {
                format!(" between two calls from {}", short(next))
            }
            [Some(previous), Some(next)] if sampled.is_empty() => {
                format!(" between {} and {}", short(previous), short(next))
            }
            _ => String::new(),
        }
    }
}

fn waits_for_others(stacks: &Stacks, sampled: CallSite) -> bool {
    let innermost = stacks.frames_of(sampled).pop();
    innermost.is_some_and(|frame| WAITING_FILES.contains(&stacks.frame(frame).file_name()))
}

fn waits_for_autograd(stacks: &Stacks, sampled: CallSite) -> bool {
    let innermost = stacks.frames_of(sampled).pop();
    innermost.is_some_and(|frame| stacks.frame(frame).file.contains(AUTOGRAD_FOLDER))
}

/// What the thread was seen doing, as the end of the finding's evidence, and the cure for that.
fn state_and_cure(stacks: &Stacks, work: &HostWork, is_rare: bool) -> (&'static str, &'static str) {
    let is_most = |time: u64| 2 * time > work.total.total;
    if is_most(work.total.garbage_collection) {
        (", collecting garbage", "Call gc.freeze() after start-up, or collect less often")
    } else if is_most(work.waiting_for_others) {
        (
            ", waiting for another thread or process",
            "Give the loader more workers, or make each batch cheaper to prepare",
        )
    } else if waits_for_autograd(stacks, work.commonest.0.sampled) {
        (
            ", while autograd runs on the host",
            "Give the backward pass fewer and larger operations, as torch.compile does, or capture the step as a CUDA graph",
        )
    } else if is_most(work.total.blocked) {
        (", blocked", "Move the I/O or the wait to another thread, or do it less often")
    } else if is_most(work.total.running) {
        (
            ", running",
            "Make that code quicker, or move it to the GPU or to a worker that runs ahead",
        )
    } else if !work.commonest.0.sampled.is_empty() {
        ("", "Make that code quicker, or move it to a worker that runs ahead")
    } else if is_rare {
        (
            "",
            "Do that work less often, or on another thread. Garbage collection and writing files are the usual causes",
        )
    } else if work.total.total < LEAST_LOADING_NS * work.times.len() as u64 {
        ("", "Make the code between those calls quicker, or give each call more work")
    } else {
        (
            "",
            "Make that work quicker, or move it to a worker that runs ahead. Data loading is the usual cause",
        )
    }
}
