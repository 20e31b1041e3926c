//! The start of the summary: how long a step takes, where that time goes, and what would make it shorter.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use analysis::words::{bytes, duration};
use analysis::{HostTime, IdleCause, MainLoop, Outlier, Part, Statistics, StepStatistics};
use timeline::{Catalog, FrameId};

use super::document::{Block, Table, headings};
use super::{count, grouped};

const OUTLIERS_SHOWN: usize = 3;
const LONG_WAITS_SHOWN: usize = 3;
const START_UP_COSTS_SHOWN: usize = 2;
/// A smaller share of the step is not listed by itself.
const LEAST_SHARE: f64 = 0.01;
/// What tracing adds to a step is told if it is this share of it.
const LEAST_OVERHEAD_TOLD: f64 = 0.05;

pub struct Answer<'a> {
    pub catalog: &'a Catalog,
    pub statistics: &'a Statistics,
    pub run_start: u64,
    /// Whether only a part of the run is shown, so that its start and its peak memory are not known.
    pub is_partial: bool,
    /// What another tool's tracing added to a step is not known.
    pub is_imported: bool,
}

impl Answer<'_> {
    pub fn blocks(&self) -> Vec<Block> {
        let all_steps =
            self.statistics.steps.as_ref().filter(|_| !self.statistics.work.groups.is_empty());
        let lead = all_steps.and_then(|all| Some((all, all.lead_loop()?)));
        let mut blocks = Vec::new();
        let findings = self.findings();
        let mut remarks = Vec::new();
        match (all_steps, lead) {
            (_, Some((all, lead))) => {
                blocks.push(Block::Paragraph(self.step_time(all, lead)));
                blocks.push(Block::SourceTable(self.breakdown(all, lead)));
                let is_explained = 2 * lead.breakdown.of(Part::Unknown) <= lead.breakdown.idle();
                if lead.steady_steps() == 1 {
                    remarks.push("One step does not show what repeats, so record more for advice on the host's part.".into());
                } else if findings.is_empty() && is_explained {
                    blocks.push(Block::Paragraph("No findings: no cure that gputrace knows would save much.".into()));
                }
                remarks.extend(lead.outliers().iter().take(OUTLIERS_SHOWN).map(|it| self.outlier(it)));
                remarks.extend((!self.is_partial).then(|| self.start_up(all, lead)));
            }
            (Some(StepStatistics { step_range: Some(name), .. }), None) => {
                blocks.push(Block::Paragraph(format!("There are no steps: the run has no range named `{name}`, or none that launched GPU work. --stats lists the ranges.")));
            }
            (Some(_), None) => blocks.push(Block::Paragraph(
                "No loop was found, so there are no steps. If a range marks them, give its name to --step-range.".into(),
            )),
            (None, None) => {}
        }
        remarks.extend(
            all_steps.filter(|_| lead.is_none()).into_iter().flat_map(|all| self.long_waits(all)),
        );
        let peak = self.statistics.peak_memory().filter(|_| !self.is_partial);
        remarks.extend(peak.map(|peak| format!("Peak GPU memory: {}.", bytes(peak as f64))));
        blocks.extend([Block::Numbered(findings), Block::Lines(remarks)]);
        blocks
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

    fn breakdown(&self, all: &StepStatistics, lead: &MainLoop) -> Table {
        let whole = lead.breakdown.total() as f64;
        let row = |name: String, time: u64| {
            vec![
                name,
                duration(lead.per_step(time)),
                format!("{:.0}%", 100.0 * time as f64 / whole),
            ]
        };
        let idle = all.idle_of_lead(true);
        let mut table = vec![headings("WHERE A STEP GOES,Time,Share")];
        let mut rest = 0;
        for part in Part::ALL {
            let time = lead.breakdown.of(part);
            if (time as f64) < LEAST_SHARE * whole {
                rest += time;
                continue;
            }
            let main_line =
                idle.iter().find(|&&(cause, _, share)| cause == part && 2 * share > time);
            let place = main_line
                .and_then(|&(_, line, _)| line)
                .map(|line| format!(", mostly at {}", self.place(line)));
            let state = if part.is_idle() { "idle: " } else { "" };
            table.push(row(
                format!("  {state}{}{}", describe(part), place.unwrap_or_default()),
                time,
            ));
        }
        table.extend(
            (rest as f64 >= LEAST_SHARE / 2.0 * whole).then(|| row("  the rest".into(), rest)),
        );
        table
    }

    fn findings(&self) -> Vec<String> {
        Vec::from_iter(self.statistics.findings.iter().map(|finding| {
            let heading = finding.heading(&self.catalog.stacks, self.statistics);
            format!("{heading}: {}. {}.", finding.evidence, finding.cure)
        }))
    }

    fn outlier(
        &self,
        &Outlier { number, duration: time, cause, excess, host_work }: &Outlier,
    ) -> String {
        let line = host_work.and_then(|(place, _)| self.catalog.stacks.origin(place.site()).line);
        let place = line.map(|line| format!(" at {}", self.place(line))).unwrap_or_default();
        let is_collection =
            host_work.is_some_and(|(_, time)| 2 * time.garbage_collection > time.total);
        let cause = if is_collection { "garbage collection" } else { describe(cause) };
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
            line.into_iter().for_each(|line| *by_line.entry(line).or_default() += time);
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

    /// Without steps, the host's own work may be start-up that no cure is due for. So it is told, and is no finding.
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

fn describe(part: Part) -> &'static str {
    match part {
        Part::Compute => "compute",
        Part::Communication => "communication that compute does not hide",
        Part::Copies => "copies",
        Part::HostBusy => "the host's own work",
        Part::Launching => "launching",
        Part::Synchronising => "returning from waits",
        Part::Allocating => "allocating and freeing",
        Part::StagingCopies => "staging copies",
        Part::Queued => "gaps between queued kernels",
        Part::Unknown => "gaps before work whose call is unknown",
    }
}
