//! Counting on one GPU, whose hardware serves one context and one set of counters at a time.

use std::sync::{Arc, Once};
use std::time::Duration;

use backend::CounterChoice;
use filter::KernelNames;
use foldhash::HashMap;
use model::{CounterSet, LossCause, Metadata};

use super::concurrency::{ConcurrentWork, TraceMode, TraceModes};
use super::profiler::{Mode, RangeProfiler};
use super::results::{Results, Values};
use super::sass_metrics::{self, SassMetrics};
use super::session::Session;
use super::support;
use super::watchdog::{LONG_WAIT, WaitingFor, Watchdog};
use crate::abi::Handle;
use crate::client::Client;
use crate::error::Result;

/// How many ranges are decoded at once. Decoding after every launch would cost 16 ms each, and a larger batch makes
/// the first start slow.
const BATCH_RANGES: usize = 256;
/// After a graph, replaying this many plain launches costs as much as leaving replay does.
const REPLAYS_WORTH_A_SWITCH: u32 = 40;

/// A counted kernel that runs this long is reported as possibly hung.
const LONG_KERNEL: Duration = Duration::from_millis(700);
/// A patched kernel runs some 60 times slower, so its limit is longer.
const LONG_PATCHED_KERNEL: Duration = Duration::from_secs(20);
/// Replay is slow in itself, so each pass over each kernel adds this much to the limit.
const LONG_PASS: Duration = Duration::from_millis(100);

/// What the GPUs of a process share.
pub struct ProcessState {
    pub client: &'static Client,
    pub results: Results,
    pub trace_modes: TraceModes,
    pub watchdog: Watchdog,
}

pub struct Gpu {
    shared: &'static ProcessState,
    device: u32,
    chip: Option<String>,
    session: Option<Session>,
    /// Used in place of the session, for counters that only patching can give.
    sass_metrics: Option<SassMetrics>,
    /// The id of each [`CounterSet`], by its group and its counters.
    sets: HashMap<(u32, Vec<String>), u32>,
    concurrent_work: ConcurrentWork,
    /// The mangled name of the kernel that the program is launching, or of a graph's first.
    launching: Option<Arc<str>>,
    /// Warns only once that kernels go uncounted while concurrent ones run.
    explain_skip: Once,
    launches_since_graph: u32,
    failed: bool,
}

/// Every `context` that these methods take is that of the call in progress, and so is live and current.
impl Gpu {
    pub fn new(shared: &'static ProcessState, device: u32) -> Self {
        Self {
            shared,
            device,
            chip: None,
            session: None,
            sass_metrics: None,
            sets: HashMap::default(),
            concurrent_work: ConcurrentWork::default(),
            launching: None,
            explain_skip: Once::new(),
            launches_since_graph: 0,
            failed: false,
        }
    }

    /// After one failure the GPU is left alone, and the program goes on without counters.
    pub fn attempt<T>(&mut self, action: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        if self.failed {
            return None;
        }
        let result = action(self).inspect_err(|error| {
            self.failed = true;
            self.sass_metrics = None;
            let unsent_kernels = self.session.take().map_or(0, |session| session.unsent_kernels());
            self.shared.results.lose(LossCause::CountersMismatched, unsent_kernels);
            let message =
                format!("counters could not be collected on GPU {}: {error}", self.device);
            self.shared.client.problem(message);
        });
        result.ok()
    }

    /// Once counting has failed here, serial tracing has no use, and could hang communication kernels.
    pub fn stop_serialising_if_failed(&self, context: Handle) {
        if self.failed {
            let _ = self.set_mode(context, TraceMode::Concurrent);
        }
    }

    pub fn chip(&mut self) -> Result<String> {
        match &self.chip {
            Some(chip) => Ok(chip.clone()),
            None => Ok(self
                .chip
                .insert(support::chip_of(self.shared.client.cupti, self.device)?)
                .clone()),
        }
    }

    /// The id of the [`CounterSet`] that names a choice's values for a group. It is announced the first time.
    pub fn set_of(&mut self, choice: &CounterChoice, group: u32) -> u32 {
        let sink = self.shared.client.sink;
        *self.sets.entry((group, choice.counters.clone())).or_insert_with(|| {
            let id = sink.next_id();
            let chip = self.chip.clone().unwrap_or_default();
            sink.metadata(Metadata::CounterSet(CounterSet {
                id,
                chip,
                group,
                counters: choice.counters.clone(),
            }));
            id
        })
    }

    pub fn session_on(&mut self, context: Handle) -> Option<&mut Session> {
        self.session.as_mut().filter(|session| session.profiler.context() == context)
    }

    /// Names the call in progress, in case it is blocked. Even a launch that is not counted can be, once the
    /// driver's queue is full.
    pub fn call_begins(&mut self, kernel: &str) {
        self.shared.watchdog.begin_wait_for_launched_work();
        self.launching = Some(kernel.into());
    }

