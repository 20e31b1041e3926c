//! The second stage: walking one process's records in the order of their calls, and its ranges in the order of time.
//!
//! Ranges take their ids in among the calls, so that ids rise with time.

mod group;
mod in_flight;
mod output;
mod selection;

use std::sync::Arc;

use group::{EventMaker, RangeUse};
use model::{Body, Record};

pub(crate) use output::{Batcher, EventBatch};

use crate::bookmarks::{BookmarkWriter, Passage, ReadPlan, Totals};
use crate::counter_samples::CounterSample;
use crate::decode::{
    CapturedNode, MarkerFindings, PairedRange, RecordBatch, Supplements, ThreadSample,
    Uncorrelated, correlation_key, read_markers, read_records, start_of,
};
use crate::error::Result;
use crate::input::ProcessInput;
use crate::issued::IssuingCall;
use crate::numbering::{Numbering, ProcessIds};
use crate::prefetch::{BATCH_HEAP_BYTES, BATCH_ITEMS, Prefetcher, SendBatch};
use crate::sorter::{Merge, Sortable, Sorter};
use crate::tally::Tally;

/// What the join of one process leaves besides its events. Its ids are still the process's own numbers from 1.
pub(crate) struct JoinOutcome {
    pub tally: Tally,
    pub numbering: Numbering,
    pub calls: Merge<IssuingCall>,
    pub samples: Merge<CounterSample>,
    /// The encoded bookmarks, if the view asks for them and they would be of use.
    pub bookmarks: Option<Vec<u8>>,
}

/// Runs every stage for one process, and sends its events in time order.
pub(crate) fn join_process(
    input: &Arc<ProcessInput>,
    send: SendBatch<EventBatch>,
) -> Result<JoinOutcome> {
    let mut tally = Tally::default();
    let (uncorrelated, supplements) = Uncorrelated::read(input, &mut tally.damage)?;
    let shortcut = input.bookmarks.as_ref().zip(input.view.window);
    let ReadPlan { passages, record_chunks, marker_chunks } =
        ReadPlan::new(&input.index, &supplements.node_times, shortcut);
    let marker_entries = marker_chunks.iter().map(|&chunk| &input.index.markers[chunk as usize]);
    let uncorrelated_chunks = input.index.records.iter().filter(|it| it.summary.uncorrelated > 0);
    input.index.verify(
        record_chunks.iter().chain(uncorrelated_chunks).chain(marker_entries),
        &mut tally.damage,
    )?;

    let shared = Arc::clone(input);
    let decode = move |send: SendBatch<_>| read_records(&shared, record_chunks, uncorrelated, send);
    let mut records = Prefetcher::start("decode", decode)?;
    let (ranges, MarkerFindings { samples, sampling_threads, tally: marker_tally, notes }) =
        read_markers(input, marker_chunks)?;

    // Bookmarks know the numbers that streams and threads have in the whole run.
    let mut numbering =
        input.bookmarks.as_ref().map(|it| it.totals.numbering.clone()).unwrap_or_default();
    sampling_threads.into_iter().for_each(|thread| numbering.note_thread(thread));
    let maker = EventMaker::new(input, ProcessIds::new(&input.local_ids, numbering), tally);
    let mut walk = Walk::new(maker, ranges, supplements, passages, send);
    walk.bookmarks = notes.map(BookmarkWriter::new);
    while let Some(batch) = records.next_batch() {
        walk.add_batch(batch)?;
    }
    let damage = records.finish()?;
    let (maker, bookmark_writer) = walk.finish()?;

    let EventMaker { ids, mut tally, in_flight, issuing_calls, .. } = maker;
    let mut numbering = ids.numbering;
    tally.damage += damage;
    tally.add_findings(marker_tally);
    match &input.bookmarks {
        Some(bookmarks) => bookmarks.totals.restore(&mut numbering, &mut tally),
        None => tally.in_flight = in_flight.finish(input)?,
    }
    let totals = || Totals::of(&numbering, &tally).filter(|_| input.damage == Default::default());
    let bookmarks = bookmark_writer.and_then(|writer| writer.finish(totals()?, &input.request));
    let mut outcome = JoinOutcome {
        tally,
        numbering,
        calls: Merge::default(),
        samples: Merge::default(),
        bookmarks,
    };
    issuing_calls.drain_into(&mut outcome.calls, &input.spill)?;
    samples.drain_into(&mut outcome.samples, &input.spill)?;
    Ok(outcome)
}

