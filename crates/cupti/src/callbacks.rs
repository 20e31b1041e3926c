//! CUPTI's synchronous callbacks, which run on the program's threads. Driver calls made from inside
//! one do not call back.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use backend::{CallEvent, Phase, Selection};
use record::{Body, ContextChange, Fact, Layer, Record, Span};

use crate::Result;
use crate::abi::callback::*;
use crate::abi::cuda::PER_THREAD_STREAM;
use crate::abi::{self, Handle};
use crate::api::Cupti;
use crate::clock;
use crate::counting::Launch;
use crate::functions::{Functions, LAYERS, callback_domain};
use crate::nodes;
use crate::pauses;
use crate::tracer::Tracer;

/// Why a driver function is watched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Launch,
    LaunchWithConfig,
    GraphLaunch,
    /// A retired way of launching, whose kernels are traced but not counted.
    LegacyLaunch,
    Instantiate,
    UpdateGraph,
    AddKernelNode,
    ResizesScratch,
    BeginCapture,
    EndCapture,
    EndsContext,
    /// `cudaProfilerStart` or `cudaProfilerStop`.
    Region {
        open: bool,
    },
    /// The call that [`pauses::present_id`] makes.
    TellsId,
}

impl Role {
    fn of(name: &str) -> Option<Self> {
        let name = name.strip_suffix("_ptsz").unwrap_or(name);
        Some(match name {
            "cuLaunchKernel" | "cuLaunchCooperativeKernel" => Self::Launch,
            "cuLaunchKernelEx" => Self::LaunchWithConfig,
            "cuGraphLaunch" => Self::GraphLaunch,
            "cuLaunch"
            | "cuLaunchGrid"
            | "cuLaunchGridAsync"
            | "cuLaunchCooperativeKernelMultiDevice" => Self::LegacyLaunch,
            "cuGraphAddKernelNode_v2" => Self::AddKernelNode,
            "cuCtxSetLimit" | "cuGraphUpload" => Self::ResizesScratch,
            "cuProfilerStart" => Self::Region { open: true },
            "cuProfilerStop" => Self::Region { open: false },
            "cuDriverGetVersion" => Self::TellsId,
            "cuStreamEndCapture" => Self::EndCapture,
            _ if name.starts_with("cuGraphInstantiate") => Self::Instantiate,
            _ if name.starts_with("cuGraphExecUpdate") => Self::UpdateGraph,
            _ if name.starts_with("cuStreamBeginCapture") => Self::BeginCapture,
            _ if name.starts_with("cuCtxDestroy")
                || name.starts_with("cuDevicePrimaryCtxRe") && !name.ends_with("Retain") =>
            {
                Self::EndsContext
            }
            _ => return None,
        })
    }
}

pub struct Callbacks {
    /// A `CUpti_SubscriberHandle`, which any thread may use.
    subscriber: usize,
    /// By callback id, each with whether a null stream means the thread's own.
    roles: Vec<Option<(Role, bool)>>,
    announces: AtomicBool,
}

impl Callbacks {
    pub fn subscribe(cupti: &Cupti, driver_functions: &Functions) -> Result<Self> {
        let subscriber = cupti.subscribe(on_callback)?;
        for (domain, id) in [
            (CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED),
            (CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING),
            (CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING),
            (CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR),
        ] {
            // SAFETY: the subscriber is ours.
            unsafe { cupti.cuptiEnableCallback(1, subscriber, domain, id) }?;
        }
        let mut roles = Vec::new();
        for (id, name) in driver_functions.iter() {
            roles.resize(id as usize, None);
            let role = Role::of(name);
            roles.push(role.map(|role| (role, name.ends_with("_ptsz"))));
            if role == Some(Role::TellsId) {
                // SAFETY: the subscriber is ours.
                unsafe {
                    cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id)
                }?;
            }
        }
        Ok(Self { subscriber: subscriber.expose_provenance(), roles, announces: false.into() })
    }

    /// No callback is ever switched off, since a thread that is inside the call would miss its exit.
    pub fn select(&self, tracer: &Tracer, wanted: &Selection) -> Result<()> {
        let subscriber = std::ptr::with_exposed_provenance_mut(self.subscriber);
        // SAFETY: the subscriber is ours.
        let enable =
            |domain, id| unsafe { tracer.cupti.cuptiEnableCallback(1, subscriber, domain, id) };
        for id in nodes::CALLBACKS.into_iter().filter(|_| wanted.graph_nodes) {
            // An older CUPTI refuses the one that it lacks.
            let _ = enable(CUPTI_CB_DOMAIN_RESOURCE, id);
        }
        for (id, role) in (0..).zip(&self.roles) {
            if role.is_some_and(|(role, _)| {
                wanted.gpu_work || wanted.scratch || matches!(role, Role::Region { .. })
            }) {
                enable(CUPTI_CB_DOMAIN_DRIVER_API, id)?;
            }
        }
        self.announces.store(!wanted.announced_calls.is_empty(), Ordering::Relaxed);
        for layer in LAYERS {
            let Some(calls) = wanted.announced_calls.get(&layer) else { continue };
            for (id, _) in tracer.functions(layer).iter().filter(|(_, name)| calls.include(name)) {
                // CUPTI names some retired functions that it will not watch.
                let _ = enable(callback_domain(layer), id);
            }
        }
        Ok(())
    }
}

