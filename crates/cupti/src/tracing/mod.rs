//! The service that traces calls, GPU work and memory, through CUPTI's activity records.

mod bodies;
mod buffers;
mod device_launches;
mod faults;
mod kinds;
mod launches;
mod pools;
mod replays;
mod scratch;
mod symbols;
mod translate;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use backend::Selection;
use kinds::EnabledKinds;
use model::{Body, ContextChange, Kind, Metadata};
pub use replays::Replays;
use scratch::ScratchWatch;
use translate::Translator;

use crate::abi::Handle;
use crate::abi::activity::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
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
        }
    }

    /// Must come once, before the first selection.
    pub fn start(&'static self) -> Result<()> {
        buffers::register(self.client, &self.translator)
    }

    pub fn replays(&self) -> &Replays {
        &self.translator.replays
    }

    /// `is_early` says that this is inside `cuInit`. `present_id` gives the latest correlation id.
    pub fn select(
        &self,
        wanted: &Selection,
        is_early: bool,
        present_id: impl FnOnce() -> Option<u64>,
    ) -> Result<()> {
        self.translator.work_pauses.set(!wanted.gpu_work, present_id);
        host::lock(&self.kinds).change_to(self.client, wanted, is_early)?;
        self.watches_scratch
            .store(wanted.traces(Kind::Scratch) && !wanted.paused, Ordering::Relaxed);
        self.awaits_launches.store(wanted.gpu_work, Ordering::Relaxed);
        Ok(())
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
        // It fails only where nothing was ever enabled, or after a fatal error that was reported.
        // SAFETY: no preconditions.
        let _ = unsafe { self.client.cupti.cuptiActivityFlushAll(flags) };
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
                }
            }
            Action::AddKernelNode { function } => {
                let name = || {
                    // SAFETY: the function is the one that the program is passing to the driver.
                    let name = unsafe { self.client.driver.function_name(function) }?;
                    Some(name.to_string_lossy().into_owned())
                };
                self.learn_local_memory(call, function, name);
            }
            Action::LegacyLaunch
            | Action::Instantiate { .. }
            | Action::UpdateGraph { .. }
            | Action::ResizeScratch => self.watch_scratch(call),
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
