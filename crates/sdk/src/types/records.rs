//! Things that happen in a profiled process.

use model::{Convert, Layer, Marker, Payload, Span, mirror_enums, mirror_structs};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub span: Span,
    /// The operating system's thread id, or 0 where only the issuing call knows the thread.
    pub thread: u32,
    /// The id that a call shares with the work that it issued, or 0 if there is none. On a start or end
    /// marker, it is the range's id.
    pub correlation: u64,
    pub body: Body,
}

impl Record {
    /// `None` for a kind that the SDK does not publish.
    pub(crate) fn from_model(record: &model::Record) -> Option<Self> {
        let model::Record { span, thread, correlation, .. } = *record;
        Some(Self { span, thread, correlation, body: Body::from_model(&record.body)? })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Body {
    Marker(Marker),
    Call(Call),
    Kernel(Kernel),
    Copy(MemoryCopy),
    Fill(MemoryFill),
    Allocation(Allocation),
    Scratch(Scratch),
    Context(ContextChange),
    Counters(CounterValues),
    Graph(GraphLaunch),
    QueueScratch(QueueScratch),
    NewNode(NewNode),
    CopyBatch(CopyBatch),
    MarkerData(MarkerData),
}

impl Body {
    /// Where GPU work ran.
    pub fn placement(&self) -> Option<Placement> {
        match self {
            Self::Kernel(Kernel { placement, .. })
            | Self::Copy(MemoryCopy { placement, .. })
            | Self::Fill(MemoryFill { placement, .. })
            | Self::Graph(GraphLaunch { placement, .. }) => Some(*placement),
            _ => None,
        }
    }

    fn from_model(body: &model::Body) -> Option<Self> {
        Some(match body {
            model::Body::Marker(marker) => Self::Marker(marker.clone()),
            model::Body::Call(call) => Self::Call(Convert::convert(call)),
            model::Body::Kernel(kernel) => Self::Kernel(Convert::convert(kernel)),
            model::Body::Copy(copy) => Self::Copy(Convert::convert(copy)),
            model::Body::Memset(memset) => Self::Fill(MemoryFill {
                placement: Convert::convert(&memset.placement),
                destination: Convert::convert(&memset.destination),
                bytes: memset.bytes,
                value: memset.value,
            }),
            model::Body::Allocation(change) => Self::Allocation(Convert::convert(change)),
            model::Body::Scratch(scratch) if scratch.per_queue => {
                Self::QueueScratch(QueueScratch {
                    operation: Convert::convert(&scratch.operation),
                    placement: Convert::convert(&scratch.owner),
                    flags: scratch.flags,
                    bytes: scratch.bytes,
                })
            }
            model::Body::Scratch(scratch) => Self::Scratch(Scratch {
                operation: Convert::convert(&scratch.operation),
                device: scratch.owner.device,
                context: scratch.owner.context,
                bytes: scratch.bytes?,
                bytes_per_work_item: scratch.bytes_per_work_item?,
            }),
            model::Body::Context(change) => Self::Context(Convert::convert(change)),
            model::Body::Counters(counters) => Self::Counters(Convert::convert(counters)),
            model::Body::GraphLaunch(launch) => Self::Graph(Convert::convert(launch)),
            model::Body::NewNode(node) => Self::NewNode(Convert::convert(node)),
            model::Body::CopyBatch(batch) => Self::CopyBatch(Convert::convert(batch)),
            model::Body::MarkerData(data) => Self::MarkerData(Convert::convert(data)),
            model::Body::Range(_)
            | model::Body::Collective(_)
            | model::Body::HostSample(_)
            | model::Body::InstructionValues(_)
            | model::Body::WaveSample(_) => {
                return None;
            }
        })
    }
}

/// A marker as it is being made, on the program's thread.
#[derive(Clone, Debug)]
pub struct MarkerEvent<'a> {
    pub time: u64,
    pub thread: u32,
    /// The id of a start/end range, or else 0.
    pub range: u64,
    pub marker: Marker<&'a str>,
}

impl<'a> MarkerEvent<'a> {
    pub(crate) fn from_model(event: &model::MarkerEvent<'a>) -> Self {
        let marker = event.marker.clone();
        Self { time: event.time, thread: event.thread, range: event.range, marker }
    }

    pub fn to_record(&self) -> Record {
        let body = Body::Marker(self.marker.with_owned_text());
        Record {
            span: Span::instant(self.time),
            thread: self.thread,
            correlation: self.range,
            body,
        }
    }
}

/// A memset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryFill {
    pub placement: Placement,
    pub destination: Memory,
    pub bytes: u64,
    pub value: u32,
}

