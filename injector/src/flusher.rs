//! Getting GPU records out of the vendor's buffers: periodically, and when the process ends.
//!
//! The flushing is done on a thread of its own, since the thread that is ending may be in a signal handler.
//! Every public method but [`Flusher::spawn`] is safe to call there.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use model::Metadata;

use crate::lifecycle::Injector;
use crate::session::Session;

/// The time between flushes, which bounds what a killed program loses once its GPU is idle.
const PERIOD: Duration = Duration::from_millis(100);
/// How long an ending waits for GPU work that is still running.
const GPU_TIMEOUT: Duration = Duration::from_secs(1);
/// How long an ending waits in all. The last flush may need a lock that the ending thread holds.
const FINISH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Flusher {
    pub session: &'static Session,
    /// The first fatal signal that the process got, or 0. It decides the exit status.
    pub fatal_signal: AtomicI32,
    injector: &'static Injector,
    state: State,
}

#[derive(Default)]
struct State {
    thread: OnceLock<Thread>,
    /// Once the process is ending, the time at which it stops waiting for the last flush. Until then it is 0.
    deadline: AtomicU64,
    is_finished: AtomicBool,
    /// Rises while the last flush waits for the GPU, and stands still while it waits for a lock.
    heartbeat: AtomicU32,
    /// How many threads are about to `exec`.
    pending_execs: AtomicU32,
    /// Everything has been written for an `exec`, which may yet fail.
    is_suspended: AtomicBool,
}

impl Flusher {
    pub fn new(injector: &'static Injector, session: &'static Session) -> Self {
        Self { session, fatal_signal: AtomicI32::new(0), injector, state: State::default() }
    }

    /// Starts the flush thread, which runs `at_end` after its last flush.
    pub fn spawn(&'static self, at_end: fn()) -> std::io::Result<()> {
        let spawned = host::spawn_background("gputrace-flush", move || {
            self.run();
            at_end();
        });
        spawned.inspect_err(|_| self.state.is_finished.store(true, Ordering::Release))
    }

    fn run(&self) {
        let state = &self.state;
        state.thread.get_or_init(thread::current);
        while state.deadline.load(Ordering::Acquire) == 0 && !self.session.is_asked_to_finish() {
            let should_suspend = state.pending_execs.load(Ordering::Acquire) > 0;
            match (state.is_suspended.load(Ordering::Relaxed), should_suspend) {
                (false, false) => self.write_what_is_ready(),
                (false, true) => self.write_everything(sdk::force_flush),
                (true, false) => self.session.write_metadata(&Metadata::Resumed),
                (true, true) => {}
            }
            state.is_suspended.store(should_suspend, Ordering::Release);
            thread::park_timeout(PERIOD);
        }
        self.injector.late_start.cancel();
        self.write_everything(sdk::shutdown);
        self.injector.started_stacks().inspect(|stacks| stacks.recorder.stop());
        state.is_finished.store(true, Ordering::Release);
    }

    fn write_what_is_ready(&self) {
        let _ = sdk::flush();
        self.injector.started_stacks().inspect(|stacks| stacks.store_finished_samples());
    }

    /// Gives running GPU work a moment to end, and then calls `force`, which delivers the rest without times.
    fn write_everything(&self, force: fn() -> sdk::Result<()>) {
        let until = from_now(GPU_TIMEOUT);
        while matches!(sdk::flush(), Ok(false)) && host::now() < until {
            self.state.heartbeat.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(2));
        }
        self.session.report_abandoned_match();
        if force().is_ok() {
            self.injector.started_stacks().inspect(|stacks| stacks.store_everything());
            self.session.write_metadata(&Metadata::Finished { time: host::now() });
        }
    }

    /// Wakes the flush thread and waits for `is_done`. Returns false if the time `until` came first.
    fn wait(&self, until: u64, is_done: impl Fn() -> bool) -> bool {
        self.state.thread.get().into_iter().for_each(Thread::unpark);
        while !is_done() && !self.state.is_finished.load(Ordering::Acquire) {
            if host::now() >= until {
                return false;
            }
            host::sleep(Duration::from_millis(1));
        }
        true
    }

    /// Has everything written, for the last time.
    pub fn finish(&self) {
        self.finish_within(2 * FINISH_TIMEOUT);
    }

    /// As [`Self::finish`], but it returns false after `wait` if the flush is still worth waiting for.
    pub fn finish_within(&self, wait: Duration) -> bool {
        let deadline = &self.state.deadline;
        let first_deadline = from_now(FINISH_TIMEOUT);
        let _ = deadline.compare_exchange(0, first_deadline, Ordering::AcqRel, Ordering::Acquire);
        self.wait(from_now(wait), || host::now() >= deadline.load(Ordering::Acquire))
    }

    /// A number that changes for as long as the last flush is making progress.
    pub fn heartbeat(&self) -> u32 {
        self.state.heartbeat.load(Ordering::Relaxed)
    }

    /// Has everything written before an `exec`. If that fails, [`Self::resume`] takes the ending back.
    pub fn suspend(&self) {
        self.state.pending_execs.fetch_add(1, Ordering::AcqRel);
        self.wait(from_now(FINISH_TIMEOUT), || self.state.is_suspended.load(Ordering::Acquire));
    }

    pub fn resume(&self) {
        if self.state.pending_execs.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.wait(from_now(FINISH_TIMEOUT), || {
                !self.state.is_suspended.load(Ordering::Acquire)
            });
        }
    }
}

fn from_now(wait: Duration) -> u64 {
    host::now() + wait.as_nanos() as u64
}
