//! Parquet: `parquet/TABLE/run=NAME/rank=N/part.parquet`.

mod dictionary;
mod layouts;
mod partition;
mod table;

use std::collections::BTreeSet;

use model::Position;
use partition::{Partition, PartitionKey};
use serde::{Deserialize, Serialize};
use timeline::{Event, Paths, ProcessInfo, Sortable, Sorter};

use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub const PARQUET_FOLDER: &str = "parquet";
/// With more partitions than this, events are first sorted by partition, so that memory and open files stay few.
const PARTITIONS_AT_ONCE: usize = 2;

pub struct Parquet<'a> {
    partitions: Vec<Partition<'a>>,
    partition_of_process: Vec<usize>,
    /// The events that wait for their partition's turn, if there are too many partitions to write at once.
    waiting: Option<Sorter<WaitingEvent>>,
}

#[derive(Serialize, Deserialize)]
struct WaitingEvent {
    partition: usize,
    event: Event,
}

impl Sortable for WaitingEvent {
    type Key = usize;

    fn key(&self) -> usize {
        self.partition
    }

    fn heap_bytes(&self) -> usize {
        self.event.heap_bytes()
    }
}

impl<'a> Parquet<'a> {
    /// `name` is the run's name, if the user gave one.
    pub fn new(run: &'a RunContext<'a>, destination: &Destination, name: Option<&str>) -> Self {
        let key_of = |ProcessInfo { position, .. }: &ProcessInfo| PartitionKey {
            run_name: run_name(name, position, &run.about.folder),
            rank: position.rank.map_or(0, |rank| rank.number),
        };
        let process_keys = Vec::from_iter(run.catalog.processes.iter().map(key_of));
        let keys = Vec::from_iter(BTreeSet::from_iter(&process_keys));
        let index_of = |own| keys.partition_point(|&other| other < own);
        let partition =
            |&key: &&PartitionKey| Partition::new(run, destination.clone(), key.clone());
        Self {
            partitions: keys.iter().map(partition).collect(),
            partition_of_process: process_keys.iter().map(index_of).collect(),
            waiting: (keys.len() > PARTITIONS_AT_ONCE).then(|| Sorter::new(run.spill_folder)),
        }
    }
}

/// The value of a partition's `run` key. Each execution has its own name, so that several trees of tables can be copied
/// into one, and ids stay unique in a partition.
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

impl Exporter for Parquet<'_> {
    fn add_event(&mut self, event: &Event, paths: &Paths) -> Result<()> {
        let partition = self.partition_of_process[event.process as usize];
        match &mut self.waiting {
            Some(waiting) => waiting.push(WaitingEvent { partition, event: event.clone() }),
            None => self.partitions[partition].add_event(event, paths)?,
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let mut files = Vec::new();
        let mut ranks_with_source = BTreeSet::new();
        for (index, mut partition) in self.partitions.into_iter().enumerate() {
            while let Some(waiting) = &mut self.waiting
                && let Some(next) = waiting.pop_if(|owner| owner == index)?
            {
                partition.add_event(&next.event, results.paths)?;
            }
            if index == 0 {
                results.gaps.iter().try_for_each(|gap| partition.add_gap(gap))?;
            }
            // A rank's samples are added up over its job steps and tasks, so only its first partition gets them.
            if let Some(statistics) = results.statistics
                && ranks_with_source.insert(partition.rank())
            {
                partition.add_kernel_source(statistics)?;
            }
            files.extend(partition.finish(results.paths)?);
        }
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_named_after_its_job_and_stays_one_folder() {
        let in_job = Position { job: Some(7), step: Some(2), ..Position::default() };
        assert_eq!(run_name(None, &Position::default(), ""), "local");
        assert_eq!(run_name(None, &in_job, "pmc_1/part_2"), "job_7.step_2.pmc_1_part_2");
        assert_eq!(run_name(Some("a=b"), &in_job, ""), "a_b.step_2");
    }
}
