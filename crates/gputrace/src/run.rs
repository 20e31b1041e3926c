//! Running the program once for each job, and making each run's outputs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use capture::{Capture, Outcome, Run};
use job::{Job, LogLevel};
use model::{Collection, LossCause, redact_secrets};
use report::{AcrossRuns, Conversion, Converted, Diagnostic, Shortfall};
use timeline::{Source, View};

use crate::display::{self, Closing, Console};
use crate::failure::{Failure, Result, TIMED_OUT, TOOL_FAILED};
use crate::folder::{self, OutputFolder};
use crate::launch::{Ending, GpuSetup, Launcher};
use crate::{attach, live, machine, plan, probe, seal, server};

/// Returns the exit status. `inputs` are the files that the options were read from.
pub fn run(mut jobs: Vec<Job>, program: &[OsString], inputs: &[PathBuf]) -> Result<u8> {
    for job in &mut jobs {
        job.request.cupti = probe::named_cupti(job.request.cupti.take());
        crate::formats::leave_out_unavailable(&mut job.output, job.launch.strict)?;
    }
    // With `-L` or `--dry-run`, the program only says where to look for CUPTI, and need not be given.
    let named = program.first().map_or(Path::new(""), Path::new);
    if let Some(pattern) = jobs.iter().find_map(|job| job.planning.list.as_ref()) {
        let list = plan::list(&jobs, pattern, named);
        filter::abandoned_match().map_or(Ok(()), |message| Err(Failure::bad_input(message)))?;
        display::to_stdout(&list?);
        return Ok(0);
    }
    if jobs.iter().any(|job| job.planning.dry_run) {
        return plan::plan(jobs, named)
            .map(|runs| display::to_stdout(&plan::describe(&runs)))
            .map(|()| 0);
    }
    if let [job] = &jobs[..]
        && let Some(attach) = job.launch.control.as_ref().and_then(|control| control.attach)
    {
        return attach::profile(job, attach, inputs)
            .inspect_err(|_| folder::mark_superseded(&folder::capture_path(job)));
    }
    let captures = Vec::from_iter(jobs.iter().map(folder::capture_path));
    run_jobs(jobs, program, inputs)
        .inspect_err(|_| captures.iter().for_each(|path| folder::mark_superseded(path)))
}

/// Call this when the flags or the input file are wrong. If they were meant to start a run, the capture that it would
/// have replaced is marked, as for any other run that fails to start.
pub fn note_refused_command_line() {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let Some(intended) = job::cli::intended_run(&arguments) else { return };
    let surroundings = machine::surroundings(&intended.program);
    for place in &intended.places {
        let jobs = job::jobs(place, None, &surroundings, &mut Default::default());
        jobs.iter().flatten().for_each(|job| folder::mark_superseded(&folder::capture_path(job)));
    }
}

