//! `results.db`: SQLite with rocprofv3's tables and views. What is not known is NULL.

mod tables;

use std::io;

use analysis::Statistics;
use foldhash::{HashMap, HashSet};
use record::{Counter, MemoryOperation, Placement};
use rusqlite::{Connection, OptionalExtension, ToSql};
use serde_json::{Value, json};
use tables::{NODE, Table, Tables};
use timeline::{AnnotationKind, Catalog, Dispatch, Event, Graph, What};

use crate::files::OutputFile;
use crate::{Destination, Exporter, FinishedFile, Result, Run, agents, json};

/// Markers can have a new name at every step, so the table has the last word on strings.
const MAX_CACHED_BYTES: usize = 16 << 20;

pub struct Rocpd<'a> {
    run: Run<'a>,
    tables: Tables,
    file: OutputFile,
    strings: HashMap<String, i64>,
    cached_bytes: usize,
    /// By thread and name.
    tracks: HashMap<(u32, i64), i64>,
    /// By agent and name.
    counters: HashMap<(u32, &'a str), i64>,
    /// The threads, queues and streams that have their rows, by table.
    described: HashSet<(u8, u32)>,
}

impl<'a> Rocpd<'a> {
    pub fn new(run: Run<'a>, destination: &Destination) -> Result<Self> {
        let file = destination.create("results.db")?;
        let pid = run.catalog.processes.first().map_or(0, |first| first.process.pid);
        let moment = run.manifest.host.unix_time_ns;
        let guid = format!(
            "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
            moment >> 32,
            moment >> 16 & 0xffff,
            moment & 0xffff,
            pid & 0xffff,
            run.about.start & 0xffff_ffff_ffff
        );
        let suffix = format!("_{}", guid.replace('-', "_"));
        let create = || {
            let tables = Tables::create(Connection::open(file.temporary_path())?, &guid, &suffix)?;
            for (tag, value) in [("schema_version", "3"), ("uuid", &suffix), ("guid", &guid)] {
                tables.insert(Table::Metadata, &[&[&tag, &value]])?;
            }
            for gap in run.gaps {
                tables.insert(Table::Metadata, &[&[&"incomplete", gap]])?;
            }
            describe_run(&tables, run, pid).map(|()| tables)
        };
        let tables = create().map_err(|cause| file.failure(io::Error::other(cause)))?;
        let (strings, tracks, counters, described) = Default::default();
        Ok(Self { run, tables, file, strings, cached_bytes: 0, tracks, counters, described })
    }

    fn add(&mut self, event: &Event) -> rusqlite::Result<()> {
        let (catalog, pid) = (self.run.catalog, self.run.catalog.pid(event));
        let (tid, times) = ((event.thread != 0).then_some(event.thread), event.times());
        let (start, end) = (times.map(|span| span.start as i64), times.map(|span| span.end as i64));
        let event_id = self.add_event(event)?;
        let common: &[&dyn ToSql] = &[&pid, &tid, &start, &end, &event_id];
        let Placement { queue, stream, .. } = event.placement().copied().unwrap_or_default();
        let place: &[&dyn ToSql] = &[&queue, &stream];
        let (name, agent) = (catalog.name(event, self.run.style.names), |agent: Option<u32>| {
            agent.unwrap_or(Catalog::CPU_AGENT)
        });
        let action = |operation| match operation {
            MemoryOperation::Reclaim => "RECLAIM",
            _ if operation.allocates() => "ALLOC",
            _ => "FREE",
        };
        match &event.what {
            What::Marker(marker) if marker.kind == AnnotationKind::Mark => {
                self.add_instant(event, name, event_id)
            }
            What::Context(_) => self.add_instant(event, name, event_id),
            What::Call(_) | What::Marker(_) => {
                let name = self.string(name)?;
                self.tables.insert(Table::Region, &[common, &[&name]])
            }
            What::Kernel(dispatch) => {
                self.add_counters(dispatch, pid, event_id)?;
                let (kernel, region) = (
                    &dispatch.kernel,
                    self.string(dispatch.renamed.as_deref().unwrap_or_default())?,
                );
                let (scratch, shared) =
                    (catalog.kernel(dispatch).symbol.scratch_bytes, catalog.shared_bytes(dispatch));
                let ([x, y, z], [grid_x, grid_y, grid_z]) =
                    (kernel.workgroup, kernel.grid.map(|size| size as i64));
                let about: &[&dyn ToSql] = &[
                    &kernel.placement.device,
                    &(kernel.symbol + 1),
                    &dispatch.number,
                    &scratch,
                    &shared,
                    &region,
                ];
                self.tables.insert(
                    Table::Kernel,
                    &[common, place, about, &[&x, &y, &z, &grid_x, &grid_y, &grid_z]],
                )
            }
            What::Graph(Graph { launch, .. }) => self.tables.insert(
                Table::Graph,
                &[common, &[&stream, &launch.placement.device, &launch.graph]],
            ),
            What::Copy(copy, _) => {
                let (name, [from, to]) =
                    (self.string(name)?, [copy.source.device, copy.destination.device].map(agent));
                self.tables.insert(
                    Table::Copy,
                    &[common, place, &[&name, &from, &to, &(copy.bytes as i64)]],
                )
            }
            What::Fill(fill) => self.tables.insert(
                Table::Fill,
                &[
                    common,
                    place,
                    &[&agent(fill.destination.device), &(fill.bytes as i64), &fill.value],
                ],
            ),
            What::Allocation(change) => {
                let (address, bytes) = (change.address as i64, change.bytes as i64);
                self.tables.insert(
                    Table::Allocation,
                    &[
                        common,
                        &[
                            &agent(change.memory.device),
                            &action(change.operation),
                            &if matches!(
                                change.operation,
                                MemoryOperation::AllocateVirtual | MemoryOperation::FreeVirtual
                            ) {
                                "VIRTUAL"
                            } else {
                                "REAL"
                            },
                            &address,
                            &bytes,
                        ],
                    ],
                )
            }
            What::Scratch(change) => self.tables.insert(
                Table::Allocation,
                &[
                    common,
                    &[
                        &change.device,
                        &action(change.operation),
                        &"SCRATCH",
                        &None::<i64>,
                        &change.bytes.map(|bytes| bytes as i64),
                    ],
                ],
            ),
        }
        .map(drop)
    }

