//! The exits that skip `atexit`. Python's worker processes end this way.

use std::ffi::c_int;

use super::dying;
use crate::flusher::Flusher;
use crate::lifecycle::Injector;

#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: c_int) -> ! {
    finish();
    loop {
        // SAFETY: this is all that libc's `_exit` does.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

extern "C" fn finish() {
    Injector::flusher().into_iter().for_each(Flusher::finish);
    dying::die_if_signalled();
}

pub fn watch() {
    unsafe extern "C" {
        fn at_quick_exit(handler: extern "C" fn()) -> c_int;
    }
    // SAFETY: the function lives as long as the process, since this library is never unloaded.
    unsafe {
        libc::atexit(finish);
        at_quick_exit(finish);
    }
}
