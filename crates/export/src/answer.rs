//! The start of the summary: how long a step takes, where that time goes, and what would make it shorter.
//!
//! The terminal and the HTML report both show these words, so they cannot disagree.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use analysis::words::{bytes, count, duration, grouped};
use analysis::{
    HostTime, IdleCause, LongestKernel, MainLoop, Outlier, Part, Statistics, StepStatistics,
};
use model::{Collection, Request};
use timeline::{Catalog, FrameId};

const OUTLIERS_SHOWN: usize = 3;
const LONG_WAITS_SHOWN: usize = 3;
const START_UP_COSTS_SHOWN: usize = 2;
/// A part that takes a smaller share of the step than this is not listed by itself.
const LEAST_SHARE: f64 = 0.01;
/// The answer mentions the overhead of tracing only if it is more than this share of a step.
const LEAST_OVERHEAD_TOLD: f64 = 0.05;

#[derive(Default)]
pub struct Answer {
    /// How long a step takes, or why there are no steps.
    pub headline: Option<String>,
    pub step_parts: Vec<StepPart>,
    /// What the summary says if there are no findings, such as why there are none and what to try next.
    pub in_place_of_findings: Option<String>,
    /// Outliers, start-up and peak memory.
    pub remarks: Vec<String>,
}

/// One use of a mean steady step's time.
pub struct StepPart {
    /// `None` for the parts that are too small to be listed, taken together.
    pub part: Option<Part>,
    pub name: String,
    /// The line that has most of the part's time, if one has.
    pub line: Option<FrameId>,
    pub time: f64,
    pub percent: f64,
}

/// What a part of a step is called in a list of all the parts, where those that are idle time must say so.
pub(crate) fn part_name(part: Part) -> String {
    let state = if part.is_idle() { "idle: " } else { "" };
    format!("{state}{}", part.description())
}

/// Whether only a part of the run is known, so that its start and its peak memory are not.
pub(crate) fn is_partial(request: &Request, is_narrowed: bool) -> bool {
    is_narrowed || request.imported.is_some() || request.collection != Collection::Always
}

/// How much of a run the statistics cover.
#[derive(Clone, Copy)]
pub struct Coverage {
    /// Whether only some of the run's time or processes were read.
    pub is_narrowed: bool,
    /// Whether the capture stops short or lacks records.
    pub is_incomplete: bool,
}

impl Answer {
    pub fn new(
        catalog: &Catalog,
        statistics: &Statistics,
        request: &Request,
        run_start: u64,
        coverage: Coverage,
    ) -> Self {
        let is_imported = request.imported.is_some();
        let is_partial = is_partial(request, coverage.is_narrowed);
        let is_incomplete = coverage.is_incomplete;
        Subject { catalog, statistics, run_start, is_partial, is_incomplete, is_imported }.answer()
    }
}

/// The run that an answer is about.
struct Subject<'a> {
    catalog: &'a Catalog,
    statistics: &'a Statistics,
    run_start: u64,
    is_partial: bool,
    is_incomplete: bool,
    /// Whether another tool recorded the run, in which case the overhead of tracing is not known.
    is_imported: bool,
}

