//! Reading one process's markers into ranges in time order, and into samples of the program's own counters.
//!
//! A range's end may lie at the end of the run, so all the markers are read before the first event can be made.

use std::sync::Arc;

use capture::Frame;
use foldhash::HashMap;
use model::{Body, Collection, Domain, MarkerData, RawPayload, RawSample, Record, Span};

use super::paired::PairedRange;
use super::pairing::RangePairer;
use crate::bookmarks::MarkerNotes;
use crate::counter_samples::{CounterSample, SampleOrigin};
use crate::error::Result;
use crate::input::ProcessInput;
use crate::prefetch::{BATCH_HEAP_BYTES, BATCH_ITEMS, Prefetcher, SendBatch};
use crate::sorter::{Sortable, Sorter};
use crate::tally::Tally;

/// What a process's markers hold besides ranges.
pub struct MarkerFindings {
    pub samples: Sorter<CounterSample>,
    /// The threads that took samples, in the order in which they first did.
    pub sampling_threads: Vec<u32>,
    pub tally: Tally,
    /// What bookmarks need to know, if the view asks for them.
    pub notes: Option<MarkerNotes>,
}

/// Reads the marker chunks with these numbers. Unless the process has bookmarks, that must be all of them.
pub fn read_markers(
    input: &Arc<ProcessInput>,
    chunks: Vec<u32>,
) -> Result<(Sorter<PairedRange>, MarkerFindings)> {
    let shared = Arc::clone(input);
    let read = move |send: SendBatch<_>| MarkerReader::new(&shared, send).read(&chunks);
    let mut pairing = Prefetcher::start("markers", read)?;
    let mut ranges = Sorter::new(input.spill.folder());
    while let Some(batch) = pairing.next_batch() {
        for range in batch {
            ranges.push(range);
        }
    }
    Ok((ranges, pairing.finish()?))
}

/// The structured payloads that belong to a thread's next marker, which has the same time.
struct PendingPayloads {
    time: u64,
    first_chunk: u32,
    payloads: Vec<RawPayload>,
}

struct MarkerReader<'a> {
    input: &'a ProcessInput,
    pairer: RangePairer,
    /// The payloads that wait for each thread's next marker.
    pending: HashMap<u32, PendingPayloads>,
    output: RangeOutput<'a>,
    findings: MarkerFindings,
}

struct RangeOutput<'a> {
    send: SendBatch<'a, Vec<PairedRange>>,
    batch: Vec<PairedRange>,
    heap_bytes: usize,
}

impl RangeOutput<'_> {
    #[inline(always)]
    fn push(&mut self, range: PairedRange) -> Result<()> {
        self.heap_bytes += range.heap_bytes();
        self.batch.push(range);
        let is_full = self.batch.len() >= BATCH_ITEMS || self.heap_bytes >= BATCH_HEAP_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.heap_bytes = 0;
        (self.send)(std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH_ITEMS)))
    }
}

impl<'a> MarkerReader<'a> {
    fn new(input: &'a ProcessInput, send: SendBatch<'a, Vec<PairedRange>>) -> Self {
        let folder = input.spill.folder();
        let findings = MarkerFindings {
            samples: Sorter::new(folder),
            sampling_threads: Vec::new(),
            tally: Tally::default(),
            notes: input.view.makes_bookmarks.then(|| MarkerNotes::new(&input.index)),
        };
        let output = RangeOutput { send, batch: Vec::new(), heap_bytes: 0 };
        Self {
            input,
            pairer: RangePairer::new(folder),
            pending: HashMap::default(),
            output,
            findings,
        }
    }

    fn read(mut self, chunks: &[u32]) -> Result<MarkerFindings> {
        let input = self.input;
        let mut reader = input.index.reader();
        for &chunk in chunks {
            self.pairer.chunk = chunk;
            let entry = &input.index.markers[chunk as usize];
            for frame in reader.read(entry, &mut self.findings.tally.damage)? {
                self.add_frame(&frame)?;
            }
            // The bookmarks hold every range that is not within one chunk, so the next chunk starts afresh.
            if input.bookmarks.is_some() {
                let keep_if_whole = |range, last_chunk: Option<u32>| match last_chunk {
                    Some(_) => self.output.push(range),
                    None => Ok(()),
                };
                self.pairer.finish(0, keep_if_whole)?;
            }
        }
        match &input.bookmarks {
            Some(bookmarks) => {
                bookmarks.crossing_ranges().try_for_each(|it| self.output.push(it))?
            }
            None => self.add_leftovers()?,
        }
        self.output.flush()?;
        Ok(self.findings)
    }

