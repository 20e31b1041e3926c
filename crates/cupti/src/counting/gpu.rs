//! Counting on one GPU, whose hardware serves one context and one set of counters at a time.

use std::sync::Arc;

use record::LossCause;

use super::chip;
use super::profiler::Mode;
use super::session::Session;
use crate::abi::Handle;
use crate::tracer::Tracer;
use crate::{Error, Result};
use backend::CounterChoice;

/// Decoding after every launch would cost 16 ms each. A larger batch makes the first start slow.
const BATCH: usize = 256;
/// After a graph, replaying this many plain launches costs as much as leaving replay does.
const REPLAYS_WORTH_A_SWITCH: u32 = 40;

pub struct Gpu {
    device: u32,
    chip: Option<String>,
    session: Option<Session>,
    launches_since_graph: u32,
    failed: bool,
}

impl Gpu {
    pub fn new(device: u32) -> Self {
        Self { device, chip: None, session: None, launches_since_graph: 0, failed: false }
    }

    /// After one failure the GPU is left alone, and the program goes on without counters.
    pub fn attempt<T>(
        &mut self,
        tracer: &Tracer,
        action: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        if self.failed {
            return None;
        }
        let result = action(self).inspect_err(|error| {
            self.failed = true;
            tracer.counting.lose(
                LossCause::CountersMismatched,
                self.session.take().map_or(0, |session| session.owed()),
            );
            tracer.sink.problem(format!(
                "counters could not be collected on GPU {}: {error}",
                self.device
            ));
        });
        result.ok()
    }

    pub fn chip(&mut self, tracer: &Tracer) -> Result<String> {
        match &self.chip {
            Some(chip) => Ok(chip.clone()),
            None => Ok(self.chip.insert(chip::chip_name(tracer.cupti, self.device)?).clone()),
        }
    }

    pub fn session_on(&mut self, context: Handle) -> Option<&mut Session> {
        self.session.as_mut().filter(|session| session.profiler.context() == context)
    }

    /// Starts the profiler for one kernel.
    pub fn start_for_kernel(
        &mut self,
        tracer: &Tracer,
        context: Handle,
        choice: &Arc<CounterChoice>,
    ) -> Result<()> {
        self.launches_since_graph = self.launches_since_graph.saturating_add(1);
        let graph_forced_replay = self
            .session
            .as_ref()
            .is_some_and(|session| session.profiler.mode.replay && !session.choice.replay);
        if graph_forced_replay && self.launches_since_graph == REPLAYS_WORTH_A_SWITCH {
            self.close(tracer)?;
        } else if self.session.as_ref().is_some_and(|session| !session.has_room_for(1)) {
            self.collect(tracer)?;
        }
        self.start(tracer, context, choice, Mode { capacity: BATCH, replay: choice.replay })
    }

    /// Starts the profiler for a graph, with no ranges pending that a miscount could take with it.
    pub fn start_for_graph(
        &mut self,
        tracer: &Tracer,
        context: Handle,
        choice: &Arc<CounterChoice>,
        kernels: usize,
    ) -> Result<()> {
        self.launches_since_graph = 0;
        self.collect(tracer)?;
        self.start(tracer, context, choice, Mode { capacity: BATCH.max(kernels), replay: true })
    }

    fn start(
        &mut self,
        tracer: &Tracer,
        context: Handle,
        choice: &Arc<CounterChoice>,
        needed: Mode,
    ) -> Result<()> {
        let serves = |session: &mut Session| {
            let mode = session.profiler.mode;
            session.choice.counters == choice.counters
                && mode.capacity >= needed.capacity
                && mode.replay >= needed.replay
        };
        if !self.session_on(context).is_some_and(serves) {
            self.close(tracer)?;
            // SAFETY: the session is closed before its context ends.
            self.session = Some(unsafe {
                Session::open(tracer, context, &self.chip(tracer)?, choice, needed)
            }?);
        }
        self.session.as_mut().map_or(Ok(()), Session::expect_wanted)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.session.as_mut().map_or(Ok(()), |session| session.profiler.stop())
    }

    pub fn collect(&mut self, tracer: &Tracer) -> Result<()> {
        let unmatched = self.session.as_mut().map_or(Ok(0), |session| session.collect(tracer))?;
        tracer.counting.lose(LossCause::CountersMismatched, unmatched);
        if unmatched > 0
            && let ((cupti, _), (driver, _)) = (tracer.cupti.version()?, tracer.driver.version()?)
            && cupti < driver
        {
            return Err(Error::CuptiBehindDriver { cupti, driver });
        }
        Ok(())
    }

    pub fn close(&mut self, tracer: &Tracer) -> Result<()> {
        self.collect(tracer)?;
        self.session = None;
        Ok(())
    }
}
