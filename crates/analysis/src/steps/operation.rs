//! The compact form in which a process's calls wait to be cut into steps.

use model::Span;
use timeline::CallSite;

/// An index into a process's [`Token`]s.
pub type TokenId = u32;

/// What is the same each time that a loop comes round to one of its calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Token {
    /// The call's stack, which is empty in a run without stacks.
    pub site: CallSite,
    /// The group of work that the call issues. A graph's launch has none, and nor has a call that issues no work.
    pub group: Option<u32>,
    /// The latest of its kernels that left most of the GPU empty.
    pub small_grid: Option<SmallGrid>,
}

#[derive(Clone, Copy, Debug)]
pub struct SmallGrid {
    /// An index into the shapes of work.
    pub shape: usize,
    /// The kernel's own site. For a graph's kernel, it differs from the site of the graph's launch.
    pub site: CallSite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    /// A kernel, a memset, or a small copy within one GPU.
    #[default]
    Launch,
    /// A whole graph, however its nodes were traced.
    Graph,
    Copy {
        is_pageable: bool,
        reaches_host: bool,
    },
    Wait,
    Allocate,
    Free,
    /// The moments at which one of `--step-range`'s ranges ends, and the next begins. What lies between is in no step.
    RangeEnd,
    RangeStart,
}

/// One call, with the GPU work that it issued, if any.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operation {
    pub action: Action,
    /// Whether the call returns only once earlier GPU work has ended.
    pub waits: bool,
    /// Whether this is the first work after a pause in collection. What came just before it is not known.
    pub follows_pause: bool,
    /// Whether the trace has only the work, so that nothing is known of what the host did before it.
    pub lacks_call: bool,
    pub token: TokenId,
    pub thread: u32,
    pub stream: u32,
    pub kernels: u32,
    pub call: Span,
    /// From the start of its first work to the end of its last. It is untimed for a call that issued none.
    pub work: Span,
    /// The idle time just before its work, and between a graph's nodes.
    pub gap_before: u64,
    pub gaps_within: u64,
    pub busy: BusyTime,
    pub copied_bytes: u64,
    /// The time that its kernels would save if their grids filled the GPU.
    pub full_grid_saving: u64,
}

/// What some work adds to the time in which the GPU is busy. Time in which earlier work still runs adds nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct BusyTime {
    pub computing: u64,
    /// The time in any kernel, those that communicate included.
    pub in_kernels: u64,
    pub in_any_work: u64,
}

impl BusyTime {
    #[inline]
    pub fn add(&mut self, more: Self) {
        self.computing += more.computing;
        self.in_kernels += more.in_kernels;
        self.in_any_work += more.in_any_work;
    }
}

impl Operation {
    #[inline]
    pub fn has_work(&self) -> bool {
        self.work.end != 0
    }

    /// The operation's share of the GPU's timeline. The shares of all operations add up to the whole of it.
    #[inline]
    pub fn share_of_timeline(&self) -> u64 {
        self.gap_before + self.gaps_within + self.busy.in_any_work
    }
}

#[inline]
pub fn length(span: Span) -> u64 {
    span.end.saturating_sub(span.start)
}

#[inline]
pub fn overlap(one: Span, other: Span) -> Span {
    let start = one.start.max(other.start);
    Span { start, end: one.end.min(other.end).max(start) }
}