/// A change in the memory that a context reserves for its kernels' stacks and spills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scratch {
    pub operation: MemoryOperation,
    pub device: u32,
    pub context: u32,
    /// By how much the reservation changed.
    pub bytes: u64,
    /// What each work-item may use from now on.
    pub bytes_per_work_item: u64,
}

/// As [`Scratch`], on a GPU where each queue has its own reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueScratch {
    pub operation: MemoryOperation,
    pub placement: Placement,
    pub flags: u32,
    pub bytes: Option<u64>,
}

mirror_structs! {
    one_way;

    /// A call of a vendor's API.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Call {
        layer: Layer,
        /// The id of a [`crate::Function`].
        function: u32,
        /// What the function returned, of which 0 is success, or [`Self::NO_STATUS`].
        status: u32,
    }

    /// Where GPU work ran, in the process's own numbering.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Placement {
        device: u32,
        context: u32,
        stream: u32,
        /// The hardware queue behind the stream.
        queue: u32,
        graph: Option<GraphNode>,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct GraphNode {
        /// The id of the executable graph.
        graph: u32,
        node: u64,
        /// While counters are collected, this rises in the order in which kernels ran. Otherwise it is 0.
        order: u64,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Kernel {
        placement: Placement,
        /// The id of a [`crate::KernelSymbol`].
        symbol: u32,
        /// The size of the grid in work-items, not in blocks.
        grid: [u64; 3],
        workgroup: [u32; 3],
        dynamic_shared_bytes: u32,
    }

    /// A graph's node was made. The record's time and thread say which marker ranges it was captured in.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct NewNode {
        /// The same id as in [`GraphNode::node`].
        node: u64,
        /// The node that this one copies. The nodes that run are copies of those that were captured.
        copy_of: Option<u64>,
    }

    /// One launch of a graph whose nodes are not traced.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct GraphLaunch {
        /// The placement has no queue, since the graph's nodes may use several.
        placement: Placement,
        /// The id of the executable graph.
        graph: u32,
    }

    /// Memory on a device, or on the host if `device` is `None`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Memory {
        device: Option<u32>,
        kind: MemoryKind,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct MemoryCopy {
        placement: Placement,
        source: Memory,
        destination: Memory,
        bytes: u64,
    }

    /// How many copies the [`MemoryCopy`] with the same correlation id and times stands for. The driver runs a
    /// batch of copies as one operation.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct CopyBatch {
        copies: u64,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Allocation {
        operation: MemoryOperation,
        memory: Memory,
        address: u64,
        bytes: u64,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct ContextChange {
        created: bool,
        device: u32,
        context: u32,
    }

    /// The raw counter values of the kernel that has the same correlation id. If this record has times, the
    /// kernel has the same times too.
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct CounterValues {
        /// The id of the [`crate::CounterSet`] that names the values.
        set: u32,
        /// For a graph launch, which of its kernels this is: from 0, by [`GraphNode::order`].
        position: Option<u32>,
        values: Vec<f64>,
    }

    /// A structured payload, as the program's own bytes. Only the first 4 KiB are kept.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub struct RawPayload {
        /// As in [`crate::SchemaEntry::entry_type`].
        schema: u64,
        bytes: Vec<u8>,
    }

    /// One sample of a [`crate::MarkerCounter`].
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub struct RawSample {
        domain: String,
        counter: u64,
        /// For a sample from a batch, the program's own timestamp, on the counter's clock.
        taken_at: Option<i64>,
        value: SampleValue,
    }
}

mirror_enums! {
    one_way;

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub enum MemoryKind {
        Unknown,
        Pageable,
        Pinned,
        Device,
        Array,
        Managed,
        /// A variable declared in device code.
        Static,
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
    pub enum MemoryOperation {
        Allocate,
        Free,
        AllocateVirtual,
        FreeVirtual,
        /// The runtime took scratch memory back by itself.
        Reclaim,
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[non_exhaustive]
    pub enum MarkerData {
        /// The payload belongs to the thread's next marker, which has the same time.
        Payload(payload: RawPayload),
        Sample(sample: RawSample),
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    pub enum SampleValue {
        Number(number: Payload),
        /// The bytes are laid out as the counter's schema says.
        Bytes(bytes: Vec<u8>),
        /// Every value of the counter is 0.
        Zero,
        /// This stands for a whole batch that could not be split into timed samples.
        UnreadBatch,
    }
}

impl Call {
    /// The status of a call whose result the vendor's library does not report.
    pub const NO_STATUS: u32 = model::Call::NO_STATUS;

    pub fn known_status(&self) -> Option<u32> {
        (self.status != Self::NO_STATUS).then_some(self.status)
    }
}

impl MemoryOperation {
    pub fn allocates(self) -> bool {
        matches!(self, Self::Allocate | Self::AllocateVirtual)
    }
}
