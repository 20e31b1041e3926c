//! The rows that each event adds.

use foldhash::{HashMap, HashSet};
use model::{Body, Counter, MemoryOperation, Placement, Range, RangeKind, Scalar};
use rusqlite::{OptionalExtension, Result};
use serde_json::{Value, json};
use timeline::{Catalog, Definitions, Event};

use super::tables::{Cells, Table, Tables};
use crate::names::kind_name;
use crate::{RunContext, payloads};

/// Markers can have a new name at every step, so the cache of strings is emptied when it reaches this size.
const MAX_CACHED_BYTES: usize = 16 << 20;

pub struct EventRows<'a> {
    run: &'a RunContext<'a>,
    pub tables: Tables,
    string_ids: HashMap<String, i64>,
    cached_bytes: usize,
    /// The ids of the rows in `rocpd_track`, by thread and the id of the name.
    track_ids: HashMap<(u32, i64), i64>,
    /// The ids of the rows in `rocpd_info_pmc`, by agent and counter name.
    counter_ids: HashMap<(u32, &'a str), i64>,
    /// The threads, queues and streams that already have their rows, each with its table.
    described: HashSet<(u8, u32)>,
}

impl<'a> EventRows<'a> {
    pub fn new(run: &'a RunContext<'a>, tables: Tables) -> Self {
        Self {
            run,
            tables,
            string_ids: HashMap::default(),
            cached_bytes: 0,
            track_ids: HashMap::default(),
            counter_ids: HashMap::default(),
            described: HashSet::default(),
        }
    }

    pub fn add(&mut self, event: &Event) -> Result<()> {
        self.describe_thread_and_stream(event)?;
        let event_id = self.add_to_events(event)?;
        let catalog = self.run.catalog;
        let name = &*catalog.name(event, self.run.style.names);
        let thread = thread_of(event);
        let start = event.times().map(|span| span.start as i64);
        let end = event.times().map(|span| span.end as i64);
        let common: Cells = &[&catalog.pid(event), &thread, &start, &end, &event_id];
        let Placement { device, queue, stream, .. } =
            event.placement().copied().unwrap_or_default();
        let place: Cells = &[&queue, &stream];
        let agent = |device: Option<u32>| device.unwrap_or(Catalog::CPU_AGENT);
        let is_mark = event.body.range().is_some_and(|range| range.kind == RangeKind::Mark);

        match &event.body {
            body if is_mark || matches!(body, Body::Context(_)) => {
                self.add_instant(event, name, event_id)
            }
            Body::Kernel(kernel) => {
                self.add_counters(event, device, event_id)?;
                let region = self.string_id(event.new_name().map_or("", |name| name))?;
                let ids: Cells = &[&device, &(kernel.symbol + 1), &event.dispatch];
                let scratch_bytes = catalog.kernel(kernel).symbol.scratch_bytes;
                let memory: Cells = &[&scratch_bytes, &catalog.shared_bytes(kernel)];
                let [x, y, z] = kernel.known_workgroup().map(signed);
                let [grid_x, grid_y, grid_z] = kernel.known_grid().map(signed);
                let shape: Cells = &[&x, &y, &z, &grid_x, &grid_y, &grid_z];
                self.tables.insert(Table::Kernel, &[common, place, ids, memory, &[&region], shape])
            }
            Body::GraphLaunch(launch) => {
                self.tables.insert(Table::Graph, &[common, &[&stream, &device, &launch.graph]])
            }
            Body::Copy(copy) => {
                let name = self.string_id(name)?;
                let sides: Cells = &[&agent(copy.source.device), &agent(copy.destination.device)];
                let bytes = signed(copy.known_bytes());
                self.tables.insert(Table::Copy, &[common, place, &[&name], sides, &[&bytes]])
            }
            Body::Memset(memset) => {
                let own: Cells = &[
                    &agent(memset.destination.device),
                    &signed(memset.known_bytes()),
                    &signed(memset.known_value()),
                ];
                self.tables.insert(Table::Memset, &[common, place, own])
            }
            Body::Allocation(change) => {
                let operation: Cells = &[&action(change.operation), &level(change.operation)];
                let block: Cells = &[&(change.address as i64), &(change.bytes as i64)];
                let owner = agent(change.memory.device);
                self.tables.insert(Table::Allocation, &[common, &[&owner], operation, block])
            }
            Body::Scratch(change) => {
                let operation: Cells = &[&action(change.operation), &"SCRATCH"];
                let block: Cells = &[&None::<i64>, &change.bytes.map(|bytes| bytes as i64)];
                let owner = change.owner.device;
                self.tables.insert(Table::Allocation, &[common, &[&owner], operation, block])
            }
            // Calls, ranges and any kind that rocpd has no table for are regions.
            body => {
                if matches!(body, Body::Call(_)) {
                    self.add_arguments(event, event_id)?;
                }
                let name = self.string_id(name)?;
                self.tables.insert(Table::Region, &[common, &[&name]])
            }
        }
        .map(drop)
    }

