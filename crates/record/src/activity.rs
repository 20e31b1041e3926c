//! Things that happen in a profiled process.

use serde::{Deserialize, Serialize};

use crate::Marker;

/// An interval in nanoseconds on `CLOCK_BOOTTIME`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// Work that the vendor library reported without usable times.
    pub const UNTIMED: Self = Self { start: 0, end: 0 };

    /// The interval, or [`Self::UNTIMED`] if the times cannot be right.
    pub fn checked(start: u64, end: u64) -> Self {
        if start == 0 || end < start { Self::UNTIMED } else { Self { start, end } }
    }

    pub fn instant(time: u64) -> Self {
        Self { start: time, end: time }
    }

    pub fn duration(self) -> Option<u64> {
        if self.start == 0 { None } else { self.end.checked_sub(self.start) }
    }

    pub fn contains(self, time: u64) -> bool {
        (self.start..=self.end).contains(&time)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    /// The shortest span that holds both.
    pub fn joined(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub span: Span,
    /// The kernel's thread id, or 0 where only the issuing call knows it.
    pub thread: u32,
    /// Shared by a call and the work that it issued; 0 if there is none. On a start/end marker, the
    /// range's id.
    pub correlation: u64,
    pub body: Body,
}

/// A variant's position is its tag in a capture: add new ones at the end.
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
    MarkerData(crate::MarkerData),
}

impl Body {
    pub(crate) const MARKER_TAG: u8 = 0;
    pub(crate) const KNOWN_TAGS: u8 = 14;

    /// Where GPU work ran.
    #[inline]
    pub fn placement(&self) -> Option<Placement> {
        match self {
            Self::Kernel(Kernel { placement, .. })
            | Self::Copy(MemoryCopy { placement, .. })
            | Self::Fill(MemoryFill { placement, .. })
            | Self::Graph(GraphLaunch { placement, .. }) => Some(*placement),
            _ => None,
        }
    }
}

/// A part of a vendor's host API. CUDA has only the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// CUDA's runtime, or HIP's.
    Runtime,
    /// CUDA's driver, or HSA's core.
    Driver,
    /// What the HIP compiler inserts.
    Compiler,
    /// AMD's extension of HSA.
    Extension,
    Image,
    Finalizer,
}

impl Layer {
    pub const ALL: [Self; 6] = [
        Self::Runtime,
        Self::Driver,
        Self::Compiler,
        Self::Extension,
        Self::Image,
        Self::Finalizer,
    ];

    /// Which of the first two it is shown with.
    pub fn main(self) -> Self {
        if matches!(self, Self::Runtime | Self::Compiler) { Self::Runtime } else { Self::Driver }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub layer: Layer,
    /// A [`crate::Function`].
    pub function: u32,
    /// What the function returned, of which 0 is success, or [`Self::NO_STATUS`].
    pub status: u32,
}

impl Call {
    /// The vendor's library does not say.
    pub const NO_STATUS: u32 = u32::MAX;

    pub fn known_status(&self) -> Option<u32> {
        (self.status != Self::NO_STATUS).then_some(self.status)
    }
}

/// Where GPU work ran, in the process's own numbering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub device: u32,
    pub context: u32,
    pub stream: u32,
    /// The hardware queue behind the stream.
    pub queue: u32,
    pub graph: Option<GraphNode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphNode {
    /// The executable graph.
    pub graph: u32,
    pub node: u64,
    /// While counters are collected, rises in the order in which kernels ran. Otherwise 0.
    pub order: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    pub placement: Placement,
    /// A [`crate::KernelSymbol`].
    pub symbol: u32,
    /// In work-items, not blocks.
    pub grid: [u64; 3],
    pub workgroup: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

/// A graph's node was made. Its time and thread say which marker ranges it was captured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewNode {
    /// As in [`GraphNode::node`].
    pub node: u64,
    /// The nodes that run are copies of those that were captured.
    pub copy_of: Option<u64>,
}

/// One launch of a graph whose nodes are not traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphLaunch {
    /// It has no queue, since its nodes may use several.
    pub placement: Placement,
    /// The executable graph.
    pub graph: u32,
}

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

/// Memory on a device, or on the host if `device` is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    pub device: Option<u32>,
    pub kind: MemoryKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryCopy {
    pub placement: Placement,
    pub source: Memory,
    pub destination: Memory,
    pub bytes: u64,
}

/// How many copies the [`MemoryCopy`] with the same correlation id and times stands for. The driver runs a
/// batch of them as one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyBatch {
    pub copies: u64,
}

impl CopyBatch {
    /// A copy that has no record of this kind.
    pub const SINGLE: Self = Self { copies: 1 };
}

/// A memset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryFill {
    pub placement: Placement,
    pub destination: Memory,
    pub bytes: u64,
    pub value: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryOperation {
    Allocate,
    Free,
    AllocateVirtual,
    FreeVirtual,
    /// Scratch that the runtime took back by itself.
    Reclaim,
}

impl MemoryOperation {
    pub fn allocates(self) -> bool {
        matches!(self, Self::Allocate | Self::AllocateVirtual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub operation: MemoryOperation,
    pub memory: Memory,
    pub address: u64,
    pub bytes: u64,
}

impl Allocation {
    /// The blocks that the driver takes for a graph's own allocations all have the address 0, so only
    /// their sizes can be followed.
    pub fn has_address(&self) -> bool {
        self.address != 0
    }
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

/// As [`Scratch`], where each queue has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueScratch {
    pub operation: MemoryOperation,
    pub placement: Placement,
    pub flags: u32,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextChange {
    pub created: bool,
    pub device: u32,
    pub context: u32,
}

/// Raw counter values of the kernel that has the same correlation id and, if this record has times, the same times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterValues {
    /// A [`crate::CounterSet`], which names the values.
    pub set: u32,
    /// For a graph launch, which of its kernels, by [`GraphNode::order`] and from 0.
    pub position: Option<u32>,
    pub values: Vec<f64>,
}
