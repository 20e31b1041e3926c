//! The columns of the `*_trace.csv` files.
//!
//! The layouts that rocprofv3 or a release of ours has fixed are listed here. A new column goes at the end of its
//! list. Any other kind's layout is derived from its declaration.

use model::{Body, Kind, Value};
use timeline::Event;

use crate::row::Field::{self, Computed};
use crate::row::*;

/// Each column's heading, and where its cells come from.
pub type Layout = Vec<(String, Field)>;
type FixedLayout = &'static [(&'static str, Field)];

/// The layout of the file that holds events of this one's kind.
pub fn layout_for(event: &Event) -> Layout {
    let fixed = match event.body.kind() {
        Kind::Kernel => KERNELS,
        Kind::GraphLaunch => GRAPH_LAUNCHES,
        Kind::Copy => COPIES,
        Kind::Memset => MEMSETS,
        Kind::Call => CALLS,
        Kind::Range | Kind::Collective => RANGES,
        Kind::Allocation => ALLOCATIONS,
        Kind::Scratch => SCRATCH,
        Kind::Context => CONTEXTS,
        kind => return derived_layout(kind, event.placement().is_some()),
    };
    with_owned_headings(fixed).collect()
}

fn derived_layout(kind: Kind, is_gpu_work: bool) -> Layout {
    const OF_ANY_EVENT: FixedLayout = &[
        ("Kind", KIND),
        ("Name", NAME),
        ("Process_Id", PID),
        ("Thread_Id", THREAD),
        ("Correlation_Id", CORRELATION),
        ("Start_Timestamp", START),
        ("End_Timestamp", END),
        ("Duration", DURATION),
    ];
    const OF_GPU_WORK: FixedLayout =
        &[("Agent_Id", DEVICE), ("Context_Id", CONTEXT), ("Stream_Id", STREAM)];

    let mut layout = Vec::from_iter(with_owned_headings(OF_ANY_EVENT));
    if is_gpu_work {
        layout.extend(with_owned_headings(OF_GPU_WORK));
    }
    let declared = kind.declaration().columns.iter();
    layout.extend(declared.map(|column| (heading_of(column.name), Field::Declared(column))));
    layout
}

fn with_owned_headings(fixed: FixedLayout) -> impl Iterator<Item = (String, Field)> {
    fixed.iter().map(|&(heading, field)| (heading.to_owned(), field))
}

/// Turns `source_memory` into `Source_Memory`.
fn heading_of(column: &str) -> String {
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    Vec::from_iter(column.split('_').map(capitalised)).join("_")
}

pub const KERNEL_ID: Field =
    Computed(|row| optional(row.event.kernel().map(|kernel| kernel.symbol + 1)));
/// rocprofv3 rounds static shared memory up to a multiple of 512 bytes.
pub const LDS_BLOCK_SIZE: Field = Computed(|row| {
    row.of_symbol(|symbol| symbol.static_shared_bytes.checked_next_multiple_of(512))
});
pub const ACCUMULATOR_REGISTERS: Field =
    Computed(|row| row.of_symbol(|symbol| Some(symbol.accumulator_registers)));
pub const SCALAR_REGISTERS: Field =
    Computed(|row| row.of_symbol(|symbol| Some(symbol.scalar_registers)));

const KERNELS: FixedLayout = &[
    ("Kind", KIND),
    ("Agent_Id", DEVICE),
    ("Queue_Id", QUEUE),
    ("Stream_Id", STREAM),
    ("Thread_Id", THREAD),
    ("Dispatch_Id", DISPATCH),
    ("Kernel_Id", KERNEL_ID),
    ("Kernel_Name", NAME),
    ("Correlation_Id", CORRELATION),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("LDS_Block_Size", LDS_BLOCK_SIZE),
    ("Scratch_Size", SCRATCH_BYTES),
    ("VGPR_Count", REGISTERS),
    ("Accum_VGPR_Count", ACCUMULATOR_REGISTERS),
    ("SGPR_Count", SCALAR_REGISTERS),
    ("Workgroup_Size_X", Field::declared(Kind::Kernel, "workgroup_x")),
    ("Workgroup_Size_Y", Field::declared(Kind::Kernel, "workgroup_y")),
    ("Workgroup_Size_Z", Field::declared(Kind::Kernel, "workgroup_z")),
    ("Grid_Size_X", Field::declared(Kind::Kernel, "grid_x")),
    ("Grid_Size_Y", Field::declared(Kind::Kernel, "grid_y")),
    ("Grid_Size_Z", Field::declared(Kind::Kernel, "grid_z")),
    ("Process_Id", PID),
    ("Duration", DURATION),
    ("Dynamic_LDS_Size", Field::declared(Kind::Kernel, "dynamic_shared_bytes")),
    ("Context_Id", CONTEXT),
    ("Graph_Id", GRAPH),
    ("Graph_Node_Id", GRAPH_NODE),
    ("Serialised", SERIALISED),
];

const GRAPH_LAUNCHES: FixedLayout = &[
    ("Kind", KIND),
    ("Graph_Id", Field::declared(Kind::GraphLaunch, "graph")),
    ("Agent_Id", DEVICE),
    ("Stream_Id", STREAM),
    ("Context_Id", CONTEXT),
    ("Process_Id", PID),
    ("Thread_Id", THREAD),
    ("Correlation_Id", CORRELATION),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("Duration", DURATION),
];

