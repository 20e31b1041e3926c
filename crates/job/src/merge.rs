//! Turning the command line and an input file into runs.

use crate::input::{Entry, Form};
use crate::single::job;
use crate::{Counters, Error, InputFile, Job, Options, Remarks, Result, Row, Surroundings};

pub fn jobs(
    command_line: &Options,
    file: Option<&InputFile>,
    surroundings: &Surroundings,
    remarks: &mut Remarks,
) -> Result<Vec<Job>> {
    let flag_rows = rows(command_line, None);
    let flags = without_counters(command_line);
    let entries = file.map_or(&[][..], |file| &file.entries);
    let file_has_rows = entries.iter().any(|entry| !rows(&entry.options, None).is_empty());

    // Each is a run's options, its counters and the stem of its folder.
    let mut runs: Vec<(Options, Option<Row>, &str)> = Vec::new();
    if file_has_rows || entries.is_empty() {
        runs.extend(flag_rows.iter().map(|row| (flags.clone(), Some(row.clone()), "pass")));
    }
    for Entry { options, origin } in entries {
        let stem = if file.is_some_and(|file| file.form == Form::Jobs) { "pass" } else { "pmc" };
        let merged = flags.over(options, remarks);
        let own_rows = if file_has_rows { rows(&merged, Some(origin)) } else { flag_rows.clone() };
        if own_rows.is_empty() {
            runs.push((merged, None, stem));
        } else {
            runs.extend(own_rows.into_iter().map(|row| (merged.clone(), Some(row), stem)));
        }
    }
    if runs.is_empty() {
        runs.push((flags, None, ""));
    }

    let has_folders = runs.len() > 1 || entries.iter().any(|entry| entry.options.pmc.is_some());
    let folder =
        |stem, number| if has_folders { format!("{stem}_{number}") } else { String::new() };
    let runs = (1..).zip(runs).map(|(number, (options, row, stem))| Run {
        options,
        row,
        folder: folder(stem, number),
    });
    let mut runs = Vec::from_iter(runs);
    add_sampling_runs(&mut runs);
    let job_of = |Run { options, row, folder }| {
        job(&surroundings.complete(&options)?, row, folder, surroundings, remarks)
    };
    let jobs = runs.into_iter().map(job_of).collect::<Result<Vec<_>>>()?;
    match jobs.iter().find_map(|job| job.launch.control.as_ref()).filter(|_| jobs.len() > 1) {
        Some(control) => {
            Err(Error(format!("{control} takes one job, since the program runs only once")))
        }
        None => Ok(jobs),
    }
}

struct Run {
    options: Options,
    row: Option<Row>,
    folder: String,
}

/// Samples cannot share a run with counters, so they get one after the others. The exact counts of `--set source` say
/// little without them, so that set asks for them too.
fn add_sampling_runs(runs: &mut Vec<Run>) {
    let mut wanted: Vec<Options> = Vec::new();
    for Run { options, row, .. } in runs.iter().filter(|run| run.row.is_some()) {
        let is_implied =
            row.as_ref().is_some_and(Row::is_source_set) && options.pc_sampling.is_none();
        let sampled = Options { pc_sampling: Some(true), ..without_counters(options) };
        if (is_implied || options.sampling().is_some()) && !wanted.contains(&sampled) {
            wanted.push(sampled);
        }
    }
    for (number, options) in (1..).zip(wanted) {
        let folder = match &mut runs[..] {
            // The results that the user wants are those of the run with samples, so it takes the output folder itself.
            [only]
                if only.folder.is_empty() && only.row.as_ref().is_some_and(Row::is_source_set) =>
            {
                std::mem::replace(&mut only.folder, "source_counts".into())
            }
            _ if number == 1 => "pc_sampling".into(),
            _ => format!("pc_sampling_{number}"),
        };
        runs.push(Run { options, row: None, folder });
    }
}

fn without_counters(options: &Options) -> Options {
    Options { pmc: None, set: None, pmc_groups: None, ..options.clone() }
}

/// The rows of counters that the options ask for. `place` is where in a file they were written. Without it, a row's
/// origin is its flag.
fn rows(options: &Options, place: Option<&str>) -> Vec<Row> {
    let row = |flag: &str, counters| Row { counters, origin: place.unwrap_or(flag).to_owned() };
    let written = options
        .pmc
        .iter()
        .flat_map(|lists| &lists.0)
        .map(|names| row("--pmc", Counters::Names(names.clone())));
    let sets = options
        .set
        .iter()
        .flat_map(|sets| &sets.0)
        .map(|set| row("--set", Counters::Set(set.to_ascii_lowercase())));
    let interval = options.pmc_group_interval.map_or(1, |interval| interval.get());
    let rotation = options
        .pmc_groups
        .iter()
        .map(|turns| row("--pmc-groups", Counters::Rotation { turns: turns.0.clone(), interval }));
    written.chain(sets).chain(rotation).collect()
}
