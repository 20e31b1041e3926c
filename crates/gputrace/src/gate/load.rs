//! Reading a run to be judged, and refusing one that could pass wrongly.

use std::io::Read;
use std::path::{Path, PathBuf};

use analysis::gate::{self, BASELINE_MARK, Kind, LAUNCHES, Profile};
use job::Output;
use record::capture::{Outcome, Run};
use record::{GroupBy, NameStyle};
use timeline::{Source, View};

use super::kernel_stats;
use crate::captures::{self, Found};
use crate::convert::{Conversion, Recorded};
use crate::display;
use crate::failure::{Failure, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Each with what to call it. Captures are read to suit the files among them.
pub fn all(paths: &[PathBuf], group_by: Option<GroupBy>) -> Result<Vec<(String, Profile)>> {
    let mut names = NameStyle::Demangled;
    let files =
        paths.iter().map(|path| (!path.is_dir()).then(|| read_file(path, &mut names)).transpose());
    let files = files.collect::<Result<Vec<_>>>()?;
    let group_by =
        group_by.or(files.iter().flatten().next().map(|file| file.group_by)).unwrap_or_default();
    let read = |(path, file): (&PathBuf, Option<Profile>)| {
        let profile = match file {
            Some(file) if file.group_by != group_by => {
                return Err(unfit(path, "has another --group-by"));
            }
            Some(file) => file,
            None => {
                let Found { captures, gaps } = captures::open_all(std::slice::from_ref(path))?;
                let source = Source::merged(&captures).map_err(Failure::bad_input)?;
                profile_of(&source, &gaps, names, group_by, |_| View::default())?
            }
        };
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
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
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

/// Of all its passes. `view` is asked for each by its index.
pub fn profile_of(
    source: &Source,
    gaps: &[String],
    names: NameStyle,
    group_by: GroupBy,
    view: impl Fn(usize) -> View,
) -> Result<Profile> {
    let output = Output { stats: true, names, group_by, formats: [].into(), ..Output::default() };
    let path = source.captures[0].path();
    let beside = captures::holding_folder(path);
    let directory =
        &if tempfile::tempfile_in(&beside).is_ok() { beside } else { std::env::temp_dir() };
    let mut passes = Vec::new();
    for (index, run) in source.manifest.runs.iter().enumerate() {
        let view = view(index);
        let filters = gate::selection(&run.request, &view);
        let mut requests = source.runs(index).map(|(_, run)| &run.request);
        if requests
            .any(|own| own.domains != run.request.domains || gate::selection(own, &view) != filters)
        {
            return Err(unfit(
                path,
                "cannot be judged: the other ranks were traced with other flags",
            ));
        }
        let recorded =
            Conversion { source, gaps, index, output: &output, view, directory }.analyse()?;
        if let Some(flaw) = flaw(run, &recorded) {
            return Err(unfit(path, &format!("cannot be judged: {flaw}")));
        }
        if run.request.records_kernels() {
            let Recorded { catalog, statistics, .. } = &recorded;
            let profile = Profile::of_pass(catalog, statistics, &run.request, group_by, &filters);
            passes.push(((run.request.counters.is_some(), !filters.is_empty()), profile));
        }
    }
    // Times are taken from the pass that disturbed the program least, and saw the most of it.
    passes.sort_by_key(|(rank, _)| *rank);
    let whole = passes.into_iter().map(|(_, pass)| pass).reduce(|mut whole, pass| {
        whole.absorb(pass);
        whole
    });
    not_empty(whole.unwrap_or_default(), path)
}

fn flaw(run: &Run, Recorded { tally, gaps, .. }: &Recorded) -> Option<String> {
    let losses = tally.losses.keys().map(|cause| cause.label().to_owned());
    match run.outcome {
        Some(outcome) if outcome != Outcome::Exited(0) && !run.timed_out => {
            Some(format!("the program failed, with status {}", outcome.status()))
        }
        _ if run.interrupted => Some("the program was interrupted".into()),
        _ => (gaps.iter().chain(&tally.problems).cloned().chain(losses).next()).or_else(|| {
            tally.lacks_something().then(|| "records are missing, or have no times".into())
        }),
    }
}

fn not_empty(profile: Profile, path: &Path) -> Result<Profile> {
    let total = profile.items.iter().find(|item| item.kind == Kind::Total);
    if total.and_then(|total| total.value(LAUNCHES)) > Some(0.0) {
        Ok(profile)
    } else {
        Err(unfit(path, "cannot be judged: it has no kernel"))
    }
}

fn unfit(path: &Path, why: &str) -> Failure {
    Failure::bad_input(format!("{} {why}", display::path(path)))
}
