//! Decoding one process's records into the order of their correlation ids, which brings a call and its work together.
//!
//! Chunks are opened in the order of their lowest ids, wherever they lie in the files. Once a chunk is open, every
//! record below the next chunk's lowest id is known, and can go on. A chunk that holds a late record is thus opened
//! early, and only the rest of that chunk has to wait in the sorter.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use capture::{ChunkEntry, Damage, Frames};
use model::{Body, Kernel, Placement, Record};

use super::supplements::{CapturedNode, Supplements, ThreadSample};
use crate::error::Result;
use crate::input::ProcessInput;
use crate::prefetch::{BATCH_ITEMS, SendBatch};
use crate::sorter::{Sortable, Sorter};

/// At most this many batches are held back to learn their exact [`RecordBatch::earliest_later`].
const MOST_HELD_BATCHES: usize = 16;

pub struct RecordBatch {
    pub records: Vec<Record>,
    /// No record in a later batch starts before this time.
    pub earliest_later: u64,
}

/// Where a record stands in the order of calls. Allocations that no call made come last, so that the calls' ids
/// start at 1. No record has the key `u64::MAX`, which stands for the end.
#[inline]
pub fn correlation_key(record: &Record) -> u64 {
    const LAST: u64 = u64::MAX - 1;
    match (record.correlation, &record.body) {
        (0, Body::Allocation(_)) => LAST,
        (correlation, _) => correlation.min(LAST),
    }
}

impl Sortable for Record {
    type Key = (u64, u64);

    /// Within a correlation id, the calls come first, from the outermost in. Then come the records that describe
    /// the work, then the work by time, and last its samples.
    #[inline(always)]
    fn key(&self) -> Self::Key {
        const STAGE_SHIFT: u32 = 62;
        let (stage, order): (u64, _) = match &self.body {
            Body::Call(_) => (0, self.span.start),
            Body::Counters(_) | Body::CopyBatch(_) => (1, 0),
            Body::Kernel(Kernel { placement: Placement { graph: Some(node), .. }, .. })
                if node.order != 0 =>
            {
                (2, node.order)
            }
            Body::WaveSample(_) => (3, self.span.start),
            _ => (2, self.span.start),
        };
        // The stage and the order share one word, since short keys compare faster.
        (correlation_key(self), (stage << STAGE_SHIFT) | (order % (1 << STAGE_SHIFT)))
    }

    #[inline(always)]
    fn heap_bytes(&self) -> usize {
        let of_body = match &self.body {
            Body::Counters(counters) => size_of_val(&counters.values[..]),
            _ => 0,
        };
        of_body + self.attributes.heap_bytes()
    }
}

/// The records that have no correlation id, such as contexts. They are read ahead of the rest, since their chunks
/// would otherwise all have to be opened first.
pub struct Uncorrelated {
    records: Sorter<Record>,
    /// The earliest start among the allocations, which come last. See [`correlation_key`].
    earliest_allocation: u64,
    /// The earliest start among the other records, which come first.
    earliest_other: u64,
}

impl Uncorrelated {
    pub fn read(input: &ProcessInput, damage: &mut Damage) -> Result<(Self, Supplements)> {
        let folder = input.spill.folder();
        let records = Sorter::new(folder);
        let mut uncorrelated =
            Self { records, earliest_allocation: u64::MAX, earliest_other: u64::MAX };
        let mut supplements = Supplements {
            nodes: Sorter::new(folder),
            node_times: Vec::new(),
            samples: Sorter::new(folder),
        };
        let mut reader = input.index.reader();
        for chunk in input.index.records.iter().filter(|chunk| chunk.summary.uncorrelated > 0) {
            // A damaged chunk that also has other records is counted when those are read.
            let mut counted_later = Damage::default();
            let is_read_again = chunk.summary.has_correlated();
            let frames =
                reader.read(chunk, if is_read_again { &mut counted_later } else { damage })?;
            let mut has_nodes = false;
            for frame in frames.filter(|frame| frame.correlation == 0) {
                match frame.record() {
                    Some(Record { span, thread, stack, body: Body::NewNode(node), .. }) => {
                        has_nodes = true;
                        let stack = input.local_ids.stack(stack);
                        supplements.nodes.push(CapturedNode {
                            time: span.start,
                            thread,
                            stack,
                            node,
                        })
                    }
                    Some(Record {
                        span, thread, stack, body: Body::HostSample(sample), ..
                    }) => {
                        let is_timed = span.duration().is_some();
                        if is_timed && input.view.for_analysis && input.view.overlaps(span) {
                            let stack = input.local_ids.stack(stack);
                            supplements.samples.push(ThreadSample { span, thread, stack, sample });
                        }
                    }
                    // Instruction values have been read into the catalog already.
                    Some(Record { body: Body::InstructionValues(_), .. }) => {}
                    Some(record) => uncorrelated.add(record),
                    None => damage.count_unread(&frame),
                }
            }
            supplements.node_times.extend(has_nodes.then(|| chunk.summary.span()));
        }
        Ok((uncorrelated, supplements))
    }

