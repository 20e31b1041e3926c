//! Gathering one process's events as [`Operation`]s.

use foldhash::HashMap;
use model::{Body, MemoryKind, Span, StackId};
use timeline::{CallSite, Event, Purpose};

use super::operation::{Action, BusyTime, Operation, SmallGrid, Token, TokenId, length};
use super::samples::Samples;
use crate::work::{AddedWork, WorkStatistics};

/// A program can launch from new places without end. Past this many, the rest share the first token.
const MAX_TOKENS: usize = 1 << 16;
/// The nodes of this many graph launches may run mixed together.
const OPEN_GRAPHS: usize = 8;
/// A shorter kernel would gain little from more blocks.
const LONG_KERNEL_NS: u64 = 50_000;
/// A copy of up to this many bytes is all overhead. The driver also takes so small a pageable one without waiting.
pub const SMALL_COPY_BYTES: u64 = 64 << 10;

/// What a call does, as far as that is the same in every step. A kernel's shape is left out, since it follows the input.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CallKind {
    Group(u32),
    Graph(u32),
    Function(u32),
}

#[derive(Default)]
pub struct Log {
    /// The operations are in the order of their events, until [`Self::put_in_call_order`].
    pub operations: Vec<Operation>,
    pub tokens: Vec<Token>,
    pub samples: Samples,
    /// The ranges that `--step-range` names.
    pub ranges: Vec<Span>,
    /// The operation before the first of those that are held.
    pub previous: Option<Operation>,
    token_ids: HashMap<(CallKind, Option<StackId>), TokenId>,
    /// When the work so far ends, for each of the three kinds of busy time.
    busy_until: BusyTime,
    /// The correlation ids of the latest graph launches, each with the index of its operation.
    open_graphs: Vec<(u64, usize)>,
    /// The index of the latest kernel's operation, and what a full grid would save it unless the next one overlaps it.
    latest_small_grid: Option<(usize, u64)>,
    last_range_end: u64,
    /// A full log does not fit the processor's cache, so these flags are set as operations come in, and each saves a
    /// pass over the log.
    is_out_of_order: bool,
    pub has_seen_pause: bool,
    has_work_without_call: bool,
}

impl Log {
    #[inline]
    fn push(&mut self, operation: Operation) {
        self.is_out_of_order |=
            self.operations.last().is_some_and(|last| last.call.start > operation.call.start);
        self.has_seen_pause |= operation.follows_pause;
        self.has_work_without_call |= operation.lacks_call;
        self.operations.push(operation);
    }

    #[inline]
    fn token(&mut self, kind: CallKind, stack: Option<StackId>) -> TokenId {
        if let Some(&known) = self.token_ids.get(&(kind, stack)) {
            return known;
        }
        self.tokens.resize(self.tokens.len().max(1), Token::default());
        if self.tokens.len() == MAX_TOKENS {
            return 0;
        }
        let id = self.tokens.len() as TokenId;
        let group = if let CallKind::Group(group) = kind { Some(group) } else { None };
        self.tokens.push(Token { site: CallSite::of_call(stack), group, small_grid: None });
        self.token_ids.insert((kind, stack), id);
        id
    }

    pub fn add_blocking_call(&mut self, event: &Event, function: u32, purpose: Purpose) {
        let Some(call) = event.times() else { return };
        let action = match purpose {
            Purpose::Waits => Action::Wait,
            Purpose::Allocates => Action::Allocate,
            Purpose::Frees => Action::Free,
        };
        let token = self.token(CallKind::Function(function), event.site.call);
        let waits = action != Action::Allocate;
        let thread = event.thread;
        self.push(Operation { action, waits, token, thread, call, ..Operation::default() });
    }

    /// A range inside another of the same name is no step of its own.
    pub fn add_step_range(&mut self, range: Span) {
        if range.start < self.last_range_end {
            return;
        }
        if self.last_range_end != 0 {
            let token = self.token(CallKind::Function(u32::MAX), None);
            for (action, time) in
                [(Action::RangeEnd, self.last_range_end), (Action::RangeStart, range.start)]
            {
                let call = Span::instant(time);
                self.push(Operation { action, token, call, ..Operation::default() });
            }
        }
        self.last_range_end = range.end;
        self.ranges.push(range);
    }

