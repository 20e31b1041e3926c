//! Writing a trace that has been read as a sealed capture.

use std::hash::BuildHasher;
use std::path::Path;

use capture::{Capture, Outcome, ProcessReader, ProcessWriter, Run};
use foldhash::HashMap;
use model::{
    Body, Device, Domain, GraphNode, Import, Library, Metadata, Placement, Process, Record,
    Request, Span,
};
use timeline::Sorter;

use crate::error::Result;
use crate::host_stacks;
use crate::process::ProcessTables;
use crate::trace::{ProcessRecord, Trace};

const BATCH_RECORDS: usize = 4096;

pub fn write(trace: Trace, destination: &Path) -> Result<Capture> {
    let request = request_of(&trace);
    let Trace { mut host, mut processes, mut records, complaints, .. } = trace;
    let span = trace.span.unwrap_or_default();
    host_stacks::add_stacks(trace.host_events, &mut processes, &mut records)?;

    let first = processes.values().next().map(|tables| tables.identity.clone()).unwrap_or_default();
    let position = first.position();
    if host.name.is_empty() {
        // Ranks may be on different hosts, so their GPUs must not be taken for the same ones.
        host.boot_id = position.label();
    }
    let mut capture = Capture::create(destination.to_owned(), first.command, host)?;
    capture.manifest.position = position;
    let index = capture.begin_run(Run {
        request,
        output: serde_json::json!({ "summary": true, "step_range": trace.has_step_ranges.then_some(Import::STEP_RANGE) }),
        start: span.start,
        end: span.end,
        outcome: Some(Outcome::Exited(0)),
        ..Run::default()
    })?;
    for (&key, tables) in &processes {
        let identity = Process {
            host: capture.manifest.host.name.clone(),
            command: model::redact_secrets(tables.identity.command.clone()),
            time: span.start,
            ..tables.identity.clone()
        };
        let writer = ProcessWriter::create(&capture.run_path(index), identity)?;
        let mut metadata =
            metadata_of(tables, &trace.about, span).chain(complaints.iter().cloned());
        metadata.try_for_each(|entry| writer.metadata(&entry))?;
        write_records(key, tables, &mut records, &writer)?;
    }
    for reader in ProcessReader::of_running(&capture.run_path(index))? {
        // A file that cannot be compressed stays as it is, and is sealed all the same.
        let seal = reader.seal(|_| {})?;
        capture.manifest.runs[index].seals.insert(reader.name(), seal);
    }
    capture.save()?;
    Ok(capture)
}

/// What gputrace would have been asked, had it recorded the same.
fn request_of(trace: &Trace) -> Request {
    let all_tables = || trace.processes.values();
    let symbols = Vec::from_iter(all_tables().flat_map(ProcessTables::symbols));
    let imported = Import {
        lacks_registers: symbols.iter().any(|symbol| symbol.known_registers().is_none()),
        lacks_calls: !trace.domains.contains(&Domain::RuntimeApi)
            && !trace.domains.contains(&Domain::DriverApi),
        lacks_python: !all_tables().any(|tables| tables.stacks.has_python()),
        ..trace.about.clone()
    };
    Request {
        domains: trace.domains.clone(),
        whole_graphs: trace.has_whole_graphs,
        stacks: all_tables().any(|tables| tables.stacks.has_frames()),
        pytorch: all_tables().any(|tables| tables.stacks.has_operators()),
        imported: Some(imported),
        ..Request::default()
    }
}

fn metadata_of(
    tables: &ProcessTables,
    about: &Import,
    span: Span,
) -> impl Iterator<Item = Metadata> {
    let library = Library {
        name: about.tool.clone(),
        version: String::new(),
        path: String::new(),
        driver_version: String::new(),
        lacks: Vec::new(),
    };
    let devices =
        tables.devices.iter().map(|(&ordinal, device)| Device { ordinal, ..device.clone() });
    [Metadata::Library(library)]
        .into_iter()
        .chain(devices.map(Metadata::Device))
        .chain(tables.functions.iter().cloned().map(Metadata::Function))
        .chain(tables.symbols().into_iter().map(Metadata::KernelSymbol))
        .chain(tables.stacks.entries().map(Metadata::Stacks))
        .chain(tables.metadata.iter().cloned())
        .chain([Metadata::Finished { time: span.end }])
}

/// Takes one process's records from the front of `sorted`.
fn write_records(
    process: u32,
    tables: &ProcessTables,
    sorted: &mut Sorter<ProcessRecord>,
    writer: &ProcessWriter,
) -> Result<()> {
    let launches_a_graph = |record: &Record| matches!(record.body, Body::Call(call) if tables.functions[call.function as usize].name.contains("GraphLaunch"));
    let mut graphs = GraphNumbers::default();
    let mut records = Vec::new();
    let mut ranges = Vec::new();
    while let Some(ProcessRecord { record, .. }) = sorted.pop_if(|(own, ..)| own == process)? {
        let correlation = record.correlation;
        let is_graph_launch = correlation != 0 && launches_a_graph(&record);
        if record.body.range().is_some() { &mut ranges } else { &mut records }.push(record);
        if is_graph_launch {
            let first_node = records.len();
            while let Some(node) =
                sorted.pop_if(|(own, id, ..)| (own, id) == (process, correlation))?
            {
                records.push(node.record);
            }
            graphs.mark_as_nodes(&mut records[first_node..]);
        }
        if records.len() >= BATCH_RECORDS {
            writer.records(&std::mem::take(&mut records))?;
        }
        if ranges.len() >= BATCH_RECORDS {
            writer.markers(&std::mem::take(&mut ranges))?;
        }
    }
    writer.records(&records)?;
    Ok(writer.markers(&ranges)?)
}

/// Most formats do not say which graph a kernel is from. Its kernels would then pass for many separate launches, and
/// the advice would be to use a graph. So launches that run the same kernels are taken to be of one graph.
#[derive(Default)]
struct GraphNumbers(HashMap<u64, u32>);

impl GraphNumbers {
    /// Gives a graph and a node to each piece of work that lacks them. `work` is all that one launch ran.
    fn mark_as_nodes(&mut self, work: &mut [Record]) {
        // A sum does not depend on the order in which parallel branches ran.
        let kernels = work
            .iter()
            .filter_map(|record| if let Body::Kernel(it) = record.body { Some(it) } else { None });
        let fingerprint = kernels
            .map(|kernel| self.0.hasher().hash_one(kernel.symbol))
            .fold(0, u64::wrapping_add);
        let next_number = self.0.len() as u32 + 1;
        let graph = *self.0.entry(fingerprint).or_insert(next_number);
        for (index, placement) in (0..).zip(work.iter_mut().filter_map(placement_of)) {
            placement.graph.get_or_insert(GraphNode {
                graph,
                node: u64::from(graph) << 32 | index,
                order: 0,
            });
        }
    }
}

fn placement_of(record: &mut Record) -> Option<&mut Placement> {
    match &mut record.body {
        Body::Kernel(kernel) => Some(&mut kernel.placement),
        Body::Copy(copy) => Some(&mut copy.placement),
        Body::Memset(memset) => Some(&mut memset.placement),
        _ => None,
    }
}
