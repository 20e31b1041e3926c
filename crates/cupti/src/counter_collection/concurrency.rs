//! Letting kernels that wait for each other run together, in a run that otherwise serialises everything.
//!
//! Counting needs serial tracing, since concurrent tracing adds instructions to every warp. But serial tracing
//! alone would hang such kernels, even with the profiler stopped. So their context is switched to concurrent
//! tracing until they have ended. Other contexts, and other GPUs, go on being counted.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::abi::Handle;
use crate::abi::activity::{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_KERNEL};
use crate::abi::cuda::{CU_EVENT_DISABLE_TIMING, CUDA_ERROR_NOT_READY, PER_THREAD_STREAM};
use crate::api::Cupti;
use crate::driver::Driver;
use crate::error::{Error, Result};

/// How long the first counted launch waits for concurrent kernels to end. Each wait that times out halves the limit.
const FIRST_WAIT_LIMIT: Duration = Duration::from_secs(2);
const LEAST_WAIT_LIMIT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub enum TraceMode {
    Serial,
    Concurrent,
}

/// The contexts that have a tracing mode of their own, by the address of their handle. The map is `None`
/// until the first context gets one.
#[derive(Default)]
pub struct TraceModes(Mutex<Option<HashMap<usize, TraceMode>>>);

impl TraceModes {
    /// # Safety
    /// `context` must be live.
    pub unsafe fn set(&self, cupti: &Cupti, context: Handle, mode: TraceMode) -> Result<()> {
        let mut modes = host::lock(&self.0);
        // Once one context has its own mode, CUPTI 13.5 traces no kernels in a new one until that has one too.
        let is_set = match modes.as_ref() {
            Some(modes) => modes.get(&context.addr()) == Some(&mode),
            None => mode == TraceMode::Serial,
        };
        if is_set {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { switch(cupti, context, mode) }?;
        modes.get_or_insert_default().insert(context.expose_provenance(), mode);
        Ok(())
    }

    pub fn is_concurrent(&self, context: Handle) -> bool {
        let modes = host::lock(&self.0);
        modes.as_ref().and_then(|modes| modes.get(&context.addr())) == Some(&TraceMode::Concurrent)
    }

    pub fn context_ends(&self, context: Handle) {
        if let Some(modes) = host::lock(&self.0).as_mut() {
            modes.remove(&context.addr());
        }
    }

    /// Makes every context that has its own mode concurrent, as the process is once counting has stopped.
    pub fn release_all(&self, cupti: &Cupti) {
        for (&context, mode) in host::lock(&self.0).iter_mut().flatten() {
            *mode = TraceMode::Concurrent;
            // SAFETY: a context is removed before it ends.
            let _ = unsafe { switch(cupti, std::ptr::with_exposed_provenance_mut(context), *mode) };
        }
    }
}

/// # Safety
/// `context` must be live.
unsafe fn switch(cupti: &Cupti, context: Handle, mode: TraceMode) -> Result<()> {
    let [off, on] = match mode {
        TraceMode::Serial => [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_KERNEL],
        TraceMode::Concurrent => {
            [CUPTI_ACTIVITY_KIND_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]
        }
    };
    // SAFETY: the caller's promise.
    unsafe {
        cupti
            .cuptiActivityDisableContext(context, off)
            .and_then(|()| cupti.cuptiActivityEnableContext(context, on))
    }
}

/// The kernels on one GPU that were allowed to run together, and may not have ended.
pub struct ConcurrentWork {
    /// For each stream, an event that is queued behind the last of those kernels.
    events: HashMap<StreamKey, Event>,
    wait_limit: Duration,
    /// A wait for these events has timed out, so later launches do not wait for them again.
    is_overdue: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct StreamKey {
    context: usize,
    stream: usize,
    /// The id of the launching thread if the handle stands for the per-thread stream, and otherwise 0.
    thread: u32,
}

struct Event(Handle);

// SAFETY: any thread may use an event.
unsafe impl Send for Event {}

impl Default for ConcurrentWork {
    fn default() -> Self {
        Self { events: HashMap::default(), wait_limit: FIRST_WAIT_LIMIT, is_overdue: false }
    }
}

impl ConcurrentWork {
    /// # Safety
    /// `stream` must be the one that the program has just launched on, and `context` must be current.
    pub unsafe fn launched(
        &mut self,
        driver: &Driver,
        context: Handle,
        stream: Handle,
    ) -> Result<()> {
        let thread = if stream == PER_THREAD_STREAM { host::thread_id() } else { 0 };
        let key = StreamKey { context: context.addr(), stream: stream.addr(), thread };
        let mut event = self.events.get(&key).map_or(std::ptr::null_mut(), |event| event.0);
        // SAFETY: the event is ours, and the stream is the caller's promise.
        unsafe {
            if event.is_null() {
                driver.cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING)?;
                self.events.insert(key, Event(event));
            }
            driver.cuEventRecord(event, stream)
        }
    }

    /// Waits for the kernels, and returns whether they have all ended. They may be waiting for a launch that the
    /// program has yet to make, so the wait is limited.
    pub fn wait(&mut self, driver: &Driver) -> bool {
        let deadline =
            Instant::now() + if self.is_overdue { Duration::ZERO } else { self.wait_limit };
        while !self.have_ended(driver) {
            if Instant::now() >= deadline {
                if !std::mem::replace(&mut self.is_overdue, true) {
                    self.wait_limit = LEAST_WAIT_LIMIT.max(self.wait_limit / 2);
                }
                return false;
            }
            host::sleep(Duration::from_micros(100));
        }
        self.is_overdue = false;
        true
    }

    /// Forgets a context's events, which the driver destroys with the context.
    pub fn context_ends(&mut self, context: Handle) {
        self.events.retain(|key, _| key.context != context.addr());
    }

    fn have_ended(&mut self, driver: &Driver) -> bool {
        // SAFETY: the events are ours, and one that is destroyed is not kept.
        self.events.retain(|_, event| unsafe {
            let status = driver.cuEventQuery(event.0);
            let is_running =
                matches!(status, Err(Error::Driver { code: CUDA_ERROR_NOT_READY, .. }));
            if !is_running {
                let _ = driver.cuEventDestroy_v2(event.0);
            }
            is_running
        });
        self.events.is_empty()
    }
}
