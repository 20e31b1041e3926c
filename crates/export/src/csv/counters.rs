//! `counter_collection.csv`, with a row for each dispatch and counter, and `counter_stats.csv`, which sums those up.

use analysis::CounterStatistics;

use super::layouts::{ACCUMULATOR_REGISTERS, KERNEL_ID, LDS_BLOCK_SIZE, SCALAR_REGISTERS};
use super::table::{AgentId, Decimal, Table};
use crate::row::*;
use crate::{Destination, Result, Style};

pub const HEADER: &str = "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Id,Kernel_Name,\
    Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,\
    Start_Timestamp,End_Timestamp,Duration,Stream_Id";

pub fn write_rows(table: &mut Table, row: &Row) -> Result<()> {
    const RESOURCES: &[Field] =
        &[LDS_BLOCK_SIZE, SCRATCH_BYTES, REGISTERS, ACCUMULATOR_REGISTERS, SCALAR_REGISTERS];
    let Some(kernel) = row.event.kernel() else { return Ok(()) };
    for (counter, value) in row.run.counters.values(row.event) {
        table.fields(&[CORRELATION, DISPATCH, DEVICE, QUEUE, PID, THREAD], row);
        table.cell(product(kernel.grid)).fields(&[KERNEL_ID, NAME], row);
        table.cell(product(kernel.workgroup.map(u64::from))).fields(RESOURCES, row);
        table.cell(counter.name.as_str()).cell(value.map(Decimal::Counter));
        table.fields(&[START, END, DURATION, STREAM], row).end_row()?;
    }
    Ok(())
}

pub fn product(sizes: [u64; 3]) -> Option<u128> {
    sizes.into_iter().try_fold(1u128, |product, size| product.checked_mul(size.into()))
}

pub fn statistics_table(
    destination: &Destination,
    statistics: &CounterStatistics,
    style: Style,
) -> Result<Option<Table>> {
    if statistics.kernels().is_empty() {
        return Ok(None);
    }
    let header = "Kernel_Name,Agent_Id,Counter_Name,Unit,Dispatches,Total,Average,Min,Max,StdDev";
    let mut table = Table::create(destination, "counter_stats.csv", header)?;
    for kernel in statistics.kernels() {
        for (counter, spread) in &kernel.counters {
            table
                .cell(kernel.name.as_str())
                .cell(AgentId(kernel.agent, style))
                .cells([counter.name.as_str(), &counter.unit])
                .cell(spread.count);
            let total = analysis::is_additive(counter).then_some(spread.total);
            let figures = [
                total,
                spread.mean(),
                Some(spread.min),
                Some(spread.max),
                Some(spread.deviation()),
            ];
            let is_defined = spread.count > 0;
            table.cells(figures.map(|figure| figure.filter(|_| is_defined).map(Decimal::Counter)));
            table.end_row()?;
        }
    }
    Ok(Some(table))
}
