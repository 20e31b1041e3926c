//! Memory being allocated and freed, by the program or by the runtime on its behalf.

use serde::{Deserialize, Serialize};

use super::declaration::{Condition, Declaration, Name, RecordBody, Renumber};
use super::{Body, Placement};
use crate::column::columns;
use crate::{Domain, Value};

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

impl MemoryKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "UNKNOWN",
            Self::Pageable => "PAGEABLE",
            Self::Pinned => "PINNED",
            Self::Device => "DEVICE",
            Self::Array => "ARRAY",
            Self::Managed => "MANAGED",
            Self::Static => "STATIC",
        }
    }
}

/// Memory on a device, or on the host if `device` is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    pub device: Option<u32>,
    pub kind: MemoryKind,
}

impl Memory {
    pub(super) fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        self.device.iter_mut().try_for_each(|device| ids.device(device))
    }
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

impl MemoryOperation {
    pub fn allocates(self) -> bool {
        matches!(self, Self::Allocate | Self::AllocateVirtual)
    }

    fn direction(self) -> &'static str {
        if self.allocates() { "ALLOCATE" } else { "FREE" }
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

pub(super) const ALLOCATION: Declaration = Declaration {
    name: "memory_allocation",
    noun: "allocation event",
    domain: Some(Domain::Allocation),
    recorded: Condition::If(|request| request.peak_memory || request.traces(Domain::Allocation)),
    shown: Condition::DomainIsTraced,
    columns: columns!(Body::Allocation(allocation) => {
        device: Value::Device(allocation.memory.device),
        address: Value::Address(allocation.address),
        bytes: Value::integer(allocation.bytes),
        memory: Value::text(allocation.memory.kind.name()),
    }),
};

impl RecordBody for Allocation {
    fn name(&self) -> Name<'_> {
        Name::Fixed(match self.operation {
            MemoryOperation::Allocate => "MEMORY_ALLOCATION_ALLOCATE",
            MemoryOperation::AllocateVirtual => "MEMORY_ALLOCATION_VMEM_ALLOCATE",
            MemoryOperation::FreeVirtual => "MEMORY_ALLOCATION_VMEM_FREE",
            MemoryOperation::Free | MemoryOperation::Reclaim => "MEMORY_ALLOCATION_FREE",
        })
    }

    fn operation(&self) -> &'static str {
        self.operation.direction()
    }

    fn placement(&self) -> Option<&Placement> {
        None
    }

    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        self.memory.renumber(ids)
    }
}

/// A change in the memory that is reserved for kernels' stacks and spills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scratch {
    pub operation: MemoryOperation,
    /// The stream and the queue are 0 unless `per_queue` is set.
    pub owner: Placement,
    /// Whether each queue has its own reservation, as on AMD. On NVIDIA a whole context shares one.
    pub per_queue: bool,
    pub flags: u32,
    /// By how much the reservation changed.
    pub bytes: Option<u64>,
    /// The scratch memory that each work-item may use from now on.
    pub bytes_per_work_item: Option<u64>,
}

impl Scratch {
    pub fn of_context(
        operation: MemoryOperation,
        device: u32,
        context: u32,
        bytes: u64,
        bytes_per_work_item: u64,
    ) -> Self {
        Self {
            operation,
            owner: Placement { device, context, ..Placement::default() },
            per_queue: false,
            flags: 0,
            bytes: Some(bytes),
            bytes_per_work_item: Some(bytes_per_work_item),
        }
    }

    pub fn of_queue(
        operation: MemoryOperation,
        owner: Placement,
        flags: u32,
        bytes: Option<u64>,
    ) -> Self {
        Self { operation, owner, per_queue: true, flags, bytes, bytes_per_work_item: None }
    }
}

pub(super) const SCRATCH: Declaration = Declaration {
    name: "scratch_memory",
    noun: "scratch event",
    domain: Some(Domain::Scratch),
    recorded: Condition::DomainIsTraced,
    shown: Condition::DomainIsTraced,
    columns: columns!(Body::Scratch(scratch) => {
        device: Value::Device(Some(scratch.owner.device)),
        context: Value::integer(scratch.owner.context),
        queue: Value::integer(scratch.owner.queue),
        flags: Value::integer(scratch.flags),
        bytes: Value::Integer(scratch.bytes),
        bytes_per_work_item: Value::Integer(scratch.bytes_per_work_item),
    }),
};

impl RecordBody for Scratch {
    fn name(&self) -> Name<'_> {
        Name::Fixed(match self.operation {
            MemoryOperation::Allocate => "SCRATCH_MEMORY_ALLOC",
            MemoryOperation::Reclaim => "SCRATCH_MEMORY_ASYNC_RECLAIM",
            _ => "SCRATCH_MEMORY_FREE",
        })
    }

    fn operation(&self) -> &'static str {
        self.operation.direction()
    }

    fn placement(&self) -> Option<&Placement> {
        None
    }

    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        if self.per_queue {
            return ids.queue(&mut self.owner);
        }
        ids.device(&mut self.owner.device)?;
        ids.context(&mut self.owner.context);
        Some(())
    }
}
