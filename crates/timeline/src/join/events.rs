//! Turning the records of one correlation id into events.

use record::{Body, Domain, Kernel, LossCause, Placement, Record, Span};

use super::{Group, Joiner, Process, time_order};
use crate::{Call, Dispatch, Event, IssuingCall, Paths, Sample, What};

impl Joiner<'_> {
    #[inline]
    pub(super) fn close(&mut self, group: &mut Group, process: &mut Process) {
        process.tally.stray_samples += group.samples.len() as u64;
        for event in group.calls.drain(..) {
            if matches!(event.what, What::Call(call) if process.shows_function[call.function as usize])
                && (group.has_effect || self.is_in_view(event.span))
            {
                process.tally.untimed += u64::from(event.times().is_none());
                self.events.push(time_order(&event), &event);
            } else if process.catalog.purpose(&event).is_some() {
                self.hide(event);
            }
        }
        if let Some(issued) = &group.issued {
            if self.view.lists_calls {
                self.calls.push(time_order(&issued.call), issued);
            }
            if process.projects {
                self.projector.add_call(issued);
            }
        }
    }

    /// `None` if the record refers to something that the capture lacks.
    #[inline]
    pub(super) fn add(
        &mut self,
        record: Record,
        group: &mut Group,
        process: &mut Process,
    ) -> Option<()> {
        let (local, Record { mut span, thread, body, .. }) = (process.local, record);
        if group.id == 0 && !matches!(body, Body::Context(_)) {
            group.id = self.numbers.next_id();
        }
        let (mut id, mut cause) =
            (group.id, group.calls.first().map(|call| (call.thread, call.span)));
        let mut what = match body {
            Body::Call(call) => {
                let function = *local.functions.get(&call.function)?;
                let ancestor =
                    cause.take().map_or(0, |_| std::mem::replace(&mut id, self.numbers.next_id()));
                if process.shows_function[function as usize] {
                    group.shown_call.get_or_insert(group.calls.len());
                }
                What::Call(Call {
                    function,
                    status: call.known_status(),
                    ancestor,
                    links: 0,
                    stream: 0,
                })
            }
            Body::Counters(counters) => {
                let set = *local.counter_sets.get(&counters.set)?;
                group.samples.insert(
                    (counters.position, span.start),
                    Sample { set, values: counters.values },
                );
                return Some(());
            }
            Body::CopyBatch(batch) => {
                group.batches.push((span, batch));
                return Some(());
            }
            Body::Kernel(kernel) => match self.dispatch(kernel, span.start, group, process)? {
                Some(dispatch) => What::Kernel(dispatch),
                None => return Some(()),
            },
            other => self.numbers.renumber(other, local)?,
        };
        if let What::Copy(_, batch) = &mut what
            && let Some(index) = group.batches.iter().position(|(times, _)| *times == span)
        {
            *batch = group.batches.swap_remove(index).1;
        }
        // An allocation that is reported as an instant takes its length from its call. One made by a
        // call that was not recorded can carry the id of the call before.
        if let (What::Allocation(_), Some((_, call))) =
            (&what, cause.filter(|_| span.start == span.end))
        {
            if call.contains(span.start) {
                span = call;
            } else {
                (id, cause) = (self.numbers.next_id(), None);
            }
        }
        let (caller, issued_at) = cause.map_or((0, 0), |(thread, call)| (thread, call.start));
        let thread = if thread == 0 { caller } else { self.numbers.thread(thread) };
        let (range, hidden) = (group.around.path, false);
        let mut event = Event {
            process: local.index,
            thread,
            id,
            span,
            issued_at,
            link: 0,
            range,
            hidden,
            what,
        };
        if let Some(at) = event.placement().and_then(|at| at.graph) {
            let captured_in = process.origins.of(at.node, issued_at);
            if captured_in != Paths::OUTSIDE {
                event.range = self.paths.graft(range, captured_in);
            }
        }
        let is_shown = match event.what {
            What::Call(_) | What::Marker(_) => {
                group.calls.push(event);
                return Some(());
            }
            What::Kernel(_) => self.request.records_kernels(),
            What::Graph(_) => true,
            What::Copy(..) | What::Fill(_) => self.traces(Domain::Copy),
            What::Allocation(_) => self.traces(Domain::Allocation),
            What::Scratch(_) => self.traces(Domain::Scratch),
            What::Context(_) => self.traces(Domain::Context),
        };
        if is_shown && self.is_in_view(event.times().unwrap_or(Span::instant(issued_at))) {
            self.show(event, group, process);
        } else if !is_shown && event.placement().is_some() {
            self.hide(event);
        }
        Some(())
    }

    #[inline]
    fn show(&mut self, mut event: Event, group: &mut Group, process: &mut Process) {
        if event.times().is_none() {
            let was_replayed = |dispatch: &Dispatch| {
                dispatch.counters.is_some()
                    || dispatch.kernel.placement.graph.is_some_and(|node| node.order != 0)
            };
            match &event.what {
                What::Kernel(dispatch) if was_replayed(dispatch) => {
                    process.tally.untimed_by_counting += 1
                }
                _ => process.tally.untimed += 1,
            }
        }
        group.has_effect |= event.issued_at != 0;
        if let Some(&Placement { stream, .. }) = event.placement() {
            if let Some(Event { span, what: What::Call(call), .. }) =
                group.shown_call.map(|at| &mut group.calls[at])
                && (1..event.span.start).contains(&span.start)
            {
                call.stream = if call.links == 0 { stream } else { call.stream };
                call.links += 1;
                event.link = call.links;
            }
            if let Some(call) =
                group.calls.first().filter(|_| self.view.lists_calls || process.projects)
            {
                group.issued.get_or_insert_with(|| IssuingCall::new(call, &event)).add(&event);
            }
        }
        self.events.push(time_order(&event), &event);
    }

    /// `Some(None)` for a kernel that a filter leaves out.
    #[inline]
    fn dispatch(
        &mut self,
        kernel: Kernel,
        start: u64,
        group: &mut Group,
        process: &mut Process,
    ) -> Option<Option<Dispatch>> {
        let Process { local, catalog, tally, choice, occurrences, .. } = process;
        // With several passes, each run of a node is recorded, and so are the profiler's own kernels.
        let node = kernel.placement.graph.map(|graph| graph.node);
        if group.replayed_node.is_some() && (node.is_none() || node == group.replayed_node) {
            return Some(None);
        }
        if group.replayed_node.is_some() || group.samples.contains_key(&(Some(0), 0)) {
            group.replayed_node = node;
        }
        let position = node.map(|_| group.kernels);
        group.kernels += 1;
        // With a record missing, a graph's values could land one kernel off.
        let is_certain = position.is_none()
            || tally.damage.chunks == 0 && !tally.losses.contains_key(&LossCause::DroppedByVendor);
        let counters = if is_certain {
            group
                .samples
                .remove(&(position, 0))
                .or_else(|| group.samples.remove(&(position, start)))
        } else {
            None
        };

        let (symbol, ordinal) = (*local.kernels.get(&kernel.symbol)?, kernel.placement.device);
        let kernel =
            Kernel { symbol, placement: self.numbers.place(kernel.placement, local)?, ..kernel };
        let names = &catalog.kernels[symbol as usize].names;
        let number = self.numbers.next_dispatch();
        tally.kernels_launched += 1;
        let occurrence = self.request.counters.as_ref().map_or(0, |_| {
            *occurrences
                .entry((&names.mangled, ordinal, kernel.grid, kernel.workgroup))
                .and_modify(|seen| *seen += 1)
                .or_insert(1)
        });
        // A graph is counted whole, so its values do not show that a kernel was chosen.
        let taken = choice.takes(
            symbol,
            names,
            ordinal,
            &group.around,
            counters.is_some() && position.is_none(),
        );
        Some(taken.then_some(Dispatch {
            number,
            occurrence,
            ordinal,
            kernel,
            counters,
            renamed: group.around.innermost.clone(),
        }))
    }
}
