//! Handing markers to the contexts, on the thread that makes them.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwapAny, Cache};
use backend::Sink;
use model::{
    Body, Marker, MarkerAction, MarkerData, MarkerDefinition, MarkerEvent, Metadata, Record, Span,
};

use crate::callback;
use crate::hub::{Hub, StartedContexts};
use crate::operations::Channel;
use crate::services::Services;

thread_local! {
    /// This thread's copy of the started contexts. Loading from an `ArcSwap` takes two locked instructions, a sixth of a marker's cost.
    static STARTED: RefCell<Option<Cache<&'static ArcSwapAny<StartedContexts>, StartedContexts>>> = const { RefCell::new(None) };
    /// Whether a marker is being delivered after `STARTED` was destroyed. This flag has no destructor, so it lasts longer.
    static IS_DELIVERING_LATE: Cell<bool> = const { Cell::new(false) };
}

/// Takes every marker in place of the contexts. Their cache and their guard against recursion are not safe in a signal
/// handler, so the injector uses this instead. It is no part of the public API.
#[doc(hidden)]
pub struct DirectRecorder {
    pub marker: fn(&MarkerEvent),
    pub data: fn(&Record),
}

pub(crate) static DIRECT_RECORDER: OnceLock<DirectRecorder> = OnceLock::new();

/// Marks this moment, for the contexts in this process.
pub fn mark(text: &str) {
    emit(MarkerAction::Mark, text);
}

/// Runs `body` between a push and a pop.
pub fn range<T>(text: &str, body: impl FnOnce() -> T) -> T {
    struct Pop;
    impl Drop for Pop {
        fn drop(&mut self) {
            emit(MarkerAction::Pop, "");
        }
    }
    emit(MarkerAction::Push, text);
    let _even_after_a_panic = Pop;
    body()
}

fn emit(action: MarkerAction, text: &str) {
    let marker = Marker { action, domain: "", text, category: 0, payload: None };
    deliver(&MarkerEvent { time: host::now(), thread: host::thread_id(), range: 0, marker });
}

#[inline]
pub(crate) fn deliver(event: &MarkerEvent) {
    match DIRECT_RECORDER.get() {
        Some(recorder) => (recorder.marker)(event),
        None => with_started(|started| deliver_to(started, event)),
    }
}

/// Calls `visit` with the contexts that are started, unless this thread is in a marker callback.
#[inline(always)]
fn with_started(visit: impl Fn(&[Arc<Services>])) {
    let hub = Hub::get();
    let cached = STARTED.try_with(|cache| {
        let mut cache = cache.try_borrow_mut().ok()?;
        // A forked child has a hub of its own.
        if !cache.as_ref().is_some_and(|cache| std::ptr::eq(cache.arc_swap(), &hub.started)) {
            std::mem::forget(cache.replace(Cache::new(&hub.started)));
        }
        cache.as_mut().map(|cache| visit(cache.load()))
    });
    // An error means that the thread is ending, and its cache is gone. If instead the cache was in use, a callback made
    // this marker, and it is dropped.
    if cached.is_err() && !IS_DELIVERING_LATE.replace(true) {
        callback::restricted(|| visit(&hub.started.load()));
        IS_DELIVERING_LATE.set(false);
    }
}

pub(crate) fn is_delivering() -> bool {
    STARTED.try_with(|cache| cache.try_borrow().is_err()).unwrap_or(false)
}

#[inline(always)]
fn deliver_to(started: &[Arc<Services>], event: &MarkerEvent) {
    for services in started {
        if let Some(on_marker) = &services.on_marker {
            callback::contained(|| on_marker(event));
        }
        if services.tracing_of(Channel::MARKERS).is_some() {
            services.route(&[event.to_record()]);
        }
    }
}

pub(crate) struct NvtxListener {
    /// Runs before anything is delivered, so that a forked child can start its contexts.
    pub prepare: fn(),
}

impl nvtx::Listener for NvtxListener {
    #[inline]
    fn marker(&self, event: &MarkerEvent) {
        (self.prepare)();
        deliver(event);
    }

    fn thread_named(&self, thread: u32, name: &str) {
        (self.prepare)();
        Hub::get().metadata(Metadata::ThreadName { thread, name: name.to_owned() });
    }

    fn data(&self, time: u64, thread: u32, data: MarkerData) {
        (self.prepare)();
        let body = Body::MarkerData(data);
        let record = Record::new(Span::instant(time), thread, 0, body);
        if let Some(recorder) = DIRECT_RECORDER.get() {
            return (recorder.data)(&record);
        }
        with_started(|started| {
            for on_data in started.iter().filter_map(|services| services.on_marker_data.as_ref()) {
                callback::contained(|| on_data(&record));
            }
        });
    }

    fn defined(&self, definition: &MarkerDefinition) {
        (self.prepare)();
        Hub::get().metadata(Metadata::MarkerDefinition(definition.clone()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::{Context, Error};

    struct MarksWhenDropped;

    impl Drop for MarksWhenDropped {
        fn drop(&mut self) {
            mark("last");
        }
    }

    thread_local!(static MARKS_AT_END: MarksWhenDropped = const { MarksWhenDropped });

    #[test]
    fn a_marker_callback_can_neither_recurse_nor_flush() {
        let mut context = Context::new();
        let (sender, seen) = mpsc::channel();
        let on_marker = move |event: &crate::MarkerEvent| {
            mark("again");
            crate::set_search(Default::default());
            sender
                .send((event.marker.action, matches!(crate::flush(), Err(Error::InCallback))))
                .unwrap();
        };
        context.on_marker(on_marker).unwrap();
        context.start().unwrap();
        std::panic::catch_unwind(|| range("fails", || panic!("in the body"))).unwrap_err();
        // A thread's locals are destroyed in the reverse order of their first use, so this marker outlives the cache.
        let ending_thread = std::thread::spawn(|| {
            MARKS_AT_END.with(|_| {});
            mark("first");
        });
        ending_thread.join().unwrap();
        context.stop().unwrap();
        assert_eq!(
            Vec::from_iter(seen.try_iter()),
            [MarkerAction::Push, MarkerAction::Pop, MarkerAction::Mark, MarkerAction::Mark]
                .map(|action| (action, true))
        );
        assert!(matches!(context.on_fact(|_| {}), Err(Error::ConfigurationLocked)));
    }
}
