//! The process's one subscription to CUPTI's callbacks, shared among [`Service`]s.
//!
//! Callbacks run on the program's threads. Some driver calls made from inside one call back in turn.

mod calls;
mod resources;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use backend::{CallEvent, Calls, Phase, Selection, is_essential};
use calls::WatchedFunction;
pub use calls::{Action, DriverCall};
use host::ForkLocal;
use model::{Kind, Layer};
pub use resources::ResourceChange;

use crate::abi::{self, callback::*};
use crate::client::Client;
use crate::clock;
use crate::error::Result;
use crate::functions::{LAYERS, callback_domain};
use crate::tracing::Tracing;

/// One use of the callbacks, such as tracing or counter collection.
///
/// Callbacks are switched on while other threads are inside CUDA, so a call can end that never began.
pub trait Service: Sync {
    fn call_begins(&self, _call: &DriverCall) {}
    fn call_ends(&self, _call: &DriverCall, _succeeded: bool) {}
    fn resource_changes(&self, _change: &ResourceChange) {}
}

/// Every driver has these functions, and counters, regions and pauses rest on their callbacks.
const REQUIRED_FUNCTIONS: [&str; 5] =
    ["cuLaunchKernel", "cuGraphLaunch", "cuProfilerStart", "cuProfilerStop", "cuDriverGetVersion"];

pub struct Subscriber {
    client: &'static Client,
    /// A `CUpti_SubscriberHandle`, which any thread may use.
    handle: usize,
    /// The services see a call's entry in this order, and its exit in the reverse.
    services: Vec<&'static dyn Service>,
    /// Tracing alone is told of every call that has a callback, and not only of the watched ones.
    tracing: &'static Tracing,
    /// The driver functions that services watch, by callback id.
    watched: Vec<Option<WatchedFunction>>,
    /// For each of [`LAYERS`], by callback id, whether a call's stack is recorded.
    takes_stack: [Vec<bool>; 2],
    announces_calls: AtomicBool,
    has_stack_callbacks: AtomicBool,
}

static SUBSCRIBER: ForkLocal<Subscriber> = ForkLocal::new();