    /// Adds rows for the event's thread, queue and stream, the first time that each is seen.
    fn describe_thread_and_stream(&mut self, event: &Event) -> Result<()> {
        let info = self.run.catalog.process(event);
        let pid = info.process.pid;
        if let Some(thread) = thread_of(event)
            && self.described.insert((Table::Thread as u8, thread))
        {
            let ids: Cells = &[&thread, &info.process.parent_pid, &pid, &thread];
            self.tables.insert(Table::Thread, &[ids, &[&info.thread_names.get(&thread)]])?;
        }
        let Some(at) = event.placement() else { return Ok(()) };
        for (table, noun, id) in
            [(Table::Queue, "Queue", at.queue), (Table::Stream, "Stream", at.stream)]
        {
            if self.described.insert((table as u8, id)) {
                let name = if id == 0 { format!("Default {noun}") } else { format!("{noun} {id}") };
                self.tables.insert(table, &[&[&id, &pid, &name]])?;
            }
        }
        Ok(())
    }

    /// Adds the row that every event has, and returns its id.
    fn add_to_events(&mut self, event: &Event) -> Result<i64> {
        let category = self.string_id(kind_name(self.run.catalog, event))?;
        let details = details(self.run.catalog, event).map(|details| details.to_string());
        let details = details.as_deref().unwrap_or("{}");
        self.tables.insert(Table::Event, &[&[&category, &event.id, &event.ancestor, &0, &details]])
    }

    fn add_instant(&mut self, event: &Event, name: &str, event_id: i64) -> Result<i64> {
        let pid = self.run.catalog.pid(event);
        let name = self.string_id(name)?;
        let track = match self.track_ids.get(&(event.thread, name)) {
            Some(&track) => track,
            None => self.tables.insert(Table::Track, &[&[&pid, &event.thread, &name]])?,
        };
        self.track_ids.insert((event.thread, name), track);
        self.tables.insert(Table::Sample, &[&[&track, &(event.span.start as i64), &event_id]])
    }

    /// Adds a call's arguments, which the event holds as attributes. Their types are not recorded.
    fn add_arguments(&self, call: &Event, event_id: i64) -> Result<()> {
        for (position, argument) in (0u32..).zip(call.attributes()) {
            let Scalar::Text(value) = &argument.value else { continue };
            self.tables
                .insert(Table::Argument, &[&[&event_id, &position, &"", &argument.name, value]])?;
        }
        Ok(())
    }

    fn add_counters(&mut self, event: &Event, agent: u32, event_id: i64) -> Result<()> {
        for (counter, value) in self.run.counters.values(event) {
            let id = match self.counter_ids.get(&(agent, counter.name.as_str())) {
                Some(&id) => id,
                None => self.describe_counter(counter, self.run.catalog.pid(event), agent)?,
            };
            self.counter_ids.insert((agent, &counter.name), id);
            self.tables.insert(Table::CounterValue, &[&[&event_id, &id, &value]])?;
        }
        Ok(())
    }

