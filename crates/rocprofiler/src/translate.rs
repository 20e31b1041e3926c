//! Translating the SDK's buffer records into the model's records.

use foldhash::HashMap;
use model::{
    Allocation, Body, Call, Function, LossCause, Marker, MarkerAction, MarkerEvent, Memory,
    MemoryCopy, MemoryKind, MemoryOperation, Metadata, Record, Scratch, Span,
};

use crate::abi::{self, Common, Fields, Header, Pointer, dispatch_info};
use crate::api::items;
use crate::kinds::Kind;
use crate::{Tracer, callbacks, sampling};

#[derive(Default)]
pub struct Translator {
    /// Our id for each function, by its kind and operation.
    functions: HashMap<(u32, i32), u32>,
    /// The live allocations, by address. The record of a free says neither where the memory was nor its size.
    allocations: HashMap<u64, (Memory, u64)>,
    /// The last count of dropped records for each buffer. The SDK's count runs on from batch to batch.
    dropped: HashMap<u64, u64>,
}

/// # Safety
/// The arguments must be the SDK's.
pub unsafe extern "C" fn on_buffer(
    _context: u64,
    buffer: u64,
    headers: *const *const Header,
    count: usize,
    _data: Pointer,
    dropped: u64,
) {
    host::contain_panic((), || {
        let Some(tracer) = Tracer::running().filter(|tracer| !tracer.is_finished()) else { return };
        let mut translator = host::lock(&tracer.translator);
        let mut records = Vec::new();
        let mut collectives = Vec::new();
        let mut unreadable = 0;
        let mut has_samples = false;
        // SAFETY: there are that many headers, and each payload begins with its size.
        for header in unsafe { items(headers, count).iter().filter_map(|header| header.as_ref()) } {
            // SAFETY: as above.
            let fields = unsafe { Fields::sized(header.payload) };
            let is_tracing = header.category == abi::CATEGORY_TRACING;
            let kind = tracer.buffer_kinds.get(header.kind).filter(|_| is_tracing);
            if let Some(kind) = kind.filter(|kind| kind.name == "RCCL_API") {
                match collective_markers(tracer, kind, fields) {
                    Some(markers) => collectives.extend(markers),
                    None => unreadable += 1,
                }
            } else if is_tracing {
                unreadable +=
                    u64::from(translator.add(tracer, header.kind, fields, &mut records).is_none());
            } else if header.category == abi::CATEGORY_PC_SAMPLING {
                has_samples = true;
                match sampling::read(tracer, header.kind, fields) {
                    Some(sample) => records.push(sample),
                    None => unreadable += u64::from(header.kind != sampling::INVALID_SAMPLE),
                }
            }
        }
        let dropped =
            dropped.saturating_sub(translator.dropped.insert(buffer, dropped).unwrap_or(0));
        // A client's callback may call HIP, and tracing that call takes this lock.
        drop(translator);
        collectives.iter().for_each(|marker| tracer.sink.marker(marker));
        tracer.sink.records(&records);
        // Samples have a buffer of their own.
        let drop_cause =
            if has_samples { LossCause::SamplesDropped } else { LossCause::DroppedByVendor };
        tracer.sink.loss(drop_cause, dropped);
        tracer.sink.loss(LossCause::Unreadable, unreadable);
    });
}

/// The push and the pop for a call to RCCL. Its calls become ranges in a domain of their own, as NCCL's are on NVIDIA.
fn collective_markers<'a>(
    tracer: &Tracer,
    kind: &'a Kind,
    fields: Fields,
) -> Option<[MarkerEvent<'a>; 2]> {
    let at = tracer.abi.call();
    let name = kind.operations.get(&(fields.u32(abi::OPERATION)? as i32))?;
    let thread = fields.u32(at.thread)?;
    let marker = |action, time, text| {
        callbacks::marker(action, time, thread, 0, Marker::COLLECTIVE_DOMAIN, text)
    };
    let push = marker(MarkerAction::Push, fields.u64(at.start)?, name);
    let pop = marker(MarkerAction::Pop, fields.u64(at.start + 8)?, "");
    Some([push, pop])
}

