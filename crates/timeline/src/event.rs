//! What the timeline yields.

use model::{
    Attribute, Attributes, Body, CopyBatch, CounterValues, Kernel, Kind, Placement, Range, Span,
    Text,
};
use serde::{Deserialize, Serialize};

use crate::attribute::Paths;
use crate::sorter::Sortable;
use crate::stacks::CallSite;

/// A record, with what the join has learned about it.
///
/// Every id in an event is the run's, not its process's. Devices, functions, kernel symbols, stacks and counter sets are
/// indices into the [`crate::Catalog`]. Contexts, streams and queues are numbered from 1 across the whole run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// An index into the catalog's processes.
    pub process: u32,
    /// For GPU work, this is the thread of the call that issued it, or 0 if that call was not recorded.
    pub thread: u32,
    /// The correlation id: a call's or a range's own, or that of the call that issued the work.
    pub id: u64,
    pub span: Span,
    /// For what a call caused, the time at which that call began. It is 0 if the call was not recorded.
    pub issued_at: u64,
    /// When that call returned, or 0.
    pub returned_at: u64,
    /// For a call that was made from another, the id of the outermost one. Otherwise it is 0.
    pub ancestor: u64,
    /// For a kernel, its number from 1 in the order of launch. Kernels that a filter left out count too.
    pub dispatch: u64,
    /// For a call, how many events are timed GPU work that it issued.
    pub link_count: u32,
    /// For a call, the stream of the first such event, or 0.
    pub linked_stream: u32,
    /// For GPU work whose call is an event too, which of that call's links it is, from 1. Otherwise it is 0.
    pub link: u32,
    /// A range's own [path](Paths), or the path in which a call was made or work was issued.
    pub path: u32,
    /// The stack of a call or a sample. What a call caused has that call's stack.
    pub site: CallSite,
    /// Whether a call copied from a GPU to pageable memory, and so waited for it even if it is named `Async`.
    pub waits_for_copy: bool,
    /// Whether the event is there only for analysis, and is left out of traces.
    pub hidden: bool,
    pub(crate) extras: Option<Box<Extras>>,
    pub body: Body,
}

/// The fields that few events have. They are kept in a box, so that the other events stay small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extras {
    pub counters: Option<CounterValues>,
    pub occurrence: u64,
    pub device_ordinal: u32,
    pub new_name: Option<Text>,
    pub batch: Option<CopyBatch>,
    pub attributes: Attributes,
}

/// The groups of events that have a trace file and statistics of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Category {
    pub kind: Kind,
    /// For calls, an index into the catalog's API families. For every other kind it is 0.
    pub family: u32,
}

impl From<Kind> for Category {
    fn from(kind: Kind) -> Self {
        Self { kind, family: 0 }
    }
}

impl Event {
    #[inline(always)]
    pub(crate) fn new(process: u32, thread: u32, id: u64, span: Span, body: Body) -> Self {
        Self {
            process,
            thread,
            id,
            span,
            issued_at: 0,
            returned_at: 0,
            ancestor: 0,
            dispatch: 0,
            link_count: 0,
            linked_stream: 0,
            link: 0,
            path: Paths::OUTSIDE,
            site: CallSite::default(),
            waits_for_copy: false,
            hidden: false,
            extras: None,
            body,
        }
    }

    pub(crate) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Where GPU work ran.
    #[inline]
    pub fn placement(&self) -> Option<&Placement> {
        self.body.placement()
    }

    #[inline]
    pub fn kernel(&self) -> Option<&Kernel> {
        if let Body::Kernel(kernel) = &self.body { Some(kernel) } else { None }
    }

    /// The event's span, unless it came without times.
    #[inline]
    pub fn times(&self) -> Option<Span> {
        self.span.duration().map(|_| self.span)
    }

    /// How long the event took, if both of its ends were seen.
    #[inline]
    pub fn duration(&self) -> Option<u64> {
        match &self.body {
            Body::Range(Range { unfinished: true, .. })
            | Body::Collective(Range { unfinished: true, .. }) => None,
            // An allocation that is reported as an instant takes its length from its call, and this one has none.
            Body::Allocation(_) if self.issued_at == 0 && self.span.start == self.span.end => None,
            _ => self.span.duration(),
        }
    }

    /// A kernel's raw counter values.
    #[inline]
    pub fn counters(&self) -> Option<&CounterValues> {
        self.extras.as_ref()?.counters.as_ref()
    }

    /// In a run with counters, which of its process's launches of this kernel, in this shape and on this GPU, a
    /// kernel is. They are numbered from 1.
    pub fn occurrence(&self) -> u64 {
        self.extras.as_ref().map_or(0, |extras| extras.occurrence)
    }

    /// In a run with counters, the number by which a kernel's process knows its GPU.
    pub fn device_ordinal(&self) -> u32 {
        self.extras.as_ref().map_or(0, |extras| extras.device_ordinal)
    }

    /// If kernels are renamed, the text of the innermost range around a kernel's launch.
    #[inline]
    pub fn new_name(&self) -> Option<&Text> {
        self.extras.as_ref()?.new_name.as_ref()
    }

    /// How many copies a copy stands for.
    pub fn copies(&self) -> u64 {
        self.extras.as_ref().and_then(|extras| extras.batch).unwrap_or(CopyBatch::SINGLE).copies
    }

    #[inline]
    pub fn attributes(&self) -> &[Attribute] {
        self.extras.as_ref().map_or(&[], |extras| &extras.attributes)
    }
}

/// The order of time, in which an enclosing span comes before those inside it.
#[inline]
pub(crate) fn time_order(span: Span) -> (u64, u64) {
    (span.start, !span.end)
}

impl Sortable for Event {
    type Key = (u64, u64);

    /// An event without times stands where its call does, or else at the very end.
    #[inline(always)]
    fn key(&self) -> Self::Key {
        match (self.times(), self.issued_at) {
            (Some(span), _) => time_order(span),
            (None, 0) => (u64::MAX, u64::MAX),
            (None, issued_at) => (issued_at, u64::MAX),
        }
    }

    #[inline(always)]
    fn heap_bytes(&self) -> usize {
        let of_extras = self.extras.as_deref().map_or(0, Extras::bytes);
        of_extras + self.body.range().map_or(0, Range::heap_bytes)
    }
}

impl Extras {
    #[inline(always)]
    pub fn of_attributes(attributes: &Attributes) -> Option<Box<Self>> {
        let boxed = || Box::new(Self { attributes: attributes.clone(), ..Self::default() });
        (!attributes.is_empty()).then(boxed)
    }

    fn bytes(&self) -> usize {
        let of_counters = self.counters.as_ref().map_or(0, |it| size_of_val(&it.values[..]));
        let of_name = self.new_name.as_ref().map_or(0, Text::heap_bytes);
        size_of::<Self>() + of_counters + of_name + self.attributes.heap_bytes()
    }
}
