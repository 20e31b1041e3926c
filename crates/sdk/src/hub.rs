//! Joins the back ends to the contexts that are started.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapAny;
use backend::{Backend, Calls, DispatchChooser, Selection, Sink};
use host::ForkLocal;
use model::{Kind, KindSet, Layer, MarkerEvent, Metadata, Record};

use crate::callback::{self, contained, restricted};
use crate::operations::Channel;
use crate::services::Services;
use crate::{
    Buffer, CallEvent, Dispatch, Error, Operations, Result, Search, Verdict, markers, names,
    vendors,
};

pub(crate) type StartedContexts = Arc<Vec<Arc<Services>>>;

/// The one [`Sink`] of a process. It passes on what the back ends send to each context that asked for it.
#[derive(Default)]
pub(crate) struct Hub {
    /// The contexts that are started. Every marker and launch reads the list, so reading takes no lock.
    pub started: ArcSwapAny<StartedContexts>,
    /// Held while contexts start and stop.
    control: Mutex<()>,
    search: Mutex<Search>,
    pub waits_for_runtimes: AtomicBool,
    last_id: AtomicU32,
    paused: AtomicBool,
    is_switchable: AtomicBool,
    is_shut_down: AtomicBool,
    /// How many regions are open, if they may nest.
    region_depth: Mutex<Option<u32>>,
}

/// How long to wait for the last records, since one can come a moment after the program has seen its work end.
const SETTLING_TIME: Duration = Duration::from_millis(50);

static HUB: ForkLocal<Hub> = ForkLocal::new();

/// Says where to look for the vendors' libraries. It has no effect on one that is loaded.
pub fn set_search(search: Search) {
    *host::lock(&Hub::get().search) = search;
}

/// Stops or resumes the tracing and counting of GPU calls and work, in every context. Unlike stopping
/// a context, it still delivers the work that was issued before, and goes on sending facts and markers.
/// On NVIDIA the cost of tracing goes on too. It may be called from the callback for a [`crate::Fact::Region`].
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

/// Pauses before tracing has begun. Tracing then costs little until the pause ends, and in every later pause.
pub fn stand_by() -> Result<()> {
    Hub::get().is_switchable.store(true, Ordering::Relaxed);
    set_paused(true)
}

/// From now on, the program's calls that start and stop profilers may nest.
pub fn count_regions() {
    *host::lock(&Hub::get().region_depth) = Some(0);
}

pub fn is_paused() -> bool {
    Hub::get().paused.load(Ordering::Relaxed)
}

/// Delivers the records of all the work that has been issued so far, however busy the program stays. If some is
/// still running after `patience`, everything that is running then comes without times.
pub fn flush_issued_work(patience: Duration) -> Result<()> {
    let until = Instant::now() + patience;
    vendors::running().for_each(Backend::note_issued_work);
    while !vendors::running().all(Backend::has_delivered_noted_work) {
        if Instant::now() >= until {
            return drain(|backend| backend.force_flush());
        }
        std::thread::sleep(Duration::from_millis(2));
        flush()?;
    }
    flush().map(drop)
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
    let until = Instant::now() + SETTLING_TIME;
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
        let _changing = host::lock(&self.control);
        let before = self.started.load_full();
        if before.iter().any(|started| Arc::ptr_eq(started, services)) {
            return Ok(());
        }
        services.buffers().into_iter().try_for_each(Buffer::check_process)?;
        if collects_counters(services) && before.iter().any(collects_counters) {
            return Err(Error::CountingTaken);
        }
        if services.needs_gpu() && self.is_shut_down.load(Ordering::Relaxed) {
            return Err(Error::ShutDown);
        }
        self.started.store(Arc::new(before.iter().chain([services]).cloned().collect()));
        self.start_back_ends_for(services).inspect_err(|_| {
            self.started.store(before);
            self.roll_back();
        })
    }

    fn start_back_ends_for(&'static self, services: &Arc<Services>) -> Result<()> {
        // In a tool, the program's own runtimes start the back ends when they come up.
        let is_tool = self.waits_for_runtimes.load(Ordering::Relaxed);
        let mut search = self.search();
        if services.needs_gpu() {
            if !is_tool {
                search.for_counters |= collects_counters(services);
                vendors::start_present(&search)?;
            }
            return self.select(None);
        }
        // Markers work without ROCTx too, so a failure to start ROCm is no error.
        let wants_roctx = !is_tool && services.needs_markers() && search.has_amd();
        if wants_roctx && vendors::start_amd_now(&search).is_ok() {
            self.select(None)
        } else {
            Ok(())
        }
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
        self.started.store(Arc::new(self.started_except(Some(services))));
        stopped
    }

    fn select(&'static self, stopping: Option<&Arc<Services>>) -> Result<()> {
        let selection = self.selection(stopping);
        selection.stacks.iter().for_each(|stacks| stacks.set_paused(selection.paused));
        vendors::running()
            .try_for_each(|backend| backend.select(&selection))
            .map_err(|error| Error::Vendor(error.to_string()))
    }

    /// What the back ends must record to serve every started context.
    pub fn selection(&'static self, stopping: Option<&Arc<Services>>) -> Selection {
        let started = self.started_except(stopping);
        let is_traced = |kind: Kind| {
            started.iter().any(|services| services.tracing_of(Channel::Records(kind)).is_some())
        };
        let counts = started.iter().any(collects_counters);
        let work_kinds = [Kind::Kernel, Kind::Copy, Kind::Memset, Kind::GraphLaunch, Kind::NewNode];
        Selection {
            calls: calls_by_layer(&started, |services, layer| {
                Some(&services.tracing_of(Channel::Calls(layer))?.operations)
            }),
            announced_calls: calls_by_layer(&started, |services, layer| {
                Some(&services.call_callback_of(layer)?.operations)
            }),
            kinds: KindSet::from_iter(Kind::ALL.iter().copied().filter(|&kind| is_traced(kind))),
            gpu_work: counts || work_kinds.into_iter().any(is_traced),
            markers: started.iter().any(|services| services.needs_markers()),
            counting: counts.then_some(self),
            sampling: started.iter().find_map(|services| services.sampling.clone()),
            stacks: started.iter().find_map(|services| services.stacks),
            paused: self.paused.load(Ordering::Relaxed),
            is_switchable: self.is_switchable.load(Ordering::Relaxed),
        }
    }

    fn started_except(&self, stopping: Option<&Arc<Services>>) -> Vec<Arc<Services>> {
        let mut started = Vec::clone(&self.started.load());
        started
            .retain(|services| !stopping.is_some_and(|stopping| Arc::ptr_eq(stopping, services)));
        started
    }
}

