//! Bookmarks let a report of a short window skip the rest of a long capture, and still number its events as the whole
//! report does.
//!
//! The capture's index says which chunks overlap a window, but not how many ids were given out before it, nor which
//! ranges were already open. So the report that follows a run notes both every few thousand records, and the launcher
//! stores those notes as a blob. They are only a shortcut: without them the whole process is read.
//!
//! The join visits a process's calls and ranges in a fixed order, which is called its walk. A [`Bookmark`] is a place
//! in that walk. A stretch lies between two neighbouring bookmarks, and a [`Passage`] is one or more stretches in a row.

use capture::{ChunkEntry, Frames, Index};
use model::{Body, Collection, Domain, Record, Request, Span};
use serde::{Deserialize, Serialize};

use crate::decode::{PairedRange, correlation_key};
use crate::numbering::Numbering;
use crate::sorter::Sortable;
use crate::tally::Tally;
use crate::view::View;

/// The name of the blob. Its number must rise whenever the bookmarks' layout or the numbering of events changes, so
/// that older bookmarks are ignored.
pub const BOOKMARKS_BLOB: &str = "bookmarks-1";

/// A stretch can end once it has this many records and ranges.
const STRETCH_STEPS: u32 = 8192;
/// A process with fewer stretches is quick to read whole.
const LEAST_STRETCHES: usize = 4;
/// A program that leaves more than this open across chunks gets no bookmarks.
const MAX_CROSSING_BYTES: usize = 16 << 20;
/// The span that nothing overlaps, and that any other replaces when the two are joined.
const NO_TIME: Span = Span { start: u64::MAX, end: 0 };

/// A place in the walk through a process. Everything below both numbers lies before it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub correlation: u64,
    pub range_start: u64,
}

impl Bookmark {
    const START: Self = Self { correlation: 0, range_start: 0 };
    const END: Self = Self { correlation: u64::MAX, range_start: u64::MAX };
}

/// A part of the walk that can be made without what lies before it: one stretch, or several that adjoin.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Passage {
    pub start: Bookmark,
    pub end: Bookmark,
    /// The last numbers that were given out before the passage.
    pub last_id: u64,
    pub last_dispatch: u64,
    /// The times that its events cover.
    extent: Span,
    /// The times at which its calls and ranges begin. Attributing those needs the markers from these times.
    beginnings: Span,
}

impl Passage {
    const WHOLE: Self = Self {
        start: Bookmark::START,
        end: Bookmark::END,
        last_id: 0,
        last_dispatch: 0,
        extent: NO_TIME,
        beginnings: NO_TIME,
    };
}

/// The whole process's totals. They are stored because reading a window cannot work them out.
#[derive(Serialize, Deserialize)]
pub(crate) struct Totals {
    pub numbering: Numbering,
    kernels_launched: u64,
    stray_range_ends: u64,
    unread_counter_samples: u64,
}

impl Totals {
    /// `None` if something is wrong with the records. Every report must then read them all, to say so.
    pub fn of(numbering: &Numbering, tally: &Tally) -> Option<Self> {
        let is_sound =
            tally.damage == Default::default() && tally.dangling == 0 && tally.in_flight.is_empty();
        is_sound.then(|| Self {
            numbering: numbering.clone(),
            kernels_launched: tally.kernels_launched,
            stray_range_ends: tally.stray_range_ends,
            unread_counter_samples: tally.unread_counter_samples,
        })
    }

    pub fn restore(&self, numbering: &mut Numbering, tally: &mut Tally) {
        numbering.last_id = self.numbering.last_id;
        numbering.last_dispatch = self.numbering.last_dispatch;
        tally.kernels_launched = self.kernels_launched;
        tally.stray_range_ends = self.stray_range_ends;
        tally.unread_counter_samples = self.unread_counter_samples;
    }
}

/// The content of one process's blob. Its times are on the process's own clock.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bookmarks {
    /// The parts of the request that decide which events get ids.
    domains: Vec<Domain>,
    collection: Collection,
    stretches: Vec<Passage>,
    /// For each marker chunk, the times for which it must be read.
    marker_extents: Vec<Span>,
    /// The ranges that do not begin and end in one chunk, as the content of a chunk of records.
    crossing_ranges: Vec<u8>,
    pub totals: Totals,
    /// What is added to every time, to put it on the run's clock.
    #[serde(skip)]
    shift: u64,
}

