//! CUPTI's activity records as ours, corrected by what the callbacks saw.

use std::ffi::CStr;
use std::mem::offset_of;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use model::{Body, Call, CopyBatch, Layer, Metadata, Record, Span};

use super::bodies;
use super::buffers::RecordReader;
use super::call_log::CallLog;
use super::faults::Faults;
use super::launches::AwaitedLaunches;
use super::pools::Pools;
use super::replays::{Replays, SerialRun};
use super::symbols::{LocalMemory, Symbols};
use crate::abi::Plain;
use crate::abi::activity::*;
use crate::client::Client;
use crate::clock;
use crate::graphs::{Graphs, NodeState};
use crate::pauses::Pauses;

pub struct Translator {
    client: &'static Client,
    graphs: &'static Graphs,
    pub launches: AwaitedLaunches,
    pub call_log: CallLog,
    pub local_memory: LocalMemory,
    pub replays: Replays,
    /// The stretches in which no context wants GPU work, though one may want calls.
    pub work_pauses: Pauses,
    faults: Faults,
    /// Its lock also keeps two buffers from being translated at once.
    announced: Mutex<Announced>,
}

/// What the sink has been told, so that each entry of metadata is sent once.
#[derive(Default)]
struct Announced {
    symbols: Symbols,
    pools: Pools,
}

/// The translation of one buffer.
struct Batch<'a> {
    translator: &'a Translator,
    announced: &'a mut Announced,
    /// The true names of kernels whose records may have stale ones, by correlation id.
    launched_names: HashMap<u64, Arc<CStr>>,
    records: Vec<Record>,
}

impl Translator {
    pub fn new(client: &'static Client, graphs: &'static Graphs) -> Self {
        Self {
            client,
            graphs,
            launches: AwaitedLaunches::default(),
            call_log: CallLog::default(),
            local_memory: LocalMemory::default(),
            replays: Replays::default(),
            work_pauses: Pauses::default(),
            faults: Faults::default(),
            announced: Mutex::default(),
        }
    }

    /// Sends the records that were held back in the hope of learning more about them.
    pub fn send_held_records(&self) {
        self.send(Vec::new(), true);
    }

    pub fn send_logged_calls(&self) {
        let calls = self.call_log.take_calls();
        if calls.is_empty() {
            return;
        }
        let records = calls.iter().filter_map(|(layer, api)| self.call_record(*layer, api));
        self.send(records.collect(), false);
    }

    /// `None` for a call of our own, or of a function that nobody has asked for.
    #[inline]
    fn call_record(&self, layer: Layer, api: &CUpti_ActivityAPI) -> Option<Record> {
        let client = self.client;
        if layer == Layer::Driver && clock::is_untraced(api.start, api.end) {
            return None;
        }
        self.faults.notice(api.returnValue, client.sink);
        let function = client.functions(layer).id(api.cbid, client.sink)?;
        let span = Span::checked(api.start, api.end);
        let correlation = client.correlation.widen(api.correlationId);
        let body = Body::Call(Call { layer, function, status: api.returnValue });
        let stack = client.stacks.get().and_then(|stacks| stacks.stack_of_call(correlation));
        Some(Record { stack, ..Record::new(span, api.threadId, correlation, body) })
    }

    fn send(&self, mut records: Vec<Record>, is_last: bool) {
        self.graphs.correlate_conditional_work(&mut records, is_last);
        self.work_pauses.drop_paused(&mut records, |record| record.body.placement().is_some());
        self.client.pauses.drop_paused(&mut records, |_| true);
        self.client.sink.records(&records);
    }
}

impl RecordReader for Translator {
    unsafe fn read(&self, activities: &[*const u32]) {
        let mut announced = host::lock(&self.announced);
        // SAFETY: the caller's promise.
        let launches = activities.iter().filter_map(|&activity| unsafe { launch_of(activity) });
        let launched_names =
            self.launches.arrived(launches.map(|id| self.client.correlation.widen(id)));
        let records = Vec::with_capacity(activities.len());
        let mut batch =
            Batch { translator: self, announced: &mut announced, launched_names, records };
        for &activity in activities {
            // SAFETY: the caller's promise.
            unsafe { batch.add(activity) };
        }
        let records = batch.records;
        drop(announced);
        self.send(records, false);
    }
}

/// The correlation id of a record that shows that a launch was traced.
///
/// # Safety
/// As for [`Batch::add`].
#[inline]
unsafe fn launch_of(activity: *const u32) -> Option<u32> {
    // SAFETY: the kind gives the layout, and every release has these fields.
    unsafe {
        match *activity {
            CUPTI_ACTIVITY_KIND_KERNEL | CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                Some((*activity.cast::<CUpti_ActivityKernel9>()).correlationId)
            }
            CUPTI_ACTIVITY_KIND_GRAPH_TRACE => {
                Some(activity.byte_add(offset_of!(CUpti_ActivityGraphTrace2, correlationId)).read())
            }
            _ => None,
        }
    }
}

/// Copies a record. Unless `is_whole` is set, it is of an older release and ends at `older_length`, and the
/// later fields read 0.
///
/// # Safety
/// `activity` must lead to that much of a `T`.
unsafe fn copy_record<T: Plain>(activity: *const u32, is_whole: bool, older_length: usize) -> T {
    let mut record = T::zeroed();
    let length = if is_whole { T::END_OF_FIELDS } else { older_length };
    // SAFETY: the caller's promise, and any bytes are a valid `T`.
    unsafe {
        std::ptr::copy_nonoverlapping(activity.cast::<u8>(), (&raw mut record).cast(), length)
    };
    record
}

