//! Reading a trace that is a SQLite database, by the names of its columns.

use std::path::Path;

use foldhash::HashMap;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::error::{Error, Result};
use crate::json::ItemResult;
use crate::process::Fields;

pub const MAGIC: &[u8] = b"SQLite format 3\0";

pub struct Database<'a> {
    path: &'a Path,
    connection: Connection,
}

pub struct Row<'a> {
    columns: &'a HashMap<String, usize>,
    cells: &'a rusqlite::Row<'a>,
}

impl<'a> Database<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let connection = connection.map_err(Error::unreadable(path))?;
        // SQLite notices missing pages, but reads the rest of a cut one as zeros.
        let bytes = path.metadata().map_or(0, |about| about.len());
        let page_bytes = connection.query_row("PRAGMA page_size", [], |row| row.get::<_, u32>(0));
        if page_bytes.is_ok_and(|page_bytes| !bytes.is_multiple_of(page_bytes.into())) {
            return Err(Error::damaged(
                path,
                format!("its last page is not whole. The file ends at byte {bytes}"),
            ));
        }
        Ok(Self { path, connection })
    }

    /// Whether the database has a table or a view of this name. nsys and rocprofv3 leave out the tables that would be empty.
    pub fn has(&self, table: &str) -> Result<bool> {
        let query = "SELECT count(*) > 0 FROM sqlite_master WHERE name = ?";
        self.connection.query_row(query, [table], |row| row.get(0)).map_err(|fault| {
            let bytes = self.path.metadata().map_or(0, |about| about.len());
            Error::damaged(
                self.path,
                format!("{fault}, in its list of tables. The file ends at byte {bytes}"),
            )
        })
    }

    /// Fails if a column's name is not UTF-8, because rusqlite would panic on such a name.
    fn check_column_names(&self, table: &str) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare("SELECT name FROM pragma_table_xinfo(?)")?;
        let mut names = statement.query_map([table], |row| row.get::<_, String>(0))?;
        names.try_for_each(|name| name.map(drop))
    }

    /// Visits each row of a table, if there is such a table.
    pub fn each_row(&self, table: &str, visit: impl FnMut(&Row) -> ItemResult) -> Result<()> {
        self.each_joined_row(table, "", "", visit)
    }

    /// As [`Self::each_row`], with more `columns` from the tables in `joins`. There the table itself is named `own`.
    pub fn each_joined_row(
        &self,
        table: &str,
        columns: &str,
        joins: &str,
        mut visit: impl FnMut(&Row) -> ItemResult,
    ) -> Result<()> {
        if !self.has(table)? {
            return Ok(());
        }
        let separator = if columns.is_empty() { "" } else { "," };
        let query = format!("SELECT own.*{separator} {columns} FROM {table} own {joins}");
        let mut row_number = 1u64;
        let mut read = || -> std::result::Result<(), Box<dyn std::error::Error>> {
            self.check_column_names(table)?;
            let mut statement = self.connection.prepare(&query)?;
            let columns =
                HashMap::from_iter(statement.column_names().into_iter().map(String::from).zip(0..));
            let mut rows = statement.query([])?;
            while let Some(cells) = rows.next()? {
                visit(&Row { columns: &columns, cells })?;
                row_number += 1;
            }
            Ok(())
        };
        read().map_err(|fault| {
            Error::damaged(self.path, format!("{fault}, at row {row_number} of {table}"))
        })
    }
}

impl Row<'_> {
    fn cell(&self, column: &str) -> Option<ValueRef<'_>> {
        self.cells.get_ref(*self.columns.get(column)?).ok()
    }
}

impl Fields for Row<'_> {
    /// SQLite has only signed integers, so a large address comes as a negative one.
    fn number(&self, column: &str) -> Option<u64> {
        self.cell(column)?.as_i64().ok().map(i64::cast_unsigned)
    }

    fn text(&self, column: &str) -> Option<&str> {
        self.cell(column)?.as_str().ok()
    }
}
