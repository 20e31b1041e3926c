//! Getting GPU records out of the vendor's buffers: periodically, and when the process ends.
//!
//! It has a thread of its own, since the thread that is ending may be in a signal handler.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use host::ForkLocal;
use record::Fact;

use crate::session::Session;

/// Bounds what a killed program loses once its GPU is idle.
const PERIOD: Duration = Duration::from_millis(100);
/// How long an ending waits for GPU work that is still running.
const GPU_PATIENCE: Duration = Duration::from_secs(1);
/// How long it waits in all. Finishing may need a lock that the ending thread holds.
const PATIENCE: Duration = Duration::from_secs(5);

struct Flusher {
    session: &'static Session,
    thread: OnceLock<Thread>,
    /// Once the process is ending, when it stops waiting. Otherwise 0.
    deadline: AtomicU64,
    finished: AtomicBool,
    /// Rises while it waits for the GPU, and not while it waits for a lock.
    rounds: AtomicU32,
    /// How many threads are about to `exec`.
    suspensions: AtomicU32,
    suspended: AtomicBool,
}

static FLUSHER: ForkLocal<Flusher> = ForkLocal::new();

/// `at_end` runs on the flush thread, after its last flush.
pub fn start(session: &'static Session, at_end: fn()) -> std::io::Result<()> {
    let mut is_first = false;
    let (thread, deadline, finished, rounds, suspensions, suspended) = Default::default();
    let flusher = FLUSHER.get_or_init(|| {
        is_first = true;
        Flusher { session, thread, deadline, finished, rounds, suspensions, suspended }
    });
    if !is_first {
        return Ok(());
    }
    host::spawn_background("gputrace-flush", move || {
        flusher.run();
        at_end();
    })
    .inspect_err(|_| flusher.finished.store(true, Ordering::Release))
}

impl Flusher {
    fn run(&self) {
        self.thread.get_or_init(thread::current);
        while self.deadline.load(Ordering::Acquire) == 0 && !self.session.is_asked_to_finish() {
            let suspend = self.suspensions.load(Ordering::Acquire) > 0;
            match (self.suspended.load(Ordering::Relaxed), suspend) {
                (false, false) => drop(sdk::flush()),
                (false, true) => self.conclude(sdk::force_flush),
                (true, false) => self.session.fact(&Fact::Resumed),
                (true, true) => {}
            }
            self.suspended.store(suspend, Ordering::Release);
            thread::park_timeout(PERIOD);
        }
        self.conclude(sdk::shutdown);
        self.finished.store(true, Ordering::Release);
    }

    fn conclude(&self, force: fn() -> sdk::Result<()>) {
        let until = from_now(GPU_PATIENCE);
        while matches!(sdk::flush(), Ok(false)) && host::now() < until {
            self.rounds.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(2));
        }
        if force().is_ok() {
            self.session.fact(&Fact::Finished { time: host::now() });
        }
    }

    /// Returns false if the time came first.
    fn wait(&self, until: u64, is_done: impl Fn() -> bool) -> bool {
        self.thread.get().into_iter().for_each(Thread::unpark);
        while !is_done() && !self.finished.load(Ordering::Acquire) {
            if host::now() >= until {
                return false;
            }
            host::sleep(Duration::from_millis(1));
        }
        true
    }
}

fn from_now(wait: Duration) -> u64 {
    host::now() + wait.as_nanos() as u64
}

fn of_this_process() -> Option<&'static Flusher> {
    // A vfork child shares our memory and runs no fork handler, so only the pid gives it away.
    FLUSHER.get().filter(|flusher| flusher.session.pid == std::process::id())
}

pub fn is_running() -> bool {
    of_this_process().is_some()
}

/// Has everything written, for the last time. This and all below are safe in a signal handler.
pub fn finish() {
    finish_within(2 * PATIENCE);
}

/// Returns false if it is worth waiting longer.
pub fn finish_within(wait: Duration) -> bool {
    let Some(flusher) = of_this_process() else { return true };
    let _ = flusher.deadline.compare_exchange(
        0,
        from_now(PATIENCE),
        Ordering::AcqRel,
        Ordering::Acquire,
    );
    flusher.wait(from_now(wait), || host::now() >= flusher.deadline.load(Ordering::Acquire))
}

pub fn rounds() -> u32 {
    of_this_process().map_or(0, |flusher| flusher.rounds.load(Ordering::Relaxed))
}

/// Has everything written, as for an ending that may yet be called off with [`resume`].
pub fn suspend() {
    let Some(flusher) = of_this_process() else { return };
    flusher.suspensions.fetch_add(1, Ordering::AcqRel);
    flusher.wait(from_now(PATIENCE), || flusher.suspended.load(Ordering::Acquire));
}

pub fn resume() {
    let Some(flusher) = of_this_process() else { return };
    if flusher.suspensions.fetch_sub(1, Ordering::AcqRel) == 1 {
        flusher.wait(from_now(PATIENCE), || !flusher.suspended.load(Ordering::Acquire));
    }
}
