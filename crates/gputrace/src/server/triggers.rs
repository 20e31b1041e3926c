//! `--snapshot-on`: watching a live run, from outside it, for a slow step or range, a stalled GPU or a fault.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use analysis::words::duration;
use analysis::{Durations, range_has_name};
use capture::{Capture, Follower, Log, ProcessTail, RunTail, Update};
use job::{Limit, Output, Trigger};
use model::{Metadata, Process, Span};
use timeline::{RangePairer, Source, View};

use super::excerpt;
use crate::failure::{Failure, Result};

/// A median of fewer durations than this says too little to judge by.
const MIN_FOR_A_MEDIAN: u64 = 10;
/// To pass a limit that is a multiple of the median, a duration must also exceed it by this much. Less is only the
/// system's jitter.
const MIN_EXCESS_NS: u64 = 1_000_000;
/// Steps are judged this often, or less often if that would take more than a quarter of a core.
const STEP_PERIOD_NS: u64 = 1_000_000_000;
const STEP_REST_TO_WORK: u64 = 3;
/// New steps are judged beside this many earlier ones, and beside no less than this much time.
const EARLIER_STEPS: u64 = 20;
const EARLIER_TIME_NS: u64 = 1_000_000_000;

/// The longest that a trigger takes to notice its cause.
const NOTICING_NS: u64 = 8_000_000_000;
/// A step that is still going on after this long is judged at once. Otherwise the steps before it could be deleted first.
const OVERDUE_NS: u64 = 5_000_000_000;

/// A trigger that has fired.
pub struct Alarm {
    /// The words that complete the sentence "This snapshot was taken because".
    pub text: String,
    /// When the trouble began. The snapshot reaches back from here, so that it has what led up to it.
    pub time: u64,
}

pub struct Triggers {
    triggers: Vec<Trigger>,
    steps: StepWatch,
    /// `None` unless some trigger names a range.
    ranges: Option<RangeWatch>,
    /// The pids whose faults have raised an alarm.
    told_faults: BTreeSet<u32>,
    /// Each pid, with the start of its last stall that raised an alarm.
    told_stalls: BTreeSet<(u32, u64)>,
}

impl Triggers {
    pub fn new(triggers: &[Trigger], run_folder: &Path) -> Self {
        let names_a_range = triggers.iter().any(|it| matches!(it, Trigger::Range { .. }));
        Self {
            triggers: triggers.to_vec(),
            steps: StepWatch::default(),
            ranges: names_a_range.then(|| RangeWatch::new(run_folder)),
            told_faults: BTreeSet::new(),
            told_stalls: BTreeSet::new(),
        }
    }

    /// How long after its cause began a trigger usually fires. Records must be kept for this much longer.
    pub fn latency_ns(&self) -> u64 {
        let latency_of = |trigger: &Trigger| match *trigger {
            Trigger::Stall(time)
            | Trigger::Step(Limit::Nanoseconds(time))
            | Trigger::Range { limit: Limit::Nanoseconds(time), .. } => {
                time.saturating_add(NOTICING_NS)
            }
            _ => NOTICING_NS,
        };
        self.triggers.iter().map(latency_of).max().unwrap_or(0)
    }

    /// Says which triggers could not have fired, since the run had nothing for them to judge.
    pub fn never_judged(&self) -> Vec<String> {
        let has_seen_range =
            |index| self.ranges.as_ref().is_some_and(|it| it.durations.contains_key(&index));
        let remark = |(index, trigger): (usize, &Trigger)| match trigger {
            Trigger::Range { name, .. } if !has_seen_range(index) => {
                Some(format!("--snapshot-on saw no range named `{name}`"))
            }
            Trigger::Step(_) if !self.steps.has_found_steps => {
                Some("--snapshot-on found no steps to judge".into())
            }
            _ => None,
        };
        self.triggers.iter().enumerate().filter_map(remark).collect()
    }

    /// Looks at what is new, except for stalls. `window_start` is `None` in standby, and records from before `cutoff` are gone.
    pub fn check(
        &mut self,
        live: &Capture,
        output: &Output,
        tail: &mut RunTail,
        window_start: Option<u64>,
        cutoff: u64,
    ) -> Result<Option<Alarm>> {
        // Markers are followed in standby too, since a range's start may lie there.
        let slow_range = match &mut self.ranges {
            Some(ranges) => ranges.check(&self.triggers, window_start)?,
            None => None,
        };
        let Some(window_start) = window_start else { return Ok(None) };
        let kept = Span { start: window_start.max(cutoff), end: host::now() };
        let step_limits = self
            .triggers
            .iter()
            .filter_map(|it| if let Trigger::Step(limit) = *it { Some(limit) } else { None });
        let slow_step = self.steps.check(&Vec::from_iter(step_limits), live, output, tail, kept)?;
        Ok(self.new_fault(tail).or(slow_step).or(slow_range))
    }

