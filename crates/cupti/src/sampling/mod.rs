//! The service that samples the program counters of running kernels, with the reason why each warp was waiting.
//!
//! The hardware samples all the time, and a thread of ours reads what CUPTI has decoded. Nothing here makes the program
//! wait for the GPU. Samples say which function they are from, but not which launch or when.

mod rate;
mod reservation;
mod sampler;
mod session;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use backend::{SamplingChoice, Selection};
use model::LossCause;
use sampler::DECODING_PERIOD_MS;
use session::Session;

use crate::abi::Handle;
use crate::client::Client;
use crate::clock;
use crate::error::Error;
use crate::graphs::Graphs;
use crate::subscriber::{Action, DriverCall, ResourceChange, Service};

const READING_PERIOD: Duration = Duration::from_millis(100);
/// The time that a sample takes to get through CUPTI's two decoding threads.
const DECODING_TIME: Duration = Duration::from_millis(3 * DECODING_PERIOD_MS);
/// Samples are kept for this long after a pause begins, since they come late and the GPU lags behind the host.
const LINGER_NS: u64 = 250_000_000;

pub struct PcSampling {
    client: &'static Client,
    graphs: &'static Graphs,
    choice: OnceLock<SamplingChoice>,
    is_active: AtomicBool,
    /// Samples that are read after this time fall into a pause, and are left out.
    wanted_until: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A GPU can sample only one context at a time.
    sessions: Vec<Session>,
    /// The addresses of the contexts that have launched kernels, whether they could be sampled or not.
    known_contexts: BTreeSet<usize>,
    has_thread: bool,
}

thread_local! {
    /// The context's address and the number of unloads at this thread's last launch. That number tells a new
    /// context from an old one at the same address.
    static LAST_CONTEXT: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
}

impl PcSampling {
    pub fn new(client: &'static Client, graphs: &'static Graphs) -> Self {
        Self {
            client,
            graphs,
            choice: OnceLock::new(),
            is_active: AtomicBool::new(false),
            wanted_until: AtomicU64::new(0),
            state: Mutex::default(),
        }
    }

    pub fn select(&'static self, wanted: &Selection) {
        let Some(choice) = &wanted.sampling else { return };
        self.choice.get_or_init(|| choice.clone());
        let mut state = host::lock(&self.state);
        // What has been decoded so far belongs to the time before this change.
        self.read_all(&mut state);
        if wanted.paused {
            self.wanted_until.fetch_min(host::now() + LINGER_NS, Ordering::Relaxed);
        } else {
            self.wanted_until.store(u64::MAX, Ordering::Relaxed);
        }
        self.is_active.store(true, Ordering::Release);
        if !std::mem::replace(&mut state.has_thread, true)
            && let Err(error) =
                host::spawn_background("gputrace-sample", || self.read_until_finished())
        {
            self.is_active.store(false, Ordering::Release);
            self.report_failure(format!(
                "no kernel is sampled, since a thread could not be started: {error}"
            ));
        }
    }

    /// Sends the samples so far. It does not wait for the GPU.
    pub fn flush(&self) {
        if let Some(mut state) = self.read_latest() {
            state.sessions.iter_mut().for_each(Session::send);
        }
    }

    /// Sends the last samples. Switching a sampler off would wait for a kernel that hangs, so that needs an idle GPU.
    pub fn finish(&self, is_gpu_idle: bool) {
        let state = self.read_latest();
        self.is_active.store(false, Ordering::Release);
        for session in state.into_iter().flat_map(|mut state| std::mem::take(&mut state.sessions)) {
            if is_gpu_idle && !self.graphs.is_any_stream_capturing() {
                session.stop(self.wants_samples());
            } else {
                session.abandon();
            }
        }
    }

