//! `results.db`: SQLite with rocprofv3's tables and views. What is not known is NULL.

mod events;
mod run_info;
mod schema;
mod tables;

use std::io;

use events::EventRows;
use rusqlite::Connection;
use tables::{Table, Tables};
use timeline::{Event, Paths};

use crate::files::OutputFile;
use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// rocprofv3's schema, with tables and views of our own.
    Extended,
    /// Exactly rocprofv3's schema 3.0.0, since its newest importer refuses any other table, view or constraint.
    Strict,
}

pub struct Rocpd<'a> {
    rows: EventRows<'a>,
    file: OutputFile,
}

impl<'a> Rocpd<'a> {
    pub fn new(
        run: &'a RunContext<'a>,
        destination: &Destination,
        dialect: Dialect,
    ) -> Result<Self> {
        let file = destination.create(match dialect {
            Dialect::Extended => "results.db",
            Dialect::Strict => "strict_results.db",
        })?;
        let tables = Connection::open(file.temporary_path())
            .and_then(|database| run_info::create_tables(database, dialect, run))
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
        let left_out = rows.tables.left_out.take().into_iter();
        let omissions = Vec::from_iter(left_out.map(|(table, rows)| {
            format!("rocprofv3's schema cannot hold {rows} of the rows of rocpd_{table}")
        }));
        complete(rows.tables, &[results.gaps, &omissions].concat())
            .map_err(|cause| file.failure(io::Error::other(cause)))?;
        let mut finished = file.finish();
        finished.omissions.extend(
            omissions
                .iter()
                .map(|omission| format!("-f rocpd-strict: {omission}. -f rocpd has them")),
        );
        Ok(vec![finished])
    }
}

fn complete(tables: Tables, gaps: &[String]) -> rusqlite::Result<()> {
    for gap in gaps {
        tables.insert(Table::Metadata, &[&[&"incomplete", gap]])?;
    }
    if tables.dialect == Dialect::Extended {
        tables.database.execute_batch(include_str!("views.sql"))?;
    }
    tables.database.execute_batch("COMMIT")?;
    tables.database.close().map_err(|(_, cause)| cause)
}
