//! `kineto.json`: Chrome's trace format as torch.profiler writes it, for Holistic Trace Analysis and its like.
//!
//! Those tools take one file for each rank. So a run of several ranks gets `rank_N_kineto.json` for each.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use model::{Body, Import, Layer, Memory, MemoryKind, Payload, Rank, Span};
use serde_json::{Value, json};
use timeline::{Event, Paths};

use crate::files::OutputFile;
use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

const FLUSH_BYTES: usize = 1 << 16;

pub struct Kineto<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    /// The run's rank, if it has just one. A process with no rank, such as a launcher, shares that rank's file.
    only_rank: Option<Rank>,
    /// The files by the rank in their names. `kineto.json` has none.
    files: BTreeMap<Option<u64>, RankFile>,
}

struct RankFile {
    file: OutputFile,
    unwritten: Vec<u8>,
    is_empty: bool,
}

impl<'a> Kineto<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: Destination) -> Self {
        let mut ranks = run.catalog.processes.iter().filter_map(|info| info.position.rank);
        let only_rank = ranks.next().filter(|first| ranks.all(|rank| rank.number == first.number));
        Self { run, destination, only_rank, files: BTreeMap::new() }
    }

    /// The time from which the file's times count. Readers use doubles, which would lose the nanoseconds of a large time.
    fn origin(&self) -> u64 {
        self.run.about.start.saturating_sub(1_000_000)
    }

    fn file_of(&mut self, event: &Event) -> Result<&mut RankFile> {
        let rank = self.only_rank.or(self.run.catalog.process(event).position.rank);
        let origin = self.origin();
        let number = rank.filter(|_| self.only_rank.is_none()).map(|rank| rank.number);
        match self.files.entry(number) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(place) => {
                let name = match number {
                    Some(number) => format!("rank_{number}_kineto.json"),
                    None => "kineto.json".into(),
                };
                let unwritten = header(self.run, rank, origin).into_bytes();
                Ok(place.insert(RankFile {
                    file: self.destination.create(&name)?,
                    unwritten,
                    is_empty: true,
                }))
            }
        }
    }

    /// The event's category, its name and its arguments. `None` for a kind that the format does not have.
    fn describe(&self, event: &Event) -> Option<(&'static str, String, Value)> {
        let catalog = self.run.catalog;
        let name = || catalog.name(event, self.run.style.names).into_owned();
        Some(match &event.body {
            Body::Call(call) if call.layer.main() == Layer::Runtime => {
                ("cuda_runtime", name(), json!({}))
            }
            Body::Call(_) => ("cuda_driver", name(), json!({})),
            Body::Range(range) | Body::Collective(range) => match range.payload {
                Some(Payload::Unsigned(step)) if &*range.text == Import::STEP_RANGE => {
                    ("user_annotation", format!("{}#{step}", Import::STEP_RANGE), json!({}))
                }
                _ => ("user_annotation", name(), json!({})),
            },
            Body::Kernel(kernel) => {
                let mut arguments = json!({});
                if !kernel.known_grid().contains(&None) {
                    let blocks = [0, 1, 2].map(|axis| {
                        kernel.grid[axis].div_ceil(kernel.workgroup[axis].max(1).into())
                    });
                    arguments = json!({ "grid": blocks, "block": kernel.workgroup });
                }
                if let Some(registers) = catalog.kernel(kernel).symbol.known_registers() {
                    arguments["registers per thread"] = registers.into();
                    arguments["shared memory"] = catalog.shared_bytes(kernel).into();
                }
                ("kernel", name(), arguments)
            }
            Body::GraphLaunch(_) => ("kernel", name(), json!({})),
            Body::Copy(copy) => {
                let [from, to] = [copy.source, copy.destination]
                    .map(|side| if side.device.is_some() { 'D' } else { 'H' });
                let name = format!(
                    "Memcpy {from}to{to} ({} -> {})",
                    memory_name(copy.source),
                    memory_name(copy.destination)
                );
                ("gpu_memcpy", name, transfer(copy.known_bytes(), event))
            }
            Body::Memset(memset) => (
                "gpu_memset",
                format!("Memset ({})", memory_name(memset.destination)),
                transfer(memset.known_bytes(), event),
            ),
            _ => return None,
        })
    }
}

