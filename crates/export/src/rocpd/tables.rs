//! Creating rocpd's tables, and inserting into them.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rusqlite::{Connection, Result, ToSql};

use super::Dialect;
use super::schema::{LAYOUTS, Layout, NODE};

/// The values of some adjoining columns.
pub type Cells<'a> = &'a [&'a dyn ToSql];

/// An index into [`LAYOUTS`].
#[derive(Clone, Copy)]
pub enum Table {
    Metadata,
    String,
    Node,
    Process,
    Thread,
    Agent,
    Queue,
    Stream,
    Counter,
    CodeObject,
    KernelSymbol,
    Track,
    Event,
    Argument,
    CounterValue,
    Region,
    Sample,
    Kernel,
    Copy,
    Memset,
    Allocation,
    Graph,
}

pub struct Tables {
    pub database: Connection,
    pub dialect: Dialect,
    /// The statement that inserts into each table, if the dialect has that table.
    inserts: Vec<Option<String>>,
    /// By table, how many rows the dialect could not hold.
    pub left_out: RefCell<BTreeMap<&'static str, u64>>,
}

impl Tables {
    /// Each table's name ends in `suffix`, and a view without it selects from the table.
    pub fn create(
        database: Connection,
        dialect: Dialect,
        guid: &str,
        suffix: &str,
    ) -> Result<Self> {
        // The file gets its name only when it is complete, so it needs no journal. Checking foreign keys would only cost time.
        database.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; BEGIN",
        )?;
        database.set_prepared_statement_cache_capacity(2 * LAYOUTS.len());
        let mut inserts = Vec::new();
        for layout in &LAYOUTS {
            if !layout.is_in(dialect) {
                inserts.push(None);
                continue;
            }
            let view = format!("rocpd_{}", layout.name);
            let table = format!("{view}{suffix}");
            let definitions = layout.definitions(dialect, guid, suffix);
            database.execute_batch(&format!(
                "CREATE TABLE {table} ({definitions}); CREATE VIEW {view} AS SELECT * FROM {table}"
            ))?;
            inserts.push(Some(insert_statement(layout, &table)));
        }
        Ok(Self { database, dialect, inserts, left_out: RefCell::default() })
    }

    /// Takes the values of the columns that are filled, in parts. Returns the row's id.
    pub fn insert(&self, table: Table, parts: &[Cells]) -> Result<i64> {
        let values = rusqlite::params_from_iter(parts.iter().copied().flatten());
        let inserted = match &self.inserts[table as usize] {
            Some(insert) => self.database.prepare_cached(insert)?.execute(values)?,
            None => 0,
        };
        if inserted == 0 {
            *self.left_out.borrow_mut().entry(LAYOUTS[table as usize].name).or_default() += 1;
        }
        Ok(self.database.last_insert_rowid())
    }
}

fn insert_statement(layout: &Layout, table: &str) -> String {
    let mut columns =
        Vec::from_iter(layout.filled.split_whitespace().map(|name| format!("\"{name}\"")));
    let mut values = vec!["?".to_owned(); columns.len()];
    if layout.has_node() {
        columns.push("nid".into());
        values.push(NODE.to_string());
    }
    // A process, a thread or a stream may come up again under the same id. Any other row is ignored only if it lacks a
    // value that the strict dialect requires.
    let verb = if layout.filled.starts_with("id ") { "REPLACE" } else { "INSERT OR IGNORE" };
    format!("{verb} INTO {table} ({}) VALUES ({})", columns.join(", "), values.join(", "))
}