/// Feeds records and ranges to the [`EventMaker`] in the right order, and sends events on once nothing earlier can
/// still come.
struct Walk<'a> {
    maker: EventMaker<'a>,
    ranges: Sorter<PairedRange>,
    nodes: Sorter<CapturedNode>,
    host_samples: Sorter<ThreadSample>,
    batcher: Batcher<'a>,
    /// The passage that is being read or is next, and those after it. Without bookmarks there is just one.
    passage: Option<Passage>,
    later_passages: std::vec::IntoIter<Passage>,
    has_entered_passage: bool,
    /// The correlation id of the group that is open, or 0 if the next record begins a group whatever its id.
    open_correlation: u64,
    /// No record that has yet to be added starts before this time.
    earliest_record: u64,
    /// How many ranges have been added since events were last sent, and the memory that their texts take.
    unsent_ranges: usize,
    unsent_range_bytes: usize,
    bookmarks: Option<BookmarkWriter>,
}

/// Gives the earliest start among the records that have yet to be added, which decides what can be sent.
#[derive(Clone, Copy)]
struct Lookahead<'a> {
    /// The present record's [`correlation_key`] and start.
    key: u64,
    start: u64,
    rest_of_batch: &'a [Record],
    earliest_later: u64,
}

impl Lookahead<'_> {
    const END: Self =
        Self { key: u64::MAX, start: u64::MAX, rest_of_batch: &[], earliest_later: u64::MAX };

    fn earliest(&self) -> u64 {
        self.rest_of_batch.iter().map(start_of).fold(self.start.min(self.earliest_later), u64::min)
    }
}

impl<'a> Walk<'a> {
    fn new(
        maker: EventMaker<'a>,
        ranges: Sorter<PairedRange>,
        supplements: Supplements,
        passages: Vec<Passage>,
        send: SendBatch<'a, EventBatch>,
    ) -> Self {
        let mut later_passages = passages.into_iter();
        Self {
            maker,
            ranges,
            nodes: supplements.nodes,
            host_samples: supplements.samples,
            batcher: Batcher::new(send),
            passage: later_passages.next(),
            later_passages,
            has_entered_passage: false,
            open_correlation: 0,
            earliest_record: 0,
            unsent_ranges: 0,
            unsent_range_bytes: 0,
            bookmarks: None,
        }
    }

    fn add_batch(&mut self, RecordBatch { records, earliest_later }: RecordBatch) -> Result<()> {
        let mut records = records.iter();
        while let Some(record) = records.next() {
            if record.correlation != self.open_correlation || record.correlation == 0 {
                let key = correlation_key(record);
                let rest_of_batch = records.as_slice();
                let lookahead =
                    Lookahead { key, start: start_of(record), rest_of_batch, earliest_later };
                if !self.begin_group(record, lookahead)? {
                    continue;
                }
            }
            if let Some(bookmarks) = &mut self.bookmarks {
                bookmarks.add_record(record);
            }
            self.maker.add_record(record);
        }
        self.earliest_record = earliest_later;
        self.send_events()
    }

    /// Returns false if the group lies outside the passages that are to be read.
    #[inline(always)]
    fn begin_group(&mut self, first: &Record, lookahead: Lookahead) -> Result<bool> {
        self.maker.close_group();
        self.open_correlation = 0;
        let is_in_passage = self.has_entered_passage
            && self.passage.as_ref().is_some_and(|passage| lookahead.key < passage.end.correlation);
        if !is_in_passage && !self.move_to_passage(lookahead)? {
            return Ok(false);
        }
        if matches!(first.body, Body::Call(_)) {
            self.add_ranges_before(first.span.start.saturating_add(1), lookahead, RangeUse::Event)?;
        }
        self.offer_bookmark(lookahead.key);
        self.open_correlation = first.correlation;
        self.maker.open_group(first);
        Ok(true)
    }

