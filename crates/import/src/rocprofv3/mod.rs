//! What rocprofv3's three formats have in common. gputrace writes all three too, and its own files are read as well.

pub mod csv;
pub mod database;
pub mod json;

use foldhash::HashMap;
use model::{
    Body, Device, KernelSymbol, Marker, Memory, MemoryCopy, MemoryKind, Memset, Placement,
    RangeKind, Span,
};
use serde_json::Value;

use crate::process::{Api, Fields, ProcessTables};
use crate::trace::{ANY_GPU, Trace, range};

/// Work that did not finish has no times in gputrace's own files.
fn span(start: Option<u64>, end: Option<u64>) -> Span {
    start.zip(end).map_or(Span::UNTIMED, |(start, end)| Span::checked(start, end))
}

/// The body of a call or a marker in one of rocprofv3's domains. `None` for a domain that gputrace does not have.
fn host_body(tables: &mut ProcessTables, domain: &str, name: &str, span: Span) -> Option<Body> {
    if let Some(api) = Api::of_domain(domain) {
        return Some(tables.call(api, name, None));
    }
    // Not every format tells the two kinds of range apart, and the usual kind covers only its own thread.
    let kind = if span.start == span.end { RangeKind::Mark } else { RangeKind::PushPop };
    if domain.starts_with("RCCL_API") {
        Some(Body::Range(range(kind, Marker::COLLECTIVE_DOMAIN, name)))
    } else {
        domain.starts_with("MARKER_CORE").then(|| Body::Range(range(kind, "", name)))
    }
}

/// A range is tied to work by its time, and not by its correlation id.
fn correlation_of(body: &Body, id: u64) -> u64 {
    if body.range().is_some() { 0 } else { id }
}

/// AMD's name for a kernel's descriptor ends in `.kd`.
fn symbol(tables: &mut ProcessTables, name: &str, resources: &KernelSymbol) -> u32 {
    tables.symbol(name.trim_end_matches(".kd"), resources)
}

fn placement(device: u32, queue: u32, stream: Option<u32>) -> Placement {
    // Releases before ROCm 7 know only the queue.
    Placement { device, context: 0, stream: stream.unwrap_or(queue), queue, graph: None }
}

/// `direction` is like `MEMORY_COPY_HOST_TO_DEVICE`, and `agents` are the source's and the destination's.
fn copy(direction: &str, agents: [u32; 2], stream: Option<u32>, bytes: Option<u64>) -> Body {
    let side = |is_host: bool, agent: u32| match is_host {
        true => Memory { device: None, kind: MemoryKind::Unknown },
        false => Memory { device: Some(agent), kind: MemoryKind::Device },
    };
    let source = side(direction.contains("HOST_TO"), agents[0]);
    let destination = side(direction.ends_with("TO_HOST"), agents[1]);
    let device = source.device.or(destination.device).unwrap_or(ANY_GPU);
    Body::Copy(MemoryCopy {
        placement: placement(device, 0, stream),
        source,
        destination,
        bytes: bytes.unwrap_or(0),
    })
}

/// Only gputrace's own files have memsets.
fn memset(agent: u32, stream: Option<u32>, bytes: Option<u64>, value: Option<u64>) -> Body {
    Body::Memset(Memset {
        placement: placement(agent, 0, stream),
        destination: Memory { device: Some(agent), kind: MemoryKind::Device },
        bytes: bytes.unwrap_or(0),
        value: value.map_or(Memset::NO_VALUE, |value| value as u32),
    })
}

/// Describes an agent whose fields have the names that the JSON format gives them.
fn gpu(agent: &impl Fields) -> Device {
    let text = |field| agent.text(field).unwrap_or_default().to_owned();
    let target = agent.u32_or_zero("gfx_target_version");
    Device {
        uuid: agent
            .number("gpu_id")
            .filter(|&id| id != 0)
            .map(|id| format!("amd-{id}"))
            .unwrap_or_default(),
        vendor: text("vendor_name"),
        product: text("product_name"),
        architecture: text("name"),
        capability: [target / 10_000, target / 100 % 100],
        pci_domain: agent.u32_or_zero("domain"),
        pci_location: agent.u32_or_zero("location_id"),
        compute_units: agent.u32_or_zero("cu_count"),
        simds_per_unit: agent.u32_or_zero("simd_per_cu"),
        wave_size: agent.u32_or_zero("wave_front_size"),
        max_waves_per_unit: agent.u32_or_zero("max_waves_per_cu"),
        max_workgroup_size: agent.u32_or_zero("workgroup_max_size"),
        ..Device::default()
    }
}

/// Describes the agents that did work. `gpus` holds each agent under the number that records know it by.
fn describe_gpus(trace: &mut Trace, gpus: &HashMap<u32, Device>) {
    for (number, device) in trace.processes.values_mut().flat_map(|tables| &mut tables.devices) {
        *device = gpus.get(number).cloned().unwrap_or_default();
    }
}

impl Fields for Value {
    fn number(&self, field: &str) -> Option<u64> {
        self[field].as_u64()
    }

    fn text(&self, field: &str) -> Option<&str> {
        self[field].as_str()
    }
}

/// A dispatch's grid, from a row of the CSV file or of the database. An axis that is not given is 0, which means unknown.
fn grid(row: &impl Fields) -> [u64; 3] {
    ["grid_size_x", "grid_size_y", "grid_size_z"].map(|column| row.number(column).unwrap_or(0))
}

/// A dispatch's workgroup, from the same rows as [`grid`].
fn workgroup(row: &impl Fields) -> [u32; 3] {
    ["workgroup_size_x", "workgroup_size_y", "workgroup_size_z"]
        .map(|column| row.u32_or_zero(column))
}

/// The stream of a row of the CSV files or of the database, if the row names one.
fn stream(row: &impl Fields) -> Option<u32> {
    row.number("stream_id").map(|stream| stream as u32)
}
