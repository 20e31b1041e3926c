//! One profiler's ranges, and which launch each belongs to.

use std::sync::Arc;

use foldhash::HashMap;
use record::{Body, CounterSet, CounterValues, Fact, Record, Span};

use super::chip::Config;
use super::is_costly;
use super::profiler::{Mode, RangeProfiler};
use crate::Result;
use crate::abi::Handle;
use crate::tracer::Tracer;
use backend::CounterChoice;

/// A kernel whose values are wanted.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub correlation: u64,
    pub group: u32,
    /// Its place in a graph launch.
    pub position: Option<u32>,
}

pub struct Session {
    pub profiler: RangeProfiler,
    pub choice: Arc<CounterChoice>,
    chip: String,
    /// The id of each group's [`CounterSet`].
    sets: HashMap<u32, u32>,
    /// One for each range since the last decode.
    pending: Vec<Option<Wanted>>,
    unwanted_in_a_row: u32,
    /// How many unwanted launches cost as much to measure as one stop and start.
    patience: u32,
}

impl Session {
    /// # Safety
    /// `context` must stay live until this is dropped.
    pub unsafe fn open(
        tracer: &Tracer,
        context: Handle,
        chip: &str,
        choice: &Arc<CounterChoice>,
        mode: Mode,
    ) -> Result<Self> {
        let config = Config::new(tracer.cupti, chip, &choice.counters)?;
        let mode = Mode { replay: mode.replay || config.passes > 1, ..mode };
        // SAFETY: the caller's promise.
        let profiler =
            unsafe { RangeProfiler::enable(tracer.cupti, tracer.driver, context, config, mode) }?;
        // On Hopper a launch costs 1 ms with counters inside the SM and a stop and start 3 ms. With
        // only counters outside it, they cost 0.08 ms and 13 ms.
        let patience = match (mode.replay, choice.counters.iter().any(|name| is_costly(name))) {
            (true, _) => 0,
            (false, true) => 3,
            (false, false) => 160,
        };
        let (choice, chip) = (Arc::clone(choice), chip.to_owned());
        Ok(Self {
            profiler,
            choice,
            chip,
            sets: HashMap::default(),
            pending: Vec::new(),
            unwanted_in_a_row: 0,
            patience,
        })
    }

    pub fn has_room_for(&self, ranges: usize) -> bool {
        self.pending.len() + ranges <= self.profiler.mode.capacity
    }

    pub fn expect_wanted(&mut self) -> Result<()> {
        self.unwanted_in_a_row = 0;
        self.profiler.start()
    }

    /// Makes ready for a launch that is not to be counted. It may still make a range.
    pub fn expect_unwanted(&mut self) -> Result<()> {
        self.unwanted_in_a_row = self.unwanted_in_a_row.saturating_add(1);
        if self.unwanted_in_a_row > self.patience || !self.has_room_for(1) {
            self.profiler.stop()
        } else {
            Ok(())
        }
    }

    pub fn launched(&mut self, kernels: impl IntoIterator<Item = Option<Wanted>>) {
        if self.profiler.is_running() {
            self.pending.extend(kernels);
        }
    }

    /// How many wanted kernels have not had their values sent.
    pub fn owed(&self) -> u64 {
        self.pending.iter().flatten().count() as u64
    }

    /// Stops the profiler, and sends the values of the launches so far. Returns how many wanted
    /// kernels got none, because the ranges and the launches disagreed in number.
    pub fn collect(&mut self, tracer: &Tracer) -> Result<u64> {
        if self.pending.is_empty() {
            return self.profiler.stop().map(|()| 0);
        }
        let (ranges, owed) = (self.profiler.take_ranges(self.pending.len())?, self.owed());
        let pending = std::mem::take(&mut self.pending);
        let Some(ranges) = ranges else { return Ok(owed) };
        let record = |(wanted, values): (Option<Wanted>, _)| {
            let Wanted { correlation, group, position } = wanted?;
            let body =
                Body::Counters(CounterValues { set: self.set_of(tracer, group), position, values });
            Some(Record { span: Span::UNTIMED, thread: 0, correlation, body })
        };
        let mut records = pending.into_iter().zip(ranges).filter_map(record).collect();
        // A slow call can begin in a pause, and be chosen after it.
        tracer.pauses.drop_paused(&mut records);
        tracer.sink.records(&records);
        Ok(0)
    }

    fn set_of(&mut self, tracer: &Tracer, group: u32) -> u32 {
        *self.sets.entry(group).or_insert_with(|| {
            let id = tracer.sink.next_id();
            tracer.sink.fact(Fact::CounterSet(CounterSet {
                id,
                chip: self.chip.clone(),
                group,
                counters: self.choice.counters.clone(),
            }));
            id
        })
    }
}