    fn new_fault(&mut self, tail: &RunTail) -> Option<Alarm> {
        if !self.triggers.contains(&Trigger::Fault) {
            return None;
        }
        let fault_of = |process: &ProcessTail| {
            let cause = process.metadata.iter().find_map(|it| {
                if let Metadata::Fault { cause } = it { Some(cause) } else { None }
            })?;
            let identity = process.identity().filter(|it| self.told_faults.insert(it.pid))?;
            Some(Alarm {
                text: format!("GPU code crashed in {} with {cause}", name_of(identity)),
                time: host::now(),
            })
        };
        tail.processes().find_map(fault_of)
    }

    /// Whether some process seems to have stalled. Its records may only be late, so flush before [`Self::take_stall`].
    pub fn suspects_a_stall(&self, tail: &RunTail, window_start: u64) -> bool {
        self.stalled(tail, window_start).is_some()
    }

    pub fn take_stall(&mut self, tail: &RunTail, window_start: u64) -> Option<Alarm> {
        let (process, since) = self.stalled(tail, window_start)?;
        self.told_stalls.retain(|(pid, _)| *pid != process.pid);
        self.told_stalls.insert((process.pid, since));
        let length = duration(host::now().saturating_sub(since) as f64);
        Some(Alarm {
            text: format!("the GPU had finished no work of {} for {length}", name_of(process)),
            time: since,
        })
    }

    fn stalled<'a>(&self, tail: &'a RunTail, window_start: u64) -> Option<(&'a Process, u64)> {
        let limit = self
            .triggers
            .iter()
            .filter_map(|it| if let Trigger::Stall(time) = *it { Some(time) } else { None })
            .min()?;
        let is_silent =
            |since: u64| since > window_start && host::now().saturating_sub(since) > limit;
        let silent = tail.processes().filter(|it| is_silent(it.last_work_end) && it.is_alive());
        let mut stalls = silent.filter_map(|it| Some((it.identity()?, it.last_work_end)));
        stalls.find(|(process, since)| !self.told_stalls.contains(&(process.pid, *since)))
    }
}

fn name_of(process: &Process) -> String {
    process
        .rank()
        .map_or_else(|| format!("process {}", process.pid), |rank| format!("rank {}", rank.number))
}

/// Says by how much a duration passes a limit, if it does. `usual` are the durations of its kind.
fn excess_over(limit: Limit, length: u64, usual: &Durations) -> Option<String> {
    let took = duration(length as f64);
    match limit {
        Limit::Nanoseconds(most) => {
            (length > most).then(|| format!("took {took}, which is over {}", duration(most as f64)))
        }
        Limit::TimesMedian(most) => {
            let median = usual.percentile(50);
            let times = length as f64 / median.max(1) as f64;
            let is_over =
                usual.count >= MIN_FOR_A_MEDIAN && times > most && length > median + MIN_EXCESS_NS;
            is_over.then(|| {
                format!(
                    "took {took}, which is {times:.1} times the median of {}",
                    duration(median as f64)
                )
            })
        }
    }
}

/// Finds the steps as a report would, in a copy of the latest records.
#[derive(Default)]
struct StepWatch {
    next_check: u64,
    /// How far each process's steps have been judged, by pid.
    judged: BTreeMap<u32, JudgedSteps>,
    has_found_steps: bool,
}

#[derive(Clone, Copy, Default)]
struct JudgedSteps {
    /// The end of the last step that has been judged.
    until: u64,
    median: u64,
    /// Whether an alarm has said that the next step is overdue.
    has_told_overdue: bool,
}

