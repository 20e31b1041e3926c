//! The `*_stats.csv` files that come from stacks.

use analysis::{Costs, Line, LineRow, Statistics};
use timeline::Stacks;

use super::table::Table;
use crate::{Destination, Result};

const COSTS: &str =
    "Kernels,GpuDurationNs,BackwardGpuDurationNs,CopyDurationNs,Syncs,WaitNs,IdleNs";

/// A table with no rows is left out.
pub fn tables(
    destination: &Destination,
    stacks: &Stacks,
    statistics: &Statistics,
) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    let Some(sources) = &statistics.sources else { return Ok(tables) };
    let add_costs = |table: &mut Table, costs: &Costs| {
        let gpu_time = costs.work.known_gpu_time();
        table.cell(costs.work.kernels).cell(gpu_time).cell(gpu_time.map(|_| costs.backward_time));
        table.cell(statistics.ranges.has_copies.then_some(costs.work.copy_time));
        table.cell(costs.work.waits).cell(costs.wait_time);
        table.cell(statistics.activity.is_some().then_some(costs.idle_time));
    };

    let header = format!("File,Line,Function,{COSTS},LibraryFunction,Text");
    tables.extend(table_of(
        destination,
        "source_stats.csv",
        &header,
        &sources.lines,
        |table, row| {
            let LineRow { line, callee, costs } = row;
            let (file, number, function, text) = match *line {
                Line::User(id) => {
                    let frame = stacks.frame(id);
                    (&*frame.file, frame.line, Some(&*frame.name), stacks.text(id))
                }
                Line::LibraryCode => (Line::LIBRARY_CODE, None, None, None),
                Line::Unknown => (timeline::UNKNOWN, None, None, None),
            };
            add_costs(table.cell(file).cell(number).cell(function), costs);
            table.cell(callee.map(|callee| &*stacks.frame(callee).name)).cell(text);
        },
    )?);

    let header = format!("Name,{COSTS}");
    tables.extend(table_of(
        destination,
        "operator_stats.csv",
        &header,
        &sources.operators,
        |table, row| add_costs(table.cell(&*row.name), &row.costs),
    )?);

    let header = format!("Path,{COSTS},ExclusiveGpuDurationNs");
    tables.extend(table_of(
        destination,
        "module_stats.csv",
        &header,
        &sources.modules,
        |table, row| {
            add_costs(table.cell(row.path()), &row.costs);
            table.cell(row.costs.work.known_gpu_time().map(|_| row.exclusive_gpu_time));
        },
    )?);
    Ok(tables)
}

fn table_of<Row>(
    destination: &Destination,
    name: &str,
    header: &str,
    rows: &[Row],
    add_cells: impl Fn(&mut Table, &Row),
) -> Result<Option<Table>> {
    if rows.is_empty() {
        return Ok(None);
    }
    let mut table = Table::create(destination, name, header)?;
    for row in rows {
        add_cells(&mut table, row);
        table.end_row()?;
    }
    Ok(Some(table))
}