impl Batch<'_> {
    /// # Safety
    /// `activity` must be a record in a buffer that CUPTI has completed.
    #[inline]
    unsafe fn add(&mut self, activity: *const u32) {
        let Translator { client, graphs, .. } = self.translator;
        // SAFETY: a record begins with its kind, which gives its layout, and is aligned to 8 bytes.
        unsafe {
            match *activity {
                CUPTI_ACTIVITY_KIND_RUNTIME => self.add_call(Layer::Runtime, &*activity.cast()),
                CUPTI_ACTIVITY_KIND_DRIVER => self.add_call(Layer::Driver, &*activity.cast()),
                CUPTI_ACTIVITY_KIND_KERNEL | CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    self.add_kernel(&*activity.cast())
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    let older_length = offset_of!(CUpti_ActivityMemcpy6, copyCount);
                    let copy: CUpti_ActivityMemcpy6 =
                        copy_record(activity, client.version.counts_batched_copies(), older_length);
                    self.push(copy.start, copy.end, copy.correlationId, bodies::local_copy(&copy));
                    if copy.copyCount > 1 {
                        let batch = Body::CopyBatch(CopyBatch { copies: copy.copyCount });
                        self.push(copy.start, copy.end, copy.correlationId, batch);
                    }
                }
                CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    let copy = &*activity.cast::<CUpti_ActivityMemcpyPtoP4>();
                    self.push(copy.start, copy.end, copy.correlationId, bodies::peer_copy(copy));
                }
                CUPTI_ACTIVITY_KIND_MEMSET => {
                    let set = &*activity.cast::<CUpti_ActivityMemset4>();
                    self.push(set.start, set.end, set.correlationId, bodies::memset(set));
                }
                CUPTI_ACTIVITY_KIND_GRAPH_TRACE => {
                    let older_length = offset_of!(CUpti_ActivityGraphTrace2, endDeviceId);
                    let run: CUpti_ActivityGraphTrace2 =
                        copy_record(activity, client.version.locates_graph_ends(), older_length);
                    match bodies::whole_graph(&run) {
                        Some(body) => self.push(run.start, run.end, run.correlationId, body),
                        None => client.problem(
                            "a graph that begins on the host is left out, since CUPTI does not say which GPU it \
                             used. `--cuda-graph-trace node` shows its work"
                                .into(),
                        ),
                    }
                }
                CUPTI_ACTIVITY_KIND_MEMORY2 => {
                    let change = &*activity.cast::<CUpti_ActivityMemory4>();
                    self.announced.pools.allocated(change, client.sink);
                    if let Some(allocation) =
                        bodies::allocation(change).filter(|it| !graphs.owns(it))
                    {
                        let time = change.timestamp;
                        self.push(time, time, change.correlationId, Body::Allocation(allocation));
                    }
                }
                CUPTI_ACTIVITY_KIND_MEMORY_POOL => {
                    self.announced.pools.changed(&*activity.cast(), client.sink)
                }
                CUPTI_ACTIVITY_KIND_CONTEXT => {
                    let context = &*activity.cast::<CUpti_ActivityContext3>();
                    client.sink.metadata(Metadata::DefaultStream {
                        context: context.contextId,
                        stream: context.nullStreamId.into(),
                    });
                }
                _ => {}
            }
        }
    }

    /// Adds a record that names no thread.
    #[inline]
    fn push(&mut self, start: u64, end: u64, correlation: u32, body: Body) {
        let correlation = self.translator.client.correlation.widen(correlation);
        self.records.push(Record::new(Span::checked(start, end), 0, correlation, body));
    }

    #[inline]
    fn add_call(&mut self, layer: Layer, api: &CUpti_ActivityAPI) {
        self.records.extend(self.translator.call_record(layer, api));
    }

    /// # Safety
    /// The kernel's name must be null or a terminated string.
    #[inline]
    unsafe fn add_kernel(&mut self, kernel: &CUpti_ActivityKernel9) {
        let Translator { client, graphs, replays, work_pauses, local_memory, .. } = self.translator;
        let correlation = client.correlation.widen(kernel.correlationId);
        let name = if kernel.name.is_null() { c"".as_ptr() } else { kernel.name };
        // SAFETY: the caller's promise.
        let recorded_name = unsafe { CStr::from_ptr(name) };
        let node = kernel.graphNodeId;
        let run = SerialRun { correlation, node, order: kernel.gridId as u64, name: recorded_name };
        if kernel.kind == CUPTI_ACTIVITY_KIND_KERNEL && !replays.note_run(&run) {
            return;
        }
        // A pause is checked here too, since a symbol is announced only once and a stopped context would miss it.
        if !work_pauses.keeps(correlation) {
            return;
        }
        let state = match kernel.graphId {
            0 => NodeState { name: self.launched_names.remove(&correlation), is_disabled: false },
            graph => graphs.kernel_node(graph, node, bodies::shape(kernel), correlation),
        };
        if !state.is_disabled {
            let name = state.name.as_deref().unwrap_or(recorded_name);
            let symbol = self.announced.symbols.id(name, kernel, local_memory, client.sink);
            self.push(
                kernel.start,
                kernel.end,
                kernel.correlationId,
                bodies::dispatch(kernel, symbol),
            );
        }
    }
}
