//! Turning the run's request into the SDK's services, whose records are streamed to the capture.

use std::sync::Arc;

use filter::CallFilter;
use model::{Buffering, Domain, Kind, Layer, LossCause, Metadata, Record, Request};
use sdk::{Buffer, BufferConfig, Context, Operations, Policy, Search};

use crate::chooser::CounterChooser;
use crate::lifecycle::Injector;
use crate::pausing::CollectionWindows;
use crate::session::Session;

/// Starts the contexts. They record once a back end is attached, and for the rest of the process's life.
pub fn start(injector: &'static Injector, session: &'static Session) -> sdk::Result<()> {
    let request = &injector.request;
    let windows = CollectionWindows::start(injector, session)?;
    let (mut context, buffer) = context_for(injector, session, request)?;
    if let Some(counters) = &request.counters {
        let chooser = CounterChooser::new(injector, session, counters, windows);
        context.count_dispatches(&buffer, move |dispatch| chooser.choose(dispatch))?;
    }
    context.start()
}

/// A context that records all that a request asks for, except for counters, and the buffer that it sends records to.
pub fn context_for(
    injector: &'static Injector,
    session: &'static Session,
    request: &Request,
) -> sdk::Result<(Context, Buffer)> {
    let mut search = Search::default();
    search.cupti = request.cupti.clone();
    search.for_counters = request.counters.is_some();
    sdk::set_search(search);

    let stacks = injector.stacks(session, request);
    let store = move |records: &[Record], dropped| {
        stacks.iter().for_each(|stacks| stacks.store_new_stacks());
        store(session, records, dropped)
    };
    let buffer = Buffer::for_model_records(buffer_config(request.buffer), store)?;
    let mut context = Context::new();
    for layer in Layer::ALL {
        let domain = Domain::of_layer(layer);
        if layer.main() == layer || request.traces(domain) {
            context.trace(sdk::Kind::of_layer(layer), wanted_calls(request, domain), &buffer)?;
        }
    }
    for &kind in Kind::ALL.iter().filter(|kind| kind.declaration().is_recorded(request)) {
        context.trace_model_kind(kind, &buffer)?;
    }
    if let Some(stacks) = stacks {
        context.record_stacks(stacks.recorder)?;
    }
    if let Some(sampling) = request.sampling {
        context.sample_program_counters(sampling, request.filter.devices.clone())?;
    }
    if request.measures_instructions() {
        context.on_module(|checksum, code| session.write_module(checksum, code))?;
    }
    Ok((context, buffer))
}

fn buffer_config(buffering: Buffering) -> BufferConfig {
    let default = BufferConfig::default();
    let size = buffering.size.map_or(default.size, |size| size as usize);
    let watermark = match buffering.watermark {
        Some(watermark) => watermark as usize,
        None => default.watermark.min(size / 2),
    };
    let policy = if buffering.discards { Policy::Discard } else { Policy::Lossless };
    BufferConfig { size, watermark, policy }
}

/// Launches and copies are always recorded, in both main layers, because only they tell who issued the GPU's work.
fn wanted_calls(request: &Request, domain: Domain) -> Operations {
    let has_include = request.scope.api_include.is_some();
    let has_exclude = request.scope.api_exclude.is_some();
    if !request.traces(domain) || request.essential_calls_only && !has_include {
        Operations::Essential
    } else if !has_include && !has_exclude {
        Operations::All
    } else {
        let filter = CallFilter::new(&request.scope);
        Operations::Matching(Arc::new(move |name| {
            Operations::Essential.include(name) || filter.takes(name)
        }))
    }
}

fn store(session: &Session, records: &[Record], dropped: u64) {
    session.write(|writer| writer.records(records));
    if dropped > 0 {
        let loss =
            Metadata::Loss { cause: LossCause::Discarded, count: dropped, time: host::now() };
        session.write_metadata(&loss);
    }
}
