//! The steps of each process's main loop, where their time goes, and why the GPU was idle.
//!
//! Each process's calls are gathered in a compact log. When that is full, and at the end, it is cut into steps, accounted
//! for, and emptied. So memory does not grow with the run. docs/analysis.md describes the method.

mod account;
mod detection;
mod gaps;
mod log;
mod main_loop;
mod operation;
mod process;
mod samples;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use account::IdleAccount;
pub(crate) use account::host_work_before;
pub use account::{Breakdown, HostPlace, Part};
pub use gaps::{Gap, Gaps};
pub(crate) use log::{Log, SMALL_COPY_BYTES};
pub use main_loop::{MainLoop, Outlier, Step};
use model::Body;
pub(crate) use operation::{Action, Operation, Token, length, overlap};
use process::ProcessSteps;
pub(crate) use samples::HOST_BUSY_NS;
pub use samples::HostTime;
use timeline::{CallSite, Catalog, Event, FrameId, Stacks};

use crate::findings::Context;
use crate::work::AddedWork;
use crate::{Finding, Options};

/// The most operations that one process's log holds, and that all of them hold together. Each takes about 100 bytes.
const MAX_LOG_OPERATIONS: usize = 1 << 18;
const MAX_OPERATIONS: usize = 1 << 20;
const MIN_LOG_OPERATIONS: usize = 1 << 10;
/// The most rows of `steps.csv`, which the processes share equally. Later steps still count in every figure.
const MAX_STEP_ROWS: usize = 1_000_000;

/// A row of `idle_stats.csv`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IdleCause {
    /// An index into the catalog's processes.
    pub process: u32,
    pub is_steady: bool,
    pub part: Part,
    /// The user's line that the host was on.
    pub line: Option<FrameId>,
    /// For the host's own work, the lines of the calls on either side.
    pub previous_call: Option<FrameId>,
    pub next_call: Option<FrameId>,
}

impl IdleCause {
    /// The line that the time is charged to.
    pub fn charged_line(&self) -> Option<FrameId> {
        self.line.or(self.next_call)
    }
}

/// The public fields are filled by [`Self::finish`].
#[derive(Default)]
pub struct StepStatistics {
    /// By process.
    pub loops: BTreeMap<u32, MainLoop>,
    /// The process whose steps stand for the run's.
    pub lead_process: Option<u32>,
    /// The idle time by cause, the longest first.
    pub idle: Vec<(IdleCause, HostTime)>,
    /// The idle time by site, and by whether that time lies in a steady step.
    pub(crate) idle_by_site: BTreeMap<(CallSite, bool), u64>,
    pub(crate) findings: Vec<Finding>,
    /// The name of the ranges that mark the steps, if the user gave one.
    pub step_range: Option<String>,
    /// Single gaps are kept only if [`Options::keeps_gaps`] is set.
    pub gaps: Option<Gaps>,
    processes: Vec<ProcessSteps>,
    log_capacity: usize,
}

impl StepStatistics {
    pub(crate) fn new(catalog: &Catalog, options: Options) -> Self {
        let share = MAX_OPERATIONS / catalog.processes.len().max(1);
        Self {
            step_range: options.step_range,
            gaps: options.keeps_gaps.then(Gaps::default),
            processes: catalog.processes.iter().map(|_| ProcessSteps::default()).collect(),
            log_capacity: share.clamp(MIN_LOG_OPERATIONS, MAX_LOG_OPERATIONS),
            ..Self::default()
        }
    }

    pub fn lead_loop(&self) -> Option<&MainLoop> {
        self.loops.get(&self.lead_process?)
    }

    /// The lead process's idle time in the steady steps or outside them, by cause and line, the longest first.
    pub fn idle_of_lead(&self, is_steady: bool) -> Vec<(Part, Option<FrameId>, u64)> {
        let mut totals = BTreeMap::<_, u64>::new();
        for (cause, time) in &self.idle {
            if cause.is_steady == is_steady && Some(cause.process) == self.lead_process {
                *totals.entry((cause.part, cause.charged_line())).or_default() += time.total;
            }
        }
        let mut rows =
            Vec::from_iter(totals.into_iter().map(|((part, line), time)| (part, line, time)));
        rows.sort_by_key(|&(.., time)| Reverse(time));
        rows
    }

    #[inline]
    pub(crate) fn add_host_event(&mut self, catalog: &Catalog, context: &Context, event: &Event) {
        let log = &mut self.processes[event.process as usize].log;
        match &event.body {
            Body::Call(call) => match catalog.purpose(event).filter(|_| event.ancestor == 0) {
                Some(purpose) => log.add_blocking_call(event, call.function, purpose),
                None => return,
            },
            Body::HostSample(sample) => log.samples.add(event, sample.is_running),
            Body::Range(range)
                if self
                    .step_range
                    .as_ref()
                    .is_some_and(|name| range_has_name(&range.text, name))
                    && event.duration().is_some_and(|duration| duration > 0) =>
            {
                log.add_step_range(event.span)
            }
            _ => return,
        }
        self.make_room(context, event.process);
    }

