//! The tables of one rank in one run.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use model::{Payload, Value};
use timeline::{Event, Paths};

use super::PARQUET_FOLDER;
use super::layouts::{self, NamedField};
use super::table::Table;
use crate::row::{DISPATCH, NAME, Row};
use crate::{Destination, FinishedFile, Result, RunContext};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionKey {
    pub run_name: String,
    pub rank: u64,
}

pub struct Partition<'a> {
    tables: Tables<'a>,
    /// By kind, once an event of the kind has been seen.
    layouts: Vec<Option<Vec<NamedField>>>,
    path_texts: PathTexts,
}

impl<'a> Partition<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: Destination, key: PartitionKey) -> Self {
        Self {
            tables: Tables { run, destination, key, open: BTreeMap::new() },
            layouts: vec![None; model::Kind::ALL.len()],
            path_texts: PathTexts::default(),
        }
    }

    pub fn add_event(&mut self, event: &Event, paths: &Paths) -> Result<()> {
        let run = self.tables.run;
        let kind = event.body.kind();
        let Some(table) = layouts::table_name(kind) else { return Ok(()) };
        let layout = self.layouts[kind as usize].get_or_insert_with(|| layouts::layout_for(event));
        let mut row = Row::new(run, event);
        row.range_path = self.path_texts.text(event.path, paths);
        self.tables.add_row(table, layout.iter().map(|&(name, field)| (name, field.read(&row))))?;

        for (counter, value) in run.counters.values(event) {
            let cells = [
                ("name", NAME.read(&row)),
                ("dispatch_id", DISPATCH.read(&row)),
                ("counter", Value::text(&counter.name)),
                ("value", Value::Number(value.map(Payload::Float))),
            ];
            self.tables.add_row("counters", cells.into_iter())?;
        }
        Ok(())
    }

    pub fn add_gap(&mut self, reason: &str) -> Result<()> {
        self.tables.add_row("incomplete", [("reason", Value::text(reason))].into_iter())
    }

    pub fn finish(self) -> Result<Vec<FinishedFile>> {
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
    /// Each cell comes with its column's name. A table's first row creates it.
    #[inline]
    fn add_row<'v>(
        &mut self,
        name: &'static str,
        cells: impl Iterator<Item = (&'static str, Value<'v>)> + Clone,
    ) -> Result<()> {
        let PartitionKey { run_name, rank } = &self.key;
        let table = match self.open.entry(name) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let path =
                    format!("{PARQUET_FOLDER}/{name}/run={run_name}/rank={rank}/part.parquet");
                // The key is in the file too, for readers that take no partitions from a list of paths.
                let mut first_row =
                    vec![("run", Value::text(run_name)), ("rank", Value::integer(*rank))];
                cells.clone().for_each(|cell| first_row.push(cell));
                entry.insert(Table::create(
                    self.run.catalog,
                    &self.destination,
                    &path,
                    first_row.into_iter(),
                )?)
            }
        };
        let key = [Value::text(run_name), Value::integer(*rank)];
        table.add_row(key.into_iter().chain(cells.map(|(_, value)| -> Value { value })))
    }
}

/// A cache of paths as text, since the same few come up again and again.
#[derive(Default)]
struct PathTexts {
    texts: foldhash::HashMap<u32, String>,
    bytes: usize,
}

impl PathTexts {
    const MAX_BYTES: usize = 4 << 20;

    /// `None` for what lies in no range.
    #[inline]
    fn text(&mut self, path: u32, paths: &Paths) -> Option<&str> {
        if path == Paths::OUTSIDE {
            return None;
        }
        if self.bytes > Self::MAX_BYTES {
            *self = Self::default();
        }
        Some(self.texts.entry(path).or_insert_with(|| {
            let text = paths.text(path);
            self.bytes += text.len();
            text
        }))
    }
}
