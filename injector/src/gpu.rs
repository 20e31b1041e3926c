//! GPU activity, streamed to the capture while the program runs.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use filter::CallFilter;
use host::ForkLocal;
use record::{Buffering, Domain, Fact, Layer, LossCause, Request};
use sdk::{Batch, Buffer, BufferConfig, Context, Kind, Operations, Policy, Search, tool};

use crate::chooser::Chooser;
use crate::session::{self, Session};
use crate::{flusher, hooks, markers, pausing};

/// Set if CUPTI could not be started, so that a profiler in the program may try for itself.
pub static CUDA_FAILED: AtomicBool = AtomicBool::new(false);

pub fn start_cuda() {
    static STARTED: ForkLocal<()> = ForkLocal::new();
    if session::request().is_some_and(Request::needs_gpu) {
        let attach =
            || tool::attach_cuda().inspect_err(|_| CUDA_FAILED.store(true, Ordering::Relaxed));
        STARTED.get_or_init(|| start(attach));
    }
}

/// `None` leaves ROCm alone.
pub fn configure_rocm(version: u32, version_text: *const c_char) -> Option<*mut c_void> {
    session::request()?;
    let initialize = || {
        if markers::wanted() {
            markers::start();
        }
        start(tool::attach_rocm);
    };
    tool::configure_rocm(version, version_text, initialize).map_err(report).ok()
}

/// A process may start both vendors' runtimes, which then share the contexts and the flusher.
fn start(attach: fn() -> sdk::Result<()>) {
    static TRACING: ForkLocal<bool> = ForkLocal::new();
    let (Some(request), Some(session)) = (session::request(), Session::get()) else { return };
    if *TRACING
        .get_or_init(|| !request.needs_gpu() || trace(session, request).map_err(report).is_ok())
    {
        // Tracing may be partly on after a failure, and what it records must still be flushed.
        attach().unwrap_or_else(report);
        // A thread that was let go after a fatal signal may have blocked it since.
        let flushing = flusher::start(session, hooks::give_way).map_err(sdk::Error::Thread);
        // The vendor's own exit handler is in place by now, so ours will run before it.
        flushing.map_or_else(report, |()| hooks::watch_endings());
    }
}

fn report(error: sdk::Error) {
    if let Some(session) = Session::get() {
        session.fact(&Fact::Problem { message: format!("GPU work is not recorded: {error}") });
    }
}

fn trace(session: &'static Session, request: &'static Request) -> sdk::Result<()> {
    let mut search = Search::default();
    search.cupti = request.cupti.clone();
    search.for_counters = request.counters.is_some();
    sdk::set_search(search);
    let buffer = Buffer::new(buffer_config(request.buffer), move |batch| store(session, &batch))?;
    let mut context = Context::new();
    let wants = |domain| request.domains.contains(&domain);

    for layer in Layer::ALL
        .into_iter()
        .filter(|&layer| layer.main() == layer || wants(Domain::of_layer(layer)))
    {
        context.trace(
            Kind::of_layer(layer),
            operations(request, Domain::of_layer(layer)),
            &buffer,
        )?;
    }
    for (kind, wanted) in [
        (Kind::KernelDispatch, request.records_kernels()),
        (Kind::GraphLaunch, request.whole_graphs && (wants(Domain::Kernel) || wants(Domain::Copy))),
        (
            Kind::GraphNode,
            request.records_kernels() && wants(Domain::Marker) && !request.whole_graphs,
        ),
        (Kind::MemoryCopy, request.records_copies()),
        (Kind::CopyBatch, wants(Domain::Copy)),
        (Kind::Allocation, wants(Domain::Allocation)),
        (Kind::Scratch, wants(Domain::Scratch)),
        (Kind::GpuContext, true),
    ] {
        if wanted {
            context.trace(kind, Operations::All, &buffer)?;
        }
    }
    if let Some(counters) = &request.counters {
        let chooser = Chooser::new(session, request, counters);
        context.count_dispatches(&buffer, move |dispatch| chooser.choose(dispatch))?;
    }
    pausing::start(session, &request.collection)?;
    context.start()
}

fn buffer_config(Buffering { size, watermark, discards }: Buffering) -> BufferConfig {
    let usual = BufferConfig::default();
    let size = size.map_or(usual.size, |size| size as usize);
    let watermark = watermark.map_or(usual.watermark.min(size / 2), |watermark| watermark as usize);
    BufferConfig {
        size,
        watermark,
        policy: if discards { Policy::Discard } else { Policy::Lossless },
    }
}

/// Launches and copies are always recorded, in both layers, as they tell who issued the GPU's work.
fn operations(request: &Request, domain: Domain) -> Operations {
    let (include, exclude) = (&request.scope.api_include, &request.scope.api_exclude);
    if !request.domains.contains(&domain) || request.essential_calls_only && include.is_none() {
        Operations::Essential
    } else if include.is_none() && exclude.is_none() {
        Operations::All
    } else {
        let filter = CallFilter::new(&request.scope);
        Operations::Matching(Arc::new(move |name| {
            Operations::Essential.include(name) || filter.takes(name)
        }))
    }
}

fn store(session: &Session, batch: &Batch) {
    session.write(|writer| writer.records(batch.records));
    if batch.dropped > 0 {
        session.fact(&Fact::Loss {
            cause: LossCause::Discarded,
            count: batch.dropped,
            time: host::now(),
        });
    }
}
