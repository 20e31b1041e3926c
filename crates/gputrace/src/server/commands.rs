//! `gputrace start`, `stop`, `snapshot` and `status`. Each returns the exit status.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use analysis::words::{bytes, duration};
use job::Options;

use super::live_runs::{LiveRun, find_live_runs};
use super::messages::{Reply, ReplyFile, Request, Status, WindowStatus};
use super::numbering::Series;
use crate::captures::holding_folder;
use crate::failure::{Failure, Result};
use crate::{display, report_command};

const POLL_PERIOD: Duration = Duration::from_millis(4);

pub fn start(target: &Path, duration_ns: Option<u64>, options: &Options) -> Result<u8> {
    let runs = controlled_runs(target)?;
    // Every rank's status is checked first, so that no rank starts a window that the others refuse.
    if let Some(window) = runs.iter().find_map(|(_, status)| status.window.as_ref()) {
        return Err(Failure::bad_input(match &window.folder {
            Some(name) => format!("it is already recording {name}. End that with `gputrace stop`"),
            None => "it is already recording, and has been since it began. `gputrace snapshot` saves what it has kept".into(),
        }));
    }
    let folder = NumberedFolder::claim(&runs, Series::Windows)?;
    let exchange = Exchange::begin(&runs, &Request::Start { number: folder.number, duration_ns })?;
    exchange.wait_for(|_| true)?;
    let name = Series::Windows.folder_name(folder.number);
    // The launcher fills the folder only when the window ends, and until then it holds the number.
    folder.keep();
    match duration_ns {
        Some(length) => {
            display::say(&format!("recording {name} for {}", duration(length as f64)));
            exchange.print_result(options)
        }
        None => {
            display::say(&format!("recording {name}, until `gputrace stop`"));
            Ok(0)
        }
    }
}

pub fn stop(target: &Path, options: &Options) -> Result<u8> {
    Exchange::begin(&recording_runs(target)?, &Request::Stop)?.print_result(options)
}

pub fn snapshot(target: &Path, options: &Options) -> Result<u8> {
    let runs = recording_runs(target)?;
    let folder = NumberedFolder::claim(&runs, Series::Snapshots)?;
    Exchange::begin(&runs, &Request::Snapshot { number: folder.number, cause: None })?
        .print_result(options)
}

pub fn status(target: &Path) -> Result<u8> {
    for run in find_live_runs(target)? {
        let place = display::path(&holding_folder(run.capture.path()));
        let command = run.capture.manifest.command.join(" ");
        let lines = match run.status() {
            Some(status) => describe(&status, run.now()),
            None => vec!["recording the whole run, which cannot be started or stopped".into()],
        };
        let lines = lines.iter().map(|line| format!("  {}\n", display::printable(line)));
        display::to_stdout(&format!(
            "{place}: {}\n{}",
            display::printable(&command),
            String::from_iter(lines)
        ));
    }
    Ok(0)
}

fn describe(status: &Status, now: u64) -> Vec<String> {
    let since = |time: u64| duration(now.saturating_sub(time) as f64);
    let state = match &status.window {
        None => "standing by".into(),
        Some(WindowStatus { folder, start, kept_since }) => {
            let name = folder.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let kept = match kept_since > start {
                true => format!("the last {} are kept", since(*kept_since)),
                false => "all of it is kept".into(),
            };
            format!(
                "recording{name} for {}: {kept}, in {}",
                since(*start),
                bytes(status.kept_bytes as f64)
            )
        }
    };
    let pids = Vec::from_iter(status.gpu_pids.iter().map(u32::to_string));
    let processes = match pids.is_empty() {
        true => "no process has started a GPU yet".into(),
        false => format!("processes with a GPU: {}", pids.join(", ")),
    };
    let saved =
        (!status.saved.is_empty()).then(|| format!("latest saved: {}", status.saved.join(", ")));
    [state, processes].into_iter().chain(saved).collect()
}

type ControlledRun = (LiveRun, Status);

fn controlled_runs(target: &Path) -> Result<Vec<ControlledRun>> {
    let with_status = |run: LiveRun| run.status().map(|status| (run, status));
    let runs = Vec::from_iter(find_live_runs(target)?.into_iter().filter_map(with_status));
    match runs.is_empty() {
        true => Err(Failure::bad_input(
            "that run records all the time, since it was launched without --standby or --keep. \
             `gputrace top` and `gputrace report` work on it as it is",
        )),
        false => Ok(runs),
    }
}

