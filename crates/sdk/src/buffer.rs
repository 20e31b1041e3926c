//! A queue of records between the threads that make them and a callback on a thread of its own.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use model::{Body, Record};

use crate::{Error, Result, callback};

/// What a full buffer does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// The producer waits. A record that is larger than the buffer is taken all the same.
    Lossless,
    /// The record is dropped and counted.
    Discard,
}

/// By default 4 MiB, woken at 128 KiB, and lossless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferConfig {
    /// In bytes of memory. As much again is in use while the callback runs.
    pub size: usize,
    /// The callback is woken once this many bytes are waiting.
    pub watermark: usize,
    pub policy: Policy,
}

impl Default for BufferConfig {
    fn default() -> Self {
        Self {
            size: model::Buffering::DEFAULT_SIZE as usize,
            watermark: 128 << 10,
            policy: Policy::Lossless,
        }
    }
}

/// What a buffer's callback receives. Each producer's records are in the order it made them.
#[non_exhaustive]
pub struct Batch<'a> {
    pub records: &'a [crate::Record],
    /// How many were dropped since the batch before.
    pub dropped: u64,
}

/// A handle to a buffer. Its thread ends with the last handle, after delivering what is left.
#[derive(Clone)]
pub struct Buffer(Arc<Owner>);

/// Closes the queue when the last handle is dropped. The delivery thread holds only the [`Shared`] part.
struct Owner(Arc<Shared>);

struct Shared {
    config: BufferConfig,
    fork_generation: u32,
    queue: Mutex<Queue>,
    work_arrived: Condvar,
    /// Signalled when room is made and when a batch has been delivered.
    progress: Condvar,
}

#[derive(Default)]
struct Queue {
    records: Vec<Record>,
    bytes: usize,
    dropped: u64,
    /// Whether to deliver without reaching the watermark, because a thread is waiting or a record was dropped.
    urgent: bool,
    closed: bool,
    batches_taken: u64,
    batches_delivered: u64,
    panicked: bool,
}

thread_local! {
/// Whether this is a buffer's thread, which must never wait for a buffer.
static IS_DELIVERY_THREAD: Cell<bool> = const { Cell::new(false) };
}

impl Buffer {
    /// `on_batch` is the callback. It is never called twice at once.
    pub fn new(
        config: BufferConfig,
        mut on_batch: impl FnMut(Batch) + Send + 'static,
    ) -> Result<Self> {
        Self::for_model_records(config, move |records, dropped| {
            let records = Vec::from_iter(records.iter().filter_map(crate::Record::from_model));
            on_batch(Batch { records: &records, dropped })
        })
    }

    /// For gputrace's own injector. `on_batch` gets the model's records, and how many were dropped.
    #[doc(hidden)]
    pub fn for_model_records(
        config: BufferConfig,
        on_batch: impl FnMut(&[Record], u64) + Send + 'static,
    ) -> Result<Self> {
        if config.watermark > config.size {
            return Err(Error::WatermarkAboveSize {
                watermark: config.watermark,
                size: config.size,
            });
        }
        let shared = Arc::new(Shared {
            config,
            fork_generation: host::fork_generation(),
            queue: Mutex::default(),
            work_arrived: Condvar::new(),
            progress: Condvar::new(),
        });
        let deliverer = Arc::clone(&shared);
        host::spawn_background("gputrace-buffer", move || {
            callback::restricted(|| deliverer.deliver(on_batch))
        })
        .map_err(Error::Thread)?;
        Ok(Self(Arc::new(Owner(shared))))
    }

    /// Returns once the callback has had every record that is in the buffer now.
    pub fn flush(&self) -> Result<()> {
        callback::refuse_if_restricted().and(self.check_process())?;
        let shared = &self.0.0;
        let mut queue = host::lock(&shared.queue);
        let last_needed = queue.batches_taken + u64::from(queue.has_undelivered());
        while queue.batches_delivered < last_needed {
            queue = shared.wait_for_delivery(queue);
        }
        if std::mem::take(&mut queue.panicked) { Err(Error::CallbackPanicked) } else { Ok(()) }
    }

