//! Turning the records that share a correlation id into events.

use foldhash::HashMap;
use model::{
    Body, Call, Collection, CopyBatch, CounterValues, Kernel, MemoryKind, Record, RecordBody, Span,
    WaveSample,
};

use super::in_flight::{InFlightTracker, Issuer};
use super::selection::{Launch, Selection};
use crate::attribute::{Attribution, CallContext};
use crate::decode::{PairedRange, ThreadSample};
use crate::event::{Event, Extras};
use crate::input::ProcessInput;
use crate::issued::IssuingCall;
use crate::numbering::ProcessIds;
use crate::sorter::Sorter;
use crate::stacks::CallSite;
use crate::tally::Tally;

/// What is known so far about the records with one correlation id.
#[derive(Default)]
struct Group {
    /// The id in the run's numbering, or 0 until one is needed.
    id: u64,
    context: CallContext,
    /// Whether the group began outside the collection windows, and so is left out.
    is_trimmed: bool,
    /// The calls, the outermost first. They wait for the end of the group, when their work is known.
    calls: Vec<Event>,
    /// Which of the calls is the first that is shown.
    first_shown_call: Option<usize>,
    /// Whether something that the calls caused is shown.
    has_shown_effect: bool,
    issuing_call: Option<Box<IssuingCall>>,
    counter_values: HashMap<CounterKey, CounterValues>,
    /// The sizes of the batches of copies, each with the times of its copy.
    copy_batches: Vec<(Span, CopyBatch)>,
    kernels_seen: u32,
    /// In a graph launch whose counters were collected, the node of the latest kernel.
    replayed_node: Option<u64>,
    /// The kernels that samples can belong to. They are listed only in a run with samples.
    sampled_kernels: Vec<SampledKernel>,
}

struct SampledKernel {
    span: Span,
    dispatch: u64,
    /// Whether the filters take the kernel, and so its samples.
    is_chosen: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RangeUse {
    Event,
    /// The range began before the part that is being read, and is needed only for the paths of what lies in it.
    AttributionOnly,
}

/// Which of a group's kernels some counter values belong to.
#[derive(PartialEq, Eq, Hash)]
struct CounterKey {
    /// The kernel's place in a graph launch, from 0.
    graph_position: Option<u32>,
    /// The kernel's start, or 0 if the values do not give it.
    start: u64,
}

/// A mangled name, a GPU, a grid and a workgroup.
type Shape<'a> = (&'a str, u32, [u64; 3], [u32; 3]);

/// Makes events from one process's records and ranges, one group at a time.
pub struct EventMaker<'a> {
    input: &'a ProcessInput,
    pub ids: ProcessIds<'a>,
    pub attribution: Attribution,
    pub tally: Tally,
    pub in_flight: InFlightTracker,
    /// The events that wait for their turn in time.
    pub events: Sorter<Event>,
    pub issuing_calls: Sorter<IssuingCall>,
    selection: Selection,
    group: Group,
    occurrences: HashMap<Shape<'a>, u64>,
    /// Whether no record is known to be missing. Otherwise a graph's counter values could land one kernel off.
    is_complete: bool,
}

impl<'a> EventMaker<'a> {
    pub fn new(input: &'a ProcessInput, ids: ProcessIds<'a>, tally: Tally) -> Self {
        let view = &input.view;
        let finds_paths = view.for_analysis && input.request.records_kernels();
        let marker_filters = [&input.request.filter, &view.filter].map(|it| it.marker.as_deref());
        let is_damaged =
            [input.damage, tally.damage].iter().any(|it| it.chunks + it.altered_files > 0);
        Self {
            input,
            ids,
            attribution: Attribution::new(finds_paths, marker_filters, view.renames_kernels),
            tally,
            in_flight: InFlightTracker::default(),
            events: Sorter::new(input.spill.folder()),
            issuing_calls: Sorter::new(input.spill.folder()),
            selection: Selection::new(input),
            group: Group::default(),
            occurrences: HashMap::default(),
            is_complete: !is_damaged && !input.has_dropped_records,
        }
    }

