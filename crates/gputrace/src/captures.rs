//! Finding the captures that a path stands for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use capture::Capture;
use model::Position;
use report::{Diagnostic, wholeness};

use crate::display;
use crate::failure::{Failure, Result};
use crate::folder::CAPTURE_NAME;
use crate::importing::Imported;

/// How many folders deep to look for captures. This is enough for an array task, a step, a rank and the user's own
/// placeholders.
pub const MAX_DEPTH: usize = 4;
const MOST_NAMED: usize = 8;

#[derive(Default)]
pub struct Found {
    /// There is at least one capture.
    pub captures: Vec<Capture>,
    /// Why the parts that a folder holds are not those of one whole job.
    pub gaps: Vec<Diagnostic>,
    /// The temporary folders of the captures that were made from other tools' traces. Dropping them deletes those
    /// captures.
    pub imports: Vec<Imported>,
}

pub fn open_all(paths: &[PathBuf]) -> Result<Found> {
    let mut found = Found::default();
    let mut seen = BTreeSet::new();
    // `out/rank_*` also matches the rank_stats.csv of an earlier report.
    let is_stray_file = |path: &&PathBuf| {
        path.is_file() && paths.iter().any(|path| path.is_dir() && !is_foreign(path))
    };
    for path in paths.iter().filter(is_stray_file) {
        display::note(&format!("{} is a file, and was left out", display::path(path)));
    }
    let mut names_a_job = false;
    for path in paths.iter().filter(|path| !is_stray_file(path)) {
        let imported =
            if is_foreign(path) { Imported::new(path, &std::env::temp_dir())? } else { None };
        let path = imported.as_ref().map_or(path.as_path(), |imported| imported.folder.path());
        let captures = open(path)?;
        let is_one_part = matches!(&captures[..], [only] if only.path() == path || only.path().parent() == Some(path));
        if !is_one_part {
            names_a_job = true;
            found.gaps.extend(wholeness::gaps(&captures));
        }
        found.captures.extend(
            captures.into_iter().filter(|capture| seen.insert(capture.path().canonicalize().ok())),
        );
        found.imports.extend(imported);
    }
    if wholeness::are_of_several_jobs(&found.captures) {
        if found.gaps.is_empty() {
            display::note("these captures are from different jobs");
        }
    } else if names_a_job {
        // One folder may have the ranks that another lacks.
        found.gaps = wholeness::missing_parts(&found.captures);
    } else if found.captures.len() > 1 {
        // A user who names parts one by one may have left the others out on purpose, so they get only a note.
        for part in wholeness::missing_parts(&found.captures) {
            display::note(&part.to_string());
        }
    }
    Ok(found)
}

/// Whether a path is no part of a run of gputrace's, so that it may be another tool's trace.
pub fn is_foreign(path: &Path) -> bool {
    // Each pass of a run with counters has a folder of outputs beside the capture.
    let is_folder_of_a_pass = |capture: Capture| {
        capture
            .manifest
            .runs
            .iter()
            .any(|run| !run.folder.is_empty() && path.ends_with(&run.folder))
    };
    let is_in_a_run = Capture::exists(path)
        || Capture::open(&path.join("..").join(CAPTURE_NAME)).is_ok_and(is_folder_of_a_pass);
    let here = entries(path).unwrap_or_default();
    let holds_a_capture = || {
        here.iter().any(|entry| is_capture(entry))
            || !captures_below(&here, MAX_DEPTH, &is_visible).is_empty()
    };
    !is_in_a_run && !holds_a_capture()
}

pub fn holding_folder(capture: &Path) -> PathBuf {
    match (capture.file_name(), capture.parent()) {
        (Some(_), Some(parent)) if parent.as_os_str().is_empty() => ".".into(),
        (Some(_), Some(parent)) => parent.to_owned(),
        _ => capture.join(".."),
    }
}