    pub(crate) fn push(&self, records: impl IntoIterator<Item = Record>) {
        let shared = &self.0.0;
        let mut queue = host::lock(&shared.queue);
        'records: for record in records {
            let bytes = bytes_of(&record);
            while queue.bytes + bytes > shared.config.size {
                if shared.config.policy == Policy::Discard {
                    queue.dropped += 1;
                    queue.urgent = true;
                    continue 'records;
                }
                // An empty buffer takes a record of any size.
                if queue.records.is_empty() || IS_DELIVERY_THREAD.get() {
                    break;
                }
                queue = shared.wait_for_delivery(queue);
            }
            queue.bytes += bytes;
            queue.records.push(record);
        }
        if shared.is_due(&queue) {
            shared.work_arrived.notify_one();
        }
    }

    /// Fails in a forked child, which has the buffer but not its thread.
    pub(crate) fn check_process(&self) -> Result<()> {
        if self.0.0.fork_generation == host::fork_generation() {
            Ok(())
        } else {
            Err(Error::Forked)
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.0.fork_generation == host::fork_generation() {
            host::lock(&self.0.queue).closed = true;
            self.0.work_arrived.notify_one();
        }
    }
}

impl Queue {
    fn has_undelivered(&self) -> bool {
        !self.records.is_empty() || self.dropped > 0
    }
}

impl Shared {
    fn is_due(&self, queue: &Queue) -> bool {
        queue.has_undelivered()
            && (queue.urgent || queue.closed || queue.bytes >= self.config.watermark)
    }

    /// Asks for delivery now, and waits for any progress.
    fn wait_for_delivery<'a>(&self, mut queue: MutexGuard<'a, Queue>) -> MutexGuard<'a, Queue> {
        queue.urgent = queue.has_undelivered();
        self.work_arrived.notify_one();
        self.progress.wait(queue).unwrap_or_else(PoisonError::into_inner)
    }

    fn deliver(&self, mut callback: impl FnMut(&[Record], u64)) {
        IS_DELIVERY_THREAD.set(true);
        let mut records = Vec::new();
        loop {
            let idle = |queue: &mut Queue| !self.is_due(queue) && !queue.closed;
            let mut queue = self
                .work_arrived
                .wait_while(host::lock(&self.queue), idle)
                .unwrap_or_else(PoisonError::into_inner);
            if !queue.has_undelivered() {
                return;
            }
            std::mem::swap(&mut records, &mut queue.records);
            let dropped = std::mem::take(&mut queue.dropped);
            queue.bytes = 0;
            queue.urgent = false;
            queue.batches_taken += 1;
            drop(queue);
            self.progress.notify_all();

            let panicked = host::contain_panic(true, || {
                callback(&records, dropped);
                false
            });
            records.clear();
            let mut queue = host::lock(&self.queue);
            queue.batches_delivered += 1;
            queue.panicked |= panicked;
            self.progress.notify_all();
        }
    }
}