    /// The start of the open group's call, at which its untimed work stands too.
    pub fn earliest_held(&self) -> u64 {
        self.group.calls.first().map_or(u64::MAX, |call| call.span.start)
    }

    /// Begins the group of which this is the first record. The group before it must have been closed.
    #[inline]
    pub fn open_group(&mut self, first: &Record) {
        let input = self.input;
        self.group.is_trimmed = match first.body.placement() {
            // AMD names the thread of a dispatch that is made without HIP. Such work is not recorded at all in a pause
            // that the program makes, and in any other it can be judged only by its own start.
            Some(_) if first.thread != 0 => {
                input.request.collection != Collection::Regions
                    && first.span != Span::UNTIMED
                    && !input.info().windows.cover(first.span.start)
            }
            // Other work that has no call was issued during a pause, whenever it ran.
            Some(_) => !matches!(input.request.collection, Collection::Always),
            None => first.span != Span::UNTIMED && !input.info().windows.cover(first.span.start),
        };
        if matches!(first.body, Body::Call(_)) && input.info().has_markers {
            self.group.context = self.attribution.context_of_call(first.thread, first.span.start);
        }
    }

    #[inline]
    pub fn close_group(&mut self) {
        let input = self.input;
        let group = &mut self.group;
        for mut event in group.calls.drain(..) {
            let is_shown = matches!(&event.body, Body::Call(call) if self.selection.shows_function(call.function));
            if is_shown && (group.has_shown_effect || input.view.overlaps(event.span)) {
                self.tally.untimed += u64::from(event.times().is_none());
            } else if holds_program_up(input, &event) && analysis_needs(input, &event) {
                event.hidden = true;
            } else {
                continue;
            }
            self.events.push(event);
        }
        if let Some(issuing_call) = group.issuing_call.take() {
            self.issuing_calls.push(*issuing_call);
        }
        if !group.counter_values.is_empty() {
            self.tally.stray_counter_values += group.counter_values.len() as u64;
            group.counter_values.clear();
        }
        // The collections keep their memory for the next group.
        group.copy_batches.clear();
        group.sampled_kernels.clear();
        group.id = 0;
        group.context = CallContext::default();
        group.first_shown_call = None;
        group.has_shown_effect = false;
        group.kernels_seen = 0;
        group.replayed_node = None;
    }

    #[inline(always)]
    pub fn add_record(&mut self, record: &Record) {
        if self.in_flight.is_interested_in(record) && !self.may_lack_times(record) {
            self.in_flight.add(record, self.issuer_of(record), self.input.process, &mut self.ids);
        }
        if !self.group.is_trimmed && self.try_add_record(record).is_none() {
            self.tally.dangling += 1;
        }
    }

    #[inline(never)]
    fn issuer_of(&self, work: &Record) -> Option<Issuer> {
        let call = self.group.calls.first()?;
        let node = work.body.placement().and_then(|placement| placement.graph);
        let node = node.and_then(|node| self.attribution.stack_of_node(node.node, call.span.start));
        Some(Issuer { thread: call.thread, span: call.span, site: CallSite { node, ..call.site } })
    }

    /// Whether a record can lack times even though its work finished. Replayed kernels have none, and nor has a graph
    /// that was built for replay.
    fn may_lack_times(&self, record: &Record) -> bool {
        let Some(counters) = &self.input.request.counters else { return false };
        counters.groups.iter().any(|group| group.replay)
            || record.body.placement().is_some_and(|placement| placement.graph.is_some())
            || !self.group.counter_values.is_empty()
            || self.group.replayed_node.is_some()
    }