    fn add(&mut self, record: Record) {
        let earliest = match correlation_key(&record) {
            0 => &mut self.earliest_other,
            _ => &mut self.earliest_allocation,
        };
        *earliest = start_of(&record).min(*earliest);
        self.records.push(record);
    }
}

/// A record's start, or the end of time if it has none.
#[inline]
pub fn start_of(record: &Record) -> u64 {
    if record.span.start == 0 { u64::MAX } else { record.span.start }
}

/// Sends the records of `chunks`, and the uncorrelated ones, in order.
pub fn read_records(
    input: &ProcessInput,
    mut chunks: Vec<ChunkEntry>,
    uncorrelated: Uncorrelated,
    send: SendBatch<RecordBatch>,
) -> Result<Damage> {
    chunks.sort_by_key(|chunk| chunk.summary.first_correlation);
    let mut rounds = Rounds::new(&chunks);
    rounds.note(0, uncorrelated.earliest_other);
    rounds.note(u64::MAX, uncorrelated.earliest_allocation);
    let mut waiting = uncorrelated.records;
    // The first batch has no records, and tells the next stage how early any record can start.
    send(RecordBatch { records: Vec::new(), earliest_later: rounds.earliest_from(0) })?;

    let mut damage = Damage::default();
    let mut reader = input.index.reader();
    for round in 0..rounds.count() {
        if let Some(chunk) = chunks.get(round) {
            let frames = reader.read(chunk, &mut damage)?;
            add_correlated(frames, &mut waiting, &mut rounds, &mut damage);
        }
        send_round(&mut waiting, &mut rounds, round, send)?;
    }
    Ok(damage)
}

#[inline(never)]
fn add_correlated(
    frames: Frames,
    waiting: &mut Sorter<Record>,
    rounds: &mut Rounds,
    damage: &mut Damage,
) {
    for frame in frames.filter(|frame| frame.correlation != 0) {
        // With a `push` for each frequent kind, the compiler builds the record in its place in the sorter.
        if let Some(kernel) = frame.plain_kernel() {
            waiting.push(frame.with_body(Body::Kernel(kernel)));
        } else if let Some((call, stack)) = frame.plain_call() {
            waiting.push(Record { stack, ..frame.with_body(Body::Call(call)) });
        } else if let Some(record) = frame.record() {
            waiting.push(record);
        } else {
            damage.count_unread(&frame);
            continue;
        }
        if frame.span.start != 0 {
            rounds.note(frame.correlation, frame.span.start);
        }
    }
}

fn send_round(
    waiting: &mut Sorter<Record>,
    rounds: &mut Rounds,
    round: usize,
    send: SendBatch<RecordBatch>,
) -> Result<()> {
    let end = rounds.end_of(round);
    let earliest_in_round = rounds.earliest_from(round);
    let mut held = Vec::new();
    loop {
        let mut records = Vec::with_capacity(BATCH_ITEMS);
        let mut earliest = u64::MAX;
        let note_start = |record: &Record| {
            earliest = earliest.min(start_of(record));
            true
        };
        waiting.fill(&mut records, |(correlation, _)| correlation < end, note_start)?;
        let is_last = records.len() < BATCH_ITEMS;
        held.push((records, earliest));
        if is_last {
            return send_held(&mut held, rounds.earliest_from(round + 1), send);
        } else if held.len() == MOST_HELD_BATCHES {
            send_held(&mut held, earliest_in_round, send)?;
        }
    }
}

