//! What the ids in records stand for. They are kept here, since a context may start after their facts were sent.

use std::collections::HashMap;
use std::sync::Mutex;

use host::ForkLocal;
use record::{Body, CounterSet, Device, Fact, Record};

use crate::Kind;

#[derive(Default)]
struct Known {
    /// Of functions, and of kernels as they are mangled.
    names: HashMap<u32, String>,
    demangled: HashMap<u32, String>,
    sets: HashMap<u32, CounterSet>,
    devices: HashMap<u32, Device>,
}

fn with<T>(action: impl FnOnce(&mut Known) -> T) -> T {
    static KNOWN: ForkLocal<Mutex<Known>> = ForkLocal::new();
    action(&mut host::lock(KNOWN.get_or_init(Mutex::default)))
}

pub(crate) fn learn(fact: &Fact) {
    with(|known| match fact {
        Fact::Function(function) => drop(known.names.insert(function.id, function.name.clone())),
        Fact::KernelSymbol(symbol) => {
            drop(known.names.insert(symbol.id, symbol.mangled_name.clone()))
        }
        Fact::CounterSet(set) => drop(known.sets.insert(set.id, set.clone())),
        Fact::Device(device) => drop(known.devices.insert(device.ordinal, device.clone())),
        _ => {}
    });
}

/// A call's function, a kernel's demangled name, a marker's text, or else its operation, such as `HOST_TO_DEVICE`.
pub fn name_of(record: &Record) -> String {
    match &record.body {
        Body::Call(call) => {
            with(|known| known.names.get(&call.function).cloned().unwrap_or_default())
        }
        Body::Kernel(kernel) => with(|Known { names, demangled, .. }| {
            let demangle =
                || names.get(&kernel.symbol).map(|name| filter::KernelNames::new(name).demangled);
            demangled.entry(kernel.symbol).or_insert_with(|| demangle().unwrap_or_default()).clone()
        }),
        Body::Marker(marker) => marker.text.clone(),
        _ => Kind::of(record).map_or("COUNTERS", |(_, operation)| operation).into(),
    }
}

/// The GPU that a record names.
pub fn device(ordinal: u32) -> Option<Device> {
    with(|known| known.devices.get(&ordinal).cloned())
}

pub(crate) fn counter_set(id: u32) -> Option<CounterSet> {
    with(|known| known.sets.get(&id).cloned())
}
