//! The service that traces calls, GPU work and memory, through CUPTI's activity records.

mod bodies;
mod buffers;
mod call_log;
mod device_launches;
mod faults;
mod kinds;
mod launches;
mod pools;
mod replays;
mod scratch;
mod symbols;
mod thread_logs;
mod translate;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use backend::Selection;
use kinds::EnabledKinds;
use model::{Body, ContextChange, Kind, Layer, Metadata};
pub use replays::Replays;
use scratch::ScratchWatch;
use translate::Translator;

use crate::abi::Handle;
use crate::abi::activity::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
use crate::abi::callback::{CUPTI_API_ENTER, CUpti_CallbackData};
use crate::client::Client;
use crate::error::Result;
use crate::graphs::Graphs;
use crate::subscriber::{Action, DriverCall, ResourceChange, Service};

pub struct Tracing {
    client: &'static Client,
    graphs: &'static Graphs,
    kinds: Mutex<EnabledKinds>,
    translator: Translator,
    scratch: ScratchWatch,
    watches_scratch: AtomicBool,
    /// Kernels are traced, so each launch must get a record.
    awaits_launches: AtomicBool,
    is_on: AtomicBool,
    /// Whether tracing may no longer be switched off. That is so after [`Self::keep_on`], or once a context is made
    /// while tracing is on, since switching it off would lose that context's later work.
    must_stay_on: AtomicBool,
}

/// The work that had been issued at one moment, for asking when all of it has been delivered.
pub struct IssuedWork {
    last_correlation: u64,
    /// How many buffers had been lent by the time that all of those launches had room for their records. It is
    /// `None` until then.
    loans: Option<u64>,
}

impl IssuedWork {
    pub fn up_to(last_correlation: u64) -> Self {
        Self { last_correlation, loans: None }
    }
}

impl Tracing {
    pub fn new(client: &'static Client, graphs: &'static Graphs) -> Self {
        Self {
            client,
            graphs,
            kinds: Mutex::default(),
            translator: Translator::new(client, graphs),
            scratch: ScratchWatch::default(),
            watches_scratch: AtomicBool::new(false),
            awaits_launches: AtomicBool::new(false),
            is_on: AtomicBool::new(false),
            must_stay_on: AtomicBool::new(false),
        }
    }

    /// Must come once, before the first selection.
    pub fn start(&'static self) -> Result<()> {
        buffers::register(self.client, &self.translator)
    }

    pub fn replays(&self) -> &Replays {
        &self.translator.replays
    }

