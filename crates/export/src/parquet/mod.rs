//! Parquet: `parquet/TABLE/run=NAME/rank=N/part.parquet`.

mod columns;
mod rows;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use analysis::Statistics;
use columns::{Cell, Table};
use record::Position;
use rows::Row;
use timeline::{Event, Paths, ProcessInfo, Sorter, What};

use crate::{Destination, Error, Exporter, FinishedFile, Result, Run};

pub const PARQUET_FOLDER: &str = "parquet";
/// With more, events are first sorted by partition, so that memory and open files stay few.
const PARTITIONS_AT_ONCE: usize = 2;

/// A run's name, and a rank.
type Partition = (String, u64);

pub struct Parquet<'a> {
    run: Run<'a>,
    destination: Destination,
    partitions: Vec<Partition>,
    /// By process.
    partition_of: Vec<usize>,
    waiting: Option<Sorter<Event>>,
    open: BTreeMap<(usize, &'static str), Table>,
    finished: Vec<FinishedFile>,
    /// The latest path of ranges, with its text.
    range: (u32, String),
}

impl<'a> Parquet<'a> {
    pub fn new(
        run: Run<'a>,
        destination: Destination,
        name: Option<&str>,
        spill: &std::path::Path,
    ) -> Self {
        let of_process = |ProcessInfo { position, .. }: &ProcessInfo| {
            (
                run_name(name, position, &run.about.folder),
                position.rank.map_or(0, |rank| rank.number),
            )
        };
        let by_process: Vec<_> = run.catalog.processes.iter().map(of_process).collect();
        let partitions = Vec::from_iter(std::collections::BTreeSet::from_iter(by_process.clone()));
        Self {
            partition_of: by_process
                .iter()
                .map(|own| partitions.partition_point(|other| other < own))
                .collect(),
            waiting: (partitions.len() > PARTITIONS_AT_ONCE).then(|| Sorter::new(spill)),
            run,
            destination,
            partitions,
            open: BTreeMap::new(),
            finished: Vec::new(),
            range: (Paths::OUTSIDE, String::new()),
        }
    }

    fn write(&mut self, event: &Event) -> Result<()> {
        if event.range != self.range.0 {
            self.range = (event.range, self.run.catalog.paths.text(event.range));
        }
        let Self { run, destination, open, range, .. } = self;
        let number = self.partition_of[event.process as usize];
        let partition = (number, &self.partitions[number]);
        let mut row = first_cells(partition.1);
        let range = (range.0 != Paths::OUTSIDE).then_some(range.1.as_str());
        let Some(table) = rows::describe(*run, event, range, &mut row) else { return Ok(()) };
        add(open, destination, partition, table, &row)?;
        let What::Kernel(dispatch) = &event.what else { return Ok(()) };
        row.retain(|(name, _)| ["run", "rank", "dispatch_id", "name"].contains(name));
        for (counter, value) in run.counters.values(dispatch) {
            let own = [("counter", Cell::Text(Some(&counter.name))), ("value", Cell::Real(value))];
            add(open, destination, partition, "counters", &[&row[..], &own].concat())?;
        }
        Ok(())
    }

    fn close_tables(&mut self) -> Result<()> {
        std::mem::take(&mut self.open)
            .into_values()
            .try_for_each(|table| table.finish().map(|file| self.finished.push(file)))
    }
}

/// Each execution has its own, so that trees can be copied into one and ids stay unique in a partition.
fn run_name(given: Option<&str>, at: &Position, pass: &str) -> String {
    let job = at.job.map_or("local".into(), |job| format!("job_{job}"));
    let parts = [
        Some(given.map_or(job, String::from)),
        at.task.map(|task| format!("task_{task}")),
        at.step.map(|step| format!("step_{step}")),
        (!pass.is_empty()).then(|| pass.into()),
    ];
    let name = Vec::from_iter(parts.into_iter().flatten()).join(".");
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_")
}

/// They are in the files too, for readers that take no partitions from a list of paths.
fn first_cells((name, rank): &Partition) -> Row<'_> {
    let mut row = Row::with_capacity(32);
    row.extend([("run", Cell::Text(Some(name))), ("rank", Cell::Integer(Some(*rank)))]);
    row
}

fn add(
    open: &mut BTreeMap<(usize, &'static str), Table>,
    destination: &Destination,
    (number, (name, rank)): (usize, &Partition),
    table: &'static str,
    row: &[(&str, Cell)],
) -> Result<()> {
    match open.entry((number, table)) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let path = format!("{PARQUET_FOLDER}/{table}/run={name}/rank={rank}/part.parquet");
            entry.insert(Table::create(destination, &path, row)?)
        }
    }
    .add(row)
}

impl Exporter for Parquet<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        match &mut self.waiting {
            Some(waiting) => {
                waiting.push((self.partition_of[event.process as usize] as u64, 0), event)
            }
            None => self.write(event)?,
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: Option<&Statistics>) -> Result<Vec<FinishedFile>> {
        let folder = self.destination.folder.join(PARQUET_FOLDER);
        let failed = |cause: io::Error| Error { path: folder.clone(), cause };
        let mut current = 0;
        for event in self
            .waiting
            .take()
            .map(Sorter::finish)
            .transpose()
            .map_err(failed)?
            .into_iter()
            .flatten()
        {
            let event = event.map_err(failed)?;
            if std::mem::replace(&mut current, self.partition_of[event.process as usize]) != current
            {
                self.close_tables()?;
            }
            self.write(&event)?;
        }
        for (gap, partition) in
            self.run.gaps.iter().zip(self.partitions.first().into_iter().cycle())
        {
            let row = [&first_cells(partition)[..], &[("reason", Cell::Text(Some(gap)))]].concat();
            add(&mut self.open, &self.destination, (0, partition), "incomplete", &row)?;
        }
        self.close_tables().map(|()| self.finished)
    }
}
