//! Joins the back ends to the contexts that are started.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use arc_swap::{ArcSwapAny, Cache};
use cupti::{Calls, DispatchChooser, Selection, Tracer};
use host::ForkLocal;
use record::{Fact, MarkerEvent, Record, Sink};

use crate::context::Services;
use crate::{Dispatch, Error, GetExportTable, Kind, Operations, Result, Search, Verdict};

#[derive(Default)]
pub(crate) struct Hub {
    /// Read without a lock, since every marker and launch does.
    started: ArcSwapAny<Started>,
    /// Held while contexts start and stop.
    search: Mutex<Search>,
    last_id: AtomicU32,
    paused: AtomicBool,
}

static HUB: ForkLocal<Hub> = ForkLocal::new();

/// Says where to look for the vendor's library. It has no effect once that is loaded.
pub fn set_search(search: Search) {
    *host::lock(&Hub::get().search) = search;
}

/// Stops or resumes the tracing and counting of GPU calls and work, in every context. Unlike stopping
/// a context, it still delivers the work that was issued before, and goes on sending facts and markers.
pub fn set_paused(paused: bool) -> Result<()> {
    let hub = Hub::get();
    let _changing = host::lock(&hub.search);
    match Tracer::running() {
        _ if hub.paused.swap(paused, Ordering::Relaxed) == paused => Ok(()),
        Some(tracer) => Ok(tracer.select(&hub.selection())?),
        None => Ok(()),
    }
}

/// Delivers every finished record to the callbacks, and returns whether the GPU had no more work. It does
/// not wait for the GPU.
pub fn flush() -> Result<bool> {
    drain(Tracer::flush).map(|is_idle| is_idle.unwrap_or(true))
}

/// Delivers everything. GPU work that is still running comes without times.
pub fn force_flush() -> Result<()> {
    drain(Tracer::force_flush).map(drop)
}

/// As [`force_flush`], and ends GPU tracing in this process for good.
pub fn shutdown() -> Result<()> {
    drain(Tracer::finish).map(drop)
}

fn drain<T>(drain_back_end: fn(&Tracer) -> T) -> Result<Option<T>> {
    if crate::buffer::in_callback() {
        return Err(Error::FlushFromCallback);
    }
    let drained = Tracer::running().map(drain_back_end);
    let started = Hub::get().started.load_full();
    let results: Vec<_> = started
        .iter()
        .flat_map(|services| services.buffers())
        .map(|buffer| buffer.flush())
        .collect();
    results.into_iter().collect::<Result<()>>().map(|()| drained)
}

/// Serves an NVTX client. `prepare` runs before each marker, so a forked child can start its contexts.
///
/// # Safety
/// `get_export_table` must be the argument that NVTX passed to `InitializeInjectionNvtx2`.
#[allow(unsafe_code)]
pub unsafe fn attach_nvtx(get_export_table: GetExportTable, prepare: fn()) -> bool {
    // SAFETY: the caller's promise.
    unsafe { nvtx::attach(get_export_table, Box::leak(Box::new(Markers { prepare }))) }
}

