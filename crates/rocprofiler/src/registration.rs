//! Becoming one of the SDK's tools. Services can be set up only while it calls `initialize`.
//!
//! We never ask it to finalise: for a lone tool that shuts the whole SDK down, under a program that may
//! still be calling HIP.

use std::ffi::c_char;
use std::path::Path;
use std::sync::OnceLock;

use backend::Backend;

use crate::abi::{Abi, AttachResult, ConfigureResult, Pointer};
use crate::{Error, Result, Tracer, locate};

static RESULT: ConfigureResult =
    ConfigureResult { size: size_of::<ConfigureResult>(), initialize, finalize, data: 0 };
static VERSION: OnceLock<u32> = OnceLock::new();
static ON_INITIALIZE: OnceLock<fn()> = OnceLock::new();

/// What a tool's `rocprofiler_configure` is to return. [`Tracer::start`] may be called from `on_initialize`.
pub fn configure(
    version: u32,
    version_text: *const c_char,
    on_initialize: fn(),
) -> Result<Pointer> {
    VERSION.get_or_init(|| version);
    Abi::of(version)?;
    // The text is a constant of the SDK that is calling.
    locate::adopt(version_text.cast());
    ON_INITIALIZE.get_or_init(|| on_initialize);
    Ok((&raw const RESULT).cast_mut().cast())
}

/// What a tool's `rocprofiler_configure_attach` is to return. Without it, the SDK lets a tool attach only once. The
/// two functions have nothing to do, since the tool starts and stops its contexts itself.
pub fn configure_attach() -> Pointer {
    extern "C" fn attach(_detach: Pointer, _contexts: Pointer, _count: u64, _data: Pointer) -> i32 {
        0
    }
    extern "C" fn detach(_data: Pointer) {}
    static RESULT: AttachResult =
        AttachResult { size: size_of::<AttachResult>(), attach, detach, data: 0 };
    (&raw const RESULT).cast_mut().cast()
}

/// Starts the SDK for a process that traces itself, unless this has done so already.
pub fn start_now(root: Option<&Path>, on_initialize: fn()) -> Result<()> {
    extern "C" fn forced(
        version: u32,
        text: *const c_char,
        _priority: u32,
        _client: Pointer,
    ) -> Pointer {
        configure(version, text, || {}).unwrap_or_default()
    }
    if VERSION.get().is_none() {
        ON_INITIALIZE.get_or_init(|| on_initialize);
        // SAFETY: the function has the header's signature.
        match unsafe { locate::load(root)?.api.force_configure(forced as _) } {
            Err(error) if !error.is_status("CONFIGURATION_LOCKED") => return Err(error),
            _ => {}
        }
    }
    Abi::of(version()?).map(drop)
}

pub fn version() -> Result<u32> {
    VERSION.get().copied().ok_or(Error::TooLate)
}

extern "C" fn initialize(_finalize: Pointer, _data: Pointer) -> i32 {
    host::contain_panic((), || ON_INITIALIZE.get().into_iter().for_each(|initialize| initialize()));
    0
}

/// The SDK flushes nothing by itself. A forked child gets here too, and has no tracer.
extern "C" fn finalize(_data: Pointer) {
    host::contain_panic((), || Tracer::running().into_iter().for_each(Backend::finish));
}