/// Sends batches, each given with its own earliest start. No record after them starts before `earliest_after`.
fn send_held(
    held: &mut Vec<(Vec<Record>, u64)>,
    earliest_after: u64,
    send: SendBatch<RecordBatch>,
) -> Result<()> {
    // Going backwards, each batch's own earliest start is replaced by the minimum over the batches after it.
    let mut earliest_later = earliest_after;
    for (_, earliest) in held.iter_mut().rev() {
        let own_earliest = *earliest;
        *earliest = earliest_later;
        earliest_later = earliest_later.min(own_earliest);
    }
    let batches = held.drain(..).filter(|(records, _)| !records.is_empty());
    batches
        .map(|(records, earliest_later)| RecordBatch { records, earliest_later })
        .try_for_each(send)
}

/// Round `n` opens chunk `n`, and then sends every record below the lowest id of chunk `n + 1`. This keeps track of
/// the earliest start among the records of the rounds that are still to come.
struct Rounds {
    /// The lowest id of each chunk but the first, which is where the round before it ends.
    ends: Vec<u64>,
    /// For each round, the earliest start in its own chunk and all later ones.
    earliest_unopened: Vec<u64>,
    /// For each round, the earliest start among its records that have been decoded so far.
    earliest_decoded: Vec<u64>,
    /// The same times with their rounds, the earliest on top. Rounds that are over are removed lazily.
    decoded_by_time: BinaryHeap<Reverse<(u64, usize)>>,
    /// The round of the last record, which is nearly always that of the next.
    recent_round: usize,
}

impl Rounds {
    fn new(chunks: &[ChunkEntry]) -> Self {
        let mut earliest_unopened = vec![u64::MAX; chunks.len() + 2];
        for (round, chunk) in chunks.iter().enumerate().rev() {
            earliest_unopened[round] = chunk.summary.earliest.min(earliest_unopened[round + 1]);
        }
        let ends =
            Vec::from_iter(chunks.iter().skip(1).map(|chunk| chunk.summary.first_correlation));
        let earliest_decoded = vec![u64::MAX; ends.len() + 1];
        Self {
            ends,
            earliest_unopened,
            earliest_decoded,
            decoded_by_time: BinaryHeap::new(),
            recent_round: 0,
        }
    }

    fn count(&self) -> usize {
        self.earliest_decoded.len()
    }

    fn end_of(&self, round: usize) -> u64 {
        self.ends.get(round).copied().unwrap_or(u64::MAX)
    }

    #[inline]
    fn note(&mut self, correlation: u64, start: u64) {
        let recent = self.recent_round;
        if correlation >= self.end_of(recent) || recent > 0 && correlation < self.ends[recent - 1] {
            self.recent_round = self.ends.partition_point(|&end| end <= correlation);
        }
        if start < self.earliest_decoded[self.recent_round] {
            self.earliest_decoded[self.recent_round] = start;
            self.decoded_by_time.push(Reverse((start, self.recent_round)));
        }
    }

    /// The earliest start in `round` and all later rounds. The rounds must be asked for in order.
    fn earliest_from(&mut self, round: usize) -> u64 {
        while self.decoded_by_time.peek().is_some_and(|Reverse((_, of))| *of < round) {
            self.decoded_by_time.pop();
        }
        let decoded = self.decoded_by_time.peek().map_or(u64::MAX, |Reverse((start, _))| *start);
        decoded.min(self.earliest_unopened[round])
    }
}

#[cfg(test)]
mod tests {
    use model::{Call, CopyBatch, GraphLaunch, Layer, Span};

    use super::*;

    #[test]
    fn within_an_id_the_calls_come_first_and_the_work_last() {
        let call = || Body::Call(Call { layer: Layer::Runtime, function: 0, status: 0 });
        let work = || Body::GraphLaunch(GraphLaunch { placement: Placement::default(), graph: 1 });
        let record =
            |correlation, start, body| Record::new(Span::instant(start), 1, correlation, body);
        let in_order = [
            record(1, 50, call()),
            record(1, 60, call()),
            record(1, 99, Body::CopyBatch(CopyBatch::SINGLE)),
            record(1, 10, work()),
            record(2, 5, call()),
        ];
        assert!(in_order.is_sorted_by(|one, next| one.key() < next.key()));
    }
}
