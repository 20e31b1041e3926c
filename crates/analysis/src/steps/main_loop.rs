//! The steps of one loop: which of them are warm-up, how long the rest take, and which stand out.

use std::cmp::Reverse;

use super::account::{Breakdown, HostPlace, Part, Stretch};
use super::samples::HostTime;
use crate::Durations;
use crate::findings::{LongestKernel, Prediction};

const OUTLIERS_KEPT: usize = 5;
/// An outlier takes this many times the median step, and is slower than the 90th percentile by a quarter. The second
/// test keeps steps that are quick and slow by turns from counting.
const OUTLIER_OVER_MEDIAN: f64 = 1.5;
const SLOW_OVER_P90: f64 = 1.25;
/// A step must be slower than the median by this many nanoseconds too, or it is only the system's jitter.
const LEAST_EXCESS_NS: u64 = 1_000_000;
/// Warm-up is over once this many steps in a row are not slow.
const SETTLED_STEPS: usize = 3;
/// An early step that takes this many times the median, and a second or more, is a wait for the real work to begin.
const STANDSTILL_OVER_MEDIAN: u64 = 50;
const LEAST_STANDSTILL_NS: u64 = 1_000_000_000;
/// A standstill counts as warm-up only among this many first steps. A later one, such as a checkpoint, is a part of the
/// run.
const EARLY_STEPS: usize = 10;

/// A row of `steps.csv`.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub start: u64,
    pub duration: u64,
    pub gpu_busy: u64,
    pub kernels: u64,
}

/// A steady step that took much longer than the rest.
#[derive(Clone, Copy, Debug)]
pub struct Outlier {
    /// Steps count from 1, warm-up included.
    pub number: u64,
    pub duration: u64,
    /// The part that exceeds its mean by the most, and by how much.
    pub cause: Part,
    pub excess: u64,
    /// Where the host was, if the cause is its own work.
    pub host_work: Option<(HostPlace, HostTime)>,
}

#[derive(Default)]
pub struct MainLoop {
    /// The first steps, up to a limit.
    pub steps: Vec<Step>,
    pub warm_up_steps: u64,
    pub warm_up_time: u64,
    /// The durations, the breakdown and the kernels cover only the steady steps.
    pub durations: Durations,
    pub breakdown: Breakdown,
    pub kernels: u64,
    /// The prediction is made from the first of the steady steps, as many as a log holds.
    pub(crate) prediction: Prediction,
    /// The time from the start of the first steady step to the end of the last, with any gaps between steps.
    pub(crate) steady_period: std::ops::Range<u64>,
    /// The slowest steady steps with their numbers, the slowest first.
    slowest: Vec<(u64, Stretch)>,
}

impl MainLoop {
    /// Steps must come in their order, with those of the warm-up first.
    #[inline]
    pub(super) fn add(&mut self, step: &Stretch, is_steady: bool, most_rows: usize) {
        let duration = step.breakdown.total();
        if self.steps.len() < most_rows {
            let gpu_busy = duration - step.breakdown.idle();
            self.steps.push(Step { start: step.start, duration, gpu_busy, kernels: step.kernels });
        }
        if !is_steady {
            self.warm_up_steps += 1;
            self.warm_up_time += duration;
            return;
        }
        if self.steady_steps() == 0 {
            self.steady_period.start = step.start;
        }
        self.steady_period.end = step.start.saturating_add(duration);
        self.durations.add(duration);
        self.breakdown.add(&step.breakdown);
        self.kernels += step.kernels;
        if self
            .slowest
            .get(OUTLIERS_KEPT - 1)
            .is_none_or(|(_, other)| duration > other.breakdown.total())
        {
            self.slowest.push((self.warm_up_steps + self.steady_steps(), *step));
            self.slowest.sort_by_key(|(_, step)| Reverse(step.breakdown.total()));
            self.slowest.truncate(OUTLIERS_KEPT);
        }
    }

    pub fn steady_steps(&self) -> u64 {
        self.durations.count
    }

    /// An estimate of the mean steady step, with what tracing added to it taken out.
    pub fn untraced_time(&self) -> f64 {
        self.prediction.untraced_time
    }

