//! Hardware counters for each dispatch.
//!
//! The profiler names a range only by its position, so values are matched to launches by order. A
//! GPU's lock is held from the entry of a launch to its exit, to keep the two orders the same.

mod chip;
mod gpu;
mod profiler;
mod session;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use backend::{Dispatch, DispatchChooser, Verdict};
pub use chip::{Chip, chips_present};
use foldhash::HashMap;
use gpu::Gpu;
use record::{Fact, LossCause};
use session::{Session, Wanted};

use crate::Result;
use crate::abi::Handle;
use crate::tracer::Tracer;

/// Counters inside the SM make each dispatch about ten times as slow as those outside it.
pub fn is_costly(counter: &str) -> bool {
    ["sm__", "smsp__", "l1tex__"].iter().any(|unit| counter.starts_with(unit))
}

/// Without replay, a kernel's timestamps are taken inside its range, and such a counter sees that.
pub fn counts_elapsed_time(counter: &str) -> bool {
    ["elapsed", "time_duration", "per_second", "gr__cycles"]
        .iter()
        .any(|sign| counter.contains(sign))
}

pub(crate) struct Launch<'a> {
    pub context: Handle,
    pub stream: Handle,
    pub name: &'a CStr,
    pub correlation: u32,
}

#[derive(Default)]
pub(crate) struct Counting {
    active: AtomicBool,
    chooser: Mutex<Option<&'static dyn DispatchChooser>>,
    /// A lock for each, since one GPU's kernel may be waiting for a launch on another.
    gpus: Mutex<BTreeMap<u32, &'static Mutex<Gpu>>>,
    /// By the handle of the executable graph.
    graphs: Mutex<HashMap<usize, BuiltGraph>>,
    /// Streams being captured. Starting or stopping the profiler would invalidate their captures.
    captures: AtomicU32,
    /// Not yet sent.
    losses: Mutex<BTreeMap<LossCause, u64>>,
}

#[derive(Clone)]
struct BuiltGraph {
    kernels: Arc<[String]>,
    countable: bool,
}

/// What to do when the driver call that is in progress returns.
enum AtExit {
    Nothing,
    Launched { context: Handle, wanted: Option<Wanted> },
    GraphLaunched { context: Handle, graph: Handle, kernels: Vec<Wanted> },
    GraphBuilt(Option<BuiltGraph>),
    Uncounted(LossCause),
    CaptureBegan,
    CaptureEnded,
}