    /// Also adds the thread, queue and stream, the first time.
    fn add_event(&mut self, event: &Event) -> rusqlite::Result<i64> {
        let info = &self.run.catalog.processes[event.process as usize];
        let (pid, tid) = (info.process.pid, event.thread);
        if tid != 0 && self.described.insert((Table::Thread as u8, tid)) {
            self.tables.insert(
                Table::Thread,
                &[&[&tid, &info.process.parent_pid, &pid, &tid, &info.thread_names.get(&tid)]],
            )?;
        }
        let places = event
            .placement()
            .map(|at| [(Table::Queue, "Queue", at.queue), (Table::Stream, "Stream", at.stream)]);
        for (table, noun, id) in places.into_iter().flatten() {
            if self.described.insert((table as u8, id)) {
                let name = if id == 0 { format!("Default {noun}") } else { format!("{noun} {id}") };
                self.tables.insert(table, &[&[&id, &pid, &name]])?;
            }
        }
        let (parent, extra) = match (&event.what, event.placement().and_then(|at| at.graph)) {
            (What::Call(call), _) => (
                call.ancestor,
                call.status.filter(|&status| status != 0).map(|status| json!({ "status": status })),
            ),
            (What::Marker(marker), _) => {
                (0, Some(marker_extdata(marker, self.run.catalog.definitions(event))))
            }
            (_, node) => (
                0,
                node.map(|node| json!({ "graph_exec_id": node.graph, "graph_node_id": node.node })),
            ),
        };
        let (category, extra) =
            (self.string(self.run.catalog.kind(event))?, extra.as_ref().map(Value::to_string));
        self.tables.insert(
            Table::Event,
            &[&[&category, &event.id, &parent, &0, &extra.as_deref().unwrap_or("{}")]],
        )
    }

    fn add_instant(&mut self, event: &Event, name: &str, event_id: i64) -> rusqlite::Result<i64> {
        let key = (event.thread, self.string(name)?);
        let track = match self.tracks.get(&key) {
            Some(&track) => track,
            None => self
                .tables
                .insert(Table::Track, &[&[&self.run.catalog.pid(event), &key.0, &key.1]])?,
        };
        self.tracks.insert(key, track);
        self.tables.insert(Table::Sample, &[&[&track, &(event.span.start as i64), &event_id]])
    }

