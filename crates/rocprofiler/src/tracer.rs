//! The one client of the SDK in a process: its services, switching them, and flushing.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use backend::{Backend, Calls, Selection, Sink, StackSource, is_essential};
use foldhash::HashMap;
use host::ForkLocal;
use model::{Device, Domain, Kind, Layer, Library, Metadata, Placement};

use crate::abi::{self, Abi, Fields};
use crate::api::{Api, Callback};
use crate::counter_collection::CounterCollection;
use crate::hip_calls::{self, Streams};
use crate::kernels::Kernels;
use crate::kinds::{APIS, Kinds};
use crate::platform::AMD;
use crate::translate::Translator;
use crate::{
    Error, Result, agents, callbacks, forked_exit, locate, registration, sampling, translate,
};

/// Each of the SDK's buffers takes about 32 times its size in memory. Its discard policy loses records uncounted.
const BUFFER_BYTES: usize = 64 << 10;
const WATERMARK_BYTES: usize = BUFFER_BYTES / 16 * 15;
const FLUSH_TRIES: u32 = 1000;
const EVERY_OPERATION: &[i32] = &[];
/// These offsets are added to ids, so that they differ from another vendor's in the same process.
const ORDINAL_OFFSET: u32 = 100;
pub(crate) const ID_OFFSET: u64 = 1 << 48;
const CONTEXT_OFFSET: u32 = 1 << 30;

pub struct Setup {
    pub sink: &'static dyn Sink,
    /// All that will ever be selected, if that is known. Each service costs something even while stopped.
    pub only: Option<Selection>,
    /// Whether another vendor's GPUs may be traced in this process too.
    pub is_shared: bool,
}

/// What one of the SDK's contexts is for.
#[derive(Clone, Copy)]
enum Part {
    /// Kernels' names, and the program's pauses, which no pause may hide.
    Always,
    Markers,
    Collectives,
    Calls(Layer),
    AnnouncedCalls(Layer),
    /// The entries of HIP's essential calls, at which stacks are read.
    Stacks,
    GpuWork,
    Allocations,
    Scratch,
    Counters,
    Samples,
}

impl Part {
    fn is_buffered(self, abi: Abi) -> bool {
        match self {
            Self::Always
            | Self::Markers
            | Self::AnnouncedCalls(_)
            | Self::Stacks
            | Self::Counters => false,
            // SDK 0.6 loses a few records, uncounted, when threads add to a buffer while it is flushed.
            Self::Calls(_) if abi == Abi::V0_6 => false,
            // Only a callback can safely read the arguments of HIP's calls.
            Self::Calls(Layer::Runtime) => abi != Abi::V1,
            _ => true,
        }
    }

    fn is_wanted(self, selection: &Selection, paused: bool) -> bool {
        match self {
            Self::Always => true,
            Self::Markers => selection.markers,
            Self::AnnouncedCalls(layer) => selection.announced_calls.contains_key(&layer),
            _ if paused => false,
            Self::Calls(layer) => selection.calls.contains_key(&layer),
            Self::Collectives => selection.markers,
            Self::Stacks => selection.stacks.is_some(),
            Self::GpuWork => selection.gpu_work,
            Self::Allocations => selection.traces(Kind::Allocation),
            Self::Scratch => selection.traces(Kind::Scratch),
            Self::Counters => selection.counting.is_some(),
            Self::Samples => selection.sampling.is_some(),
        }
    }
}

#[derive(Default)]
struct Switches {
    /// Each context's purpose, its id, and whether it is started.
    contexts: Vec<(Part, u64, bool)>,
    selection: Selection,
    paused_by_program: bool,
}

pub struct Tracer {
    pub(crate) api: &'static Api,
    pub(crate) version: u32,
    pub(crate) abi: Abi,
    pub(crate) sink: &'static dyn Sink,
    /// The source of stacks, which is set when stacks are first selected.
    pub(crate) stacks: OnceLock<&'static dyn StackSource>,
    pub(crate) buffer_kinds: Kinds,
    pub(crate) callback_kinds: Kinds,
    /// The GPUs, by their agent ids in the SDK.
    pub(crate) gpus: HashMap<u64, Device>,
    pub(crate) first_correlation: u64,
    pub(crate) kernels: Mutex<Kernels>,
    pub(crate) streams: Mutex<Streams>,
    pub(crate) translator: Mutex<Translator>,
    pub(crate) counters: Mutex<CounterCollection>,
    /// A buffer for each context that has records. The SDK silently drops a record that is meant for another context's
    /// buffer.
    buffers: Vec<u64>,
    switches: Mutex<Switches>,
    finished: AtomicBool,
}