/// Whatever can be refused is refused before the program first starts.
fn run_jobs(jobs: Vec<Job>, program: &[OsString], inputs: &[PathBuf]) -> Result<u8> {
    let mut launcher = Launcher::new(program)?;
    let jobs = plan::plan(jobs, launcher.path())?;

    if jobs.iter().all(|job| job.launch.unprofiled) {
        return launcher.run_unprofiled(jobs.len());
    }

    jobs.iter().try_for_each(|job| Launcher::check(&job.launch))?;
    jobs.iter().try_for_each(OutputFolder::check_for)?;
    let mut protected = files_named_by(&program[1..]);
    protected.extend(inputs.iter().map(PathBuf::as_path));
    protected.extend([launcher.path(), Path::new("/dev/stdin")]);
    let mut live_targets = jobs.iter().filter_map(|job| job.launch.live.as_ref());
    live_targets.try_for_each(|target| live::prepare(target, &protected))?;
    if jobs.len() > 1 {
        launcher.repeat_stdin(&jobs[0].directory)?;
    }
    let setups = launcher.set_up(&jobs);

    let words = program.iter().map(|word| word.to_string_lossy().into_owned());
    let command = stored_command(words, jobs.iter().any(|job| job.request.hides_arguments));
    if jobs[0].launch.control.is_some() {
        return server::launch(&launcher, &jobs[0], &setups[0], command);
    }
    let mut folders: Vec<(OutputFolder, AcrossRuns)> = Vec::new();
    let mut status = 0;
    for ((done, job), gpus) in (1..).zip(&jobs).zip(&setups) {
        let (folder, across) = match folders.iter().position(|(folder, _)| folder.serves(job)) {
            Some(known) => &mut folders[known],
            None => {
                let folder = OutputFolder::claim(job, command.clone())?;
                let across = AcrossRuns::new(&folder.directory);
                folders.push_mut((folder, across))
            }
        };
        if jobs.len() > 1 {
            let collects = match &job.request.counters {
                _ if job.request.counts_instructions() => "exact counts for each line".into(),
                Some(counters) => counters.names().join(" "),
                None if job.request.sampling.is_some() => "PC sampling".into(),
                None => "tracing".into(),
            };
            let place =
                if job.folder.is_empty() { String::new() } else { format!(", {}", job.folder) };
            display::say(&format!("run {done} of {}{place}: {collects}", jobs.len()));
        }
        let (Ending { outcome, interrupted, timed_out }, succeeded) =
            run_once(&launcher, job, folder, across, gpus)?;
        status = match outcome {
            _ if timed_out => TIMED_OUT,
            Outcome::Exited(0) if !succeeded => TOOL_FAILED,
            // An interrupted program may exit with 0, but the later runs must still not start.
            Outcome::Exited(0) if done < jobs.len() => {
                interrupted.map_or(0, |signal| 128 + signal as u8)
            }
            _ => outcome.status(),
        };
        if status != 0 && done < jobs.len() {
            let how = if interrupted.is_some() { "was interrupted" } else { "failed" };
            display::warning(&format!(
                "run {done} {how}, so the remaining {} did not start",
                display::count(jobs.len() - done, "run")
            ));
            break;
        }
    }
    for (mut folder, across) in folders {
        match publish_dispatch_table(across, &mut folder) {
            Ok(written) => display::wrote(&written),
            Err(failure) => {
                display::error(&failure.message);
                status = if status == 0 { failure.status } else { status };
            }
        }
        if Capture::exists(folder.capture.path()) {
            display::say(&format!("capture: {}", display::path(folder.capture.path())));
        }
    }
    Ok(status)
}

/// A command line as a capture may hold it.
pub fn stored_command(
    words: impl IntoIterator<Item = String>,
    hides_arguments: bool,
) -> Vec<String> {
    let command = redact_secrets(words);
    if hides_arguments { model::without_arguments(&command) } else { command }
}

/// Whatever in the arguments could be a file's name, as in `--data=in.txt` and `sh -c 'sh run.sh'` too.
fn files_named_by(arguments: &[OsString]) -> Vec<&Path> {
    let is_separator = |it: char| it.is_whitespace() || "=,;<>|&'\"".contains(it);
    let texts = arguments.iter().filter_map(|word| word.to_str());
    let parts = texts.flat_map(|text| text.split(is_separator)).map(Path::new);
    arguments.iter().map(Path::new).chain(parts).collect()
}

fn publish_dispatch_table(across: AcrossRuns, folder: &mut OutputFolder) -> Result<Vec<PathBuf>> {
    let (table, diagnostic) = across.finish(&folder.capture.manifest)?;
    diagnostic.iter().for_each(display::diagnostic);
    folder.publish(Vec::from_iter(table))
}

