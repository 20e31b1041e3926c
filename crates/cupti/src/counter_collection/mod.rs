//! The service that collects hardware counters for each dispatch.

mod chip;
mod concurrency;
mod cost;
mod gpu;
mod launch;
mod profiler;
mod results;
pub mod sass_metrics;
mod session;
mod support;
mod watchdog;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use backend::{CounterChoice, DispatchChooser, Selection};
pub use chip::Chip;
use concurrency::TraceModes;
pub use cost::{counts_elapsed_time, is_costly};
use foldhash::HashMap;
use gpu::{Gpu, ProcessState};
use launch::{AtExit, CallPlanner, WhyNotCounted};
use model::{Kind, LossCause};
use results::{CountedKernel, Results};
pub use support::chips_present;
use watchdog::Watchdog;

use crate::abi::Handle;
use crate::client::Client;
use crate::error::Result;
use crate::graphs::Graphs;
use crate::subscriber::{Action, DriverCall, ResourceChange, Service};
use crate::tracing::Replays;

pub struct CounterCollection {
    shared: &'static ProcessState,
    graphs: &'static Graphs,
    is_active: AtomicBool,
    /// Whether copies are shown too, in which case the user is told that replay hides some.
    traces_copies: AtomicBool,
    chooser: Mutex<Option<&'static dyn DispatchChooser>>,
    /// Each GPU has a lock of its own, since one GPU's kernel may be waiting for a launch on another.
    gpus: Mutex<BTreeMap<u32, &'static Mutex<Gpu>>>,
    /// Why each executable graph cannot be counted, or `None` if it can. The key is the address of its handle.
    uncountable_graphs: Mutex<HashMap<usize, Option<WhyNotCounted>>>,
}