    fn add_leftovers(&mut self) -> Result<()> {
        let add = |range: PairedRange, last_chunk| {
            self.findings.notes.iter_mut().for_each(|notes| notes.add_range(&range, last_chunk));
            self.output.push(range)
        };
        let stray_ends = self.pairer.finish(self.input.info().last_time, add)?;
        // The ranges that these ends belong to may have begun in a segment that was deleted on purpose, or before a window.
        let request = &self.input.request;
        let is_expected = self.input.index.deleted_segments > 0
            || matches!(request.collection, Collection::Window(_));
        self.findings.tally.stray_range_ends = if is_expected {
            0
        } else if request.traces(Domain::Marker) {
            stray_ends.all
        } else if request.traces(Domain::Collective) {
            stray_ends.of_collectives
        } else {
            0
        };
        Ok(())
    }

    #[inline(always)]
    fn add_frame(&mut self, frame: &Frame) -> Result<()> {
        let Some(event) = frame.marker() else { return self.add_other(frame) };
        let structured = match self.pending.is_empty() {
            true => Vec::new(),
            false => self.take_payloads(event.thread, event.time),
        };
        let Some(range) = self.pairer.add(&event, structured) else { return Ok(()) };
        if let Some(notes) = &mut self.findings.notes {
            notes.add_range(&range, Some(self.pairer.chunk));
        }
        self.output.push(range)
    }

    #[inline(never)]
    fn add_other(&mut self, frame: &Frame) -> Result<()> {
        let Some(Record { span, thread, attributes, body, .. }) = frame.record() else {
            self.findings.tally.damage.count_unread(frame);
            return Ok(());
        };
        let chunk = self.pairer.chunk;
        match body {
            Body::Range(range) => {
                return self.output.push(PairedRange::new(span, thread, chunk, range, attributes));
            }
            Body::MarkerData(MarkerData::Payload(payload)) => {
                let earlier =
                    self.pending.remove(&thread).filter(|pending| pending.time == span.start);
                let new = || PendingPayloads {
                    time: span.start,
                    first_chunk: chunk,
                    payloads: Vec::new(),
                };
                let mut pending = earlier.unwrap_or_else(new);
                pending.payloads.push(payload);
                self.pending.insert(thread, pending);
            }
            Body::MarkerData(MarkerData::Sample(raw))
                if self.input.request.traces(Domain::Marker) =>
            {
                self.add_sample(&raw, thread, span.start)
            }
            _ => {}
        }
        Ok(())
    }

    /// The payloads of a thread's marker at `time`. Payloads with another time belong to a marker that was lost, and
    /// are dropped.
    fn take_payloads(&mut self, thread: u32, time: u64) -> Vec<RawPayload> {
        let pending = self.pending.remove(&thread).filter(|pending| pending.time == time);
        let Some(PendingPayloads { first_chunk, payloads, .. }) = pending else {
            return Vec::new();
        };
        if let Some(notes) = &mut self.findings.notes {
            let markers_chunk = &self.input.index.markers[self.pairer.chunk as usize];
            notes.widen(first_chunk, markers_chunk.summary.span());
        }
        payloads
    }

    fn add_sample(&mut self, raw: &RawSample, thread: u32, time: u64) {
        let input = self.input;
        let findings = &mut self.findings;
        let origin =
            SampleOrigin { process: input.process, thread, time, shift: input.index.shift };
        let samples = CounterSample::decode(raw, origin, &input.info().definitions);
        findings.tally.unread_counter_samples += u64::from(samples.is_empty());
        for sample in samples {
            let moment = Span::instant(sample.time);
            findings.notes.iter_mut().for_each(|notes| notes.widen(self.pairer.chunk, moment));
            if input.info().windows.cover(sample.time) && input.view.overlaps(moment) {
                if !findings.sampling_threads.contains(&thread) {
                    findings.sampling_threads.push(thread);
                }
                findings.samples.push(sample);
            }
        }
    }
}
