//! The samples of the counters that a program keeps itself, through NVTX.

use model::{Payload, RawSample};
use serde::{Deserialize, Serialize};

use crate::definitions::Definitions;
use crate::sorter::Sortable;

/// One value of a counter at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterSample {
    /// An index into the catalog's processes.
    pub process: u32,
    pub thread: u32,
    pub time: u64,
    /// An index into that process's [`Definitions::series`].
    pub series: u32,
    pub value: Payload,
}

impl Sortable for CounterSample {
    type Key = u64;

    fn key(&self) -> u64 {
        self.time
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

/// Where and when a raw sample was recorded.
pub(crate) struct SampleOrigin {
    pub process: u32,
    pub thread: u32,
    pub time: u64,
    /// What was added to the process's times, to put them on the run's clock.
    pub shift: u64,
}

impl CounterSample {
    /// A sample for each value in `raw`. There are none if it cannot be decoded or has no usable time.
    pub(crate) fn decode(
        raw: &RawSample,
        origin: SampleOrigin,
        definitions: &Definitions,
    ) -> Vec<Self> {
        let SampleOrigin { process, thread, time: recorded_at, shift } = origin;
        let time = match raw.taken_at {
            None => Some(recorded_at),
            Some(taken_at @ 1..) => (taken_at as u64).checked_add(shift),
            Some(_) => None,
        };
        // A timestamp from after the batch was submitted cannot be on the clock that its counter names.
        let Some(time) = time.filter(|&time| time <= recorded_at) else { return Vec::new() };
        let values = definitions.values(raw).into_iter();
        values.map(|(series, value)| Self { process, thread, time, series, value }).collect()
    }
}