/// Only at `phase`, so that the exit can come after our own work and the entry before it.
#[inline]
fn announce(tracer: &Tracer, phase: Phase, layer: Layer, id: u32, call: &CUpti_CallbackData) {
    if tracer.callbacks.announces.load(Ordering::Relaxed)
        && (call.callbackSite == CUPTI_API_ENTER) == (phase == Phase::Enter)
        && let Some(function) = tracer.functions(layer).name(id)
    {
        tracer.sink.call(&CallEvent::new(
            phase,
            layer,
            function,
            tracer.correlation.widen(call.correlationId),
        ));
    }
}

unsafe extern "C" fn on_callback(_user: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let is_programs = !clock::is_in_our_code();
    clock::untraced(|| {
        let Some(tracer) = Tracer::running().filter(|_| !data.is_null()) else { return };
        // SAFETY: the domain gives the type of the data, which lives until this returns.
        unsafe {
            match (domain, id) {
                (CUPTI_CB_DOMAIN_DRIVER_API, _) if is_programs => {
                    announce(tracer, Phase::Enter, Layer::Driver, id, &*data.cast());
                    on_driver_call(tracer, id, &*data.cast());
                    announce(tracer, Phase::Exit, Layer::Driver, id, &*data.cast());
                }
                (CUPTI_CB_DOMAIN_DRIVER_API, _) => on_driver_call(tracer, id, &*data.cast()),
                (CUPTI_CB_DOMAIN_RUNTIME_API, _) => {
                    for phase in [Phase::Enter, Phase::Exit] {
                        announce(tracer, phase, Layer::Runtime, id, &*data.cast());
                    }
                }
                (CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) => {
                    tracer.local_memory.module_unloaded()
                }
                (CUPTI_CB_DOMAIN_RESOURCE, _) if nodes::CALLBACKS.contains(&id) => {
                    nodes::on_node(tracer, id, &*data.cast());
                }
                (CUPTI_CB_DOMAIN_RESOURCE, _) => {
                    let context = (*data.cast::<CUpti_ResourceData>()).context;
                    on_context(tracer, context, id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
                }
                (CUPTI_CB_DOMAIN_STATE, _) => {
                    let Notification { result, message } = data.cast::<Notification>().read();
                    let message = abi::string(message);
                    tracer.sink.problem(format!(
                        "CUPTI stopped with error {result}, and later work is missing: {message}"
                    ));
                }
                _ => {}
            }
        }
    });
}

fn on_context(tracer: &Tracer, handle: Handle, created: bool) {
    tracer.devices();
    if !created {
        tracer.counting.context_ends(tracer, handle);
        tracer.local_memory.module_unloaded();
    }
    if let Ok((device, context)) = tracer.cupti.identify(handle) {
        let body = Body::Context(ContextChange { created, device, context });
        tracer.sink.records(&[Record {
            span: Span::instant(host::now()),
            thread: host::thread_id(),
            correlation: 0,
            body,
        }]);
    }
}

/// # Safety
/// `call` must be CUPTI's data for the driver function with callback id `id`.
unsafe fn on_driver_call(tracer: &'static Tracer, id: u32, call: &CUpti_CallbackData) {
    let Some(&Some((role, per_thread))) = tracer.callbacks.roles.get(id as usize) else { return };
    let stream =
        |stream: Handle| if stream.is_null() && per_thread { PER_THREAD_STREAM } else { stream };
    let watch_scratch = || {
        if tracer.watches_scratch.load(Ordering::Relaxed) {
            tracer.scratch.before(tracer, call);
        }
    };
    if role == Role::Instantiate {
        nodes::IS_INSTANTIATING.set(call.callbackSite == CUPTI_API_ENTER);
    }
    if call.callbackSite != CUPTI_API_ENTER {
        // SAFETY: at exit the return value is set, and every driver function returns a `CUresult`.
        let succeeded = unsafe { call.functionReturnValue.as_ref() } == Some(&0);
        // SAFETY: it is asked for only at the end of a call that builds a graph.
        let executable = || unsafe { graph_arguments(role, call) }.0();
        tracer.counting.call_ends(tracer, succeeded, executable);
        return tracer.scratch.after(tracer, call);
    }
    // SAFETY: the role gives the type of the arguments, and the handles are the program's own.
    unsafe {
        match role {
            Role::Launch | Role::LaunchWithConfig => {
                let Some((function, on_stream)) = launch_arguments(role, call) else { return };
                let name = || {
                    if call.symbolName.is_null() { c"" } else { CStr::from_ptr(call.symbolName) }
                };
                let identify =
                    || Some((name().to_string_lossy().into_owned(), device_of(tracer, call)?));
                if tracer.local_memory.learn(tracer.driver, function, identify) != Some(0) {
                    watch_scratch();
                }
                tracer.counting.launch_begins(tracer, || Launch {
                    context: call.context,
                    stream: stream(on_stream),
                    name: name(),
                    correlation: call.correlationId,
                });
            }
            Role::GraphLaunch | Role::LegacyLaunch => {
                watch_scratch();
                let graph = (role == Role::GraphLaunch)
                    .then(|| (*call.functionParams.cast::<cuGraphLaunch_params>()).hGraph);
                tracer.counting.graph_launch_begins(
                    tracer,
                    call.context,
                    graph,
                    call.correlationId,
                );
            }
            Role::AddKernelNode => {
                let arguments = &*call.functionParams.cast::<cuGraphAddKernelNode_v2_params>();
                if let Some(node) = arguments.nodeParams.as_ref() {
                    let function = node.function();
                    let identify =
                        || Some((tracer.driver.function_name(function)?, device_of(tracer, call)?));
                    tracer.local_memory.learn(tracer.driver, function, identify);
                }
            }
            Role::ResizesScratch => watch_scratch(),
            Role::Instantiate | Role::UpdateGraph => {
                watch_scratch();
                let (executable, graph) = graph_arguments(role, call);
                let updated = (role == Role::UpdateGraph).then(executable);
                tracer.counting.graph_build_begins(tracer, call.context, graph, updated);
            }
            Role::BeginCapture => tracer.counting.capture_begins(tracer),
            Role::EndCapture => {
                let arguments = &*call.functionParams.cast::<cuStreamEndCapture_params>();
                tracer.counting.capture_ends(tracer, stream(arguments.hStream));
            }
            Role::EndsContext => tracer.counting.collect_all(tracer),
            Role::TellsId => pauses::EDGE.set(Some(call.correlationId)),
            Role::Region { open } => {
                pauses::EDGE.set(Some(call.correlationId));
                tracer.sink.fact(Fact::Region { open, time: host::now() })
            }
        }
    }
}

/// The function and the stream.
///
/// # Safety
/// `call` must be the data of a launch with this role.
unsafe fn launch_arguments(role: Role, call: &CUpti_CallbackData) -> Option<(Handle, Handle)> {
    // SAFETY: the caller's promise. A cooperative launch begins with the same arguments as a plain one.
    unsafe {
        if role == Role::Launch {
            let arguments = call.functionParams.cast::<cuLaunchKernel_params>().as_ref()?;
            Some((arguments.f, arguments.hStream))
        } else {
            let arguments = call.functionParams.cast::<cuLaunchKernelEx_params>().as_ref()?;
            Some((arguments.f, arguments.config.as_ref()?.hStream))
        }
    }
}

/// The executable graph, which is known once it has been made, and the graph that it is made from.
///
/// # Safety
/// `call` must be the data of a call with this role.
unsafe fn graph_arguments(role: Role, call: &CUpti_CallbackData) -> (impl Fn() -> Handle, Handle) {
    // SAFETY: every form of both calls begins with two pointers, the second of which is the graph.
    let arguments = unsafe { &*call.functionParams.cast::<cuGraphInstantiateWithFlags_params>() };
    let executable = move || match role {
        Role::UpdateGraph => arguments.phGraphExec.cast_mut().cast(),
        // SAFETY: it is null, or the program's place for the result.
        _ => unsafe { arguments.phGraphExec.as_ref() }.copied().unwrap_or_default(),
    };
    (executable, arguments.hGraph)
}

fn device_of(tracer: &Tracer, call: &CUpti_CallbackData) -> Option<u32> {
    // A context made before tracing began had no callback in which to describe the GPUs.
    tracer.devices();
    tracer.cupti.identify(call.context).ok().map(|(device, _)| device)
}
