//! For a library that is loaded into other programs, and is woken by their GPU runtimes.
//!
//! Such a tool exports the runtimes' entry points. In the first that is called, it calls
//! [`wait_for_runtimes`] and starts its contexts. Then, in each:
//!
//! | Entry point | Calls |
//! | --- | --- |
//! | `InitializeInjection` | [`attach_cuda`] |
//! | `rocprofiler_configure` | [`configure_rocm`], whose callback calls [`attach_rocm`] |
//! | `InitializeInjectionNvtx2` | [`attach_nvtx`] |
//! | `InitializeInjectionNvtxExtension` | [`attach_nvtx_extension`] |

use std::ffi::{c_char, c_void};

pub use nvtx::{
    Extension as NvtxExtension, GetExportTable, attach_extension as attach_nvtx_extension,
};

use crate::hub::Hub;
#[doc(hidden)]
pub use crate::hub::{count_regions, flush_issued_work, is_paused, stand_by};
#[doc(hidden)]
pub use crate::markers::DirectRecorder;
use crate::markers::NvtxListener;
use crate::{Result, vendors};

/// From now on, starting a context loads no vendor's library.
pub fn wait_for_runtimes() {
    Hub::get().waits_for_runtimes.store(true, std::sync::atomic::Ordering::Relaxed);
}

/// Must be called from inside `cuInit`.
pub fn attach_cuda() -> Result<()> {
    let hub = Hub::get();
    hub.change(|| Ok(cupti::Tracer::start(&hub.search().for_cupti(), hub, true).map(drop)?))
}

/// Loads CUPTI for [`attach_cuda_late`], and does not start it.
#[doc(hidden)]
pub fn load_cupti() -> Result<()> {
    Ok(cupti::Tracer::load(&Hub::get().search().for_cupti())?)
}

/// Starts CUPTI in a process that is already using CUDA. Returns false, and does nothing, if CUDA has yet to start.
#[doc(hidden)]
pub fn attach_cuda_late() -> Result<bool> {
    let hub = Hub::get();
    let start = || Ok(cupti::Tracer::start(&hub.search().for_cupti(), hub, false).map(drop)?);
    if cupti::Tracer::has_cuda_started() { hub.change(start).map(|()| true) } else { Ok(false) }
}

/// What `rocprofiler_configure_attach` is to return.
#[doc(hidden)]
pub fn configure_rocm_attach() -> *mut c_void {
    rocprofiler::configure_attach()
}

/// Takes the first two arguments of `rocprofiler_configure`. Gives what that is to return, or an error if
/// the version is not supported.
pub fn configure_rocm(
    version: u32,
    version_text: *const c_char,
    on_initialize: fn(),
) -> Result<*mut c_void> {
    Ok(rocprofiler::configure(version, version_text, on_initialize)?)
}

/// ROCm allows no new services later, so it will serve only what the contexts that are started now need.
pub fn attach_rocm() -> Result<()> {
    let hub = Hub::get();
    hub.change(|| Ok(vendors::start_amd(Some(hub.selection(None)))?))
}

/// Serves an NVTX client. `prepare` runs before each marker, so a forked child can start its contexts.
///
/// # Safety
/// `get_export_table` must be the argument that NVTX passed to `InitializeInjectionNvtx2`.
#[allow(unsafe_code)]
pub unsafe fn attach_nvtx(get_export_table: GetExportTable, prepare: fn()) -> bool {
    // SAFETY: the caller's promise.
    unsafe { nvtx::attach(get_export_table, Box::leak(Box::new(NvtxListener { prepare }))) }
}