impl Translator {
    /// Translates one record. Returns `None` if it is too short, or refers to something unknown.
    fn add(
        &mut self,
        tracer: &Tracer,
        number: u32,
        fields: Fields,
        records: &mut Vec<Record>,
    ) -> Option<()> {
        let kind = tracer.buffer_kinds.get(number)?;
        let operation = fields.u32(abi::OPERATION)? as i32;
        let record = |at: Common, body| {
            let span = Span::checked(fields.u64(at.start)?, fields.u64(at.start + 8)?);
            let correlation = tracer.correlation_in_buffer(fields.u64(at.correlation)?);
            Some(Record::new(span, fields.u32(at.thread)?, correlation, body))
        };
        match kind.name.as_str() {
            "KERNEL_DISPATCH" => {
                let info = fields.part(abi::DISPATCH_INFO, dispatch_info::BYTES)?;
                let id = info.u64(dispatch_info::DISPATCH)?;
                let mut kernels = host::lock(&tracer.kernels);
                if kernels.ended(id) {
                    let body = kernels.describe(tracer, info, tracer.stream_of(fields))?;
                    let kernel = record(abi::DISPATCH, body)?;
                    drop(kernels);
                    let counters = host::lock(&tracer.counters).kernel_ended(id, &kernel);
                    records.extend([kernel].into_iter().chain(counters));
                }
            }
            "MEMORY_COPY" => {
                let from = fields.u64(abi::COPY_SOURCE)?;
                let to = fields.u64(abi::COPY_DESTINATION)?;
                let placement = [to, from]
                    .iter()
                    .chain(tracer.gpus.keys().min())
                    .find_map(|&agent| tracer.placement(agent, 0, tracer.stream_of(fields)))?;
                let copy = MemoryCopy {
                    placement,
                    source: memory(tracer, from),
                    destination: memory(tracer, to),
                    bytes: fields.u64(abi::COPY_BYTES)?,
                };
                records.push(record(abi::COPY, Body::Copy(copy))?);
            }
            "MEMORY_ALLOCATION" => {
                let (at, agent) = tracer.abi.allocation();
                let operation = memory_operation(kind, operation)?;
                let address = fields.u64(agent + 8)?;
                // A call that fails has a record too, with no status.
                if address == 0 {
                    return Some(());
                }
                let given = (memory(tracer, fields.u64(agent)?), fields.u64(agent + 16)?);
                let (memory, bytes) = if operation.allocates() {
                    *self.allocations.entry(address).insert_entry(given).get()
                } else {
                    self.allocations.remove(&address).unwrap_or(given)
                };
                records.push(record(
                    at,
                    Body::Allocation(Allocation { operation, memory, address, bytes }),
                )?);
            }
            "SCRATCH_MEMORY" => {
                let (at, agent, flags) = tracer.abi.scratch();
                let operation = memory_operation(kind, operation)?;
                let queue = tracer.placement(fields.u64(agent)?, fields.u64(agent + 8)?, None)?;
                let bytes = fields.u64(flags + 8).filter(|&bytes| bytes > 0);
                let scratch = Scratch::of_queue(operation, queue, fields.u32(flags)?, bytes);
                records.push(record(at, Body::Scratch(scratch))?);
            }
            _ => {
                let body = self.describe_call(tracer, number, operation)?;
                records.push(with_stack(tracer, record(tracer.abi.call(), body)?));
            }
        }
        Some(())
    }

    /// `number` is that of the API among the kinds of buffer records.
    pub fn describe_call(&mut self, tracer: &Tracer, number: u32, operation: i32) -> Option<Body> {
        let kind = tracer.buffer_kinds.get(number)?;
        let (layer, family) = kind.api()?;
        let name = kind.operations.get(&operation)?;
        let function = *self.functions.entry((number, operation)).or_insert_with(|| {
            let id = tracer.sink.next_id();
            let domain = kind.name.clone();
            tracer.sink.metadata(Metadata::Function(Function {
                id,
                name: name.clone(),
                layer,
                domain,
                family: family.into(),
            }));
            id
        });
        Some(Body::Call(Call { layer, function, status: Call::NO_STATUS }))
    }
}

pub fn with_stack(tracer: &Tracer, mut call: Record) -> Record {
    call.stack = tracer.stacks.get().and_then(|stacks| stacks.stack_of_call(call.correlation));
    call
}

fn memory(tracer: &Tracer, agent: u64) -> Memory {
    let device = tracer.gpus.get(&agent).map(|gpu| gpu.ordinal);
    Memory { device, kind: if device.is_some() { MemoryKind::Device } else { MemoryKind::Unknown } }
}

/// Releases differ in the prefix of these names.
fn memory_operation(kind: &Kind, operation: i32) -> Option<MemoryOperation> {
    let endings = [
        ("VMEM_ALLOCATE", MemoryOperation::AllocateVirtual),
        ("VMEM_FREE", MemoryOperation::FreeVirtual),
        ("ALLOCATE", MemoryOperation::Allocate),
        ("ALLOC", MemoryOperation::Allocate),
        ("FREE", MemoryOperation::Free),
        ("RECLAIM", MemoryOperation::Reclaim),
    ];
    let name = kind.operations.get(&operation)?;
    endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, operation)| operation)
}
