//! The back end as the SDK sees it: the services put together, switched, flushed and finished.

use std::cell::LazyCell;
use std::sync::Mutex;

use backend::{Backend, Selection, Sink};
use host::ForkLocal;
use model::{Kind, Library, Metadata};

use crate::client::Client;
use crate::clock;
use crate::counter_collection::CounterCollection;
use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::graphs::Graphs;
use crate::locate::{self, Search};
use crate::modules::Modules;
use crate::regions::Regions;
use crate::sampling::PcSampling;
use crate::subscriber::{Action, DriverCall, Service, Subscriber};
use crate::tracing::{IssuedWork, Tracing};

pub struct Tracer {
    client: &'static Client,
    subscriber: &'static Subscriber,
    regions: &'static Regions,
    graphs: &'static Graphs,
    tracing: &'static Tracing,
    modules: &'static Modules,
    sampling: &'static PcSampling,
    counters: &'static CounterCollection,
    /// Its lock also keeps flushes from overlapping each other, a change of selection and the end.
    stage: Mutex<Stage>,
    /// The pause that is under way, if tracing is to be switched off in it.
    pause: Mutex<Option<Pause>>,
    noted_work: Mutex<IssuedWork>,
    selection: Mutex<Selection>,
}

/// A pause must last this long before tracing is switched off, since some programs pause in every step.
const SHORTEST_SWITCHED_PAUSE_NS: u64 = 200_000_000;

struct Pause {
    began: u64,
    earlier_work: IssuedWork,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing has been switched on yet, and CUDA is only just starting.
    InsideCuInit,
    Running,
    Finished,
}

/// A forked child has no tracer: CUPTI's threads are gone there, and calling it would hang.
static TRACER: ForkLocal<Result<Tracer>> = ForkLocal::new();

impl Tracer {
    /// Starts CUPTI with nothing selected, or returns what the first call gave.
    /// `is_early` says that this is inside `cuInit`.
    pub fn start(
        search: &Search,
        sink: &'static dyn Sink,
        is_early: bool,
    ) -> Result<&'static Self> {
        TRACER.get_or_init(|| Self::new(search, sink, is_early)).as_ref().map_err(Error::clone)
    }

    /// Loads CUPTI without starting it. That costs the program nothing, and makes a later start quicker.
    pub fn load(search: &Search) -> Result<()> {
        locate::load(search).map(drop)
    }

    /// Whether `cuInit` has finished in this process. In a forked child it never has.
    pub fn has_cuda_started() -> bool {
        Driver::get().is_ok_and(Driver::has_started)
    }

    #[inline]
    pub fn running() -> Option<&'static Self> {
        TRACER.get()?.as_ref().ok()
    }

    fn new(search: &Search, sink: &'static dyn Sink, is_early: bool) -> Result<Self> {
        let driver = Driver::get()?;
        let loaded = locate::load(search)?;
        let client = leak(Client::new(&loaded.api, loaded.version, driver, sink));
        let regions = leak(Regions { client });
        let graphs = leak(Graphs::new(client, is_early));
        let tracing = leak(Tracing::new(client, graphs));
        let modules = leak(Modules::new(client));
        let sampling = leak(PcSampling::new(client, graphs));
        let counters = leak(CounterCollection::new(client, graphs, tracing.replays()));
        // Each service comes after those that it asks about the call in progress.
        let services: Vec<&dyn Service> =
            vec![&ConditionalGraphWatch, regions, graphs, tracing, modules, sampling, counters];
        let subscriber = Subscriber::start(client, services, tracing)?;
        tracing.start()?;
        sink.metadata(Metadata::Library(Library {
            name: "CUPTI".into(),
            version: loaded.version.to_string(),
            path: loaded.path.to_string_lossy().into_owned(),
            driver_version: driver.version()?.to_string(),
            lacks: Vec::new(),
        }));
        let stage = Mutex::new(if is_early { Stage::InsideCuInit } else { Stage::Running });
        Ok(Self {
            client,
            subscriber,
            regions,
            graphs,
            tracing,
            modules,
            sampling,
            counters,
            stage,
            pause: Mutex::default(),
            selection: Mutex::default(),
            noted_work: Mutex::new(IssuedWork::up_to(0)),
        })
    }

    /// Applies a new selection, or with `None` the last one again.
    fn change_to(&self, new_selection: Option<&Selection>) -> Result<()> {
        let mut stage = host::lock(&self.stage);
        let wanted = &mut *host::lock(&self.selection);
        if let Some(new_selection) = new_selection {
            wanted.clone_from(new_selection);
        }
        if *stage == Stage::Finished {
            return Ok(());
        }
        if wanted.counting.is_some() {
            // The library is loaded by now, so the search only finds another to recommend.
            locate::load_for_counters(&Search::default())?;
        }
        let is_early = std::mem::replace(&mut *stage, Stage::Running) == Stage::InsideCuInit;
        let current_id =
            LazyCell::new(|| if is_early { Some(0) } else { self.regions.current_id() });
        // Some kinds stay on, and a context that starts again must not get their records.
        let is_idle =
            wanted.calls.is_empty() && !wanted.gpu_work && !wanted.traces(Kind::Allocation);
        let set_pause = || self.client.pauses.set(wanted.paused || is_idle, || *current_id);
        // If tracing was off, the pause may end only once callbacks and records are on again.
        let is_switching_on = wanted.is_switchable && !wanted.paused;
        if is_switching_on {
            self.subscriber.select(wanted);
            // Contexts that were made before CUPTI started had no callback in which to describe the GPUs.
            if !is_early && self.client.driver.has_started() {
                clock::untraced(|| _ = self.client.devices());
            }
        } else {
            set_pause();
        }
        self.tracing.select(wanted, is_early && !wanted.is_switchable, || *current_id)?;
        if self.tracing.is_on() {
            self.graphs.select(wanted);
        }
        self.modules.select(wanted);
        clock::untraced(|| self.sampling.select(wanted));
        clock::untraced(|| self.counters.select(wanted));
        if is_switching_on {
            set_pause();
        } else {
            self.subscriber.select(wanted);
        }

        let mut pause = host::lock(&self.pause);
        if !(wanted.is_switchable && wanted.paused) {
            *pause = None;
        } else if pause.is_none() {
            let earlier_work = IssuedWork::up_to(current_id.unwrap_or(u64::MAX));
            *pause = Some(Pause { began: host::now(), earlier_work });
        }
        Ok(())
    }

    /// Switches tracing off once that is safe. `cuptiFinalize` is never called, since it breaks a program that has
    /// launched a graph under tracing. Nor is the last of the pause's records forced out: each record that is forced out
    /// while its kernel runs makes CUPTI's thread slower for good.
    fn switch_off_if_paused(&self) {
        let Some(pause) = &mut *host::lock(&self.pause) else { return };
        // Before the first window, few calls have callbacks. So the id is read here, often enough to notice when it wraps.
        self.regions.current_id();
        if self.tracing.is_on()
            && self.tracing.can_switch_off()
            && self.tracing.has_delivered(&mut pause.earlier_work)
            && host::now() >= pause.began + SHORTEST_SWITCHED_PAUSE_NS
        {
            self.graphs.expect_no_records();
            if let Err(error) = self.tracing.switch_off() {
                self.client
                    .warn(format!("tracing goes on slowing the program during pauses: {error}"));
            }
        }
    }

    fn is_switchable(&self) -> bool {
        host::lock(&self.selection).is_switchable
    }

    fn unless_finished(&self, action: impl FnOnce(&mut Stage)) {
        let mut stage = host::lock(&self.stage);
        if *stage != Stage::Finished {
            action(&mut stage);
        }
    }

    fn deliver_everything(&self) {
        self.tracing.force_flush();
        self.counters.after_forced_flush();
    }
}

