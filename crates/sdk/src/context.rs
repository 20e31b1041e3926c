//! A set of services that start and stop together.

use std::sync::Arc;

use record::{Body, Fact, Layer, MarkerEvent, Record};

use crate::hub::Hub;
use crate::{Buffer, Dispatch, Error, Result, Verdict};

/// What a buffered tracing service records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    RuntimeApi,
    DriverApi,
    KernelDispatch,
    /// One record for each launch of a graph. Its nodes then have none, in any context.
    GraphLaunch,
    /// Copies and memsets.
    MemoryCopy,
    Allocation,
    Scratch,
    /// The creation and destruction of the vendor's contexts.
    GpuContext,
    Marker,
}

impl Kind {
    fn of(record: &Record) -> Option<Self> {
        Some(match &record.body {
            Body::Call(call) if call.layer == Layer::Runtime => Self::RuntimeApi,
            Body::Call(_) => Self::DriverApi,
            Body::Kernel(_) => Self::KernelDispatch,
            Body::Graph(_) => Self::GraphLaunch,
            Body::Copy(_) | Body::Fill(_) => Self::MemoryCopy,
            Body::Allocation(_) => Self::Allocation,
            Body::Scratch(_) => Self::Scratch,
            Body::Context(_) => Self::GpuContext,
            Body::Marker(_) => Self::Marker,
            Body::Counters(_) => return None,
        })
    }
}

/// Which of an API's functions a service needs. It also gets those that other contexts asked for.
#[derive(Clone)]
#[non_exhaustive]
pub enum Operations {
    All,
    /// Those that launch, copy, allocate or wait.
    Essential,
    /// Those whose name passes.
    Matching(Arc<dyn Fn(&str) -> bool + Send + Sync>),
}

impl Operations {
    pub fn include(&self, function: &str) -> bool {
        match self {
            Self::All => true,
            Self::Essential => cupti::is_essential(function),
            Self::Matching(takes) => takes(function),
        }
    }
}

type MarkerCallback = Box<dyn Fn(&MarkerEvent) + Send + Sync>;
type FactCallback = Box<dyn Fn(&Fact) + Send + Sync>;
type Chooser = Box<dyn Fn(&Dispatch) -> Verdict + Send + Sync>;

#[derive(Default)]
pub(crate) struct Services {
    pub tracing: Vec<(Kind, Operations, Buffer)>,
    pub counting: Option<(Chooser, Buffer)>,
    pub on_marker: Option<MarkerCallback>,
    pub on_fact: Option<FactCallback>,
}

impl Services {
    pub fn operations(&self, kind: Kind) -> Option<&Operations> {
        self.tracing.iter().find(|service| service.0 == kind).map(|service| &service.1)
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
        let destination = |record| match Kind::of(record) {
            Some(kind) => {
                self.tracing.iter().find(|service| service.0 == kind).map(|service| &service.2)
            }
            None => self.counting.as_ref().map(|service| &service.1),
        };
        for buffer in self.buffers() {
            buffer.push(
                records
                    .iter()
                    .filter(|record| destination(record).is_some_and(|to| to.is(buffer)))
                    .cloned(),
            );
        }
    }
}

/// Configure its services, then start it. It goes on recording if it is dropped while started.
#[derive(Default)]
pub struct Context {
    services: Arc<Services>,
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
    /// `buffer`. Kernels then run one at a time.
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

    /// Calls `callback` for each marker, on the thread that makes it.
    pub fn on_marker(
        &mut self,
        callback: impl Fn(&MarkerEvent) + Send + Sync + 'static,
    ) -> Result<()> {
        set_once(&mut self.configure()?.on_marker, Box::new(callback), "a marker callback")
    }

    /// Calls `callback` for each fact, before any record that refers to it is buffered.
    pub fn on_fact(&mut self, callback: impl Fn(&Fact) + Send + Sync + 'static) -> Result<()> {
        set_once(&mut self.configure()?.on_fact, Box::new(callback), "a fact callback")
    }

    /// Loads the vendor's library if a service needs it.
    pub fn start(&self) -> Result<()> {
        Hub::get().start(&self.services)
    }

    pub fn stop(&self) -> Result<()> {
        Hub::get().stop(&self.services)
    }

    fn configure(&mut self) -> Result<&mut Services> {
        Arc::get_mut(&mut self.services).ok_or(Error::ConfigurationLocked)
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T, service: &str) -> Result<()> {
    if slot.is_some() {
        return Err(Error::AlreadyConfigured(service.to_owned()));
    }
    *slot = Some(value);
    Ok(())
}