fn collects_counters(services: &Arc<Services>) -> bool {
    services.counter_collection.is_some()
}

/// For each layer that any context wants, the union of the calls that they want.
fn calls_by_layer(
    started: &[Arc<Services>],
    wanted_by: fn(&Services, Layer) -> Option<&Operations>,
) -> BTreeMap<Layer, Calls> {
    let mut calls = BTreeMap::new();
    for layer in Layer::ALL {
        let wanted = started.iter().filter_map(|services| wanted_by(services, layer));
        let wanted = Vec::from_iter(wanted.cloned());
        if wanted.iter().any(|operations| matches!(operations, Operations::All)) {
            calls.insert(layer, Calls::All);
        } else if !wanted.is_empty() {
            let is_wanted =
                move |name: &str| wanted.iter().any(|operations| operations.include(name));
            calls.insert(layer, Calls::Chosen(Arc::new(is_wanted)));
        }
    }
    calls
}

impl Sink for Hub {
    fn is_region_edge(&self, opens: bool) -> bool {
        let Some(depth) = &mut *host::lock(&self.region_depth) else { return true };
        *depth = if opens { depth.saturating_add(1) } else { depth.saturating_sub(1) };
        *depth == u32::from(opens)
    }

    fn records(&self, records: &[Record]) {
        restricted(|| self.started.load().iter().for_each(|services| services.route(records)));
    }

    fn metadata(&self, metadata: Metadata) {
        names::learn(&metadata);
        let send = || {
            let started = self.started.load();
            for callback in started.iter().filter_map(|services| services.on_metadata.as_ref()) {
                contained(|| callback(&metadata));
            }
        };
        // A region's callback may pause and resume, which is what regions are for.
        if matches!(metadata, Metadata::Region { .. }) { send() } else { restricted(send) }
    }

    fn marker(&self, event: &MarkerEvent) {
        markers::deliver(event);
    }

    fn call(&self, event: &CallEvent) {
        let started = self.started.load();
        for on_call in started.iter().filter_map(|services| services.call_callback_of(event.layer))
        {
            if on_call.operations.include(event.function) {
                restricted(|| contained(|| (on_call.callback)(event)));
            }
        }
    }

    fn module(&self, checksum: u64, code: &[u8]) {
        let started = self.started.load();
        for callback in started.iter().filter_map(|services| services.on_module.as_ref()) {
            restricted(|| contained(|| callback(checksum, code)));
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
        let collection = started.iter().find_map(|services| services.counter_collection.as_ref());
        let verdict = collection.and_then(|it| restricted(|| contained(|| (it.choose)(dispatch))));
        let is_paused = !dispatch.foreseen && self.paused.load(Ordering::Relaxed);
        match verdict {
            Some(Verdict::Count(_)) if is_paused => Verdict::Skip,
            verdict => verdict.unwrap_or(Verdict::Skip),
        }
    }
}
