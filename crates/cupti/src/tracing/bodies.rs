//! The fields of CUPTI's activity records as the bodies of ours. Nothing here depends on another record.

use model::{
    Allocation, Body, GraphLaunch, GraphNode, Kernel, Memory, MemoryCopy, MemoryKind,
    MemoryOperation, Memset, Placement,
};

use crate::abi::activity::*;
use crate::graphs::Shape;

macro_rules! placement {
    ($activity:expr) => {
        placement!($activity, 0)
    };
    ($activity:expr, $order:expr) => {
        Placement {
            device: $activity.deviceId,
            context: $activity.contextId,
            stream: $activity.streamId,
            queue: $activity.channelID,
            graph: ($activity.graphId != 0).then_some(GraphNode {
                graph: $activity.graphId,
                node: $activity.graphNodeId,
                order: $order,
            }),
        }
    };
}

pub fn shape(kernel: &CUpti_ActivityKernel9) -> Shape {
    [[kernel.gridX, kernel.gridY, kernel.gridZ], [kernel.blockX, kernel.blockY, kernel.blockZ]]
}

pub fn dispatch(kernel: &CUpti_ActivityKernel9, symbol: u32) -> Body {
    let [blocks, workgroup] = shape(kernel);
    let is_serial = kernel.kind == CUPTI_ACTIVITY_KIND_KERNEL;
    Body::Kernel(Kernel {
        placement: placement!(kernel, if is_serial { kernel.gridId as u64 } else { 0 }),
        symbol,
        grid: std::array::from_fn(|axis| u64::from(blocks[axis]) * u64::from(workgroup[axis])),
        workgroup,
        dynamic_shared_bytes: kernel.dynamicSharedMemory,
    })
}

/// `None` for a graph that is not known to have used a GPU.
pub fn whole_graph(run: &CUpti_ActivityGraphTrace2) -> Option<Body> {
    /// The value that CUPTI gives for the device and the context of a node that ran on the host.
    const HOST: u32 = i32::MAX as u32;
    let ends = [(run.deviceId, run.contextId), (run.endDeviceId, run.endContextId)];
    let (device, context) =
        ends.into_iter().find(|&(device, context)| device != HOST && context != 0)?;
    let placement = Placement { device, context, stream: run.streamId, ..Placement::default() };
    Some(Body::GraphLaunch(GraphLaunch { placement, graph: run.graphId }))
}

pub fn memset(set: &CUpti_ActivityMemset4) -> Body {
    let destination = memory(set.memoryKind.into(), set.deviceId);
    Body::Memset(Memset {
        placement: placement!(set),
        destination,
        bytes: set.bytes,
        value: set.value,
    })
}

pub fn local_copy(copy: &CUpti_ActivityMemcpy6) -> Body {
    let (from_host, to_host) = match copy.copyKind.into() {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => (true, false),
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => (false, true),
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => (true, true),
        _ => (false, false),
    };
    let side = |kind: u8, on_host: bool| Memory {
        device: (!on_host).then_some(copy.deviceId),
        kind: memory_kind(kind.into()),
    };
    let source = side(copy.srcKind, from_host);
    let destination = side(copy.dstKind, to_host);
    Body::Copy(MemoryCopy { placement: placement!(copy), source, destination, bytes: copy.bytes })
}

pub fn peer_copy(copy: &CUpti_ActivityMemcpyPtoP4) -> Body {
    let source = memory(copy.srcKind.into(), copy.srcDeviceId);
    let destination = memory(copy.dstKind.into(), copy.dstDeviceId);
    Body::Copy(MemoryCopy { placement: placement!(copy), source, destination, bytes: copy.bytes })
}

pub fn allocation(change: &CUpti_ActivityMemory4) -> Option<Allocation> {
    let operation = match change.memoryOperationType {
        CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION => MemoryOperation::Allocate,
        CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE => MemoryOperation::Free,
        _ => return None,
    };
    let memory = memory(change.memoryKind, change.deviceId);
    Some(Allocation { operation, memory, address: change.address, bytes: change.bytes })
}

fn memory(kind: u32, device: u32) -> Memory {
    let kind = memory_kind(kind);
    Memory {
        device: (!matches!(kind, MemoryKind::Pageable | MemoryKind::Pinned)).then_some(device),
        kind,
    }
}

fn memory_kind(kind: u32) -> MemoryKind {
    match kind {
        CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE => MemoryKind::Pageable,
        CUPTI_ACTIVITY_MEMORY_KIND_PINNED => MemoryKind::Pinned,
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE => MemoryKind::Device,
        CUPTI_ACTIVITY_MEMORY_KIND_ARRAY => MemoryKind::Array,
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED => MemoryKind::Managed,
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC | CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => {
            MemoryKind::Static
        }
        _ => MemoryKind::Unknown,
    }
}