/// Returns how the program ended, and whether gputrace did its own part.
fn run_once(
    launcher: &Launcher,
    job: &Job,
    folder: &mut OutputFolder,
    across: &mut AcrossRuns,
    gpus: &GpuSetup,
) -> Result<(Ending, bool)> {
    let output = serde_json::to_value(&job.output).map_err(Failure::tool)?;
    let start = host::now();
    let mut request = job.request.clone();
    if let Collection::Scheduled(schedule) = &mut request.collection {
        schedule.origin = start;
    }
    if matches!(job.launch.log_level, Some(LogLevel::Config | LogLevel::Info)) {
        let config = report::describe_options(
            &request,
            &job.output,
            &job.directory.join(&job.folder),
            job.output.prefix.as_deref(),
        );
        display::say(&format!("options: {config}"));
    }
    let run = Run { folder: job.folder.clone(), request, output, start, ..Run::default() };
    let index = folder.capture.begin_run(run).map_err(Failure::tool)?;
    let live_writer = job
        .launch
        .live
        .as_ref()
        .map(|target| live::follow(&folder.capture, index, target, job.output.names));
    let (ending, unrecorded) =
        launcher.run(&folder.capture.run_path(index), job, gpus).inspect_err(|_| {
            folder.capture.manifest.runs.pop();
            let _ = folder.capture.save();
        })?;
    let run = &mut folder.capture.manifest.runs[index];
    run.end = host::now();
    run.outcome = Some(ending.outcome);
    run.timed_out = ending.timed_out;
    run.interrupted = ending.interrupted.is_some();
    run.unfollowed = unrecorded.unfollowed;
    run.unwritten = unrecorded.unwritten;
    let saved = folder.capture.save();
    // Sealing replaces the files that the live lines are read from.
    live_writer.into_iter().for_each(live::LiveWriter::finish);

    let finished = saved
        .and_then(|()| seal::seal_ended_processes(&mut folder.capture, index))
        .map_err(Failure::tool)
        .and_then(|()| report_run(job, folder, index, across, gpus.gpu_is_missing(), true));
    let explain = |failure: &Failure| {
        let capture = folder.capture.path();
        display::error(&if Capture::exists(capture) {
            format!(
                "{}. The capture is kept: try `gputrace report {} -d DIR`",
                failure.message,
                display::path(capture)
            )
        } else {
            format!(
                "{} was removed while the program ran, so there is nothing to report",
                display::path(capture)
            )
        })
    };
    Ok((ending, finished.inspect_err(explain).unwrap_or(false)))
}

/// Writes a run's outputs, and with `prints` its summary and closing lines. Returns whether gputrace did its own part.
pub fn report_run(
    job: &Job,
    folder: &mut OutputFolder,
    index: usize,
    across: &mut AcrossRuns,
    gpu_is_missing: bool,
    prints: bool,
) -> Result<bool> {
    let conversion = Conversion {
        source: &Source::single(&folder.capture),
        index,
        job_gaps: &[],
        output: &job.output,
        view: View { makes_bookmarks: true, ..View::default() },
        directory: &folder.directory,
    };
    let Converted { files, report, calls, bookmarks } = match prints {
        true => display::with_progress(|progress| conversion.write(across, progress))?,
        false => conversion.write(across, &|_, _, _| {})?,
    };
    seal::store_bookmarks(&mut folder.capture, index, bookmarks);
    let written = folder.publish(files)?;
    let source = &Source::single(&folder.capture);
    let closing = Closing { source, index, report: &report, written: &written, is_narrowed: false };
    if prints {
        closing.print_tables(&job.output, calls, Console::Stderr)?;
        closing.tell_after_run(gpu_is_missing);
    }

    let is_our_failure = |diagnostic: &Diagnostic| match diagnostic {
        Diagnostic::Counted(Shortfall::ProcessesStoppedByFailedWrite, _) => true,
        Diagnostic::Problem(_) | Diagnostic::Lost { cause: LossCause::CountersMismatched, .. } => {
            job.request.counters.is_some()
        }
        _ => false,
    };
    Ok((!job.launch.strict || closing.is_whole(gpu_is_missing))
        && report.skipped_formats.is_empty()
        && !report.diagnostics.iter().any(is_our_failure))
}
