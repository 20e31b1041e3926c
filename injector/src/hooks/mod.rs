//! Functions that stand in for libc's, CUPTI's and PyTorch's, since this library is preloaded.
//!
//! Those for libc may be called in a signal handler or a `vfork` child, so they take no lock and allocate nothing.

mod autograd;
mod dlsym;
mod dying;
mod exec;
mod exit;
mod rivals;
mod signals;

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

pub use dying::die_if_signalled;
pub use exit::watch as watch_exit;

/// Makes every way of ending wait for the flusher, which must be running.
pub fn watch_endings() {
    exit::watch();
    signals::watch();
}

/// The function that one of ours stands in for.
struct Original {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    fn address(&self) -> *mut c_void {
        if self.address.load(Ordering::Relaxed).is_null() {
            // SAFETY: the name is a terminated string.
            self.address.store(
                unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) },
                Ordering::Relaxed,
            );
        }
        self.address.load(Ordering::Relaxed)
    }
}

/// Declares a module with libc's own versions of some functions. They are looked up when this library
/// is loaded, since `dlsym` is not safe in a signal handler.
macro_rules! originals {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $missing:expr;)*) => {
        mod original {
            use super::*;

            $(
                pub unsafe fn $name($($argument: $type),*) -> $result {
                    static ORIGINAL: $crate::hooks::Original = $crate::hooks::Original::new(
                        match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                            Ok(name) => name,
                            Err(_) => unreachable!(),
                        },
                    );
                    #[used]
                    #[unsafe(link_section = ".init_array")]
                    static AT_LOAD: extern "C" fn() = {
                        extern "C" fn look_up() {
                            if ORIGINAL.address().is_null() {
                                // The program must not find our error there.
                                // SAFETY: no preconditions.
                                unsafe { libc::dlerror() };
                            }
                        }
                        look_up
                    };
                    type Function = unsafe extern "C" fn($($type),*) -> $result;
                    // SAFETY: the signature is libc's, and the caller meets the function's requirements.
                    unsafe {
                        match std::mem::transmute::<*mut std::ffi::c_void, Option<Function>>(ORIGINAL.address()) {
                            Some(function) => function($($argument),*),
                            None => {
                                *libc::__errno_location() = libc::ENOSYS;
                                $missing
                            }
                        }
                    }
                }
            )*
        }
    };
}
use originals;
