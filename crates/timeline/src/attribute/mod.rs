//! The third stage: which marker ranges each of one process's ranges, calls and graph nodes was made in.
//!
//! A push/pop range covers its own thread. A start/end range covers the threads that have no push open, and its
//! own thread if it lies within that thread's push. Of several ranges, the one that opened last wins.

mod enclosing;
mod paths;

use enclosing::EnclosingRanges;
use filter::Pattern;
use foldhash::HashMap;
use model::{RangeKind, Span, StackId, Text};
pub use paths::{OTHER_NAMES, Paths, RangePath};

use crate::decode::{CapturedNode, PairedRange};

/// What the marker ranges that were open at a call mean for it and for its work.
#[derive(Default)]
pub(crate) struct CallContext {
    pub path: u32,
    /// For the run's filter and for the view's, whether a range that it matches was open.
    pub is_in_chosen_range: [bool; 2],
    /// If kernels are renamed, the text of the thread's innermost push.
    pub innermost_text: Option<Text>,
}

/// Finds the ranges around one process's calls. It must be given ranges and nodes in the order of time, and a call only
/// after the ranges that began before it.
pub(crate) struct Attribution {
    pub paths: Paths,
    /// The open ranges, or `None` unless events are to have paths.
    nesting: Option<Nesting>,
    /// For the run's filter and for the view's, the ranges that `--marker-include` matches.
    chosen: [Option<ChosenRanges>; 2],
    /// The texts of each thread's pushes, if kernels are renamed.
    push_texts: Option<HashMap<u32, EnclosingRanges<Text>>>,
    /// For each graph node, where it was captured, with the time from which that holds. A node has several origins if
    /// its graph was updated.
    node_origins: HashMap<u64, Vec<(u64, NodeOrigin)>>,
}

/// The marker ranges and the stack in which a graph's node was captured.
#[derive(Clone, Copy, PartialEq)]
struct NodeOrigin {
    path: u32,
    stack: Option<StackId>,
}

impl NodeOrigin {
    const UNKNOWN: Self = Self { path: Paths::OUTSIDE, stack: None };
}

impl Attribution {
    pub fn new(
        finds_paths: bool,
        marker_filters: [Option<&str>; 2],
        renames_kernels: bool,
    ) -> Self {
        Self {
            paths: Paths::default(),
            nesting: finds_paths.then(Nesting::default),
            chosen: marker_filters.map(|pattern| pattern.map(ChosenRanges::new)),
            push_texts: renames_kernels.then(HashMap::default),
            node_origins: HashMap::default(),
        }
    }

    /// Returns the range's own path. A range that is not traced has none, but still chooses and renames kernels. No
    /// later call may start before `horizon`.
    #[inline]
    pub fn add_range(&mut self, paired: &PairedRange, is_traced: bool, horizon: u64) -> u32 {
        if paired.kind == RangeKind::Mark {
            return Paths::OUTSIDE;
        }
        for chosen in self.chosen.iter_mut().flatten() {
            chosen.add(paired, horizon);
        }
        if let (Some(texts), RangeKind::PushPop) = (&mut self.push_texts, paired.kind) {
            texts.entry(paired.thread).or_default().push(paired.span, paired.text(), horizon);
        }
        match &mut self.nesting {
            Some(nesting) if is_traced => nesting.add(paired, &mut self.paths, horizon),
            _ => Paths::OUTSIDE,
        }
    }

    pub fn add_node(&mut self, captured: &CapturedNode) {
        let CapturedNode { time, thread, stack, node } = *captured;
        let origin = match node.copy_of {
            Some(original) => self.origin_of(original, time),
            None => NodeOrigin { path: self.path_at(thread, time), stack },
        };
        if origin != self.origin_of(node.node, time) {
            self.node_origins.entry(node.node).or_default().push((time, origin));
        }
    }

    #[inline]
    pub fn context_of_call(&self, thread: u32, time: u64) -> CallContext {
        // For choosing and renaming, as in the injector, a range that closes at this very time is already closed.
        let still_open = Span { start: time, end: time.saturating_add(1) };
        let is_open = |chosen: &ChosenRanges| chosen.covers(thread, still_open);
        let texts = self.push_texts.as_ref().and_then(|texts| texts.get(&thread));
        CallContext {
            path: self.path_at(thread, time),
            is_in_chosen_range: self.chosen.each_ref().map(|it| it.as_ref().is_some_and(is_open)),
            innermost_text: texts
                .and_then(|it| it.innermost(still_open))
                .map(|it| it.value.clone()),
        }
    }

    /// The path of a graph's node, which is the ranges in which it was captured inside those in which it was launched.
    /// Also returns the stack at which it was captured.
    #[inline]
    pub fn attribute_node(
        &mut self,
        node: u64,
        launch_path: u32,
        launched_at: u64,
    ) -> (u32, Option<StackId>) {
        let NodeOrigin { path, stack } = self.origin_of(node, launched_at);
        match path {
            Paths::OUTSIDE => (launch_path, stack),
            captured_in => (self.paths.graft(launch_path, captured_in), stack),
        }
    }

    /// The stack at which a graph's node was captured.
    pub fn stack_of_node(&self, node: u64, launched_at: u64) -> Option<StackId> {
        self.origin_of(node, launched_at).stack
    }

    #[inline]
    fn path_at(&self, thread: u32, time: u64) -> u32 {
        let Some(nesting) = &self.nesting else { return Paths::OUTSIDE };
        let own = nesting.threads.get(&thread);
        innermost_path(own, &nesting.started, Span::instant(time)).0
    }

