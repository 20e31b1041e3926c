//! `counters_by_dispatch.csv`: a row for each kernel execution, with the counters of every pass.

use timeline::{AlignedRow, Series};

use super::counters::product;
use super::table::{AgentId, Decimal, Table};
use crate::{Destination, FinishedFile, Result, Style};

pub struct DispatchTable {
    table: Table,
    columns: u32,
    style: Style,
}

impl DispatchTable {
    pub fn create(destination: &Destination, counters: &[String], style: Style) -> Result<Self> {
        let header = format!(
            "Dispatch_Id,Process_Role,Agent_Id,Kernel_Name,Grid_Size,Workgroup_Size,Occurrence,Duration,{}",
            counters.join(",")
        );
        Ok(Self {
            table: Table::create(destination, "counters_by_dispatch.csv", &header)?,
            columns: counters.len() as u32,
            style,
        })
    }

    /// Adds a row. If several passes collected a counter, the row has the value from the first of them.
    pub fn row(&mut self, series: &Series, row: &AlignedRow) -> Result<()> {
        let value = |column| {
            row.cells.iter().find(|cell| cell.0 == column).map(|cell| Decimal::Counter(cell.1))
        };
        self.table
            .cell(row.dispatch)
            .cell(series.role)
            .cell(AgentId(row.agent, self.style))
            .cell(series.names.styled(self.style.names));
        self.table
            .cells([series.grid, series.workgroup.map(u64::from)].map(product))
            .cell(row.occurrence)
            .cell(row.duration);
        self.table.cells((0..self.columns).map(value)).end_row()
    }

    pub fn finish(self) -> Result<FinishedFile> {
        self.table.finish()
    }
}
