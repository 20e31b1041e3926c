//! CSV: a file for each category that has events. The columns are rocprofv3's, in its order, and then ours.

mod agents;
mod by_dispatch;
mod counters;
mod layouts;
mod pools;
mod processes;
mod samples;
mod sources;
mod stats;
mod steps;
mod table;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub use by_dispatch::DispatchTable;
use model::{Domain, RecordBody, WaveSample};
use samples::WaveSampleTable;
use table::Table;
use timeline::{Category, CounterSample, Event, Paths};

use crate::row::{Field, Row, SOURCE};
use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub struct Csv<'a> {
    run: &'a RunContext<'a>,
    destination: Destination,
    traces: BTreeMap<Category, Trace>,
    counters: Option<Table>,
    marker_counters: Option<Table>,
    /// The table of PC samples for each sampling method.
    wave_samples: BTreeMap<&'static str, WaveSampleTable>,
    /// Whether a kernel trace was asked for. Counter collection records kernels even if it was not.
    traces_kernels: bool,
}

struct Trace {
    table: Table,
    fields: Vec<Field>,
}

impl<'a> Csv<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: Destination) -> Self {
        Self {
            run,
            destination,
            traces: BTreeMap::new(),
            counters: None,
            marker_counters: None,
            wave_samples: BTreeMap::new(),
            traces_kernels: run.about.request.traces(Domain::Kernel),
        }
    }

    fn trace_for(&mut self, event: &Event) -> Result<&mut Trace> {
        let category = self.run.catalog.category(event);
        Ok(match self.traces.entry(category) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut layout = layouts::layout_for(event);
                layout.extend(self.run.shows_source_of(event).then(|| ("Source".into(), SOURCE)));
                let (headings, fields): (Vec<_>, _) = layout.into_iter().unzip();
                let name = format!("{}_trace.csv", self.run.catalog.stem(category));
                let table = Table::create(&self.destination, &name, &headings.join(","))?;
                entry.insert(Trace { table, fields })
            }
        })
    }
}

/// The table in `slot`, which is created when its first row is due.
fn open_table<'t>(
    slot: &'t mut Option<Table>,
    destination: &Destination,
    name: &str,
    header: &str,
) -> Result<&'t mut Table> {
    match slot {
        Some(table) => Ok(table),
        empty => Ok(empty.insert(Table::create(destination, name, header)?)),
    }
}

impl Exporter for Csv<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        let row = Row::new(self.run, event);
        if event.counters().is_some() {
            let name = "counter_collection.csv";
            let table = open_table(&mut self.counters, &self.destination, name, counters::HEADER)?;
            counters::write_rows(table, &row)?;
        }
        if event.kernel().is_some() && !self.traces_kernels {
            return Ok(());
        }
        let Trace { table, fields } = self.trace_for(event)?;
        table.fields(fields, &row).end_row()
    }

    fn add_wave_sample(&mut self, event: &Event, sample: &WaveSample) -> Result<()> {
        let table = match self.wave_samples.entry(sample.operation()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(WaveSampleTable::create(&self.destination, sample)?)
            }
        };
        table.add(event, sample)
    }

    fn add_counter_sample(&mut self, sample: &CounterSample) -> Result<()> {
        let name = "marker_counter_trace.csv";
        let header = "Counter_Name,Marker_Domain,Process_Id,Thread_Id,Timestamp,Value,Unit";
        let table = open_table(&mut self.marker_counters, &self.destination, name, header)?;
        let info = &self.run.catalog.processes[sample.process as usize];
        let series = &info.definitions.series[sample.series as usize];
        table.cells([series.name.as_str(), &series.domain]);
        table.cells([info.process.pid, sample.thread]);
        table.cell(sample.time).cell(sample.value).cell(series.unit.as_str()).end_row()
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let Self { run, destination, traces, counters, marker_counters, wave_samples, .. } = *self;
        let traces = traces.into_values().map(|trace| trace.table).chain(marker_counters);
        let large_enough = traces.filter(|table| table.rows() >= run.style.minimum_records);
        let mut tables = Vec::from_iter(large_enough.chain(counters));
        for samples in wave_samples.into_values() {
            tables.extend(samples.finish(run.style.writes_statistics.then_some(&destination))?);
        }
        if let Some(statistics) = results.statistics {
            tables.extend(samples::kernel_source_table(
                &destination,
                &run.catalog.stacks,
                statistics,
            )?);
        }
        if !tables.is_empty() {
            tables.push(agents::table(&destination, run.catalog)?);
            tables.extend(pools::table(&destination, run)?);
            tables.extend(processes::table(&destination, run.catalog)?);
        }
        if let Some(statistics) = results.statistics.filter(|_| run.style.writes_statistics) {
            tables.extend(stats::tables(&destination, run, statistics, results.paths)?);
            tables.extend(counters::statistics_table(
                &destination,
                &statistics.counters,
                run.style,
            )?);
        }
        // Only a run with no collection flag keeps just the essential calls.
        let is_default_run = run.about.request.essential_calls_only && run.style.prints_summary;
        if let Some(statistics) =
            results.statistics.filter(|_| run.style.writes_statistics || is_default_run)
        {
            tables.extend(steps::tables(&destination, run.catalog, statistics)?);
            tables.extend(sources::tables(&destination, &run.catalog.stacks, statistics)?);
        }
        if !results.gaps.is_empty() {
            let table = tables.push_mut(Table::create(&destination, "incomplete.csv", "Reason")?);
            results.gaps.iter().try_for_each(|gap| table.cell(gap.as_str()).end_row())?;
        }
        tables.into_iter().map(Table::finish).collect()
    }
}
