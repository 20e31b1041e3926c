//! `process_info.csv`: where in a parallel job each `Process_Id` stands.

use model::Position;
use timeline::{Catalog, ProcessInfo};

use super::table::Table;
use crate::{Destination, Result};

/// `None` for a plain run on one host.
pub fn table(destination: &Destination, catalog: &Catalog) -> Result<Option<Table>> {
    let is_plain = |info: &ProcessInfo| info.position == Position::default() && info.capture == 0;
    if catalog.processes.iter().all(is_plain) {
        return Ok(None);
    }
    let header = "Process_Id,Host,Host_Process_Id,Rank,Job,Step,Array_Task,Command";
    let mut table = Table::create(destination, "process_info.csv", header)?;
    for ProcessInfo { process, own_pid, position, .. } in &catalog.processes {
        let Position { job, task, step, rank } = position;
        table.cell(process.pid).cell(&*process.host).cell(*own_pid);
        table
            .cells([rank.map(|rank| rank.number), *job, *step, *task])
            .cell(&*process.command.join(" "))
            .end_row()?;
    }
    Ok(Some(table))
}
