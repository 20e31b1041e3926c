//! CUPTI's activity records as ours.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use record::{
    Allocation, Body, Call, Fact, GraphLaunch, GraphNode, Kernel, Layer, Memory, MemoryCopy,
    MemoryFill, MemoryKind, MemoryOperation, Placement, Record, Span,
};

use crate::abi::activity::*;
use crate::clock;
use crate::symbols::Symbols;
use crate::tracer::Tracer;

/// Extends CUPTI's 32-bit correlation ids, which a long run wraps, to 64 bits.
#[derive(Default)]
pub struct Correlation {
    latest: AtomicU64,
}

impl Correlation {
    /// Right as long as a record is fewer than 2^31 calls late.
    #[inline]
    pub fn widen(&self, id: u32) -> u64 {
        let latest = self.latest.load(Ordering::Relaxed);
        let ahead = id.wrapping_sub(latest as u32) as i32;
        let widened = latest.checked_add_signed(ahead.into()).unwrap_or(id.into());
        if widened > latest {
            self.latest.fetch_max(widened, Ordering::Relaxed);
        }
        widened
    }
}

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

/// # Safety
/// `activity` must be a record in a buffer that CUPTI has completed.
pub unsafe fn translate(
    tracer: &Tracer,
    symbols: &mut Symbols,
    activity: *const u32,
) -> Option<Record> {
    let record = |start, end, thread, correlation, body| {
        Some(Record {
            span: Span::checked(start, end),
            thread,
            correlation: tracer.correlation.widen(correlation),
            body,
        })
    };
    // Asked first, since a kernel's symbol is announced only once.
    let wanted = |id| tracer.work_pauses.keeps(tracer.correlation.widen(id)).then_some(());
    // SAFETY: a record begins with its kind, which gives its layout, and is aligned to 8 bytes. A
    // kernel's name is null or lives as long as CUPTI does.
    unsafe {
        match *activity {
            kind @ (CUPTI_ACTIVITY_KIND_RUNTIME | CUPTI_ACTIVITY_KIND_DRIVER) => {
                let api = &*activity.cast::<CUpti_ActivityAPI>();
                if kind == CUPTI_ACTIVITY_KIND_DRIVER && clock::is_untraced(api.start, api.end) {
                    return None;
                }
                let layer = if kind == CUPTI_ACTIVITY_KIND_RUNTIME {
                    Layer::Runtime
                } else {
                    Layer::Driver
                };
                tracer.faults.notice(api.returnValue, tracer.sink);
                let function = tracer.functions(layer).id(api.cbid, tracer.sink)?;
                let call = Call { layer, function, status: api.returnValue };
                record(api.start, api.end, api.threadId, api.correlationId, Body::Call(call))
            }
            kind @ (CUPTI_ACTIVITY_KIND_KERNEL | CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) => {
                let kernel = &*activity.cast::<CUpti_ActivityKernel9>();
                wanted(kernel.correlationId)?;
                let name = if kernel.name.is_null() { c"" } else { CStr::from_ptr(kernel.name) };
                // The profiler runs this kernel of its own after each one that it counts.
                if kind == CUPTI_ACTIVITY_KIND_KERNEL && name == c"WaitNs" {
                    return None;
                }
                let symbol = symbols.id(name, kernel, &tracer.local_memory, tracer.sink);
                record(
                    kernel.start,
                    kernel.end,
                    0,
                    kernel.correlationId,
                    dispatch(kernel, symbol, kind == CUPTI_ACTIVITY_KIND_KERNEL),
                )
            }
            CUPTI_ACTIVITY_KIND_MEMCPY => {
                let copy = &*activity.cast::<CUpti_ActivityMemcpy6>();
                wanted(copy.correlationId)?;
                record(copy.start, copy.end, 0, copy.correlationId, local_copy(copy))
            }
            CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                let copy = &*activity.cast::<CUpti_ActivityMemcpyPtoP4>();
                wanted(copy.correlationId)?;
                record(copy.start, copy.end, 0, copy.correlationId, peer_copy(copy))
            }
            CUPTI_ACTIVITY_KIND_MEMSET => {
                let set = &*activity.cast::<CUpti_ActivityMemset4>();
                wanted(set.correlationId)?;
                let destination = memory(set.memoryKind.into(), set.deviceId);
                let fill = MemoryFill {
                    placement: placement!(set),
                    destination,
                    bytes: set.bytes,
                    value: set.value,
                };
                record(set.start, set.end, 0, set.correlationId, Body::Fill(fill))
            }
            CUPTI_ACTIVITY_KIND_GRAPH_TRACE => {
                let run = &*activity.cast::<CUpti_ActivityGraphTrace2>();
                wanted(run.correlationId)?;
                let (device, context, stream) = (run.deviceId, run.contextId, run.streamId);
                let placement = Placement { device, context, stream, ..Placement::default() };
                let launch = GraphLaunch { placement, graph: run.graphId };
                record(run.start, run.end, 0, run.correlationId, Body::Graph(launch))
            }
            CUPTI_ACTIVITY_KIND_MEMORY2 => {
                let change = &*activity.cast::<CUpti_ActivityMemory4>();
                record(
                    change.timestamp,
                    change.timestamp,
                    0,
                    change.correlationId,
                    allocation(change)?,
                )
            }
            CUPTI_ACTIVITY_KIND_CONTEXT => {
                let context = &*activity.cast::<CUpti_ActivityContext3>();
                tracer.sink.fact(Fact::DefaultStream {
                    context: context.contextId,
                    stream: context.nullStreamId.into(),
                });
                None
            }
            _ => None,
        }
    }
}

