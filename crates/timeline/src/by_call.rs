//! One process's records in the order of their correlation ids.
//!
//! Nearly all of them arrive close to their place. A first pass picks out those that do not, and sorts
//! them on disk. A second puts the rest in order within a window, and merges the two.

use std::collections::VecDeque;
use std::io;
use std::iter::Peekable;
use std::path::Path;

use record::capture::{Damage, Frame, ProcessReader};
use record::{Body, Kernel, Placement, Record};

use crate::choice::Around;
use crate::sorter::{Ahead, Key, Sorted, Sorter};

/// The window moves after this many records.
const STEP: u64 = if cfg!(test) { 4 } else { 8 << 10 };
const STEPS_IN_WINDOW: usize = 3;
const BATCH: usize = 512;

/// `None` stands for a record that could not be read.
pub type Item = Option<(Record, Around)>;

/// Judges each record by those before it, so both passes agree.
#[derive(Default)]
struct Window {
    seen: u64,
    highest: u64,
    /// The highest correlation id at the end of each of the last steps, the oldest first.
    marks: [u64; STEPS_IN_WINDOW],
}

impl Window {
    /// No record that is yet to come in time has an id this low.
    fn floor(&self) -> u64 {
        self.marks[0]
    }

    #[inline]
    fn is_in_time(&mut self, frame: &Frame) -> bool {
        let in_time = frame.correlation > self.floor();
        (self.seen, self.highest) = (self.seen + 1, self.highest.max(frame.correlation));
        if self.seen.is_multiple_of(STEP) {
            self.marks.rotate_left(1);
            self.marks[STEPS_IN_WINDOW - 1] = self.highest;
        }
        in_time
    }
}

pub struct ByCall {
    window: Window,
    in_time: u64,
    late: Sorter<(Record, Around)>,
}

impl ByCall {
    pub fn new(spill: &Path) -> Self {
        Self { window: Window::default(), in_time: 0, late: Sorter::new(spill) }
    }

    /// Must be asked of all of the process's frames or of none. Those that it does not leave for the
    /// second pass must be pushed.
    #[inline]
    pub fn leaves(&mut self, frame: &Frame) -> bool {
        let in_time = self.window.is_in_time(frame);
        self.in_time += u64::from(in_time);
        in_time
    }

    pub fn push(&mut self, record: Record, around: Around) {
        self.late.push(order(&record), &(record, around));
    }

    pub fn count(&self) -> u64 {
        self.in_time + self.late.count()
    }

    pub fn finish(self, reader: &ProcessReader) -> io::Result<Ahead<Item>> {
        let (reader, late, frames) =
            (reader.clone(), self.late.finish()?.peekable(), self.window.seen);
        Ahead::start(move |send| {
            let (waiting, queue, batch) = Default::default();
            let mut merge = Merge { late, waiting, first: 0, queue, batch, send };
            let (mut window, mut result) = (Window::default(), Ok(()));
            if frames > 0 {
                let visit = |frame: Frame| {
                    // A file that was still being written may have grown.
                    if window.seen < frames && result.is_ok() {
                        if window.is_in_time(&frame) {
                            merge.add(&frame);
                        }
                        if window.seen.is_multiple_of(STEP) {
                            result = merge.release(window.floor());
                        }
                    }
                };
                reader.frames(&mut Damage::default(), visit).map_err(io::Error::other)?;
            }
            result?;
            merge.batch.extend((window.seen < frames).then_some(None));
            merge.finish()
        })
    }
}

struct Merge<'a> {
    late: Peekable<Sorted<(Record, Around)>>,
    /// In the order of arrival, beginning with number `first`.
    waiting: VecDeque<Option<Record>>,
    first: usize,
    /// The key and number of each that is waiting.
    queue: Vec<(Key, usize)>,
    batch: Vec<Item>,
    send: &'a dyn Fn(Vec<Item>) -> bool,
}