impl Subscriber {
    /// Fails if another tool has subscribed.
    pub fn start(
        client: &'static Client,
        services: Vec<&'static dyn Service>,
        tracing: &'static Tracing,
    ) -> Result<&'static Self> {
        let handle = client.cupti.subscribe(on_callback)?.expose_provenance();
        let mut watched = Vec::new();
        for (id, name) in client.functions(Layer::Driver).iter() {
            watched.resize(id as usize, None);
            watched.push(WatchedFunction::named(name));
        }
        let subscriber = SUBSCRIBER.get_or_init(|| Self {
            client,
            handle,
            services,
            tracing,
            watched,
            takes_stack: LAYERS.map(|layer| functions_that_take_stacks(client, layer)),
            announces_calls: AtomicBool::new(false),
            has_stack_callbacks: AtomicBool::new(false),
        });
        subscriber.enable(CUPTI_CB_DOMAIN_RESOURCE, resources::LIFETIME_CALLBACKS);
        subscriber.enable(
            CUPTI_CB_DOMAIN_STATE,
            [CUPTI_CBID_STATE_FATAL_ERROR, CUPTI_CBID_STATE_ERROR, CUPTI_CBID_STATE_WARNING],
        );
        subscriber.watch(WatchedFunction::marks_pauses);
        Ok(subscriber)
    }

    /// Switches on the callbacks that a selection needs. None is ever switched off: a thread that is inside the call
    /// would miss its exit, and CUPTI would then lose that thread's later calls and kernels.
    pub fn select(&self, wanted: &Selection) {
        // Until tracing first comes on, only what builds graphs is watched. That costs a launch nothing.
        let may_be_off = self.tracing.may_be_off(wanted);
        if wanted.gpu_work || wanted.traces(Kind::Scratch) {
            self.enable(CUPTI_CB_DOMAIN_RESOURCE, resources::WORK_CALLBACKS);
            self.watch(|function| !(function.waits_for_gpu() || may_be_off && function.launches()));
        }
        if wanted.counting.is_some() {
            self.watch(WatchedFunction::waits_for_gpu);
        }
        if wanted.traces(Kind::NewNode) {
            self.enable(CUPTI_CB_DOMAIN_RESOURCE, [CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED]);
        }
        if let Some(stacks) = wanted.stacks {
            self.client.stacks.get_or_init(|| stacks);
        }
        if may_be_off {
            return;
        }
        if wanted.stacks.is_some() && !self.has_stack_callbacks.swap(true, Ordering::Relaxed) {
            for (layer, takes_stack) in LAYERS.into_iter().zip(&self.takes_stack) {
                let ids = (0..).zip(takes_stack).filter(|(_, takes)| **takes).map(|(id, _)| id);
                self.enable(callback_domain(layer), ids);
            }
        }
        self.announces_calls.store(!wanted.announced_calls.is_empty(), Ordering::Relaxed);
        self.call_back_for(&wanted.announced_calls);
        if self.tracing.uses_call_log(wanted) {
            self.call_back_for(&wanted.calls);
        }
    }

    fn call_back_for(&self, wanted: &BTreeMap<Layer, Calls>) {
        for layer in LAYERS {
            let Some(calls) = wanted.get(&layer) else { continue };
            let functions = self.client.functions(layer).iter();
            let ids = functions.filter(|(_, name)| calls.include(name)).map(|(id, _)| id);
            self.enable(callback_domain(layer), ids);
        }
    }

    fn watch(&self, is_wanted: impl Fn(WatchedFunction) -> bool) {
        for (id, name) in self.client.functions(Layer::Driver).iter() {
            if self.watched[id as usize].is_some_and(&is_wanted)
                && let Err(error) = self.enable_one(CUPTI_CB_DOMAIN_DRIVER_API, id)
                && REQUIRED_FUNCTIONS.contains(&name)
            {
                self.client.problem(format!(
                    "CUPTI does not report the program's launches or its profiler calls, so counters, regions and \
                     pauses may be missing: {error}"
                ));
            }
        }
    }

    /// Refusals are ignored, since every release makes some. An older CUPTI lacks callbacks, and a newer one
    /// names functions that the driver does not have, so that no program can call them.
    fn enable(&self, domain: u32, ids: impl IntoIterator<Item = u32>) {
        ids.into_iter().for_each(|id| drop(self.enable_one(domain, id)));
    }

    fn enable_one(&self, domain: u32, id: u32) -> Result<()> {
        let handle = std::ptr::with_exposed_provenance_mut(self.handle);
        // SAFETY: the subscriber is ours.
        unsafe { self.client.cupti.cuptiEnableCallback(1, handle, domain, id) }
    }

    /// # Safety
    /// `data` must be CUPTI's data for the function with callback id `id` in `layer`.
    #[inline]
    unsafe fn on_call(
        &self,
        layer: Layer,
        id: u32,
        data: &CUpti_CallbackData,
        made_by_program: bool,
    ) {
        let correlation = self.client.correlation.widen(data.correlationId);
        if made_by_program {
            // SAFETY: the caller's promise.
            unsafe { self.tracing.log_call(layer, id, data) };
        }
        let announce = |phase| {
            if made_by_program
                && self.announces_calls.load(Ordering::Relaxed)
                && let Some(function) = self.client.functions(layer).name(id)
            {
                self.client.sink.call(&CallEvent::new(phase, layer, function, correlation));
            }
        };
        let function = self.watched.get(id as usize).copied().flatten();
        let function = function.filter(|_| layer == Layer::Driver);
        // Our own waits are watched where they are made, under the name of the launch that they hold up.
        let function = function.filter(|function| made_by_program || !function.waits_for_gpu());
        // SAFETY: the caller's promise.
        let call = function.and_then(|function| unsafe { function.read(data, correlation) });
        if data.callbackSite == CUPTI_API_ENTER {
            if let Some(stacks) = self.client.stacks.get()
                && made_by_program
                && self.takes_stack[usize::from(layer == Layer::Driver)].get(id as usize)
                    == Some(&true)
            {
                stacks.note_call(correlation);
            }
            announce(Phase::Enter);
            if let Some(call) = call {
                self.services.iter().for_each(|service| service.call_begins(&call));
            }
        } else {
            if let Some(call) = call {
                // SAFETY: at exit the return value is set, and every driver function returns a `CUresult`.
                let succeeded = unsafe { data.functionReturnValue.as_ref() } == Some(&0);
                self.services.iter().rev().for_each(|service| service.call_ends(&call, succeeded));
            }
            announce(Phase::Exit);
        }
    }

    fn on_resource(&self, change: &ResourceChange) {
        if matches!(change, ResourceChange::ModuleUnloading | ResourceChange::ContextEnding(_)) {
            self.client.count_unload();
        }
        self.services.iter().for_each(|service| service.resource_changes(change));
    }

    fn on_notification(&self, severity: u32, code: u32, message: &str) {
        match severity {
            CUPTI_CBID_STATE_FATAL_ERROR => self.client.problem(format!(
                "CUPTI stopped with error {code}, and later work is missing: {message}"
            )),
            CUPTI_CBID_STATE_ERROR => self.client.problem(format!(
                "CUPTI went on after error {code}, and records may be missing: {message}"
            )),
            _ => self.client.warn(format!("CUPTI warns: {message}")),
        }
    }
}

/// Whether each function's calls get a stack, by callback id.
///
/// The runtime's kernel launches are left out. Each makes a driver call under the same correlation id, whose callback
/// is on already, and a second callback would cost as much as the stack.
fn functions_that_take_stacks(client: &Client, layer: Layer) -> Vec<bool> {
    let mut takes_stack = Vec::new();
    for (id, name) in client.functions(layer).iter() {
        let is_runtime_launch = layer == Layer::Runtime && name.starts_with("cudaLaunchKernel");
        takes_stack.resize(id as usize, false);
        takes_stack.push(is_essential(name) && !is_runtime_launch);
    }
    takes_stack
}

unsafe extern "C" fn on_callback(_user: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let made_by_program = !clock::is_in_our_code();
    clock::untraced(|| {
        let Some(subscriber) = SUBSCRIBER.get().filter(|_| !data.is_null()) else { return };
        // SAFETY: the domain gives the type of the data, which lives until this returns.
        unsafe {
            match domain {
                CUPTI_CB_DOMAIN_DRIVER_API => {
                    subscriber.on_call(Layer::Driver, id, &*data.cast(), made_by_program)
                }
                CUPTI_CB_DOMAIN_RUNTIME_API => {
                    subscriber.on_call(Layer::Runtime, id, &*data.cast(), true)
                }
                CUPTI_CB_DOMAIN_RESOURCE => {
                    if let Some(change) =
                        ResourceChange::read(subscriber.client.cupti, id, &*data.cast())
                    {
                        subscriber.on_resource(&change);
                    }
                }
                CUPTI_CB_DOMAIN_STATE => {
                    let Notification { result, message } = data.cast::<Notification>().read();
                    subscriber.on_notification(id, result, &abi::string(message));
                }
                _ => {}
            }
        }
    });
}
