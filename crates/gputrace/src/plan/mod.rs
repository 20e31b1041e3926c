//! From jobs to the runs that collect their counters.

mod dry_run;
mod listing;
mod names;
mod vocabulary;

use std::fmt::Display;
use std::path::Path;

use counters::{Planner, Resolver};
pub use dry_run::describe;
use job::{Counters, Job, ReplayMode, Row};
pub use listing::list;
use model::{CounterGroup, CounterRequest};

use crate::display;
use crate::failure::{Failure, Result};
use crate::probe::Probe;

/// Returns a job for each run of the program, with its counters filled in.
pub fn plan(jobs: Vec<Job>, program: &Path) -> Result<Vec<Job>> {
    if jobs.iter().all(|job| job.row.is_none()) {
        return Ok(jobs);
    }
    let (probe, chips) = match find_chips(&jobs, program) {
        Ok(found) => found,
        Err(no_chips) => {
            // A misspelt name is worth hearing about even where there is no GPU.
            names::check_spelling(&jobs, &search(&jobs))?;
            return Err(no_chips);
        }
    };
    let mut catalogue = vocabulary::load(&jobs, &chips)?;
    if chips.iter().all(|chip| sdk::probe::rules_of(chip).vocabulary == "amd") {
        catalogue.use_amd_sets();
    }
    let resolvers =
        chips.iter().map(|chip| Resolver::new(&catalogue, Box::new(probe.oracle(chip))));
    let mut planner =
        Planner::new(resolvers.collect::<counters::Result<_>>().map_err(Failure::bad_input)?);

    let mut rows = Vec::new();
    for job in names::keep_measurable(jobs, &catalogue, &mut planner)? {
        merge_or_add(&mut rows, job);
    }
    if let [only] = &mut rows[..]
        && only.planning.replay_mode == Some(ReplayMode::Kernel)
    {
        only.folder.clear();
    }
    let mut runs = Vec::new();
    for job in rows {
        match job.row.clone() {
            Some(row) => {
                let mode = job.planning.replay_mode;
                let planned = plan_row(&mut planner, job, &row);
                runs.extend(
                    planned.map_err(|error| with_cure(error, mode)).map_err(refused(&row))?,
                );
            }
            None => runs.push(job),
        }
    }
    Ok(runs)
}

fn search(jobs: &[Job]) -> sdk::Search {
    let named = jobs
        .iter()
        .map(|job| &job.request)
        .find(|request| request.cupti.is_some() || request.rocm_root.is_some());
    named.map(crate::probe::search).unwrap_or_default()
}

/// The chips to plan for: the one named, or those in this machine.
fn find_chips(jobs: &[Job], program: &Path) -> Result<(Probe, Vec<String>)> {
    let named = jobs.iter().find_map(|job| job.planning.chip.as_ref());
    let needs_no_gpu = jobs.iter().any(|job| job.planning.dry_run || job.planning.list.is_some());
    let unavailable = |why| {
        let hint = if needs_no_gpu && named.is_none() {
            ". With no GPU, name a chip, as in --chip GH100"
        } else {
            ""
        };
        let is_listing = jobs.iter().any(|job| job.planning.list.is_some());
        let verb = if is_listing { "listed" } else { "collected" };
        Failure::bad_input(format!("counters cannot be {verb}: {why}{hint}"))
    };
    let probe = Probe::start(search(jobs), program).map_err(unavailable)?;
    let chips = match named {
        None => probe.chips_present().map_err(unavailable)?,
        Some(named) => {
            let platform = sdk::probe::platform_of(&search(jobs), named);
            if !sdk::probe::can_plan(&*platform) {
                let runtime = platform.vendor().runtime;
                return Err(Failure::bad_input(format!(
                    "--chip: planning for {named} needs that GPU, and {runtime}"
                )));
            }
            let known = probe.chips_known().map_err(unavailable)?;
            let chip = known.iter().find(|chip| chip.eq_ignore_ascii_case(named));
            vec![
                chip.ok_or_else(|| {
                    Failure::bad_input(format!(
                        "--chip: the vendor's library does not know `{named}`. It knows {}",
                        known.join(", ")
                    ))
                })?
                .clone(),
            ]
        }
    };
    Ok((probe, chips))
}

