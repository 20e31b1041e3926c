//! The two signals whose inherited disposition gputrace itself cannot keep: Rust ignores SIGPIPE before
//! `main`, and an ignored SIGCHLD would discard the program's status.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

static WAS_IGNORED: [(i32, AtomicBool); 2] =
    [(libc::SIGPIPE, AtomicBool::new(false)), (libc::SIGCHLD, AtomicBool::new(false))];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = remember;

extern "C" fn remember() {
    for (signal, was_ignored) in &WAS_IGNORED {
        // SAFETY: a zeroed `sigaction` is valid, and the call changes nothing.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut action);
            action
        };
        was_ignored.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
    }
}

pub fn pass_on(command: &mut Command) {
    for &(signal, _) in
        WAS_IGNORED.iter().filter(|(_, was_ignored)| was_ignored.load(Ordering::Relaxed))
    {
        // SAFETY: the closure makes only one async-signal-safe call.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}
