//! `results.db`: SQLite with rocprofv3's tables and views. What is not known is NULL.

mod events;
mod run_info;
mod tables;

use std::io;

use events::EventRows;
use rusqlite::Connection;
use tables::{Table, Tables};
use timeline::{Event, Paths};

use crate::files::OutputFile;
use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub struct Rocpd<'a> {
    rows: EventRows<'a>,
    file: OutputFile,
}

impl<'a> Rocpd<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: &Destination) -> Result<Self> {
        let file = destination.create("results.db")?;
        let tables = Connection::open(file.temporary_path())
            .and_then(|database| run_info::create_tables(database, run))
            .map_err(|cause| file.failure(io::Error::other(cause)))?;
        Ok(Self { rows: EventRows::new(run, tables), file })
    }
}

impl Exporter for Rocpd<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        self.rows.add(event).map_err(|cause| self.file.failure(io::Error::other(cause)))
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let Self { rows, file } = *self;
        complete(rows.tables, results.gaps)
            .map_err(|cause| file.failure(io::Error::other(cause)))?;
        Ok(vec![file.finish()])
    }
}

fn complete(tables: Tables, gaps: &[String]) -> rusqlite::Result<()> {
    for gap in gaps {
        tables.insert(Table::Metadata, &[&[&"incomplete", gap]])?;
    }
    tables.database.execute_batch(concat!(include_str!("views.sql"), "COMMIT"))?;
    tables.database.close().map_err(|(_, cause)| cause)
}
