//! `steps.csv` and `idle_stats.csv`.

use analysis::{HostTime, IdleCause, Part, Statistics, Step};
use timeline::{Catalog, FrameId};

use super::table::Table;
use crate::{Destination, Result};

/// A table with no rows is left out.
pub fn tables(
    destination: &Destination,
    catalog: &Catalog,
    statistics: &Statistics,
) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    let Some(steps) = &statistics.steps else { return Ok(tables) };
    let pid = |process: u32| catalog.processes[process as usize].process.pid;

    if !steps.loops.is_empty() {
        let header = "Process_Id,Step,Phase,Start_Timestamp,Duration,GpuBusyNs,Kernels";
        let table = tables.push_mut(Table::create(destination, "steps.csv", header)?);
        for (&process, main_loop) in &steps.loops {
            for (number, &Step { start, duration, gpu_busy, kernels }) in
                (1..).zip(&main_loop.steps)
            {
                let phase = if number <= main_loop.warm_up_steps { "warm-up" } else { "steady" };
                table.cell(pid(process)).cell(number).cell(phase);
                table.cells([start, duration, gpu_busy, kernels]).end_row()?;
            }
        }
    }

    if !steps.idle.is_empty() {
        let header = "Process_Id,Phase,Cause,Source,PreviousCall,NextCall,IdleNs,RunningNs,BlockedNs,GarbageCollectionNs";
        let table = tables.push_mut(Table::create(destination, "idle_stats.csv", header)?);
        let place = |line: Option<FrameId>| line.map(|line| catalog.stacks.place(line));
        for &(cause, time) in &steps.idle {
            let IdleCause { process, is_steady, part, previous_call, next_call, .. } = cause;
            let HostTime { total, running, blocked, garbage_collection } = time;
            let was_sampled = part == Part::HostBusy && statistics.sources.is_some();
            table.cell(pid(process)).cells([if is_steady { "steady" } else { "other" }, part.id()]);
            table.cells([cause.charged_line(), previous_call, next_call].map(place)).cell(total);
            table
                .cells(
                    [running, blocked, garbage_collection].map(|time| was_sampled.then_some(time)),
                )
                .end_row()?;
        }
    }
    Ok(tables)
}
