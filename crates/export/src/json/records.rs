//! The records of `results.json`. What is not known is null, and a field that does not apply is absent.

use record::{MemoryOperation, Payload, Placement};
use serde::Serialize;
use timeline::{Catalog, Dispatch, Event, Graph, What};

use crate::{RECORD_BYTES, Run};

#[derive(Serialize)]
pub struct Handle {
    handle: u64,
}

impl Handle {
    pub fn new(id: impl Into<u64>) -> Self {
        Self { handle: id.into() }
    }

    /// From 1, since 0 means no agent. `None` is the CPU.
    pub fn of_agent(agent: impl Into<Option<u32>>) -> Self {
        Self::new(agent.into().unwrap_or(Catalog::CPU_AGENT) + 1)
    }
}

#[derive(Serialize)]
pub struct Axes<T> {
    x: T,
    y: T,
    z: T,
}

impl<T> From<[T; 3]> for Axes<T> {
    fn from([x, y, z]: [T; 3]) -> Self {
        Self { x, y, z }
    }
}

#[derive(Serialize)]
struct Correlation {
    internal: u64,
    external: u64,
    ancestor: u64,
}

#[derive(Serialize)]
struct Timing {
    size: u64,
    correlation_id: Correlation,
    start_timestamp: Option<u64>,
    end_timestamp: Option<u64>,
}

#[derive(Serialize)]
pub struct Trace<'a> {
    kind: usize,
    operation: usize,
    process_id: u32,
    thread_id: u32,
    #[serde(flatten)]
    timing: Timing,
    #[serde(flatten)]
    detail: Detail<'a>,
    #[serde(flatten)]
    origin: Option<Origin>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Detail<'a> {
    Call {
        args: [u8; 0],
        retval: Returned,
        stream_id: Handle,
    },
    Marker {
        domain: &'a str,
        category: u32,
        payload: Option<serde_json::Number>,
        unfinished: bool,
    },
    Kernel {
        dispatch_info: DispatchInfo,
    },
    Graph {
        agent_id: Handle,
        graph_exec_id: u32,
    },
    Copy {
        dst_agent_id: Handle,
        src_agent_id: Handle,
        bytes: u64,
    },
    Fill {
        agent_id: Handle,
        bytes: u64,
        value: u32,
    },
    Allocation {
        agent_id: Handle,
        address: String,
        allocation_size: u64,
        stream_id: Handle,
        bytes: u64,
    },
    Scratch {
        agent_id: Handle,
        queue_id: Handle,
        flags: u32,
        allocation_size: u64,
        context_id: u32,
    },
    Context {
        agent_id: Handle,
        context_id: u32,
    },
}

#[derive(Serialize)]
struct Returned {
    uint64_t_retval: u32,
}

#[derive(Serialize)]
struct Origin {
    stream_id: Handle,
    context_id: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph_exec_id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph_node_id: Option<u64>,
}

#[derive(Serialize)]
struct DispatchInfo {
    size: u64,
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: u32,
    dispatch_id: u64,
    private_segment_size: Option<u32>,
    group_segment_size: u32,
    workgroup_size: Axes<u32>,
    grid_size: Axes<u64>,
}

#[derive(Serialize)]
pub struct Counters {
    process_id: u32,
    thread_id: u32,
    dispatch_data: DispatchData,
    records: Vec<CounterValue>,
    stream_id: Handle,
    arch_vgpr_count: u32,
    sgpr_count: u32,
    lds_block_size_v: u32,
}

#[derive(Serialize)]
struct DispatchData {
    #[serde(flatten)]
    timing: Timing,
    dispatch_info: DispatchInfo,
}

#[derive(Serialize)]
struct CounterValue {
    counter_id: Handle,
    value: Option<f64>,
}