    /// Finishes the passages that end before the next record, and returns whether the next one holds it.
    #[inline(never)]
    fn move_to_passage(&mut self, lookahead: Lookahead) -> Result<bool> {
        while let Some(passage) = self.passage.filter(|it| lookahead.key >= it.start.correlation) {
            if !self.has_entered_passage {
                self.has_entered_passage = true;
                self.add_ranges_before(
                    passage.start.range_start,
                    lookahead,
                    RangeUse::AttributionOnly,
                )?;
                self.maker.ids.numbering.last_id = passage.last_id;
                self.maker.ids.numbering.last_dispatch = passage.last_dispatch;
            }
            if lookahead.key < passage.end.correlation {
                return Ok(true);
            }
            self.add_ranges_before(passage.end.range_start, lookahead, RangeUse::Event)?;
            self.passage = self.later_passages.next();
            self.has_entered_passage = false;
        }
        Ok(false)
    }

    /// Adds the ranges and graph nodes that began before `time`.
    #[inline(always)]
    fn add_ranges_before(
        &mut self,
        time: u64,
        lookahead: Lookahead,
        range_use: RangeUse,
    ) -> Result<()> {
        while let Some((start, _)) = self.ranges.first_key().filter(|(start, _)| *start < time) {
            self.add_nodes_before(start)?;
            self.add_next_range(lookahead, range_use)?;
        }
        self.add_nodes_before(time)
    }

    #[inline]
    fn add_nodes_before(&mut self, time: u64) -> Result<()> {
        while let Some(node) = self.nodes.pop_if(|made_at| made_at < time)? {
            self.maker.attribution.add_node(&node);
        }
        Ok(())
    }

    #[inline(never)]
    fn add_next_range(&mut self, lookahead: Lookahead, range_use: RangeUse) -> Result<()> {
        self.offer_bookmark(lookahead.key);
        let Some(paired) = self.ranges.pop()? else { return Ok(()) };
        if let Some(bookmarks) = &mut self.bookmarks {
            bookmarks.add_range(paired.span);
        }
        self.unsent_ranges += 1;
        self.unsent_range_bytes += paired.heap_bytes();
        let horizon = self.earliest_record.min(paired.span.start);
        self.maker.add_range(paired, horizon, range_use);
        // Any number of ranges can lie between two calls, so they cannot wait for the end of the batch.
        if self.unsent_ranges >= BATCH_ITEMS || self.unsent_range_bytes >= BATCH_HEAP_BYTES {
            self.earliest_record = lookahead.earliest();
            self.send_events()?;
        }
        Ok(())
    }

    #[inline]
    fn offer_bookmark(&mut self, next_key: u64) {
        if let Some(bookmarks) = &mut self.bookmarks {
            let next_range_start = self.ranges.first_key().map(|(start, _)| start);
            bookmarks.cut_if_possible(next_key, next_range_start, &self.maker.ids.numbering);
        }
    }

    fn send_events(&mut self) -> Result<()> {
        self.unsent_ranges = 0;
        self.unsent_range_bytes = 0;
        let earliest_range = self.ranges.first_key().map_or(u64::MAX, |(start, _)| start);
        let earliest = self.earliest_record.min(earliest_range).min(self.maker.earliest_held());
        self.add_host_samples_before(earliest)?;
        self.batcher.send_before(earliest, &mut self.maker.events, &self.maker.attribution.paths)
    }

    fn add_host_samples_before(&mut self, time: u64) -> Result<()> {
        while let Some(sample) = self.host_samples.pop_if(|start| start < time)? {
            self.maker.add_host_sample(&sample);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<(EventMaker<'a>, Option<BookmarkWriter>)> {
        self.maker.close_group();
        self.move_to_passage(Lookahead::END)?;
        self.ranges.check_error()?;
        self.add_host_samples_before(u64::MAX)?;
        self.batcher.finish(&mut self.maker.events, &self.maker.attribution.paths)?;
        Ok((self.maker, self.bookmarks))
    }
}
