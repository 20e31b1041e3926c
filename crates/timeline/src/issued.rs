//! What one call had the GPU do.

use model::{Body, MemoryCopy, Memset};
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::sorter::Sortable;

/// A call, with the GPU work that it issued added up. The ids in its two events are their process's own, and are not
/// meant to be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssuingCall {
    pub call: Event,
    pub first_work: Event,
    /// How many kernels, copies and memsets the call issued. A graph launch has many.
    pub pieces: u64,
    /// The durations of those pieces added up, if all are known.
    pub gpu_time: Option<u64>,
    pub bytes: Option<u64>,
    /// The operations of its copies and memsets, such as `HOST_TO_DEVICE`, each once.
    pub directions: Vec<String>,
}

impl IssuingCall {
    pub(crate) fn new(call: &Event, first_work: &Event) -> Self {
        Self {
            call: call.clone(),
            first_work: first_work.clone(),
            pieces: 0,
            gpu_time: Some(0),
            bytes: None,
            directions: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, work: &Event) {
        self.pieces += 1;
        self.gpu_time =
            self.gpu_time.zip(work.duration()).map(|(sum, more)| sum.saturating_add(more));
        if let Body::Copy(MemoryCopy { bytes, .. }) | Body::Memset(Memset { bytes, .. }) = work.body
        {
            self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(bytes));
            let direction = work.body.operation();
            if !self.directions.iter().any(|known| known == direction) {
                self.directions.push(direction.into());
            }
        }
    }
}

impl Sortable for IssuingCall {
    type Key = (u64, u64);

    fn key(&self) -> Self::Key {
        self.call.key()
    }

    fn heap_bytes(&self) -> usize {
        self.first_work.heap_bytes()
    }
}