/// A launch keeps its GPU's lock here from its entry to its exit. The value has no destructor, so that it still
/// works in launches made while the thread or process ends.
type LaunchInProgress = ManuallyDrop<(MutexGuard<'static, Gpu>, AtExit)>;

thread_local! {
    static LAUNCH_IN_PROGRESS: Cell<Option<LaunchInProgress>> = const { Cell::new(None) };
}

impl CounterCollection {
    pub fn new(
        client: &'static Client,
        graphs: &'static Graphs,
        replays: &'static Replays,
    ) -> Self {
        let shared = ProcessState {
            client,
            results: Results::new(client, replays),
            trace_modes: TraceModes::default(),
            watchdog: Watchdog::new(client),
        };
        Self {
            shared: Box::leak(Box::new(shared)),
            graphs,
            is_active: AtomicBool::new(false),
            traces_copies: AtomicBool::new(false),
            chooser: Mutex::default(),
            gpus: Mutex::default(),
            uncountable_graphs: Mutex::default(),
        }
    }

    pub fn select(&self, wanted: &Selection) {
        self.traces_copies.store(wanted.traces(Kind::Copy), Ordering::Relaxed);
        if wanted.counting.is_some() {
            *host::lock(&self.chooser) = wanted.counting;
            self.is_active.store(true, Ordering::Release);
        } else if self.is_active() {
            self.finish();
            self.shared.trace_modes.release_all(self.shared.client.cupti);
        }
    }

    /// Sends the last values, and stops counting.
    pub fn finish(&self) {
        *host::lock(&self.chooser) = None;
        self.collect_all();
        self.is_active.store(false, Ordering::Release);
    }

    /// Sends the values of the launches so far. It waits for the GPU.
    pub fn collect_all(&self) {
        self.each_gpu(Gpu::collect);
    }

    /// Sends the losses, and the values of graphs that were waiting for their trace.
    pub fn after_flush(&self) {
        self.shared.results.flush(false);
    }

    /// As [`Self::after_flush`], when no more of the trace will come.
    pub fn after_forced_flush(&self) {
        self.shared.results.flush(true);
    }

    #[inline]
    fn is_active(&self) -> bool {
        self.is_active.load(Ordering::Acquire)
    }

    fn each_gpu(&self, action: impl Fn(&mut Gpu) -> Result<()>) {
        let gpus: Vec<_> = host::lock(&self.gpus).values().copied().collect();
        gpus.into_iter().for_each(|gpu| _ = host::lock(gpu).attempt(&action));
    }

    fn why_not_counted(&self, executable: Handle) -> Option<WhyNotCounted> {
        let uncountable_graphs = host::lock(&self.uncountable_graphs);
        uncountable_graphs
            .get(&executable.addr())
            .copied()
            .unwrap_or(Some(WhyNotCounted::BuiltUnprepared))
    }

    /// Takes the lock of the call's GPU until the call ends.
    fn begin_call(&self, call: &DriverCall, begin: impl FnOnce(CallPlanner) -> Result<AtExit>) {
        // If an exit never came, this thread must not wait for itself.
        drop(LAUNCH_IN_PROGRESS.take().map(ManuallyDrop::into_inner));
        let shared = self.shared;
        let Ok((device, _)) = shared.client.cupti.identify(call.context) else { return };
        let gpu = *host::lock(&self.gpus)
            .entry(device)
            .or_insert_with(|| Box::leak(Box::new(Mutex::new(Gpu::new(shared, device)))));
        let mut gpu = host::lock(gpu);
        let Some(chooser) = *host::lock(&self.chooser) else {
            // Counting is ending, and this launch would add a range that nobody expects.
            gpu.attempt(Gpu::collect);
            return;
        };
        let is_during_capture = self.graphs.is_any_stream_capturing();
        let at_exit = gpu.attempt(|gpu| {
            let chip = gpu.chip()?;
            begin(CallPlanner { shared, call, gpu, device, chip, chooser, is_during_capture })
        });
        gpu.stop_serialising_if_failed(call.context);
        LAUNCH_IN_PROGRESS.set(Some(ManuallyDrop::new((gpu, at_exit.unwrap_or(AtExit::Nothing)))));
    }

    fn finish_call(&self, gpu: &mut Gpu, call: &DriverCall, at_exit: AtExit) {
        let results = &self.shared.results;
        match (at_exit, call.action) {
            (AtExit::Uncounted(cause), _) => results.lose(cause, 1),
            (AtExit::Measured(wanted), _) => gpu
                .session_on(call.context)
                .into_iter()
                .for_each(|session| session.launched(wanted)),
            (AtExit::Patched { kernels, choice }, _) => {
                self.finish_patched_launch(gpu, call, &kernels, &choice)
            }
            (
                AtExit::Concurrent { was_wanted },
                Action::LaunchKernel { stream, .. } | Action::LaunchGraph { stream, .. },
            ) => {
                results.lose(LossCause::CommunicationSkipped, was_wanted.into());
                // SAFETY: the stream is the one that the program has launched on.
                gpu.attempt(|gpu| unsafe { gpu.launched_concurrently(call.context, stream) });
            }
            (
                AtExit::GraphMeasured { kernels, transfers },
                Action::LaunchGraph { executable, .. },
            ) => self.finish_graph_launch(gpu, call.correlation, executable, kernels, transfers),
            (
                AtExit::GraphBuilt(reason),
                Action::Instantiate { executable, .. } | Action::UpdateGraph { executable, .. },
            ) => drop(host::lock(&self.uncountable_graphs).insert(executable.addr(), reason)),
            _ => {}
        }
    }

    fn finish_patched_launch(
        &self,
        gpu: &mut Gpu,
        call: &DriverCall,
        kernels: &[String],
        choice: &CounterChoice,
    ) {
        let ProcessState { client, results, .. } = self.shared;
        let counted =
            gpu.attempt(|gpu| gpu.take_patched_counts(call.context, kernels, &choice.counters));
        let by_name = counted.unwrap_or_default();
        let first = CountedKernel {
            correlation: call.correlation,
            set: gpu.set_of(choice, choice.group),
            position: None,
        };
        if !kernels.iter().all(|name| by_name.contains_key(name)) {
            results.forget_graph(call.correlation);
            results.lose(LossCause::CountersMismatched, kernels.len() as u64);
        } else if matches!(call.action, Action::LaunchGraph { .. }) {
            if by_name.len() < kernels.len() {
                client.warn(
                    "a graph runs the same kernel in several nodes, whose counts CUPTI adds up. Each of those nodes \
                     is given their mean, so totals and source lines are exact"
                        .into(),
                );
            }
            results.send_graph_by_name(first, kernels.len(), by_name);
        } else {
            results.send(by_name.into_values().map(|values| (first, values)));
        }
    }

    fn finish_graph_launch(
        &self,
        gpu: &mut Gpu,
        correlation: u64,
        executable: Handle,
        kernels: Vec<CountedKernel>,
        transfers: usize,
    ) {
        let ProcessState { client, results, .. } = self.shared;
        let ranges = gpu.attempt(|gpu| gpu.take_graph_ranges(kernels.len(), transfers));
        if transfers > 0 && self.traces_copies.load(Ordering::Relaxed) {
            client.warn(
                "the trace may lack some copies and memsets of graphs that were counted, since CUPTI makes no \
                 record of those that the driver runs as kernels. Trace them in a run with no counters"
                    .into(),
            );
        }
        if let Some(Some(ranges)) = ranges {
            return results.send_graph(correlation, kernels, ranges);
        }
        results.forget_graph(correlation);
        results.lose(LossCause::GraphNotCounted, 1);
        if ranges.is_some() {
            // The graph's ranges would be mismatched again, so later launches are spared the replay.
            host::lock(&self.uncountable_graphs)
                .insert(executable.addr(), Some(WhyNotCounted::RangesMismatched));
            launch::report_uncounted_graph(self.shared, WhyNotCounted::RangesMismatched);
        }
    }
}

impl Service for CounterCollection {
    #[inline]
    fn call_begins(&self, call: &DriverCall) {
        if let Action::DestroyGraph { executable } = call.action {
            host::lock(&self.uncountable_graphs).remove(&executable.addr());
        }
        if !self.is_active() {
            return;
        }
        let graphs = self.graphs;
        match call.action {
            Action::LaunchKernel { .. } | Action::LaunchGraph { .. }
                if graphs.is_captured(call) => {}
            Action::LaunchKernel { .. } => self.begin_call(call, |launch| launch.kernel()),
            Action::LaunchGraph { executable, .. } => self.begin_call(call, |launch| {
                launch.graph(graphs.contents_of(executable), self.why_not_counted(executable))
            }),
            Action::LegacyLaunch => self.begin_call(call, |launch| launch.legacy()),
            Action::Instantiate { .. } => self
                .begin_call(call, |launch| launch.build_graph(graphs.contents_being_built(), None)),
            Action::UpdateGraph { executable, .. } => self.begin_call(call, |launch| {
                launch.build_graph(graphs.contents_being_built(), self.why_not_counted(executable))
            }),
            Action::BeginCapture | Action::EndContext => self.collect_all(),
            Action::WaitForGpu => self.shared.watchdog.begin_wait_for_launched_work(),
            _ => {}
        }
    }

    #[inline]
    fn call_ends(&self, call: &DriverCall, succeeded: bool) {
        if matches!(call.action, Action::WaitForGpu) {
            return self.shared.watchdog.end_wait();
        }
        if let (Action::Instantiate { executable, .. }, true) = (call.action, succeeded) {
            // The handle may have been that of a graph that went with its context.
            host::lock(&self.uncountable_graphs).remove(&executable.addr());
        }
        let Some((mut gpu, at_exit)) = LAUNCH_IN_PROGRESS.take().map(ManuallyDrop::into_inner)
        else {
            return;
        };
        if succeeded {
            self.finish_call(&mut gpu, call, at_exit);
        } else {
            self.shared.results.forget_graph(call.correlation);
        }
        gpu.call_ends(call.context);
    }

    fn resource_changes(&self, change: &ResourceChange) {
        if let ResourceChange::ContextEnding(context) = *change {
            self.each_gpu(|gpu| gpu.context_ends(context));
            self.shared.trace_modes.context_ends(context);
        }
    }
}
