//! Recording only in the windows that were asked for. The timeline trims to their exact edges.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use model::{Collection, Metadata, Schedule, Span};

use crate::control::SwitchFollower;
use crate::lifecycle::Injector;
use crate::session::Session;

/// A thread can wake late, so recording goes on for this long before and after a scheduled window.
const MARGIN_NS: u64 = 50_000_000;
/// Recording begins this long before the first window, since CUPTI may have to start first.
const FIRST_LEAD_NS: u64 = 1_000_000_000;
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
    /// Pauses and resumes tracing from now on, as the request says. This must come before tracing starts.
    pub fn start(injector: &'static Injector, session: &'static Session) -> sdk::Result<Self> {
        match &injector.request.collection {
            Collection::Always | Collection::Window(_) => Ok(Self::Always),
            Collection::Regions => follow_regions(injector).map(Self::Regions),
            Collection::Scheduled(schedule) => {
                follow_schedule(injector, session, schedule).map(|()| Self::Scheduled(schedule))
            }
            Collection::Controlled => {
                let follower = SwitchFollower::new(injector, session)?;
                host::spawn_background("gputrace-switch", || follower.follow())
                    .map_err(sdk::Error::Thread)?;
                // Only counter collection asks whether a window is open, and a controlled run has none.
                Ok(Self::Always)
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

/// Counters need CUPTI to see every launch, and it refuses to switch tracing on while a sampler runs. So under those a
/// pause only drops records.
pub fn begin_paused(injector: &Injector) -> sdk::Result<()> {
    let request = &injector.request;
    if request.counters.is_some() || request.sampling.is_some() {
        sdk::set_paused(true)
    } else {
        sdk::tool::stand_by()
    }
}

fn follow_regions(injector: &'static Injector) -> sdk::Result<Arc<AtomicBool>> {
    if injector.request.counts_regions {
        sdk::tool::count_regions();
    }
    let is_in_region = Arc::new(AtomicBool::new(false));
    let shared = Arc::clone(&is_in_region);
    let mut context = sdk::Context::new();
    context.on_model_metadata(move |metadata| {
        if let Metadata::Region { open, .. } = *metadata {
            shared.store(open, Ordering::Relaxed);
            injector.set_recording(open);
        }
    })?;
    context.start()?;
    begin_paused(injector)?;
    Ok(is_in_region)
}

fn follow_schedule(
    injector: &'static Injector,
    session: &'static Session,
    schedule: &'static Schedule,
) -> sdk::Result<()> {
    let first_gpu_time = Arc::new(OnceLock::new());
    let shared = Arc::clone(&first_gpu_time);
    let mut context = sdk::Context::new();
    context.on_model_metadata(move |metadata| {
        if let Metadata::Device(_) = metadata {
            shared.get_or_init(host::now);
        }
    })?;
    context.start()?;

    let first_plan = plan(schedule);
    if !first_plan.is_recording {
        begin_paused(injector)?;
    }
    // These are set here, because the thread itself may first run after the window has passed.
    let mut was_recording = first_plan.is_recording;
    let mut window_start = first_plan.window.map(|window| window.start);
    let follow = move || {
        loop {
            let Plan { is_recording, window, next_change } = plan(schedule);
            injector.set_recording(is_recording);
            // CUDA may be in the middle of starting, and CUPTI then has to wait for it.
            while is_recording && !injector.start_cupti_late() && plan(schedule).is_recording {
                std::thread::sleep(Duration::from_millis(10));
            }
            // A runtime that is starting holds the switch up, but has no work to lose yet.
            let is_late = |start: u64, &since: &u64| host::now() > start.max(since + MARGIN_NS);
            let awaited_start = window_start.filter(|_| !was_recording);
            if awaited_start
                .zip(first_gpu_time.get())
                .is_some_and(|(start, since)| is_late(start, since))
            {
                session.report_problem(RESUMED_LATE.into());
            }
            let Some(next_change) = next_change else { return };
            was_recording = is_recording;
            window_start = window.map(|window| window.start);
            std::thread::sleep(Duration::from_nanos(next_change.saturating_sub(host::now())));
        }
    };
    host::spawn_background("gputrace-period", follow).map_err(sdk::Error::Thread)
}

/// What a schedule asks for at this moment.
struct Plan {
    is_recording: bool,
    /// The window that is open, or else the next.
    window: Option<Span>,
    next_change: Option<u64>,
}

fn plan(schedule: &Schedule) -> Plan {
    let now = host::now();
    let window = schedule.next_window(now.saturating_sub(MARGIN_NS));
    let lead =
        if window == schedule.next_window(schedule.origin) { FIRST_LEAD_NS } else { MARGIN_NS };
    let is_recording = window.is_some_and(|window| window.start <= now + lead);
    let next_change = window.map(|window| match is_recording {
        true => window.end.max(now).saturating_add(MARGIN_NS),
        false => window.start - lead,
    });
    Plan { is_recording, window, next_change }
}
