//! A timeline that is being read.

use std::sync::Arc;

use capture::ProcessReader;

use crate::attribute::Paths;
use crate::catalog::Catalog;
use crate::correlate::{EventBatch, JoinOutcome, join_process};
use crate::counter_samples::CounterSample;
use crate::error::Result;
use crate::event::Event;
use crate::input::ProcessInput;
use crate::issued::IssuingCall;
use crate::merge::{PROCESSES_AT_ONCE, Translation, Translator, join_in_parallel, send_merged};
use crate::prefetch::{Prefetcher, SendBatch};
use crate::sorter::Merge;
use crate::tally::Tally;

/// A progress callback. Its arguments are the phase, the records that are done, and their total.
pub type OnProgress<'a> = &'a dyn Fn(&'static str, u64, u64);

pub struct Timeline {
    pub catalog: Arc<Catalog>,
    /// The paths of the events that have been read so far.
    pub paths: Paths,
    /// About how many events there are before any filter, for showing progress.
    pub estimated_events: u64,
    batches: Prefetcher<EventBatch, TimelineSummary>,
}

/// What a timeline holds besides its events. It is complete only once those have been read.
#[derive(Default)]
pub struct TimelineSummary {
    pub tally: Tally,
    /// The calls that issued GPU work, in the order of time.
    pub calls: Merge<IssuingCall>,
    /// The processes' bookmarks. Store each as its process's blob, under [`crate::BOOKMARKS_BLOB`].
    pub bookmarks: Vec<(ProcessReader, Vec<u8>)>,
    samples: Merge<CounterSample>,
    /// Each process's translation. There are none if the timeline has only one process.
    translations: Vec<Translation>,
}

impl TimelineSummary {
    /// The next sample of the program's own counters, in the order of time.
    pub fn next_counter_sample(&mut self) -> Result<Option<CounterSample>> {
        let Some(mut sample) = self.samples.pop()? else { return Ok(None) };
        if let Some(translation) = self.translations.get(sample.process as usize) {
            sample.thread = translation.thread(sample.thread);
        }
        Ok(Some(sample))
    }

    fn add(&mut self, outcome: JoinOutcome, reader: ProcessReader) {
        self.tally.add_findings(outcome.tally);
        self.calls.append(outcome.calls);
        self.samples.append(outcome.samples);
        self.bookmarks.extend(outcome.bookmarks.map(|blob| (reader, blob)));
    }
}

impl Timeline {
    /// `tally` holds what the processes' metadata say. Only `processes` should share the catalog, or it is cloned.
    pub(crate) fn start(
        catalog: Arc<Catalog>,
        mut processes: Vec<(ProcessInput, ProcessReader)>,
        tally: Tally,
        progress: OnProgress,
    ) -> Result<Self> {
        let estimated_events = processes.iter().map(|(input, _)| input.estimated_events()).sum();
        let mut summary = TimelineSummary { tally, ..TimelineSummary::default() };
        let (catalog, batches) = if processes.len() == 1 {
            let (input, reader) = processes.remove(0);
            let produce = move |send: SendBatch<_>| {
                summary.add(join_process(&Arc::new(input), send)?, reader);
                Ok(summary)
            };
            (catalog, Prefetcher::start("join", produce)?)
        } else {
            let joined = |done| progress("reading", done, estimated_events);
            start_merged(catalog, processes, summary, &joined)?
        };
        Ok(Self { catalog, paths: Paths::default(), estimated_events, batches })
    }

    /// The next events by start time, an enclosing one before those inside it. `None` after the last, or after an
    /// error that [`Self::finish`] then gives.
    pub fn next_batch(&mut self) -> Option<Vec<Event>> {
        let EventBatch { events, new_paths } = self.batches.next_batch()?;
        new_paths.into_iter().for_each(|(parent, name)| _ = self.paths.add(parent, name));
        Some(events)
    }

    pub fn finish(self) -> Result<(Paths, TimelineSummary)> {
        Ok((self.paths, self.batches.finish()?))
    }
}

/// Joins all the processes, and then starts merging their events.
fn start_merged(
    catalog: Arc<Catalog>,
    processes: Vec<(ProcessInput, ProcessReader)>,
    mut summary: TimelineSummary,
    on_joined: &dyn Fn(u64),
) -> Result<(Arc<Catalog>, Prefetcher<EventBatch, TimelineSummary>)> {
    let mut translator = Translator::default();
    let mut events = Merge::default();
    let mut events_joined = 0;
    let mut processes = processes.into_iter();
    while processes.len() > 0 {
        let (inputs, readers): (Vec<_>, Vec<_>) =
            processes.by_ref().take(PROCESSES_AT_ONCE).unzip();
        events_joined += inputs.iter().map(ProcessInput::estimated_events).sum::<u64>();
        for (mut joined, reader) in join_in_parallel(inputs)?.into_iter().zip(readers) {
            let translation = translator.add(&catalog, summary.translations.len(), &joined);
            for in_flight in &mut joined.outcome.tally.in_flight {
                translation.offsets.apply_to_stream(&mut in_flight.stream);
            }
            summary.translations.push(translation);
            summary.add(joined.outcome, reader);
            events.append(joined.events);
        }
        on_joined(events_joined);
    }

    let mut catalog = Arc::unwrap_or_clone(catalog);
    for (process, translation) in summary.translations.iter().enumerate() {
        translation.apply_to_catalog(&mut catalog, process);
    }
    let produce = move |send: SendBatch<_>| {
        send_merged(events, &summary.translations, &translator.paths, send)?;
        Ok(summary)
    };
    Ok((Arc::new(catalog), Prefetcher::start("merge", produce)?))
}