static TRACER: ForkLocal<Result<Tracer>> = ForkLocal::new();

impl Tracer {
    /// Sets up the services with nothing selected, or returns what the first call gave. The first call
    /// must come while the SDK initialises its tools.
    pub fn start(setup: impl FnOnce() -> Setup) -> Result<&'static Self> {
        TRACER.get_or_init(|| Self::new(setup())).as_ref().map_err(Clone::clone)
    }

    #[inline]
    pub fn running() -> Option<&'static Self> {
        TRACER.get()?.as_ref().ok()
    }

    fn new(Setup { sink, only, is_shared }: Setup) -> Result<Self> {
        let loaded = locate::load(None)?;
        let version = registration::version()?;
        let api = &loaded.api;
        let mut gpus = agents::gpus(api)?;
        gpus.iter_mut().filter(|_| is_shared).for_each(|(_, gpu)| gpu.ordinal += ORDINAL_OFFSET);
        let mut tracer = Self {
            api,
            version,
            abi: Abi::of(version)?,
            sink,
            stacks: OnceLock::new(),
            buffer_kinds: Kinds::of_buffers(api)?,
            callback_kinds: Kinds::of_callbacks(api)?,
            gpus: gpus.iter().cloned().collect(),
            first_correlation: if is_shared { ID_OFFSET } else { 0 },
            kernels: Mutex::default(),
            streams: Mutex::default(),
            translator: Mutex::default(),
            counters: Mutex::default(),
            buffers: Vec::new(),
            switches: Mutex::default(),
            finished: false.into(),
        };
        let layers = Layer::ALL
            .into_iter()
            .flat_map(|layer| [Part::Calls(layer), Part::AnnouncedCalls(layer)]);
        let parts = [
            Part::Always,
            Part::Markers,
            Part::Collectives,
            Part::Stacks,
            Part::GpuWork,
            Part::Allocations,
            Part::Scratch,
            Part::Counters,
            Part::Samples,
        ];
        // A client that has not chosen yet gets every part that the public API can ask for later. Stacks and samples
        // are not among them.
        let is_needed = |part: &Part| match &only {
            Some(only) => part.is_wanted(only, false),
            None => !matches!(part, Part::Stacks | Part::Samples),
        };
        for part in parts.into_iter().chain(layers).filter(is_needed) {
            tracer.add(part, only.as_ref())?;
        }
        let optional =
            [("MEMORY_ALLOCATION", Domain::Allocation), ("RCCL_API", Domain::Collective)];
        let missing =
            optional.into_iter().filter(|(name, _)| tracer.buffer_kinds.named(name).is_none());
        sink.metadata(Metadata::Library(Library {
            name: AMD.library.into(),
            version: abi::dotted(version),
            path: loaded.path.to_string_lossy().into_owned(),
            driver_version: String::new(),
            lacks: missing.map(|(_, domain)| domain).chain([Domain::Context]).collect(),
        }));
        for (_, gpu) in gpus {
            sink.metadata(Metadata::DefaultStream {
                context: CONTEXT_OFFSET + gpu.ordinal,
                stream: hip_calls::DEFAULT_STREAM,
            });
            sink.metadata(Metadata::Device(gpu));
        }
        Ok(tracer)
    }

    fn add(&mut self, part: Part, only: Option<&Selection>) -> Result<()> {
        let api = self.api;
        let mut context = 0;
        let mut buffer = 0;
        // SAFETY: the ids are zero, as the SDK demands, and the callback has the header's signature.
        unsafe {
            api.create_context(&mut context)?;
            if part.is_buffered(self.abi) {
                api.create_buffer(
                    context,
                    BUFFER_BYTES,
                    WATERMARK_BYTES,
                    abi::POLICY_LOSSLESS,
                    translate::on_buffer,
                    null_mut(),
                    &mut buffer,
                )?;
                self.buffers.push(buffer);
            }
        }
        // A kind that this release lacks is left out.
        let buffered = |name, calls: &Calls| {
            let Some((number, kind)) = self.buffer_kinds.named(name) else { return Ok(()) };
            let Some(chosen) = kind.operations_among(calls) else { return Ok(()) };
            let (operations, count) = list_of(&chosen);
            // SAFETY: the list has that many items.
            unsafe {
                api.configure_buffer_tracing_service(context, number, operations, count, buffer)
            }
        };
        let called = |name: &str, operations: &[i32]| {
            let (number, _) = self
                .callback_kinds
                .named(name)
                .ok_or_else(|| Error::Lacks(format!("callback {name}")))?;
            self.configure_callback(context, number, operations, callbacks::for_abi(self.abi))
        };
        let kind_of = |layer| APIS.iter().find(|api| api.0 == layer).map_or("", |api| api.1);
        match part {
            Part::Always => called("CODE_OBJECT", &[abi::SYMBOL_REGISTER])
                .and(called("MARKER_CONTROL_API", EVERY_OPERATION)),
            Part::Markers => called("MARKER_CORE_API", EVERY_OPERATION)
                .and(called("MARKER_NAME_API", EVERY_OPERATION)),
            Part::Collectives => buffered("RCCL_API", &Calls::All),
            Part::Calls(layer) => {
                let calls = only.and_then(|only| only.calls.get(&layer)).unwrap_or(&Calls::All);
                if part.is_buffered(self.abi) {
                    buffered(kind_of(layer), calls)
                } else {
                    let callback = match (self.abi, calls) {
                        // Formatting arguments is slow, so it is left out where only some calls were asked for.
                        (Abi::V1, Calls::All) if only.is_some() => {
                            callbacks::record_hip_call::<true> as _
                        }
                        (Abi::V1, _) => callbacks::record_hip_call::<false> as _,
                        _ => callbacks::record_call as _,
                    };
                    self.call_back(context, kind_of(layer), calls, callback)
                }
            }
            Part::AnnouncedCalls(layer) => called(kind_of(layer), EVERY_OPERATION),
            Part::Stacks => {
                self.call_back_at_essential_calls(context, callbacks::for_stacks(self.abi))
            }
            Part::GpuWork => (buffered("KERNEL_DISPATCH", &Calls::All)
                .and(buffered("MEMORY_COPY", &Calls::All)))
            .and(called("KERNEL_DISPATCH", &[abi::DISPATCH_ENQUEUE]))
            .and(self.follow_streams(context)),
            Part::Allocations => buffered("MEMORY_ALLOCATION", &Calls::All),
            Part::Scratch => buffered("SCRATCH_MEMORY", &Calls::All),
            Part::Counters => CounterCollection::configure(api, self.abi, context),
            Part::Samples => {
                let choice = only.and_then(|only| only.sampling.as_ref());
                choice.iter().for_each(|choice| sampling::configure(self, choice, context, buffer));
                Ok(())
            }
        }?;
        host::lock(&self.switches).contexts.push((part, context, false));
        Ok(())
    }

    /// `callback` must be one for this release of the SDK.
    fn call_back(
        &self,
        context: u64,
        kind_name: &str,
        calls: &Calls,
        callback: Callback,
    ) -> Result<()> {
        let Some((number, kind)) = self.callback_kinds.named(kind_name) else { return Ok(()) };
        let Some(chosen) = kind.operations_among(calls) else { return Ok(()) };
        self.configure_callback(context, number, &chosen, callback)
    }

    /// `callback` must be one for this release of the SDK.
    fn configure_callback(
        &self,
        context: u64,
        kind: u32,
        operations: &[i32],
        callback: Callback,
    ) -> Result<()> {
        let (operations, count) = list_of(operations);
        // SAFETY: the list has that many items, and the callback is for this release.
        unsafe {
            self.api.configure_callback_tracing_service(
                context,
                kind,
                operations,
                count,
                callback,
                null_mut(),
            )
        }
    }

    fn call_back_at_essential_calls(&self, context: u64, callback: Callback) -> Result<()> {
        self.call_back(context, "HIP_RUNTIME_API", &Calls::Chosen(Arc::new(is_essential)), callback)
    }

    /// Has the records of this context's kernels and copies carry their streams, if the release allows it.
    fn follow_streams(&self, context: u64) -> Result<()> {
        if self.abi != Abi::V1 {
            return Ok(());
        }
        self.call_back_at_essential_calls(context, hip_calls::track_stream as _)?;
        let kinds = abi::EXTERNAL_ID_KINDS;
        // SAFETY: the list has that many items, and the callback has the header's signature.
        unsafe {
            self.api.configure_external_correlation_id_request_service(
                context,
                kinds.as_ptr(),
                kinds.len(),
                hip_calls::give_stream,
                null_mut(),
            )
        }
    }

    fn switch(&self, change: impl FnOnce(&mut Switches)) -> Result<()> {
        let switches = &mut *host::lock(&self.switches);
        change(switches);
        let paused = switches.selection.paused || switches.paused_by_program;
        for (part, context, is_on) in switches.contexts.iter_mut().filter(|_| !self.is_finished()) {
            let on = part.is_wanted(&switches.selection, paused);
            if on != *is_on {
                // SAFETY: the context is ours.
                unsafe {
                    if on {
                        self.api.start_context(*context)
                    } else {
                        self.api.stop_context(*context)
                    }
                }?;
                *is_on = on;
                if matches!(part, Part::Counters) {
                    forked_exit::guard();
                }
            }
        }
        Ok(())
    }

    fn flush_buffer(&self, buffer: u64) {
        // Some releases refuse while a flush of their own is under way, which takes only half of the buffer.
        for _ in (0..FLUSH_TRIES).take_while(|_| !self.is_finished()) {
            // SAFETY: the buffer is ours, and no lock that its callback takes is held.
            if !unsafe { self.api.flush_buffer(buffer) }
                .is_err_and(|error| error.is_status("BUFFER_BUSY"))
            {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// Handles the program's calls of `roctxProfilerPause` and `roctxProfilerResume`.
    pub(crate) fn pause(&self, paused: bool) {
        if !self.sink.is_region_edge(!paused) {
            return;
        }
        if let Err(error) = self.switch(|switches| switches.paused_by_program = paused) {
            self.sink.problem(format!("cannot pause or resume tracing: {error}"));
        }
        self.sink.metadata(Metadata::Region { open: !paused, time: host::now() });
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.finished.load(Ordering::Acquire)
    }

    /// Our correlation id for the SDK's id in a buffer's record. An id of 0 means none, so it stays 0.
    pub(crate) fn correlation_in_buffer(&self, sdk_id: u64) -> u64 {
        if sdk_id == 0 { 0 } else { self.first_correlation + sdk_id }
    }

    /// The stream in the record of a kernel or a copy. See [`Self::follow_streams`].
    pub(crate) fn stream_of(&self, record: Fields) -> Option<u32> {
        record.u32(abi::EXTERNAL_ID).filter(|_| self.abi == Abi::V1)
    }

    /// Where the stream is not known, each queue stands for one. Queue 0 is for work that is on none.
    pub(crate) fn placement(
        &self,
        agent: u64,
        queue: u64,
        stream: Option<u32>,
    ) -> Option<Placement> {
        let device = self.gpus.get(&agent)?.ordinal;
        let queue = queue as u32;
        Some(Placement {
            device,
            context: CONTEXT_OFFSET + device,
            stream: stream.unwrap_or(queue),
            queue,
            graph: None,
        })
    }
}

/// A list of operations as the SDK takes it, in which none at all means every one.
fn list_of(operations: &[i32]) -> (*const i32, usize) {
    if operations.is_empty() {
        (std::ptr::null(), 0)
    } else {
        (operations.as_ptr(), operations.len())
    }
}

impl Backend for Tracer {
    fn select(
        &self,
        wanted: &Selection,
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>> {
        host::lock(&self.counters).chooser = wanted.counting;
        if let Some(stacks) = wanted.stacks {
            self.stacks.get_or_init(|| stacks);
        }
        Ok(self.switch(|switches| switches.selection = wanted.clone())?)
    }

    fn flush(&self) -> bool {
        self.buffers.iter().for_each(|&buffer| self.flush_buffer(buffer));
        host::lock(&self.kernels).is_idle() && host::lock(&self.counters).is_idle()
    }

    fn note_issued_work(&self) {
        host::lock(&self.kernels).note_running();
    }

    fn has_delivered_noted_work(&self) -> bool {
        host::lock(&self.kernels).have_noted_ones_ended()
    }

    fn force_flush(&self) {
        self.flush();
        let unfinished = host::lock(&self.kernels).give_up();
        self.sink.records(&unfinished);
        host::lock(&self.counters).give_up(self);
    }

    fn finish(&self) {
        self.force_flush();
        self.finished.store(true, Ordering::Release);
    }
}