pub fn trace<'a>(
    catalog: &Catalog,
    event: &'a Event,
    (kind, operation): (usize, usize),
) -> Trace<'a> {
    let detail = match &event.what {
        What::Call(call) => Detail::Call {
            args: [],
            retval: Returned { uint64_t_retval: call.status },
            stream_id: Handle::new(call.stream),
        },
        What::Marker(marker) => Detail::Marker {
            domain: &marker.domain,
            category: marker.category,
            payload: marker.payload.and_then(|payload| match payload {
                Payload::Unsigned(value) => Some(value.into()),
                Payload::Signed(value) => Some(value.into()),
                Payload::Float(value) => serde_json::Number::from_f64(value),
            }),
            unfinished: marker.unfinished,
        },
        What::Kernel(dispatch) => {
            Detail::Kernel { dispatch_info: dispatch_info(catalog, dispatch) }
        }
        What::Graph(Graph { launch, .. }) => Detail::Graph {
            agent_id: Handle::of_agent(launch.placement.device),
            graph_exec_id: launch.graph,
        },
        What::Copy(copy) => Detail::Copy {
            dst_agent_id: Handle::of_agent(copy.destination.device),
            src_agent_id: Handle::of_agent(copy.source.device),
            bytes: copy.bytes,
        },
        What::Fill(fill) => Detail::Fill {
            agent_id: Handle::of_agent(fill.destination.device),
            bytes: fill.bytes,
            value: fill.value,
        },
        What::Allocation(change) => {
            let (agent_id, allocation_size) = match change.operation {
                MemoryOperation::Allocate => (Handle::of_agent(change.memory.device), change.bytes),
                MemoryOperation::Free => (Handle::new(0u32), 0),
            };
            Detail::Allocation {
                agent_id,
                address: format!("{:#018x}", change.address),
                allocation_size,
                stream_id: Handle::new(0u32),
                bytes: change.bytes,
            }
        }
        What::Scratch(change) => Detail::Scratch {
            agent_id: Handle::of_agent(change.device),
            queue_id: Handle::new(0u32),
            flags: 0,
            allocation_size: change.bytes,
            context_id: change.context,
        },
        What::Context(change) => Detail::Context {
            agent_id: Handle::of_agent(change.device),
            context_id: change.context,
        },
    };
    let origin = event.placement().map(|&Placement { stream, context, graph, .. }| Origin {
        stream_id: Handle::new(stream),
        context_id: context,
        graph_exec_id: graph.map(|node| node.graph),
        graph_node_id: graph.map(|node| node.node),
    });
    Trace {
        kind,
        operation,
        process_id: catalog.pid(event),
        thread_id: event.thread,
        timing: timing(event),
        detail,
        origin,
    }
}

/// `None` for a dispatch that was not counted. A counter's id is its place in `names`, from 1.
pub fn counters(run: Run, event: &Event, dispatch: &Dispatch, names: &[&str]) -> Option<Counters> {
    let records = run.counters.values(dispatch).into_iter().filter_map(|(counter, value)| {
        let place = names.iter().position(|name| *name == counter.name)?;
        Some(CounterValue { counter_id: Handle::new(place as u64 + 1), value })
    });
    let (records, symbol): (Vec<_>, _) = (records.collect(), &run.catalog.kernel(dispatch).symbol);
    (!records.is_empty()).then(|| Counters {
        process_id: run.catalog.pid(event),
        thread_id: event.thread,
        dispatch_data: DispatchData {
            timing: timing(event),
            dispatch_info: dispatch_info(run.catalog, dispatch),
        },
        records,
        stream_id: Handle::new(dispatch.kernel.placement.stream),
        arch_vgpr_count: symbol.vector_registers,
        sgpr_count: symbol.scalar_registers,
        lds_block_size_v: symbol.static_shared_bytes,
    })
}

fn timing(event: &Event) -> Timing {
    let (external, ancestor) = match &event.what {
        What::Kernel(Dispatch { renamed: Some(_), number, .. }) => (*number, 0),
        What::Call(call) => (0, call.ancestor),
        _ => (0, 0),
    };
    Timing {
        size: RECORD_BYTES,
        correlation_id: Correlation { internal: event.id, external, ancestor },
        start_timestamp: event.times().map(|span| span.start),
        end_timestamp: event.times().map(|span| span.end),
    }
}

fn dispatch_info(catalog: &Catalog, dispatch: &Dispatch) -> DispatchInfo {
    let kernel = &dispatch.kernel;
    DispatchInfo {
        size: RECORD_BYTES,
        agent_id: Handle::of_agent(kernel.placement.device),
        queue_id: Handle::new(kernel.placement.queue),
        kernel_id: kernel.symbol + 1,
        dispatch_id: dispatch.number,
        private_segment_size: catalog.kernel(dispatch).symbol.scratch_bytes,
        group_segment_size: catalog.shared_bytes(dispatch),
        workgroup_size: kernel.workgroup.into(),
        grid_size: kernel.grid.into(),
    }
}
