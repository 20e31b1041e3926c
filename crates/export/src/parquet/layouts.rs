//! The tables and their columns.
//!
//! The layouts that a release has fixed are listed here. A new column goes at the end of its list. Any other kind's
//! table is derived from its declaration.

use model::{Kind, Value};
use timeline::Event;

use crate::row::Field::{self, Computed};
use crate::row::*;

/// A column's name, and where its cells come from.
pub type NamedField = (&'static str, Field);

/// The name of the table that holds a kind. Contexts have none.
pub fn table_name(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Kernel => "kernels",
        Kind::GraphLaunch => "graph_launches",
        Kind::Copy => "copies",
        Kind::Memset => "memsets",
        Kind::Call => "calls",
        Kind::Range | Kind::Collective => "markers",
        Kind::Allocation => "allocations",
        Kind::Scratch => "scratch",
        Kind::Context => return None,
        kind => kind.declaration().name,
    })
}

/// The columns of the table that holds events of this one's kind, after `run` and `rank`.
pub fn layout_for(event: &Event) -> Vec<NamedField> {
    let mut layout = Vec::from(OF_ANY_EVENT);
    if event.placement().is_some() {
        layout.extend_from_slice(OF_GPU_WORK);
    }
    let own = match event.body.kind() {
        Kind::Kernel => KERNELS,
        Kind::GraphLaunch => &[],
        Kind::Copy => COPIES,
        Kind::Memset => MEMSETS,
        Kind::Call => CALLS,
        Kind::Range | Kind::Collective => MARKERS,
        Kind::Allocation => ALLOCATIONS,
        Kind::Scratch => SCRATCH,
        kind => {
            let columns = kind.declaration().columns.iter();
            layout.extend(columns.map(|column| (column.name, Field::Declared(column))));
            return layout;
        }
    };
    layout.extend_from_slice(own);
    layout
}

/// These columns follow the others, in a run that has stacks.
pub const OF_STACKS: [NamedField; 2] =
    [("source", SOURCE), ("stack", Computed(|row| Value::Text(row.stack)))];

/// A declared column under its own name.
const fn declared(kind: Kind, name: &'static str) -> NamedField {
    (name, Field::declared(kind, name))
}

const OF_ANY_EVENT: &[NamedField] = &[
    ("host", Computed(|row| Value::text(&row.process().process.host))),
    ("pid", PID),
    ("thread", THREAD),
    ("correlation_id", CORRELATION),
    ("name", NAME),
    ("range_path", Computed(|row| Value::Text(row.range_path))),
    ("start_ns", Computed(unix_start)),
    ("duration_ns", DURATION),
];

/// An event's start. It is on the wall clock, so that tables from different hosts can be queried together.
fn unix_start<'a>(row: &'a Row) -> Value<'a> {
    let booted_at = row.run.manifest.host.booted_at();
    optional(row.event.times().map(|span| span.start.saturating_add(booted_at)))
}

const OF_GPU_WORK: &[NamedField] = &[("gpu", DEVICE), ("stream", STREAM), ("graph", GRAPH)];

const KERNELS: &[NamedField] = &[
    ("dispatch_id", DISPATCH),
    ("mangled_name", Computed(|row| Value::Text(row.kernel().map(|it| &*it.names.mangled)))),
    declared(Kind::Kernel, "grid_x"),
    declared(Kind::Kernel, "grid_y"),
    declared(Kind::Kernel, "grid_z"),
    declared(Kind::Kernel, "workgroup_x"),
    declared(Kind::Kernel, "workgroup_y"),
    declared(Kind::Kernel, "workgroup_z"),
    ("registers", REGISTERS),
    ("shared_bytes", Computed(shared_bytes)),
    ("scratch_bytes", SCRATCH_BYTES),
    (
        "is_communication",
        Computed(|row| Value::Flag(row.kernel().is_some_and(|it| it.communicates))),
    ),
    ("is_serialised", SERIALISED),
];

fn shared_bytes<'a>(row: &'a Row) -> Value<'a> {
    optional(row.event.kernel().map(|kernel| row.run.catalog.shared_bytes(kernel)))
}

const COPIES: &[NamedField] = &[
    declared(Kind::Copy, "bytes"),
    declared(Kind::Copy, "source_memory"),
    declared(Kind::Copy, "destination_memory"),
];

const MEMSETS: &[NamedField] = &[declared(Kind::Memset, "bytes")];

const CALLS: &[NamedField] = &[("domain", KIND), declared(Kind::Call, "status")];

const MARKERS: &[NamedField] =
    &[declared(Kind::Range, "domain"), declared(Kind::Range, "kind"), ("bytes", MESSAGE_BYTES)];

const ALLOCATIONS: &[NamedField] = &[
    ("gpu", Field::declared(Kind::Allocation, "device")),
    declared(Kind::Allocation, "address"),
    declared(Kind::Allocation, "bytes"),
    declared(Kind::Allocation, "memory"),
];

const SCRATCH: &[NamedField] =
    &[("gpu", Field::declared(Kind::Scratch, "device")), declared(Kind::Scratch, "bytes")];