/// Under kernel replay, rows that differ in nothing else share a run.
fn merge_or_add(rows: &mut Vec<Job>, job: Job) {
    let all_but_row = |job: &Job| Job { row: None, folder: String::new(), ..job.clone() };
    if job.planning.replay_mode == Some(ReplayMode::Kernel)
        && let Some(Row { counters: Counters::Names(more), .. }) = &job.row
    {
        for earlier in rows.iter_mut().filter(|earlier| all_but_row(earlier) == all_but_row(&job)) {
            if let Some(Row { counters: Counters::Names(names), .. }) = &mut earlier.row {
                return names.extend_from_slice(more);
            }
        }
    }
    rows.push(job);
}

fn plan_row(planner: &mut Planner, job: Job, row: &Row) -> counters::Result<Vec<Job>> {
    let mode = job.planning.replay_mode;
    let (runs, interval) = match &row.counters {
        Counters::Rotation { turns, interval } => (vec![planner.rotation(turns)?], *interval),
        Counters::Names(names) if mode == Some(ReplayMode::Application) => (
            planner
                .split(names)?
                .iter()
                .map(|names| planner.groups(names))
                .collect::<counters::Result<_>>()?,
            1,
        ),
        Counters::Names(names) => (vec![planner.groups(names)?], 1),
        Counters::Set(_) => unreachable!("sets have been expanded"),
    };
    if let Some(oversized) = runs
        .iter()
        .flatten()
        .find(|group| group.passes > 1)
        .filter(|_| mode != Some(ReplayMode::Kernel))
    {
        display::note(&replay_note(planner, row, oversized, mode)?);
    }

    let parts = runs.len();
    let run = |(part, mut groups): (usize, Vec<CounterGroup>)| {
        for group in &mut groups {
            if mode == Some(ReplayMode::Kernel) {
                planner.replay(group)?;
            }
            if job.output.explain {
                Planner::add_rollups(group);
            }
        }
        let mut run = job.clone();
        run.request.counters = Some(CounterRequest { groups, interval });
        if parts > 1 {
            run.folder =
                Path::new(&job.folder).join(format!("part_{part}")).to_string_lossy().into_owned();
        }
        Ok(run)
    };
    (1..).zip(runs).map(run).collect()
}

/// Words a chip's refusal to replay for the mode that was asked for.
fn with_cure(error: counters::Error, mode: Option<ReplayMode>) -> String {
    let counters::Error::CannotReplay { chip, passes } = &error else { return error.to_string() };
    match mode {
        None => format!("{error}. `--replay-mode application` runs the program once for each"),
        Some(ReplayMode::Application) => format!(
            "one of these counters needs {passes} passes by itself, and {chip} cannot replay kernels"
        ),
        Some(ReplayMode::Kernel) => {
            format!("{chip} cannot replay kernels. Use `--replay-mode application`")
        }
    }
}

fn replay_note(
    planner: &mut Planner,
    row: &Row,
    oversized: &CounterGroup,
    mode: Option<ReplayMode>,
) -> counters::Result<String> {
    let origin = &row.origin;
    let CounterGroup { passes, chip, .. } = oversized;
    let Counters::Names(names) = &row.counters else {
        return Ok(format!(
            "{origin}: together the groups need {passes} passes on {chip}, so each kernel is replayed"
        ));
    };
    if mode == Some(ReplayMode::Application) {
        let mut names: Vec<_> =
            oversized.counters.iter().map(|counter| counter.name.clone()).collect();
        names.retain(|name| planner.fits(std::slice::from_ref(name)).is_ok_and(|fits| !fits));
        return Ok(format!(
            "{origin}: even alone, each of these needs several passes on {chip}, so their run replays kernels: {}",
            names.join(", ")
        ));
    }
    let split = planner.split(names)?;
    let faster = match split.len() {
        _ if !planner.fits(&split[split.len() - 1])? => String::new(),
        runs => format!(
            ". `--replay-mode application` is faster for many kernels, and runs the program {runs} times"
        ),
    };
    Ok(format!(
        "{origin}: these counters need {passes} passes on {chip}, so each kernel is replayed{faster}"
    ))
}

fn refused<E: Display>(row: &Row) -> impl Fn(E) -> Failure + '_ {
    move |error| Failure::bad_input(format!("{}: {error}", row.origin))
}
