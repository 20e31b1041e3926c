//! Reading the structured payloads and counter samples that lie among a process's markers.

use foldhash::HashMap;
use record::{RawPayload, RawSample, Span};

use super::Joiner;
use crate::counter_samples::Origin;
use crate::{Catalog, CounterSample};

/// By thread, the payloads whose marker comes next, and their time.
#[derive(Default)]
pub(super) struct PendingPayloads(HashMap<u32, (u64, Vec<RawPayload>)>);

impl PendingPayloads {
    pub fn add(&mut self, thread: u32, time: u64, payload: RawPayload) {
        let mut payloads = self.take(thread, time);
        payloads.push(payload);
        self.0.insert(thread, (time, payloads));
    }

    /// Payloads with another time belong to a marker that was lost, and are dropped.
    #[inline]
    pub fn take(&mut self, thread: u32, time: u64) -> Vec<RawPayload> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let pending = self.0.remove(&thread).filter(|(made_at, _)| *made_at == time);
        pending.map(|(_, payloads)| payloads).unwrap_or_default()
    }
}

impl Joiner<'_> {
    /// Returns whether the sample could be decoded.
    pub(super) fn add_sample(&mut self, raw: &RawSample, at: Origin, catalog: &Catalog) -> bool {
        let info = &catalog.processes[at.process as usize];
        let samples = CounterSample::decode(raw, at, &info.definitions);
        for sample in &samples {
            if info.windows.cover(sample.time) && self.is_in_view(Span::instant(sample.time)) {
                let thread = self.numbers.thread(sample.thread);
                self.counter_samples.push((sample.time, 0), &CounterSample { thread, ..*sample });
            }
        }
        !samples.is_empty()
    }
}
