//! The tables of one rank in one run.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::Hash;
use std::iter::{once, repeat_n};

use analysis::Statistics;
use model::{Payload, Value};
use timeline::{CallSite, Event, Paths, Sortable};

use super::PARQUET_FOLDER;
use super::layouts::{self, NamedField};
use super::table::Table;
use crate::row::{DISPATCH, Field, NAME, Row};
use crate::stack_text::stack_text;
use crate::{Destination, FinishedFile, Result, RunContext, kernel_source};

/// A batch is added to its table once it has this many events, or this much text of its own.
const BATCH_EVENTS: usize = 128;
const BATCH_HEAP_BYTES: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionKey {
    pub run_name: String,
    pub rank: u64,
}

pub struct Partition<'a> {
    tables: Tables<'a>,
    batches: Vec<Batch>,
    /// Each kind's index into `batches`, once an event of the kind has been seen. Kinds that share a table share a
    /// batch, which keeps their rows in order.
    batch_of_kind: Vec<Option<usize>>,
    path_texts: TextCache<u32>,
    stack_texts: TextCache<CallSite>,
}

/// Events that wait to become rows of one table. They are added a column at a time, because a loop that repeats one
/// column's steps is much easier for the processor to predict than one that changes column at every cell.
struct Batch {
    table: &'static str,
    layout: Vec<NamedField>,
    events: Vec<Event>,
    heap_bytes: usize,
}

impl<'a> Partition<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: Destination, key: PartitionKey) -> Self {
        Self {
            tables: Tables { run, destination, key, open: BTreeMap::new() },
            batches: Vec::new(),
            batch_of_kind: vec![None; model::Kind::ALL.len()],
            path_texts: TextCache::default(),
            stack_texts: TextCache::default(),
        }
    }

    pub fn add_event(&mut self, event: &Event, paths: &Paths) -> Result<()> {
        let Some(index) = self.batch_for(event) else { return Ok(()) };
        let batch = &mut self.batches[index];
        batch.heap_bytes += event.heap_bytes();
        batch.events.push(event.clone());
        if batch.events.len() >= BATCH_EVENTS || batch.heap_bytes >= BATCH_HEAP_BYTES {
            self.add_batch(index, paths)?;
        }
        self.add_counters(event)
    }

    /// `None` if no table holds the event's kind.
    #[inline]
    fn batch_for(&mut self, event: &Event) -> Option<usize> {
        let kind = event.body.kind();
        if let Some(known) = self.batch_of_kind[kind as usize] {
            return Some(known);
        }
        let table = layouts::table_name(kind)?;
        let shared = self.batches.iter().position(|batch| batch.table == table);
        let index = shared.unwrap_or_else(|| {
            let mut layout = layouts::layout_for(event);
            if self.tables.run.shows_source_of(event) {
                layout.extend(layouts::OF_STACKS);
            }
            self.batches.push(Batch { table, layout, events: Vec::new(), heap_bytes: 0 });
            self.batches.len() - 1
        });
        self.batch_of_kind[kind as usize] = Some(index);
        Some(index)
    }

    #[inline(never)]
    fn add_batch(&mut self, index: usize, paths: &Paths) -> Result<()> {
        let batch = &mut self.batches[index];
        let stacks = &self.tables.run.catalog.stacks;
        self.path_texts.load(batch.events.iter().map(|event| event.path), |path| paths.text(path));
        self.stack_texts
            .load(batch.events.iter().map(|event| event.site), |site| stack_text(stacks, site));
        let row_of = |event| {
            let mut row = Row::new(self.tables.run, event);
            row.range_path = self.path_texts.get(event.path);
            row.stack = self.stack_texts.get(event.site);
            row
        };
        let rows = Vec::from_iter(batch.events.iter().map(row_of));
        let cells_of = |field: Field| rows.iter().map(move |row| field.read(row));
        let columns = batch.layout.iter().map(|&(name, field)| (name, cells_of(field)));
        self.tables.add_rows(batch.table, rows.len(), columns)?;
        drop(rows);
        batch.events.clear();
        batch.heap_bytes = 0;
        Ok(())
    }

    fn add_counters(&mut self, event: &Event) -> Result<()> {
        let run = self.tables.run;
        let values = run.counters.values(event);
        if values.is_empty() {
            return Ok(());
        }
        let row = Row::new(run, event);
        for (counter, value) in values {
            let cells = [
                ("name", NAME.read(&row)),
                ("dispatch_id", DISPATCH.read(&row)),
                ("counter", Value::text(&counter.name)),
                ("value", Value::Number(value.map(Payload::Float))),
            ];
            self.tables.add_row("counters", &cells)?;
        }
        Ok(())
    }

    pub fn rank(&self) -> u64 {
        self.tables.key.rank
    }

    /// Adds a row for each line inside the kernels of this partition's rank.
    pub fn add_kernel_source(&mut self, statistics: &Statistics) -> Result<()> {
        let catalog = self.tables.run.catalog;
        let kernels = statistics.kernel_sources_of(catalog, Some(self.rank()));
        for row in kernel_source::rows(&catalog.stacks, &kernels) {
            let cells = Vec::from_iter(kernel_source::FIELDS.into_iter().zip(row));
            self.tables.add_row("kernel_source", &cells)?;
        }
        Ok(())
    }

    pub fn add_gap(&mut self, reason: &str) -> Result<()> {
        self.tables.add_row("incomplete", &[("reason", Value::text(reason))])
    }

    pub fn finish(mut self, paths: &Paths) -> Result<Vec<FinishedFile>> {
        for index in 0..self.batches.len() {
            if !self.batches[index].events.is_empty() {
                self.add_batch(index, paths)?;
            }
        }
        self.tables.open.into_values().map(Table::finish).collect()
    }
}