    pub fn call_ends(&mut self, context: Handle) {
        let is_serial = !self.shared.trace_modes.is_concurrent(context);
        self.shared.watchdog.set_last_serial_kernel(self.launching.take().filter(|_| is_serial));
        self.shared.watchdog.end_wait();
    }

    /// Waits a while for the kernels that were allowed to run together. Returns whether counting can go on.
    pub fn make_serial(&mut self, context: Handle) -> Result<bool> {
        let have_ended = self.concurrent_work.wait(self.shared.client.driver);
        if let Some(kernel) = self.launching.as_ref().filter(|_| !have_ended) {
            self.explain_skip.call_once(|| {
                self.shared.client.warn(format!(
                    "{} gets no counters, nor does any kernel until an earlier communication kernel, or one named \
                     by --concurrent-kernels, ends. That one may be waiting for a later launch, so they run together. \
                     To count them, make the program wait for it before it launches them",
                    KernelNames::new(kernel).short
                ))
            });
        }
        self.set_mode(context, if have_ended { TraceMode::Serial } else { TraceMode::Concurrent })?;
        Ok(have_ended)
    }

    /// Makes ready for a launch that must be able to run beside others.
    pub fn make_concurrent(&mut self, context: Handle) -> Result<()> {
        // Decoding later could wait for the very kernels that are about to be launched.
        self.collect()?;
        self.set_mode(context, TraceMode::Concurrent)
    }

