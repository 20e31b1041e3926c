//! `--attach`: profiling a process that gputrace did not start.

mod access;
mod borrowed_thread;
mod loaded_library;
mod rocm;
mod target;

use std::io::{IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use capture::ProcessTail;
use job::{Attach, Job};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{getpgrp, tcgetpgrp};
use target::{Runtime, Target};

use crate::failure::{Failure, Result, TOOL_FAILED};
use crate::folder::OutputFolder;
use crate::server::{Controller, LiveCapture};
use crate::{display, launch, live, processes, run};

/// How long the injector may take to say that it is there.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the exit status.
pub fn profile(job: &Job, attach: Attach, inputs: &[PathBuf]) -> Result<u8> {
    let root = processes::open(attach.pid).ok_or_else(|| {
        Failure::bad_input(format!("--attach: there is no process {}", attach.pid))
    })?;
    access::become_owner_of(&root)?;
    let targets = choose_targets(attach)?;
    let injector = launch::unpack_injector()?;
    OutputFolder::check_for(job)?;
    let protected = Vec::from_iter(inputs.iter().map(PathBuf::as_path));
    job.launch.live.iter().try_for_each(|target| live::prepare(target, &protected))?;
    // From here on, Ctrl-C ends the attachment in good order.
    let mut user = UserInput::new().map_err(Failure::tool)?;

    let command = run::stored_command(host::command_line(attach.pid), job.request.hides_arguments);
    let live = LiveCapture::begin(job, command)?;
    let run_folder = std::path::absolute(live.run_folder()).map_err(Failure::tool)?;
    let live_writer = live.follow_with_lines();
    let program_start = targets.iter().map(|target| target.start_time).min().unwrap_or(0);
    let mut controller = Controller::new(live, program_start, false);
    let mut helpers = Vec::new();
    let mut attach_to = |target: &Target| {
        target.load_injector(&injector, &run_folder)?;
        await_process(&mut controller, target.pid, |process| process.answered_switch().is_some())?;
        if let Runtime::Rocm { register_library } = &target.runtime {
            helpers.push(rocm::Helper::start(target.pid, register_library, &injector, job)?);
            await_process(&mut controller, target.pid, ProcessTail::traces_a_gpu)?;
        }
        Ok(())
    };
    let mut results = Vec::new();
    for target in &targets {
        results.push((target.pid, attach_to(target).map(|()| target.pid)));
    }
    let stands_by = job.launch.control.as_ref().is_some_and(|control| control.stands_by);
    let begun = at_least_one(results).and_then(|pids| {
        if !stands_by {
            controller.open_window(None, None)?;
        }
        Ok(pids)
    });
    let pids = match begun {
        Ok(pids) => pids,
        Err(failure) => {
            controller.abandon();
            return Err(failure);
        }
    };

    let names = Vec::from_iter(pids.iter().map(u32::to_string)).join(", ");
    let until = attach
        .duration
        .map_or("Enter or Ctrl-C".into(), |it| format!("{} ms have passed", it.as_millis()));
    display::say(&format!(
        "attached to {names}, and {} until {until}",
        if stands_by { "standing by" } else { "recording" }
    ));
    let began = Instant::now();
    controller.serve(|controller| {
        let has_ended = !controller.processes().any(ProcessTail::is_alive);
        if has_ended {
            display::say("the process has ended, or can record no more");
        }
        let is_stopped = !stands_by && !controller.is_recording();
        has_ended
            || is_stopped
            || attach.duration.is_some_and(|it| began.elapsed() >= it)
            || user.asks_to_end()
    });
    live_writer.into_iter().for_each(live::LiveWriter::finish);
    let succeeded = controller.finish(None);
    helpers.into_iter().for_each(rocm::Helper::detach);
    Ok(if succeeded { 0 } else { TOOL_FAILED })
}

/// Those of the process and its descendants that have loaded a GPU runtime. The list is made only once.
fn choose_targets(attach: Attach) -> Result<Vec<Target>> {
    let mut pids =
        if attach.takes_children { processes::family(attach.pid) } else { vec![attach.pid] };
    pids.retain(|&pid| pid != std::process::id());
    let examined = Vec::from_iter(
        pids.into_iter().filter_map(|pid| Some((pid, Target::examine(pid).transpose()?))),
    );
    if examined.is_empty() {
        return Err(Failure::bad_input(format!(
            "process {} has loaded neither CUDA nor ROCm{}, so there is nothing to record yet",
            attach.pid,
            if attach.takes_children { ", and nor has any process below it" } else { "" }
        )));
    }
    at_least_one(examined)
}

/// Takes each pid's result, and returns the successes. A process that failed is left out with a warning, and it is an
/// error if all failed.
fn at_least_one<T>(results: Vec<(u32, std::result::Result<T, String>)>) -> Result<Vec<T>> {
    let mut succeeded = Vec::new();
    let mut failures = Vec::new();
    for (pid, result) in results {
        match result {
            Ok(value) => succeeded.push(value),
            Err(why) => failures.push(format!("cannot attach to process {pid}: {why}")),
        }
    }
    if succeeded.is_empty() {
        return Err(Failure::bad_input(failures.swap_remove(0)));
    }
    failures.iter().for_each(|message| display::warning(message));
    Ok(succeeded)
}

fn await_process(
    controller: &mut Controller,
    pid: u32,
    is_ready: fn(&ProcessTail) -> bool,
) -> std::result::Result<(), String> {
    // The process writes the pid by which it knows itself, which is another one inside a container.
    let own_pid = processes::open(pid)
        .and_then(|it| it.status().ok()?.nspid?.last().copied())
        .map_or(pid, |it| it as u32);
    let has_arrived = |controller: &Controller| {
        controller
            .processes()
            .any(|it| it.identity().is_some_and(|it| it.pid == own_pid) && is_ready(it))
    };
    match controller.wait_until(ARRIVAL_TIMEOUT, has_arrived).map_err(|failure| failure.message)? {
        true => Ok(()),
        false => {
            Err("it did not begin to record. Check that it can write to the output folder".into())
        }
    }
}

/// The ways in which the user can end an attachment.
struct UserInput {
    signals: SignalFd,
    reads_stdin: bool,
}

impl UserInput {
    fn new() -> nix::Result<Self> {
        let endings = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
        endings.thread_block()?;
        let signals =
            SignalFd::with_flags(&endings, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { signals, reads_stdin: true })
    }

    fn asks_to_end(&mut self) -> bool {
        matches!(self.signals.read_signal(), Ok(Some(_))) || self.has_pressed_enter()
    }

    fn has_pressed_enter(&mut self) -> bool {
        let mut stdin = std::io::stdin();
        // What is typed while gputrace is in the background is meant for the shell.
        let is_ours =
            self.reads_stdin && (!stdin.is_terminal() || tcgetpgrp(&stdin) == Ok(getpgrp()));
        if !is_ours
            || poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)
                != Ok(1)
        {
            return false;
        }
        // An input that has ended, such as /dev/null, is no request to end.
        self.reads_stdin = matches!(stdin.read(&mut [0]), Ok(1));
        self.reads_stdin
    }
}
