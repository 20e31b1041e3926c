//! Joining each call with the work that it issued.

mod events;
mod marker_data;

use std::io;
use std::path::Path;

use filter::CallFilter;
use foldhash::HashMap;
use marker_data::PendingPayloads;
use record::capture::ProcessReader;
use record::{
    Body, Collection, CopyBatch, Domain, Marker, MarkerData, Record, Request, Span, Windows,
};

use crate::by_call::{ByCall, Item};
use crate::catalog::LocalIds;
use crate::choice::{Around, Choice};
use crate::counter_samples::Origin;
use crate::in_flight::Watch;
use crate::nesting::{Nesting, Origins};
use crate::numbering::Numbering;
use crate::projection::Projector;
use crate::ranges::Ranges;
use crate::sorter::{Ahead, Key, Sorted, Sorter};
use crate::{
    Catalog, CounterSample, Event, IssuingCall, OnProgress, PROGRESS_STEP, Paths, Result, Sample,
    Tally, View, What, spill_failed,
};

pub struct Joiner<'a> {
    /// That of the process that is being added.
    pub request: &'a Request,
    view: &'a View,
    spill: &'a Path,
    progress: OnProgress<'a>,
    pub numbers: Numbering,
    pub events: Sorter<Event>,
    /// How many of the events are hidden.
    pub hidden: u64,
    pub paths: Paths,
    pub calls: Sorter<IssuingCall>,
    pub projector: Projector,
    pub counter_samples: Sorter<CounterSample>,
}

/// The records with one correlation id.
#[derive(Default)]
struct Group {
    correlation: u64,
    id: u64,
    around: Around,
    /// That of its first record, as the process numbers it.
    own_thread: u32,
    /// It began outside the collection windows.
    trimmed: bool,
    /// The outermost first. They wait for the group's end, when their work is known.
    calls: Vec<Event>,
    /// Which of the calls is the first that is shown.
    shown_call: Option<usize>,
    /// Something that they caused is shown.
    has_effect: bool,
    issued: Option<IssuingCall>,
    /// By position in a graph launch, and by their kernel's start if they give it.
    samples: HashMap<(Option<u32>, u64), Sample>,
    /// The sizes of its batches of copies, each with the times of its copy.
    batches: Vec<(Span, CopyBatch)>,
    kernels: u32,
    /// In a graph launch that was counted, the node of the latest kernel.
    replayed_node: Option<u64>,
}

/// What is kept while one process is joined.
struct Process<'a> {
    local: &'a LocalIds,
    windows: &'a Windows,
    origins: Origins,
    catalog: &'a Catalog,
    tally: &'a mut Tally,
    choice: Choice,
    /// By index of function.
    shows_function: Vec<bool>,
    projects: bool,
    occurrences: HashMap<Shape<'a>, u64>,
}

/// A mangled name, a GPU, a grid and a workgroup.
type Shape<'a> = (&'a str, u32, [u64; 3], [u32; 3]);

impl<'a> Joiner<'a> {
    pub fn new(
        request: &'a Request,
        view: &'a View,
        spill: &'a Path,
        progress: OnProgress<'a>,
    ) -> Self {
        let (events, calls, projector) =
            (Sorter::new(spill), Sorter::new(spill), Projector::new(spill));
        Self {
            request,
            view,
            spill,
            progress,
            numbers: Numbering::default(),
            events,
            hidden: 0,
            paths: Paths::default(),
            calls,
            projector,
            counter_samples: Sorter::new(spill),
        }
    }

