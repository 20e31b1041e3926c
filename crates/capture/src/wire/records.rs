//! The stored form of each kind of record, in postcard's encoding.
//!
//! postcard stores fields and variants by position. So a type here never changes once it is released, and a new
//! variant goes at the end of its enum.

use model::{Convert, Layer, MarkerAction, Payload, StackId, Text, mirror_enums, mirror_structs};
use serde::{Deserialize, Serialize};

/// A record's body. Its first byte is the position of its variant.
#[derive(Serialize, Deserialize)]
pub enum Body<'a> {
    #[serde(borrow)]
    Marker(Marker<'a>),
    Call(Call),
    Kernel(Kernel),
    Copy(MemoryCopy),
    Memset(Memset),
    Allocation(Allocation),
    ContextScratch(ContextScratch),
    Context(ContextChange),
    Counters(CounterValues),
    GraphLaunch(GraphLaunch),
    QueueScratch(QueueScratch),
    NewNode(NewNode),
    CopyBatch(CopyBatch),
    MarkerData(MarkerData),
    Range(Range<'a>),
    HostSample(HostSample),
    InstructionValues(InstructionValues),
    WaveSample(WaveSample),
    /// A kind from a later release. This variant stays last, and is never written.
    #[serde(other)]
    Unknown,
}

impl<'a> Body<'a> {
    #[inline]
    pub fn from_model(body: &'a model::Body) -> Self {
        match body {
            model::Body::Marker(marker) => Self::Marker(Marker {
                action: marker.action,
                domain: &marker.domain,
                text: &marker.text,
                category: marker.category,
                payload: marker.payload,
            }),
            model::Body::Call(call) => Self::Call(Convert::convert(call)),
            model::Body::Kernel(kernel) => Self::Kernel(Convert::convert(kernel)),
            model::Body::Copy(copy) => Self::Copy(Convert::convert(copy)),
            model::Body::Memset(memset) => Self::Memset(Convert::convert(memset)),
            model::Body::Allocation(change) => Self::Allocation(Convert::convert(change)),
            model::Body::Scratch(scratch) => Self::from_scratch(scratch),
            model::Body::Context(change) => Self::Context(Convert::convert(change)),
            model::Body::Counters(counters) => Self::Counters(Convert::convert(counters)),
            model::Body::GraphLaunch(launch) => Self::GraphLaunch(Convert::convert(launch)),
            model::Body::NewNode(node) => Self::NewNode(Convert::convert(node)),
            model::Body::CopyBatch(batch) => Self::CopyBatch(Convert::convert(batch)),
            model::Body::MarkerData(data) => Self::MarkerData(Convert::convert(data)),
            model::Body::HostSample(sample) => Self::HostSample(Convert::convert(sample)),
            model::Body::InstructionValues(values) => {
                Self::InstructionValues(Convert::convert(values))
            }
            model::Body::WaveSample(sample) => Self::WaveSample(Convert::convert(sample)),
            // The timeline tells a collective call by its domain.
            model::Body::Range(range) | model::Body::Collective(range) => Self::Range(Range {
                kind: Convert::convert(&range.kind),
                domain: &range.domain,
                text: &range.text,
                category: range.category,
                payload: range.payload,
                structured: Convert::convert(&range.structured),
                unfinished: range.unfinished,
            }),
        }
    }

    fn from_scratch(scratch: &model::Scratch) -> Self {
        let operation = Convert::convert(&scratch.operation);
        if scratch.per_queue {
            let placement = Convert::convert(&scratch.owner);
            let model::Scratch { flags, bytes, .. } = *scratch;
            return Self::QueueScratch(QueueScratch { operation, placement, flags, bytes });
        }
        Self::ContextScratch(ContextScratch {
            operation,
            device: scratch.owner.device,
            context: scratch.owner.context,
            bytes: scratch.bytes.unwrap_or(0),
            bytes_per_work_item: scratch.bytes_per_work_item.unwrap_or(0),
        })
    }

    /// `None` for a kind from a later release.
    #[inline(always)]
    pub fn to_model(&self) -> Option<model::Body> {
        Some(match self {
            Self::Marker(marker) => model::Body::Marker(model::Marker {
                action: marker.action,
                domain: marker.domain.to_owned(),
                text: marker.text.to_owned(),
                category: marker.category,
                payload: marker.payload,
            }),
            Self::Call(call) => model::Body::Call(Convert::convert(call)),
            Self::Kernel(kernel) => model::Body::Kernel(Convert::convert(kernel)),
            Self::Copy(copy) => model::Body::Copy(Convert::convert(copy)),
            Self::Memset(memset) => model::Body::Memset(Convert::convert(memset)),
            Self::Allocation(change) => model::Body::Allocation(Convert::convert(change)),
            Self::ContextScratch(scratch) => model::Body::Scratch(model::Scratch::of_context(
                Convert::convert(&scratch.operation),
                scratch.device,
                scratch.context,
                scratch.bytes,
                scratch.bytes_per_work_item,
            )),
            Self::Context(change) => model::Body::Context(Convert::convert(change)),
            Self::Counters(counters) => model::Body::Counters(Convert::convert(counters)),
            Self::GraphLaunch(launch) => model::Body::GraphLaunch(Convert::convert(launch)),
            Self::QueueScratch(scratch) => model::Body::Scratch(model::Scratch::of_queue(
                Convert::convert(&scratch.operation),
                Convert::convert(&scratch.placement),
                scratch.flags,
                scratch.bytes,
            )),
            Self::NewNode(node) => model::Body::NewNode(Convert::convert(node)),
            Self::CopyBatch(batch) => model::Body::CopyBatch(Convert::convert(batch)),
            Self::MarkerData(data) => model::Body::MarkerData(Convert::convert(data)),
            Self::HostSample(sample) => model::Body::HostSample(Convert::convert(sample)),
            Self::InstructionValues(values) => {
                model::Body::InstructionValues(Convert::convert(values))
            }
            Self::WaveSample(sample) => model::Body::WaveSample(Convert::convert(sample)),
            Self::Range(range) => model::Body::Range(model::Range {
                kind: Convert::convert(&range.kind),
                domain: Text::new(range.domain),
                text: Text::new(range.text),
                category: range.category,
                payload: range.payload,
                structured: Convert::convert(&range.structured),
                unfinished: range.unfinished,
            }),
            Self::Unknown => return None,
        })
    }
}

// `Layer`, `MarkerAction` and `Payload` need no copies, because the SDK has released them and they cannot change.
mirror_structs! {
    both_ways;

    #[derive(Serialize, Deserialize)]
    pub struct Call {
        layer: Layer,
        function: u32,
        status: u32,
    }

    #[derive(Serialize, Deserialize)]
    pub struct Placement {
        device: u32,
        context: u32,
        stream: u32,
        queue: u32,
        graph: Option<GraphNode>,
    }

    #[derive(Serialize, Deserialize)]
    pub struct GraphNode {
        graph: u32,
        node: u64,
        order: u64,
    }

    #[derive(Serialize, Deserialize)]
    pub struct Kernel {
        placement: Placement,
        symbol: u32,
        grid: [u64; 3],
        workgroup: [u32; 3],
        dynamic_shared_bytes: u32,
    }

    #[derive(Serialize, Deserialize)]
    pub struct GraphLaunch {
        placement: Placement,
        graph: u32,
    }

    #[derive(Serialize, Deserialize)]
    pub struct Memory {
        device: Option<u32>,
        kind: MemoryKind,
    }

    #[derive(Serialize, Deserialize)]
    pub struct MemoryCopy {
        placement: Placement,
        source: Memory,
        destination: Memory,
        bytes: u64,
    }

    #[derive(Serialize, Deserialize)]
    pub struct Memset {
        placement: Placement,
        destination: Memory,
        bytes: u64,
        value: u32,
    }

    #[derive(Serialize, Deserialize)]
    pub struct Allocation {
        operation: MemoryOperation,
        memory: Memory,
        address: u64,
        bytes: u64,
    }

    #[derive(Serialize, Deserialize)]
    pub struct ContextChange {
        created: bool,
        device: u32,
        context: u32,
    }

    #[derive(Serialize, Deserialize)]
    pub struct CounterValues {
        set: u32,
        position: Option<u32>,
        values: Vec<f64>,
    }

    #[derive(Serialize, Deserialize)]
    pub struct NewNode {
        node: u64,
        copy_of: Option<u64>,
    }

    #[derive(Serialize, Deserialize)]
    pub struct CopyBatch {
        copies: u64,
    }

    #[derive(Serialize, Deserialize)]
    pub struct HostSample {
        is_running: bool,
    }

    #[derive(Serialize, Deserialize)]
    pub struct InstructionValues {
        function: u32,
        device: u32,
        launches: u64,
        period_cycles: u64,
        values: Vec<InstructionValue>,
    }

    #[derive(Serialize, Deserialize)]
    pub struct InstructionValue {
        offset: u32,
        metric: u32,
        value: u64,
    }

    #[derive(Serialize, Deserialize)]
    pub struct WaveSample {
        code_object: u64,
        offset: u64,
        exec_mask: u64,
        hardware_id: u64,
        workgroup: [u32; 3],
        wave_in_workgroup: u8,
        issue: Option<IssueState>,
    }

    #[derive(Serialize, Deserialize)]
    pub struct IssueState {
        was_issued: bool,
        instruction_type: u8,
        wave_count: u32,
        snapshot: u32,
        has_memory_counters: bool,
    }

    #[derive(Serialize, Deserialize)]
    pub struct RawPayload {
        schema: u64,
        bytes: Vec<u8>,
    }

    #[derive(Serialize, Deserialize)]
    pub struct RawSample {
        domain: String,
        counter: u64,
        taken_at: Option<i64>,
        value: SampleValue,
    }

    #[derive(Serialize, Deserialize)]
    pub struct Attribute {
        name: String,
        value: Scalar,
    }
}

mirror_enums! {
    both_ways;

    #[derive(Serialize, Deserialize)]
    pub enum MemoryKind {
        Unknown,
        Pageable,
        Pinned,
        Device,
        Array,
        Managed,
        Static,
    }

    #[derive(Serialize, Deserialize)]
    pub enum MemoryOperation {
        Allocate,
        Free,
        AllocateVirtual,
        FreeVirtual,
        Reclaim,
    }

    #[derive(Serialize, Deserialize)]
    pub enum RangeKind {
        Mark,
        PushPop,
        StartEnd,
    }

    #[derive(Serialize, Deserialize)]
    pub enum MarkerData {
        Payload(payload: RawPayload),
        Sample(sample: RawSample),
    }

    #[derive(Serialize, Deserialize)]
    pub enum SampleValue {
        Number(number: Payload),
        Bytes(bytes: Vec<u8>),
        Zero,
        UnreadBatch,
    }

    #[derive(Serialize, Deserialize)]
    pub enum Scalar {
        Number(number: Payload),
        Text(text: String),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Marker<'a> {
    pub action: MarkerAction,
    pub domain: &'a str,
    pub text: &'a str,
    pub category: u32,
    pub payload: Option<Payload>,
}

#[derive(Serialize, Deserialize)]
pub struct Range<'a> {
    kind: RangeKind,
    domain: &'a str,
    text: &'a str,
    category: u32,
    payload: Option<Payload>,
    structured: Vec<RawPayload>,
    unfinished: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ContextScratch {
    operation: MemoryOperation,
    device: u32,
    context: u32,
    bytes: u64,
    bytes_per_work_item: u64,
}

#[derive(Serialize, Deserialize)]
pub struct QueueScratch {
    operation: MemoryOperation,
    placement: Placement,
    flags: u32,
    bytes: Option<u64>,
}

/// What follows the body of a record that has a stack or attributes. Other records end with their body.
#[derive(Serialize, Deserialize)]
pub struct Extras {
    pub stack: Option<StackId>,
    pub attributes: Vec<Attribute>,
}