impl StepWatch {
    fn check(
        &mut self,
        limits: &[Limit],
        live: &Capture,
        output: &Output,
        tail: &mut RunTail,
        kept: Span,
    ) -> Result<Option<Alarm>> {
        let began = host::now();
        let end = kept.end.saturating_sub(excerpt::DELIVERY_LAG_NS);
        if limits.is_empty() || began < self.next_check || end <= kept.start {
            return Ok(None);
        }
        self.judged.retain(|_, judged| judged.until > kept.start);
        let start_for = |&JudgedSteps { until, median, .. }: &JudgedSteps| {
            until.saturating_sub(EARLIER_TIME_NS.max(EARLIER_STEPS * median))
        };
        let start = self.judged.values().map(start_for).min().unwrap_or(0).max(kept.start);
        let run = excerpt::window_of(&live.manifest.runs[0], Span { start, end });
        let (_folder, capture) = excerpt::temporary_capture(live, tail, run)?;
        let report = excerpt::analyse(&Source::single(&capture), output, View::default())?;

        let mut alarm = None;
        for (&process, main_loop) in report.statistics.steps.iter().flat_map(|steps| &steps.loops) {
            let process = &report.catalog.processes[process as usize].process;
            // The last step may not be over yet, so it is judged next time.
            let Some((last, steps)) = main_loop
                .steps
                .split_last()
                .filter(|_| main_loop.steady_steps() >= MIN_FOR_A_MEDIAN)
            else {
                continue;
            };
            let median = main_loop.durations.percentile(50);
            let earlier = self.judged.get(&process.pid).copied().unwrap_or_default();
            let excess_of = |length| {
                limits.iter().find_map(|&limit| excess_over(limit, length, &main_loop.durations))
            };
            self.has_found_steps = true;

            let last_end = last.start + last.duration;
            let waited = end.saturating_sub(last_end);
            let is_overdue =
                waited > OVERDUE_NS && excess_of(waited).is_some() && !capture::has_ended(process);
            if is_overdue && !earlier.has_told_overdue {
                let text = format!(
                    "no step of {} had ended for {}",
                    name_of(process),
                    duration(waited as f64)
                );
                alarm = alarm.or(Some(Alarm { text, time: last_end }));
            }
            self.judged.insert(
                process.pid,
                JudgedSteps { until: last.start, median, has_told_overdue: is_overdue },
            );

            // Another analysis may place the edges of the same steps a little differently, so a step goes by its middle.
            let steady = steps.iter().skip(main_loop.warm_up_steps as usize);
            let slowest = steady
                .filter(|it| it.start + it.duration / 2 > earlier.until)
                .max_by_key(|it| it.duration);
            let Some(step) = slowest else { continue };
            let text = excess_of(step.duration)
                .map(|excess| format!("a step of {} {excess}", name_of(process)));
            alarm = alarm.or(text.map(|text| Alarm { text, time: step.start }));
        }
        self.next_check =
            host::now() + STEP_PERIOD_NS.max(STEP_REST_TO_WORK * (host::now() - began));
        Ok(alarm)
    }
}

/// Pairs each process's markers as they are written.
struct RangeWatch {
    follower: Follower,
    /// Each process and its open ranges, by the follower's number for it.
    processes: BTreeMap<usize, (Process, RangePairer)>,
    /// By the index of the trigger, the durations of all its ranges so far.
    durations: BTreeMap<usize, Durations>,
}

impl RangeWatch {
    fn new(run_folder: &Path) -> Self {
        Self {
            follower: Follower::new(run_folder),
            processes: BTreeMap::new(),
            durations: BTreeMap::new(),
        }
    }

    fn check(&mut self, triggers: &[Trigger], window_start: Option<u64>) -> Result<Option<Alarm>> {
        let named = Vec::from_iter(triggers.iter().enumerate().filter_map(|(index, trigger)| {
            if let Trigger::Range { name, limit } = trigger {
                Some((index, name, *limit))
            } else {
                None
            }
        }));
        // By the index of the trigger, its longest new range and the number of that range's process.
        let mut longest = BTreeMap::<usize, (Span, usize)>::new();
        let visit = |number, update: Update| match update {
            Update::Metadata(entries) => {
                if let Some(Metadata::Process(process)) = entries.into_iter().next() {
                    self.processes
                        .insert(number, (process, RangePairer::new(&std::env::temp_dir())));
                }
            }
            Update::Frames(Log::Markers, frames) => {
                let Some((_, pairer)) = self.processes.get_mut(&number) else { return };
                for range in frames.filter_map(|frame| pairer.add(&frame.marker()?, Vec::new())) {
                    let Some(length) = range.span.duration().filter(|&length| length > 0) else {
                        continue;
                    };
                    for &(index, _, limit) in
                        named.iter().filter(|(_, name, _)| range_has_name(&range.text(), name))
                    {
                        let earlier = self.durations.entry(index).or_default();
                        // The first ranges are warm-up, and have no median to be compared with.
                        let can_be_judged = earlier.count >= MIN_FOR_A_MEDIAN
                            || matches!(limit, Limit::Nanoseconds(_));
                        earlier.add(length);
                        let is_longest = longest
                            .get(&index)
                            .is_none_or(|(other, _)| Some(length) > other.duration());
                        if can_be_judged
                            && is_longest
                            && window_start.is_some_and(|start| range.span.start >= start)
                        {
                            longest.insert(index, (range.span, number));
                        }
                    }
                }
            }
            Update::Frames(Log::Records, _) => {}
        };
        self.follower.poll(visit).map_err(Failure::tool)?;
        let alarm = named.into_iter().find_map(|(index, name, limit)| {
            let (span, process) = longest.get(&index)?;
            let excess = excess_over(limit, span.duration()?, &self.durations[&index])?;
            let process = name_of(&self.processes[process].0);
            Some(Alarm {
                text: format!("the range `{name}` in {process} {excess}"),
                time: span.start,
            })
        });
        self.processes.retain(|_, (process, _)| !capture::has_ended(process));
        Ok(alarm)
    }
}
