//! Recording only in the windows that were asked for. The timeline trims to their exact edges.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use model::{Collection, Metadata, Schedule};

use crate::session::Session;

/// A thread can wake late, so recording goes on for this long before and after a scheduled window.
const MARGIN_NS: u64 = 50_000_000;
const RESUMED_LATE: &str = "recording resumed after a window of -P had begun, so records may be missing. \
    The process or the GPU's driver was held up: run it again";

/// Says whether the run is collecting at this moment.
pub enum CollectionWindows {
    Always,
    /// Holds whether the program has a region open.
    Regions(Arc<AtomicBool>),
    Scheduled(&'static Schedule),
}

impl CollectionWindows {
    /// Pauses and resumes tracing from now on, as `collection` says. This must come before tracing starts.
    pub fn start(session: &'static Session, collection: &'static Collection) -> sdk::Result<Self> {
        match collection {
            Collection::Always => Ok(Self::Always),
            Collection::Regions => follow_regions(session).map(Self::Regions),
            Collection::Scheduled(schedule) => {
                follow_schedule(session, schedule).map(|()| Self::Scheduled(schedule))
            }
        }
    }

    pub fn is_open(&self) -> bool {
        match self {
            Self::Always => true,
            Self::Regions(is_in_region) => is_in_region.load(Ordering::Relaxed),
            Self::Scheduled(schedule) => schedule.covers(host::now()),
        }
    }
}

fn follow_regions(session: &'static Session) -> sdk::Result<Arc<AtomicBool>> {
    let is_in_region = Arc::new(AtomicBool::new(false));
    let shared = Arc::clone(&is_in_region);
    let mut context = sdk::Context::new();
    context.on_model_metadata(move |metadata| {
        if let Metadata::Region { open, .. } = *metadata {
            shared.store(open, Ordering::Relaxed);
            set_recording(session, open);
        }
    })?;
    context.start()?;
    sdk::set_paused(true)?;
    Ok(is_in_region)
}

fn follow_schedule(session: &'static Session, schedule: &'static Schedule) -> sdk::Result<()> {
    let first_gpu_time = Arc::new(OnceLock::new());
    let shared = Arc::clone(&first_gpu_time);
    let mut context = sdk::Context::new();
    context.on_model_metadata(move |metadata| {
        if let Metadata::Device(_) = metadata {
            shared.get_or_init(host::now);
        }
    })?;
    context.start()?;

    let mut next_switch = apply_schedule(session, schedule);
    let follow = move || {
        while let Some(Switch { due, resumes }) = next_switch {
            std::thread::sleep(Duration::from_nanos(due.saturating_sub(host::now())));
            next_switch = apply_schedule(session, schedule);
            // A runtime that is starting holds the switch up, but has no work to lose yet.
            let is_late = |&since: &u64| host::now() > due.max(since) + MARGIN_NS;
            if resumes && first_gpu_time.get().is_some_and(is_late) {
                session.report_problem(RESUMED_LATE.into());
            }
        }
    };
    host::spawn_background("gputrace-period", follow).map_err(sdk::Error::Thread)
}

/// A pause or a resumption that is still to come.
struct Switch {
    due: u64,
    resumes: bool,
}

/// Pauses or resumes as the present time requires, and returns when to do so next.
fn apply_schedule(session: &Session, schedule: &Schedule) -> Option<Switch> {
    let now = host::now();
    let window = schedule.next_window(now.saturating_sub(MARGIN_NS));
    let is_recording = window.is_some_and(|window| window.start <= now + MARGIN_NS);
    set_recording(session, is_recording);
    window.map(|window| match is_recording {
        true => Switch { due: window.end.max(now).saturating_add(MARGIN_NS), resumes: false },
        false => Switch { due: window.start - MARGIN_NS, resumes: true },
    })
}

fn set_recording(session: &Session, is_recording: bool) {
    if let Err(error) = sdk::set_paused(!is_recording) {
        session.report_problem(format!("cannot pause or resume tracing: {error}"));
    }
}