/// The room that a record takes up in a buffer, measured by the type that the client sees.
fn bytes_of(record: &Record) -> usize {
    size_of::<crate::Record>()
        + match &record.body {
            Body::Marker(marker) => marker.domain.len() + marker.text.len(),
            Body::Counters(counters) => size_of_val(&counters.values[..]),
            Body::InstructionValues(instructions) => size_of_val(&instructions.values[..]),
            _ => 0,
        }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use model::{Call, Layer, Span};

    use super::*;

    const RECORD: usize = size_of::<crate::Record>();

    fn call(thread: u32, correlation: u64) -> Record {
        let body = Body::Call(Call { layer: Layer::Runtime, function: 1, status: 0 });
        Record::new(Span::instant(1), thread, correlation, body)
    }

    /// Pushes `each` records from 8 threads, in bursts and with flushes that the seed decides, and returns what arrived and how many were dropped.
    fn stress(seed: u64, config: BufferConfig, each: u64) -> (Vec<crate::Record>, u64) {
        let seen = Arc::new(Mutex::new((Vec::new(), 0)));
        let sink = Arc::clone(&seen);
        let buffer = Buffer::new(config, move |batch| {
            let mut seen = sink.lock().unwrap();
            seen.0.extend_from_slice(batch.records);
            seen.1 += batch.dropped;
        })
        .unwrap();
        std::thread::scope(|scope| {
            for thread in 0..8 {
                let buffer = &buffer;
                scope.spawn(move || {
                    let mut random = seed * 8 + u64::from(thread);
                    let mut done = 0;
                    while done < each {
                        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                        let until = each.min(done + 1 + (random >> 60));
                        buffer.push(
                            (std::mem::replace(&mut done, until)..until)
                                .map(|index| call(thread, index)),
                        );
                        match random >> 50 & 63 {
                            0 => buffer.flush().unwrap(),
                            1..8 => std::thread::yield_now(),
                            _ => {}
                        }
                    }
                });
            }
        });
        buffer.flush().unwrap();
        seen.lock().unwrap().clone()
    }

    #[test]
    fn lossless_delivers_everything_in_each_threads_order() {
        for (seed, size) in (0..12).zip([1, 7 * RECORD, 100 * RECORD, 1 << 20].into_iter().cycle())
        {
            let (records, dropped) = stress(
                seed,
                BufferConfig {
                    size,
                    watermark: size / (1 + seed as usize % 3),
                    policy: Policy::Lossless,
                },
                500,
            );
            assert_eq!(dropped, 0);
            for thread in 0..8 {
                let order = records
                    .iter()
                    .filter(|record| record.thread == thread)
                    .map(|record| record.correlation);
                assert!(order.eq(0..500));
            }
        }
    }

    #[test]
    fn discard_counts_what_it_drops() {
        for seed in 0..12 {
            let size = (1 + seed as usize) * RECORD;
            let (records, dropped) = stress(
                seed,
                BufferConfig { size, watermark: RECORD, policy: Policy::Discard },
                5000,
            );
            assert!(dropped > 0);
            assert_eq!(records.len() as u64 + dropped, 8 * 5000);
            for thread in 0..8 {
                let own = records.iter().filter(|record| record.thread == thread);
                assert!(own.is_sorted_by(|a, b| a.correlation < b.correlation));
            }
        }
    }

    #[test]
    fn discard_does_not_wait_for_a_callback_that_is_stuck() {
        let (release, stuck) = mpsc::channel::<()>();
        let (sender, counts) = mpsc::channel();
        let config = BufferConfig { size: 4 * RECORD, watermark: RECORD, policy: Policy::Discard };
        let buffer = Buffer::new(config, move |batch| {
            let _ = stuck.recv();
            sender.send(batch.records.len() as u64 + batch.dropped).unwrap();
        })
        .unwrap();
        (0..100).for_each(|index| buffer.push([call(1, index)]));
        drop((release, buffer));
        assert_eq!(counts.iter().sum::<u64>(), 100);
    }

    #[test]
    fn the_watermark_wakes_the_callback() {
        let (sender, batches) = mpsc::channel();
        let config =
            BufferConfig { size: 10 * RECORD, watermark: 3 * RECORD, policy: Policy::Lossless };
        let buffer =
            Buffer::new(config, move |batch| sender.send(batch.records.len()).unwrap()).unwrap();
        (0..3).for_each(|index| buffer.push([call(1, index)]));
        assert_eq!(batches.recv(), Ok(3));
    }

    #[test]
    fn misuse_is_an_error() {
        let too_high = BufferConfig { size: 1, watermark: 2, policy: Policy::Lossless };
        assert!(matches!(Buffer::new(too_high, |_| {}), Err(Error::WatermarkAboveSize { .. })));

        let (sender, results) = mpsc::channel();
        let other = Buffer::new(BufferConfig::default(), |_| {}).unwrap();
        let buffer = Buffer::new(BufferConfig::default(), move |_| {
            sender.send(other.flush()).unwrap();
            panic!("in the callback");
        })
        .unwrap();
        buffer.push([call(1, 1)]);
        assert!(matches!(buffer.flush(), Err(Error::CallbackPanicked)));
        assert!(matches!(results.recv(), Ok(Err(Error::InCallback))));
    }
}