    /// `None` if the record refers to something that the capture lacks.
    #[inline(always)]
    fn try_add_record(&mut self, record: &Record) -> Option<()> {
        if self.group.id == 0 && !matches!(record.body, Body::Context(_) | Body::WaveSample(_)) {
            self.group.id = self.ids.numbering.next_id();
        }
        match &record.body {
            &Body::Call(mut call) => {
                call.renumber(&mut self.ids)?;
                self.add_call(record, call);
            }
            Body::Kernel(kernel) => self.add_kernel(record, kernel)?,
            // These kinds belong among the markers, or have no correlation id.
            Body::Marker(_)
            | Body::MarkerData(_)
            | Body::NewNode(_)
            | Body::HostSample(_)
            | Body::InstructionValues(_) => {
                return None;
            }
            _ => self.add_other(record)?,
        }
        Some(())
    }

    /// `body` is the record's own, in the run's numbering.
    #[inline(always)]
    fn event_of(&self, record: &Record, body: Body) -> Event {
        let mut event =
            Event::new(self.input.process, record.thread, self.group.id, record.span, body);
        event.path = self.group.context.path;
        event.site.call = self.input.local_ids.stack(record.stack);
        event.extras = Extras::of_attributes(&record.attributes);
        event
    }

    #[inline(always)]
    fn add_call(&mut self, record: &Record, call: Call) {
        let mut event = self.event_of(record, Body::Call(call));
        let group = &mut self.group;
        if !group.calls.is_empty() {
            event.ancestor = group.id;
            event.id = self.ids.numbering.next_id();
        }
        if self.selection.shows_function(call.function) {
            group.first_shown_call.get_or_insert(group.calls.len());
        }
        self.ids.numbering.note_thread(event.thread);
        group.calls.push(event);
    }

    #[inline(never)]
    fn add_other(&mut self, record: &Record) -> Option<()> {
        let mut body = record.body.clone();
        body.renumber(&mut self.ids)?;
        match body {
            // Counter values and batches describe work that comes later in the group.
            Body::Counters(values) => {
                let key = CounterKey { graph_position: values.position, start: record.span.start };
                self.group.counter_values.insert(key, values);
            }
            Body::CopyBatch(batch) => self.group.copy_batches.push((record.span, batch)),
            Body::WaveSample(sample) => self.add_wave_sample(record, sample),
            body => {
                let mut event = self.event_of(record, body);
                if self.attach_to_call(&mut event) {
                    self.events.push(event);
                }
            }
        }
        Some(())
    }

    /// Adds a sample as a hidden event, with the dispatch of the group's kernel that is nearest to it in time.
    fn add_wave_sample(&mut self, record: &Record, sample: WaveSample) {
        let time = record.span.start;
        let distance = |kernel: &&SampledKernel| {
            kernel.span.start.saturating_sub(time).max(time.saturating_sub(kernel.span.end))
        };
        let kernel = self.group.sampled_kernels.iter().min_by_key(distance);
        let is_chosen =
            kernel.map_or(!self.selection.has_kernel_filter(), |kernel| kernel.is_chosen);
        if is_chosen && self.input.view.overlaps(record.span) {
            let mut event = self.event_of(record, Body::WaveSample(sample));
            event.dispatch = kernel.map_or(0, |kernel| kernel.dispatch);
            event.hidden = true;
            self.events.push(event);
        }
    }

    /// Gives a kernel its numbers and its counters, and keeps it if the filters take it. `recorded` is the kernel in
    /// its process's own numbering.
    #[inline(always)]
    fn add_kernel(&mut self, record: &Record, recorded: &Kernel) -> Option<()> {
        let node = recorded.placement.graph.map(|graph| graph.node);
        let has_counters = self.input.request.counters.is_some();
        if has_counters && self.is_replay_artefact(node) {
            return Some(());
        }
        let position = node.map(|_| self.group.kernels_seen);
        self.group.kernels_seen += 1;
        let mut kernel = *recorded;
        kernel.renumber(&mut self.ids)?;
        let mut event = self.event_of(record, Body::Kernel(kernel));
        event.dispatch = self.ids.numbering.next_dispatch();
        self.tally.kernels_launched += 1;
        if has_counters {
            self.add_counters(&mut event, recorded.placement.device, position);
        }
        if let Some(text) = &self.group.context.innermost_text {
            event.extras_mut().new_name = Some(text.clone());
        }
        let is_chosen = !self.selection.has_kernel_filter()
            || self.selection.takes(&Launch {
                kernel: kernel.symbol,
                names: &self.input.catalog.kernel(&kernel).names,
                device_ordinal: recorded.placement.device,
                is_in_chosen_range: self.group.context.is_in_chosen_range,
                // A graph is counted whole, so its values do not show that any one kernel was chosen.
                was_counted: event.counters().is_some() && position.is_none(),
            });
        if self.input.request.sampling.is_some() {
            self.group.sampled_kernels.push(SampledKernel {
                span: event.span,
                dispatch: event.dispatch,
                is_chosen,
            });
        }
        if is_chosen && self.attach_to_call(&mut event) {
            self.events.push(event);
        }
        Some(())
    }

