//! Sampling what the threads that call the GPU do between their calls, which explains why the GPU was idle.
//!
//! A thread of our own reads their Python frames through the kernel. No signal is sent and no thread is stopped, so no
//! system call is interrupted.

mod reader;

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use model::{Body, HostSample, Record, Span, StackId};
pub use reader::Program;
use reader::StackReader;

use crate::table::Table;

const SHORTEST_PERIOD_NS: u64 = 1_000_000;
const LONGEST_PERIOD_NS: u64 = 20_000_000;
/// While no thread calls the GPU, the period is the time since the last call divided by this.
const PERIODS_IN_A_SILENCE: u64 = 200;
/// With very many threads, the sampler sleeps at least this many times as long as it works.
const SLEEP_TO_WORK: u64 = 9;
/// A thread that has called more recently than this is not sampled. Its calls' own stacks say where it is.
const MIN_SILENCE_NS: u64 = 250_000;
/// Samples are held until a later call shows that they are of use, but no more than this many.
const MAX_HELD_SAMPLES: usize = 4096;

/// What one thread tells the sampler at each of its calls.
pub struct ThreadActivity {
    thread: u32,
    pthread: usize,
    cpu_clock: libc::clockid_t,
    last_call_at: AtomicU64,
    /// When the first call since the sampler last looked was made, or 0.
    first_call_at: AtomicU64,
    last_call_stack: AtomicU32,
    /// The address of the thread's `PyThreadState`, or 0.
    python_state: AtomicUsize,
}

impl ThreadActivity {
    #[inline]
    pub fn note_call(&self, stack: Option<StackId>, python_state: Option<usize>) {
        let now = host::now();
        self.last_call_stack.store(stack.map_or(0, StackId::get), Ordering::Relaxed);
        self.python_state.store(python_state.unwrap_or(0), Ordering::Relaxed);
        self.last_call_at.store(now, Ordering::Relaxed);
        if self.first_call_at.load(Ordering::Relaxed) == 0 {
            self.first_call_at.store(now, Ordering::Relaxed);
        }
    }

    /// `None` once the thread has ended.
    fn cpu_time(&self) -> Option<u64> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        let succeeded = unsafe { libc::clock_gettime(self.cpu_clock, &mut time) } == 0;
        succeeded.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

#[derive(Default)]
pub struct Sampler {
    pub is_paused: AtomicBool,
    /// The threads that are not yet in `state`. They have a lock of their own, so that a thread's first call never
    /// waits for a round of samples.
    newcomers: Mutex<Vec<WatchedThread>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    threads: Vec<WatchedThread>,
    /// When any thread last made a call.
    last_call_at: u64,
    finished: Vec<Record>,
    reader: StackReader,
}

struct WatchedThread {
    activity: Arc<ThreadActivity>,
    looked_at: u64,
    cpu_time: u64,
    /// Processor time that no sample has been marked as running for yet. Some kernels count it in steps of 10 ms.
    unaccounted_cpu: i64,
    last_ran_at: u64,
    /// The latest sample. It grows for as long as the thread is found doing the same.
    open: Option<Record>,
    /// Whether that sample found the thread still inside its last call.
    is_inside_call: bool,
}

impl Sampler {
    /// Starts sampling the calling thread, for as long as the result is kept.
    pub fn watch_this_thread(&self) -> Arc<ThreadActivity> {
        let mut cpu_clock = 0;
        // SAFETY: the thread is the calling one, and `cpu_clock` is a valid place for the result.
        let pthread = unsafe {
            libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock);
            libc::pthread_self()
        };
        let now = host::now();
        let activity = Arc::new(ThreadActivity {
            thread: host::thread_id(),
            pthread: pthread as usize,
            cpu_clock,
            last_call_at: now.into(),
            first_call_at: 0.into(),
            last_call_stack: 0.into(),
            python_state: 0.into(),
        });
        host::lock(&self.newcomers).push(WatchedThread {
            activity: Arc::clone(&activity),
            looked_at: now,
            cpu_time: activity.cpu_time().unwrap_or(0),
            unaccounted_cpu: 0,
            last_ran_at: now,
            open: None,
            is_inside_call: false,
        });
        activity
    }

