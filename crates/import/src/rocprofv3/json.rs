//! rocprofv3's `results.json`. It is read twice, since the names that its records refer to may come after them.

use std::path::Path;

use foldhash::HashMap;
use model::{Body, Device, GraphLaunch, Kernel, KernelSymbol, Record};
use serde::Deserialize;
use serde::de::{Error as _, MapAccess};
use serde_json::Value;

use crate::error::Result;
use crate::json::{self, ItemResult, Members, ObjectReader};
use crate::process::Fields;
use crate::trace::Trace;

const ROOT: &str = "rocprofiler-sdk-tool";

pub fn read(path: &Path, trace: &mut Trace) -> Result<()> {
    let mut names = Names::default();
    json::read_file(path, &mut names)?;
    names.markers.sort_unstable();
    json::read_file(path, &mut Records { trace, names: &names, is_in_lists: false })?;

    super::describe_gpus(trace, &names.gpus);
    let metadata = names.metadata;
    let texts = |list: &Value| {
        Vec::from_iter(
            list.as_array().into_iter().flatten().flat_map(Value::as_str).map(String::from),
        )
    };
    trace.host.name = metadata["node"].text("hostname").unwrap_or_default().into();
    for tables in trace.processes.values_mut() {
        tables.identity.command = texts(&metadata["command"]);
    }
    texts(&metadata["incomplete"]).iter().for_each(|reason| trace.mark_incomplete(reason));
    Ok(())
}

/// What the first reading collects: the run's metadata, and all that records refer to by number.
#[derive(Default)]
struct Names {
    metadata: Value,
    gpus: HashMap<u32, Device>,
    /// The names of each kind and its operations, indexed by a record's `kind`.
    kinds: Vec<KindNames>,
    /// The kernel symbols, each with its name, by kernel id.
    symbols: HashMap<u64, KernelSymbol>,
    /// The correlation id of each marker, with the index of its text. Most markers repeat a few texts.
    markers: Vec<(u64, u32)>,
    marker_texts: Vec<String>,
    text_indices: HashMap<String, u32>,
}

#[derive(Deserialize)]
struct KindNames {
    kind: String,
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct MarkerText {
    key: u64,
    value: String,
}

impl ObjectReader for Names {
    fn member<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        object: &mut A,
    ) -> std::result::Result<(), A::Error> {
        match key {
            ROOT => object.next_value_seed(Members(self)),
            "strings" => object.next_value_seed(Members(&mut Strings(self))),
            "metadata" if !self.metadata.is_null() => {
                Err(A::Error::custom("it holds several runs"))
            }
            "metadata" => object.next_value().map(|metadata| self.metadata = metadata),
            "agents" => json::each_item(object, |agent: Value| {
                self.gpus.insert(agent["id"].u32_or_zero("handle"), super::gpu(&agent));
                Ok(())
            }),
            "kernel_symbols" => json::each_item(object, |symbol: Value| {
                let resources = KernelSymbol {
                    mangled_name: symbol.required_text("kernel_name")?.into(),
                    vector_registers: symbol.u32_or_zero("arch_vgpr_count"),
                    accumulator_registers: symbol.u32_or_zero("accum_vgpr_count"),
                    scalar_registers: symbol.u32_or_zero("sgpr_count"),
                    static_shared_bytes: symbol.u32_or_zero("group_segment_size"),
                    scratch_bytes: symbol.number("private_segment_size").map(|bytes| bytes as u32),
                    ..KernelSymbol::default()
                };
                self.symbols.insert(symbol.required("kernel_id")?, resources);
                Ok(())
            }),
            _ => json::skip(object),
        }
    }
}

struct Strings<'a>(&'a mut Names);

impl ObjectReader for Strings<'_> {
    fn member<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        object: &mut A,
    ) -> std::result::Result<(), A::Error> {
        let Names { kinds, markers, marker_texts, text_indices, .. } = self.0;
        match key {
            "buffer_records" => object.next_value().map(|names| *kinds = names),
            "marker_api" => json::each_item(object, |MarkerText { key, value }| {
                let index = *text_indices.entry(value).or_insert_with_key(|text| {
                    marker_texts.push(text.clone());
                    marker_texts.len() as u32 - 1
                });
                markers.push((key, index));
                Ok(())
            }),
            _ => json::skip(object),
        }
    }
}

/// The second reading, which adds the records to the trace.
struct Records<'a> {
    trace: &'a mut Trace,
    names: &'a Names,
    /// Whether the reader is inside `buffer_records`, each of whose members is a list of records.
    is_in_lists: bool,
}

