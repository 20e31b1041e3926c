//! GPU activity, streamed to the capture while the program runs.

use std::sync::Arc;

use filter::CallFilter;
use host::ForkLocal;
use record::{Domain, Fact, LossCause, Request};
use sdk::{Batch, Buffer, BufferConfig, Context, Kind, Operations, Search};

use crate::chooser::Chooser;
use crate::session::{self, Session};
use crate::{flusher, hooks, pausing};

pub fn start() {
    static STARTED: ForkLocal<()> = ForkLocal::new();
    STARTED.get_or_init(|| {
        let Some(request) = session::request().filter(|request| request.needs_gpu()) else {
            return;
        };
        let Some(session) = Session::get() else { return };
        if let Err(mut error) = trace(session, request) {
            // CUPTI knows the name only of a tool that gave it one.
            if let (sdk::Error::Nvidia(sdk::NvidiaError::Taken(name)), Some(holder)) =
                (&mut error, hooks::rivals::holder())
            {
                *name = holder.into();
            }
            session.fact(&Fact::Problem { message: format!("GPU work is not recorded: {error}") });
        }
    });
}

fn trace(session: &'static Session, request: &'static Request) -> sdk::Result<()> {
    sdk::set_search(Search { explicit: request.cupti.clone(), program: None });
    let buffer = Buffer::new(BufferConfig::default(), move |batch| store(session, &batch))?;
    let mut context = Context::new();
    let wants = |domain| request.domains.contains(&domain);

    for (domain, kind) in
        [(Domain::RuntimeApi, Kind::RuntimeApi), (Domain::DriverApi, Kind::DriverApi)]
    {
        context.trace(kind, operations(request, domain), &buffer)?;
    }
    for (kind, wanted) in [
        (Kind::KernelDispatch, wants(Domain::Kernel) || request.counters.is_some()),
        (Kind::GraphLaunch, request.whole_graphs && (wants(Domain::Kernel) || wants(Domain::Copy))),
        (Kind::MemoryCopy, wants(Domain::Copy)),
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
    context.start()?;
    // A thread that was let go after a fatal signal may have blocked it since.
    flusher::start(session, hooks::give_way).map_err(sdk::Error::Thread)?;
    hooks::watch_endings();
    Ok(())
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