    /// Work must have times, and come in the order of its starts.
    #[inline]
    pub fn add_work(
        &mut self,
        event: &Event,
        added: &AddedWork,
        all_work: &WorkStatistics,
        follows_pause: bool,
    ) {
        let Some(placement) = event.placement() else { return };
        let span = event.span;
        let is_kernel = matches!(event.body, Body::Kernel(_) | Body::GraphLaunch(_));
        let computes = is_kernel && !all_work.groups[added.group].communicates;
        let has_gpu_to_itself = span.start >= self.busy_until.computing;
        let gap = match self.busy_until.in_any_work {
            0 => 0,
            _ if follows_pause => 0,
            until => span.start.saturating_sub(until),
        };
        let busy = BusyTime {
            computing: extend(&mut self.busy_until.computing, span, computes),
            in_kernels: extend(&mut self.busy_until.in_kernels, span, is_kernel),
            in_any_work: extend(&mut self.busy_until.in_any_work, span, true),
        };
        let kernels = u32::from(event.kernel().is_some());

        let mut open_graphs = self.open_graphs.iter().rev();
        let open_graph = placement.graph.and_then(|_| open_graphs.find(|(id, _)| *id == event.id));
        let index = open_graph.map_or(self.operations.len(), |&(_, index)| index);
        if let Some(graph) = self.operations.get_mut(index) {
            graph.work.end = graph.work.end.max(span.end);
            graph.gaps_within += gap;
            graph.busy.add(busy);
            graph.kernels += kernels;
        } else {
            let kind = match placement.graph {
                Some(node) => {
                    self.open_graphs.drain(..usize::from(self.open_graphs.len() == OPEN_GRAPHS));
                    self.open_graphs.push((event.id, index));
                    CallKind::Graph(node.graph)
                }
                None => CallKind::Group(added.group as u32),
            };
            let token = self.token(kind, event.site.call);
            let (action, waits) = action_of(event);
            // Work whose call was not recorded is taken to have started at once.
            let issued_at = if event.issued_at == 0 { span.start } else { event.issued_at };
            self.push(Operation {
                action,
                waits,
                follows_pause,
                lacks_call: event.issued_at == 0,
                token,
                thread: event.thread,
                stream: placement.stream,
                kernels,
                call: Span { start: issued_at, end: event.returned_at.max(issued_at) },
                work: span,
                gap_before: gap,
                gaps_within: 0,
                busy,
                copied_bytes: if matches!(action, Action::Copy { .. }) { added.bytes } else { 0 },
                full_grid_saving: 0,
            });
        }
        if computes && (self.latest_small_grid.is_some() || length(span) >= LONG_KERNEL_NS) {
            self.note_grid(index, event, added.shape, all_work, has_gpu_to_itself);
        }
    }

    /// Notes what a kernel with a small grid would save with a full one. A small grid wastes nothing while other
    /// kernels use the rest of the GPU, so the saving is taken back if the next kernel overlaps it.
    fn note_grid(
        &mut self,
        index: usize,
        kernel: &Event,
        shape: usize,
        all_work: &WorkStatistics,
        is_alone: bool,
    ) {
        if let Some((earlier, saving)) = self.latest_small_grid.take().filter(|_| !is_alone) {
            self.operations[earlier].full_grid_saving -= saving;
        }
        let duration = length(kernel.span);
        if let Some(empty_share) =
            all_work.empty_share(shape).filter(|_| is_alone && duration >= LONG_KERNEL_NS)
        {
            let saving = (duration as f64 * empty_share) as u64;
            let operation = &mut self.operations[index];
            operation.full_grid_saving += saving;
            self.tokens[operation.token as usize].small_grid =
                Some(SmallGrid { shape, site: kernel.site });
            self.latest_small_grid = Some((index, saving));
        }
    }

    /// A trace that begins in mid-run opens with work that was queued earlier, and has no calls for it. That work may
    /// run during the first steps, but belongs to none of them.
    fn move_backlog_to_front(&mut self) {
        let mut first_with_call = HashMap::<u32, usize>::default();
        for (index, operation) in self.operations.iter().enumerate() {
            if operation.has_work() && !operation.lacks_call {
                first_with_call.entry(operation.stream).or_insert(index);
            }
        }
        let call_starts = self.operations.iter().map(|operation| operation.call.start);
        let earliest = call_starts.chain(self.ranges.first().map(|range| range.start)).min();
        let before_all = earliest.unwrap_or(0).saturating_sub(1);
        for (index, operation) in self.operations.iter_mut().enumerate() {
            let is_leading =
                first_with_call.get(&operation.stream).is_some_and(|&first| index < first);
            if operation.lacks_call && is_leading {
                operation.call = Span::instant(before_all);
                self.is_out_of_order = true;
            }
        }
    }

