//! The `*_trace.csv` files.

use record::{KernelSymbol, MemoryKind, Placement};
use timeline::{Annotation, Catalog, Category, Event, Graph, ProcessInfo, What};

use super::table::{AgentId, Table};
use crate::{Result, Run, payloads};

pub fn header(category: Category) -> &'static str {
    match category {
        Category::Kernel => {
            "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,Correlation_Id,\
             Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,\
             Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z,\
             Process_Id,Duration,Dynamic_LDS_Size,Context_Id,Graph_Id,Graph_Node_Id,Serialised"
        }
        Category::Graph => {
            "Kind,Graph_Id,Agent_Id,Stream_Id,Context_Id,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp,Duration"
        }
        Category::Copy => {
            "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp,\
             Process_Id,Thread_Id,Duration,Bytes,Source_Memory,Destination_Memory,Context_Id,Graph_Id,Graph_Node_Id,Copies"
        }
        Category::Fill => {
            "Kind,Stream_Id,Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp,\
             Process_Id,Thread_Id,Duration,Bytes,Value,Memory,Context_Id,Graph_Id,Graph_Node_Id"
        }
        Category::Api(_) => {
            "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp,Duration,Status"
        }
        Category::Marker | Category::Collective => {
            "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp,\
             Duration,Marker_Kind,Marker_Domain,Category,Payload,Thread_Name,Category_Name,Bytes,Payload_Fields"
        }
        Category::Allocation => {
            "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,Start_Timestamp,End_Timestamp,\
             Process_Id,Thread_Id,Duration,Bytes,Memory"
        }
        Category::Scratch => {
            "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,Start_Timestamp,End_Timestamp,Allocation_Size,\
             Process_Id,Duration,Correlation_Id,Context_Id,Scratch_Size"
        }
        Category::Context => "Kind,Operation,Context_Id,Agent_Id,Process_Id,Thread_Id,Timestamp",
    }
}

#[inline]
pub fn write_row(row: &mut Table, run: Run, event: &Event) -> Result<()> {
    let (catalog, name) = (run.catalog, run.catalog.name(event, run.style.names));
    let (pid, thread, times, duration) =
        (Some(catalog.pid(event)), thread(event), times(event), event.duration());
    let kind = catalog.kind(event);
    let agent = |device: Option<u32>| AgentId(device.unwrap_or(Catalog::CPU_AGENT), run.style);
    match &event.what {
        What::Kernel(dispatch) => {
            let (kernel, at) = (&dispatch.kernel, &dispatch.kernel.placement);
            row.cell(kind)
                .cell(AgentId(at.device, run.style))
                .cells([at.queue, at.stream])
                .cell(thread);
            row.cell(dispatch.number)
                .cell(kernel.symbol + 1)
                .cell(name)
                .cell(event.id)
                .cells(times);
            row.cells(resources(&catalog.kernel(dispatch).symbol))
                .cells(kernel.workgroup)
                .cells(kernel.grid);
            row.cell(pid).cell(duration).cell(kernel.dynamic_shared_bytes).cells(origin(at));
            row.cell(u32::from(run.about.request.counters.is_some()));
        }
        What::Graph(Graph { launch, .. }) => {
            let at = &launch.placement;
            row.cell(kind)
                .cell(launch.graph)
                .cell(AgentId(at.device, run.style))
                .cells([at.stream, at.context]);
            row.cells([pid, thread]).cell(event.id).cells(times).cell(duration);
        }
        What::Copy(copy, batch) => {
            let sides = [copy.source, copy.destination];
            row.cells([kind, name])
                .cell(copy.placement.stream)
                .cells(sides.map(|side| agent(side.device)));
            row.cell(event.id).cells(times).cells([pid, thread]).cell(duration).cell(copy.bytes);
            row.cells(sides.map(|side| memory_name(side.kind))).cells(origin(&copy.placement));
            row.cell(batch.copies);
        }
        What::Fill(fill) => {
            row.cell(name)
                .cell(fill.placement.stream)
                .cell(agent(fill.destination.device))
                .cell(event.id)
                .cells(times);
            row.cells([pid, thread]).cell(duration).cell(fill.bytes).cell(fill.value);
            row.cell(memory_name(fill.destination.kind)).cells(origin(&fill.placement));
        }
        What::Call(call) => {
            row.cells([kind, name]).cells([pid, thread]);
            row.cell(event.id).cells(times).cell(duration).cell(call.status);
        }
        What::Marker(marker) => {
            row.cells([kind, name]).cells([pid, thread]).cell(event.id).cells(times).cell(duration);
            write_marker(row, marker, event.thread, &catalog.processes[event.process as usize]);
        }
        What::Allocation(change) => {
            row.cells([kind, name]);
            // rocprofv3 gives a free no agent and no size. Our own `Bytes` has the size.
            if change.operation.allocates() {
                row.cell(agent(change.memory.device)).cell(change.bytes)
            } else {
                row.cell("").cell(0u32)
            };
            row.cell(format!("{:#018x}", change.address).as_str()).cell(event.id).cells(times);
            row.cells([pid, thread])
                .cell(duration)
                .cell(change.bytes)
                .cell(memory_name(change.memory.kind));
        }
        What::Scratch(change) => {
            row.cells([kind, name])
                .cell(AgentId(change.device, run.style))
                .cells([Some(change.queue), thread, Some(change.flags)])
                .cells(times);
            row.cell(change.bytes)
                .cell(pid)
                .cell(duration)
                .cell(event.id)
                .cell(change.context)
                .cell(change.bytes_per_work_item);
        }
        What::Context(change) => {
            row.cells([kind, name])
                .cell(change.context)
                .cell(AgentId(change.device, run.style))
                .cells([pid, thread])
                .cell(times[0]);
        }
    }
    row.end_row()
}