    /// Lets CUPTI decode the samples up to now, and reads them. `None` if there are none, or if our thread is stuck in
    /// a restart behind a kernel that hangs.
    fn read_latest(&self) -> Option<MutexGuard<'_, State>> {
        if !self.is_active() {
            return None;
        }
        (0..10).find_map(|_| {
            host::sleep(DECODING_TIME);
            let mut state = host::try_lock(&self.state)?;
            self.read_all(&mut state);
            Some(state)
        })
    }

    #[inline]
    fn is_active(&self) -> bool {
        self.is_active.load(Ordering::Acquire)
    }

    fn wants_samples(&self) -> bool {
        host::now() < self.wanted_until.load(Ordering::Relaxed)
    }

    fn read_until_finished(&self) {
        while self.is_active() {
            host::sleep(READING_PERIOD);
            clock::untraced(|| {
                let mut state = host::lock(&self.state);
                self.read_all(&mut state);
                // A capture that begins from now on waits for the lock.
                if !self.graphs.is_any_stream_capturing() {
                    self.each_session(&mut state, |session| {
                        if session.needs_restart() { session.restart() } else { Ok(()) }
                    });
                }
            });
        }
    }

    fn read_all(&self, state: &mut State) {
        self.each_session(state, |session| session.read(self.wants_samples()));
    }

    /// After one failure a GPU is left alone, and the program goes on without samples.
    fn each_session(&self, state: &mut State, action: impl Fn(&mut Session) -> Result<(), Error>) {
        for mut session in std::mem::take(&mut state.sessions) {
            match action(&mut session) {
                Ok(()) => state.sessions.push(session),
                Err(error) => {
                    self.report_failure(format!(
                        "GPU {} is no longer sampled: {error}",
                        session.device
                    ));
                    session.abandon();
                }
            }
        }
    }

    /// Sampling starts at a context's first launch, so that a process that only makes a context does not take the
    /// GPU's one sampler from a process that runs kernels.
    #[cold]
    fn start_on(&self, context: Handle) {
        let mut state = host::lock(&self.state);
        if !state.known_contexts.insert(context.addr()) {
            return;
        }
        let Some((choice, device)) = self.choice.get().zip(self.client.device_of(context)) else {
            return;
        };
        let Some(gpu) =
            self.client.devices().get(device as usize).filter(|_| choice.takes_device(device))
        else {
            return;
        };
        if state.sessions.iter().any(|session| session.device == device) {
            return self.report_failure(format!(
                "a second context on GPU {device} is not sampled, since a GPU can sample only one at a time"
            ));
        }
        // SAFETY: the session is ended before its context is.
        match unsafe { Session::start(self.client, context, gpu, &choice.settings) } {
            Ok(session) => state.sessions.push(session),
            Err(error) => self.report_failure(format!("GPU {device} is not sampled: {error}")),
        }
    }

    fn context_ends(&self, context: Handle) {
        let mut state = host::lock(&self.state);
        state.known_contexts.remove(&context.addr());
        if state.sessions.iter().any(|session| session.context() == context) {
            host::sleep(DECODING_TIME);
            self.read_all(&mut state);
            let ending = state.sessions.extract_if(.., |session| session.context() == context);
            ending.for_each(|session| session.stop(self.wants_samples()));
        }
    }

    fn report_failure(&self, message: String) {
        self.client.warn(format!("{message}. The program and its trace go on"));
        self.client.sink.loss(LossCause::NotSampled, 1);
    }
}

impl Service for PcSampling {
    #[inline]
    fn call_begins(&self, call: &DriverCall) {
        if !self.is_active() {
            return;
        }
        match call.action {
            Action::LaunchKernel { .. } | Action::LaunchGraph { .. } | Action::LegacyLaunch => {
                let current = (call.context.addr(), self.client.unloads());
                // Switching the sampler on could break a capture, so it waits for a launch after that.
                if LAST_CONTEXT.get() != current && !self.graphs.is_any_stream_capturing() {
                    LAST_CONTEXT.set(current);
                    self.start_on(call.context);
                }
            }
            // A restart that is under way would break the capture.
            Action::BeginCapture => drop(host::lock(&self.state)),
            _ => {}
        }
    }

    fn resource_changes(&self, change: &ResourceChange) {
        match *change {
            ResourceChange::ContextEnding(context) if self.is_active() => {
                self.context_ends(context)
            }
            // Samples refer to their module, whose place may next be taken by another.
            ResourceChange::ModuleUnloading if self.is_active() => {
                if let Some(mut state) = host::try_lock(&self.state) {
                    self.read_all(&mut state);
                }
            }
            _ => {}
        }
    }
}