impl Hub {
    #[inline]
    pub fn get() -> &'static Self {
        HUB.get_or_init(Self::default)
    }

    pub fn start(&'static self, services: &Arc<Services>) -> Result<()> {
        let search = host::lock(&self.search);
        let before = self.started.load_full();
        if before.iter().any(|started| Arc::ptr_eq(started, services)) {
            return Ok(());
        }
        if services.counting.is_some() && before.iter().any(|started| started.counting.is_some()) {
            return Err(Error::CountingTaken);
        }
        self.started.store(Arc::new(before.iter().chain([services]).cloned().collect()));
        if !needs_gpu(services) {
            return Ok(());
        }
        let selected =
            Tracer::start(&search, self).and_then(|tracer| tracer.select(&self.selection()));
        Ok(selected.inspect_err(|_| self.started.store(before))?)
    }

    pub fn stop(&'static self, services: &Arc<Services>) -> Result<()> {
        let flushed = flush().map(drop);
        let _changing = host::lock(&self.search);
        let remaining = self
            .started
            .load()
            .iter()
            .filter(|started| !Arc::ptr_eq(started, services))
            .cloned()
            .collect();
        self.started.store(Arc::new(remaining));
        Tracer::running().map_or(Ok(()), |tracer| tracer.select(&self.selection()))?;
        flushed
    }

    /// What the back end must record to serve every started context.
    fn selection(&'static self) -> Selection {
        let started = self.started.load();
        let traces = |kind| started.iter().any(|services| services.operations(kind).is_some());
        let calls = |kind| {
            let needs: Vec<_> =
                started.iter().filter_map(|services| services.operations(kind)).cloned().collect();
            if needs.iter().any(|operations| matches!(operations, Operations::All)) {
                Calls::All
            } else {
                Calls::Chosen(Arc::new(move |name| needs.iter().any(|need| need.include(name))))
            }
        };
        let counts = started.iter().any(|services| services.counting.is_some());
        Selection {
            runtime_calls: calls(Kind::RuntimeApi),
            driver_calls: calls(Kind::DriverApi),
            gpu_work: counts
                || [Kind::KernelDispatch, Kind::MemoryCopy, Kind::GraphLaunch]
                    .into_iter()
                    .any(traces),
            whole_graphs: traces(Kind::GraphLaunch),
            allocations: traces(Kind::Allocation),
            scratch: traces(Kind::Scratch),
            counting: counts.then_some(self),
            paused: self.paused.load(Ordering::Relaxed),
        }
    }
}

fn needs_gpu(services: &Services) -> bool {
    services.counting.is_some() || services.tracing.iter().any(|service| service.0 != Kind::Marker)
}

impl Sink for Hub {
    fn records(&self, records: &[Record]) {
        self.started.load().iter().for_each(|services| services.route(records));
    }

    fn fact(&self, fact: Fact) {
        self.started
            .load()
            .iter()
            .filter_map(|services| services.on_fact.as_ref())
            .for_each(|callback| callback(&fact));
    }

    fn next_id(&self) -> u32 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl DispatchChooser for Hub {
    fn choose(&self, dispatch: &Dispatch) -> Verdict {
        // The chooser is asked even while paused, since it knows which kernels must not run alone.
        self.started.load().iter().find_map(|services| services.counting.as_ref()).map_or(
            Verdict::Skip,
            |service| match service.0(dispatch) {
                Verdict::Count(_) if !dispatch.foreseen && self.paused.load(Ordering::Relaxed) => {
                    Verdict::Skip
                }
                verdict => verdict,
            },
        )
    }
}

type Started = Arc<Vec<Arc<Services>>>;

thread_local! {
    /// Loading from an `ArcSwap` takes two locked instructions, a sixth of a marker's cost.
    static STARTED: RefCell<Option<Cache<&'static ArcSwapAny<Started>, Started>>> = const { RefCell::new(None) };
}

struct Markers {
    prepare: fn(),
}

impl nvtx::Listener for Markers {
    #[inline]
    fn marker(&self, event: &MarkerEvent) {
        (self.prepare)();
        let hub = Hub::get();
        let deliver = |started: &[Arc<Services>]| {
            for services in started {
                if let Some(callback) = &services.on_marker {
                    callback(event);
                }
                if services.operations(Kind::Marker).is_some() {
                    services.route(&[event.to_record()]);
                }
            }
        };
        let cached = STARTED.try_with(|cache| {
            let mut cache = cache.try_borrow_mut().ok()?;
            // A forked child has a hub of its own.
            if !cache.as_ref().is_some_and(|cache| std::ptr::eq(cache.arc_swap(), &hub.started)) {
                std::mem::forget(cache.replace(Cache::new(&hub.started)));
            }
            cache.as_mut().map(|cache| deliver(cache.load()))
        });
        if cached != Ok(Some(())) {
            deliver(&hub.started.load());
        }
    }

    fn thread_named(&self, thread: u32, name: &str) {
        (self.prepare)();
        Hub::get().fact(Fact::ThreadName { thread, name: name.to_owned() });
    }
}