/// The file's text up to its first event.
fn header(run: &RunContext, rank: Option<Rank>, origin: u64) -> String {
    let agents = 0..run.catalog.agents.len() as u32;
    let gpus = agents.filter_map(|agent| Some((agent, run.catalog.gpu(agent)?))).map(|(agent, gpu)| {
        json!({
            "id": agent - 1, "name": gpu.product, "totalGlobalMem": gpu.memory_bytes, "computeMajor": gpu.capability[0],
            "computeMinor": gpu.capability[1], "warpSize": gpu.wave_size, "numSms": gpu.compute_units,
        })
    });
    let rank = rank.unwrap_or(Rank { number: 0, of: 1 });
    // Holistic Trace Analysis finds the rank by searching the text, and needs the space after the colon.
    format!(
        "{{\"schemaVersion\": 1,\n\"distributedInfo\": {{\"rank\": {}, \"world_size\": {}}},\n\"deviceProperties\": {},\n\
         \"displayTimeUnit\": \"ms\", \"baseTimeNanoseconds\": {},\n\"traceEvents\": [\n",
        rank.number,
        rank.of,
        Value::from_iter(gpus),
        run.manifest.host.booted_at().saturating_add(origin),
    )
}

fn transfer(bytes: Option<u64>, event: &Event) -> Value {
    let Some(bytes) = bytes else { return json!({}) };
    json!({ "bytes": bytes, "memory bandwidth (GB/s)": bytes as f64 / event.duration().unwrap_or(0).max(1) as f64 })
}

fn memory_name(memory: Memory) -> &'static str {
    match memory.kind {
        MemoryKind::Pageable => "Pageable",
        MemoryKind::Pinned => "Pinned",
        MemoryKind::Array => "Array",
        MemoryKind::Managed => "Managed",
        _ if memory.device.is_some() => "Device",
        _ => "Host",
    }
}

impl RankFile {
    fn add(&mut self, item: &Value) -> Result<()> {
        if !std::mem::take(&mut self.is_empty) {
            self.unwritten.extend(b",\n");
        }
        serde_json::to_writer(&mut self.unwritten, item).expect("writing to memory cannot fail");
        if self.unwritten.len() < FLUSH_BYTES {
            Ok(())
        } else {
            self.file.write(&std::mem::take(&mut self.unwritten))
        }
    }
}

impl Exporter for Kineto<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        let Some((Span { start, end }, (category, name, mut arguments))) =
            event.times().zip(self.describe(event))
        else {
            return Ok(());
        };
        let mut track = [self.run.catalog.pid(event), event.thread];
        if let Some(placement) = event.placement() {
            track = [placement.device - 1, placement.stream];
            arguments["device"] = track[0].into();
            arguments["context"] = placement.context.into();
            arguments["stream"] = placement.stream.into();
        }
        if event.body.range().is_none() {
            arguments["correlation"] = event.id.into();
        }
        if let Some(source) = self.run.source_of(event) {
            arguments["source"] = source.into();
        }
        let [pid, tid] = track;
        let time = start.saturating_sub(self.origin()) as f64 / 1e3;
        let duration = (end - start) as f64 / 1e3;
        let file = self.file_of(event)?;
        file.add(&json!({
            "ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": time, "dur": duration, "args": arguments,
        }))?;
        // A viewer draws an arrow from each call to its work.
        let flow = if event.link_count > 0 {
            "s"
        } else if event.link > 0 {
            "f"
        } else {
            return Ok(());
        };
        file.add(&json!({ "ph": flow, "cat": "ac2g", "name": "ac2g", "id": event.id, "pid": pid, "tid": tid, "ts": time, "bp": "e" }))
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let ending = format!("\n],\n\"incomplete\": {}}}\n", Value::from(results.gaps));
        let finish = |RankFile { mut file, unwritten, .. }| {
            file.write(&[&unwritten, ending.as_bytes()].concat())?;
            Ok(file.finish())
        };
        self.files.into_values().map(finish).collect()
    }
}
