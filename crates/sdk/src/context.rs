//! A set of services that start and stop together.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use record::{Body, Fact, Layer, MarkerEvent, Record};

use crate::hub::Hub;
use crate::{Buffer, CallEvent, Dispatch, Error, Kind, Operations, Result, Verdict};

type MarkerCallback = Box<dyn Fn(&MarkerEvent) + Send + Sync>;
type RecordCallback = Box<dyn Fn(&Record) + Send + Sync>;
type FactCallback = Box<dyn Fn(&Fact) + Send + Sync>;
type CallCallback = Box<dyn Fn(&CallEvent) + Send + Sync>;
type Chooser = Box<dyn Fn(&Dispatch) -> Verdict + Send + Sync>;

#[derive(Default)]
pub(crate) struct Services {
    pub tracing: Vec<(Kind, Operations, Buffer)>,
    pub counting: Option<(Chooser, Buffer)>,
    pub on_call: Vec<(Kind, Operations, CallCallback)>,
    pub on_marker: Option<MarkerCallback>,
    pub on_marker_data: Option<RecordCallback>,
    pub on_fact: Option<FactCallback>,
    /// Nothing but [`crate::stop_dropped_contexts`] can then stop these services.
    pub context_is_dropped: AtomicBool,
    /// By function. The vendor also records what other contexts asked for.
    takes_function: Mutex<HashMap<u32, bool>>,
}

impl Services {
    pub fn operations(&self, kind: Kind) -> Option<&Operations> {
        self.tracing.iter().find(|service| service.0 == kind).map(|service| &service.1)
    }

    pub fn needs_gpu(&self) -> bool {
        self.counting.is_some()
            || !self.on_call.is_empty()
            || self.tracing.iter().any(|service| service.0 != Kind::Marker)
    }

    pub fn needs_markers(&self) -> bool {
        self.on_marker.is_some() || self.operations(Kind::Marker).is_some()
    }

    /// Each buffer once, however many services share it.
    pub fn buffers(&self) -> Vec<&Buffer> {
        let mut buffers: Vec<&Buffer> = Vec::new();
        for buffer in self
            .tracing
            .iter()
            .map(|service| &service.2)
            .chain(self.counting.iter().map(|service| &service.1))
        {
            if !buffers.iter().any(|known| known.is(buffer)) {
                buffers.push(buffer);
            }
        }
        buffers
    }

    pub fn route(&self, records: &[Record]) {
        let destinations: Vec<_> = records.iter().map(|record| self.destination(record)).collect();
        for buffer in self.buffers() {
            let routed = records
                .iter()
                .zip(&destinations)
                .filter(|(_, to)| to.is_some_and(|to| to.is(buffer)));
            buffer.push(routed.map(|(record, _)| record.clone()));
        }
    }

    fn destination(&self, record: &Record) -> Option<&Buffer> {
        let Some((kind, operation)) = Kind::of(record) else {
            return self.counting.as_ref().map(|service| &service.1);
        };
        let (_, operations, buffer) = self.tracing.iter().find(|service| service.0 == kind)?;
        let takes = match (operations, &record.body) {
            (Operations::All, _) => true,
            (_, Body::Call(call)) => *host::lock(&self.takes_function)
                .entry(call.function)
                .or_insert_with(|| operations.include(&crate::name_of(record))),
            _ => operations.include(operation),
        };
        takes.then_some(buffer)
    }
}

/// A set of services. Configure them, then start it.
///
/// A context that is dropped while started goes on recording, so a tool need not keep it anywhere.
/// [`stop_dropped_contexts`](crate::stop_dropped_contexts) stops such contexts.
#[derive(Default)]
pub struct Context {
    services: Arc<Services>,
    has_started: AtomicBool,
}

impl Context {
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends records of one kind to `buffer`. Kinds may share a buffer.
    pub fn trace(&mut self, kind: Kind, operations: Operations, buffer: &Buffer) -> Result<()> {
        let services = self.configure()?;
        if services.operations(kind).is_some() {
            return Err(Error::AlreadyConfigured(format!("{kind:?} tracing")));
        }
        services.tracing.push((kind, operations, buffer.clone()));
        Ok(())
    }

    /// Asks `choose` before each launch which counters to collect, and sends their values to
    /// `buffer`. Kernels then run one at a time. On NVIDIA, a launch that is under way when the context
    /// starts can cost the first batch of values, which a [`Fact::Loss`] then counts. Other contexts can
    /// miss kernels that are launched during its start and its stop.
    pub fn count_dispatches(
        &mut self,
        buffer: &Buffer,
        choose: impl Fn(&Dispatch) -> Verdict + Send + Sync + 'static,
    ) -> Result<()> {
        set_once(
            &mut self.configure()?.counting,
            (Box::new(choose), buffer.clone()),
            "dispatch counting",
        )
    }

    /// Calls `callback` at the entry and the exit of an API's calls, on the thread that makes them. On
    /// NVIDIA, [`Kind::DriverApi`] also gets the calls that the runtime makes.
    pub fn on_call(
        &mut self,
        kind: Kind,
        operations: Operations,
        callback: impl Fn(&CallEvent) + Send + Sync + 'static,
    ) -> Result<()> {
        let services = self.configure()?;
        if !Layer::ALL.map(Kind::of_layer).contains(&kind) {
            return Err(Error::NotAnApi(kind));
        }
        if services.on_call.iter().any(|service| service.0 == kind) {
            return Err(Error::AlreadyConfigured(format!("a {kind:?} callback")));
        }
        services.on_call.push((kind, operations, Box::new(callback)));
        Ok(())
    }

    /// Calls `callback` for each marker, on the thread that makes it.
    pub fn on_marker(
        &mut self,
        callback: impl Fn(&MarkerEvent) + Send + Sync + 'static,
    ) -> Result<()> {
        set_once(&mut self.configure()?.on_marker, Box::new(callback), "a marker callback")
    }

    /// Calls `callback` with a [`Body::MarkerData`] for each of NVTX's structured payloads and counter
    /// samples, on the thread that makes it. [`Fact::MarkerDefinition`] says how to decode them.
    pub fn on_marker_data(
        &mut self,
        callback: impl Fn(&Record) + Send + Sync + 'static,
    ) -> Result<()> {
        let slot = &mut self.configure()?.on_marker_data;
        set_once(slot, Box::new(callback), "a marker data callback")
    }

    /// Calls `callback` for each fact, before any record that refers to it is buffered. A fact comes once,
    /// so one that came while this context was stopped is missed. [`name_of`](crate::name_of) knows them all.
    pub fn on_fact(&mut self, callback: impl Fn(&Fact) + Send + Sync + 'static) -> Result<()> {
        set_once(&mut self.configure()?.on_fact, Box::new(callback), "a fact callback")
    }

    /// Loads the vendor's library if a service needs it.
    pub fn start(&self) -> Result<()> {
        Hub::get().start(&self.services).map(|()| self.has_started.store(true, Ordering::Relaxed))
    }

    /// Delivers the records of work that has ended. Wait for the GPU first, or its latest are missed.
    pub fn stop(&self) -> Result<()> {
        Hub::get().stop(&self.services)
    }

    fn configure(&mut self) -> Result<&mut Services> {
        Arc::get_mut(&mut self.services)
            .filter(|_| !*self.has_started.get_mut())
            .ok_or(Error::ConfigurationLocked)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.services.context_is_dropped.store(true, Ordering::Relaxed);
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T, service: &str) -> Result<()> {
    if slot.is_some() {
        return Err(Error::AlreadyConfigured(service.to_owned()));
    }
    *slot = Some(value);
    Ok(())
}
