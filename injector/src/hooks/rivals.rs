//! Noticing another profiler in the program. CUPTI takes one subscriber, and tells it nothing of the rest.

use std::ffi::{CStr, c_void};
use std::path::Path;
use std::sync::OnceLock;

use host::library_of;

use crate::flusher;
use crate::session::Session;

const NOT_INITIALIZED: u32 = 15;
const MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: u32 = 39;

type Pointer = *mut c_void;

static HOLDER: OnceLock<String> = OnceLock::new();

/// The tool that subscribed before we could.
pub fn holder() -> Option<&'static str> {
    HOLDER.get().map(String::as_str)
}

/// # Safety
/// As for CUPTI's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuptiSubscribe(
    subscriber: Pointer,
    callback: Pointer,
    user: Pointer,
) -> u32 {
    // SAFETY: the caller's promise. The function ignores a fourth argument.
    unsafe { subscribe(c"cuptiSubscribe", [subscriber, callback, user, std::ptr::null_mut()]) }
}

/// # Safety
/// As for CUPTI's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuptiSubscribe_v2(
    subscriber: Pointer,
    callback: Pointer,
    user: Pointer,
    parameters: Pointer,
) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { subscribe(c"cuptiSubscribe_v2", [subscriber, callback, user, parameters]) }
}

unsafe fn subscribe(name: &CStr, [subscriber, callback, user, parameters]: [Pointer; 4]) -> u32 {
    let library = library_of(callback);
    let Some(function) = original(name, library) else { return NOT_INITIALIZED };
    // SAFETY: the caller's promise.
    let status = unsafe { function(subscriber, callback, user, parameters) };
    host::contain_panic((), || {
        match (status, Session::existing()) {
        (0, _) => drop(HOLDER.set(tool_name(library))),
        (MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, Some(session)) if flusher::is_running() => session.announce(&format!(
            "the program started {}, which will record no GPU activity, since a process can have only one GPU \
             profiler. gputrace's own trace is not affected",
            tool_name(library)
        )),
        _ => {}
    }
    });
    status
}

type Subscribe = unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> u32;

/// What the loader would have bound the caller to: a global definition, or else one among the libraries
/// that it needs.
fn original(name: &CStr, caller: Option<&CStr>) -> Option<Subscribe> {
    let loaded =
        caller.into_iter().chain([c"libcupti.so.13", c"libcupti.so.12"]).filter_map(|library| {
            // SAFETY: it loads nothing, so no initialiser runs.
            let handle =
                unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            (!handle.is_null()).then_some(handle)
        });
    let ourselves = library_of(tool_name as Pointer);
    // SAFETY: the handles are valid, and the function has this signature.
    unsafe {
        let mut found = [libc::RTLD_NEXT]
            .into_iter()
            .chain(loaded)
            .map(|scope| libc::dlsym(scope, name.as_ptr()));
        let address =
            found.find(|&address| !address.is_null() && library_of(address) != ourselves)?;
        Some(std::mem::transmute::<Pointer, Subscribe>(address))
    }
}

fn tool_name(library: Option<&CStr>) -> String {
    let path = library.map(CStr::to_string_lossy).unwrap_or_default();
    match Path::new(&*path).file_name().map(|name| name.to_string_lossy()) {
        Some(name) if name.starts_with("libtorch") => "torch.profiler".into(),
        Some(name) => format!("a profiler in {name}"),
        None => "another profiler".into(),
    }
}
