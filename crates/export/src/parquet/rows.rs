//! An event's columns.

use timeline::{Event, What};

use super::columns::Cell::{self, Flag, Integer, Text};
use crate::Run;
use crate::csv::memory_name;

pub type Row<'a> = Vec<(&'static str, Cell<'a>)>;

fn number(value: impl Into<u64>) -> Cell<'static> {
    Integer(Some(value.into()))
}

fn text(value: &str) -> Cell<'_> {
    Text(Some(value))
}

/// Adds them to `row`, and returns the name of its table. `None` for what has no table.
pub fn describe<'a>(
    run: Run<'a>,
    event: &'a Event,
    range: Option<&'a str>,
    row: &mut Row<'a>,
) -> Option<&'static str> {
    let (catalog, booted_at) = (run.catalog, timeline::booted_at(&run.manifest.host));
    let info = &catalog.processes[event.process as usize];
    row.extend([
        ("host", text(&info.process.host)),
        ("pid", number(info.process.pid)),
        ("thread", Integer((event.thread != 0).then_some(event.thread.into()))),
        ("correlation_id", number(event.id)),
        ("name", text(catalog.name(event, run.style.names))),
        ("range_path", Text(range)),
        ("start_ns", Integer(event.times().map(|span| span.start.saturating_add(booted_at)))),
        ("duration_ns", Integer(event.duration())),
    ]);
    let gpu = |agent: Option<u32>| {
        ("gpu", Text(agent.and_then(|agent| Some(catalog.gpu(agent)?.uuid.as_str()))))
    };
    if let Some(at) = event.placement() {
        let graph = Integer(at.graph.map(|node| node.graph.into()));
        row.extend([gpu(Some(at.device)), ("stream", number(at.stream)), ("graph", graph)]);
    }
    Some(match &event.what {
        What::Kernel(dispatch) => {
            let (kernel, about) = (&dispatch.kernel, catalog.kernel(dispatch));
            row.extend([
                ("dispatch_id", number(dispatch.number)),
                ("mangled_name", text(&about.names.mangled)),
            ]);
            row.extend(["grid_x", "grid_y", "grid_z"].into_iter().zip(kernel.grid.map(number)));
            row.extend(
                ["workgroup_x", "workgroup_y", "workgroup_z"]
                    .into_iter()
                    .zip(kernel.workgroup.map(number)),
            );
            row.extend([
                ("registers", number(about.symbol.vector_registers)),
                ("shared_bytes", number(catalog.shared_bytes(dispatch))),
                ("scratch_bytes", Integer(about.symbol.scratch_bytes.map(u64::from))),
                ("is_communication", Flag(about.communicates)),
                ("is_serialised", Flag(run.about.request.counters.is_some())),
            ]);
            "kernels"
        }
        What::Graph(_) => "graph_launches",
        What::Copy(copy, _) => {
            let [source, destination] =
                [copy.source, copy.destination].map(|side| text(memory_name(side.kind)));
            row.extend([
                ("bytes", number(copy.bytes)),
                ("source_memory", source),
                ("destination_memory", destination),
            ]);
            "copies"
        }
        What::Fill(fill) => {
            row.push(("bytes", number(fill.bytes)));
            "memsets"
        }
        What::Call(call) => {
            row.extend([
                ("domain", text(catalog.kind(event))),
                ("status", Integer(call.status.map(u64::from))),
            ]);
            "calls"
        }
        What::Marker(marker) => {
            row.extend([("domain", text(&marker.domain)), ("kind", text(marker.kind.name()))]);
            row.push(("bytes", Integer(info.definitions.fields(marker).message_bytes)));
            "markers"
        }
        What::Allocation(change) => {
            let memory = text(memory_name(change.memory.kind));
            row.extend([
                gpu(change.memory.device),
                ("address", number(change.address)),
                ("bytes", number(change.bytes)),
                ("memory", memory),
            ]);
            "allocations"
        }
        What::Scratch(change) => {
            row.extend([gpu(Some(change.device)), ("bytes", Integer(change.bytes))]);
            "scratch"
        }
        What::Context(_) => return None,
    })
}
