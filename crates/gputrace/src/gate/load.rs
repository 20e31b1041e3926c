//! Reading a run to be judged, and refusing one that could pass wrongly.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use analysis::Options;
use analysis::gate::{BASELINE_MARK, LAUNCHES, Profile, Subject, have_other_kernels};
use import::Format;
use job::cli::Grouping;
use model::NameStyle;
use report::Diagnostic;
use timeline::{Source, View};

use super::kernel_stats;
use crate::captures::{self, Found};
use crate::display;
use crate::failure::{Failure, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Each run's profile, with what to call it. Captures are named and grouped to suit the files among the paths. Of the
/// rows that come from stacks, the profiles keep only the kinds in `breakdowns`.
pub fn all(
    paths: &[PathBuf],
    grouping: &Grouping,
    breakdowns: &BTreeSet<Subject>,
) -> Result<Vec<(String, Profile)>> {
    let mut names =
        if spell_kernels_alike(paths) { NameStyle::Demangled } else { NameStyle::Short };
    let files = paths
        .iter()
        .map(|path| is_summary_file(path).then(|| read_file(path, &mut names)).transpose());
    let files = files.collect::<Result<Vec<_>>>()?;
    let first_file = files.iter().flatten().next();
    let group_by = grouping.group_by.or(first_file.map(|file| file.group_by)).unwrap_or_default();
    let step_range = grouping.step_range.clone().or_else(|| first_file?.step_range.clone());
    let options = Options { names, group_by, step_range, ..Options::default() };
    let read = |(path, file): (&PathBuf, Option<Profile>)| {
        Ok(match file {
            Some(file) if file.group_by != group_by => {
                return Err(unfit(path, "has another --group-by"));
            }
            Some(file) => file,
            None => {
                let Found { captures, gaps, imports } =
                    captures::open_all(std::slice::from_ref(path))?;
                let source = Source::merged(&captures).map_err(Failure::bad_input)?;
                let name = if imports.is_empty() { captures[0].path() } else { path };
                profile_of(&source, name, &gaps, &options, std::iter::repeat_with(View::default))?
            }
        })
    };
    let profiles = paths.iter().zip(files).map(read).collect::<Result<Vec<_>>>()?;
    let mut breakdowns = breakdowns.clone();
    let all_have_operators =
        profiles.iter().all(|profile| profile.breakdowns.contains(&Subject::Operator));
    if all_have_operators && have_other_kernels(&Vec::from_iter(&profiles)) {
        breakdowns.insert(Subject::Operator);
    }
    let finish = |(path, mut profile): (&PathBuf, Profile)| {
        profile.keep_breakdowns(&breakdowns).map_err(|why| unfit(path, &why))?;
        not_empty(profile, path).map(|profile| (display::path(path), profile))
    };
    paths.iter().zip(profiles).map(finish).collect()
}

/// Whether the runs' demangled names can be compared. Some traces have only the names that their own tool demangled,
/// and those match another tool's only in their short form.
fn spell_kernels_alike(paths: &[PathBuf]) -> bool {
    let demangling_format = |path: &PathBuf| {
        let traces = captures::is_foreign(path).then(|| import::find(path).ok())??;
        Some(traces.first()?.format)
            .filter(|format| [Format::Kineto, Format::Rocprofv3Csv].contains(format))
    };
    // A baseline has the names of the trace that it was saved from.
    let runs = paths.iter().filter(|path| !is_summary_file(path));
    BTreeSet::from_iter(runs.map(demangling_format)).len() < 2
}

/// Whether a path is to be read as a baseline or a kernel_stats.csv, and not as a run or a trace.
fn is_summary_file(path: &Path) -> bool {
    !path.is_dir() && import::find(path).is_ok_and(|traces| traces.is_empty())
}

fn read_file(path: &Path, names: &mut NameStyle) -> Result<Profile> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            Failure::bad_input(format!(
                "cannot read {}: {}",
                path.display(),
                display::cause(&error)
            ))
        })?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let text = &*text;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        Err(unfit(path, "is too large for a baseline or a kernel_stats.csv"))
    } else if text.contains(BASELINE_MARK) {
        Profile::from_baseline(text).map_err(|why| unfit(path, &why))
    } else {
        let kernels = kernel_stats::read(path, text).map_err(|why| unfit(path, &why))?;
        if kernels.iter().all(|kernel| !kernel.name.contains(['(', '<'])) {
            *names = NameStyle::Short;
        }
        Ok(Profile::of_kernel_totals(&kernels))
    }
}

/// The profile of all of a capture's passes together. `views` has a view for each pass, and messages call the capture
/// `path`.
pub fn profile_of(
    source: &Source,
    path: &Path,
    job_gaps: &[Diagnostic],
    options: &Options,
    views: impl Iterator<Item = View>,
) -> Result<Profile> {
    let beside = captures::holding_folder(source.captures[0].path());
    let spill_folder =
        if tempfile::tempfile_in(&beside).is_ok() { beside } else { std::env::temp_dir() };
    let judged = display::with_progress(|progress| {
        report::profile_of(source, job_gaps, options, views, &spill_folder, progress)
    })?;
    let profile = judged.map_err(|refusal| unfit(path, &format!("cannot be judged: {refusal}")))?;
    not_empty(profile, path)
}

fn not_empty(profile: Profile, path: &Path) -> Result<Profile> {
    if profile.total(LAUNCHES) > Some(0.0) {
        Ok(profile)
    } else {
        Err(unfit(path, "cannot be judged: it has no kernel"))
    }
}

fn unfit(path: &Path, why: &str) -> Failure {
    Failure::bad_input(format!("{} {why}", display::path(path)))
}
