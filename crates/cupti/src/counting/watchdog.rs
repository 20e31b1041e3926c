//! Telling the user about a launch that counter collection is holding up.
//!
//! A counted launch waits for the GPU. If a kernel there is waiting for the host in turn, the program hangs,
//! and nothing can release it. Only another thread can then say which launch it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use filter::KernelNames;

use crate::client::Client;

const CHECK_EVERY: Duration = Duration::from_millis(50);

/// What a launch is waiting for.
#[derive(Clone, Copy)]
pub enum WaitingFor {
    EarlierWork,
    ItsOwnKernel,
}

struct Wait {
    /// The kernel's mangled name.
    kernel: Arc<str>,
    waiting_for: WaitingFor,
    began: Instant,
    limit: Duration,
}

pub struct Watchdog {
    client: &'static Client,
    /// By GPU, each of which has one launch in progress at most.
    waits: Mutex<BTreeMap<u32, Wait>>,
    thread: Once,
}

impl Watchdog {
    pub fn new(client: &'static Client) -> Self {
        Self { client, waits: Mutex::default(), thread: Once::new() }
    }

    /// Warns unless [`Self::stand_down`] comes within `limit`.
    pub fn watch(
        &'static self,
        device: u32,
        kernel: &Arc<str>,
        waiting_for: WaitingFor,
        limit: Duration,
    ) {
        // Counters can do without the warning, so a thread that cannot start is no error.
        self.thread.call_once(|| drop(host::spawn_background("gputrace-watch", || self.run())));
        let wait = Wait { kernel: Arc::clone(kernel), waiting_for, began: Instant::now(), limit };
        host::lock(&self.waits).insert(device, wait);
    }

    pub fn stand_down(&self, device: u32) {
        host::lock(&self.waits).remove(&device);
    }

    fn run(&self) {
        loop {
            std::thread::sleep(CHECK_EVERY);
            let is_overdue = |_: &u32, wait: &mut Wait| wait.began.elapsed() >= wait.limit;
            let overdue = Vec::from_iter(host::lock(&self.waits).extract_if(.., is_overdue));
            overdue.iter().for_each(|(_, wait)| self.client.warn(wait.describe()));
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
        }
    }
}
