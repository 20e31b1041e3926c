//! `memory_pool_trace.csv`: how much memory each pool for stream-ordered allocations held, and from when.

use model::Domain;

use super::table::{Address, AgentId, Table};
use crate::{Destination, Result, RunContext};

/// `None` if allocations were not traced, or if no pool grew or shrank.
pub fn table(destination: &Destination, run: &RunContext) -> Result<Option<Table>> {
    let processes = &run.catalog.processes;
    // Default mode records allocations only for the peak memory.
    if !run.about.request.traces(Domain::Allocation)
        || processes.iter().all(|info| info.pool_sizes.is_empty())
    {
        return Ok(None);
    }
    let header = "Process_Id,Agent_Id,Pool,Timestamp,Bytes";
    let mut table = Table::create(destination, "memory_pool_trace.csv", header)?;
    for info in processes {
        for size in &info.pool_sizes {
            table.cell(info.process.pid).cell(AgentId(size.device, run.style));
            table.cell(Address(size.pool)).cells([size.time, size.bytes]).end_row()?;
        }
    }
    Ok(Some(table))
}