impl Merge<'_> {
    #[inline]
    fn add(&mut self, frame: &Frame) {
        let number = self.first + self.waiting.len();
        match self.waiting.push_back_mut(frame.record()) {
            Some(record) => self.queue.push((order(record), number)),
            None => self.batch.push(None),
        }
    }

    /// Sends those up to a correlation id.
    fn release(&mut self, last: u64) -> io::Result<()> {
        let mut queue = std::mem::take(&mut self.queue);
        queue.sort_by_key(|(key, _)| *key);
        let ready = queue.partition_point(|(key, _)| key.0 <= last);
        for (key, number) in queue.drain(..ready) {
            self.release_late(Some(key))?;
            self.batch.push(
                self.waiting[number - self.first].take().map(|record| (record, Around::default())),
            );
            self.send_if_full()?;
        }
        let gone = self.waiting.iter().take_while(|record| record.is_none()).count();
        self.waiting.drain(..gone);
        (self.first, self.queue) = (self.first + gone, queue);
        Ok(())
    }

    #[inline]
    fn release_late(&mut self, before: Option<Key>) -> io::Result<()> {
        while self.late.peek().is_some_and(|next| {
            !next.as_ref().is_ok_and(|(record, _)| before.is_some_and(|key| order(record) >= key))
        }) {
            self.batch.push(self.late.next().transpose()?);
            self.send_if_full()?;
        }
        Ok(())
    }

    #[inline]
    fn send_if_full(&mut self) -> io::Result<()> {
        let is_read = self.batch.len() < BATCH
            || (self.send)(std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH)));
        if is_read { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }

    fn finish(mut self) -> io::Result<()> {
        self.release(u64::MAX)?;
        self.release_late(None)?;
        (self.send)(self.batch);
        Ok(())
    }
}

/// Within a correlation id: calls from the outermost in, then counters and the sizes of batches, then the work by time.
#[inline]
fn order(record: &Record) -> Key {
    let (rank, within): (u64, _) = match &record.body {
        Body::Call(_) => (0, record.span.start),
        Body::Counters(_) | Body::CopyBatch(_) => (1, 0),
        Body::Kernel(Kernel { placement: Placement { graph: Some(node), .. }, .. })
            if node.order != 0 =>
        {
            (2, node.order)
        }
        _ => (2, record.span.start),
    };
    // Allocations that no call made come last, so that the calls' ids start at 1.
    let is_callless = record.correlation == 0 && matches!(record.body, Body::Allocation(_));
    (if is_callless { u64::MAX } else { record.correlation }, rank << 62 | within & (u64::MAX >> 2))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use record::capture::{self, ProcessWriter};
    use record::{Call, Layer, Process, Span};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 128, ..Default::default() })]

        #[test]
        fn equals_a_stable_sort_at_any_lateness(delays in prop::collection::vec(prop_oneof![8 => 0..6u64, 1 => 0..300u64], 0..900)) {
            let body = Body::Call(Call { layer: Layer::Runtime, function: 1, status: 0 });
            let record = |(at, delay): (u64, &u64)| {
                Record { span: Span::instant(at % 2), thread: at as u32, correlation: (at / 3).saturating_sub(*delay), body: body.clone() }
            };
            let (mut records, folder): (Vec<_>, _) = ((0..).zip(&delays).map(record).collect(), tempfile::tempdir().unwrap());
            ProcessWriter::create(folder.path(), Process::default()).unwrap().records(&records).unwrap();
            let (reader, mut by_call) = (&capture::processes_of_run(folder.path()).unwrap()[0], ByCall::new(folder.path()));
            let visit = |frame: Frame| {
                if !by_call.leaves(&frame) {
                    by_call.push(frame.record().unwrap(), Around::default());
                }
            };
            reader.frames(&mut Damage::default(), visit).unwrap();
            let sorted = by_call.finish(reader).unwrap().flat_map(Result::unwrap).map(|item| item.unwrap().0);
            records.sort_by_key(order);
            prop_assert_eq!(sorted.collect::<Vec<_>>(), records);
        }
    }
}