impl Bookmarks {
    /// Gives `None` unless the bookmarks can serve the view. `request` is the process's own, on its own clock.
    pub fn decode(blob: &[u8], index: &Index, request: &Request, view: &View) -> Option<Self> {
        // Filters that count launches, and the pairing of passes, need every launch from the first.
        let counts_launches = request.counters.is_some()
            || request.filter.counts_launches()
            || view.filter.counts_launches();
        if view.window.is_none() || counts_launches || index.deleted_segments > 0 {
            return None;
        }
        let bookmarks = Self { shift: index.shift, ..postcard::from_bytes(blob).ok()? };
        let is_of_this_process = bookmarks.domains.iter().eq(&request.domains)
            && bookmarks.collection == request.collection
            && bookmarks.marker_extents.len() == index.markers.len();
        is_of_this_process.then_some(bookmarks)
    }

    pub fn crossing_ranges(&self) -> impl Iterator<Item = PairedRange> {
        Frames::new(&self.crossing_ranges, self.shift).filter_map(|frame| {
            let Record { span, thread, attributes, body, .. } = frame.record()?;
            let Body::Range(range) = body else { return None };
            Some(PairedRange::new(span, thread, 0, range, attributes))
        })
    }

    fn shifted(&self, span: Span) -> Span {
        // A start of 0 stands for records without times, on any clock.
        let start = if span.start == 0 { 0 } else { span.start.saturating_add(self.shift) };
        Span { start, end: span.end.saturating_add(self.shift) }
    }

    /// The stretches that have an event in the window, with those that adjoin made one.
    fn passages(&self, window: Span) -> Vec<Passage> {
        let mut passages: Vec<Passage> = Vec::new();
        for stretch in self.stretches.iter().filter(|it| window.overlaps(self.shifted(it.extent))) {
            match passages.last_mut().filter(|last| last.end == stretch.start) {
                Some(last) => {
                    last.end = stretch.end;
                    last.beginnings = last.beginnings.joined(stretch.beginnings);
                }
                None => passages.push(*stretch),
            }
        }
        for passage in &mut passages {
            passage.beginnings = self.shifted(passage.beginnings);
            for bookmark in [&mut passage.start, &mut passage.end] {
                bookmark.range_start = self.shifted(Span::instant(bookmark.range_start)).start;
            }
        }
        passages
    }
}

/// What is to be read of a process.
pub(crate) struct ReadPlan {
    pub passages: Vec<Passage>,
    pub record_chunks: Vec<ChunkEntry>,
    /// Indices into the index's marker chunks.
    pub marker_chunks: Vec<u32>,
}

impl ReadPlan {
    /// Reads everything, unless there are bookmarks and a window. `node_times` are when graph nodes were made.
    pub fn new(index: &Index, node_times: &[Span], shortcut: Option<(&Bookmarks, Span)>) -> Self {
        let correlated = index.records.iter().filter(|chunk| chunk.summary.has_correlated());
        let all_markers = 0..index.markers.len() as u32;
        let Some((bookmarks, window)) = shortcut else {
            let record_chunks = correlated.copied().collect();
            return Self {
                passages: vec![Passage::WHOLE],
                record_chunks,
                marker_chunks: all_markers.collect(),
            };
        };
        let passages = bookmarks.passages(window);
        let holds_a_passage = |chunk: &&ChunkEntry| {
            passages.iter().any(|passage| {
                chunk.summary.first_correlation < passage.end.correlation
                    && chunk.summary.last_correlation >= passage.start.correlation
            })
        };
        // Graph nodes have no correlation id, and take their paths from the ranges that were open at their capture.
        let mut times = node_times.to_vec();
        times.extend(passages.iter().map(|passage| passage.beginnings).chain([window]));
        let is_needed = |&chunk: &u32| {
            let extent = bookmarks.shifted(bookmarks.marker_extents[chunk as usize]);
            times.iter().any(|span| span.overlaps(extent))
        };
        Self {
            record_chunks: correlated.filter(holds_a_passage).copied().collect(),
            marker_chunks: all_markers.filter(is_needed).collect(),
            passages,
        }
    }
}