/// Keeps tracing on once the program has a graph with conditional nodes. Their work is tied to its launch by the end
/// markers of all launches, so a launch from before tracing was switched on would pass its work to the next.
struct ConditionalGraphWatch;

impl Service for ConditionalGraphWatch {
    fn call_ends(&self, call: &DriverCall, succeeded: bool) {
        if let Action::Instantiate { executable, .. } = call.action
            && let Some(tracer) = Tracer::running().filter(|_| succeeded)
            && tracer.graphs.needs_end_markers(executable)
            && tracer.tracing.keep_on()
            && tracer.is_switchable()
            && let Err(error) = tracer.change_to(None)
        {
            tracer.client.problem(format!(
                "the work in a graph's conditional nodes may be tied to the wrong launch: {error}"
            ));
        }
    }
}

/// Services are never dropped, since callbacks can still come while the process exits.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

impl Backend for Tracer {
    fn select(
        &self,
        wanted: &Selection,
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.change_to(Some(wanted))?)
    }

    fn flush(&self) -> bool {
        self.unless_finished(|_| {
            self.tracing.flush();
            self.counters.after_flush();
            self.switch_off_if_paused();
        });
        !self.tracing.has_undelivered()
    }

    fn note_issued_work(&self) {
        self.unless_finished(|_| {
            let last_correlation = self.regions.current_id().unwrap_or(u64::MAX);
            *host::lock(&self.noted_work) = IssuedWork::up_to(last_correlation);
            clock::untraced(|| self.sampling.flush());
        });
    }

    fn has_delivered_noted_work(&self) -> bool {
        self.tracing.has_delivered(&mut host::lock(&self.noted_work))
    }

    fn force_flush(&self) {
        self.unless_finished(|_| {
            clock::untraced(|| self.counters.collect_all());
            clock::untraced(|| self.sampling.flush());
            self.deliver_everything();
        });
    }

    fn finish(&self) {
        self.unless_finished(|stage| {
            *stage = Stage::Finished;
            clock::untraced(|| self.counters.finish());
            clock::untraced(|| self.sampling.finish(!self.tracing.has_undelivered()));
            self.deliver_everything();
        });
    }
}