    fn describe_counter(&self, counter: &Counter, pid: u32, agent: u32) -> Result<i64> {
        let Counter { name, description, unit, formula, .. } = counter;
        let expression = Some(formula).filter(|formula| *formula != name);
        let about: Cells = &[&pid, &agent, &"GPU", name, name, description, unit, &"ABS"];
        self.tables.insert(Table::Counter, &[about, &[&expression, &false, &expression.is_some()]])
    }

    fn string_id(&mut self, text: &str) -> Result<i64> {
        if let Some(&id) = self.string_ids.get(text) {
            return Ok(id);
        }
        let database = &self.tables.database;
        let mut find = database.prepare_cached("SELECT id FROM rocpd_string WHERE string = ?")?;
        let known = find.query_row([text], |row| row.get(0)).optional()?;
        let id = known.map_or_else(|| self.tables.insert(Table::String, &[&[&text]]), Ok)?;
        self.cached_bytes += text.len() + size_of::<(String, i64)>();
        if self.cached_bytes > MAX_CACHED_BYTES {
            self.string_ids.clear();
            self.track_ids.clear();
            self.cached_bytes = 0;
        }
        self.string_ids.insert(text.to_owned(), id);
        Ok(id)
    }
}

/// The event's thread, if it is known. rocprofv3's view leaves out an allocation that has no thread, so such an
/// allocation goes to a thread with the id 0.
fn thread_of(event: &Event) -> Option<u32> {
    (event.thread != 0 || matches!(event.body, Body::Allocation(_) | Body::Scratch(_)))
        .then_some(event.thread)
}

/// SQLite has only signed integers.
fn signed(number: Option<u64>) -> Option<i64> {
    number.map(u64::cast_signed)
}

fn action(operation: MemoryOperation) -> &'static str {
    match operation {
        MemoryOperation::Reclaim => "RECLAIM",
        _ if operation.allocates() => "ALLOC",
        _ => "FREE",
    }
}

fn level(operation: MemoryOperation) -> &'static str {
    match operation {
        MemoryOperation::AllocateVirtual | MemoryOperation::FreeVirtual => "VIRTUAL",
        _ => "REAL",
    }
}

/// What rocpd has no column for, which goes in the event's `extdata`.
fn details(catalog: &Catalog, event: &Event) -> Option<Value> {
    let mut details = match &event.body {
        Body::Call(call) => {
            let failure = call.known_status().filter(|&status| status != 0);
            failure.map(|status| json!({ "status": status }))
        }
        Body::Range(range) | Body::Collective(range) => {
            Some(range_details(range, &catalog.process(event).definitions))
        }
        Body::Kernel(_) | Body::GraphLaunch(_) | Body::Copy(_) | Body::Memset(_) => {
            let node = event.placement().and_then(|at| at.graph);
            node.map(|node| json!({ "graph_exec_id": node.graph, "graph_node_id": node.node }))
        }
        Body::Allocation(_) | Body::Scratch(_) | Body::Context(_) => None,
        body => Some(payloads::declared_columns(body)),
    };
    if !matches!(event.body, Body::Call(_))
        && let Some(attributes) = payloads::attributes(event.attributes())
    {
        details.get_or_insert_default()["attributes"] = attributes;
    }
    details
}

fn range_details(range: &Range, definitions: &Definitions) -> Value {
    let mut details =
        json!({ "message": *range.text, "domain": *range.domain, "unfinished": range.unfinished });
    let fields = definitions.fields(range);
    for (key, value) in [
        ("category_name", definitions.category_name(range).map(Value::from)),
        ("bytes", fields.message_bytes.map(Value::from)),
        ("payload_fields", payloads::object(&fields)),
    ] {
        if let Some(value) = value {
            details[key] = value;
        }
    }
    details
}
