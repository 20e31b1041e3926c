//! The last stage of one process: putting its events in time order, and sending them on in batches.

use crate::attribute::Paths;
use crate::error::Result;
use crate::event::Event;
use crate::prefetch::{BATCH_HEAP_BYTES, BATCH_ITEMS, SendBatch};
use crate::sorter::{Sortable, Sorter};

#[derive(Default)]
pub struct EventBatch {
    pub events: Vec<Event>,
    /// The parent and the name of each path that has been added since the batch before.
    pub new_paths: Vec<(u32, String)>,
}

/// Gathers events that are already in order into batches.
pub struct Batcher<'a> {
    send: SendBatch<'a, EventBatch>,
    events: Vec<Event>,
    heap_bytes: usize,
    paths_sent: usize,
}

impl<'a> Batcher<'a> {
    pub fn new(send: SendBatch<'a, EventBatch>) -> Self {
        Self {
            send,
            events: Vec::with_capacity(BATCH_ITEMS),
            heap_bytes: 0,
            paths_sent: Paths::default().count(),
        }
    }

    /// `paths` must hold the event's path.
    #[inline(always)]
    pub fn push(&mut self, event: Event, paths: &Paths) -> Result<()> {
        self.heap_bytes += event.heap_bytes();
        self.events.push(event);
        if self.is_full() { self.flush(paths) } else { Ok(()) }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.events.len() >= BATCH_ITEMS || self.heap_bytes >= BATCH_HEAP_BYTES
    }

    pub fn flush(&mut self, paths: &Paths) -> Result<()> {
        let unsent = (self.paths_sent..paths.count()).map(|path| paths.get(path as u32));
        let new_paths = unsent.map(|path| (path.parent, path.name.clone())).collect();
        self.paths_sent = paths.count();
        self.heap_bytes = 0;
        let events = std::mem::replace(&mut self.events, Vec::with_capacity(BATCH_ITEMS));
        (self.send)(EventBatch { events, new_paths })
    }

    /// Sends the events that start before `time`. Nothing that early may be added to `events` later.
    pub fn send_before(
        &mut self,
        time: u64,
        events: &mut Sorter<Event>,
        paths: &Paths,
    ) -> Result<()> {
        self.send_while(|(start, _)| start < time, events, paths)
    }

    pub fn finish(mut self, events: &mut Sorter<Event>, paths: &Paths) -> Result<()> {
        self.send_while(|_| true, events, paths)?;
        self.flush(paths)
    }

    fn send_while(
        &mut self,
        is_due: impl Fn((u64, u64)) -> bool,
        events: &mut Sorter<Event>,
        paths: &Paths,
    ) -> Result<()> {
        loop {
            events.fill(&mut self.events, &is_due, |event| {
                self.heap_bytes += event.heap_bytes();
                self.heap_bytes < BATCH_HEAP_BYTES
            })?;
            if !self.is_full() {
                return Ok(());
            }
            self.flush(paths)?;
        }
    }
}
