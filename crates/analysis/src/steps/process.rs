//! Cutting one process's operations into steps, a bounded number of them at a time.

use std::ops::Range;

use timeline::Stacks;

use super::account::IdleAccount;
use super::detection::{Pattern, Sequence, Work};
use super::log::Log;
use super::main_loop::{MainLoop, warm_up_steps};
use super::operation::{Action, Operation, TokenId};
use crate::Finding;
use crate::findings::{Context, predict_savings};

#[derive(Default)]
pub struct ProcessSteps {
    pub log: Log,
    /// The loop that is running, and the longest of those that ended before it.
    current: Option<FoundLoop>,
    longest_earlier: Option<FoundLoop>,
    /// The idle time outside the steady steps of those two.
    pub other_idle: IdleAccount,
    /// What the first operations would gain from each cure, if they have no loop.
    pub findings_without_loop: Option<Vec<Finding>>,
}

#[derive(Default)]
pub struct FoundLoop {
    /// `None` if ranges mark the steps.
    pattern: Option<Pattern>,
    pub steps: MainLoop,
    pub steady_idle: IdleAccount,
}

impl ProcessSteps {
    /// Accounts for the operations so far, and returns how many of them the log may now forget. Unless the run
    /// `is_finished`, that leaves out a step that may go on.
    #[inline(never)]
    pub fn flush(
        &mut self,
        context: &Context,
        by_ranges: bool,
        most_rows: usize,
        is_finished: bool,
    ) -> usize {
        let tokens = self.log.put_in_call_order();
        let mut steps = if by_ranges {
            self.steps_in_ranges(is_finished)
        } else {
            self.find_steps(tokens, context.stacks, is_finished)
        };
        let operations = &self.log.operations;
        let count = operations.len();
        // Keeping more than half would leave too little room for new operations.
        let keep_from = steps
            .last()
            .map(|step| step.end)
            .filter(|&end| !is_finished && 2 * end > count)
            .unwrap_or(count);
        steps.retain(|step| {
            let mut work = operations[step.clone()].iter().filter(|operation| operation.has_work());
            let has_work = work.next().is_some();
            let spans_a_pause =
                self.log.has_seen_pause && work.any(|operation| operation.follows_pause);
            has_work && !spans_a_pause
        });
        if steps.is_empty() && self.findings_without_loop.is_none() {
            self.findings_without_loop =
                Some(predict_savings(&self.log, context, 0..count, None).findings);
        }
        let accounted = self.add_steps(context, &steps, most_rows);
        self.other_idle.add(&self.log, context.stacks, accounted..keep_from);
        keep_from
    }

    /// Returns the index after the last step.
    fn add_steps(&mut self, context: &Context, steps: &[Range<usize>], most_rows: usize) -> usize {
        let log = &self.log;
        let (Some(found), Some(last)) = (&mut self.current, steps.last()) else { return 0 };
        let mut warm_up = 0;
        if found.steps.steady_steps() == 0 {
            let duration = |step: &Range<usize>| {
                log.operations[step.clone()].iter().map(|it| it.share_of_timeline()).sum()
            };
            warm_up = warm_up_steps(&Vec::from_iter(steps.iter().map(duration)));
            let steady = steps[warm_up].start..last.end;
            found.steps.prediction = predict_savings(log, context, steady, Some(&steps[warm_up..]));
        }
        let mut accounted = 0;
        for (index, step) in steps.iter().enumerate() {
            if accounted < step.start {
                self.other_idle.add(log, context.stacks, accounted..step.start);
            }
            let is_steady = index >= warm_up;
            let account = if is_steady { &mut found.steady_idle } else { &mut self.other_idle };
            found.steps.add(&account.add(log, context.stacks, step.clone()), is_steady, most_rows);
            accounted = step.end;
        }
        accounted
    }

    fn steps_in_ranges(&mut self, is_finished: bool) -> Vec<Range<usize>> {
        self.current.get_or_insert_default();
        let operations = &self.log.operations;
        let index_at = |time| operations.partition_point(|operation| operation.call.start < time);
        let mut steps = Vec::from_iter(
            self.log.ranges.iter().map(|range| index_at(range.start)..index_at(range.end)),
        );
        // The GPU lags behind the host, so the latest ranges may lack some of their work yet.
        let last_work = operations.iter().rposition(|operation| operation.has_work()).unwrap_or(0);
        steps.retain(|step| is_finished || step.end <= last_work);
        steps
    }

    /// The steps of the running loop, or of a new one if that has taken its place.
    fn find_steps(
        &mut self,
        tokens: Vec<TokenId>,
        stacks: &Stacks,
        is_finished: bool,
    ) -> Vec<Range<usize>> {
        let operations = &self.log.operations;
        let running = self.current.as_ref().and_then(|found| found.pattern);
        let continued =
            running.map(|pattern| pattern.steps(&tokens, 0, is_finished)).unwrap_or_default();
        let is_still_running = continued.last().is_some_and(|step| 2 * step.end > tokens.len());
        if is_still_running {
            return continued;
        }
        let work_of = |it: &Operation| Work {
            launches: it.kernels.max(1).into(),
            copies_and_waits: matches!(it.action, Action::Copy { .. } | Action::Wait).into(),
            gpu_time: it.busy.in_any_work,
            wall_time: it.share_of_timeline(),
        };
        let sequence = Sequence::new(tokens, operations.iter().map(work_of));
        let is_in_a_layer =
            |token: TokenId| !stacks.module_paths(self.log.tokens[token as usize].site).is_empty();
        let Some((pattern, from)) = sequence.find_loop(is_in_a_layer) else { return continued };
        let steps = pattern.steps(&sequence.tokens, from, is_finished);
        // A program that runs kernels may upload its weights in a row of like copies. That is not its main loop.
        let runs_kernels =
            |operations: &[Operation]| operations.iter().any(|it| it.busy.in_kernels > 0);
        if runs_kernels(operations)
            && !steps.iter().any(|step| runs_kernels(&operations[step.clone()]))
        {
            return continued;
        }
        // The same loop may be found again by another anchor. It then has about as many steps.
        let is_the_same_loop = 4 * continued.len().abs_diff(steps.len()) <= steps.len();
        if is_the_same_loop {
            return continued;
        }
        self.end_loop();
        self.current = Some(FoundLoop { pattern: Some(pattern), ..FoundLoop::default() });
        steps
    }

    fn end_loop(&mut self) {
        let steady_time =
            |found: &Option<FoundLoop>| found.as_ref().map(|found| found.steps.durations.total);
        if steady_time(&self.current) > steady_time(&self.longest_earlier) {
            std::mem::swap(&mut self.current, &mut self.longest_earlier);
        }
        if let Some(shorter) = self.current.take() {
            self.other_idle.absorb(shorter.steady_idle);
        }
    }

    /// The loop that took the most time. All operations must have been flushed.
    pub fn take_main_loop(&mut self) -> Option<FoundLoop> {
        self.end_loop();
        self.longest_earlier.take().filter(|found| found.steps.steady_steps() > 0)
    }
}
