//! Letting a forked child exit while counters are collected.
//!
//! At exit the SDK waits for the thread that processes counters. A forked child has no such thread, and would wait for ever.

use std::ffi::c_int;
use std::sync::OnceLock;

use crate::abi::Pointer;

/// The process in which the SDK started its thread.
static COUNTING_PROCESS: OnceLock<u32> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, Pointer), argument: Pointer) -> c_int;
}

/// Call this once counting has started. Exit handlers run in reverse order, so ours then runs before the SDK's, and
/// after all that the program registers later.
pub fn guard() {
    if COUNTING_PROCESS.set(std::process::id()).is_ok() {
        // SAFETY: the handler has the signature that glibc expects, and ignores its argument.
        unsafe { on_exit(end_forked_child, std::ptr::null_mut()) };
    }
}

extern "C" fn end_forked_child(status: c_int, _argument: Pointer) {
    if COUNTING_PROCESS.get() != Some(&std::process::id()) {
        // SAFETY: a null stream means every stream, and `_exit` has no preconditions.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status);
        }
    }
}
