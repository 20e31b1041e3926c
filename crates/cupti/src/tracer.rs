//! The one CUPTI client of a process: what is switched on, flushing and finishing.

use std::cell::LazyCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use backend::{Backend, Selection, Sink};
use host::ForkLocal;
use record::{Device, Fact, Layer, Library};

use crate::Result;
use crate::abi::activity::*;
use crate::activity::Activity;
use crate::api::Cupti;
use crate::callbacks::Callbacks;
use crate::clock;
use crate::counting::Counting;
use crate::driver::Driver;
use crate::faults::Faults;
use crate::functions::Functions;
use crate::locate::{self, Search};
use crate::pauses::{self, Pauses};
use crate::scratch::ScratchWatch;
use crate::selection::Enabled;
use crate::symbols::LocalMemory;
use crate::translate::Correlation;

pub struct Tracer {
    pub(crate) cupti: &'static Cupti,
    pub(crate) driver: &'static Driver,
    pub(crate) sink: &'static dyn Sink,
    pub(crate) activity: Activity,
    pub(crate) callbacks: Callbacks,
    pub(crate) correlation: Correlation,
    pub(crate) counting: Counting,
    pub(crate) faults: Faults,
    pub(crate) local_memory: LocalMemory,
    pub(crate) pauses: Pauses,
    /// While no context wants GPU work, though one may want calls.
    pub(crate) work_pauses: Pauses,
    pub(crate) scratch: ScratchWatch,
    pub(crate) watches_scratch: AtomicBool,
    runtime_functions: Functions,
    driver_functions: Functions,
    devices: OnceLock<Vec<Device>>,
    /// `None` once finished. Also keeps flushes from overlapping each other and the end.
    enabled: Mutex<Option<Enabled>>,
}

/// A forked child has none: CUPTI's threads are gone there, and calling it would hang.
static TRACER: ForkLocal<Result<Tracer>> = ForkLocal::new();

impl Tracer {
    /// Starts CUPTI with nothing selected, or returns what the first call gave.
    /// `is_early` says that this is inside `cuInit`.
    pub fn start(
        search: &Search,
        sink: &'static dyn Sink,
        is_early: bool,
    ) -> Result<&'static Self> {
        TRACER.get_or_init(|| Self::new(search, sink, is_early)).as_ref().map_err(Clone::clone)
    }

    #[inline]
    pub fn running() -> Option<&'static Self> {
        TRACER.get()?.as_ref().ok()
    }

    fn new(search: &Search, sink: &'static dyn Sink, is_early: bool) -> Result<Self> {
        let driver = Driver::get()?;
        let loaded = locate::load(search)?;
        let cupti = &loaded.api;
        let driver_functions = Functions::new(cupti, Layer::Driver);
        let callbacks = Callbacks::subscribe(cupti, &driver_functions)?;
        Activity::register(cupti)?;
        let dotted = |(major, minor)| format!("{major}.{minor}");
        sink.fact(Fact::Library(Library {
            name: "CUPTI".into(),
            version: dotted(cupti.version()?),
            path: loaded.path.to_string_lossy().into_owned(),
            driver_version: dotted(driver.version()?),
            lacks: Vec::new(),
        }));
        Ok(Self {
            cupti,
            driver,
            sink,
            activity: Activity::default(),
            callbacks,
            correlation: Correlation::default(),
            counting: Counting::default(),
            faults: Faults::default(),
            local_memory: LocalMemory::default(),
            pauses: Pauses::default(),
            work_pauses: Pauses::default(),
            scratch: ScratchWatch::default(),
            watches_scratch: AtomicBool::new(false),
            runtime_functions: Functions::new(cupti, Layer::Runtime),
            driver_functions,
            devices: OnceLock::new(),
            enabled: Mutex::new(Some(Enabled::new(is_early))),
        })
    }

    fn change_to(&self, wanted: &Selection) -> Result<()> {
        let mut enabled = host::lock(&self.enabled);
        let Some(enabled) = enabled.as_mut() else { return Ok(()) };
        let is_early = enabled.is_early;
        let present_id =
            LazyCell::new(|| if is_early { Some(0) } else { pauses::present_id(self) });
        // Some kinds stay on, and a context that starts again must not get their records.
        let is_idle = wanted.calls.is_empty() && !wanted.gpu_work && !wanted.allocations;
        self.pauses.set(wanted.paused || is_idle, || *present_id);
        self.work_pauses.set(!wanted.gpu_work, || *present_id);
        if wanted.counting.is_some() {
            // The library is loaded by now, so the search is not used.
            locate::load_for_counters(&Search::default())?;
        }
        enabled.change_to(wanted, self)?;
        self.watches_scratch.store(wanted.scratch && !wanted.paused, Ordering::Relaxed);
        clock::untraced(|| self.counting.choose_with(self, wanted.counting));
        self.callbacks.select(self, wanted)
    }

    fn while_enabled(&self, action: impl FnOnce()) {
        if let Some(_held) = &*host::lock(&self.enabled) {
            action();
        }
    }

    fn deliver(&self, flags: u32) {
        self.counting.report_losses(self);
        // It fails only where nothing was ever enabled, or after a fatal error that was reported.
        // SAFETY: no preconditions.
        let _ = unsafe { self.cupti.cuptiActivityFlushAll(flags) };
    }

    pub(crate) fn functions(&self, layer: Layer) -> &Functions {
        match layer {
            Layer::Runtime => &self.runtime_functions,
            _ => &self.driver_functions,
        }
    }

    /// The GPUs by ordinal, announced to the sink the first time. Only for use in a callback, once
    /// the driver is up.
    pub(crate) fn devices(&self) -> &[Device] {
        self.devices.get_or_init(|| {
            let devices = self.driver.devices().unwrap_or_else(|error| {
                self.sink.problem(format!("the GPUs could not be described: {error}"));
                Vec::new()
            });
            devices.iter().for_each(|device| self.sink.fact(Fact::Device(device.clone())));
            devices
        })
    }
}

impl Backend for Tracer {
    fn select(
        &self,
        wanted: &Selection,
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.change_to(wanted)?)
    }

    fn flush(&self) -> bool {
        self.while_enabled(|| self.deliver(0));
        !self.activity.has_undelivered()
    }

    fn force_flush(&self) {
        self.while_enabled(|| {
            clock::untraced(|| self.counting.collect_all(self));
            self.deliver(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        });
    }

    fn finish(&self) {
        if host::lock(&self.enabled).take().is_some() {
            clock::untraced(|| self.counting.choose_with(self, None));
            self.deliver(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        }
    }
}
