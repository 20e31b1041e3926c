//! Joins the back ends to the contexts that are started.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapAny;
use backend::{Backend, Calls, DispatchChooser, Selection, Sink};
use host::ForkLocal;
use record::{Fact, Layer, MarkerEvent, Record};

use crate::callback::{self, contained, restricted};
use crate::context::Services;
use crate::{
    Buffer, CallEvent, Dispatch, Error, Kind, Operations, Result, Search, Verdict, markers, names,
    vendors,
};

pub(crate) type Started = Arc<Vec<Arc<Services>>>;

#[derive(Default)]
pub(crate) struct Hub {
    /// Read without a lock, since every marker and launch does.
    pub started: ArcSwapAny<Started>,
    /// Held while contexts start and stop.
    control: Mutex<()>,
    search: Mutex<Search>,
    pub waits_for_runtimes: AtomicBool,
    last_id: AtomicU32,
    paused: AtomicBool,
    is_shut_down: AtomicBool,
}

/// A record can come a moment after the program has seen its work end.
const SETTLING: Duration = Duration::from_millis(50);

static HUB: ForkLocal<Hub> = ForkLocal::new();

/// Says where to look for the vendors' libraries. It has no effect on one that is loaded.
pub fn set_search(search: Search) {
    *host::lock(&Hub::get().search) = search;
}

/// Stops or resumes the tracing and counting of GPU calls and work, in every context. Unlike stopping
/// a context, it still delivers the work that was issued before, and goes on sending facts and markers.
/// On NVIDIA the cost of tracing goes on too. It may be called from the callback for a [`Fact::Region`].
pub fn set_paused(paused: bool) -> Result<()> {
    callback::refuse_if_restricted()?;
    let hub = Hub::get();
    let _changing = host::lock(&hub.control);
    if hub.paused.swap(paused, Ordering::Relaxed) == paused {
        return Ok(());
    }
    hub.select(None).inspect_err(|_| {
        hub.paused.store(!paused, Ordering::Relaxed);
        hub.roll_back();
    })
}

/// Stops every context that was dropped while it was started, as [`Context::stop`](crate::Context::stop) would.
pub fn stop_dropped_contexts() -> Result<()> {
    let hub = Hub::get();
    let started = hub.started.load_full();
    let mut dropped = started.iter().filter(|it| it.context_is_dropped.load(Ordering::Relaxed));
    dropped.try_for_each(|services| hub.stop(services))
}

/// Delivers every finished record to the callbacks, and returns whether the GPU had no more work. It does
/// not wait for the GPU. On NVIDIA, counters come only every 256 launches.
pub fn flush() -> Result<bool> {
    let mut is_idle = true;
    drain(|backend| is_idle &= backend.flush()).map(|()| is_idle)
}

/// Delivers everything, counters too. GPU work that is still running comes without times.
pub fn force_flush() -> Result<()> {
    settle().and(drain(|backend| backend.force_flush()))
}

/// As [`force_flush`], and ends GPU tracing in this process for good.
pub fn shutdown() -> Result<()> {
    callback::refuse_if_restricted()?;
    Hub::get().is_shut_down.store(true, Ordering::Relaxed);
    settle().and(drain(|backend| backend.finish()))
}

