//! A set of services that start and stop together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backend::{SamplingChoice, StackSource};
use model::Convert;

use crate::hub::Hub;
use crate::markers::{DIRECT_RECORDER, DirectRecorder};
use crate::operations::Channel;
use crate::services::{CallCallback, CounterCollection, Services, Tracing};
use crate::{
    Buffer, CallEvent, Dispatch, Error, Fact, Kind, MarkerEvent, Operations, Record, Result,
    Verdict,
};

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
        self.trace_channels(&kind.channels(), &format!("{kind:?}"), operations, buffer)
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
        let collection = CounterCollection { choose: Box::new(choose), buffer: buffer.clone() };
        set_once(&mut self.configure()?.counter_collection, collection, "dispatch counting")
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
        let [Channel::Calls(layer)] = kind.channels()[..] else {
            return Err(Error::NotAnApi(kind));
        };
        if services.call_callback_of(layer).is_some() {
            return Err(Error::AlreadyConfigured(format!("a {kind:?} callback")));
        }
        services.on_call.push(CallCallback { layer, operations, callback: Box::new(callback) });
        Ok(())
    }

    /// Calls `callback` for each marker, on the thread that makes it.
    pub fn on_marker(
        &mut self,
        callback: impl Fn(&MarkerEvent) + Send + Sync + 'static,
    ) -> Result<()> {
        self.on_model_marker(move |event| callback(&MarkerEvent::from_model(event)))
    }

    /// Calls `callback` with a [`crate::Body::MarkerData`] for each of NVTX's structured payloads and counter
    /// samples, on the thread that makes it. [`Fact::MarkerDefinition`] says how to decode them.
    pub fn on_marker_data(
        &mut self,
        callback: impl Fn(&Record) + Send + Sync + 'static,
    ) -> Result<()> {
        let converted =
            move |record: &model::Record| Record::from_model(record).iter().for_each(&callback);
        let slot = &mut self.configure()?.on_marker_data;
        set_once(slot, Box::new(converted), "a marker data callback")
    }

    /// Calls `callback` for each fact, before any record that refers to it is buffered. A fact comes once,
    /// so one that came while this context was stopped is missed. [`name_of`](crate::name_of) knows them all.
    pub fn on_fact(&mut self, callback: impl Fn(&Fact) + Send + Sync + 'static) -> Result<()> {
        self.on_model_metadata(move |metadata| callback(&Fact::convert(metadata)))
    }

    /// Loads the vendor's library if a service needs it.
    pub fn start(&self) -> Result<()> {
        Hub::get().start(&self.services)?;
        self.has_started.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Delivers the records of work that has ended. Wait for the GPU first, or the latest work is missed.
    pub fn stop(&self) -> Result<()> {
        Hub::get().stop(&self.services)
    }

    fn trace_channels(
        &mut self,
        channels: &[Channel],
        name: &str,
        operations: Operations,
        buffer: &Buffer,
    ) -> Result<()> {
        let services = self.configure()?;
        for &channel in channels {
            if services.tracing_of(channel).is_some() {
                return Err(Error::AlreadyConfigured(format!("{name} tracing")));
            }
            let operations = operations.clone();
            services.tracing.push(Tracing { channel, operations, buffer: buffer.clone() });
        }
        Ok(())
    }

    fn configure(&mut self) -> Result<&mut Services> {
        Arc::get_mut(&mut self.services)
            .filter(|_| !*self.has_started.get_mut())
            .ok_or(Error::ConfigurationLocked)
    }
}

/// gputrace's own injector takes the model's types unconverted, so that it can store what the SDK does not publish.
/// These methods may change in any release.
#[doc(hidden)]
impl Context {
    pub fn trace_model_kind(&mut self, kind: model::Kind, buffer: &Buffer) -> Result<()> {
        let name = kind.declaration().name;
        self.trace_channels(&[Channel::Records(kind)], name, Operations::All, buffer)
    }

    pub fn record_stacks(&mut self, source: &'static dyn StackSource) -> Result<()> {
        set_once(&mut self.configure()?.stacks, source, "a source of stacks")
    }

    /// The samples go to the buffer that traces their kinds of record.
    pub fn sample_program_counters(
        &mut self,
        settings: model::Sampling,
        devices: Vec<u32>,
    ) -> Result<()> {
        set_once(
            &mut self.configure()?.sampling,
            SamplingChoice { settings, devices },
            "PC sampling",
        )
    }

    /// Calls `callback` with the checksum and the code of each GPU module that has a line table.
    pub fn on_module(
        &mut self,
        callback: impl Fn(u64, &[u8]) + Send + Sync + 'static,
    ) -> Result<()> {
        set_once(&mut self.configure()?.on_module, Box::new(callback), "a module callback")
    }

    /// The context still counts as one that wants markers, so that a back end sends its own.
    pub fn take_markers_directly(&mut self, recorder: DirectRecorder) -> Result<()> {
        DIRECT_RECORDER.get_or_init(|| recorder);
        self.on_model_marker(|_| {})
    }

    fn on_model_marker(
        &mut self,
        callback: impl Fn(&model::MarkerEvent) + Send + Sync + 'static,
    ) -> Result<()> {
        set_once(&mut self.configure()?.on_marker, Box::new(callback), "a marker callback")
    }

    pub fn on_model_metadata(
        &mut self,
        callback: impl Fn(&model::Metadata) + Send + Sync + 'static,
    ) -> Result<()> {
        set_once(&mut self.configure()?.on_metadata, Box::new(callback), "a fact callback")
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