fn dispatch(kernel: &CUpti_ActivityKernel9, symbol: u32, serial: bool) -> Body {
    let (blocks, workgroup) =
        ([kernel.gridX, kernel.gridY, kernel.gridZ], [kernel.blockX, kernel.blockY, kernel.blockZ]);
    Body::Kernel(Kernel {
        placement: placement!(kernel, if serial { kernel.gridId as u64 } else { 0 }),
        symbol,
        grid: std::array::from_fn(|axis| u64::from(blocks[axis]) * u64::from(workgroup[axis])),
        workgroup,
        dynamic_shared_bytes: kernel.dynamicSharedMemory,
    })
}

fn local_copy(copy: &CUpti_ActivityMemcpy6) -> Body {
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
    let (source, destination) = (side(copy.srcKind, from_host), side(copy.dstKind, to_host));
    Body::Copy(MemoryCopy { placement: placement!(copy), source, destination, bytes: copy.bytes })
}

fn peer_copy(copy: &CUpti_ActivityMemcpyPtoP4) -> Body {
    let (source, destination) = (
        memory(copy.srcKind.into(), copy.srcDeviceId),
        memory(copy.dstKind.into(), copy.dstDeviceId),
    );
    Body::Copy(MemoryCopy { placement: placement!(copy), source, destination, bytes: copy.bytes })
}

fn allocation(change: &CUpti_ActivityMemory4) -> Option<Body> {
    let operation = match change.memoryOperationType {
        CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION => MemoryOperation::Allocate,
        CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE => MemoryOperation::Free,
        _ => return None,
    };
    let memory = memory(change.memoryKind, change.deviceId);
    Some(Body::Allocation(Allocation {
        operation,
        memory,
        address: change.address,
        bytes: change.bytes,
    }))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn correlation_ids_keep_rising_past_the_wrap_even_when_late() {
        let correlation = Correlation::default();
        let ids = [5, 1 << 30, 2 << 30, 3 << 30, (1 << 32) + 3, (1 << 32) - 2, (1 << 32) + 9];
        assert_eq!(ids.map(|id: u64| correlation.widen(id as u32)), ids);
    }
}