fn write_marker(row: &mut Table, marker: &Annotation, thread: u32, process: &ProcessInfo) {
    row.cells([marker.kind.name(), &marker.domain]).cell(marker.category).cell(marker.payload);
    row.cell(process.thread_names.get(&thread).map_or("", String::as_str));
    let fields = process.definitions.fields(marker);
    let as_json = payloads::object(&fields).map(|object| object.to_string());
    row.cell(process.definitions.category_name(marker));
    row.cell(fields.message_bytes).cell(as_json.as_deref());
}

/// Empty for work whose call was not recorded.
#[inline]
pub fn thread(event: &Event) -> Option<u32> {
    (event.thread != 0).then_some(event.thread)
}

/// Start and end, which are empty for work that came without times.
#[inline]
pub fn times(event: &Event) -> [Option<u64>; 2] {
    [event.span.start, event.span.end].map(|time| event.span.duration().map(|_| time))
}

/// `LDS_Block_Size` to `SGPR_Count`.
#[inline]
pub fn resources(symbol: &KernelSymbol) -> [Option<u32>; 5] {
    /// rocprofv3 rounds static shared memory up to this.
    const LDS_BLOCK: u32 = 512;
    let lds = symbol.static_shared_bytes.checked_next_multiple_of(LDS_BLOCK);
    [
        lds,
        symbol.scratch_bytes,
        Some(symbol.vector_registers),
        Some(symbol.accumulator_registers),
        Some(symbol.scalar_registers),
    ]
}

/// `Context_Id`, `Graph_Id` and `Graph_Node_Id`.
#[inline]
fn origin(at: &Placement) -> [Option<u64>; 3] {
    [
        Some(at.context.into()),
        at.graph.map(|node| node.graph.into()),
        at.graph.map(|node| node.node),
    ]
}

pub fn memory_name(kind: MemoryKind) -> &'static str {
    match kind {
        MemoryKind::Unknown => "UNKNOWN",
        MemoryKind::Pageable => "PAGEABLE",
        MemoryKind::Pinned => "PINNED",
        MemoryKind::Device => "DEVICE",
        MemoryKind::Array => "ARRAY",
        MemoryKind::Managed => "MANAGED",
        MemoryKind::Static => "STATIC",
    }
}
