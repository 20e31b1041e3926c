//! Runs that are controlled while they go on: `--standby`, `--keep` and `--attach`, and the commands that act on them.
//!
//! The processes write to a live capture, whose old records the launcher deletes. Each window or snapshot is copied
//! out of it into an ordinary capture. Commands reach the launcher through files in the live capture, and the
//! launcher reaches the processes through [`capture::Switch`].

mod commands;
mod controller;
pub mod excerpt;
mod live_runs;
mod messages;
mod numbering;
mod saving;
mod triggers;

use std::sync::mpsc::{self, TryRecvError};

use capture::Outcome;
pub use commands::{snapshot, start, status, stop};
pub use controller::{Controller, LiveCapture};
use job::Job;
pub use live_runs::{LiveRun, capture_being_written_by, find_live_runs};

use crate::failure::{Failure, Result, TIMED_OUT, TOOL_FAILED};
use crate::launch::{GpuSetup, Launcher};
use crate::live;

/// Runs the program to its end under a controller. Returns the exit status.
pub fn launch(launcher: &Launcher, job: &Job, gpus: &GpuSetup, command: Vec<String>) -> Result<u8> {
    let live = LiveCapture::begin(job, command)?;
    let run_folder = live.run_folder();
    let live_writer = live.follow_with_lines();
    let gpu_is_missing = gpus.gpu_is_missing();
    let (program_has_ended, ending) = mpsc::channel();
    // This thread must go on reading the program's signals, so the controller gets one of its own.
    let serve = move || {
        let mut controller = Controller::new(live, host::now(), gpu_is_missing);
        let mut ended = None;
        controller.serve(|_| match ending.try_recv() {
            Err(TryRecvError::Empty) => false,
            received => {
                ended = received.ok();
                true
            }
        });
        match ended {
            Some(ended) => controller.finish(Some(ended)),
            None => {
                controller.abandon();
                false
            }
        }
    };
    let controller = host::spawn_joinable("controller", serve).map_err(Failure::tool)?;
    let ran = launcher.run(&run_folder, job, gpus);
    live_writer.into_iter().for_each(live::LiveWriter::finish);
    let ending = ran.map(|(ending, unrecorded)| {
        let _ = program_has_ended.send((ending, unrecorded));
        ending
    });
    drop(program_has_ended);
    let succeeded = host::join(controller);
    let ending = ending?;
    Ok(match ending.outcome {
        _ if ending.timed_out => TIMED_OUT,
        Outcome::Exited(0) if !succeeded => TOOL_FAILED,
        outcome => outcome.status(),
    })
}