    /// Returns the latest time in the process's records.
    pub fn add_process(
        &mut self,
        reader: &ProcessReader,
        local: &LocalIds,
        catalog: &Catalog,
        tally: &mut Tally,
    ) -> Result<u64> {
        let (spill, request, view) = (self.spill, self.request, self.view);
        let mut choice = Choice::new(&[&request.filter, &view.filter], view.renames_kernels, spill);
        let (mut ranges, mut by_call) = (Ranges::new(local.index, spill), ByCall::new(spill));
        let (mut last_time, mut has_markers, mut read, mut malformed) =
            (local.finished_at, false, 0, 0);
        let progress = self.progress;
        let mut count = |end: u64| {
            (last_time, read) = (last_time.max(end), read + 1);
            if read % PROGRESS_STEP == 0 {
                progress("reading", read, None);
            }
        };
        let mut payloads = PendingPayloads::default();
        reader.markers(&mut tally.damage, |record| {
            count(record.span.end);
            choice.holds(&record);
            let Record { span: Span { start: time, .. }, thread, correlation, body } = record;
            match body {
                Body::Marker(marker) => {
                    let structured = payloads.take(thread, time);
                    if self.traces(Domain::Marker) || self.is_collective(&marker.domain) {
                        has_markers = true;
                        ranges.add(time, thread, correlation, marker, structured)
                    }
                }
                Body::MarkerData(MarkerData::Payload(raw)) => payloads.add(thread, time, raw),
                Body::MarkerData(MarkerData::Sample(raw)) if self.traces(Domain::Marker) => {
                    let origin = Origin { process: local.index, thread, time, shift: reader.shift };
                    let is_read = self.add_sample(&raw, origin, catalog);
                    tally.unread_counter_samples += u64::from(!is_read);
                }
                _ => {}
            }
        })?;
        let nests = view.for_analysis && has_markers && request.records_kernels();
        if nests {
            choice.hold_calls(spill);
        }
        let needs_ranges = choice.needs_ranges();
        reader.frames(&mut tally.damage, |frame| {
            count(frame.span.end);
            if needs_ranges || !by_call.leaves(&frame) {
                match frame.record() {
                    Some(record) if choice.holds(&record) => {}
                    Some(Record { body: Body::NewNode(_), .. }) => {}
                    Some(record) => by_call.push(record, Around::default()),
                    None => malformed += 1,
                }
            }
        })?;
        tally.damage.chunks += malformed;
        let filters = [&request.scope, &view.scope].map(CallFilter::new);
        let shows_function = catalog.functions.iter().map(|function| {
            self.traces(Domain::of_layer(function.layer))
                && filters.iter().all(|filter| filter.takes(&function.name))
        });
        let (shows_function, projects) =
            (shows_function.collect(), view.projects_ranges && has_markers);
        let join = || {
            let markers = ranges.finish(last_time, spill, tally)?;
            let (markers, origins) =
                self.release_calls(&mut choice, markers, nests, &mut by_call)?;
            let occurrences = HashMap::default();
            let process = Process {
                local,
                windows: &catalog.processes[local.index as usize].windows,
                origins,
                catalog,
                tally,
                choice,
                shows_function,
                projects,
                occurrences,
            };
            self.join(by_call.count(), by_call.finish(reader)?, markers, process)
        };
        let watch = join().map_err(spill_failed(spill))?;
        tally.in_flight.extend(watch.finish(reader, spill)?);
        Ok(last_time)
    }

    /// Passes on the calls that were held back. If it `nests`, they and the markers get their paths.
    fn release_calls(
        &mut self,
        choice: &mut Choice,
        markers: Sorted<Event>,
        nests: bool,
        by_call: &mut ByCall,
    ) -> io::Result<(Sorted<Event>, Origins)> {
        if !nests {
            choice.release_calls(|record, around| {
                if matches!(record.body, Body::Call(_)) {
                    by_call.push(record, around);
                }
                Ok(())
            })?;
            return Ok((markers, Origins::default()));
        }
        let mut nesting = Nesting::new(markers, &mut self.paths, self.spill);
        choice.release_calls(|record, around| {
            match (record.thread, record.span.start, &record.body) {
                (thread, time, Body::NewNode(new)) => nesting.add_node(thread, time, *new),
                (thread, time, _) => nesting
                    .path_at(thread, time)
                    .map(|path| by_call.push(record, Around { path, ..around })),
            }
        })?;
        nesting.finish()
    }

    fn hide(&mut self, event: Event) {
        if self.view.for_analysis && event.times().is_some_and(|span| self.is_in_view(span)) {
            self.hidden += 1;
            self.events.push(time_order(&event), &Event { hidden: true, ..event });
        }
    }

