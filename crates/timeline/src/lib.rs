//! One run of a capture as a stream of events in time order, joined and named.
//!
//! Records arrive in any order and at any lateness, so they are sorted twice: each process's by
//! correlation id, which brings a call and its work together, and then everything by time. Both sorts
//! spill to disk, so memory does not grow with the trace.

mod alignment;
mod by_call;
mod catalog;
mod choice;
mod event;
mod in_flight;
mod issued;
mod join;
mod nesting;
mod numbering;
mod paths;
mod projection;
mod purpose;
mod ranges;
mod sorter;
mod tally;

use std::io;
use std::path::{Path, PathBuf};

pub use alignment::{AlignedRow, Alignment, Series};
pub use catalog::{Agent, Catalog, KernelInfo, ProcessInfo};
pub use event::*;
pub use in_flight::{InFlight, Work};
pub use issued::IssuingCall;
use join::Joiner;
pub use paths::{OTHER_NAMES, Paths, RangePath};
pub use projection::Projection;
pub use purpose::Purpose;
use record::capture::{self, Capture, Damage, ProcessReader};
use record::{Fact, KernelFilter, Process, Scope, Span};
pub use sorter::{Sorted, Sorter};
pub use tally::{Loss, Tally};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error("cannot use a temporary file in {} for sorting: {cause}", folder.display())]
    Spill { folder: PathBuf, cause: io::Error },
}

pub type Result<T> = std::result::Result<T, Error>;

/// Is told the stage, how many records are done and, if it is known, of how many.
pub type OnProgress<'a> = &'a dyn Fn(&'static str, u64, Option<u64>);
/// How many records pass between two reports of progress.
const PROGRESS_STEP: u64 = 1 << 16;

/// What to take from a run, within what it was asked to record.
#[derive(Clone, Default)]
pub struct View {
    pub filter: KernelFilter,
    pub scope: Scope,
    /// Only these processes.
    pub only: Option<Vec<Process>>,
    /// Only the events that overlap this, and the calls that issued them.
    pub window: Option<Span>,
    pub renames_kernels: bool,
    /// Fill [`Timeline::calls`].
    pub lists_calls: bool,
    /// Fill [`Timeline::projections`].
    pub projects_ranges: bool,
    /// Give events their [`Event::range`], and add the [`Event::hidden`] ones.
    pub for_analysis: bool,
}

pub struct Timeline {
    pub catalog: Catalog,
    pub tally: Tally,
    /// By start time, an enclosing one before those in it. One with no time of its own stands where
    /// its call does.
    pub events: Stream<Event>,
    /// Of those that are not hidden.
    pub event_count: u64,
    pub calls: Stream<IssuingCall>,
    pub projections: Stream<Projection>,
}

impl Timeline {
    /// Reads run `index`. Temporary files go in `spill`.
    pub fn build(
        capture: &Capture,
        index: usize,
        view: &View,
        spill: &Path,
        progress: OnProgress,
    ) -> Result<Self> {
        let request = &capture.manifest.runs[index].request;
        let members = members(capture, index)?;
        // Of every process, so that an agent has one number in every view.
        let facts = members.iter().flat_map(|member| &member.facts);
        let (mut catalog, mut tally) =
            (Catalog::new(&capture.manifest.host, facts), Tally::default());
        let mut joiner = Joiner::new(request, view, spill, progress);
        for Member { process, facts, damage, reader } in members {
            if !filter::takes_process(&view.scope, &process)
                || view.only.as_ref().is_some_and(|only| !only.contains(&process))
            {
                continue;
            }
            let local = catalog.add_process(&facts, &request.collection);
            tally.add_facts(&facts, local.index);
            tally.damage.chunks += damage.chunks;
            tally.damage.stopped_processes += damage.stopped_processes;
            tally.damage.limited_processes += damage.limited_processes;
            let last_time = joiner.add_process(&reader, &local, &catalog, &mut tally)?;
            catalog.processes[local.index as usize].last_time = last_time;
        }
        catalog.paths = joiner.paths;
        Ok(Self {
            catalog,
            tally,
            event_count: joiner.events.count() - joiner.hidden,
            events: Stream::new(joiner.events.finish(), spill)?,
            calls: Stream::new(joiner.calls.finish(), spill)?,
            projections: Stream::new(joiner.projector.finish(spill), spill)?,
        })
    }
}

struct Member {
    process: Process,
    facts: Vec<Fact>,
    damage: Damage,
    reader: ProcessReader,
}

/// A run's processes, in the order in which they began to record.
fn members(capture: &Capture, index: usize) -> Result<Vec<Member>> {
    let is_going = capture.manifest.runs[index].outcome.is_none() && capture.is_being_written();
    let mut members = Vec::new();
    for mut reader in capture::processes_of_run(&capture.run_path(index))? {
        if is_going {
            reader.freeze();
        }
        let mut damage = Damage::default();
        let facts = reader.facts(&mut damage)?;
        let process = facts.iter().find_map(|fact| {
            if let Fact::Process(process) = fact { Some(process.clone()) } else { None }
        });
        if process.is_some() || !is_going {
            members.push(Member { process: process.unwrap_or_default(), facts, damage, reader });
        }
    }
    members.sort_by_key(|member| member.process.time);
    Ok(members)
}

pub fn processes(capture: &Capture, index: usize) -> Result<Vec<Process>> {
    Ok(members(capture, index)?.into_iter().map(|member| member.process).collect())
}

/// The latest time in a run's records.
pub fn last_time(capture: &Capture, index: usize) -> Result<u64> {
    let mut last = capture.manifest.runs[index].start;
    for Member { reader, mut damage, .. } in members(capture, index)? {
        reader.markers(&mut damage, |marker| last = last.max(marker.span.end))?;
        reader.frames(&mut damage, |frame| last = last.max(frame.span.end))?;
    }
    Ok(last)
}

pub struct Stream<T> {
    sorted: Sorted<T>,
    spill: PathBuf,
}

impl<T> Stream<T> {
    fn new(sorted: io::Result<Sorted<T>>, spill: &Path) -> Result<Self> {
        Ok(Self { sorted: sorted.map_err(spill_failed(spill))?, spill: spill.to_owned() })
    }
}

impl<T: serde::de::DeserializeOwned> Stream<T> {
    /// Quicker than taking large items one by one.
    pub fn batches(mut self) -> impl Iterator<Item = Result<Vec<T>>> {
        std::iter::from_fn(move || {
            Some(self.sorted.next_batch()?.map_err(spill_failed(&self.spill)))
        })
    }
}

impl<T: serde::de::DeserializeOwned> Iterator for Stream<T> {
    type Item = Result<T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(self.sorted.next()?.map_err(spill_failed(&self.spill)))
    }
}

fn spill_failed(folder: &Path) -> impl Fn(io::Error) -> Error + '_ {
    move |cause| Error::Spill { folder: folder.to_owned(), cause }
}
