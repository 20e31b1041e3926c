//! The library that is preloaded into the profiled program.
//!
//! It does nothing until CUDA, ROCm or NVTX calls one of the entry points here: a process that uses
//! none gets no thread and no file.
#![allow(unsafe_code)]

mod chooser;
mod flusher;
mod gpu;
mod hooks;
mod markers;
mod pausing;
mod session;

use std::ffi::{c_char, c_int, c_void};

use host::contain_panic;
use sdk::tool;

/// Called by the CUDA driver, from inside `cuInit`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    contain_panic((), gpu::start_cuda);
    1
}

/// Called by rocprofiler-sdk, when the first of ROCm's runtimes starts. Returning null declines.
#[unsafe(no_mangle)]
pub extern "C" fn rocprofiler_configure(
    version: u32,
    version_text: *const c_char,
    _priority: u32,
    _client: *mut c_void,
) -> *mut c_void {
    contain_panic(None, || gpu::configure_rocm(version, version_text)).unwrap_or_default()
}

/// Called by each shared object's NVTX at its first marker. Returning 0 leaves its markers off.
///
/// # Safety
/// `get_export_table` must come from NVTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: tool::GetExportTable) -> c_int {
    // SAFETY: the caller's promise.
    let attach = || unsafe { tool::attach_nvtx(get_export_table, markers::start) };
    contain_panic(false, || markers::wanted() && attach()).into()
}

/// Called at the first use of each NVTX extension, after the function above.
///
/// # Safety
/// `extension` must come from NVTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(
    extension: Option<&tool::NvtxExtension>,
) -> c_int {
    if let Some(extension) = extension {
        // SAFETY: the caller's promise.
        contain_panic((), || unsafe { tool::attach_nvtx_extension(extension) });
    }
    1
}