    fn traces(&self, domain: Domain) -> bool {
        self.request.domains.contains(&domain)
    }

    fn is_collective(&self, marker_domain: &str) -> bool {
        marker_domain == Marker::COLLECTIVE_DOMAIN && self.traces(Domain::Collective)
    }

    fn is_in_view(&self, span: Span) -> bool {
        self.view.window.is_none_or(|window| window.overlaps(span))
    }

    /// Judges a group by its first record.
    fn is_trimmed(&self, record: &Record, windows: &Windows) -> bool {
        match record.body.placement() {
            // With no call, it was issued during a pause, whenever it ran.
            Some(_) => self.request.collection != Collection::Always,
            None => record.span != Span::UNTIMED && !windows.cover(record.span.start),
        }
    }

    fn join(
        &mut self,
        total: u64,
        batches: Ahead<Item>,
        markers: Sorted<Event>,
        mut process: Process,
    ) -> io::Result<Watch> {
        let (mut markers, mut group, mut watch) =
            (markers.peekable(), Group::default(), Watch::default());
        let replays = self
            .request
            .counters
            .iter()
            .flat_map(|request| &request.groups)
            .any(|group| group.replay);
        // Markers take their ids in among the calls, so that ids rise with time.
        let mut add_markers_until = |joiner: &mut Self, process: &mut Process, time: u64| {
            while let Some(marker) =
                markers.next_if(|next| !next.as_ref().is_ok_and(|next| next.span.start > time))
            {
                joiner.add_marker(marker?, process);
            }
            io::Result::Ok(())
        };
        let mut done = 0;
        for batch in batches {
            for item in batch? {
                done += 1;
                if done % PROGRESS_STEP == 0 {
                    (self.progress)("joining", done, Some(total));
                }
                let Some((record, around)) = item else {
                    process.tally.damage.chunks += 1;
                    continue;
                };
                if record.correlation != group.correlation || record.correlation == 0 {
                    if matches!(record.body, Body::Call(_)) {
                        add_markers_until(self, &mut process, record.span.start)?;
                    }
                    self.close(&mut group, &mut process);
                    let trimmed = self.is_trimmed(&record, process.windows);
                    let (correlation, calls) = (record.correlation, group.calls);
                    group = Group {
                        correlation,
                        around,
                        own_thread: record.thread,
                        trimmed,
                        calls,
                        ..Group::default()
                    };
                }
                // Replayed kernels have no times either, nor has a graph that was built for replay.
                let is_node = || record.body.placement().is_some_and(|at| at.graph.is_some());
                let may_lack_times = self.request.counters.is_some()
                    && (replays
                        || is_node()
                        || !group.samples.is_empty()
                        || group.replayed_node.is_some());
                if !may_lack_times {
                    let launch = group.calls.first().map(|call| (group.own_thread, call.span));
                    watch.add(&record, launch, process.local, &mut self.numbers);
                }
                if !group.trimmed && self.add(record, &mut group, &mut process).is_none() {
                    process.tally.dangling += 1;
                }
            }
        }
        self.close(&mut group, &mut process);
        add_markers_until(self, &mut process, u64::MAX).map(|()| watch)
    }

    fn add_marker(&mut self, mut event: Event, process: &mut Process) {
        if !process.windows.cover(event.span.start) {
            return;
        }
        (event.id, event.thread) = (self.numbers.next_id(), self.numbers.thread(event.thread));
        if self.is_in_view(event.span) {
            let definitions = process.catalog.definitions(&event);
            if let What::Marker(marker) = &mut event.what {
                process.tally.partial_payloads += u64::from(definitions.fields(marker).is_partial);
                marker.collective = self.is_collective(&marker.domain);
                process.tally.unfinished_ranges += u64::from(marker.unfinished);
            }
            self.events.push(time_order(&event), &event);
            if process.projects {
                self.projector.add_marker(&event);
            }
        }
    }
}

fn time_order(event: &Event) -> Key {
    match (event.times(), event.issued_at) {
        (Some(span), _) => (span.start, !span.end),
        (None, 0) => (u64::MAX, u64::MAX),
        (None, call) => (call, u64::MAX),
    }
}