/// What reading the markers contributes to the bookmarks.
pub(crate) struct MarkerNotes {
    extents: Vec<Span>,
    crossing_ranges: Vec<Record>,
    crossing_bytes: usize,
}

impl MarkerNotes {
    pub fn new(index: &Index) -> Self {
        let extents = index.markers.iter().map(|chunk| chunk.summary.span()).collect();
        Self { extents, crossing_ranges: Vec::new(), crossing_bytes: 0 }
    }

    /// `last_chunk` is where the range ended, if it did.
    #[inline]
    pub fn add_range(&mut self, paired: &PairedRange, last_chunk: Option<u32>) {
        if last_chunk != Some(paired.first_chunk) && self.crossing_bytes <= MAX_CROSSING_BYTES {
            self.crossing_bytes += size_of::<Record>() + paired.heap_bytes();
            let body = Body::Range(paired.clone().into_range().0);
            self.crossing_ranges.push(Record::new(paired.span, paired.thread, 0, body));
        }
    }

    /// Notes that a chunk must also be read for `span`, because it holds a sample or a payload that belongs to those times.
    pub fn widen(&mut self, chunk: u32, span: Span) {
        let extent = &mut self.extents[chunk as usize];
        *extent = extent.joined(span);
    }
}

/// Follows the walk through a whole process, and cuts it into stretches.
pub(crate) struct BookmarkWriter {
    notes: MarkerNotes,
    finished: Vec<Passage>,
    current: Passage,
    steps_in_current: u32,
    /// The place just after everything that has been added.
    reached: Bookmark,
}

impl BookmarkWriter {
    pub fn new(notes: MarkerNotes) -> Self {
        let reached = Bookmark::START;
        Self { notes, finished: Vec::new(), current: Passage::WHOLE, steps_in_current: 0, reached }
    }

    #[inline]
    pub fn add_record(&mut self, record: &Record) {
        self.reached.correlation = correlation_key(record) + 1;
        self.add_step(record.span, matches!(record.body, Body::Call(_)));
    }

    #[inline]
    pub fn add_range(&mut self, span: Span) {
        self.reached.range_start = span.start.saturating_add(1);
        self.add_step(span, true);
    }

    #[inline]
    fn add_step(&mut self, span: Span, needs_markers: bool) {
        self.steps_in_current = self.steps_in_current.saturating_add(1);
        // Both ends count as instants, since a damaged span may end before it starts.
        let extent = Span::instant(span.start).joined(Span::instant(span.end));
        self.current.extent = self.current.extent.joined(extent);
        if needs_markers {
            self.current.beginnings = self.current.beginnings.joined(Span::instant(span.start));
        }
    }

    /// Ends the stretch here if it is long enough. It never cuts inside a correlation id, or between ranges that start
    /// at the same time, since a bookmark could not tell the two sides apart.
    #[inline]
    pub fn cut_if_possible(
        &mut self,
        next_key: u64,
        next_range_start: Option<u64>,
        numbering: &Numbering,
    ) {
        if self.steps_in_current >= STRETCH_STEPS
            && next_key >= self.reached.correlation
            && next_range_start.is_none_or(|start| start >= self.reached.range_start)
        {
            self.finished.push(Passage { end: self.reached, ..self.current });
            let Numbering { last_id, last_dispatch, .. } = *numbering;
            self.current =
                Passage { start: self.reached, last_id, last_dispatch, ..Passage::WHOLE };
            self.steps_in_current = 0;
        }
    }

    /// The blob, unless the process is too short to need one or has too many open ranges to describe.
    pub fn finish(mut self, totals: Totals, request: &Request) -> Option<Vec<u8>> {
        self.finished.push(self.current);
        let is_of_use = self.finished.len() >= LEAST_STRETCHES && request.counters.is_none();
        if !is_of_use || self.notes.crossing_bytes > MAX_CROSSING_BYTES {
            return None;
        }
        let bookmarks = Bookmarks {
            domains: request.domains.iter().copied().collect(),
            collection: request.collection.clone(),
            stretches: self.finished,
            marker_extents: self.notes.extents,
            crossing_ranges: capture::encode_records(&self.notes.crossing_ranges),
            totals,
            shift: 0,
        };
        postcard::to_stdvec(&bookmarks).ok()
    }
}
