//! Between a fatal signal and the end of the process. All of it is safe in a signal handler.

use std::ffi::c_int;
use std::sync::atomic::Ordering;
use std::time::Duration;

use libc::{siginfo_t, ucontext_t};

use super::signals;
use crate::flusher::Flusher;
use crate::lifecycle::Injector;

/// The interrupted thread may hold a lock that the flush needs. If the flush is stuck for `FLUSH_WAIT`, the thread
/// is let go for `LEEWAY`. To the program, that is only a signal that came a little later.
const FLUSH_WAIT: Duration = Duration::from_millis(50);
const LEEWAY: Duration = Duration::from_millis(1);

/// Has everything written, and then lets the signal end the process.
pub fn handle(number: c_int, info: &siginfo_t, context: &mut ucontext_t) {
    if let Some(flusher) = Injector::flusher() {
        let signal = &flusher.fatal_signal;
        let first = signal.compare_exchange(0, number, Ordering::AcqRel, Ordering::Acquire);
        if first.is_err_and(|first| first != number) {
            die_if_signalled();
        }
        let can_postpone = is_from_outside(number, info) && !interrupted_a_system_call(context);
        if flush_or_postpone(flusher, number, can_postpone) == Flush::Postponed {
            return;
        }
    }
    let pid = std::process::id();
    // The signal is sent again as it came. It arrives when the handler returns, so a core dump shows the program's own state.
    signals::restore_default(number);
    // SAFETY: the pointers are valid.
    unsafe {
        let thread = libc::syscall(libc::SYS_gettid);
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, thread, number, info) != 0 {
            libc::syscall(libc::SYS_tgkill, pid, thread, number);
        }
        libc::sigdelset(&mut context.uc_sigmask, number);
    }
}

#[derive(PartialEq, Eq)]
enum Flush {
    Over,
    /// The signal will come again, after the interrupted thread has had a moment to release its locks.
    Postponed,
}

fn flush_or_postpone(flusher: &Flusher, number: c_int, can_postpone: bool) -> Flush {
    let mut heartbeat = flusher.heartbeat();
    while !flusher.finish_within(FLUSH_WAIT) {
        let is_stuck = std::mem::replace(&mut heartbeat, flusher.heartbeat()) == heartbeat;
        if is_stuck && can_postpone && send_later(number) {
            return Flush::Postponed;
        }
    }
    Flush::Over
}

/// Ends the process with its fatal signal, if it has had one. Other threads run on during the flush, and their
/// exit must not turn a crash into a success.
pub fn die_if_signalled() {
    let Some(flusher) = Injector::flusher() else { return };
    let number = flusher.fatal_signal.load(Ordering::Acquire);
    if number == 0 {
        return;
    }
    flusher.finish();
    // The thread that got the signal should die of it first, so that a core dump shows that thread.
    host::sleep(2 * FLUSH_WAIT);
    signals::restore_default(number);
    // SAFETY: a zeroed `sigset_t` is valid.
    unsafe {
        let mut only = std::mem::zeroed();
        libc::sigaddset(&mut only, number);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::syscall(libc::SYS_gettid), number);
    }
}

/// Only a signal from outside may be postponed. A thread must not run past a fault, or past a signal that it sent itself.
fn is_from_outside(number: c_int, info: &siginfo_t) -> bool {
    match info.si_code {
        libc::SI_TIMER => true,
        // SAFETY: a signal from a process has its pid.
        ..=0 => (unsafe { info.si_pid() } as u32 != std::process::id()),
        _ => matches!(number, libc::SIGHUP | libc::SIGINT | libc::SIGQUIT),
    }
}

/// If the signal were postponed, the program would see that call fail. A thread holds none of CUPTI's locks there.
fn interrupted_a_system_call(context: &ucontext_t) -> bool {
    #[cfg(target_arch = "x86_64")]
    let result = context.uc_mcontext.gregs[libc::REG_RAX as usize];
    #[cfg(target_arch = "aarch64")]
    let result = context.uc_mcontext.regs[0] as i64;
    result == -i64::from(libc::EINTR)
}

/// Has the kernel send the signal again after [`LEEWAY`], and returns whether it will.
fn send_later(number: c_int) -> bool {
    // SAFETY: zeroed values of both types are valid, and the kernel checks the rest.
    unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        let mut times: libc::itimerspec = std::mem::zeroed();
        let mut timer: c_int = 0;
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = number;
        times.it_value.tv_nsec = LEEWAY.subsec_nanos().into();
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0
            && libc::syscall(libc::SYS_timer_settime, timer, 0, &times, std::ptr::null::<()>()) == 0
    }
}
