//! Markers, written to the capture on the thread that makes them.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

use capture::{MarkerPage, ProcessWriter};
use filter::OpenRanges;
use model::Request;

use crate::session::Session;

pub struct MarkerRecorder {
    /// The open ranges that `--marker-include` matches. They are followed only where they decide which launches
    /// get counters. For traces, the timeline applies the filter.
    chosen_ranges: Option<Arc<Mutex<OpenRanges>>>,
}

impl MarkerRecorder {
    #[cold]
    pub fn start(session: &'static Session, request: &Request) -> Self {
        let pattern = request.filter.marker.as_ref().filter(|_| request.counters.is_some());
        let chosen_ranges = pattern.map(|pattern| Arc::new(Mutex::new(OpenRanges::new(pattern))));
        let shared = chosen_ranges.clone();
        let mut context = sdk::Context::new();
        // None of these can fail: the context is new, and needs no vendor's library.
        let _ = context.on_model_marker(move |event| {
            write(session, |writer, page| writer.marker(page, event));
            if let Some(ranges) = &shared {
                host::lock(ranges).add(event.thread, event.range, &event.marker);
            }
        });
        let _ = context.on_model_marker_data(move |record| {
            write(session, |writer, page| writer.marker_record(page, record));
        });
        let _ = context.start();
        Self { chosen_ranges }
    }

    pub fn is_in_chosen_range(&self) -> bool {
        self.chosen_ranges
            .as_ref()
            .is_some_and(|ranges| host::lock(ranges).cover(host::thread_id()))
    }
}

/// The page that one thread appends its markers to.
struct ThreadPage {
    fork_generation: u32,
    page: Option<MarkerPage>,
}

thread_local! {
    // The page has no destructor, so that markers in the program's own destructors are still written.
    static PAGE: ManuallyDrop<RefCell<ThreadPage>> =
        const { ManuallyDrop::new(RefCell::new(ThreadPage { fork_generation: 0, page: None })) };
    static UNMAP_AT_THREAD_EXIT: UnmapPage = const { UnmapPage };
}

struct UnmapPage;

impl Drop for UnmapPage {
    fn drop(&mut self) {
        PAGE.with(|page| page.try_borrow_mut().map(|mut page| page.page = None).ok());
    }
}

#[inline]
fn write(
    session: &Session,
    append: impl FnOnce(&ProcessWriter, &mut Option<MarkerPage>) -> capture::Result<()>,
) {
    PAGE.with(|page| {
        // The page is already borrowed if a signal handler makes a marker in the middle of another.
        let Ok(mut page) = page.try_borrow_mut() else { return };
        let fork_generation = host::fork_generation();
        // A forked child must not append to the page that it shares with its parent.
        if page.page.is_none() || page.fork_generation != fork_generation {
            *page = ThreadPage { fork_generation, page: None };
            let _ = UNMAP_AT_THREAD_EXIT.try_with(|_| {});
        }
        session.write(|writer| append(writer, &mut page.page));
    });
}