impl Subject<'_> {
    fn answer(&self) -> Answer {
        let steps =
            self.statistics.steps.as_ref().filter(|_| !self.statistics.work.groups.is_empty());
        let mut answer = steps.map_or_else(Answer::default, |all| match all.lead_loop() {
            Some(lead) => self.with_loop(all, lead),
            None => self.without_loop(all),
        });
        let peak = self.statistics.peak_memory().filter(|_| !self.is_partial);
        answer.remarks.extend(peak.map(|peak| format!("Peak GPU memory: {}.", bytes(peak as f64))));
        answer
    }

    fn with_loop(&self, all: &StepStatistics, lead: &MainLoop) -> Answer {
        let mut answer = Answer {
            headline: Some(self.step_time(all, lead)),
            step_parts: self.step_parts(all, lead),
            ..Answer::default()
        };
        let is_explained = 2 * lead.breakdown.of(Part::Unknown) <= lead.breakdown.idle();
        if lead.steady_steps() == 1 {
            answer.remarks.push("One step does not show what repeats, so record more for advice on the host's part.".into());
        } else if self.statistics.findings.is_empty() && is_explained {
            answer.in_place_of_findings = Some(self.without_findings(lead));
        }
        answer
            .remarks
            .extend(lead.outliers().iter().take(OUTLIERS_SHOWN).map(|it| self.outlier(it)));
        answer.remarks.extend((!self.is_partial).then(|| self.start_up(all, lead)));
        answer
    }

    /// What is said in place of findings. A trace cannot show every problem, so this says where one could still be.
    fn without_findings(&self, lead: &MainLoop) -> String {
        if self.is_incomplete {
            return "The capture is incomplete, so a problem may lie in what it lacks. The warnings say what that is.".into();
        }
        let is_mostly_compute = 2 * lead.breakdown.of(Part::Compute) > lead.breakdown.total();
        let has_seen_inside_kernels = !self.statistics.kernel_sources.is_empty();
        if !is_mostly_compute || has_seen_inside_kernels {
            return "No findings: no cure that gputrace knows would save much.".into();
        }
        let kernel = lead.longest_kernel();
        let longest = kernel.map(|kernel| self.longest_kernel(kernel)).unwrap_or_default();
        let next_step = if kernel.is_some_and(|kernel| kernel.is_from_a_library) {
            "It is a library's kernel, so a gain must come from calling another operation, or from other inputs."
        } else {
            "To find faults inside your own kernels, run with --set source (on AMD, --pc-sampling)."
        };
        format!(
            "No findings, but kernels take most of the step, and a trace cannot see inside them. {longest}{next_step}"
        )
    }

    fn longest_kernel(&self, kernel: &LongestKernel) -> String {
        // Code without line information is known only by its function, whose name can be very long.
        let frame = kernel.line.map(|line| self.catalog.stacks.frame(line));
        let place = frame.filter(|frame| frame.line.is_some()).map(|frame| frame.short_place());
        let origin = place.map(|place| format!(" from {place}")).unwrap_or_default();
        format!(
            "The longest is {}{origin}, with {:.0}% of the compute. ",
            kernel.name,
            100.0 * kernel.share
        )
    }

    fn without_loop(&self, all: &StepStatistics) -> Answer {
        let headline = match &all.step_range {
            Some(name) => format!(
                "There are no steps: the run has no range named `{name}`, or none that launched GPU work. --stats lists the ranges."
            ),
            None => "No loop was found, so there are no steps. If a range marks them, give its name to --step-range.".into(),
        };
        Answer { headline: Some(headline), remarks: self.long_waits(all), ..Answer::default() }
    }

    fn step_time(&self, all: &StepStatistics, lead: &MainLoop) -> String {
        let [median, p99] =
            [50, 99].map(|percent| duration(lead.durations.percentile(percent) as f64));
        let whose = match all.lead_process.filter(|_| all.loops.len() > 1) {
            Some(process) => {
                let info = &self.catalog.processes[process as usize];
                let processes = count(all.loops.len(), "process");
                match info.position.label() {
                    rank if !rank.is_empty() => {
                        format!(" This is {rank}, which sets the pace for {processes}.")
                    }
                    _ => format!(
                        " This is process {}, one of {processes} with a loop.",
                        info.process.pid
                    ),
                }
            }
            None => String::new(),
        };
        let is_slowed = !self.is_imported
            && lead.untraced_time() < (1.0 - LEAST_OVERHEAD_TOLD) * lead.durations.mean();
        let untraced = is_slowed
            .then(|| format!(" Untraced, it would take about {}.", duration(lead.untraced_time())));
        let untraced = untraced.unwrap_or_default();
        format!(
            "A step takes {} (median {median}, P99 {p99}), over {}.{untraced}{whose}",
            duration(lead.durations.mean()),
            count(lead.steady_steps(), "steady step")
        )
    }

    fn step_parts(&self, all: &StepStatistics, lead: &MainLoop) -> Vec<StepPart> {
        let whole = lead.breakdown.total() as f64;
        let step_part = |part, name, line, time: u64| StepPart {
            part,
            name,
            line,
            time: lead.per_step(time),
            percent: 100.0 * time as f64 / whole,
        };
        let idle = all.idle_of_lead(true);
        let mut parts = Vec::new();
        let mut rest = 0;
        for part in Part::ALL {
            let time = lead.breakdown.of(part);
            if (time as f64) < LEAST_SHARE * whole {
                rest += time;
                continue;
            }
            let main_row =
                idle.iter().find(|&&(cause, _, share)| cause == part && 2 * share > time);
            let line = main_row.and_then(|&(_, line, _)| line);
            let place = line.map(|line| format!(", mostly at {}", self.place(line)));
            let name = part_name(part) + &place.unwrap_or_default();
            parts.push(step_part(Some(part), name, line, time));
        }
        if rest as f64 >= LEAST_SHARE / 2.0 * whole {
            parts.push(step_part(None, "the rest".into(), None, rest));
        }
        parts
    }

    fn outlier(
        &self,
        &Outlier { number, duration: time, cause, excess, host_work }: &Outlier,
    ) -> String {
        let line = host_work.and_then(|(place, _)| self.catalog.stacks.origin(place.site()).line);
        let place = line.map(|line| format!(" at {}", self.place(line))).unwrap_or_default();
        let is_collection =
            host_work.is_some_and(|(_, time)| 2 * time.garbage_collection > time.total);
        let cause = if is_collection { "garbage collection" } else { cause.description() };
        let excess = duration(excess as f64);
        format!(
            "Step {} took {}, with {excess} more of {cause}{place}.",
            grouped(number),
            duration(time as f64)
        )
    }

    fn start_up(&self, all: &StepStatistics, lead: &MainLoop) -> String {
        let is_notable = |time: u64| time as f64 > lead.durations.mean().max(1e6);
        let mut by_line = BTreeMap::<FrameId, u64>::new();
        for (_, line, time) in all.idle_of_lead(false) {
            if let Some(line) = line {
                *by_line.entry(line).or_default() += time;
            }
        }
        let mut costs = Vec::from_iter(by_line.into_iter().filter(|&(_, time)| is_notable(time)));
        costs.sort_by_key(|&(_, time)| Reverse(time));
        let costs = costs
            .into_iter()
            .map(|(line, time)| format!("{} at {}", duration(time as f64), self.place(line)));
        let costs = Vec::from_iter(costs.take(START_UP_COSTS_SHOWN)).join(" and ");
        format!(
            "Start-up took {}, and warm-up ({}) took {}.{}",
            duration(lead.time_to_first_step(self.run_start) as f64),
            count(lead.warm_up_steps, "step"),
            duration(lead.warm_up_time as f64),
            if costs.is_empty() {
                costs
            } else {
                format!(" Outside the steady steps, the GPU waited {costs}.")
            }
        )
    }

    /// The GPU's longest waits for the host, in a run without steps. They are remarks and not findings, because the
    /// host's work may then be start-up, which needs no cure.
    fn long_waits(&self, all: &StepStatistics) -> Vec<String> {
        let gpus = self.statistics.activity.iter().flat_map(|activity| activity.gpus.values());
        let least = (gpus.map(|gpu| gpu.busy + gpu.idle).sum::<u64>() / 20).max(1_000_000);
        let sentence = |(cause, time): &(IdleCause, HostTime)| {
            let place = match (cause.line, cause.previous_call, cause.next_call) {
                (Some(line), ..) => format!("at {}", self.place(line)),
                (None, Some(previous), Some(next)) => {
                    format!("between {} and {}", self.place(previous), self.place(next))
                }
                _ => return None,
            };
            let states = [
                ("running", time.running),
                ("blocked", time.blocked),
                ("collecting garbage", time.garbage_collection),
            ];
            let state = states.into_iter().find(|&(_, part)| 2 * part > time.total);
            let state = state.map(|(state, _)| format!(" It was {state}.")).unwrap_or_default();
            Some(format!(
                "The GPU waited {} for the host {place}.{state}",
                duration(time.total as f64)
            ))
        };
        let long = all
            .idle
            .iter()
            .filter(|(cause, time)| cause.part == Part::HostBusy && time.total >= least);
        long.filter_map(sentence).take(LONG_WAITS_SHOWN).collect()
    }

    fn place(&self, line: FrameId) -> String {
        self.catalog.stacks.frame(line).short_place()
    }
}
