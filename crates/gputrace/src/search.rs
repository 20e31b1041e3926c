//! Finding the captures that a path stands for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use record::Position;
use record::capture::Capture;

use crate::display::{self, count};
use crate::failure::{Failure, Result};
use crate::folder::CAPTURE_NAME;

/// Enough for an array task, a step, a rank and the user's own placeholders.
const DEEPEST: usize = 4;

pub struct Found {
    /// At least one.
    pub captures: Vec<Capture>,
    /// Why the ranks that a folder holds are not those of one whole job.
    pub gaps: Vec<String>,
}

pub fn open_all(paths: &[PathBuf]) -> Result<Found> {
    let (mut found, mut seen) =
        (Found { captures: Vec::new(), gaps: Vec::new() }, std::collections::BTreeSet::new());
    for path in paths {
        let captures = open(path)?;
        if captures.len() > 1 || !Capture::exists(path) && !holds_one(path) {
            found.gaps.extend(missing_ranks(&captures));
        }
        found.captures.extend(
            captures.into_iter().filter(|capture| seen.insert(capture.path().canonicalize().ok())),
        );
    }
    Ok(found)
}

pub fn holding_folder(capture: &Path) -> PathBuf {
    match (capture.file_name(), capture.parent()) {
        (Some(_), Some(parent)) if parent.as_os_str().is_empty() => ".".into(),
        (Some(_), Some(parent)) => parent.to_owned(),
        _ => capture.join(".."),
    }
}

fn holds_one(folder: &Path) -> bool {
    entries(folder).is_ok_and(|entries| entries.iter().any(|entry| is_capture(entry)))
}

fn is_capture(path: &Path) -> bool {
    path.to_string_lossy().ends_with(CAPTURE_NAME) && Capture::exists(path)
}

fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut entries: Vec<_> =
        std::fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    entries.sort();
    Ok(entries)
}

/// A capture, the one in a folder, or those of the parts of a parallel job in and below a folder.
fn open(path: &Path) -> Result<Vec<Capture>> {
    let open_each = |paths: &[PathBuf]| -> Result<Vec<_>> {
        paths.iter().map(|path| Capture::open(path).map_err(Failure::bad_input)).collect()
    };
    if Capture::exists(path) {
        return open_each(&[path.to_owned()]);
    }
    let refuse = |why: String| Err(Failure::bad_input(format!("{} {why}", path.display())));
    let mut own = entries(path).map_err(|error| {
        let cause = display::cause(&error);
        Failure::bad_input(format!(
            "cannot read {}: {cause}. Give an output folder or its {CAPTURE_NAME}",
            path.display()
        ))
    })?;
    let below = parts_below(&own, DEEPEST);
    own.retain(|entry| is_capture(entry));
    let mut captures = open_each(&[&own[..], &below].concat())?;
    captures.sort_by_key(|capture| capture.manifest.position);
    let is_part = |capture: &Capture| {
        capture.manifest.position != Position::default()
            || !own.iter().any(|own| own == capture.path())
    };
    match &captures[..] {
        [] if Capture::exists(&path.join("..").join(CAPTURE_NAME)) => {
            refuse("holds no capture, but the folder above it does: give that".into())
        }
        [] => refuse(format!("holds no {CAPTURE_NAME}. Give the folder that a run wrote to")),
        [_] => Ok(captures),
        several if several.iter().all(is_part) && (own.is_empty() || below.is_empty()) => {
            Ok(captures)
        }
        several => {
            let names: Vec<_> =
                several.iter().take(8).map(|capture| display::path(capture.path())).collect();
            refuse(format!(
                "holds several captures. Give one of: {}. Several are merged",
                names.join(", ")
            ))
        }
    }
}

/// The captures in the folders that gputrace makes for the parts of a job.
fn parts_below(entries_here: &[PathBuf], depth: usize) -> Vec<PathBuf> {
    let is_part = |folder: &&PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        depth > 0 && ["rank_", "step_", "task_", "host_"].iter().any(|stem| name.starts_with(stem))
    };
    let within = entries_here.iter().filter(is_part).flat_map(|folder| entries(folder));
    within
        .flat_map(|within| {
            parts_below(&within, depth - 1)
                .into_iter()
                .chain(within.into_iter().filter(|entry| is_capture(entry)))
        })
        .collect()
}

fn missing_ranks(captures: &[Capture]) -> Vec<String> {
    let mut teams: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for manifest in captures.iter().map(|capture| &capture.manifest) {
        let team = Position { job: None, ..manifest.position.team() };
        teams.entry(team).or_default().extend(manifest.position.rank.map(|rank| (rank, manifest)));
    }
    let gap = |(team, ranks): (Position, Vec<(record::Rank, &record::capture::Manifest)>)| {
        let (first, manifest) = *ranks.first()?;
        let of = Some(team.label())
            .filter(|label| !label.is_empty())
            .map_or_else(String::new, |label| format!(" of {label}"));
        let numbers: std::collections::BTreeSet<_> =
            ranks.iter().map(|(rank, _)| rank.number).collect();
        if numbers.len() < ranks.len()
            || ranks.iter().any(|(rank, other)| {
                rank.of != first.of
                    || other.position.job != manifest.position.job
                    || chosen_ranks(other) != chosen_ranks(manifest)
            })
        {
            return Some(format!(
                "the ranks{of} are from different jobs. Remove the older ones' folders"
            ));
        }
        let is_missing = |number: &u64| {
            !numbers.contains(number)
                && manifest.runs.iter().all(|run| run.request.takes_rank(*number))
        };
        let mut missing = (0..first.of.min(1 << 24)).filter(is_missing);
        let lowest = missing.next()?;
        Some(format!(
            "there is no capture for {}{of}, of which the first is rank {lowest}",
            count(1 + missing.count(), "rank")
        ))
    };
    let mut gaps: Vec<_> = teams.into_iter().filter_map(gap).collect();
    // Each task of an array is a job of its own.
    let mut jobs = BTreeMap::new();
    let is_mixed = captures
        .iter()
        .map(|capture| capture.manifest.position)
        .any(|at| *jobs.entry(at.task).or_insert(at.job) != at.job);
    if is_mixed && gaps.is_empty() {
        gaps.push("the steps are from different jobs. Remove the older ones' folders".into());
    }
    gaps
}

fn chosen_ranks(manifest: &record::capture::Manifest) -> Option<&[std::ops::RangeInclusive<u64>]> {
    Some(&manifest.runs.first()?.request.ranks)
}