    /// With several passes, each run of a graph's node is recorded, and so are the profiler's own kernels. Only the
    /// first run of each node is the program's.
    fn is_replay_artefact(&mut self, node: Option<u64>) -> bool {
        let group = &mut self.group;
        if group.replayed_node.is_some() && (node.is_none() || node == group.replayed_node) {
            return true;
        }
        let first_node = CounterKey { graph_position: Some(0), start: 0 };
        if group.replayed_node.is_some() || group.counter_values.contains_key(&first_node) {
            group.replayed_node = node;
        }
        false
    }

    #[inline(never)]
    fn add_counters(&mut self, event: &mut Event, device_ordinal: u32, position: Option<u32>) {
        let Some(&kernel) = event.kernel() else { return };
        let name = self.input.catalog.kernel(&kernel).names.mangled.as_str();
        let shape = (name, device_ordinal, kernel.grid, kernel.workgroup);
        let occurrence = self.occurrences.entry(shape).or_default();
        *occurrence += 1;
        let start = event.span.start;
        let extras = event.extras_mut();
        extras.occurrence = *occurrence;
        extras.device_ordinal = device_ordinal;
        if position.is_none() || self.is_complete {
            let mut take = |start| {
                self.group.counter_values.remove(&CounterKey { graph_position: position, start })
            };
            extras.counters = take(0).or_else(|| take(start));
        }
        // A patched kernel runs some 60 times slower, so its time says nothing about the program.
        if extras.counters.is_some() && self.input.request.counts_instructions() {
            event.span = Span::UNTIMED;
        }
    }

    /// Ties an event to the group's call, which caused it. Returns whether the event is to be kept.
    #[inline(always)]
    fn attach_to_call(&mut self, event: &mut Event) -> bool {
        let mut call = self.group.calls.first();
        match &event.body {
            Body::Copy(_) => {
                let batches = &mut self.group.copy_batches;
                if let Some(index) = batches.iter().position(|(times, _)| *times == event.span) {
                    event.extras_mut().batch = Some(batches.swap_remove(index).1);
                }
            }
            // An allocation that is reported as an instant takes its length from its call. If its own call was not
            // recorded, it can carry the id of the call before.
            Body::Allocation(_) if event.span.start == event.span.end => match call {
                Some(own_call) if own_call.span.contains(event.span.start) => {
                    event.span = own_call.span
                }
                Some(_) => {
                    event.id = self.ids.numbering.next_id();
                    call = None;
                }
                None => {}
            },
            _ => {}
        }
        if event.thread != 0 {
            self.ids.numbering.note_thread(event.thread);
        }
        if let Some(call) = call {
            event.issued_at = call.span.start;
            event.returned_at = call.span.end;
            event.site = call.site;
            if event.thread == 0 {
                event.thread = call.thread;
            }
        }
        if let Some(node) = event.placement().and_then(|placement| placement.graph) {
            (event.path, event.site.node) =
                self.attribution.attribute_node(node.node, event.path, event.issued_at);
        } else if let Body::Copy(copy) = &event.body
            && copy.source.device.is_some()
            && copy.destination.kind == MemoryKind::Pageable
            && let Some(call) = self.group.calls.first_mut()
        {
            call.waits_for_copy = true;
        }

        if !self.selection.shown_kinds.contains(event.body.kind()) {
            event.hidden = true;
            let is_analysed =
                event.placement().is_some() || matches!(event.body, Body::Allocation(_));
            return is_analysed && analysis_needs(self.input, event);
        }
        let is_shown =
            self.input.view.overlaps(event.times().unwrap_or(Span::instant(event.issued_at)));
        if is_shown {
            self.note_shown(event);
        }
        is_shown
    }