const COPIES: FixedLayout = &[
    ("Kind", KIND),
    ("Direction", NAME),
    ("Stream_Id", STREAM),
    ("Source_Agent_Id", Field::declared(Kind::Copy, "source_device")),
    ("Destination_Agent_Id", Field::declared(Kind::Copy, "destination_device")),
    ("Correlation_Id", CORRELATION),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("Process_Id", PID),
    ("Thread_Id", THREAD),
    ("Duration", DURATION),
    ("Bytes", Field::declared(Kind::Copy, "bytes")),
    ("Source_Memory", Field::declared(Kind::Copy, "source_memory")),
    ("Destination_Memory", Field::declared(Kind::Copy, "destination_memory")),
    ("Context_Id", CONTEXT),
    ("Graph_Id", GRAPH),
    ("Graph_Node_Id", GRAPH_NODE),
    ("Copies", Computed(|row| Value::integer(row.event.copies()))),
];

const MEMSETS: FixedLayout = &[
    ("Kind", KIND),
    ("Stream_Id", STREAM),
    ("Agent_Id", Field::declared(Kind::Memset, "destination_device")),
    ("Correlation_Id", CORRELATION),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("Process_Id", PID),
    ("Thread_Id", THREAD),
    ("Duration", DURATION),
    ("Bytes", Field::declared(Kind::Memset, "bytes")),
    ("Value", Field::declared(Kind::Memset, "value")),
    ("Memory", Field::declared(Kind::Memset, "memory")),
    ("Context_Id", CONTEXT),
    ("Graph_Id", GRAPH),
    ("Graph_Node_Id", GRAPH_NODE),
];

const CALLS: FixedLayout = &[
    ("Domain", KIND),
    ("Function", NAME),
    ("Process_Id", PID),
    ("Thread_Id", THREAD),
    ("Correlation_Id", CORRELATION),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("Duration", DURATION),
    ("Status", Field::declared(Kind::Call, "status")),
];

const RANGES: FixedLayout = &[
    ("Domain", KIND),
    ("Function", NAME),
    ("Process_Id", PID),
    ("Thread_Id", THREAD),
    ("Correlation_Id", CORRELATION),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("Duration", DURATION),
    ("Marker_Kind", Field::declared(Kind::Range, "kind")),
    ("Marker_Domain", Field::declared(Kind::Range, "domain")),
    ("Category", Field::declared(Kind::Range, "category")),
    ("Payload", Field::declared(Kind::Range, "payload")),
    ("Thread_Name", Computed(thread_name)),
    ("Category_Name", Computed(category_name)),
    ("Bytes", MESSAGE_BYTES),
    ("Payload_Fields", Computed(|row| Value::Text(row.payload_json()))),
];

fn thread_name<'a>(row: &'a Row) -> Value<'a> {
    Value::text(row.process().thread_names.get(&row.event.thread).map_or("", String::as_str))
}

fn category_name<'a>(row: &'a Row) -> Value<'a> {
    let definitions = &row.process().definitions;
    Value::Text(row.event.body.range().and_then(|range| definitions.category_name(range)))
}

const ALLOCATION_DEVICE: Field = Field::declared(Kind::Allocation, "device");
const ALLOCATION_BYTES: Field = Field::declared(Kind::Allocation, "bytes");

/// rocprofv3 gives a free no agent and no size. Our own `Bytes` column has the size.
const ALLOCATIONS: FixedLayout = &[
    ("Kind", KIND),
    ("Operation", NAME),
    ("Agent_Id", Computed(|row| unless_freed(row, ALLOCATION_DEVICE, Value::text("")))),
    ("Allocation_Size", Computed(|row| unless_freed(row, ALLOCATION_BYTES, Value::integer(0u64)))),
    ("Address", Field::declared(Kind::Allocation, "address")),
    ("Correlation_Id", CORRELATION),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("Process_Id", PID),
    ("Thread_Id", THREAD),
    ("Duration", DURATION),
    ("Bytes", ALLOCATION_BYTES),
    ("Memory", Field::declared(Kind::Allocation, "memory")),
];

fn unless_freed<'a>(row: &'a Row, field: Field, if_freed: Value<'a>) -> Value<'a> {
    match &row.event.body {
        Body::Allocation(allocation) if allocation.operation.allocates() => field.read(row),
        _ => if_freed,
    }
}

const SCRATCH: FixedLayout = &[
    ("Kind", KIND),
    ("Operation", NAME),
    ("Agent_Id", Field::declared(Kind::Scratch, "device")),
    ("Queue_Id", Field::declared(Kind::Scratch, "queue")),
    ("Thread_Id", THREAD),
    ("Alloc_Flags", Field::declared(Kind::Scratch, "flags")),
    ("Start_Timestamp", START),
    ("End_Timestamp", END),
    ("Allocation_Size", Field::declared(Kind::Scratch, "bytes")),
    ("Process_Id", PID),
    ("Duration", DURATION),
    ("Correlation_Id", CORRELATION),
    ("Context_Id", Field::declared(Kind::Scratch, "context")),
    ("Scratch_Size", Field::declared(Kind::Scratch, "bytes_per_work_item")),
];

const CONTEXTS: FixedLayout = &[
    ("Kind", KIND),
    ("Operation", NAME),
    ("Context_Id", Field::declared(Kind::Context, "context")),
    ("Agent_Id", Field::declared(Kind::Context, "device")),
    ("Process_Id", PID),
    ("Thread_Id", THREAD),
    ("Timestamp", START),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_layout_ends_with_the_declared_columns() {
        let headings = |layout: Layout| Vec::from_iter(layout.into_iter().map(|column| column.0));
        assert_eq!(
            headings(derived_layout(Kind::Memset, true))[8..].join(","),
            "Agent_Id,Context_Id,Stream_Id,Bytes,Value,Destination_Device,Memory"
        );
        assert_eq!(headings(derived_layout(Kind::Call, false))[7..], ["Duration", "Status"]);
    }
}
