//! What the timeline yields. Every number in an event is the run's, not a process's: a `device` is
//! an index into the catalog's agents, and contexts, streams and queues are unique in the run.

use record::{
    Allocation, ContextChange, CopyBatch, GraphLaunch, Kernel, MemoryCopy, MemoryFill,
    MemoryOperation, Payload, Placement, RawPayload, Span,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// An index into the catalog's processes.
    pub process: u32,
    /// For GPU work, the thread of the call that issued it; 0 if that call was not recorded.
    pub thread: u32,
    /// The correlation id: a call's or marker's own, or that of the call that issued the work.
    pub id: u64,
    pub span: Span,
    /// For what a call caused, when that call began; 0 if it was not recorded.
    pub issued_at: u64,
    /// For GPU work whose call is an event too: from 1, which of [`Call::links`] it is. Otherwise 0.
    pub link: u32,
    /// If ranges are nested: a range's own [path](crate::Paths), or that in which a call was made.
    pub range: u32,
    /// It was not asked for, and is there only for analysis.
    pub hidden: bool,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    Call(Call),
    Marker(Annotation),
    Kernel(Dispatch),
    Copy(MemoryCopy, CopyBatch),
    Fill(MemoryFill),
    Allocation(Allocation),
    Scratch(ScratchChange),
    Context(ContextChange),
    Graph(Graph),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub launch: GraphLaunch,
    /// Such as `graph 2`.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// An index into the catalog's functions.
    pub function: u32,
    pub status: Option<u32>,
    /// The id of the call that this one was made from, or 0.
    pub ancestor: u64,
    /// How many events are timed GPU work that it issued.
    pub links: u32,
    /// That of the first of them, or 0.
    pub stream: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    /// From 1, in the order of launch, counting kernels that a filter left out.
    pub number: u64,
    /// With counters: from 1, among the process's launches of this kernel in this shape on this GPU. Otherwise 0.
    pub occurrence: u64,
    /// The number by which its process knows the GPU.
    pub ordinal: u32,
    /// Its `symbol` is an index into the catalog's kernels.
    pub kernel: Kernel,
    pub counters: Option<Sample>,
    /// The innermost range around its launch, if kernels are renamed.
    pub renamed: Option<String>,
}

/// A change in the memory reserved for kernels' stacks and spills, by a context or by a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScratchChange {
    pub operation: MemoryOperation,
    pub device: u32,
    pub context: u32,
    /// 0 if it is the whole context's.
    pub queue: u32,
    pub flags: u32,
    pub bytes: Option<u64>,
    pub bytes_per_work_item: Option<u64>,
}

/// Raw counter values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// An index into the catalog's counter sets.
    pub set: u32,
    pub values: Vec<f64>,
}

/// A mark, or both ends of a range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Annotation {
    pub kind: AnnotationKind,
    pub domain: String,
    pub text: String,
    pub category: u32,
    pub payload: Option<Payload>,
    /// The structured payloads of both ends, which [`crate::Definitions::fields`] decodes.
    pub structured: Vec<RawPayload>,
    /// The range was never closed, and its end is the last time seen in its process.
    pub unfinished: bool,
    /// It stands for a call of a collectives library.
    pub collective: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AnnotationKind {
    Mark,
    PushPop,
    StartEnd,
}

impl AnnotationKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mark => "MARK",
            Self::PushPop => "PUSH_POP",
            Self::StartEnd => "START_END",
        }
    }
}

/// The groups that have a trace file and statistics of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Kernel,
    Graph,
    Copy,
    Fill,
    /// An index into the catalog's API families.
    Api(u32),
    Collective,
    Marker,
    Allocation,
    Scratch,
    Context,
}

impl Event {
    /// Where GPU work ran.
    pub fn placement(&self) -> Option<&Placement> {
        match &self.what {
            What::Kernel(dispatch) => Some(&dispatch.kernel.placement),
            What::Copy(copy, _) => Some(&copy.placement),
            What::Fill(fill) => Some(&fill.placement),
            What::Graph(graph) => Some(&graph.launch.placement),
            _ => None,
        }
    }

    /// Start and end, unless it came without times.
    pub fn times(&self) -> Option<Span> {
        self.span.duration().map(|_| self.span)
    }

    /// How long it took, if both of its ends were seen.
    pub fn duration(&self) -> Option<u64> {
        match &self.what {
            What::Marker(Annotation { unfinished: true, .. }) => None,
            // An instant takes its length from its call.
            What::Allocation(_) if self.issued_at == 0 && self.span.start == self.span.end => None,
            _ => self.span.duration(),
        }
    }
}

/// rocprofv3's name for a copy's direction.
pub fn direction(copy: &MemoryCopy) -> &'static str {
    match (copy.source.device, copy.destination.device) {
        (None, None) => "MEMORY_COPY_HOST_TO_HOST",
        (None, Some(_)) => "MEMORY_COPY_HOST_TO_DEVICE",
        (Some(_), None) => "MEMORY_COPY_DEVICE_TO_HOST",
        (Some(_), Some(_)) => "MEMORY_COPY_DEVICE_TO_DEVICE",
    }
}