    pub fn longest_kernel(&self) -> Option<&LongestKernel> {
        self.prediction.longest_kernel.as_ref()
    }

    /// How long after `run_start` the first step began.
    pub fn time_to_first_step(&self, run_start: u64) -> u64 {
        self.steps.first().map_or(0, |first| first.start.saturating_sub(run_start))
    }

    /// A total over the steady steps, as a mean for one of them.
    pub fn per_step(&self, total: u64) -> f64 {
        total as f64 / self.steady_steps() as f64
    }

    /// The steady steps that took much longer than the rest, the slowest first.
    pub fn outliers(&self) -> Vec<Outlier> {
        let median = self.durations.percentile(50);
        // Among few steps, the 90th percentile would be the outlier itself.
        let usual_top = self.durations.percentile(if self.steady_steps() < 30 { 70 } else { 90 });
        let least =
            (OUTLIER_OVER_MEDIAN * median as f64).max(SLOW_OVER_P90 * usual_top as f64) as u64;
        let least = least.max(median + LEAST_EXCESS_NS);
        let outlier = |&(number, step): &(u64, Stretch)| {
            let excess_of = |part| {
                step.breakdown
                    .of(part)
                    .saturating_sub(self.per_step(self.breakdown.of(part)) as u64)
            };
            let cause = Part::ALL.into_iter().max_by_key(|&part| excess_of(part))?;
            let duration = step.breakdown.total();
            let host_work = (cause == Part::HostBusy).then_some(step.longest_host_work);
            (duration >= least).then_some(Outlier {
                number,
                duration,
                cause,
                excess: excess_of(cause),
                host_work,
            })
        };
        self.slowest.iter().filter_map(outlier).collect()
    }
}

/// How many of a loop's first steps are warm-up, given their durations. The very first always is, since nothing marks
/// its start. Warm-up can take a quarter of the steps, or `EARLY_STEPS` if that is more, but never more than half.
pub fn warm_up_steps(durations: &[u64]) -> usize {
    let mut later_half = durations[durations.len() / 2..].to_vec();
    later_half.sort_unstable();
    let Some(&median) = later_half.get(later_half.len() / 2) else { return 0 };
    let slow =
        (SLOW_OVER_P90 * later_half[(later_half.len() - 1) * 9 / 10].max(median) as f64) as u64;
    let standstill = LEAST_STANDSTILL_NS.max(STANDSTILL_OVER_MEDIAN.saturating_mul(median));
    let mut count = usize::from(durations.len() > 1);
    let most = EARLY_STEPS.clamp(durations.len() / 4, durations.len() / 2);
    for (index, &duration) in durations[..most].iter().enumerate() {
        let is_unsettled = duration > slow && index < count + SETTLED_STEPS;
        let is_early = index < EARLY_STEPS.min(durations.len() / 4);
        if is_unsettled || is_early && duration >= standstill {
            count = index + 1;
        }
    }
    count
}

#[cfg(test)]
mod tests {
    fn warm_up(first_ms: &[u64], later_ms: &[u64]) -> usize {
        let all = first_ms.iter().chain(later_ms.iter().cycle().take(40));
        super::warm_up_steps(&Vec::from_iter(all.map(|ms| ms * 1_000_000)))
    }

    #[test]
    fn warm_up_lasts_until_the_steps_have_settled() {
        assert_eq!(warm_up(&[], &[10]), 1);
        assert_eq!(warm_up(&[900, 10, 40], &[10]), 3);
        assert_eq!(
            warm_up(&[900], &[10, 30]),
            1,
            "steps that are quick and slow by turns are steady"
        );
        assert_eq!(
            warm_up(&[900, 10, 10, 10, 10, 80], &[10]),
            1,
            "a later slow step is an outlier"
        );
        assert_eq!(
            warm_up(&[900, 10, 10, 10, 10, 30_000], &[10]),
            6,
            "a server waits for its first request"
        );
        let checkpoint = [&[10; 12][..], &[30_000], &[10; 30]].concat();
        assert_eq!(warm_up(&checkpoint, &[10]), 1, "a checkpoint is no warm-up");
    }
}
