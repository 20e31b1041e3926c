//! Running our code on one of the program's threads without the program noticing.
//!
//! The thread may be cancelled, may be in a signal handler on a tiny stack, and may read `errno` next. Every function
//! here keeps `errno`. They differ in what else they guard against, and so in what they cost.
//!
//! | Function | Also guards against |
//! | --- | --- |
//! | [`contain_panic_only`] | A panic |
//! | [`contain_panic`] | A panic, and cancellation |
//! | [`uninterrupted`] | Signals, and cancellation |
//! | [`on_own_stack`] | Signals, cancellation, and a small stack |

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

/// The size of the stack in [`on_own_stack`]. Only the pages that are touched take any memory.
const OWN_STACK_BYTES: usize = 1 << 20;
/// The inaccessible part at the stack's end. This is a whole page at any page size.
const GUARD_BYTES: usize = 64 << 10;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old_state: *mut c_int) -> c_int;
}

/// Runs `body` and leaves `errno` as it was.
#[inline]
pub fn keeping_errno<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: the address is that of this thread's `errno`.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        let result = body();
        *errno = before;
        result
    }
}

/// As [`contain_panic`], for a body that reaches a cancellation point only inside [`uninterrupted`].
#[inline]
pub fn contain_panic_only<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    keeping_errno(|| catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback))
}

/// Runs the body of an entry point that is called from C, where an unwind would abort the program. A panic gives
/// `fallback`. `pthread_cancel` unwinds too, so it is put off until the program's own next cancellation point.
#[inline]
pub fn contain_panic<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    let _restored_at_the_end = CancellationOff::new();
    contain_panic_only(fallback, body)
}

/// Runs `body` with signals and cancellation put off. No handler can then re-enter it, or jump out of it and leave
/// a lock held.
pub fn uninterrupted<T>(body: impl FnOnce() -> T) -> T {
    // The signals come back last, since a handler that was waiting may never return here.
    let _signals = SignalsBlocked::new();
    let _cancellation = CancellationOff::new();
    keeping_errno(body)
}

/// As [`uninterrupted`], and on a stack of our own. A signal stack or a coroutine's may have only a few KiB left.
#[inline(never)]
pub fn on_own_stack<T>(body: impl FnOnce() -> T) -> T {
    thread_local! {
        static IS_ON_OWN_STACK: Cell<bool> = const { Cell::new(false) };
    }
    if IS_ON_OWN_STACK.get() {
        return body();
    }
    uninterrupted(|| {
        let Some(stack) = Stack::map() else { return body() };
        IS_ON_OWN_STACK.set(true);
        // SAFETY: the stack is aligned and outlives the call, and no panic leaves the closure.
        let result = unsafe {
            psm::on_stack(stack.0.add(GUARD_BYTES), OWN_STACK_BYTES, || {
                catch_unwind(AssertUnwindSafe(body))
            })
        };
        IS_ON_OWN_STACK.set(false);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Puts off the thread's cancellation until it is dropped. It holds the earlier state, to restore it.
struct CancellationOff(c_int);

impl CancellationOff {
    #[inline]
    fn new() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut before = 0;
        // SAFETY: `before` is a valid place for the result.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before) };
        Self(before)
    }
}

impl Drop for CancellationOff {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the state came from the same function.
        unsafe { pthread_setcancelstate(self.0, null_mut()) };
    }
}

/// Blocks all of the thread's signals until it is dropped. It holds the earlier mask, to restore it.
pub(crate) struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    pub fn new() -> Self {
        // SAFETY: a zeroed `sigset_t` is valid, and the calls write only to the sets that they are given.
        unsafe {
            let mut all = std::mem::zeroed();
            let mut before = Self(std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before.0);
            before
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: the mask came from the same function.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, null_mut()) };
    }
}

/// A stack of our own, with its guard. It holds the lowest address of the mapping.
struct Stack(*mut u8);

impl Stack {
    fn map() -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        // SAFETY: the kernel chooses the address, and the guard lies inside the new mapping.
        unsafe {
            let start = libc::mmap(null_mut(), GUARD_BYTES + OWN_STACK_BYTES, access, flags, -1, 0);
            (start != libc::MAP_FAILED).then(|| {
                libc::mprotect(start, GUARD_BYTES, libc::PROT_NONE);
                Self(start.cast())
            })
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the thread is back on its own stack.
        unsafe { libc::munmap(self.0.cast(), GUARD_BYTES + OWN_STACK_BYTES) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Error;

    use super::*;

    #[test]
    fn a_body_that_needs_a_large_stack_runs_on_a_thread_with_a_small_one() {
        #[inline(never)]
        fn use_much_stack() -> usize {
            std::hint::black_box(&mut [1u8; 200 << 10]).len()
        }
        let thread = std::thread::Builder::new().stack_size(32 << 10);
        assert_eq!(
            thread.spawn(|| on_own_stack(use_much_stack)).unwrap().join().unwrap(),
            200 << 10
        );
    }

    #[test]
    fn neither_a_failed_call_nor_a_panic_gets_out() {
        std::fs::read_dir("/dev/null").unwrap_err();
        let fail = || std::fs::read("/nonexistent").unwrap().len();
        assert_eq!(contain_panic(7, || on_own_stack(fail)), 7);
        assert_eq!(Error::last_os_error().raw_os_error(), Some(libc::ENOTDIR));
    }
}
