//! Finding the runs that are going on, by their output folder or by a pid.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use capture::Capture;
use model::{Collection, Position, RUN_VARIABLE};
use procfs::process::FDTarget;

use super::messages::{ControlFolder, Status};
use super::numbering::job_folder;
use crate::captures::{self, MAX_DEPTH, captures_below, holding_folder, is_capture};
use crate::failure::{Failure, Result};
use crate::{display, machine, processes};

/// A launcher on another host is taken to be alive for this long after it has written its status.
const STATUS_LIFETIME: Duration = Duration::from_secs(60);

/// The capture of one launcher that is still running. A parallel job may have one for each rank.
pub struct LiveRun {
    pub capture: Capture,
    pub(super) control: ControlFolder,
}

impl LiveRun {
    fn open(path: &Path) -> Option<Self> {
        let capture = Capture::open(path).ok()?;
        // A window's capture is locked too while its outputs are written, but it has an outcome by then.
        let run = capture.manifest.runs.last().filter(|run| run.outcome.is_none())?;
        let control = ControlFolder::of(path);
        let is_still_starting =
            run.request.collection == Collection::Controlled && control.status().is_none();
        Some(Self { capture, control }).filter(|run| !is_still_starting && run.is_alive())
    }

    pub fn is_alive(&self) -> bool {
        let is_recent =
            |status: Status| status.written_at.elapsed().unwrap_or_default() < STATUS_LIFETIME;
        // A lock on a folder cannot be seen from another host.
        self.capture.is_being_written()
            || self.is_on_another_host() && self.status().is_some_and(is_recent)
    }

    fn is_on_another_host(&self) -> bool {
        self.capture.manifest.host.boot_id != host::boot_id()
    }

    /// `None` for an ordinary run, which cannot be controlled.
    pub(super) fn status(&self) -> Option<Status> {
        self.control.status()
    }

    /// The present time on the capture's clock.
    pub fn now(&self) -> u64 {
        match self.is_on_another_host() {
            true => machine::unix_time_ns().saturating_sub(self.capture.manifest.host.booted_at()),
            false => host::now(),
        }
    }

    /// The time from which the run has its records, on the capture's clock. `None` if it is standing by.
    pub fn recording_since(&self) -> Option<u64> {
        match self.status() {
            Some(status) => status.window.map(|window| window.kept_since),
            None => Some(self.capture.manifest.runs.last()?.start),
        }
    }

    pub(super) fn job_folder(&self) -> PathBuf {
        let own_folders = self.status().map_or(0, |status| status.own_folders);
        let output_folder = holding_folder(self.capture.path());
        // The user may have named a rank's folder as `.`, whose parents are not in its path.
        match own_folders {
            0 => output_folder,
            _ => job_folder(&output_folder.canonicalize().unwrap_or(output_folder), own_folders),
        }
    }
}

/// `target` is an output folder, or the pid of any process in a run or above it. At least one run is returned.
pub fn find_live_runs(target: &Path) -> Result<Vec<LiveRun>> {
    let pid =
        target.to_str().and_then(|word| word.parse::<u32>().ok()).filter(|_| !target.exists());
    let runs = match pid {
        Some(pid) if processes::open(pid).is_none() => {
            return Err(Failure::bad_input(format!(
                "there is no process {pid}, and no folder of that name"
            )));
        }
        Some(pid) => runs_of_process(pid),
        None if !target.is_dir() => {
            return Err(Failure::bad_input(format!(
                "there is no folder {}. Give a run's output folder, or a pid",
                display::path(target)
            )));
        }
        None => runs_in(target),
    };
    let place = match pid {
        Some(pid) => format!("process {pid}"),
        None if target == "." => "the working folder".into(),
        None => display::path(target),
    };
    let Some(first) = runs.first() else {
        let cure = match left_over_capture(target) {
            Some(path) => format!(
                "Its gputrace was killed, and `gputrace report {}` shows what it had recorded",
                display::path(&path)
            ),
            None => {
                "Launch one with `gputrace --standby -- PROGRAM`, or use `gputrace --attach PID`"
                    .into()
            }
        };
        return Err(Failure::bad_input(format!("no run is going on in {place}. {cure}")));
    };
    let is_no_rank = |run: &&LiveRun| run.capture.manifest.position == Position::default();
    if let Some(other) = runs[1..].iter().find(is_no_rank).filter(|_| pid.is_some()) {
        let [one, other] = [first, other].map(|run| display::path(&run.job_folder()));
        return Err(Failure::bad_input(format!(
            "{place} has several runs below it. Give a folder, such as {one} or {other}"
        )));
    }
    Ok(runs)
}

/// A live capture in a folder where no run is going on.
fn left_over_capture(folder: &Path) -> Option<PathBuf> {
    let is_live = |capture: Capture| {
        capture.manifest.runs.iter().any(|run| run.request.collection == Collection::Controlled)
    };
    let is_left_over = |capture: Capture| !capture.is_being_written() && is_live(capture);
    captures::entries(folder)
        .ok()?
        .into_iter()
        .find(|path| Capture::open(path).is_ok_and(is_left_over))
}

/// The runs that write to a folder, or to its folders for the parts of a job.
pub(super) fn runs_in(folder: &Path) -> Vec<LiveRun> {
    let entries = captures::entries(folder).unwrap_or_default();
    let mut paths = Vec::from_iter(
        entries
            .iter()
            .map(PathBuf::as_path)
            .chain([folder])
            .filter(|it| is_capture(it))
            .map(Path::to_owned),
    );
    paths.extend(captures_below(&entries, MAX_DEPTH, &captures::is_folder_of_a_part));
    let mut runs = Vec::from_iter(paths.iter().filter_map(|path| LiveRun::open(path)));
    if runs.is_empty() {
        // Placeholders can give the ranks' folders any names. Other folders there may hold unrelated runs.
        let paths = captures_below(&entries, 1, &captures::is_visible);
        runs.extend(paths.iter().filter_map(|path| LiveRun::open(path)));
        runs.retain(|run| run.capture.manifest.position != Position::default());
    }
    runs.sort_by_key(|run| run.capture.manifest.position);
    runs
}

fn runs_of_process(pid: u32) -> Vec<LiveRun> {
    let own_runs = processes::family(pid).into_iter().filter_map(capture_being_written_by);
    let mut paths = BTreeSet::new();
    for run in own_runs.filter_map(|path| LiveRun::open(&path)) {
        let is_part_of_a_job = run.capture.manifest.position != Position::default();
        let siblings = if is_part_of_a_job { runs_in(&run.job_folder()) } else { Vec::new() };
        paths.extend(siblings.iter().chain([&run]).flat_map(|it| it.capture.path().canonicalize()));
    }
    paths.iter().filter_map(|path| LiveRun::open(path)).collect()
}

/// The capture of a run that is going on, if this process is its launcher or is recorded in it.
pub fn capture_being_written_by(pid: u32) -> Option<PathBuf> {
    let process = processes::open(pid)?;
    let run_folder = process.environ().ok().and_then(|mut it| it.remove(OsStr::new(RUN_VARIABLE)));
    // A process that renames itself wipes its variables, and one that was attached to never had ours.
    let open_files = process.fd().into_iter().flatten().flatten().filter_map(|descriptor| {
        if let FDTarget::Path(path) = descriptor.target { Some(path) } else { None }
    });
    let capture_around =
        |path: PathBuf| Some(path.ancestors().take(4).find(|it| is_capture(it))?.to_owned());
    let mut captures =
        run_folder.map(PathBuf::from).into_iter().chain(open_files).filter_map(capture_around);
    captures.find(|path| LiveRun::open(path).is_some())
}
