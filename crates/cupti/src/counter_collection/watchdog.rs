//! Telling the user about a thread that counter collection may have hung.
//!
//! Under counters, kernels run one at a time and a counted launch waits for the GPU. If a kernel is waiting for
//! the host or for a later kernel, the program hangs, and nothing can release it. Only another thread can then
//! say which kernel it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use filter::KernelNames;

use crate::client::Client;

const CHECK_EVERY: Duration = Duration::from_millis(50);
/// A queue of kernels that keeps a thread waiting this long is reported as possibly hung.
pub const LONG_WAIT: Duration = Duration::from_secs(5);
/// False alarms raise the limits no further than this, so that a real hang is still reported soon.
const LONGEST_RAISED_LIMIT: Duration = Duration::from_secs(10);

/// What a thread is waiting for.
#[derive(Clone, Copy)]
pub enum WaitingFor {
    /// The thread is launching the kernel, and the work before that must end first.
    EarlierWork,
    /// The thread is launching the kernel, and the launch returns when the kernel ends.
    ItsOwnKernel,
    /// The thread is waiting for the GPU, and the kernel is the last that was launched.
    LaunchedWork,
}

#[derive(Clone)]
struct Wait {
    /// The kernel's mangled name.
    kernel: Arc<str>,
    waiting_for: WaitingFor,
    began: Instant,
    limit: Duration,
    was_reported: bool,
}

#[derive(Default)]
struct State {
    /// The waits in progress, by thread id.
    waits: BTreeMap<u32, Wait>,
    /// The least limit of any new wait. A wait that was reported and then ended was a false alarm, and raises
    /// this, so that a program with many slow kernels does not get a warning for each.
    least_limit: Duration,
    /// The last kernel that was launched, unless it was allowed to run beside others.
    last_serial_kernel: Option<Arc<str>>,
}

pub struct Watchdog {
    client: &'static Client,
    state: Mutex<State>,
    thread: Once,
}

impl Watchdog {
    pub fn new(client: &'static Client) -> Self {
        Self { client, state: Mutex::default(), thread: Once::new() }
    }

    /// Warns unless this thread calls [`Self::end_wait`] within `limit`.
    pub fn begin_wait(&'static self, kernel: Arc<str>, waiting_for: WaitingFor, limit: Duration) {
        // Counters can do without the warning, so a thread that cannot start is no error.
        self.thread.call_once(|| drop(host::spawn_background("gputrace-watch", || self.run())));
        let mut state = host::lock(&self.state);
        let limit = limit.max(state.least_limit);
        let wait = Wait { kernel, waiting_for, began: Instant::now(), limit, was_reported: false };
        state.waits.insert(host::thread_id(), wait);
    }

    /// As [`Self::begin_wait`], for a thread that waits for the kernels launched so far. If the last of those
    /// runs as it would without gputrace, a long wait is not our doing, and is not watched.
    pub fn begin_wait_for_launched_work(&'static self) {
        let last_serial_kernel = host::lock(&self.state).last_serial_kernel.clone();
        if let Some(kernel) = last_serial_kernel {
            self.begin_wait(kernel, WaitingFor::LaunchedWork, LONG_WAIT);
        }
    }

    pub fn end_wait(&self) {
        let mut state = host::lock(&self.state);
        if let Some(wait) = state.waits.remove(&host::thread_id()).filter(|wait| wait.was_reported)
        {
            let raised_limit = LONGEST_RAISED_LIMIT.min(2 * wait.began.elapsed());
            state.least_limit = state.least_limit.max(raised_limit);
        }
    }

    pub fn set_last_serial_kernel(&self, kernel: Option<Arc<str>>) {
        host::lock(&self.state).last_serial_kernel = kernel;
    }

    fn run(&self) {
        loop {
            std::thread::sleep(CHECK_EVERY);
            let mut overdue = Vec::new();
            for wait in host::lock(&self.state).waits.values_mut() {
                if !wait.was_reported && wait.began.elapsed() >= wait.limit {
                    wait.was_reported = true;
                    overdue.push(wait.clone());
                }
            }
            overdue.iter().for_each(|wait| self.client.warn(wait.describe()));
        }
    }
}

impl Wait {
    fn describe(&self) -> String {
        let kernel = KernelNames::new(&self.kernel).short;
        let seconds = self.limit.as_secs_f64();
        match self.waiting_for {
            WaitingFor::ItsOwnKernel => format!(
                "the launch of {kernel} has been blocked for {seconds:.1} s, because under counters a launch waits for \
                 its kernel to end. If that kernel waits for the host or for another kernel, it never will: add \
                 `--concurrent-kernels {kernel}`"
            ),
            WaitingFor::EarlierWork => format!(
                "the launch of {kernel} has been blocked for {seconds:.1} s, because counters need earlier GPU work to \
                 end first. If an earlier kernel waits for the host or for another kernel, it never will: name that \
                 one with --concurrent-kernels"
            ),
            WaitingFor::LaunchedWork => format!(
                "the program has waited {seconds:.1} s for the GPU since it launched {kernel}. Under counters all \
                 kernels run one at a time, counted or not. If some wait for each other, they never end: name them \
                 with --concurrent-kernels"
            ),
        }
    }
}
