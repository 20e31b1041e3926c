//! One profiler's ranges, and which launch each belongs to.

use std::sync::Arc;

use backend::CounterChoice;
use model::LossCause;

use super::chip::Config;
use super::cost::is_costly;
use super::profiler::{Mode, RangeProfiler};
use super::results::{CountedKernel, Results};
use crate::abi::Handle;
use crate::client::Client;
use crate::error::Result;

pub struct Session {
    pub profiler: RangeProfiler,
    pub choice: Arc<CounterChoice>,
    /// The kernel behind each range since the last decode, or `None` if its values are not wanted.
    pending: Vec<Option<CountedKernel>>,
    unwanted_in_a_row: u32,
    /// How many unwanted launches cost as much to measure as one stop and start.
    most_unwanted_in_a_row: u32,
}

impl Session {
    /// # Safety
    /// `context` must stay live until this is dropped.
    pub unsafe fn open(
        client: &Client,
        context: Handle,
        chip: &str,
        choice: &Arc<CounterChoice>,
        mode: Mode,
    ) -> Result<Self> {
        let config = Config::new(client.cupti, chip, &choice.counters)?;
        let mode = Mode { replay: mode.replay || config.passes > 1, ..mode };
        // SAFETY: the caller's promise.
        let profiler =
            unsafe { RangeProfiler::enable(client.cupti, client.driver, context, config, mode) }?;
        // On Hopper a launch costs 1 ms with counters inside the SM and a stop and start 3 ms. With
        // only counters outside it, they cost 0.08 ms and 13 ms.
        let most_unwanted_in_a_row =
            match (mode.replay, choice.counters.iter().any(|name| is_costly(name))) {
                (true, _) => 0,
                (false, true) => 3,
                (false, false) => 160,
            };
        Ok(Self {
            profiler,
            choice: Arc::clone(choice),
            pending: Vec::new(),
            unwanted_in_a_row: 0,
            most_unwanted_in_a_row,
        })
    }

    pub fn is_full(&self) -> bool {
        self.pending.len() >= self.profiler.mode.capacity
    }

    pub fn expect_wanted(&mut self) {
        self.unwanted_in_a_row = 0;
    }

    /// Notes a launch that is not to be counted. Returns whether measuring it anyway is better than stopping the
    /// profiler.
    pub fn tolerates_unwanted(&mut self) -> bool {
        self.unwanted_in_a_row = self.unwanted_in_a_row.saturating_add(1);
        self.unwanted_in_a_row <= self.most_unwanted_in_a_row && !self.is_full()
    }

    pub fn launched(&mut self, kernel: Option<CountedKernel>) {
        if self.profiler.is_running() {
            self.pending.push(kernel);
        }
    }

    /// How many wanted kernels have not had their values sent.
    pub fn unsent_kernels(&self) -> u64 {
        self.pending.iter().flatten().count() as u64
    }

    /// Stops the profiler, and sends the values of the launches so far.
    pub fn collect(&mut self, results: &Results) -> Result<()> {
        if self.pending.is_empty() {
            return self.profiler.stop();
        }
        match self.profiler.take_ranges(self.pending.len()..=self.pending.len())? {
            Some(ranges) => results.send(
                self.pending
                    .iter()
                    .zip(ranges)
                    .filter_map(|(wanted, values)| Some(((*wanted)?, values))),
            ),
            None => results.lose(LossCause::CountersMismatched, self.unsent_kernels()),
        }
        self.pending.clear();
        Ok(())
    }
}