    /// Looks at every thread once, and returns how long to wait before doing so again.
    pub fn sample(&self, table: &Mutex<Table>, program: Option<Program>) -> Duration {
        let began_at = host::now();
        let state = &mut *host::lock(&self.state);
        state.threads.append(&mut host::lock(&self.newcomers));
        let is_paused = self.is_paused.load(Ordering::Relaxed);
        for thread in &mut state.threads {
            let read_stack = |activity: &_| state.reader.read(table, program?, activity);
            thread.look(is_paused, read_stack, &mut state.finished);
            let called_at = thread.activity.last_call_at.load(Ordering::Relaxed);
            state.last_call_at = state.last_call_at.max(called_at);
        }
        let has_ended = |thread: &mut WatchedThread| Arc::strong_count(&thread.activity) == 1;
        for mut thread in state.threads.extract_if(.., has_ended) {
            thread.end_sample_at_call(&mut state.finished);
        }
        let now = host::now();
        let period = now.saturating_sub(state.last_call_at) / PERIODS_IN_A_SILENCE;
        let period = period.clamp(SHORTEST_PERIOD_NS, LONGEST_PERIOD_NS);
        Duration::from_nanos(period.max((now - began_at) * SLEEP_TO_WORK))
    }

    /// The samples that a later call has followed. The rest cannot explain any idle time yet, and would make the run
    /// seem to go on after its last call. With `is_last`, that includes those which are still growing.
    pub fn take_samples(&self, is_last: bool) -> Vec<Record> {
        let state = &mut *host::lock(&self.state);
        let last_call_at = state.last_call_at;
        if is_last {
            state.finished.extend(state.threads.iter_mut().filter_map(|thread| thread.open.take()));
            state.finished.iter_mut().for_each(|it| it.span.end = it.span.end.min(last_call_at));
            state.finished.retain(|sample| sample.span.start < sample.span.end);
        }
        let takes_all = state.finished.len() >= MAX_HELD_SAMPLES;
        state
            .finished
            .extract_if(.., |sample| takes_all || sample.span.end <= last_call_at)
            .collect()
    }
}

impl WatchedThread {
    /// A sample stands for the time since the last look, or since the thread's last call if that is later.
    fn look(
        &mut self,
        is_paused: bool,
        read_stack: impl FnOnce(&ThreadActivity) -> Option<StackId>,
        finished: &mut Vec<Record>,
    ) {
        self.end_sample_at_call(finished);
        let now = host::now();
        let last_call_at = self.activity.last_call_at.load(Ordering::Relaxed);
        let looked_at = std::mem::replace(&mut self.looked_at, now);
        let cpu_time = self.activity.cpu_time().unwrap_or(self.cpu_time);
        let ran_for = cpu_time.saturating_sub(std::mem::replace(&mut self.cpu_time, cpu_time));
        if ran_for > 0 {
            self.last_ran_at = now;
        }
        if is_paused || now < last_call_at + MIN_SILENCE_NS {
            finished.extend(self.open.take());
            return;
        }

        let span = Span { start: looked_at.max(last_call_at), end: now };
        // Up to its last call, the thread is taken to have been running.
        let is_running = self.was_running(span, ran_for.saturating_sub(span.start - looked_at));
        let body = Body::HostSample(HostSample { is_running });
        let stack = match &self.open {
            // A thread that has not run for a while cannot have moved.
            Some(open) if now - self.last_ran_at > LONGEST_PERIOD_NS => open.stack,
            _ => read_stack(&self.activity),
        };
        let call_stack = StackId::new(self.activity.last_call_stack.load(Ordering::Relaxed));
        self.is_inside_call = stack == call_stack;
        match &mut self.open {
            Some(open) if open.stack == stack && open.body == body => open.span.end = now,
            open => {
                let sample = Record { stack, ..Record::new(span, self.activity.thread, 0, body) };
                finished.extend(open.replace(sample));
            }
        }
    }

    /// If the thread has made a call, its latest sample is taken to have lasted until then. That does not hold for a
    /// thread that was found waiting inside the call before, since it must have left that one first.
    fn end_sample_at_call(&mut self, finished: &mut Vec<Record>) {
        let called_at = self.activity.first_call_at.swap(0, Ordering::Relaxed);
        if let Some(mut sample) = self.open.take_if(|_| called_at != 0) {
            let lasted_until =
                if self.is_inside_call { sample.span.end.min(called_at) } else { called_at };
            sample.span.end = lasted_until.max(sample.span.start);
            finished.push(sample);
            self.unaccounted_cpu = 0;
        }
    }

    fn was_running(&mut self, span: Span, ran_for: u64) -> bool {
        let length = (span.end - span.start) as i64;
        self.unaccounted_cpu += ran_for as i64;
        let is_running = 2 * self.unaccounted_cpu >= length;
        self.unaccounted_cpu -= if is_running { length } else { 0 };
        is_running
    }
}