impl ObjectReader for Records<'_> {
    fn member<'de, A: MapAccess<'de>>(
        &mut self,
        key: &str,
        object: &mut A,
    ) -> std::result::Result<(), A::Error> {
        let has_wanted_records = ["kernel_dispatch", "memory_copy", "memory_set", "graph_launch"]
            .contains(&key)
            || key.ends_with("_api");
        match key {
            _ if self.is_in_lists && has_wanted_records => {
                json::each_item(object, |record| self.add(record))
            }
            ROOT => object.next_value_seed(Members(self)),
            "buffer_records" => object.next_value_seed(Members(&mut Records {
                trace: self.trace,
                names: self.names,
                is_in_lists: true,
            })),
            _ => json::skip(object),
        }
    }
}

/// The fields of every kind of record that is read.
#[derive(Deserialize)]
struct AnyRecord {
    kind: usize,
    operation: usize,
    process_id: Option<u32>,
    thread_id: u32,
    correlation_id: Correlation,
    start_timestamp: Option<u64>,
    end_timestamp: Option<u64>,
    stream_id: Option<Handle>,
    dispatch_info: Option<Dispatch>,
    agent_id: Option<Handle>,
    src_agent_id: Option<Handle>,
    dst_agent_id: Option<Handle>,
    bytes: Option<u64>,
    value: Option<u64>,
    graph_exec_id: Option<u32>,
}

#[derive(Deserialize)]
struct Correlation {
    internal: u64,
}

#[derive(Clone, Copy, Deserialize)]
struct Handle {
    handle: u64,
}

fn number(handle: Option<Handle>) -> Option<u32> {
    handle.map(|it| it.handle as u32)
}

#[derive(Deserialize)]
struct Dispatch {
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: u64,
    group_segment_size: Option<u32>,
    workgroup_size: Axes<u32>,
    grid_size: Axes<u64>,
}

#[derive(Deserialize)]
struct Axes<T> {
    x: Option<T>,
    y: Option<T>,
    z: Option<T>,
}

impl<T: Copy + Default> Axes<T> {
    fn sizes(&self) -> [T; 3] {
        [self.x, self.y, self.z].map(Option::unwrap_or_default)
    }
}

impl Records<'_> {
    fn add(&mut self, record: AnyRecord) -> ItemResult {
        let names = self.names;
        let pid = record.process_id.unwrap_or_else(|| names.metadata.u32_or_zero("pid"));
        let tables = self.trace.process(pid);
        let kind = names.kinds.get(record.kind).ok_or("a record's `kind` has no name")?;
        let operation =
            || kind.operations.get(record.operation).ok_or("a record's `operation` has no name");
        let span = super::span(record.start_timestamp, record.end_timestamp);
        let id = record.correlation_id.internal;
        let stream = number(record.stream_id);
        let agent = number(record.agent_id).unwrap_or(0);
        let body = match kind.kind.as_str() {
            "KERNEL_DISPATCH" => {
                let dispatch =
                    record.dispatch_info.as_ref().ok_or("a dispatch has no `dispatch_info`")?;
                let resources = names
                    .symbols
                    .get(&dispatch.kernel_id)
                    .ok_or("a dispatch's kernel has no symbol")?;
                let shared_bytes = dispatch.group_segment_size.unwrap_or(0);
                Body::Kernel(Kernel {
                    placement: super::placement(
                        dispatch.agent_id.handle as u32,
                        dispatch.queue_id.handle as u32,
                        stream,
                    ),
                    symbol: super::symbol(tables, &resources.mangled_name, resources),
                    grid: dispatch.grid_size.sizes(),
                    workgroup: dispatch.workgroup_size.sizes(),
                    dynamic_shared_bytes: shared_bytes
                        .saturating_sub(resources.static_shared_bytes),
                })
            }
            "MEMORY_COPY" => {
                let agents = [record.src_agent_id, record.dst_agent_id]
                    .map(|side| number(side).unwrap_or(0));
                super::copy(operation()?, agents, stream, record.bytes)
            }
            "MEMORY_SET" => super::memset(agent, stream, record.bytes, record.value),
            "GRAPH_LAUNCH" => {
                let graph = record.graph_exec_id.unwrap_or(0);
                Body::GraphLaunch(GraphLaunch {
                    placement: super::placement(agent, 0, stream),
                    graph,
                })
            }
            domain => {
                let marker = names.markers.binary_search_by_key(&id, |&(id, _)| id).ok();
                let text = marker.map(|index| &names.marker_texts[names.markers[index].1 as usize]);
                let name = text.map_or_else(operation, Ok)?;
                let Some(body) = super::host_body(tables, domain, name, span) else {
                    return Ok(());
                };
                body
            }
        };
        self.trace
            .add(pid, Record::new(span, record.thread_id, super::correlation_of(&body, id), body));
        Ok(())
    }
}