    #[inline]
    fn origin_of(&self, node: u64, time: u64) -> NodeOrigin {
        let Some(changes) = self.node_origins.get(&node) else { return NodeOrigin::UNKNOWN };
        let earlier = &changes[..changes.partition_point(|(since, _)| *since <= time)];
        earlier.last().map_or(NodeOrigin::UNKNOWN, |(_, origin)| *origin)
    }
}

/// The open ranges, with their paths.
#[derive(Default)]
struct Nesting {
    threads: HashMap<u32, ThreadNesting>,
    started: EnclosingRanges<u32>,
}

#[derive(Default)]
struct ThreadNesting {
    pushes: EnclosingRanges<u32>,
    /// The start/end ranges that the thread began and that lie within one of its pushes.
    started_in_a_push: EnclosingRanges<u32>,
}

impl Nesting {
    #[inline]
    fn add(&mut self, paired: &PairedRange, paths: &mut Paths, horizon: u64) -> u32 {
        let span = paired.span;
        let own = self.threads.entry(paired.thread).or_default();
        let (parent, is_in_a_push) = innermost_path(Some(own), &self.started, span);
        let path = paths.child_by_text(parent, &paired.text());
        if paired.kind == RangeKind::PushPop {
            own.pushes.push(span, path, horizon);
            return path;
        }
        self.started.push(span, path, horizon);
        if is_in_a_push {
            own.started_in_a_push.push(span, path, horizon);
        }
        path
    }
}

/// The path of the innermost range that holds `span` on one thread, and whether any push does.
#[inline]
fn innermost_path(
    own: Option<&ThreadNesting>,
    started: &EnclosingRanges<u32>,
    span: Span,
) -> (u32, bool) {
    let Some((own, push)) = own.and_then(|own| Some((own, own.pushes.innermost(span)?))) else {
        return (started.innermost(span).map_or(Paths::OUTSIDE, |range| range.value), false);
    };
    let since_push = own.started_in_a_push.around(span);
    let mut since_push = since_push.take_while(|range| range.span.start >= push.span.start);
    (since_push.find(|range| range.span.end <= push.span.end).unwrap_or(push).value, true)
}

/// The open ranges whose text a pattern matches.
struct ChosenRanges {
    pattern: Pattern,
    pushes: HashMap<u32, EnclosingRanges<()>>,
    started: EnclosingRanges<()>,
}

impl ChosenRanges {
    fn new(pattern: &str) -> Self {
        let pattern = Pattern::new(pattern);
        Self { pattern, pushes: HashMap::default(), started: EnclosingRanges::default() }
    }

    fn add(&mut self, paired: &PairedRange, horizon: u64) {
        if self.pattern.is_in(&paired.text()) {
            let ranges = match paired.kind {
                RangeKind::PushPop => self.pushes.entry(paired.thread).or_default(),
                _ => &mut self.started,
            };
            ranges.push(paired.span, (), horizon);
        }
    }

    fn covers(&self, thread: u32, span: Span) -> bool {
        let mut sets = self.pushes.get(&thread).into_iter().chain([&self.started]);
        sets.any(|ranges| ranges.innermost(span).is_some())
    }
}

#[cfg(test)]
mod tests {
    use model::{Attributes, Range};

    use super::*;

    fn attribution_with(ranges: &[(RangeKind, u32, u64, u64, &str)]) -> Attribution {
        let mut attribution = Attribution::new(true, [Some("^wanted"), None], true);
        for &(kind, thread, start, end, text) in ranges {
            let range = Range {
                kind,
                domain: Text::EMPTY,
                text: Text::new(text),
                category: 0,
                payload: None,
                structured: Vec::new(),
                unfinished: false,
            };
            let span = Span { start, end };
            let attributes = Attributes::default();
            attribution.add_range(&PairedRange::new(span, thread, 0, range, attributes), true, 0);
        }
        attribution
    }

    #[test]
    fn a_started_range_covers_threads_with_no_push_and_its_own_within_a_push() {
        let attribution = attribution_with(&[
            (RangeKind::StartEnd, 1, 10, 100, "epoch"),
            (RangeKind::PushPop, 1, 20, 60, "step"),
            (RangeKind::PushPop, 2, 25, 60, "load"),
            (RangeKind::StartEnd, 1, 30, 40, "inside"),
            (RangeKind::StartEnd, 1, 50, 70, "outlasting"),
        ]);
        for (thread, time, expected) in [
            (1, 5, ""),
            (1, 35, "epoch > step > inside"),
            (1, 55, "epoch > step"),
            (2, 35, "epoch > load"),
            (3, 35, "epoch > step > inside"),
            (3, 65, "epoch > outlasting"),
        ] {
            let path = attribution.context_of_call(thread, time).path;
            assert_eq!(attribution.paths.text(path), expected, "thread {thread} at {time}");
        }
    }

    #[test]
    fn a_call_is_chosen_and_renamed_by_the_ranges_that_are_open_when_it_begins() {
        let attribution = attribution_with(&[
            (RangeKind::PushPop, 1, 10, 40, "wanted"),
            (RangeKind::PushPop, 1, 20, 30, "inner"),
        ]);
        let describe = |(thread, time)| {
            let context = attribution.context_of_call(thread, time);
            (context.is_in_chosen_range[0], context.innermost_text.map(|text| text.to_string()))
        };
        assert_eq!(describe((1, 20)), (true, Some("inner".into())));
        assert_eq!(describe((1, 30)), (true, Some("wanted".into())));
        assert_eq!([(1, 40), (2, 20)].map(describe), [(false, None), (false, None)]);
    }
}
