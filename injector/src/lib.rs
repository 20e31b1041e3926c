//! The library that is preloaded into the profiled program.
//!
//! It does nothing until CUDA or NVTX calls one of the entry points here: a process that uses
//! neither gets no thread and no file.
#![allow(unsafe_code)]

mod chooser;
mod flusher;
mod gpu;
mod hooks;
mod markers;
mod pausing;
mod session;

use std::ffi::c_int;

use host::contain_panic;

/// Called by the CUDA driver, from inside `cuInit`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    contain_panic((), gpu::start);
    1
}

/// Called by each shared object's NVTX at its first marker. Returning 0 leaves its markers off.
///
/// # Safety
/// `get_export_table` must come from NVTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: sdk::GetExportTable) -> c_int {
    // SAFETY: the caller's promise.
    let attach = || unsafe { sdk::attach_nvtx(get_export_table, markers::start) };
    contain_panic(false, || markers::wanted() && attach()).into()
}

/// Called at the first use of each NVTX extension, after the function above.
///
/// # Safety
/// `extension` must come from NVTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(
    extension: Option<&sdk::NvtxExtension>,
) -> c_int {
    if let Some(extension) = extension {
        // SAFETY: the caller's promise.
        contain_panic((), || unsafe { sdk::attach_nvtx_extension(extension) });
    }
    1
}
