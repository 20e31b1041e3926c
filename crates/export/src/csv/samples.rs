//! What was measured inside kernels: `kernel_source_stats.csv`, and rocprofv3's `pc_sampling_*.csv` for AMD's GPUs.

use std::cmp::Reverse;

use analysis::Statistics;
use foldhash::HashMap;
use model::{RecordBody, Value, WaveSample};
use timeline::{Event, Stacks};

use super::table::Table;
use crate::{Destination, Result, kernel_source, wave_samples};

/// `None` if no kernel has samples or exact counts.
pub fn kernel_source_table(
    destination: &Destination,
    stacks: &Stacks,
    statistics: &Statistics,
) -> Result<Option<Table>> {
    if statistics.kernel_sources.is_empty() {
        return Ok(None);
    }
    let mut table =
        Table::create(destination, "kernel_source_stats.csv", &kernel_source::COLUMNS.join(","))?;
    for row in kernel_source::rows(stacks, &statistics.kernel_sources) {
        for value in row {
            match value {
                Value::Integer(number) => table.cell(number),
                Value::Number(number) => table.cell(number),
                Value::Text(text) => table.cell(text),
                _ => unreachable!("the table has only numbers and text"),
            };
        }
        table.end_row()?;
    }
    Ok(Some(table))
}

/// The PC samples that one sampling method took.
pub struct WaveSampleTable {
    method: &'static str,
    table: Table,
    /// How many samples each instruction has, by its code object and offset.
    totals: HashMap<(u64, u64), u64>,
}

impl WaveSampleTable {
    pub fn create(destination: &Destination, first: &WaveSample) -> Result<Self> {
        let method = first.operation();
        let mut header =
            "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id"
                .to_owned();
        header.extend(
            first
                .issue
                .map(|_| ",Wave_Issued_Instruction,Instruction_Type,Stall_Reason,Wave_Count"),
        );
        let table = Table::create(destination, &format!("pc_sampling_{method}.csv"), &header)?;
        Ok(Self { method, table, totals: HashMap::default() })
    }

    pub fn add(&mut self, event: &Event, sample: &WaveSample) -> Result<()> {
        *self.totals.entry((sample.code_object, sample.offset)).or_default() += 1;
        let table = self.table.cells([event.span.start, sample.exec_mask, event.dispatch]);
        table.cells(["", &wave_samples::place(sample.code_object, sample.offset)]).cell(event.id);
        if let Some(issue) = &sample.issue {
            table.cell(u32::from(issue.was_issued));
            table.cells([
                &*wave_samples::instruction_type(issue),
                &wave_samples::stall_reason(issue),
            ]);
            table.cell(issue.wave_count);
        }
        table.end_row()
    }

    /// With `statistics_to`, there is also a table of the samples by instruction.
    pub fn finish(self, statistics_to: Option<&Destination>) -> Result<Vec<Table>> {
        let Some(destination) = statistics_to else { return Ok(vec![self.table]) };
        let name = format!("pc_sampling_{}_stats.csv", self.method);
        let mut statistics = Table::create(destination, &name, "Name,Calls,Percentage")?;
        let mut totals = Vec::from_iter(self.totals);
        totals.sort_by_key(|&(instruction, samples)| (Reverse(samples), instruction));
        for ((code_object, offset), samples) in totals {
            let percent = model::Payload::Float(100.0 * samples as f64 / self.table.rows() as f64);
            statistics
                .cell(&*wave_samples::place(code_object, offset))
                .cell(samples)
                .cell(percent)
                .end_row()?;
        }
        Ok(vec![self.table, statistics])
    }
}
