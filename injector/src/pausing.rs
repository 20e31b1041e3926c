//! Recording only in the windows that were asked for. The timeline trims to their exact edges.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use host::ForkLocal;
use record::{Collection, Fact, Schedule};

use crate::session::Session;

/// A thread can wake late, so recording goes on for this long before and after a scheduled window.
const MARGIN_NS: u64 = 50_000_000;
const LATE: &str = "recording resumed after a window of -P had begun, so records may be missing. \
    The process or the GPU's driver was held up: run it again";

static IN_REGION: ForkLocal<AtomicBool> = ForkLocal::new();
static FIRST_GPU_TIME: ForkLocal<OnceLock<u64>> = ForkLocal::new();

/// Must come before tracing starts.
pub fn start(session: &'static Session, collection: &'static Collection) -> sdk::Result<()> {
    match collection {
        Collection::Always => Ok(()),
        Collection::Regions => {
            let in_region = IN_REGION.get_or_init(AtomicBool::default);
            let mut regions = sdk::Context::new();
            regions.on_fact(move |fact| {
                if let Fact::Region { open, .. } = *fact {
                    in_region.store(open, Ordering::Relaxed);
                    switch(session, open);
                }
            })?;
            regions.start().and_then(|()| sdk::set_paused(true))
        }
        Collection::Scheduled(schedule) => {
            let gpu_since = FIRST_GPU_TIME.get_or_init(OnceLock::new);
            let mut devices = sdk::Context::new();
            devices.on_fact(move |fact| {
                if let Fact::Device(_) = fact {
                    gpu_since.get_or_init(host::now);
                }
            })?;
            devices.start()?;
            let mut next_change = keep_to(session, schedule);
            let follow = move || {
                while let Some(Change { due, opens }) = next_change {
                    std::thread::sleep(Duration::from_nanos(due.saturating_sub(host::now())));
                    next_change = keep_to(session, schedule);
                    // A runtime that is starting holds the switch up, but has no work to lose yet.
                    let is_late = |&since: &u64| host::now() > due.max(since) + MARGIN_NS;
                    if opens && gpu_since.get().is_some_and(is_late) {
                        session.fact(&Fact::Problem { message: LATE.into() });
                    }
                }
            };
            host::spawn_background("gputrace-period", follow).map_err(sdk::Error::Thread)
        }
    }
}

pub fn is_collecting(collection: &Collection) -> bool {
    match collection {
        Collection::Always => true,
        Collection::Regions => IN_REGION.get().is_some_and(|open| open.load(Ordering::Relaxed)),
        Collection::Scheduled(schedule) => schedule.covers(host::now()),
    }
}

struct Change {
    due: u64,
    opens: bool,
}

/// Switches as the present time requires, and returns when to look again.
fn keep_to(session: &Session, schedule: &Schedule) -> Option<Change> {
    let now = host::now();
    let window = schedule.next_window(now.saturating_sub(MARGIN_NS));
    let on = window.is_some_and(|window| window.start <= now + MARGIN_NS);
    switch(session, on);
    window.map(|window| match on {
        true => Change { due: window.end.max(now).saturating_add(MARGIN_NS), opens: false },
        false => Change { due: window.start - MARGIN_NS, opens: true },
    })
}

fn switch(session: &Session, on: bool) {
    if let Err(error) = sdk::set_paused(!on) {
        session
            .fact(&Fact::Problem { message: format!("cannot pause or resume tracing: {error}") });
    }
}