    /// Counts an event that is shown without times, and links shown work with its call.
    #[inline(always)]
    fn note_shown(&mut self, event: &mut Event) {
        if event.times().is_none() {
            let node = event.kernel().and_then(|kernel| kernel.placement.graph);
            let was_replayed =
                event.counters().is_some() || node.is_some_and(|node| node.order != 0);
            self.tally.untimed_by_replay += u64::from(was_replayed);
            self.tally.untimed += u64::from(!was_replayed);
        }
        let group = &mut self.group;
        group.has_shown_effect |= event.issued_at != 0;
        let Some(stream) = event.placement().map(|placement| placement.stream) else { return };
        if self.input.request.stacks && event.issued_at != 0 {
            self.tally.unknown_stacks +=
                u64::from(self.input.catalog.stacks.origin(event.site).is_unknown);
        }
        if let Some(call) = group.first_shown_call.map(|index| &mut group.calls[index])
            && call.span.start != 0
            && call.span.start < event.span.start
        {
            if call.link_count == 0 {
                call.linked_stream = stream;
            }
            call.link_count += 1;
            event.link = call.link_count;
        }
        if let Some(call) = group.calls.first().filter(|_| self.input.view.lists_calls) {
            group
                .issuing_call
                .get_or_insert_with(|| IssuingCall::new(call, event).into())
                .add(event);
        }
    }

    /// Adds a sample as a hidden event, which analysis lays over the GPU's idle time.
    pub fn add_host_sample(
        &mut self,
        &ThreadSample { span, thread, stack, sample }: &ThreadSample,
    ) {
        let mut event = Event::new(self.input.process, thread, 0, span, Body::HostSample(sample));
        event.site.call = stack;
        event.hidden = true;
        self.events.push(event);
    }

    /// Gives a range its path, and if it is to be an event, its id.
    #[inline(always)]
    pub fn add_range(&mut self, paired: PairedRange, horizon: u64, range_use: RangeUse) {
        let input = self.input;
        let is_collective = input.is_collective(&paired.domain());
        let is_traced = is_collective || self.selection.shown_kinds.contains(model::Kind::Range);
        let path = self.attribution.add_range(&paired, is_traced, horizon);
        let PairedRange { span, thread, .. } = paired;
        if range_use == RangeUse::AttributionOnly
            || !is_traced
            || !input.info().windows.cover(span.start)
        {
            return;
        }
        let id = self.ids.numbering.next_id();
        self.ids.numbering.note_thread(thread);
        if !input.view.overlaps(span) {
            return;
        }
        let (range, attributes) = paired.into_range();
        if !range.structured.is_empty() {
            self.tally.partial_payloads +=
                u64::from(input.info().definitions.fields(&range).is_partial);
        }
        // A range that outlasts a window is no fault of the program's.
        let is_window = matches!(input.request.collection, Collection::Window(_));
        self.tally.unfinished_ranges += u64::from(range.unfinished && !is_window);
        let body = if is_collective { Body::Collective(range) } else { Body::Range(range) };
        let mut event = Event::new(input.process, thread, id, span, body);
        event.path = path;
        event.extras = Extras::of_attributes(&attributes);
        self.events.push(event);
    }
}

#[inline]
fn holds_program_up(input: &ProcessInput, call: &Event) -> bool {
    input.catalog.purpose(call).is_some() || call.waits_for_copy && input.request.stacks
}

/// Whether analysis needs an event that is not shown, such as a copy whose time would otherwise pass for idle.
#[inline]
fn analysis_needs(input: &ProcessInput, event: &Event) -> bool {
    input.view.for_analysis && event.times().is_some_and(|span| input.view.overlaps(span))
}
