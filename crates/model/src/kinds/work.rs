//! Work that keeps a GPU busy: kernels, graph launches, copies and memsets.

use serde::{Deserialize, Serialize};

use super::declaration::{Condition, Declaration, Name, RecordBody, Renumber};
use super::{Body, Memory};
use crate::column::columns;
use crate::{Domain, Request, Value};

/// Where GPU work ran.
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
    /// The id of the executable graph.
    pub graph: u32,
    pub node: u64,
    /// While counters are collected, this rises in the order in which kernels ran. Otherwise it is 0.
    pub order: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    pub placement: Placement,
    /// The id of a [`crate::KernelSymbol`].
    pub symbol: u32,
    /// The size of the grid in work-items, not in blocks.
    pub grid: [u64; 3],
    pub workgroup: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

/// Real work never has a size of 0, so 0 stands for a size that an imported trace does not give.
#[inline]
fn known(size: u64) -> Option<u64> {
    (size != 0).then_some(size)
}

impl Kernel {
    #[inline]
    pub fn known_grid(&self) -> [Option<u64>; 3] {
        self.grid.map(known)
    }

    #[inline]
    pub fn known_workgroup(&self) -> [Option<u64>; 3] {
        self.workgroup.map(|size| known(size.into()))
    }
}

pub(super) const KERNEL: Declaration = Declaration {
    name: "kernel",
    noun: "kernel",
    domain: Some(Domain::Kernel),
    recorded: Condition::If(Request::records_kernels),
    shown: Condition::If(Request::records_kernels),
    columns: columns!(Body::Kernel(kernel) => {
        grid_x: Value::Integer(kernel.known_grid()[0]),
        grid_y: Value::Integer(kernel.known_grid()[1]),
        grid_z: Value::Integer(kernel.known_grid()[2]),
        workgroup_x: Value::Integer(kernel.known_workgroup()[0]),
        workgroup_y: Value::Integer(kernel.known_workgroup()[1]),
        workgroup_z: Value::Integer(kernel.known_workgroup()[2]),
        dynamic_shared_bytes: Value::integer(kernel.dynamic_shared_bytes),
    }),
};

impl RecordBody for Kernel {
    fn name(&self) -> Name<'_> {
        Name::KernelSymbol(self.symbol)
    }

    fn operation(&self) -> &'static str {
        "DISPATCH"
    }

    fn placement(&self) -> Option<&Placement> {
        Some(&self.placement)
    }

    #[inline]
    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        ids.kernel_symbol(&mut self.symbol)?;
        ids.queue(&mut self.placement)
    }
}

/// One launch of a graph whose nodes are not traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphLaunch {
    /// The placement has no queue, since the graph's nodes may use several.
    pub placement: Placement,
    /// The id of the executable graph.
    pub graph: u32,
}

pub(super) const GRAPH_LAUNCH: Declaration = Declaration {
    name: "graph_launch",
    noun: "graph launch",
    domain: Some(Domain::Kernel),
    recorded: Condition::If(|request| {
        request.whole_graphs && (request.traces(Domain::Kernel) || request.traces(Domain::Copy))
    }),
    shown: Condition::Always,
    columns: columns!(Body::GraphLaunch(launch) => {
        graph: Value::integer(launch.graph),
    }),
};

impl RecordBody for GraphLaunch {
    fn name(&self) -> Name<'_> {
        Name::Graph(self.graph)
    }

    fn operation(&self) -> &'static str {
        "LAUNCH"
    }

    fn placement(&self) -> Option<&Placement> {
        Some(&self.placement)
    }

    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        ids.stream(&mut self.placement)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryCopy {
    pub placement: Placement,
    pub source: Memory,
    pub destination: Memory,
    pub bytes: u64,
}

pub(super) const COPY: Declaration = Declaration {
    name: "memory_copy",
    noun: "copy",
    domain: Some(Domain::Copy),
    recorded: Condition::If(Request::records_copies),
    shown: Condition::DomainIsTraced,
    columns: columns!(Body::Copy(copy) => {
        bytes: Value::Integer(copy.known_bytes()),
        source_device: Value::Device(copy.source.device),
        destination_device: Value::Device(copy.destination.device),
        source_memory: Value::text(copy.source.kind.name()),
        destination_memory: Value::text(copy.destination.kind.name()),
    }),
};

impl MemoryCopy {
    #[inline]
    pub fn known_bytes(&self) -> Option<u64> {
        known(self.bytes)
    }

    /// The name under which copies in this direction are shown. Baselines store these names.
    pub fn direction(&self) -> &'static str {
        match (self.source.device, self.destination.device) {
            (None, None) => "MEMORY_COPY_HOST_TO_HOST",
            (None, Some(_)) => "MEMORY_COPY_HOST_TO_DEVICE",
            (Some(_), None) => "MEMORY_COPY_DEVICE_TO_HOST",
            (Some(_), Some(_)) => "MEMORY_COPY_DEVICE_TO_DEVICE",
        }
    }
}

impl RecordBody for MemoryCopy {
    fn name(&self) -> Name<'_> {
        Name::Fixed(self.direction())
    }

    fn operation(&self) -> &'static str {
        self.direction().trim_start_matches("MEMORY_COPY_")
    }

    fn placement(&self) -> Option<&Placement> {
        Some(&self.placement)
    }

    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        ids.queue(&mut self.placement)?;
        self.source.renumber(ids)?;
        self.destination.renumber(ids)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memset {
    pub placement: Placement,
    pub destination: Memory,
    pub bytes: u64,
    pub value: u32,
}

pub(super) const MEMSET: Declaration = Declaration {
    name: "memory_set",
    noun: "memset",
    domain: Some(Domain::Copy),
    recorded: Condition::If(Request::records_copies),
    shown: Condition::DomainIsTraced,
    columns: columns!(Body::Memset(memset) => {
        bytes: Value::Integer(memset.known_bytes()),
        value: Value::Integer(memset.known_value()),
        destination_device: Value::Device(memset.destination.device),
        memory: Value::text(memset.destination.kind.name()),
    }),
};

impl Memset {
    /// The name under which every memset is shown. Baselines store it.
    pub const NAME: &str = "MEMORY_SET";
    /// The value of a memset whose imported trace gives none. It is a pattern that no program is likely to write.
    pub const NO_VALUE: u32 = 0x9e37_79b1;

    #[inline]
    pub fn known_bytes(&self) -> Option<u64> {
        known(self.bytes)
    }

    #[inline]
    pub fn known_value(&self) -> Option<u64> {
        (self.value != Self::NO_VALUE).then_some(self.value.into())
    }
}

impl RecordBody for Memset {
    fn name(&self) -> Name<'_> {
        Name::Fixed(Self::NAME)
    }

    fn operation(&self) -> &'static str {
        "MEMSET"
    }

    fn placement(&self) -> Option<&Placement> {
        Some(&self.placement)
    }

    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        ids.queue(&mut self.placement)?;
        self.destination.renumber(ids)
    }
}
