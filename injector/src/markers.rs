//! Markers, written to the capture on the thread that makes them.

use std::sync::Mutex;

use filter::OpenRanges;
use model::{MarkerEvent, Record, Request};
use sdk::tool::DirectRecorder;

use crate::lifecycle::Injector;
use crate::pages;
use crate::session::Session;

pub struct MarkerRecorder {
    session: &'static Session,
    /// The open ranges that `--marker-include` matches. They are followed only where they decide which launches
    /// get counters. For traces, the timeline applies the filter.
    chosen_ranges: Option<Mutex<OpenRanges>>,
}

impl MarkerRecorder {
    pub fn start(session: &'static Session, request: &Request) -> Self {
        let pattern = request.filter.marker.as_ref().filter(|_| request.counters.is_some());
        let chosen_ranges = pattern.map(|pattern| Mutex::new(OpenRanges::new(pattern)));
        let mut context = sdk::Context::new();
        // Neither of these can fail: the context is new, and needs no vendor's library.
        let _ = context
            .take_markers_directly(DirectRecorder { marker: record_marker, data: record_data });
        let _ = context.start();
        Self { session, chosen_ranges }
    }

    pub fn is_in_chosen_range(&self) -> bool {
        let covers = |ranges| {
            host::uninterrupted(|| host::lock::<OpenRanges>(ranges).cover(host::thread_id()))
        };
        self.chosen_ranges.as_ref().is_some_and(covers)
    }
}

pub fn record_marker(event: &MarkerEvent) {
    let Some(recorder) = Injector::marker_recorder() else { return };
    pages::append(recorder.session, event);
    if let Some(ranges) = &recorder.chosen_ranges {
        host::on_own_stack(|| host::lock(ranges).add(event.thread, event.range, &event.marker));
    }
}

fn record_data(record: &Record) {
    if let Some(recorder) = Injector::marker_recorder() {
        pages::append(recorder.session, record);
    }
}
