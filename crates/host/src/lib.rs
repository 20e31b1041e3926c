//! What code inside someone else's process needs from the operating system.
#![allow(unsafe_code)]

mod fork;
mod guard;
mod identity;
mod wall_clock;

pub use fork::{ForkLocal, fork_generation};
pub use guard::{contain_panic, contain_panic_only, keeping_errno, on_own_stack, uninterrupted};
pub use identity::{boot_id, command_line, hostname, process_start_ticks, thread_id};
pub use wall_clock::wall_clock_error;

use std::ffi::{CStr, CString, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::JoinHandle;
use std::time::Duration;

/// Nanoseconds on `CLOCK_BOOTTIME`, the clock of every gputrace timestamp.
#[inline]
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Sleeps without being a cancellation point, unlike libc's functions. A signal may cut the sleep short.
pub fn sleep(length: Duration) {
    let length =
        libc::timespec { tv_sec: length.as_secs() as _, tv_nsec: length.subsec_nanos().into() };
    // SAFETY: the time is valid, and what is left of it is not asked for.
    unsafe { libc::syscall(libc::SYS_nanosleep, &length, std::ptr::null::<()>()) };
}

/// The path of the loaded library that holds `address`. It is a copy, since `dlclose` frees the loader's own.
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "the address is only compared")]
pub fn library_of(address: *const c_void) -> Option<CString> {
    // SAFETY: `dladdr` takes any address, and gives a terminated name.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
            .then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

/// Whether the process has loaded the library with this name. It loads nothing.
pub fn is_loaded(library: &CStr) -> bool {
    // SAFETY: the name is terminated, and no initialiser runs. The handle is kept, so the library stays.
    !unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
}

/// Locks without regard to poisoning: one contained panic must not cause more.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like [`lock`], but returns `None` if another thread holds the lock.
pub fn try_lock<T: ?Sized>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Starts a thread that blocks every signal, so the program's signals go to its own threads.
pub fn spawn_background(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    spawn_joinable(name, body).map(drop)
}

/// As [`spawn_background`], for a thread whose result is wanted. Get it with [`join`].
pub fn spawn_joinable<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    // A new thread inherits its creator's mask.
    let _until_it_has_started = guard::SignalsBlocked::new();
    std::thread::Builder::new().name(name.to_owned()).spawn(body)
}

/// Waits for a thread, and takes over its panic if it had one.
pub fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_librarys_path_outlives_the_library() {
        // SAFETY: glibc's resolver has no initialiser with side effects, and its function is never called.
        let path = unsafe {
            let library = libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW);
            let path = library_of(libc::dlsym(library, c"inet_net_pton".as_ptr()));
            assert_eq!(libc::dlclose(library), 0);
            path
        };
        assert!(path.unwrap().to_bytes().ends_with(b"/libresolv.so.2"));
    }
}