    /// Sorts the operations by their calls. Afterwards no two calls overlap, as if one thread had made them all.
    /// Returns the calls' tokens.
    pub fn put_in_call_order(&mut self) -> Vec<TokenId> {
        self.open_graphs.clear();
        self.latest_small_grid = None;
        if self.has_work_without_call && self.previous.is_none() {
            self.move_backlog_to_front();
        }
        if std::mem::take(&mut self.is_out_of_order) {
            self.operations.sort_by_key(|operation| operation.call.start);
        }
        let mut tokens = Vec::with_capacity(self.operations.len());
        self.operations.dedup_by(|later, earlier| {
            // A call that both copies and waits has come as two operations.
            let is_same_call =
                later.call.start == earlier.call.start && later.thread == earlier.thread;
            if is_same_call && earlier.action == Action::Wait && later.has_work() {
                *earlier = Operation { waits: true, ..*later };
                return true;
            }
            // The process went on while this call was under way, so the call did not hold it up.
            if earlier.call.end > later.call.start {
                earlier.call.end = later.call.start;
                earlier.waits = false;
            }
            tokens.push(earlier.token);
            false
        });
        tokens.extend(self.operations.last().map(|last| last.token));
        tokens
    }

    /// Forgets the first `count` operations, and the samples and ranges that only they needed.
    pub fn forget(&mut self, count: usize) {
        self.previous = self.operations.drain(..count).next_back().or(self.previous);
        let horizon = self.previous.map_or(0, |previous| previous.call.end);
        self.samples.forget_before(horizon);
        self.ranges.retain(|range| range.end > horizon);
    }

    #[inline]
    pub fn before(&self, index: usize) -> Option<&Operation> {
        index.checked_sub(1).map_or(self.previous.as_ref(), |earlier| self.operations.get(earlier))
    }

    /// The time between an operation's call and the call before, in which the host did work of its own.
    #[inline]
    pub fn host_time_before(&self, index: usize) -> Span {
        let Operation { call, follows_pause, .. } = self.operations[index];
        let start =
            self.before(index).filter(|_| !follows_pause).map_or(call.start, |it| it.call.end);
        Span { start: start.min(call.start), end: call.start }
    }

    #[inline]
    pub fn site_of(&self, operation: &Operation) -> CallSite {
        self.tokens[operation.token as usize].site
    }
}

/// Adds a span to a union of spans that ends at `until`, if it `counts`. Returns by how much the union grew.
#[inline]
fn extend(until: &mut u64, span: Span, counts: bool) -> u64 {
    let end = if counts { span.end.max(*until) } else { *until };
    let growth = end.saturating_sub(span.start.max(*until));
    *until = end;
    growth
}

/// What the call of some work did, and whether it waited even though it may be named `Async`.
#[inline]
fn action_of(work: &Event) -> (Action, bool) {
    match &work.body {
        _ if work.placement().is_some_and(|placement| placement.graph.is_some()) => {
            (Action::Graph, false)
        }
        Body::GraphLaunch(_) => (Action::Graph, false),
        // Within a GPU, a small copy costs what a tiny kernel does, and has the same cures.
        Body::Copy(copy)
            if copy.bytes <= SMALL_COPY_BYTES && copy.source.device == copy.destination.device =>
        {
            (Action::Launch, false)
        }
        // No advice can be given about a copy whose size is not known.
        Body::Copy(copy) if copy.known_bytes().is_none() => (Action::Launch, false),
        Body::Copy(copy) => {
            let sides = [copy.source, copy.destination];
            let reaches_a_gpu = sides.iter().any(|side| side.device.is_some());
            let is_pageable =
                reaches_a_gpu && sides.iter().any(|side| side.kind == MemoryKind::Pageable);
            let reaches_host = copy.destination.device.is_none();
            let waits = is_pageable && (reaches_host || copy.bytes > SMALL_COPY_BYTES);
            (Action::Copy { is_pageable, reaches_host }, waits)
        }
        _ => (Action::Launch, false),
    }
}