fn recording_runs(target: &Path) -> Result<Vec<ControlledRun>> {
    let mut runs = controlled_runs(target)?;
    runs.retain(|(_, status)| status.window.is_some());
    match runs.is_empty() {
        true => Err(Failure::bad_input(
            "it is standing by, so there is nothing to save. Begin with `gputrace start`",
        )),
        false => Ok(runs),
    }
}

/// The folder that reserves a window's or a snapshot's number. It is removed again if nothing has been put in it.
struct NumberedFolder {
    number: u32,
    path: PathBuf,
}

impl NumberedFolder {
    fn claim(runs: &[ControlledRun], series: Series) -> Result<Self> {
        let job_folders = Vec::from_iter(runs.iter().map(|(run, _)| run.job_folder()));
        let mut number =
            job_folders.iter().map(|folder| series.next_number(folder)).max().unwrap_or(1);
        let claim = |number| {
            series
                .claim(&job_folders[0], number)
                .map_err(|error| not_allowed(&job_folders[0], &display::cause(&error)))
        };
        while !claim(number)? {
            number += 1;
        }
        Ok(Self { number, path: job_folders[0].join(series.folder_name(number)) })
    }

    fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for NumberedFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.path);
    }
}

fn not_allowed(place: &Path, cause: &str) -> Failure {
    Failure::bad_input(format!(
        "cannot write to {}: {cause}. Only someone who can write to a run's capture can control it",
        display::path(place)
    ))
}

/// One request to each launcher of a job, and the places of their replies.
struct Exchange<'a>(Vec<(&'a LiveRun, PathBuf, ReplyFile)>);

impl<'a> Exchange<'a> {
    fn begin(runs: &'a [ControlledRun], request: &Request) -> Result<Self> {
        let send = |(run, _): &'a ControlledRun| match run.control.send(request) {
            Ok(reply) => Ok((run, run.job_folder(), reply)),
            Err(capture::Error::Io { cause, .. }) => {
                Err(not_allowed(run.capture.path(), &display::cause(&cause)))
            }
            Err(error) => Err(Failure::tool(error)),
        };
        runs.iter().map(send).collect::<Result<_>>().map(Self)
    }

    /// Waits until each launcher's reply passes a test. Returns the paths of the captures that the replies name.
    fn wait_for(&self, is_far_enough: fn(&Reply) -> bool) -> Result<Vec<PathBuf>> {
        let mut captures = Vec::new();
        for (run, job_folder, reply_file) in &self.0 {
            let place = display::path(&holding_folder(run.capture.path()));
            loop {
                // Check this before reading the reply, since a launcher may reply and then end.
                let is_alive = run.is_alive();
                match reply_file.read() {
                    Some(Reply::Refused(why)) => {
                        return Err(Failure::bad_input(format!("{place}: {why}")));
                    }
                    Some(Reply::Failed(why)) => {
                        return Err(Failure::tool(format!("{place}: {why}")));
                    }
                    Some(reply) if is_far_enough(&reply) => {
                        if let Reply::Sealed(path) | Reply::Written(path) = reply {
                            captures.push(job_folder.join(path));
                        }
                        break;
                    }
                    _ if is_alive => std::thread::sleep(POLL_PERIOD),
                    _ => return Err(Failure::tool(launcher_has_gone(run))),
                }
            }
        }
        Ok(captures)
    }

    /// The summary is worked out here while the launchers write the other outputs, so it waits for no file.
    fn print_result(&self, options: &Options) -> Result<u8> {
        let captures = self.wait_for(|reply| !matches!(reply, Reply::Started))?;
        report_command::summarize(&captures, options)?;
        match self.wait_for(|reply| matches!(reply, Reply::Written(_))) {
            // A launcher whose program has ended does not wait long for its last reply to be read.
            Err(failure) if self.0.iter().all(|(run, ..)| run.is_alive()) => return Err(failure),
            _ => {}
        }
        let own_folders = Vec::from_iter(captures.iter().map(|capture| holding_folder(capture)));
        let shared = own_folders[0]
            .ancestors()
            .find(|folder| own_folders.iter().all(|own| own.starts_with(folder)));
        display::say(&format!("saved in {}", display::path(shared.unwrap_or(&own_folders[0]))));
        Ok(0)
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|(.., reply_file)| reply_file.remove());
    }
}

fn launcher_has_gone(run: &LiveRun) -> String {
    let capture = display::path(run.capture.path());
    match run.capture.path().exists() {
        true => format!(
            "the run's gputrace was killed. `gputrace report {capture}` shows what it had recorded"
        ),
        false => {
            "the run ended before it could answer. What it had recorded is in its output folder"
                .into()
        }
    }
}
