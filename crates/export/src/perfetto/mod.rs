//! `results.pftrace`, for ui.perfetto.dev.

mod proto;
mod slices;
mod tracks;
mod wire;
mod writer;

use std::io;

use analysis::Statistics;
use foldhash::HashSet;
use record::{MemoryOperation, Span};
use slices::Labels;
use timeline::{
    AnnotationKind, Catalog, CounterSample, Event, Projection, ScratchChange, Stream, What,
};
use tracks::{Track, Tracks};
use writer::{Argument, Slice, Writer};

use crate::{Destination, Exporter, FinishedFile, Result, Run};

pub struct Perfetto<'a> {
    run: Run<'a>,
    tracks: Tracks<'a>,
    labels: Labels,
    projections: Stream<Projection>,
    /// By process and address. A free of anything else would take the track below what was seen.
    allocated: HashSet<(u32, u64)>,
}

impl<'a> Perfetto<'a> {
    pub fn new(
        run: Run<'a>,
        destination: &Destination,
        projections: Stream<Projection>,
    ) -> Result<Self> {
        let tracks = Tracks::new(Writer::new(destination.create("results.pftrace")?)?, run.catalog);
        Ok(Self {
            run,
            tracks,
            labels: Labels::new(run.catalog),
            projections,
            allocated: HashSet::default(),
        })
    }

    fn add(&mut self, event: &Event) {
        let (catalog, pid) = (self.run.catalog, self.run.catalog.pid(event));
        let span = event.times().unwrap_or_else(|| {
            Span::instant(if event.issued_at == 0 { self.run.end() } else { event.issued_at })
        });
        let by = |operation: MemoryOperation, bytes| {
            move |level: u64| {
                if operation.allocates() {
                    level.saturating_add(bytes)
                } else {
                    level.saturating_sub(bytes)
                }
            }
        };
        let mut counters = Vec::new();
        match &event.what {
            What::Allocation(change) => {
                let block = (event.process, change.address);
                let is_news = if !change.has_address() {
                    true
                } else if change.operation.allocates() {
                    self.allocated.insert(block)
                } else {
                    self.allocated.remove(&block)
                };
                let track =
                    Track::AllocatedBytes(change.memory.device.unwrap_or(Catalog::CPU_AGENT));
                let bytes = if is_news { change.bytes } else { 0 };
                return self.tracks.adjust(pid, track, span.start, by(change.operation, bytes));
            }
            // Without its size it is drawn as a slice.
            &What::Scratch(ScratchChange { operation, device, bytes: Some(bytes), .. }) => {
                return self.tracks.adjust(
                    pid,
                    Track::ScratchBytes(device),
                    span.start,
                    by(operation, bytes),
                );
            }
            What::Copy(copy, _) => {
                let track = Track::CopyBytes(copy.destination.device.unwrap_or(Catalog::CPU_AGENT));
                self.tracks.raise(pid, track, span, copy.bytes);
            }
            What::Kernel(dispatch) => {
                counters = self.run.counters.values(dispatch);
                for (counter, value) in
                    counters.iter().filter_map(|(counter, value)| Some((*counter, (*value)?)))
                {
                    let track = Track::Counter(
                        dispatch.kernel.placement.device,
                        &counter.name,
                        &counter.unit,
                    );
                    self.tracks.set(pid, track, span.start, value);
                    event
                        .times()
                        .into_iter()
                        .for_each(|span| self.tracks.set(pid, track, span.end, 0.0));
                }
            }
            _ => {}
        }
        self.tracks.slice(
            pid,
            self.track_of(event),
            span,
            self.labels.slice(catalog, event, &counters),
        );
    }

    fn track_of(&self, event: &Event) -> Track<'a> {
        match (&event.what, event.placement()) {
            _ if event.times().is_none() => Track::Untimed,
            (What::Marker(marker), _) if marker.kind == AnnotationKind::StartEnd => Track::Ranges,
            (_, None) => Track::Thread(event.thread),
            (what, Some(at))
                if !self.run.style.group_by_queue || matches!(what, What::Graph(_)) =>
            {
                Track::Stream(at.device, at.stream)
            }
            (What::Kernel(_), Some(at)) => Track::Queue(at.device, at.queue),
            (_, Some(at)) => Track::CopyQueue(at.device, at.queue),
        }
    }

    fn add_losses(&mut self) {
        let Run { tally, catalog, about, .. } = self.run;
        let counted = tally
            .timed_losses
            .iter()
            .map(|loss| (loss.process, loss.noticed_at, loss.cause.label(), Some(loss.count)));
        let at_last_record = |process: u32, name| {
            let info = catalog.processes.get(process as usize)?;
            Some((process, info.last_time.max(info.process.time).max(about.start), name, None))
        };
        let stopped = tally
            .cut_short
            .iter()
            .filter_map(|&process| at_last_record(process, "recording stops short"));
        let gaps = self.run.gaps.iter().filter_map(|gap| at_last_record(0, gap.as_str()));
        let mut losses: Vec<_> = counted.chain(stopped).chain(gaps).collect();
        losses.sort();
        for (process, time, name, count) in losses {
            let arguments =
                count.map(|count| ("count", Argument::Unsigned(count))).into_iter().collect();
            let slice = Slice { category: "lost_data", name, arguments, ..Slice::default() };
            self.tracks.slice(
                catalog.processes[process as usize].process.pid,
                Track::Losses,
                Span::instant(time),
                slice,
            );
        }
    }

    fn complete(&mut self) -> io::Result<()> {
        for projection in &mut self.projections {
            let Projection { process, agent, id, text, span } =
                projection.map_err(io::Error::other)?;
            let arguments = vec![("corr_id", Argument::Unsigned(id))];
            let slice = Slice { category: "gpu_range", name: &text, arguments, ..Slice::default() };
            let pid = self.run.catalog.processes[process as usize].process.pid;
            self.tracks.slice(pid, Track::Projections(agent), span, slice);
            self.tracks.writer.write_if_full()?;
        }
        self.add_losses();
        self.tracks.close();
        self.tracks.writer.finish()
    }
}

impl Exporter for Perfetto<'_> {
    fn event(&mut self, event: &Event) -> Result<()> {
        self.add(event);
        self.tracks.writer.write_if_full().map_err(|cause| self.tracks.writer.file.failure(cause))
    }

    fn counter_sample(&mut self, sample: &CounterSample) -> Result<()> {
        let CounterSample { process, series, time, value, .. } = *sample;
        let pid = self.run.catalog.processes[process as usize].process.pid;
        self.tracks.set(pid, Track::MarkerCounter { process, series }, time, value.to_f64());
        self.tracks.writer.write_if_full().map_err(|cause| self.tracks.writer.file.failure(cause))
    }

    fn finish(mut self: Box<Self>, _: Option<&Statistics>) -> Result<Vec<FinishedFile>> {
        self.complete().map_err(|cause| self.tracks.writer.file.failure(cause))?;
        Ok(vec![self.tracks.writer.file.finish()])
    }
}
