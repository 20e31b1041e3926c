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
use crate::subscriber::Subscriber;
use crate::tracing::Tracing;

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
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Nothing has been switched on yet, and CUDA is only just starting.
    InsideCuInit,
    Running,
    Finished,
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
        TRACER.get_or_init(|| Self::new(search, sink, is_early)).as_ref().map_err(Error::clone)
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
        let graphs = leak(Graphs::new(client));
        let tracing = leak(Tracing::new(client, graphs));
        let modules = leak(Modules::new(client));
        let sampling = leak(PcSampling::new(client, graphs));
        let counters = leak(CounterCollection::new(client, graphs, tracing.replays()));
        // Each service comes after those that it asks about the call in progress.
        let subscriber =
            Subscriber::start(client, vec![regions, graphs, tracing, modules, sampling, counters])?;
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
        })
    }

    fn change_to(&self, wanted: &Selection) -> Result<()> {
        let mut stage = host::lock(&self.stage);
        if *stage == Stage::Finished {
            return Ok(());
        }
        if wanted.counting.is_some() {
            // The library is loaded by now, so the search only finds another to recommend.
            locate::load_for_counters(&Search::default())?;
        }
        let is_early = std::mem::replace(&mut *stage, Stage::Running) == Stage::InsideCuInit;
        let present_id =
            LazyCell::new(|| if is_early { Some(0) } else { self.regions.present_id() });
        // Some kinds stay on, and a context that starts again must not get their records.
        let is_idle =
            wanted.calls.is_empty() && !wanted.gpu_work && !wanted.traces(Kind::Allocation);
        self.client.pauses.set(wanted.paused || is_idle, || *present_id);
        self.graphs.select(wanted);
        self.tracing.select(wanted, is_early, || *present_id)?;
        self.modules.select(wanted);
        clock::untraced(|| self.sampling.select(wanted));
        clock::untraced(|| self.counters.select(wanted));
        self.subscriber.select(wanted);
        Ok(())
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

/// Services are never dropped, since callbacks can still come while the process exits.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

impl Backend for Tracer {
    fn select(
        &self,
        wanted: &Selection,
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.change_to(wanted)?)
    }

    fn flush(&self) -> bool {
        self.unless_finished(|_| {
            self.tracing.flush();
            self.counters.after_flush();
        });
        !self.tracing.has_undelivered()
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
