//! Reading a run to be judged, and refusing one that could pass wrongly.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use analysis::Options;
use analysis::gate::{BASELINE_MARK, LAUNCHES, Profile, Subject};
use job::cli::Grouping;
use model::NameStyle;
use report::Diagnostic;
use timeline::{Source, View};

use super::kernel_stats;
use crate::captures::{self, Found};
use crate::display;
use crate::failure::{Failure, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Each run's profile, with what to call it. Captures are named and grouped to suit the files among the paths.
/// Of the rows from stacks, the profiles have only `breakdowns`.
pub fn all(
    paths: &[PathBuf],
    grouping: &Grouping,
    breakdowns: &BTreeSet<Subject>,
) -> Result<Vec<(String, Profile)>> {
    let mut names = NameStyle::Demangled;
    let files =
        paths.iter().map(|path| (!path.is_dir()).then(|| read_file(path, &mut names)).transpose());
    let files = files.collect::<Result<Vec<_>>>()?;
    let first_file = files.iter().flatten().next();
    let group_by = grouping.group_by.or(first_file.map(|file| file.group_by)).unwrap_or_default();
    let step_range = grouping.step_range.clone().or_else(|| first_file?.step_range.clone());
    let options = Options { names, group_by, step_range, ..Options::default() };
    let read = |(path, file): (&PathBuf, Option<Profile>)| {
        let mut profile = match file {
            Some(file) if file.group_by != group_by => {
                return Err(unfit(path, "has another --group-by"));
            }
            Some(file) => file,
            None => {
                let Found { captures, gaps } = captures::open_all(std::slice::from_ref(path))?;
                let source = Source::merged(&captures).map_err(Failure::bad_input)?;
                profile_of(&source, &gaps, &options, std::iter::repeat_with(View::default))?
            }
        };
        profile.keep_breakdowns(breakdowns).map_err(|why| unfit(path, &why))?;
        not_empty(profile, path).map(|profile| (display::path(path), profile))
    };
    paths.iter().zip(files).map(read).collect()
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

/// The profile of all of a capture's passes together. `views` has a view for each of them.
pub fn profile_of(
    source: &Source,
    job_gaps: &[Diagnostic],
    options: &Options,
    views: impl Iterator<Item = View>,
) -> Result<Profile> {
    let path = source.captures[0].path();
    let beside = captures::holding_folder(path);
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
