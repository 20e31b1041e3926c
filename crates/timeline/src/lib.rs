//! One run of a capture as a stream of events in time order, joined and named.
//!
//! Records arrive in any order and at any lateness, so they are sorted twice: each process's by
//! correlation id, which brings a call and its work together, and then everything by time. Both sorts
//! spill to disk, so memory does not grow with the trace.

mod alignment;
mod by_call;
mod catalog;
mod choice;
mod counter_samples;
mod definitions;
mod event;
mod in_flight;
mod issued;
mod join;
mod layout;
mod members;
mod nesting;
mod numbering;
mod paths;
mod projection;
mod purpose;
mod ranges;
mod sorter;
mod source;
mod tally;

use std::io;
use std::path::{Path, PathBuf};

pub use alignment::{AlignedRow, Alignment, Series};
pub use catalog::{Agent, Catalog, KernelInfo, ProcessInfo};
pub use counter_samples::CounterSample;
pub use definitions::{CounterSeries, Definitions, PayloadFields};
pub use event::*;
pub use in_flight::{InFlight, Work};
pub use issued::IssuingCall;
use join::Joiner;
pub use layout::FieldValue;
use members::{Member, members};
pub use members::{last_time, processes};
pub use paths::{OTHER_NAMES, Paths, RangePath};
pub use projection::Projection;
pub use purpose::Purpose;
use record::capture;
use record::{KernelFilter, Position, Process, Scope, Span};
pub use sorter::{Sorted, Sorter};
pub use source::{Source, booted_at};
pub use tally::{Loss, Tally};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error("cannot use a temporary file in {} for sorting: {cause}", folder.display())]
    Spill { folder: PathBuf, cause: io::Error },
    #[error("{} and {} cannot be merged, as they differ in their counters", .0[0].display(), .0[1].display())]
    Unalike([PathBuf; 2]),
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
    /// The flags that gave the window, which mean the same for any run.
    pub window_flags: Vec<String>,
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
    /// By time.
    pub counter_samples: Stream<CounterSample>,
}

impl Timeline {
    /// Reads run `index`. Temporary files go in `spill`.
    pub fn build(
        source: &Source,
        index: usize,
        view: &View,
        spill: &Path,
        progress: OnProgress,
    ) -> Result<Self> {
        let members = members(source, index)?;
        let requests = source.requests(index);
        // Of every process, so that an agent has one number in every view.
        let gpus =
            members.iter().flat_map(|member| member.devices.iter().map(|gpu| (member.host, gpu)));
        let (mut catalog, mut tally) =
            (Catalog::new(&source.manifest.host, gpus), Tally::default());
        let mut joiner = Joiner::new(&source.manifest.runs[index].request, view, spill, progress);
        for Member { process, capture, host, reader, .. } in members {
            if !filter::takes_process(&view.scope, &process)
                || view.only.as_ref().is_some_and(|only| !only.contains(&process))
            {
                continue;
            }
            let facts = reader.facts(&mut tally.damage)?;
            let local = catalog.add_process(&facts, &requests[&capture].collection, host);
            tally.add_facts(&facts, local.index);
            (joiner.request, joiner.numbers.capture) =
                (&requests[&capture], source.is_merged().then_some(capture));
            let last_time = joiner.add_process(&reader, &local, &catalog, &mut tally)?;

            let (info, numbers) =
                (&mut catalog.processes[local.index as usize], &mut joiner.numbers);
            let launcher = source.captures[capture].manifest.position;
            // gputrace may have been told the rank's variables.
            info.position =
                Position { rank: process.rank().or(launcher.rank), ..process.position() };
            (info.last_time, info.own_pid, info.capture) = (last_time, process.pid, capture);
            [info.process.pid, info.process.parent_pid] =
                [process.pid, process.parent_pid].map(|id| numbers.thread(id));
            info.pool_sizes
                .retain(|size| view.window.is_none_or(|window| window.contains(size.time)));
            let mut names = Vec::from_iter(info.thread_names.drain());
            names.sort();
            info.thread_names
                .extend(names.into_iter().map(|(thread, name)| (numbers.thread(thread), name)));
        }
        catalog.paths = joiner.paths;
        Ok(Self {
            catalog,
            tally,
            event_count: joiner.events.count() - joiner.hidden,
            events: Stream::new(joiner.events.finish(), spill)?,
            calls: Stream::new(joiner.calls.finish(), spill)?,
            projections: Stream::new(joiner.projector.finish(spill), spill)?,
            counter_samples: Stream::new(joiner.counter_samples.finish(), spill)?,
        })
    }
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