    fn add_counters(
        &mut self,
        dispatch: &Dispatch,
        pid: u32,
        event_id: i64,
    ) -> rusqlite::Result<()> {
        let agent = dispatch.kernel.placement.device;
        for (Counter { name, description, unit, formula, .. }, value) in
            self.run.counters.values(dispatch)
        {
            let expression = Some(formula).filter(|formula| *formula != name);
            let id = match self.counters.get(&(agent, name.as_str())) {
                Some(&id) => id,
                None => self.tables.insert(
                    Table::Counter,
                    &[&[
                        &pid,
                        &agent,
                        &"GPU",
                        name,
                        name,
                        description,
                        unit,
                        &"ABS",
                        &expression,
                        &false,
                        &expression.is_some(),
                    ]],
                )?,
            };
            self.counters.insert((agent, name), id);
            self.tables.insert(Table::CounterValue, &[&[&event_id, &id, &value]])?;
        }
        Ok(())
    }

    fn string(&mut self, text: &str) -> rusqlite::Result<i64> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let mut find =
            self.tables.database.prepare_cached("SELECT id FROM rocpd_string WHERE string = ?")?;
        let known = find.query_row([text], |row| row.get(0)).optional()?;
        let id = known.map_or_else(|| self.tables.insert(Table::String, &[&[&text]]), Ok)?;
        self.cached_bytes += text.len() + size_of::<(String, i64)>();
        if self.cached_bytes > MAX_CACHED_BYTES {
            (self.strings, self.tracks, self.cached_bytes) = Default::default();
        }
        self.strings.insert(text.to_owned(), id);
        Ok(id)
    }
}

/// What every process shares is entered under the first one's `pid`.
fn describe_run(tables: &Tables, run: Run, pid: u32) -> rusqlite::Result<()> {
    let host = &run.manifest.host.name;
    tables.insert(Table::Node, &[&[&NODE, &0, host, &"Linux", host]])?;
    for info in &run.catalog.processes {
        let (process, start, end) =
            (&info.process, info.process.time as i64, info.last_time as i64);
        let environment = Value::from_iter(process.environment.iter().cloned()).to_string();
        tables.insert(
            Table::Process,
            &[&[
                &process.pid,
                &process.parent_pid,
                &process.pid,
                &start,
                &end,
                &start,
                &end,
                &process.command.join(" "),
                &environment,
            ]],
        )?;
    }
    for (id, agent) in (0u32..).zip(&run.catalog.agents) {
        let ((kind, index), [name, vendor, product, model]) =
            (agents::by_type(id), agents::names(agent));
        tables.insert(
            Table::Agent,
            &[&[
                &id,
                &pid,
                &kind,
                &id,
                &id,
                &index,
                &name,
                &vendor,
                &product,
                &model,
                &json::agent(id, agent).to_string(),
            ]],
        )?;
    }
    for (id, kernel) in (1u32..).zip(&run.catalog.kernels) {
        let (symbol, names) = (&kernel.symbol, &kernel.names);
        tables.insert(
            Table::KernelSymbol,
            &[
                &[
                    &id,
                    &pid,
                    &names.mangled,
                    &names.styled(run.style.names),
                    &symbol.static_shared_bytes,
                    &symbol.scratch_bytes,
                ],
                &[
                    &symbol.scalar_registers,
                    &symbol.vector_registers,
                    &symbol.accumulator_registers,
                ],
                &[&json::kernel_symbol(id, kernel, run.style.names).to_string()],
            ],
        )?;
    }
    Ok(())
}

impl Exporter for Rocpd<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        self.add(event).map_err(|cause| self.file.failure(io::Error::other(cause)))
    }

    fn finish(self: Box<Self>, _: Option<&Statistics>) -> Result<Vec<FinishedFile>> {
        let Self { tables: Tables { database, .. }, file, .. } = *self;
        let written = database.execute_batch(concat!(include_str!("views.sql"), "COMMIT"));
        (written.and_then(|()| database.close().map_err(|(_, cause)| cause)))
            .map_err(|cause| file.failure(io::Error::other(cause)))?;
        Ok(vec![file.finish()])
    }
}

fn marker_extdata(marker: &timeline::Annotation, definitions: &timeline::Definitions) -> Value {
    let mut extdata =
        json!({ "message": marker.text, "domain": marker.domain, "unfinished": marker.unfinished });
    let fields = definitions.fields(marker);
    for (key, value) in [
        ("category_name", definitions.category_name(marker).map(Value::from)),
        ("bytes", fields.message_bytes.map(Value::from)),
        ("payload_fields", crate::payloads::object(&fields)),
    ] {
        if let Some(value) = value {
            extdata[key] = value;
        }
    }
    extdata
}
