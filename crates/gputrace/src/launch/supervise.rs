//! Waiting for the program, and passing on the signals that are meant for it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use capture::Outcome;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgid, getpgrp, tcgetpgrp};

use super::group_signals::GroupSignalDetector;
use super::timeout::Timeout;
use super::unfollowed::UnfollowedWatch;

const FORWARDED: [Signal; 11] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXCPU,
    Signal::SIGWINCH,
    Signal::SIGTSTP,
    Signal::SIGCONT,
];

#[derive(Clone, Copy)]
pub struct Ending {
    pub outcome: Outcome,
    /// A signal that asked for everything to stop, whatever the program made of it.
    pub interrupted: Option<i32>,
    pub timed_out: bool,
}

/// Signals are blocked and read, not handled, so the program inherits the dispositions that gputrace inherited.
pub fn run(
    mut command: Command,
    timeout: Option<Timeout>,
    watch: Option<&mut UnfollowedWatch>,
) -> io::Result<Ending> {
    let watched: SigSet = FORWARDED.into_iter().chain([Signal::SIGCHLD]).collect();
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC)?;
    let original = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: no handler is installed, and the closure makes only one async-signal-safe call.
    unsafe {
        // If SIGCHLD were ignored, the kernel would discard the program's status.
        signal(Signal::SIGCHLD, SigHandler::SigDfl)?;
        command.pre_exec(move || Ok(original.thread_set_mask()?));
    }
    let detector = GroupSignalDetector::start();
    let outcome = command.spawn().and_then(|child| wait(child, &signals, detector, timeout, watch));
    original.thread_set_mask()?;
    outcome
}

fn wait(
    mut child: Child,
    signals: &SignalFd,
    mut detector: GroupSignalDetector,
    mut timeout: Option<Timeout>,
    mut watch: Option<&mut UnfollowedWatch>,
) -> io::Result<Ending> {
    let program = Pid::from_raw(child.id() as i32);
    let mut interrupted = None;
    let mut asked_to_stop = false;
    loop {
        let waits = [
            timeout.as_mut().map(|timeout| timeout.advance(child.id())),
            watch.as_mut().map(|watch| watch.advance(child.id())),
        ];
        if let Some(wait) = waits.into_iter().flatten().min() {
            let patience = PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX);
            if !has_signal_within(signals, patience) {
                continue;
            }
        }
        let received = match signals.read_signal() {
            Ok(Some(received)) => received,
            Ok(None) | Err(nix::Error::EINTR) => continue,
            Err(error) => return Err(error.into()),
        };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        if is_interruption(signal) {
            interrupted = Some(signal as i32);
        }
        if signal == Signal::SIGCHLD {
            if let Some(status) = child.try_wait()? {
                let outcome = status.signal().map_or_else(
                    || Outcome::Exited(status.code().unwrap_or(0)),
                    Outcome::Signalled,
                );
                let timed_out = timeout.is_some_and(|timeout| timeout.conclude(child.id()));
                let interrupted = take_pending(signals)?.or(interrupted);
                return Ok(Ending { outcome, interrupted, timed_out });
            }
            if has_stopped_as_a_job(program, asked_to_stop) {
                asked_to_stop = false;
                stop_too()?;
            }
            continue;
        }
        asked_to_stop = signal == Signal::SIGTSTP || asked_to_stop && signal != Signal::SIGCONT;
        // The terminal sends Ctrl-C to the whole process group, and the program may do the like.
        let to_the_group = detector.was_sent_to_group(signal)
            || received.ssi_code == libc::SI_KERNEL
                && !matches!(signal, Signal::SIGALRM | Signal::SIGXCPU)
                && !is_hangup_for_us_alone(signal);
        let has_arrived = to_the_group && getpgid(Some(program)) == Ok(getpgrp());
        if !has_arrived && received.ssi_pid != child.id() {
            let _ = kill(program, signal);
        }
    }
}

fn has_signal_within(signals: &SignalFd, patience: PollTimeout) -> bool {
    poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], patience) == Ok(1)
}

fn is_interruption(signal: Signal) -> bool {
    matches!(signal, Signal::SIGINT | Signal::SIGTERM | Signal::SIGQUIT)
}

/// Takes the signals that are still pending when the program has ended, and returns the last interruption among them.
/// They were meant for the program, and would stop or kill gputrace once it unblocks them.
fn take_pending(signals: &SignalFd) -> nix::Result<Option<i32>> {
    let mut interrupted = None;
    while has_signal_within(signals, PollTimeout::ZERO) {
        let Some(received) = signals.read_signal()? else { break };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        if is_interruption(signal) {
            interrupted = Some(signal as i32);
        }
    }
    Ok(interrupted)
}

/// Whether job control has stopped the program. A stop that someone else will undo, such as a debugger's or a
/// throttler's, is none of the shell's business.
fn has_stopped_as_a_job(program: Pid, asked_to_stop: bool) -> bool {
    let in_foreground =
        || File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()));
    match waitid(Id::Pid(program), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG) {
        Ok(WaitStatus::Stopped(_, signal)) => {
            asked_to_stop || signal == Signal::SIGTSTP && in_foreground()
        }
        _ => false,
    }
}

/// Stops gputrace, so that the shell sees its job stop. Returns when gputrace is continued.
fn stop_too() -> nix::Result<()> {
    let stop = SigSet::from(Signal::SIGTSTP);
    raise(Signal::SIGTSTP)?;
    stop.thread_unblock().and_then(|()| stop.thread_block())
}

/// A terminal that closes sends SIGHUP only to its session's leader, which gputrace may be.
fn is_hangup_for_us_alone(signal: Signal) -> bool {
    signal == Signal::SIGHUP && nix::unistd::getsid(None) == Ok(Pid::this())
}
