//! Fitting any number of blocks into the page. A few steps keep every block, and elsewhere neighbours are joined.

use std::cmp::Reverse;

use analysis::{Example, Statistics, Step, StepStatistics};
use model::Span;

use super::blocks::Block;

const MOST_BLOCKS: usize = 40_000;
/// This many events may be in the steps that keep their detail, besides the gaps between them. No step gets more than half.
const MOST_DETAILED_BLOCKS: usize = 16_000;
const SLOWEST_STEPS: usize = 3;
/// A step can be called typical if it is this close to the median.
const TYPICAL_WITHIN: f64 = 0.1;

/// A step whose blocks are never joined.
pub struct DetailedStep {
    /// Steps count from 1, warm-up included.
    pub number: u64,
    /// The stretch that keeps its detail. If the step has too many blocks, this ends early and `is_cut` is set.
    pub span: Span,
    pub is_cut: bool,
    blocks_left: usize,
}

/// A typical steady step, and then the slowest ones, as far as there is room.
fn detailed_steps(statistics: &StepStatistics) -> Vec<DetailedStep> {
    let Some((lead, process)) = statistics.lead_loop().zip(statistics.lead_process) else {
        return Vec::new();
    };
    let mut steady = Vec::from_iter((1u64..).zip(&lead.steps).skip(lead.warm_up_steps as usize));
    let median = lead.durations.percentile(50);
    // Only the early steps of a long run have the causes of all their gaps, so one of those is preferred.
    let gaps_known_until = statistics.gaps.as_ref().map_or(0, |gaps| gaps.complete_until(process));
    let typical = steady.iter().copied().min_by_key(|(_, step)| {
        let distance = step.duration.abs_diff(median);
        let is_near = distance as f64 <= TYPICAL_WITHIN * median as f64;
        (!(is_near && step.start + step.duration <= gaps_known_until), distance)
    });
    steady.retain(|(number, _)| typical.is_none_or(|(typical, _)| typical != *number));
    steady.sort_by_key(|(_, step)| Reverse(step.duration));

    // A step has about two blocks for each kernel, since its call is one too, and that many in each process.
    let likely_blocks = |step: &Step| (2 * step.kernels as usize + 100) * statistics.loops.len();
    let mut chosen =
        Vec::from_iter(typical.into_iter().chain(steady.into_iter().take(SLOWEST_STEPS)));
    while chosen.len() > 2
        && chosen.iter().any(|(_, step)| likely_blocks(step) > MOST_DETAILED_BLOCKS / chosen.len())
    {
        chosen.pop();
    }
    let blocks_left = MOST_DETAILED_BLOCKS / chosen.len().max(2);
    let detail = |(number, step): (u64, &Step)| {
        let span = Span { start: step.start, end: step.start + step.duration };
        DetailedStep { number, span, is_cut: false, blocks_left }
    };
    chosen.into_iter().map(detail).collect()
}

/// One block, or several that were joined.
#[derive(Clone, Copy)]
pub struct Drawn {
    /// The block itself, or the longest of those that were joined.
    pub longest: Block,
    pub span: Span,
    pub events: u64,
    /// The events' lengths added up.
    pub busy: u64,
    keeps_detail: bool,
}

impl Drawn {
    /// Takes a later block in, if that starts within `resolution` and neither must keep its detail.
    fn absorb(&mut self, later: &Self, resolution: u64) -> bool {
        let is_close = later.span.start.saturating_sub(self.span.start) < resolution;
        if !is_close || self.keeps_detail || later.keeps_detail {
            return false;
        }
        self.span = self.span.joined(later.span);
        self.events += later.events;
        self.busy = self.busy.saturating_add(later.busy);
        if later.longest.length > self.longest.length {
            self.longest = later.longest;
        }
        true
    }
}

#[derive(Default)]
pub struct Drawing {
    /// The blocks of each lane, in the order of their starts.
    pub lanes: Vec<Vec<Drawn>>,
    /// A block is joined to the one before it if their starts are less than this far apart.
    pub resolution: u64,
    pub detailed_steps: Vec<DetailedStep>,
    /// The blocks that start at these times are the examples of findings, so they keep their detail too.
    example_starts: Vec<u64>,
    count: usize,
}

impl Drawing {
    pub fn new(statistics: &Statistics) -> Self {
        let examples = statistics.findings.iter().filter_map(|finding| match finding.example? {
            Example::Call(span) | Example::Work(span) => Some(span.start),
            Example::HostWork(span) => {
                let gaps = statistics.steps.as_ref()?.gaps.as_ref()?.iter();
                let overlapping =
                    gaps.filter(|gap| gap.start < span.end && gap.start + gap.length > span.start);
                overlapping.max().map(|gap| gap.start)
            }
        });
        Self {
            detailed_steps: statistics.steps.as_ref().map(detailed_steps).unwrap_or_default(),
            example_starts: examples.collect(),
            ..Self::default()
        }
    }

    /// A lane's blocks must come in the order of their starts. Events must come before gaps and steps.
    #[inline]
    pub fn add_event(&mut self, block: Block) {
        let is_in_step =
            |step: &&mut DetailedStep| (step.span.start..step.span.end).contains(&block.start);
        let keeps_detail = self.detailed_steps.iter_mut().find(is_in_step).is_some_and(|step| {
            step.is_cut = step.blocks_left == 0;
            if step.is_cut {
                step.span.end = block.start;
            }
            step.blocks_left = step.blocks_left.saturating_sub(1);
            !step.is_cut
        });
        self.push(block, keeps_detail);
    }

    /// Adds a block that is never to be joined, wherever it lies.
    pub fn add_in_detail(&mut self, block: Block) {
        self.push(block, true);
    }

    /// Adds a gap or a step, which keeps its detail where the events do.
    pub fn add_derived(&mut self, block: Block) {
        let mut spans = self.detailed_steps.iter().map(|step| step.span.start..step.span.end);
        let keeps_detail = spans.any(|span| span.contains(&block.start));
        self.push(block, keeps_detail);
    }

    #[inline]
    fn push(&mut self, block: Block, keeps_detail: bool) {
        let keeps_detail = keeps_detail || self.example_starts.contains(&block.start);
        let span = Span { start: block.start, end: block.start + block.length };
        let drawn = Drawn { longest: block, span, events: 1, busy: block.length, keeps_detail };
        if self.lanes.len() <= block.lane as usize {
            self.lanes.resize_with(block.lane as usize + 1, Vec::new);
        }
        let lane = &mut self.lanes[block.lane as usize];
        if !lane.last_mut().is_some_and(|last| last.absorb(&drawn, self.resolution)) {
            lane.push(drawn);
            self.count += 1;
        }
        if self.count > MOST_BLOCKS {
            while self.count > MOST_BLOCKS * 7 / 8 && self.coarsen() {}
        }
    }

    /// Joins more blocks. Returns false if no more can be joined.
    pub fn coarsen(&mut self) -> bool {
        let is_coarsest = self.resolution == u64::MAX;
        self.resolution = self.resolution.saturating_mul(2).max(1000);
        for lane in &mut self.lanes {
            lane.dedup_by(|later, earlier| earlier.absorb(later, self.resolution));
        }
        self.count = self.lanes.iter().map(Vec::len).sum();
        !is_coarsest
    }
}
