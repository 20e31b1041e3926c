//! What the ids in records stand for. The names are kept here, since a context may start after they were announced.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use host::ForkLocal;
use model::{Convert, Metadata};

use crate::{Body, Device, MemoryOperation, Record};

#[derive(Default)]
struct Names {
    functions: HashMap<u32, String>,
    mangled_kernels: HashMap<u32, String>,
    /// A kernel's name is demangled when it is first asked for.
    demangled_kernels: HashMap<u32, String>,
    counter_sets: HashMap<u32, model::CounterSet>,
    devices: HashMap<u32, model::Device>,
}

fn names() -> MutexGuard<'static, Names> {
    static NAMES: ForkLocal<Mutex<Names>> = ForkLocal::new();
    host::lock(NAMES.get_or_init(Mutex::default))
}

pub(crate) fn learn(metadata: &Metadata) {
    let mut names = names();
    match metadata {
        Metadata::Function(it) => _ = names.functions.insert(it.id, it.name.clone()),
        Metadata::KernelSymbol(it) => {
            _ = names.mangled_kernels.insert(it.id, it.mangled_name.clone())
        }
        Metadata::CounterSet(it) => _ = names.counter_sets.insert(it.id, it.clone()),
        Metadata::Device(it) => _ = names.devices.insert(it.ordinal, it.clone()),
        _ => {}
    }
}

/// A call's function, a kernel's demangled name, a marker's text, or else the record's operation, such as
/// `HOST_TO_DEVICE`.
pub fn name_of(record: &Record) -> String {
    let direction = |change: MemoryOperation| if change.allocates() { "ALLOCATE" } else { "FREE" };
    let side = |device: Option<u32>| if device.is_some() { "DEVICE" } else { "HOST" };
    match &record.body {
        Body::Call(call) => function_name(call.function),
        Body::Kernel(kernel) => kernel_name(kernel.symbol),
        Body::Marker(marker) => marker.text.clone(),
        Body::Copy(copy) => {
            format!("{}_TO_{}", side(copy.source.device), side(copy.destination.device))
        }
        Body::Fill(_) => "MEMSET".into(),
        Body::Allocation(allocation) => direction(allocation.operation).into(),
        Body::Scratch(scratch) => direction(scratch.operation).into(),
        Body::QueueScratch(scratch) => direction(scratch.operation).into(),
        Body::Context(change) => if change.created { "CREATE" } else { "DESTROY" }.into(),
        Body::Counters(_) => "COUNTERS".into(),
        Body::Graph(_) => "LAUNCH".into(),
        Body::NewNode(node) => if node.copy_of.is_some() { "COPY" } else { "CREATE" }.into(),
        Body::CopyBatch(_) => "BATCH".into(),
        Body::MarkerData(_) => "DATA".into(),
    }
}

pub(crate) fn function_name(id: u32) -> String {
    names().functions.get(&id).cloned().unwrap_or_default()
}

fn kernel_name(id: u32) -> String {
    let Names { mangled_kernels, demangled_kernels, .. } = &mut *names();
    let demangle = || mangled_kernels.get(&id).map(|name| filter::KernelNames::new(name).demangled);
    demangled_kernels.entry(id).or_insert_with(|| demangle().unwrap_or_default()).clone()
}

/// The GPU that a record names.
pub fn device(ordinal: u32) -> Option<Device> {
    model_device(ordinal).as_ref().map(Device::convert)
}

pub(crate) fn model_device(ordinal: u32) -> Option<model::Device> {
    names().devices.get(&ordinal).cloned()
}

pub(crate) fn counter_set(id: u32) -> Option<model::CounterSet> {
    names().counter_sets.get(&id).cloned()
}

#[cfg(test)]
mod tests {
    use model::{Memory, MemoryKind, MemoryOperation, Placement, Span};

    use super::*;

    /// A client picks operations by the names that [`name_of`] shows it, and the model does the picking.
    #[test]
    fn a_record_is_named_after_the_operation_by_which_it_is_chosen() {
        let placement = Placement::default();
        let host = Memory { device: None, kind: MemoryKind::Pinned };
        let gpu = Memory { device: Some(0), kind: MemoryKind::Device };
        let copy = |source, destination| {
            model::Body::Copy(model::MemoryCopy { placement, source, destination, bytes: 1 })
        };
        let operation = MemoryOperation::AllocateVirtual;
        for body in [
            copy(host, gpu),
            copy(gpu, host),
            copy(gpu, gpu),
            model::Body::Memset(model::Memset { placement, destination: gpu, bytes: 1, value: 0 }),
            model::Body::Allocation(model::Allocation {
                operation,
                memory: gpu,
                address: 8,
                bytes: 1,
            }),
            model::Body::Scratch(model::Scratch::of_context(operation, 0, 0, 1, 1)),
            model::Body::Scratch(model::Scratch::of_queue(
                MemoryOperation::Reclaim,
                placement,
                0,
                None,
            )),
            model::Body::GraphLaunch(model::GraphLaunch { placement, graph: 1 }),
            model::Body::NewNode(model::NewNode { node: 2, copy_of: Some(1) }),
            model::Body::Context(model::ContextChange { created: false, device: 0, context: 1 }),
        ] {
            let record = model::Record::new(Span::UNTIMED, 0, 0, body);
            assert_eq!(name_of(&Record::from_model(&record).unwrap()), record.body.operation());
        }
    }
}