struct Tables<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    key: PartitionKey,
    open: BTreeMap<&'static str, Table<'a>>,
}

impl Tables<'_> {
    /// Adds one row to the table `name`. Each cell comes with its column's name.
    fn add_row(&mut self, name: &'static str, cells: &[(&'static str, Value)]) -> Result<()> {
        self.add_rows(name, 1, cells.iter().map(|&(column, value)| (column, once(value))))
    }

    /// Adds rows to the table `name`, which its first rows create. Each column comes with its name, and has `rows` cells.
    fn add_rows<'v, Cells: Iterator<Item = Value<'v>>>(
        &mut self,
        name: &'static str,
        rows: usize,
        columns: impl Iterator<Item = (&'static str, Cells)> + Clone,
    ) -> Result<()> {
        let PartitionKey { run_name, rank } = &self.key;
        // The key is in the file too, for readers that take no partitions from a list of paths.
        let key = [("run", Value::text(run_name)), ("rank", Value::integer(*rank))];
        let table = match self.open.entry(name) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let path =
                    format!("{PARQUET_FOLDER}/{name}/run={run_name}/rank={rank}/part.parquet");
                let mut first_row = Vec::from(key);
                for (column, mut cells) in columns.clone() {
                    first_row.push((column, cells.next().expect("there is at least one row")));
                }
                let catalog = self.run.catalog;
                entry.insert(Table::create(
                    catalog,
                    &self.destination,
                    &path,
                    first_row.into_iter(),
                )?)
            }
        };
        table.begin_rows(rows)?;
        for (index, (_, value)) in key.into_iter().enumerate() {
            table.fill_column(index, repeat_n(value, rows));
        }
        for (index, (_, cells)) in (key.len()..).zip(columns) {
            table.fill_column(index, cells);
        }
        Ok(())
    }
}

/// A cache of paths or stacks as text, since the same few come up again and again. The default key stands for an
/// event that has none.
#[derive(Default)]
struct TextCache<Key> {
    texts: foldhash::HashMap<Key, String>,
    bytes: usize,
}

impl<Key: Copy + Default + Eq + Hash> TextCache<Key> {
    const MAX_BYTES: usize = 16 << 20;

    /// Makes sure that the texts of the `wanted` keys are held. Others may be forgotten.
    fn load(&mut self, wanted: impl Iterator<Item = Key>, text_of: impl Fn(Key) -> String) {
        if self.bytes > Self::MAX_BYTES {
            *self = Self::default();
        }
        for key in wanted.filter(|&key| key != Key::default()) {
            self.texts.entry(key).or_insert_with(|| {
                let text = text_of(key);
                self.bytes += text.len();
                text
            });
        }
    }

    /// The key must have been in the last [`Self::load`].
    #[inline]
    fn get(&self, key: Key) -> Option<&str> {
        (key != Key::default()).then(|| &*self.texts[&key])
    }
}
