//! The tool side of NVTX 3. It needs no GPU and no CUPTI.
//!
//! Every shared object that uses NVTX has its own function table, and calls the tool's
//! `InitializeInjectionNvtx2` at its first marker. [`attach`] fills that table.
#![allow(unsafe_code)]

mod abi;
mod calls;
mod counters;
mod definitions;
mod depths;
mod handles;
mod payloads;
mod semantics;

use std::ffi::c_uint;
use std::sync::OnceLock;

pub use abi::{Extension, GetExportTable};
use model::{MarkerData, MarkerDefinition, MarkerEvent};

/// Receives markers on the thread that makes them.
pub trait Listener: Sync {
    fn marker(&self, event: &MarkerEvent);
    fn thread_named(&self, thread: u32, name: &str);
    /// A structured payload, just before its marker, or a counter's sample.
    fn data(&self, time: u64, thread: u32, data: MarkerData);
    fn defined(&self, definition: &MarkerDefinition);
}

static LISTENER: OnceLock<&'static dyn Listener> = OnceLock::new();

/// Guards an entry point that names or defines something. Those are rare, and they take locks and allocate.
fn rare_call<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    host::contain_panic_only(fallback, || host::uninterrupted(body))
}

/// Takes over one NVTX client's calls, and returns whether that worked. The first listener stays.
///
/// # Safety
/// `get_export_table` must be the argument that NVTX passed to `InitializeInjectionNvtx2`.
pub unsafe fn attach(get_export_table: GetExportTable, listener: &'static dyn Listener) -> bool {
    LISTENER.get_or_init(|| listener);
    // SAFETY: NVTX returns null or a table of this layout that lives as long as its client.
    let Some(callbacks) =
        (unsafe { get_export_table(abi::CALLBACKS_TABLE).cast::<abi::Callbacks>().as_ref() })
    else {
        return false;
    };
    let mut attached = false;
    for (module, functions) in
        [(abi::CORE_MODULE, &calls::core()[..]), (abi::CORE2_MODULE, &calls::core2())]
    {
        let mut table: abi::FunctionTable = std::ptr::null_mut();
        let mut slots: c_uint = 0;
        // SAFETY: both arguments are valid places for the results.
        if unsafe { (callbacks.get_module_function_table)(module, &mut table, &mut slots) } == 0
            || table.is_null()
        {
            continue;
        }
        for &(index, function) in functions.iter().filter(|(index, _)| *index < slots as usize) {
            // SAFETY: the table has `slots` entries, each null or the address of a function pointer.
            if let Some(slot) = unsafe { table.add(index).read().as_mut() } {
                *slot = function;
                attached = true;
            }
        }
    }
    attached
}

/// Takes over the payload or the counters extension, once [`attach`] has been called. NCCL begins a
/// range with a core function and ends it with one of the payload extension's.
///
/// # Safety
/// `extension` must be the argument that NVTX passed to `InitializeInjectionNvtxExtension`.
pub unsafe fn attach_extension(extension: &Extension) {
    if LISTENER.get().is_none() || extension.segment_count == 0 {
        return;
    }
    let functions = match extension.module {
        abi::PAYLOAD_EXTENSION => [&calls::payload()[..], &payloads::functions()].concat(),
        abi::COUNTERS_EXTENSION => counters::functions(extension.compatibility),
        _ => return,
    };
    // SAFETY: there is at least one segment.
    let segment = unsafe { &*extension.segments };
    for (index, function) in functions.into_iter().filter(|(index, _)| *index < segment.slot_count)
    {
        // SAFETY: the segment has `slot_count` slots.
        unsafe { segment.slots.add(index).write(function) };
    }
}
