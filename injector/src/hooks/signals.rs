//! Catching the signals that would end the process.
//!
//! Our handler takes the place of the default action only, and passes for it when the program asks: a
//! program may call the handler that it replaces, and Python adds its own only where it finds none. When
//! a program restores the default, as Python does to die of an uncaught Ctrl-C, ours comes back.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use host::keeping_errno;
use libc::{SIG_DFL, sighandler_t, siginfo_t};

use super::{dying, originals};
use crate::lifecycle::Injector;

const FATAL: [c_int; 21] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGUSR1,
    libc::SIGSEGV,
    libc::SIGUSR2,
    libc::SIGPIPE,
    libc::SIGALRM,
    libc::SIGTERM,
    libc::SIGXCPU,
    libc::SIGXFSZ,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGIO,
    libc::SIGPWR,
    libc::SIGSYS,
];

originals! {
    fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int = -1;
    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t = libc::SIG_ERR;
    fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t = libc::SIG_ERR;
    fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t = libc::SIG_ERR;
    fn bsd_signal(number: c_int, handler: sighandler_t) -> sighandler_t = libc::SIG_ERR;
    fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t = libc::SIG_ERR;
    fn raise(number: c_int) -> c_int = -1;
    fn kill(pid: libc::pid_t, number: c_int) -> c_int = -1;
}

pub fn watch() {
    FATAL.into_iter().for_each(stand_in_for_default);
}

fn our_handler() -> sighandler_t {
    on_fatal as *const () as sighandler_t
}

fn action(handler: sighandler_t) -> libc::sigaction {
    // SAFETY: a zeroed `sigaction` is valid.
    libc::sigaction { sa_sigaction: handler, ..unsafe { std::mem::zeroed() } }
}

/// Installs our handler for a fatal signal, if the signal has its default action.
fn stand_in_for_default(number: c_int) {
    // The first process of a container is not ended by a signal that it has no handler for.
    if !FATAL.contains(&number) || Injector::flusher().is_none() || std::process::id() == 1 {
        return;
    }
    let mut new = action(our_handler());
    let mut old = action(SIG_DFL);
    new.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
    // SAFETY: the arguments are valid, and the handler lives as long as the process.
    keeping_errno(|| unsafe {
        libc::sigfillset(&mut new.sa_mask);
        if current_handler(number) == Some(SIG_DFL)
            && original::sigaction(number, &new, &mut old) == 0
            && old.sa_sigaction != SIG_DFL
        {
            // Another thread installed its own in between.
            original::sigaction(number, &old, null_mut());
        }
    });
}

extern "C" fn on_fatal(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passed a valid description of the signal.
    let info = unsafe { &*info };
    // SAFETY: the kernel passed the interrupted thread's context.
    let context = unsafe { &mut *context.cast() };
    keeping_errno(|| dying::handle(number, info, context));
}

pub fn restore_default(number: c_int) {
    // SAFETY: the action is valid.
    unsafe { original::sigaction(number, &action(SIG_DFL), null_mut()) };
}

fn current_handler(number: c_int) -> Option<sighandler_t> {
    let mut current = action(SIG_DFL);
    // SAFETY: it is a valid place for the result.
    (unsafe { original::sigaction(number, null(), &mut current) } == 0)
        .then_some(current.sa_sigaction)
}

/// # Safety
/// As for libc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller's promise. libc has just written to `old`, unless it is null.
    unsafe {
        let result = original::sigaction(number, new, old);
        if result == 0 {
            if let Some(old) = old.as_mut().filter(|old| old.sa_sigaction == our_handler()) {
                *old = action(SIG_DFL);
            }
            if !new.is_null() {
                stand_in_for_default(number);
            }
        }
        result
    }
}

macro_rules! forms_of_signal {
    ($($name:ident),*) => {$(
        /// # Safety
        /// As for libc's.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            // SAFETY: the caller's promise.
            let old = unsafe { original::$name(number, handler) };
            stand_in_for_default(number);
            if old == our_handler() { SIG_DFL } else { old }
        }
    )*};
}
// The second is what `signal` is called in strict ISO C.
forms_of_signal!(signal, __sysv_signal, sysv_signal, bsd_signal, sigset);

/// A one-shot handler has had the default restored by the kernel, and then sends the signal again.
#[unsafe(no_mangle)]
pub extern "C" fn raise(number: c_int) -> c_int {
    stand_in_for_default(number);
    // SAFETY: no preconditions.
    unsafe { original::raise(number) }
}

#[unsafe(no_mangle)]
pub extern "C" fn kill(pid: libc::pid_t, number: c_int) -> c_int {
    stand_in_for_default(number);
    // SAFETY: a zeroed `sigset_t` is valid, and the calls have no other preconditions.
    unsafe {
        // A thread that kills its own process must not run on while another takes the signal.
        if pid == libc::getpid()
            && FATAL.contains(&number)
            && current_handler(number) == Some(our_handler())
        {
            let mut blocked = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, null(), &mut blocked);
            if libc::sigismember(&blocked, number) == 0 {
                return original::raise(number);
            }
        }
        original::kill(pid, number)
    }
}