    /// The work must have times.
    #[inline]
    pub(crate) fn add_work(
        &mut self,
        context: &Context,
        event: &Event,
        added: &AddedWork,
        follows_pause: bool,
    ) {
        self.processes[event.process as usize].log.add_work(
            event,
            added,
            context.work,
            follows_pause,
        );
        self.make_room(context, event.process);
    }

    #[inline]
    fn make_room(&mut self, context: &Context, process: u32) {
        if self.processes[process as usize].log.operations.len() >= self.log_capacity {
            self.flush(context, process as usize, false);
        }
    }

    fn flush(&mut self, context: &Context, process: usize, is_finished: bool) {
        let most_rows = MAX_STEP_ROWS / self.processes.len();
        let steps = &mut self.processes[process];
        let accounted = steps.flush(context, self.step_range.is_some(), most_rows, is_finished);
        if let Some(gaps) = &mut self.gaps {
            gaps.add(&steps.log, context.stacks, process as u32, 0..accounted);
        }
        steps.log.forget(accounted);
    }

    pub(crate) fn finish(&mut self, context: &Context) {
        (0..self.processes.len()).for_each(|process| self.flush(context, process, true));
        let mut idle = BTreeMap::new();
        let mut findings_without_loop = Vec::new();
        for (process, mut steps) in (0..).zip(std::mem::take(&mut self.processes)) {
            if let Some(found) = steps.take_main_loop() {
                self.add_idle(
                    &mut idle,
                    context.stacks,
                    (process, true),
                    &steps.log.tokens,
                    found.steady_idle,
                );
                self.loops.insert(process, found.steps);
            }
            self.add_idle(
                &mut idle,
                context.stacks,
                (process, false),
                &steps.log.tokens,
                steps.other_idle,
            );
            findings_without_loop.extend(steps.findings_without_loop);
        }
        self.idle = Vec::from_iter(idle);
        self.idle.sort_by_key(|(_, time)| Reverse(time.total));
        self.lead_process = lead_process(&self.loops);
        let best_saving = |findings: &Vec<Finding>| {
            findings.iter().map(|it| it.saving.unwrap_or(0.0) as u64).max()
        };
        self.findings = match self.lead_loop() {
            Some(lead) => lead.prediction.findings.clone(),
            None => findings_without_loop.into_iter().max_by_key(best_saving).unwrap_or_default(),
        };
    }

    fn add_idle(
        &mut self,
        rows: &mut BTreeMap<IdleCause, HostTime>,
        stacks: &Stacks,
        (process, is_steady): (u32, bool),
        tokens: &[Token],
        account: IdleAccount,
    ) {
        let in_calls = tokens.iter().zip(account.by_token).flat_map(|(token, breakdown)| {
            let place = HostPlace { sampled: token.site, ..HostPlace::default() };
            Part::ALL.map(|part| {
                (part, place, HostTime { total: breakdown.of(part), ..HostTime::default() })
            })
        });
        let between_calls =
            account.host_busy.into_iter().map(|(place, time)| (Part::HostBusy, place, time));
        for (part, place, time) in in_calls.chain(between_calls).filter(|(.., time)| time.total > 0)
        {
            let sites = [place.sampled, place.previous_call, place.next_call];
            let [line, previous_call, next_call] = sites.map(|site| stacks.origin(site).line);
            let cause = IdleCause { process, is_steady, part, line, previous_call, next_call };
            rows.entry(cause).or_default().add(time);
            *self.idle_by_site.entry((place.site(), is_steady)).or_default() += time.total;
        }
    }
}

/// Programs often number their steps, as in `step 12` and `ProfilerStep#12`.
pub fn range_has_name(text: &str, name: &str) -> bool {
    text.strip_prefix(name).is_some_and(|rest| !rest.contains(char::is_alphabetic))
}

/// Ranks keep step with each other, and the slowest sets the pace. It is the one that waits least in collectives.
/// A process whose loop is much shorter than the longest is only a helper.
fn lead_process(loops: &BTreeMap<u32, MainLoop>) -> Option<u32> {
    let longest = loops.values().map(|steps| steps.durations.total).max()?;
    let main_ones = loops.iter().filter(|(_, steps)| 2 * steps.durations.total >= longest);
    let rank = |steps: &MainLoop| {
        (steps.breakdown.of(Part::Communication), Reverse(steps.durations.total))
    };
    main_ones.min_by_key(|(_, steps)| rank(steps)).map(|(&process, _)| process)
}