    /// `is_early` says that this is inside `cuInit`. `current_id` gives the latest correlation id.
    pub fn select(
        &self,
        wanted: &Selection,
        is_early: bool,
        current_id: impl FnOnce() -> Option<u64>,
    ) -> Result<()> {
        self.translator.work_pauses.set(!wanted.gpu_work, current_id);
        let may_be_off = self.may_be_off(wanted);
        let mut kinds = host::lock(&self.kinds);
        if !may_be_off {
            self.is_on.store(true, Ordering::Relaxed);
            kinds.change_to(self.client, wanted, is_early)?;
        }
        self.translator.call_log.set_on(!may_be_off && kinds.uses_call_log(wanted));
        self.watches_scratch
            .store(wanted.traces(Kind::Scratch) && !wanted.paused, Ordering::Relaxed);
        self.awaits_launches.store(wanted.gpu_work && !may_be_off, Ordering::Relaxed);
        Ok(())
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// Whether tracing need not be on for this selection.
    pub fn may_be_off(&self, wanted: &Selection) -> bool {
        wanted.is_switchable && wanted.paused && self.can_switch_off()
    }

    /// From the next selection on, pauses only drop records. Returns false if that was so already.
    pub fn keep_on(&self) -> bool {
        !self.must_stay_on.swap(true, Ordering::Relaxed)
    }

    pub fn can_switch_off(&self) -> bool {
        !self.must_stay_on.load(Ordering::Relaxed)
    }

    pub fn uses_call_log(&self, wanted: &Selection) -> bool {
        host::lock(&self.kinds).uses_call_log(wanted)
    }

    /// Switches tracing off. All wanted work must have been delivered first: a graph goes on writing its end times
    /// to the same place, so nodes that are still undelivered would get the times of a later launch.
    pub fn switch_off(&self) -> Result<()> {
        self.is_on.store(false, Ordering::Relaxed);
        host::lock(&self.kinds).switch_off(self.client)
    }

    pub fn has_delivered(&self, work: &mut IssuedWork) -> bool {
        if work.loans.is_none() && !self.translator.launches.awaits_any_up_to(work.last_correlation)
        {
            work.loans = Some(buffers::loans());
        }
        work.loans.is_some_and(buffers::have_first_loans_ended)
    }

    /// Logs the entry or the exit of any call of the program's that has a callback.
    ///
    /// # Safety
    /// `data` must be CUPTI's data for that call.
    #[inline]
    pub unsafe fn log_call(&self, layer: Layer, callback_id: u32, data: &CUpti_CallbackData) {
        /// The log gets this long only if our flush thread is held up. The calling thread then empties it.
        const LONGEST_LOG: usize = 1 << 18;
        let log = &self.translator.call_log;
        if data.callbackSite == CUPTI_API_ENTER {
            return log.call_begins(layer, data);
        }
        // SAFETY: the caller's promise.
        if unsafe { log.call_ends(layer, callback_id, data) } >= LONGEST_LOG {
            self.translator.send_logged_calls();
        }
    }

    /// Delivers the buffers in which all work has ended.
    pub fn flush(&self) {
        self.flush_with(0);
    }

    /// Delivers every buffer, and reports the launches that none of them had a record for.
    pub fn force_flush(&self) {
        let Translator { launches, work_pauses, .. } = &self.translator;
        let due = launches.due();
        self.flush_with(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        self.translator.send_held_records();
        let missing = launches.give_up(due).into_iter();
        let count =
            missing.filter(|&id| self.client.pauses.keeps(id) && work_pauses.keeps(id)).count();
        if count > 0 {
            self.client.sink.metadata(Metadata::UnrecordedLaunches { count: count as u64 });
        }
    }

    pub fn has_undelivered(&self) -> bool {
        buffers::has_undelivered()
    }

    fn flush_with(&self, flags: u32) {
        // The flush fails only where nothing was ever enabled, or after a fatal error that was reported.
        // SAFETY: no preconditions.
        let _ = unsafe { self.client.cupti.cuptiActivityFlushAll(flags) };
        self.translator.send_logged_calls();
    }

    /// The bytes of local memory that each of the function's threads needs.
    #[inline]
    fn learn_local_memory(
        &self,
        call: &DriverCall,
        function: Handle,
        name: impl FnOnce() -> Option<String>,
    ) -> Option<u32> {
        let identify = || Some((name()?, self.client.device_of(call.context)?));
        // SAFETY: the function is the one that the program is passing to the driver.
        unsafe { self.translator.local_memory.learn(self.client, function, identify) }
    }

    /// A graph's kernels may never have been seen in a launch: the program can add them as nodes, or capture them
    /// while tracing is off.
    fn learn_local_memory_of_graph(&self, call: &DriverCall) {
        for kernel in self.graphs.contents_being_built().iter().flat_map(|it| &it.kernels) {
            let name = || Some(kernel.name.as_ref()?.to_string_lossy().into_owned());
            self.learn_local_memory(
                call,
                std::ptr::with_exposed_provenance_mut(kernel.function),
                name,
            );
        }
    }

    #[inline]
    fn await_record(&self, call: &DriverCall) {
        if self.awaits_launches.load(Ordering::Relaxed) && !self.graphs.is_captured(call) {
            let name = self.client.names_may_be_stale().then(|| call.kernel_name());
            let name = name.filter(|name| !name.is_empty());
            self.translator.launches.begin(call.correlation, name.map(Into::into));
        }
    }

    #[inline]
    fn watch_scratch(&self, call: &DriverCall) {
        if self.watches_scratch.load(Ordering::Relaxed) {
            self.scratch.before(self.client, call);
        }
    }

    fn context_changes(&self, handle: Handle, created: bool) {
        self.client.devices();
        self.must_stay_on.fetch_or(created && self.is_on(), Ordering::Relaxed);
        if let Ok((device, context)) = self.client.cupti.identify(handle) {
            self.client.record_now(Body::Context(ContextChange { created, device, context }));
        }
    }
}

impl Service for Tracing {
    #[inline]
    fn call_begins(&self, call: &DriverCall) {
        match call.action {
            Action::LaunchKernel { function, .. } => {
                let name = || Some(call.kernel_name().to_string_lossy().into_owned());
                if self.learn_local_memory(call, function, name) != Some(0) {
                    self.watch_scratch(call);
                }
                self.await_record(call);
            }
            Action::LaunchGraph { executable, .. } => {
                self.watch_scratch(call);
                if self.graphs.launches_a_kernel(executable) {
                    self.await_record(call);
                } else if self.awaits_launches.load(Ordering::Relaxed) {
                    self.translator.launches.begin_uncertain(call.correlation);
                }
            }
            Action::Instantiate { .. } | Action::UpdateGraph { .. } => {
                self.learn_local_memory_of_graph(call);
                self.watch_scratch(call);
            }
            Action::AddKernelNode { function }
            | Action::ChangeNode { function: Some(function), .. } => {
                let name = || {
                    // SAFETY: the function is the one that the program is passing to the driver.
                    let name = unsafe { self.client.driver.function_name(function) }?;
                    Some(name.to_string_lossy().into_owned())
                };
                self.learn_local_memory(call, function, name);
            }
            Action::LegacyLaunch | Action::ResizeScratch => self.watch_scratch(call),
            _ => {}
        }
    }

    #[inline]
    fn call_ends(&self, call: &DriverCall, succeeded: bool) {
        if matches!(call.action, Action::LaunchKernel { .. } | Action::LaunchGraph { .. }) {
            self.translator.launches.end(call.correlation, succeeded);
        }
        self.scratch.after(self.client, call);
    }

    fn resource_changes(&self, change: &ResourceChange) {
        match *change {
            ResourceChange::ContextCreated(context) => self.context_changes(context, true),
            ResourceChange::ContextEnding(context) => self.context_changes(context, false),
            ResourceChange::ModuleLoaded { cubin } if device_launches::can_launch_kernels(cubin) => {
                self.client.warn(
                    "the program loaded kernels that can launch others. CUPTI does not trace launches that \
                     the GPU makes, so their time shows only as part of the kernel that made them"
                        .into(),
                )
            }
            _ => {}
        }
    }
}
