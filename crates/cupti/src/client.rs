//! What every service shares: the two libraries, the sink, and the process's ids and pauses.

use std::collections::{HashMap, HashSet};
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use backend::{Sink, StackSource};
use model::{Body, Device, Layer, Metadata, Record, Span};

use crate::abi::Handle;
use crate::api::Cupti;
use crate::correlation::Correlation;
use crate::driver::Driver;
use crate::functions::Functions;
use crate::pauses::Pauses;
use crate::version::Version;

/// How many different messages one place in the code may send. A message that names a kernel could otherwise be
/// sent for each of thousands. Each place has its own limit, so that a flood of one kind cannot hide another kind.
const MOST_MESSAGES: usize = 16;

pub struct Client {
    pub cupti: &'static Cupti,
    /// The release of CUPTI, which can differ from the driver's.
    pub version: Version,
    pub driver: &'static Driver,
    pub sink: &'static dyn Sink,
    pub correlation: Correlation,
    pub pauses: Pauses,
    /// The source of call stacks, which is set when a selection first asks for stacks.
    pub stacks: OnceLock<&'static dyn StackSource>,
    runtime_functions: Functions,
    driver_functions: Functions,
    devices: OnceLock<Vec<Device>>,
    /// How many times kernels' code has been unloaded, by itself or with its context.
    unloads: AtomicU64,
    /// The warnings and problems that have been sent, by the place in the code that sent them.
    sent_messages: Mutex<HashMap<&'static Location<'static>, HashSet<String>>>,
}

impl Client {
    pub fn new(
        cupti: &'static Cupti,
        version: Version,
        driver: &'static Driver,
        sink: &'static dyn Sink,
    ) -> Self {
        Self {
            cupti,
            version,
            driver,
            sink,
            correlation: Correlation::default(),
            pauses: Pauses::default(),
            stacks: OnceLock::new(),
            runtime_functions: Functions::new(cupti, Layer::Runtime),
            driver_functions: Functions::new(cupti, Layer::Driver),
            devices: OnceLock::new(),
            unloads: AtomicU64::new(0),
            sent_messages: Mutex::default(),
        }
    }

    pub fn functions(&self, layer: Layer) -> &Functions {
        match layer {
            Layer::Runtime => &self.runtime_functions,
            _ => &self.driver_functions,
        }
    }

    /// The GPUs by ordinal, announced to the sink the first time. Only for use in a callback, once
    /// the driver is up.
    pub fn devices(&self) -> &[Device] {
        self.devices.get_or_init(|| {
            let devices = self.driver.devices().unwrap_or_else(|error| {
                self.problem(format!("the GPUs could not be described: {error}"));
                Vec::new()
            });
            devices.iter().for_each(|device| self.sink.metadata(Metadata::Device(device.clone())));
            devices
        })
    }

    pub fn device_of(&self, context: Handle) -> Option<u32> {
        // A context made before tracing began had no callback in which to describe the GPUs.
        self.devices();
        self.cupti.identify(context).ok().map(|(device, _)| device)
    }

    pub fn count_unload(&self) {
        self.unloads.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub fn unloads(&self) -> u64 {
        self.unloads.load(Ordering::Relaxed)
    }

    /// Once code has been unloaded, CUPTI up to 13.2 can give its names to the records of later kernels.
    #[inline]
    pub fn names_may_be_stale(&self) -> bool {
        self.unloads() > 0
    }

    /// Records something that has just happened on this thread, and that CUPTI makes no record of.
    pub fn record_now(&self, body: Body) {
        self.sink.records(&[record_of_this_moment(body)]);
    }

    /// As [`Self::record_now`], with the thread's stack if stacks are recorded.
    pub fn record_now_with_stack(&self, body: Body) {
        let stack = self.stacks.get().and_then(|stacks| stacks.current_stack());
        self.sink.records(&[Record { stack, ..record_of_this_moment(body) }]);
    }

    /// Sends a [`Metadata::Warning`], unless it has been sent already.
    #[track_caller]
    pub fn warn(&self, message: String) {
        if self.is_new(&message) {
            self.sink.metadata(Metadata::Warning { message });
        }
    }

    /// Sends a [`Metadata::Problem`], unless it has been sent already.
    #[track_caller]
    pub fn problem(&self, message: String) {
        if self.is_new(&message) {
            self.sink.problem(message);
        }
    }

    #[track_caller]
    fn is_new(&self, message: &str) -> bool {
        let mut sent_messages = host::lock(&self.sent_messages);
        let from_caller = sent_messages.entry(Location::caller()).or_default();
        from_caller.len() < MOST_MESSAGES && from_caller.insert(message.to_owned())
    }
}

fn record_of_this_moment(body: Body) -> Record {
    Record::new(Span::instant(host::now()), host::thread_id(), 0, body)
}