/// Opens the capture at `path`, the one in that folder, or those of a parallel job's parts in and below that folder.
fn open(path: &Path) -> Result<Vec<Capture>> {
    if Capture::exists(path) {
        return open_each([path.to_owned()]);
    }
    let entries = entries(path).map_err(|error| {
        let cause = if path.is_file() { "its format is not known".into() } else { display::cause(&error) };
        Failure::bad_input(format!(
            "cannot read {}: {cause}. Give an output folder, its {CAPTURE_NAME}, or a trace of torch.profiler, nsys or rocprofv3",
            path.display()
        ))
    })?;
    let own = Vec::from_iter(entries.iter().filter(|entry| is_capture(entry)).cloned());
    let below = captures_below(&entries, MAX_DEPTH, &is_folder_of_a_part);
    let is_placed = |Capture { manifest, .. }: &Capture| {
        manifest.position != Position::default() || job::fewest_hosts_of(manifest).is_some()
    };
    let (captures, belong_together) = match (own.is_empty(), below.is_empty()) {
        (true, false) => (open_each(below)?, true),
        (false, true) => {
            let captures = open_each(own)?;
            let belong_together = captures.len() == 1 || captures.iter().all(is_placed);
            (captures, belong_together)
        }
        (false, false) => (open_each([own, below].concat())?, false),
        // Folders that placeholders named could as well be the outputs of separate runs.
        (true, true) => {
            let captures = open_each(captures_below(&entries, MAX_DEPTH, &is_visible))?;
            let places = captures.iter().map(|it| (it.manifest.position, &it.manifest.host.name));
            let places = BTreeSet::from_iter(places);
            let belong_together = captures.iter().all(is_placed)
                && places.len() == captures.len()
                && !wholeness::are_of_several_jobs(&captures);
            (captures, belong_together)
        }
    };
    if belong_together && !captures.is_empty() {
        return Ok(captures);
    }
    let names = captures.iter().take(MOST_NAMED).map(|capture| display::path(capture.path()));
    let names = Vec::from_iter(names).join(", ");
    let why = match captures.len() {
        0 if Capture::exists(&path.join("..").join(CAPTURE_NAME)) => {
            "holds no capture, but the folder above it does: give that".into()
        }
        0 => format!("holds no {CAPTURE_NAME}. Give the folder that a run wrote to"),
        1 => format!("holds no capture of its own. Give {names}"),
        _ if wholeness::are_of_several_jobs(&captures) => {
            format!("holds several captures, from different jobs. Give those of one job: {names}")
        }
        _ => format!("holds several captures. Give one of: {names}. Several are merged"),
    };
    Err(Failure::bad_input(format!("{} {why}", path.display())))
}

/// Whether gputrace gives this name to the folder of one part of a parallel job.
pub fn is_folder_of_a_part(name: &str) -> bool {
    ["rank_", "step_", "task_", "host_", "process_"].iter().any(|stem| name.starts_with(stem))
}

pub fn is_visible(name: &str) -> bool {
    !name.starts_with('.')
}

/// Returns the captures in the order of their positions in the job.
fn open_each(paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<Capture>> {
    let captures = paths.into_iter().map(|path| Capture::open(&path).map_err(Failure::bad_input));
    let mut captures = captures.collect::<Result<Vec<_>>>()?;
    captures.sort_by_key(|capture| capture.manifest.position);
    Ok(captures)
}

/// The captures in the folders among `here`, down to `depth` levels. A folder is searched only if `enters` accepts its
/// name.
pub fn captures_below(
    here: &[PathBuf],
    depth: usize,
    enters: &dyn Fn(&str) -> bool,
) -> Vec<PathBuf> {
    let is_entered = |folder: &&PathBuf| {
        depth > 0 && enters(&folder.file_name().unwrap_or_default().to_string_lossy())
    };
    let mut found = Vec::new();
    for within in here.iter().filter(is_entered).flat_map(|folder| entries(folder)) {
        let (captures, rest): (Vec<_>, _) = within.into_iter().partition(|it| is_capture(it));
        found.extend(captures);
        found.extend(captures_below(&rest, depth - 1, enters));
    }
    found
}

pub fn is_capture(path: &Path) -> bool {
    path.to_string_lossy().ends_with(CAPTURE_NAME) && Capture::exists(path)
}

pub fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut entries: Vec<_> =
        std::fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    entries.sort();
    Ok(entries)
}