    /// # Safety
    /// `stream` must be the one that the program has just launched on.
    pub unsafe fn launched_concurrently(&mut self, context: Handle, stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.concurrent_work.launched(self.shared.client.driver, context, stream) }
    }

    /// Makes ready for a kernel that is not to be counted. It may still make a range.
    pub fn expect_unwanted_kernel(&mut self, context: Handle) -> Result<()> {
        if self.session_on(context).is_some_and(|session| session.tolerates_unwanted()) {
            self.watch_launch(1);
        } else if self.session_on(context).is_some() || self.sass_metrics.is_some() {
            self.stop()?;
        }
        self.keep_tracing(context)
    }

    /// Makes ready for a graph that is not to be counted, whose launch would break a running profiler.
    pub fn expect_unwanted_graph(&mut self, context: Handle) -> Result<()> {
        self.stop()?;
        self.keep_tracing(context)
    }

    /// Makes ready for a launch that CUPTI cannot trace serially. The next counted launch restores serial tracing.
    pub fn suspend_serial_tracing(&self, context: Handle) -> Result<()> {
        self.set_mode(context, TraceMode::Concurrent)
    }

    /// Starts the profiler for one kernel.
    pub fn start_for_kernel(&mut self, context: Handle, choice: &Arc<CounterChoice>) -> Result<()> {
        self.launches_since_graph = self.launches_since_graph.saturating_add(1);
        let graph_forced_replay = self
            .session
            .as_ref()
            .is_some_and(|session| session.profiler.mode.replay && !session.choice.replay);
        if graph_forced_replay && self.launches_since_graph == REPLAYS_WORTH_A_SWITCH {
            self.close()?;
        } else if self.session.as_ref().is_some_and(Session::is_full) {
            self.collect()?;
        }
        self.start(context, choice, Mode { capacity: BATCH_RANGES, replay: choice.replay }, 1)
    }

    /// Starts the profiler for a graph. Earlier ranges are collected first, so that they are not lost if the graph
    /// makes an unexpected number of ranges.
    pub fn start_for_graph(
        &mut self,
        context: Handle,
        choice: &Arc<CounterChoice>,
        most_ranges: usize,
    ) -> Result<()> {
        self.launches_since_graph = 0;
        // Patching stays on, since it leaves nothing pending, and starting again would patch every kernel again.
        if self.sass_metrics.is_none() {
            self.collect()?;
        }
        let mode = Mode { capacity: BATCH_RANGES.max(most_ranges), replay: true };
        self.start(context, choice, mode, most_ranges)
    }

    /// The ranges of the graph that has just been launched, unless their number cannot be right.
    pub fn take_graph_ranges(
        &mut self,
        kernels: usize,
        transfers: usize,
    ) -> Result<Option<Vec<Values>>> {
        let Some(session) = &mut self.session else { return Ok(None) };
        session.profiler.take_ranges(kernels..=kernels + transfers)
    }

    /// Waits for the patched launch that has just been made, and then does as [`SassMetrics::take_counts`].
    pub fn take_patched_counts(
        &mut self,
        context: Handle,
        kernels: &[String],
        counters: &[String],
    ) -> Result<HashMap<String, Values>> {
        self.wait_for_launch(context, kernels.len())?;
        self.sass_metrics
            .as_mut()
            .map_or(Ok(HashMap::default()), |metrics| metrics.take_counts(kernels, counters))
    }

    pub fn collect(&mut self) -> Result<()> {
        self.stop()?;
        self.sass_metrics.iter_mut().for_each(SassMetrics::send);
        self.session.as_mut().map_or(Ok(()), |session| session.collect(&self.shared.results))
    }

    pub fn context_ends(&mut self, context: Handle) -> Result<()> {
        self.concurrent_work.context_ends(context);
        self.sass_metrics.take_if(|metrics| metrics.context() == context);
        if self.session_on(context).is_some() { self.close() } else { Ok(()) }
    }

    fn start(
        &mut self,
        context: Handle,
        choice: &Arc<CounterChoice>,
        needed: Mode,
        ranges: usize,
    ) -> Result<()> {
        if sass_metrics::are_needed_for(&choice.counters) {
            return self.start_patching(context);
        }
        let serves = |session: &mut Session| {
            let mode = session.profiler.mode;
            session.choice.counters == choice.counters
                && mode.capacity >= needed.capacity
                && mode.replay >= needed.replay
        };
        if !self.session_on(context).is_some_and(serves) {
            self.close()?;
        }
        if self.running_profiler().is_none() {
            self.wait_for_earlier_work(context)?;
        }
        let mut session = match self.session.take() {
            Some(session) => session,
            // SAFETY: the session is closed before its context ends.
            None => unsafe {
                Session::open(self.shared.client, context, &self.chip()?, choice, needed)
            }?,
        };
        session.expect_wanted();
        self.session.insert(session).profiler.start()?;
        self.watch_launch(ranges);
        Ok(())
    }

    fn start_patching(&mut self, context: Handle) -> Result<()> {
        if self.sass_metrics.as_ref().is_none_or(|metrics| metrics.context() != context) {
            self.close()?;
            let chip = self.chip()?;
            // SAFETY: it is dropped before its context ends.
            self.sass_metrics = Some(unsafe {
                SassMetrics::open(self.shared.client, context, self.device, &chip)
            }?);
        }
        self.sass_metrics.as_mut().map_or(Ok(()), SassMetrics::start)
    }

    fn stop(&mut self) -> Result<()> {
        self.sass_metrics.as_mut().map_or(Ok(()), SassMetrics::stop)?;
        if let Some(profiler) = self.running_profiler() {
            // Stopping waits for the GPU, so synchronise first, where the watchdog covers the wait. An error is
            // ignored, because the profiler can still be stopped after a GPU fault.
            let _ = self.wait_for_earlier_work(profiler.context());
        }
        self.session.as_mut().map_or(Ok(()), |session| session.profiler.stop())
    }

    fn close(&mut self) -> Result<()> {
        self.collect()?;
        self.session = None;
        self.sass_metrics = None;
        Ok(())
    }

    fn running_profiler(&self) -> Option<&RangeProfiler> {
        let profiler = &self.session.as_ref()?.profiler;
        profiler.is_running().then_some(profiler)
    }

    /// Makes sure that a launch is traced in whichever mode its context has, or in serial mode if that has none.
    fn keep_tracing(&self, context: Handle) -> Result<()> {
        if self.shared.trace_modes.is_concurrent(context) {
            Ok(())
        } else {
            self.set_mode(context, TraceMode::Serial)
        }
    }

    fn set_mode(&self, context: Handle, mode: TraceMode) -> Result<()> {
        // SAFETY: the context is that of the call in progress.
        unsafe { self.shared.trace_modes.set(self.shared.client.cupti, context, mode) }
    }

    fn wait_for_earlier_work(&self, context: Handle) -> Result<()> {
        let driver = self.shared.client.driver;
        let watchdog = &self.shared.watchdog;
        match self.launching.clone() {
            Some(kernel) => watchdog.begin_wait(kernel, WaitingFor::EarlierWork, LONG_WAIT),
            None => watchdog.begin_wait_for_launched_work(),
        }
        // SAFETY: the context is that of the call in progress or of the session, and so is live.
        let waited = unsafe { driver.within(context, || driver.cuCtxSynchronize()) };
        watchdog.end_wait();
        waited
    }

    fn wait_for_launch(&self, context: Handle, kernels: usize) -> Result<()> {
        let driver = self.shared.client.driver;
        if let Some(kernel) = self.launching.clone() {
            let limit = LONG_PATCHED_KERNEL + LONG_PASS * kernels as u32;
            self.shared.watchdog.begin_wait(kernel, WaitingFor::ItsOwnKernel, limit);
        }
        // SAFETY: the context is that of the call in progress.
        unsafe { driver.within(context, || driver.cuCtxSynchronize()) }
    }

    fn watch_launch(&self, ranges: usize) {
        let Some(profiler) = self.running_profiler() else { return };
        let passes = profiler.passes().saturating_mul(ranges as u32);
        let limit = if profiler.mode.replay { LONG_WAIT + LONG_PASS * passes } else { LONG_KERNEL };
        if let Some(kernel) = self.launching.clone() {
            self.shared.watchdog.begin_wait(kernel, WaitingFor::ItsOwnKernel, limit);
        }
    }
}