fn settle() -> Result<()> {
    let until = Instant::now() + SETTLING;
    while !flush()? && Instant::now() < until {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn drain(drain_back_end: impl FnMut(&'static dyn Backend)) -> Result<()> {
    callback::refuse_if_restricted()?;
    vendors::running().for_each(drain_back_end);
    let started = Hub::get().started.load_full();
    let flushed =
        started.iter().flat_map(|services| services.buffers()).map(|buffer| buffer.flush());
    Vec::from_iter(flushed).into_iter().chain([callback::report_panic()]).collect()
}

impl Hub {
    #[inline]
    pub fn get() -> &'static Self {
        HUB.get_or_init(Self::default)
    }

    pub fn search(&self) -> Search {
        host::lock(&self.search).clone()
    }

    /// Makes a change, and tells the back ends what they must now record.
    pub fn change(&'static self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        callback::refuse_if_restricted()?;
        let _changing = host::lock(&self.control);
        change().and_then(|()| self.select(None))
    }

    pub fn start(&'static self, services: &Arc<Services>) -> Result<()> {
        callback::refuse_if_restricted()?;
        let (_changing, before) = (host::lock(&self.control), self.started.load_full());
        if before.iter().any(|started| Arc::ptr_eq(started, services)) {
            return Ok(());
        }
        services.buffers().into_iter().try_for_each(Buffer::check_process)?;
        if services.counting.is_some() && before.iter().any(|started| started.counting.is_some()) {
            return Err(Error::CountingTaken);
        }
        if services.needs_gpu() && self.is_shut_down.load(Ordering::Relaxed) {
            return Err(Error::ShutDown);
        }
        self.started.store(Arc::new(before.iter().chain([services]).cloned().collect()));
        let selected = match (services.needs_gpu(), self.waits_for_runtimes.load(Ordering::Relaxed))
        {
            (true, true) => self.select(None),
            (true, false) => {
                let mut search = self.search();
                search.for_counters |= services.counting.is_some();
                vendors::start_present(&search).and_then(|()| self.select(None))
            }
            // Markers work without ROCTx too.
            (false, false)
                if services.needs_markers()
                    && self.search().has_amd()
                    && vendors::start_amd_now(&self.search()).is_ok() =>
            {
                self.select(None)
            }
            (false, _) => Ok(()),
        };
        selected.inspect_err(|_| {
            self.started.store(before);
            self.roll_back();
        })
    }

    /// Undoes the part of a failed change that the back ends had already made. The caller reports the first
    /// error, so a second one is dropped.
    fn roll_back(&'static self) {
        let _ = self.select(None);
    }

    pub fn stop(&'static self, services: &Arc<Services>) -> Result<()> {
        callback::refuse_if_restricted()?;
        let _changing = host::lock(&self.control);
        // Switching off sends the last counters, which must still find their context.
        let stopped = self.select(Some(services)).and(settle());
        let remaining = self
            .started
            .load()
            .iter()
            .filter(|started| !Arc::ptr_eq(started, services))
            .cloned()
            .collect();
        self.started.store(Arc::new(remaining));
        stopped
    }

    fn select(&'static self, stopping: Option<&Arc<Services>>) -> Result<()> {
        let selection = self.selection(stopping);
        vendors::running()
            .try_for_each(|backend| backend.select(&selection))
            .map_err(|error| Error::Vendor(error.to_string()))
    }

    /// What the back ends must record to serve every started context.
    pub fn selection(&'static self, stopping: Option<&Arc<Services>>) -> Selection {
        let mut started = Vec::clone(&self.started.load());
        started
            .retain(|services| !stopping.is_some_and(|stopping| Arc::ptr_eq(stopping, services)));
        let traces = |kind| started.iter().any(|services| services.operations(kind).is_some());
        let calls = |of: fn(&Services, Kind) -> Option<&Operations>| {
            let union = |layer| {
                let needs: Vec<_> = started
                    .iter()
                    .filter_map(|services| of(services, Kind::of_layer(layer)))
                    .cloned()
                    .collect();
                needs.first()?;
                Some(if needs.iter().any(|operations| matches!(operations, Operations::All)) {
                    (layer, Calls::All)
                } else {
                    (
                        layer,
                        Calls::Chosen(Arc::new(move |name| {
                            needs.iter().any(|need| need.include(name))
                        })),
                    )
                })
            };
            Layer::ALL.into_iter().filter_map(union).collect()
        };
        let counts = started.iter().any(|services| services.counting.is_some());
        Selection {
            calls: calls(Services::operations),
            announced_calls: calls(|services, kind| {
                services.on_call.iter().find(|service| service.0 == kind).map(|service| &service.1)
            }),
            gpu_work: counts
                || [Kind::KernelDispatch, Kind::MemoryCopy, Kind::GraphLaunch, Kind::GraphNode]
                    .into_iter()
                    .any(traces),
            copies: traces(Kind::MemoryCopy),
            whole_graphs: traces(Kind::GraphLaunch),
            graph_nodes: traces(Kind::GraphNode),
            allocations: traces(Kind::Allocation),
            scratch: traces(Kind::Scratch),
            markers: started.iter().any(|services| services.needs_markers()),
            counting: counts.then_some(self),
            paused: self.paused.load(Ordering::Relaxed),
        }
    }
}

impl Sink for Hub {
    fn records(&self, records: &[Record]) {
        restricted(|| self.started.load().iter().for_each(|services| services.route(records)));
    }

    fn fact(&self, fact: Fact) {
        names::learn(&fact);
        let send = || {
            for on_fact in
                self.started.load().iter().filter_map(|services| services.on_fact.as_ref())
            {
                contained(|| on_fact(&fact));
            }
        };
        if matches!(fact, Fact::Region { .. }) { send() } else { restricted(send) }
    }

    fn marker(&self, event: &MarkerEvent) {
        markers::deliver(event);
    }

    fn call(&self, event: &CallEvent) {
        for (kind, operations, on_call) in
            self.started.load().iter().flat_map(|services| &services.on_call)
        {
            if *kind == Kind::of_layer(event.layer) && operations.include(event.function) {
                restricted(|| contained(|| on_call(event)));
            }
        }
    }

    fn next_id(&self) -> u32 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl DispatchChooser for Hub {
    fn choose(&self, dispatch: &Dispatch) -> Verdict {
        // The chooser is asked even while paused, since it knows which kernels must not run alone.
        let started = self.started.load();
        let service = started.iter().find_map(|services| services.counting.as_ref());
        match service.and_then(|(choose, _)| restricted(|| contained(|| choose(dispatch)))) {
            Some(Verdict::Count(_))
                if !dispatch.foreseen && self.paused.load(Ordering::Relaxed) =>
            {
                Verdict::Skip
            }
            verdict => verdict.unwrap_or(Verdict::Skip),
        }
    }
}
