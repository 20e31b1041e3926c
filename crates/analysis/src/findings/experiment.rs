//! The operations that findings are looked for in, and trying a cure on them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use timeline::FrameId;

use super::replay::{Replay, Task};
use super::{Context, Finding, LongestKernel};
use crate::steps::{Action, Log, Operation};
use crate::words::{count, grouped};

/// A cure is offered only if it saves this share of the time, and this many nanoseconds over all the operations.
const LEAST_SHARE: f64 = 0.05;
const LEAST_SAVING_NS: u64 = 1_000_000;
/// A replay takes out what tracing added, so it should be no slower than the real run.
const MOST_REPLAYED_OVER_REAL: f64 = 1.25;
/// Each try is a replay, so for each kind of finding only this many places are tried.
const PLACES_TRIED: usize = 3;
/// Without a loop, start-up cannot be told from the rest. Each stretch of the host's own work is then cut to this
/// length, or start-up would hide everything else.
const LONGEST_HOST_TIME_NS: u64 = 2_000_000;

/// What one cure applies to: a line of the user's, or in a run without stacks, a token that stands for a place in the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Line(FrameId),
    Token(u32),
}

impl Place {
    pub fn line(self) -> Option<FrameId> {
        if let Self::Line(line) = self { Some(line) } else { None }
    }
}

pub struct Experiment<'a> {
    pub log: &'a Log,
    pub context: &'a Context<'a>,
    /// The operations' indices in the log. Tasks, and the slice below, count from the first of them.
    pub indices: Range<usize>,
    pub operations: Cow<'a, [Operation]>,
    /// If the operations are a loop's, its steps, as ranges of indices in the log.
    pub steps: Option<&'a [Range<usize>]>,
    /// By token, the user's line.
    pub lines: Vec<Option<FrameId>>,
    pub replay: Replay,
    /// How long the replay takes with no cure.
    uncured: u64,
}

/// What replaying some operations shows.
#[derive(Clone, Default)]
pub(crate) struct Prediction {
    /// How long a step would take untraced, or all of the operations if they have no loop.
    pub untraced_time: f64,
    pub findings: Vec<Finding>,
    pub longest_kernel: Option<LongestKernel>,
    /// For a few amounts of GPU time that quicker kernels could take out of a step, what the step would then save.
    gpu_savings: Vec<(f64, f64)>,
}

impl Prediction {
    /// What a step saves if its kernels take this many nanoseconds less. A step that the host holds back saves less.
    pub fn saving_for_gpu_time(&self, removed: f64) -> f64 {
        let mut below = (0.0, 0.0);
        for &above in &self.gpu_savings {
            if removed < above.0 {
                return below.1 + (above.1 - below.1) * (removed - below.0) / (above.0 - below.0);
            }
            below = above;
        }
        below.1
    }
}

/// The prediction for some of a log's operations, with their steady `steps` if they are a loop's.
pub(crate) fn predict_savings(
    log: &Log,
    context: &Context,
    indices: Range<usize>,
    steps: Option<&[Range<usize>]>,
) -> Prediction {
    let mut experiment = Experiment {
        log,
        context,
        operations: Cow::Borrowed(&log.operations[indices.clone()]),
        steps,
        lines: log.tokens.iter().map(|token| context.stacks.origin(token.site).line).collect(),
        replay: Replay::new(log, indices.clone()),
        indices,
        uncured: 0,
    };
    let mut host_work = Default::default();
    if steps.is_some() {
        experiment.blank_out_between_ranges();
        host_work = experiment.host_work();
        experiment.pin_waits_for_others(&mut host_work);
    } else {
        experiment
            .replay
            .tasks
            .iter_mut()
            .for_each(|task| task.host_time = task.host_time.min(LONGEST_HOST_TIME_NS));
    }
    experiment.uncured = experiment.replay.duration(|_, _| {});
    let real_time: u64 = experiment.operations.iter().map(Operation::share_of_timeline).sum();
    let without_calls =
        experiment.operations.iter().filter(|operation| operation.lacks_call).count();
    let findings = match experiment.step_count() {
        // A replay says nothing if it has to guess when most of the work was issued.
        _ if 2 * without_calls > experiment.operations.len() => Vec::new(),
        // A replay that is much slower than the real steps says nothing either, since the trace then lacks some
        // dependency.
        Some(_) if experiment.uncured as f64 > MOST_REPLAYED_OVER_REAL * real_time as f64 => {
            Vec::new()
        }
        // One step does not show that anything repeats.
        Some(1) => Vec::new(),
        _ => [experiment.host_busy(&host_work), experiment.findings_in_calls()].concat(),
    };
    let shares =
        [0.05, 0.15, 0.3, 0.5, 0.75, 1.0].into_iter().filter(|_| context.sees_inside_kernels);
    let gpu_savings = shares.map(|share| experiment.with_quicker_gpu(share)).collect();
    Prediction {
        untraced_time: experiment.per_step(experiment.uncured),
        findings,
        longest_kernel: experiment.longest_kernel(),
        gpu_savings,
    }
}

