//! Markers, written to the capture on the thread that makes them.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Mutex;

use filter::OpenRanges;
use host::ForkLocal;
use record::Request;
use record::capture::{self, MarkerPage, ProcessWriter};

use crate::session::{self, Session};

pub fn wanted() -> bool {
    session::request().is_some_and(Request::needs_markers)
}

/// Followed only where a marker range decides which launches get counters.
static CHOSEN_RANGES: ForkLocal<Mutex<OpenRanges>> = ForkLocal::new();

pub fn in_chosen_range() -> bool {
    CHOSEN_RANGES.get().is_some_and(|ranges| host::lock(ranges).cover(host::thread_id()))
}

/// Called before every marker, since a forked child inherits NVTX's tables but not our context.
#[inline]
pub fn start() {
    static STARTED: ForkLocal<()> = ForkLocal::new();
    STARTED.get_or_init(|| {
        let Some(session) = Session::get() else { return };
        let pattern = session::request()
            .filter(|request| request.counters.is_some())
            .and_then(|request| request.filter.marker.as_ref());
        let chosen = pattern
            .map(|pattern| CHOSEN_RANGES.get_or_init(|| Mutex::new(OpenRanges::new(pattern))));
        let mut context = sdk::Context::new();
        // None of these can fail: the context is new, and needs no vendor library.
        let _ = context.on_marker(move |event| {
            write(session, |writer, page| writer.marker(page, event));
            if let Some(ranges) = chosen {
                host::lock(ranges).add(event.thread, event.range, &event.marker);
            }
        });
        let _ = context.on_marker_data(move |record| {
            write(session, |writer, page| writer.marker_data(page, record));
        });
        let _ = context.start();
    });
}

struct ThreadPage {
    fork_generation: u32,
    page: Option<MarkerPage>,
}

thread_local! {
    // Without a destructor, so that markers in the program's own destructors are still written.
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
        // Already borrowed if a signal handler makes a marker in the middle of another.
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
