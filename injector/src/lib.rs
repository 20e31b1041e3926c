//! The library that is preloaded into the profiled program.
//!
//! It does nothing until CUDA, ROCm or NVTX calls one of the entry points here: a process that uses
//! none gets no thread and no file. [`lifecycle`] shows what happens from there.
#![allow(unsafe_code)]

mod attachment;
mod chooser;
mod control;
mod flusher;
mod hooks;
mod kokkos;
mod late_start;
mod lifecycle;
mod markers;
mod pages;
mod pausing;
mod session;
mod stack_writer;
mod tracing;

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use host::{contain_panic, on_own_stack};
use lifecycle::Injector;
use sdk::tool;

/// Called by the CUDA driver, from inside `cuInit`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    contain_panic((), || Injector::get().into_iter().for_each(Injector::start_cuda));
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
    let configure = || Injector::get()?.configure_rocm(version, version_text);
    contain_panic(None, configure).unwrap_or_default()
}

/// Called by rocprofiler-sdk after the function above, if the tool is attached to a running process.
#[unsafe(no_mangle)]
pub extern "C" fn rocprofiler_configure_attach(
    _version: u32,
    _version_text: *const c_char,
    _priority: u32,
    _client: *mut c_void,
) -> *mut c_void {
    tool::configure_rocm_attach()
}

/// Called by `gputrace --attach`, on a thread that it has borrowed from the program. So this returns at once.
///
/// # Safety
/// `run_folder` must be a terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gputrace_attach(run_folder: *const c_char) {
    contain_panic((), || {
        // SAFETY: the caller's promise.
        let run_folder =
            PathBuf::from(OsStr::from_bytes(unsafe { CStr::from_ptr(run_folder) }.to_bytes()));
        let _ = host::spawn_background("gputrace-attach", move || attachment::record(&run_folder));
    });
}

/// Called by each shared object's NVTX at its first marker. Returning 0 leaves its markers off.
///
/// # Safety
/// `get_export_table` must come from NVTX.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: tool::GetExportTable) -> c_int {
    let is_wanted = || Injector::get().is_some_and(|injector| injector.request.needs_markers());
    // This runs before every marker, since a forked child inherits NVTX's tables but not our state.
    let prepare = Injector::prepare_for_markers;
    // SAFETY: the caller's promise.
    let attach = || unsafe { tool::attach_nvtx(get_export_table, prepare) };
    contain_panic(false, || on_own_stack(|| is_wanted() && attach())).into()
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
        contain_panic((), || on_own_stack(|| unsafe { tool::attach_nvtx_extension(extension) }));
    }
    1
}
