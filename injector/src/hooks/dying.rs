//! Between a fatal signal and the end of the process. All of it is safe in a signal handler.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use libc::{siginfo_t, ucontext_t};

use super::signals;
use crate::flusher;

/// The interrupted thread may hold a lock that the flush needs. If that is stuck this long, it gets
/// `LEEWAY` to run, which to the program is only a signal that came a little later.
const WAIT: Duration = Duration::from_millis(50);
const LEEWAY: Duration = Duration::from_millis(1);

/// The pid, and below it the first fatal signal, which decides the status.
static CAUSE: AtomicU64 = AtomicU64::new(0);

fn cause() -> Option<c_int> {
    let cause = CAUSE.load(Ordering::Acquire);
    (cause >> 32 == u64::from(std::process::id())).then_some(cause as c_int)
}

pub fn handle(number: c_int, info: &siginfo_t, context: &mut ucontext_t) {
    let pid = std::process::id();
    if flusher::is_running() {
        match cause() {
            None => CAUSE.store(u64::from(pid) << 32 | number as u64, Ordering::Release),
            Some(first) if first != number => give_way(),
            Some(_) => {}
        }
        let mut rounds = flusher::rounds();
        while !flusher::finish_within(WAIT) {
            let is_stuck = std::mem::replace(&mut rounds, flusher::rounds()) == rounds;
            if is_stuck
                && is_from_outside(number, info)
                && !ended_a_wait(context)
                && send_later(number)
            {
                return;
            }
        }
    }
    // Sent again as it came, it arrives when the handler returns, so a core dump shows the program's own state.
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

/// Other threads run on during the flush, and their exit must not turn a crash into a success. So this
/// returns only if no fatal signal has come.
pub fn give_way() {
    let Some(number) = cause() else { return };
    flusher::finish();
    // The thread that has the signal should be first.
    host::sleep(2 * WAIT);
    signals::restore_default(number);
    // SAFETY: a zeroed `sigset_t` is valid.
    unsafe {
        let mut only = std::mem::zeroed();
        libc::sigaddset(&mut only, number);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
        libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::syscall(libc::SYS_gettid), number);
    }
}

/// A thread must not run past a fault, or past a signal that it sent itself.
fn is_from_outside(number: c_int, info: &siginfo_t) -> bool {
    match info.si_code {
        libc::SI_TIMER => true,
        // SAFETY: a signal from a process has its pid.
        ..=0 => (unsafe { info.si_pid() } as u32 != std::process::id()),
        _ => matches!(number, libc::SIGHUP | libc::SIGINT | libc::SIGQUIT),
    }
}

/// The program would see such a call fail. It holds none of CUPTI's locks there.
fn ended_a_wait(context: &ucontext_t) -> bool {
    #[cfg(target_arch = "x86_64")]
    let result = context.uc_mcontext.gregs[libc::REG_RAX as usize];
    #[cfg(target_arch = "aarch64")]
    let result = context.uc_mcontext.regs[0] as i64;
    result == -i64::from(libc::EINTR)
}

fn send_later(number: c_int) -> bool {
    // SAFETY: zeroed values of both types are valid, and the kernel checks the rest.
    unsafe {
        let (mut event, mut times, mut timer): (libc::sigevent, libc::itimerspec, c_int) =
            std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, number);
        times.it_value.tv_nsec = LEEWAY.subsec_nanos().into();
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0
            && libc::syscall(libc::SYS_timer_settime, timer, 0, &times, std::ptr::null::<()>()) == 0
    }
}