impl Experiment<'_> {
    /// What lies between two of `--step-range`'s ranges is in no step. Each such operation becomes a mere
    /// [`Action::RangeStart`], which takes no time in the replay, and which no finding is about.
    fn blank_out_between_ranges(&mut self) {
        let mut is_between_ranges = false;
        for index in 0..self.operations.len() {
            let Operation { action, call, .. } = self.operations[index];
            if is_between_ranges || action == Action::RangeStart {
                self.operations.to_mut()[index] =
                    Operation { action: Action::RangeStart, call, ..Operation::default() };
                self.replay.tasks[index] = Task::default();
            }
            is_between_ranges |= action == Action::RangeEnd;
            is_between_ranges &= action != Action::RangeStart;
        }
    }

    /// What a cure would save for each step, or in all if there is no loop. `None` if that is too little to offer.
    pub fn saving(&self, cure: impl Fn(usize, &mut Task)) -> Option<f64> {
        let saving = self.uncured.saturating_sub(self.replay.duration(cure));
        self.is_worth_offering(saving).then(|| self.per_step(saving))
    }

    /// The GPU time that goes from each step if all work takes `share` less, and what the step then saves.
    fn with_quicker_gpu(&self, share: f64) -> (f64, f64) {
        let gpu_time: u64 = self.replay.tasks.iter().filter_map(|task| task.gpu_time).sum();
        let quicker = |time: u64| (time as f64 * (1.0 - share)) as u64;
        let cured = self.replay.duration(|_, task| task.gpu_time = task.gpu_time.map(quicker));
        (share * self.per_step(gpu_time), self.per_step(self.uncured.saturating_sub(cured)))
    }

    fn is_worth_offering(&self, saving: u64) -> bool {
        saving >= LEAST_SAVING_NS && saving as f64 >= LEAST_SHARE * self.uncured as f64
    }

    pub fn step_count(&self) -> Option<usize> {
        self.steps.map(<[_]>::len)
    }

    pub fn per_step(&self, total: u64) -> f64 {
        total as f64 / self.step_count().unwrap_or(1) as f64
    }

    /// Writes how often something happens, such as `12 waits a step`, given its `total` over all the operations.
    pub fn rate(&self, total: usize, noun: &str) -> String {
        match self.step_count() {
            None => count(total, noun),
            Some(steps) if 2 * total < steps => {
                format!("{} in {} steps", count(total, noun), grouped(steps as u64))
            }
            Some(steps) => format!("{} a step", count((total + steps / 2) / steps, noun)),
        }
    }

    pub fn line_of(&self, operation: &Operation) -> Option<FrameId> {
        self.lines[operation.token as usize]
    }
}

/// The few candidates with the most weight, the heaviest first.
pub fn heaviest<T>(candidates: impl Iterator<Item = (T, u64)>) -> Vec<T> {
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by_key(|(_, weight)| Reverse(*weight));
    candidates.into_iter().take(PLACES_TRIED).map(|(candidate, _)| candidate).collect()
}
