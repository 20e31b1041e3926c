//! CSV: a file for each domain that has events. Columns are rocprofv3's, in its order, then ours.

mod agents;
mod by_dispatch;
mod counters;
mod pools;
mod processes;
mod stats;
mod table;
mod traces;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use analysis::Statistics;
pub use by_dispatch::DispatchTable;
use record::Domain;
use table::Table;
use timeline::{Category, CounterSample, Event, What};
pub(crate) use traces::memory_name;

use crate::{Destination, Exporter, FinishedFile, Result, Run};

pub struct Csv<'a> {
    run: Run<'a>,
    destination: Destination,
    traces: BTreeMap<Category, Table>,
    counters: Option<Table>,
    marker_counters: Option<Table>,
}

impl<'a> Csv<'a> {
    pub fn new(run: Run<'a>, destination: Destination) -> Self {
        Self { run, destination, traces: BTreeMap::new(), counters: None, marker_counters: None }
    }
}

impl Exporter for Csv<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        if let What::Kernel(dispatch) = &event.what {
            if dispatch.counters.is_some() {
                let table = match &mut self.counters {
                    Some(table) => table,
                    empty => empty.insert(Table::create(
                        &self.destination,
                        "counter_collection.csv",
                        counters::HEADER,
                    )?),
                };
                counters::write_rows(table, self.run, event, dispatch)?;
            }
            if !self.run.about.request.domains.contains(&Domain::Kernel) {
                return Ok(());
            }
        }
        let category = self.run.catalog.category(event);
        let table = match self.traces.entry(category) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let name = format!("{}_trace.csv", self.run.catalog.stem(category));
                entry.insert(Table::create(&self.destination, &name, traces::header(category))?)
            }
        };
        traces::write_row(table, self.run, event)
    }

    fn counter_sample(&mut self, sample: &CounterSample) -> Result<()> {
        const HEADER: &str = "Counter_Name,Marker_Domain,Process_Id,Thread_Id,Timestamp,Value,Unit";
        let row = match &mut self.marker_counters {
            Some(table) => table,
            empty => {
                empty.insert(Table::create(&self.destination, "marker_counter_trace.csv", HEADER)?)
            }
        };
        let info = &self.run.catalog.processes[sample.process as usize];
        let series = &info.definitions.series[sample.series as usize];
        row.cells([series.name.as_str(), &series.domain]).cells([info.process.pid, sample.thread]);
        row.cell(sample.time).cell(sample.value).cell(series.unit.as_str()).end_row()
    }

    fn finish(self: Box<Self>, statistics: Option<&Statistics>) -> Result<Vec<FinishedFile>> {
        let style = self.run.style;
        let traces = self
            .traces
            .into_values()
            .chain(self.marker_counters)
            .filter(|table| table.rows() >= style.minimum_records);
        let mut tables: Vec<_> = traces.chain(self.counters).collect();
        if !tables.is_empty() {
            tables.push(agents::table(&self.destination, self.run.catalog)?);
            tables.extend(pools::table(&self.destination, self.run)?);
            tables.extend(processes::table(&self.destination, self.run.catalog)?);
        }
        if let Some(statistics) = statistics.filter(|_| style.writes_statistics) {
            tables.extend(stats::tables(&self.destination, self.run, statistics)?);
            tables.extend(counters::statistics_table(
                &self.destination,
                &statistics.counters,
                style,
            )?);
        }
        if !self.run.gaps.is_empty() {
            let table =
                tables.push_mut(Table::create(&self.destination, "incomplete.csv", "Reason")?);
            self.run.gaps.iter().try_for_each(|gap| table.cell(gap.as_str()).end_row())?;
        }
        tables.into_iter().map(Table::finish).collect()
    }
}