/// With no destructor, so that it still works in launches made while the thread or process ends.
type Held = ManuallyDrop<(Option<MutexGuard<'static, Gpu>>, AtExit)>;

thread_local! {
    static HELD: Cell<Option<Held>> = const { Cell::new(None) };
}

impl Counting {
    /// Sets who picks the dispatches. With `None`, the last values are sent and counting stops.
    pub fn choose_with(&self, tracer: &Tracer, chooser: Option<&'static dyn DispatchChooser>) {
        *host::lock(&self.chooser) = chooser;
        if chooser.is_none() {
            self.collect_all(tracer);
        }
        self.active.store(chooser.is_some(), Ordering::Release);
    }

    #[inline]
    pub fn launch_begins<'a>(&self, tracer: &Tracer, launch: impl FnOnce() -> Launch<'a>) {
        if !self.is_active() {
            return;
        }
        let Launch { context, stream, name, correlation } = launch();
        // A captured launch runs nothing.
        // SAFETY: the stream is the one that the program is launching on.
        if self.is_capturing() && unsafe { tracer.driver.is_capturing(stream) } {
            return;
        }
        self.hold(tracer, context, |gpu, choose| {
            let choice = match choose(&name.to_string_lossy(), false) {
                Verdict::Count(_) if self.is_capturing() => {
                    return Ok(AtExit::Uncounted(LossCause::LaunchedDuringCapture));
                }
                Verdict::Count(choice) => {
                    gpu.start_for_kernel(tracer, context, &choice).map(|()| Some(choice))?
                }
                Verdict::Skip => gpu
                    .session_on(context)
                    .map_or(Ok(()), Session::expect_unwanted)
                    .map(|()| None)?,
                Verdict::Avoid { wanted } => {
                    gpu.stop()?;
                    return Ok(if wanted {
                        AtExit::Uncounted(LossCause::CommunicationSkipped)
                    } else {
                        AtExit::Nothing
                    });
                }
            };
            let correlation = tracer.correlation.widen(correlation);
            Ok(AtExit::Launched {
                context,
                wanted: choice.map(|choice| Wanted {
                    correlation,
                    group: choice.group,
                    position: None,
                }),
            })
        });
    }

    /// The driver chains a graph's kernels to each other, unless kernel replay is running while it
    /// builds the graph. Replay then never runs the chained ones, and the program gets wrong results.
    /// So only a graph that was built under replay is ever counted.
    ///
    /// # Safety
    /// `graph` must be a handle that the program is passing to the driver.
    pub unsafe fn graph_build_begins(
        &self,
        tracer: &Tracer,
        context: Handle,
        graph: Handle,
        updated: Option<Handle>,
    ) {
        if !self.is_active() {
            return;
        }
        let was_countable = updated.is_none_or(|executable| {
            host::lock(&self.graphs).get(&executable.addr()).is_some_and(|built| built.countable)
        });
        // SAFETY: the caller's promise.
        let kernels = unsafe { tracer.driver.graph_kernels(graph) };
        self.hold(tracer, context, |gpu, choose| {
            let Some(kernels) = kernels else { return Ok(AtExit::GraphBuilt(None)) };
            let choice = (kernels.iter())
                .find_map(|name| choose(name, true).choice().cloned())
                .filter(|_| was_countable && !self.is_capturing());
            if let Some(choice) = &choice {
                gpu.start_for_graph(tracer, context, choice, kernels.len())?;
            }
            let built = BuiltGraph { kernels: kernels.into(), countable: choice.is_some() };
            Ok(AtExit::GraphBuilt(Some(built)))
        });
    }

    /// A graph's kernels are counted all together or not at all, and only under kernel replay: a graph
    /// launch breaks a profiler that is running without it.
    pub fn graph_launch_begins(
        &self,
        tracer: &Tracer,
        context: Handle,
        graph: Option<Handle>,
        correlation: u32,
    ) {
        if !self.is_active() {
            return;
        }
        let known = graph
            .and_then(|graph| Some((graph, host::lock(&self.graphs).get(&graph.addr())?.clone())));
        self.hold(tracer, context, |gpu, choose| {
            gpu.stop()?;
            let Some((graph, BuiltGraph { kernels: names, countable })) = known else {
                return Ok(AtExit::Uncounted(LossCause::GraphNotCounted));
            };
            let verdicts: Vec<_> = names.iter().map(|name| choose(name, false)).collect();
            let Some(choice) = verdicts.iter().find_map(Verdict::choice) else {
                let skips = verdicts
                    .iter()
                    .any(|verdict| matches!(verdict, Verdict::Avoid { wanted: true }));
                return Ok(if skips {
                    AtExit::Uncounted(LossCause::CommunicationSkipped)
                } else {
                    AtExit::Nothing
                });
            };
            if !countable {
                return Ok(AtExit::Uncounted(LossCause::GraphNotCounted));
            }
            if self.is_capturing() {
                return Ok(AtExit::Uncounted(LossCause::LaunchedDuringCapture));
            }
            if verdicts.iter().any(|verdict| matches!(verdict, Verdict::Avoid { .. })) {
                return Ok(AtExit::Uncounted(LossCause::CommunicationSkipped));
            }
            gpu.start_for_graph(tracer, context, choice, names.len())?;
            let correlation = tracer.correlation.widen(correlation);
            let kernels = (0..).zip(&verdicts).map(|(position, verdict)| Wanted {
                correlation,
                group: verdict
                    .choice()
                    .filter(|own| own.counters == choice.counters)
                    .unwrap_or(choice)
                    .group,
                position: Some(position),
            });
            Ok(AtExit::GraphLaunched { context, graph, kernels: kernels.collect() })
        });
    }

    pub fn capture_begins(&self, tracer: &Tracer) {
        if self.is_active() {
            self.captures.fetch_add(1, Ordering::AcqRel);
            self.collect_all(tracer);
            HELD.set(Some(ManuallyDrop::new((None, AtExit::CaptureBegan))));
        }
    }

    /// # Safety
    /// `stream` must be a handle that the program is passing to the driver.
    pub unsafe fn capture_ends(&self, tracer: &Tracer, stream: Handle) {
        // Not judged by the call's result, since a capture that failed ends too.
        // SAFETY: the caller's promise.
        if self.is_capturing() && unsafe { tracer.driver.is_capturing(stream) } {
            HELD.set(Some(ManuallyDrop::new((None, AtExit::CaptureEnded))));
        }
    }

    #[inline]
    pub fn call_ends(&self, tracer: &Tracer, succeeded: bool, executable: impl Fn() -> Handle) {
        let Some((mut gpu, at_exit)) = HELD.take().map(ManuallyDrop::into_inner) else { return };
        match (at_exit, succeeded, gpu.as_deref_mut()) {
            (AtExit::CaptureBegan, false, _) | (AtExit::CaptureEnded, ..) => {
                _ = self.captures.fetch_sub(1, Ordering::AcqRel)
            }
            (AtExit::GraphBuilt(built), true, _) => {
                let (mut graphs, handle) = (host::lock(&self.graphs), executable().addr());
                graphs.remove(&handle);
                graphs.extend(built.map(|built| (handle, built)));
            }
            (AtExit::Uncounted(cause), true, _) => self.lose(cause, 1),
            (AtExit::Launched { context, wanted }, true, Some(gpu)) => {
                gpu.session_on(context).into_iter().for_each(|session| session.launched([wanted]));
            }
            (AtExit::GraphLaunched { context, graph, kernels }, true, Some(gpu)) => {
                let unmatched = gpu.attempt(tracer, |gpu| {
                    let Some(session) = gpu.session_on(context) else { return Ok(0) };
                    session.launched(kernels.into_iter().map(Some));
                    session.collect(tracer)
                });
                if unmatched != Some(0) {
                    // It would fail again, so later launches are spared the replay.
                    host::lock(&self.graphs).remove(&graph.addr());
                    self.lose(LossCause::GraphNotCounted, 1);
                }
            }
            _ => {}
        }
    }

    pub fn collect_all(&self, tracer: &Tracer) {
        self.each_gpu(tracer, |gpu| gpu.collect(tracer));
    }

    pub fn context_ends(&self, tracer: &Tracer, context: Handle) {
        self.each_gpu(tracer, |gpu| {
            if gpu.session_on(context).is_some() { gpu.close(tracer) } else { Ok(()) }
        });
    }

    pub fn report_losses(&self, tracer: &Tracer) {
        let losses = std::mem::take(&mut *host::lock(&self.losses));
        losses.into_iter().for_each(|(cause, count)| {
            tracer.sink.fact(Fact::Loss { cause, count, time: host::now() })
        });
    }

    fn lose(&self, cause: LossCause, count: u64) {
        if count > 0 {
            *host::lock(&self.losses).entry(cause).or_default() += count;
        }
    }

    fn is_active(&self) -> bool {
        self.active.load(Ordering::Acquire)
    }

    fn is_capturing(&self) -> bool {
        self.captures.load(Ordering::Acquire) > 0
    }

    fn each_gpu(&self, tracer: &Tracer, action: impl Fn(&mut Gpu) -> Result<()>) {
        let gpus: Vec<_> = host::lock(&self.gpus).values().copied().collect();
        gpus.into_iter().for_each(|gpu| _ = host::lock(gpu).attempt(tracer, &action));
    }

    /// Takes the lock of the context's GPU until [`Self::call_ends`]. `begin` is given the chooser.
    fn hold(
        &self,
        tracer: &Tracer,
        context: Handle,
        begin: impl FnOnce(&mut Gpu, &dyn Fn(&str, bool) -> Verdict) -> Result<AtExit>,
    ) {
        // If an exit never came, this thread must not wait for itself.
        drop(HELD.take().map(ManuallyDrop::into_inner));
        let Ok((device, _)) = tracer.cupti.identify(context) else { return };
        let gpu = *host::lock(&self.gpus)
            .entry(device)
            .or_insert_with(|| Box::leak(Box::new(Mutex::new(Gpu::new(device)))));
        let mut gpu = host::lock(gpu);
        let Some(chooser) = *host::lock(&self.chooser) else {
            // Counting is ending, and this launch would add a range that nobody expects.
            gpu.attempt(tracer, |gpu| gpu.collect(tracer));
            return;
        };
        let at_exit = gpu.attempt(tracer, |gpu| {
            let chip = gpu.chip(tracer)?;
            begin(gpu, &|mangled_name, foreseen| {
                chooser.choose(&Dispatch { foreseen, mangled_name, device, chip: &chip })
            })
        });
        HELD.set(Some(ManuallyDrop::new((Some(gpu), at_exit.unwrap_or(AtExit::Nothing)))));
    }
}
