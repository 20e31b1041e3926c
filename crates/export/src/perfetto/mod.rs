//! `results.pftrace`, for ui.perfetto.dev.

mod arguments;
mod interning;
mod proto;
mod slices;
mod tracks;
mod wire;
mod writer;

use analysis::CounterValue;
use foldhash::HashSet;
use model::{Allocation, Body, RangeKind, Scratch, Span};
use slices::SliceMaker;
use timeline::{Catalog, CounterSample, Event, Paths, Projection, Projector};
use tracks::{Track, Tracks};
use writer::{Slice, Writer};

use crate::{Destination, Exporter, FinishedFile, Result, RunContext, RunResults};

pub struct Perfetto<'a> {
    run: &'a RunContext<'a>,
    tracks: Tracks<'a>,
    slice_maker: SliceMaker,
    projector: Projector<'a>,
    /// The blocks that were seen to be allocated, by process and address. Counting a free of any other block would
    /// take the track below what was seen.
    allocated: HashSet<(u32, u64)>,
}

impl<'a> Perfetto<'a> {
    pub fn new(run: &'a RunContext<'a>, destination: &Destination) -> Result<Self> {
        let writer = Writer::new(destination.create("results.pftrace")?)?;
        Ok(Self {
            run,
            tracks: Tracks::new(writer, run.catalog),
            slice_maker: SliceMaker::new(run.catalog),
            projector: Projector::new(run.catalog, run.spill_folder),
            allocated: HashSet::default(),
        })
    }

    fn draw(&mut self, event: &Event) {
        let catalog = self.run.catalog;
        let pid = catalog.pid(event);
        let span = event.times().unwrap_or_else(|| {
            Span::instant(if event.issued_at == 0 { self.run.end() } else { event.issued_at })
        });
        match &event.body {
            Body::Allocation(allocation) => {
                return self.draw_allocation(event, allocation, span.start);
            }
            // A change of unknown size is drawn as a slice instead.
            &Body::Scratch(Scratch { operation, owner, bytes: Some(bytes), .. }) => {
                let track = Track::ScratchBytes(owner.device);
                return self.tracks.adjust(pid, track, span.start, operation.allocates(), bytes);
            }
            Body::Copy(copy) => {
                let track = Track::CopyBytes(copy.destination.device.unwrap_or(Catalog::CPU_AGENT));
                self.tracks.raise(pid, track, span, copy.bytes);
            }
            _ => {}
        }
        let counters = self.run.counters.values(event);
        self.draw_counters(event, span.start, &counters);
        let arguments = &mut self.tracks.writer.arguments;
        let slice = self.slice_maker.slice(catalog, event, &counters, arguments);
        arguments.text("source", self.run.source_of(event));
        if !event.site.is_empty() {
            arguments.stack(&catalog.stacks, event.site);
        }
        self.tracks.slice(pid, self.track_of(event), span, &slice);
    }

    fn draw_allocation(&mut self, event: &Event, allocation: &Allocation, time: u64) {
        let block = (event.process, allocation.address);
        let allocates = allocation.operation.allocates();
        let changes_the_total = if !allocation.has_address() {
            true
        } else if allocates {
            self.allocated.insert(block)
        } else {
            self.allocated.remove(&block)
        };
        let track = Track::AllocatedBytes(allocation.memory.device.unwrap_or(Catalog::CPU_AGENT));
        let bytes = if changes_the_total { allocation.bytes } else { 0 };
        self.tracks.adjust(self.run.catalog.pid(event), track, time, allocates, bytes);
    }

    fn draw_counters(&mut self, event: &Event, start: u64, counters: &[CounterValue<'a>]) {
        for &(counter, value) in counters {
            let Some((at, value)) = event.placement().zip(value) else { continue };
            let pid = self.run.catalog.pid(event);
            let track = Track::Counter(at.device, &counter.name, &counter.unit);
            self.tracks.set(pid, track, start, value);
            if let Some(span) = event.times() {
                self.tracks.set(pid, track, span.end, 0.0);
            }
        }
    }

    fn track_of(&self, event: &Event) -> Track<'a> {
        if event.times().is_none() {
            return Track::Untimed;
        }
        let Some(at) = event.placement() else {
            return match event.body.range() {
                Some(range) if range.kind == RangeKind::StartEnd => Track::Ranges,
                _ => Track::Thread(event.thread),
            };
        };
        match &event.body {
            Body::Kernel(_) if self.run.style.group_by_queue => Track::Queue(at.device, at.queue),
            Body::Copy(_) | Body::Memset(_) if self.run.style.group_by_queue => {
                Track::CopyQueue(at.device, at.queue)
            }
            _ => Track::Stream(at.device, at.stream),
        }
    }
}

fn draw_projections(tracks: &mut Tracks, catalog: &Catalog, projector: Projector) -> Result<()> {
    let mut projections = projector.finish()?;
    while let Some(Projection { process, agent, id, text, span }) = projections.pop()? {
        tracks.writer.arguments.number("corr_id", id);
        let name = (&*text).into();
        let slice = Slice { category: "gpu_range", name, ..Slice::default() };
        let pid = catalog.processes[process as usize].process.pid;
        tracks.slice(pid, Track::Projections(agent), span, &slice);
        tracks.writer.write_if_full()?;
    }
    Ok(())
}

/// Marks each loss where it was noticed, and each gap at its process's last record.
fn draw_losses(tracks: &mut Tracks, run: &RunContext, results: &RunResults) {
    let processes = &run.catalog.processes;
    let counted = results.tally.timed_losses.iter();
    let counted = counted.map(|it| (it.process, it.noticed_at, it.cause.label(), Some(it.count)));
    let at_last_record = |process: u32, name| {
        let info = processes.get(process as usize)?;
        Some((process, info.last_time.max(info.process.time).max(run.about.start), name, None))
    };
    let cut_short = results.tally.cut_short.iter();
    let stopped = cut_short.filter_map(|&process| at_last_record(process, "recording stops short"));
    let gaps = results.gaps.iter().filter_map(|gap| at_last_record(0, gap.as_str()));
    let mut losses = Vec::from_iter(counted.chain(stopped).chain(gaps));
    losses.sort();
    for (process, time, name, count) in losses {
        tracks.writer.arguments.optional_number("count", count);
        let slice = Slice { category: "lost_data", name: name.into(), ..Slice::default() };
        let pid = processes[process as usize].process.pid;
        tracks.slice(pid, Track::Losses, Span::instant(time), &slice);
    }
}

impl Exporter for Perfetto<'_> {
    fn add_event(&mut self, event: &Event, _: &Paths) -> Result<()> {
        self.projector.add(event);
        self.draw(event);
        self.tracks.writer.write_if_full()
    }

    fn add_counter_sample(&mut self, sample: &CounterSample) -> Result<()> {
        let CounterSample { process, series, time, value, .. } = *sample;
        let pid = self.run.catalog.processes[process as usize].process.pid;
        self.tracks.set(pid, Track::MarkerCounter { process, series }, time, value.to_f64());
        self.tracks.writer.write_if_full()
    }

    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>> {
        let Self { run, mut tracks, projector, .. } = *self;
        draw_projections(&mut tracks, run.catalog, projector)?;
        draw_losses(&mut tracks, run, results);
        Ok(vec![tracks.finish()?])
    }
}
