//! `gputrace report`: the outputs again, from a capture or from several as one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use capture::Capture;
use job::{Options, Output, Placeholders, Remarks};
use model::Span;
use report::{AcrossRuns, Conversion, Converted, Diagnostic};
use timeline::{RecordedRun, Source, View};

use crate::captures::{self, Found, holding_folder};
use crate::display::{self, Closing, Console};
use crate::failure::{Failure, Result, TOOL_FAILED};
use crate::folder::OutputFolder;
use crate::ownership::{self, Published};
use crate::{gate, machine};

const MERGED_FOLDER: &str = "gputrace-merged";

/// Returns the exit status.
pub fn report(paths: &[PathBuf], options: &Options) -> Result<u8> {
    display::set_level(options.log_level);
    if options.by.is_some() && options.save_baseline.is_none() {
        return Err(Failure::bad_input(
            "--by goes with --save-baseline. --stats gives tables by line, operator and module",
        ));
    }
    // `diff` reads the other side with its run's own patterns, and would take the difference for a change.
    if options.by.is_some() && options.user_code.is_some() {
        return Err(Failure::bad_input(
            "--by cannot go with --user-code here. Give --user-code to the runs that are to be compared",
        ));
    }
    let Found { mut captures, gaps, imports } = captures::open_all(paths)?;
    let source = &Source::merged(&captures).map_err(Failure::bad_input)?;
    let home = match paths {
        _ if let [imported, ..] = &imports[..] => imported.new_output_folder(),
        _ if !source.is_merged() => holding_folder(captures[0].path()),
        [only] => only.clone(),
        _ => MERGED_FOLDER.into(),
    };
    let (chosen, outputs) = choose_outputs(source, options)?;
    let is_named = chosen.is_some();
    let directory = chosen.unwrap_or_else(|| home.clone());
    imports.iter().try_for_each(|imported| imported.check_output_folder(&directory))?;
    if let Some(baseline) = &options.save_baseline {
        let Output { group_by, step_range, .. } = outputs[0].1.clone();
        let grouping = analysis::Options { group_by, step_range, ..analysis::Options::default() };
        let views = outputs.iter().map(|(view, _)| view.clone());
        let name = imports.first().map_or(captures[0].path(), |imported| &imported.path);
        let mut profile = gate::profile_of(source, name, &gaps, &grouping, views)?;
        let breakdowns = options.by.clone().unwrap_or_default().0;
        profile
            .keep_breakdowns(&breakdowns)
            .map_err(|why| Failure::bad_input(format!("the run {why}")))?;
        gate::save_baseline(&profile, baseline)?;
        if options.output_format.is_none() {
            return Ok(0);
        }
    }
    let writes_files = outputs.iter().any(|(_, output)| !output.formats.is_empty());
    // A report that only prints must not leave an empty folder behind.
    let temporary = imports.first().filter(|_| !writes_files && !is_named);
    let directory = temporary.map_or(directory, |imported| imported.folder.path().to_owned());
    // Even with no files to write, a long capture is sorted in the folder, so one that is named must exist.
    if writes_files || is_named || source.is_merged() {
        OutputFolder::check(&directory)?;
    }
    if source.is_merged() {
        display::say(&display::merging(source));
    }

    let is_partial = outputs.iter().any(|(view, _)| {
        view.window.is_some()
            || view.filter != Default::default()
            || view.scope != Default::default()
    });
    let mut written = Vec::new();
    let is_whole =
        write(source, &gaps, outputs, &directory, options.strict == Some(true), &mut written);
    let is_home = imports.is_empty()
        && directory
            .canonicalize()
            .is_ok_and(|directory| home.canonicalize().is_ok_and(|home| home == directory));
    let mut is_noted = false;
    if let ([capture], true) = (&mut captures[..], is_home) {
        if is_partial {
            warn_of_earlier_outputs(capture, &directory, &written);
        }
        // A run that is still going would save its own manifest over ours, or ours over its. A run that has ended since
        // its capture was opened has a newer manifest, so the capture is opened again. A capture behind a link lies in
        // another folder.
        if !capture.is_being_written()
            && !capture.path().is_symlink()
            && let Ok(mut capture) = Capture::open(capture.path())
        {
            // A capture that cannot be changed can still be reported.
            is_noted = ownership::note_in_capture(&mut capture, &directory, &written).is_ok();
        }
    }
    if !is_noted {
        ownership::note_in_ledger(&directory, &written);
    }
    Ok(if is_whole? { 0 } else { TOOL_FAILED })
}

/// Prints the summary of a window or a snapshot, and writes nothing.
pub fn summarize(paths: &[PathBuf], options: &Options) -> Result<()> {
    let Found { captures, gaps, .. } = captures::open_all(paths)?;
    let source = &Source::merged(&captures).map_err(Failure::bad_input)?;
    let (_, mut outputs) = choose_outputs(source, options)?;
    let (view, stored) = outputs.swap_remove(0);
    let output = Output { summary: true, formats: [].into(), tables: Default::default(), ..stored };
    let directory = &holding_folder(captures[0].path());
    let conversion =
        Conversion { source, index: 0, job_gaps: &gaps, output: &output, view, directory };
    let Converted { report, calls, .. } = conversion.summarize()?;
    let closing = Closing { source, index: 0, report: &report, written: &[], is_narrowed: false };
    closing.print_tables(&output, calls, Console::Stdout)?;
    closing.tell_in_report();
    Ok(())
}

fn warn_of_earlier_outputs(capture: &Capture, directory: &Path, written: &[Published]) {
    let written: HashSet<_> = written.iter().map(|file| &file.path).collect();
    let is_left_over = |file: &&PathBuf| {
        let path = directory.join(file);
        path.exists() && !written.contains(&path)
    };
    let earlier = capture.manifest.outputs.iter().filter(is_left_over);
    let names = Vec::from_iter(earlier.map(|file| display::path(file))).join(", ");
    if !names.is_empty() {
        display::warning(&format!(
            "these were made earlier, from another selection: {names}. Use -d to keep reports apart"
        ));
    }
}

/// For each run, what to take from it and what to make of that.
type Outputs = Vec<(View, Output)>;

/// The folder, if one was given, and the outputs.
fn choose_outputs(source: &Source, options: &Options) -> Result<(Option<PathBuf>, Outputs)> {
    let mut surroundings = machine::surroundings(&[]);
    surroundings.command = source.manifest.command.clone();
    surroundings.system.insert("hostname", source.manifest.host.name.clone());
    let rank = source.manifest.position.rank.filter(|_| !source.is_merged());
    let placeholders = Placeholders { surroundings: &surroundings, rank };
    let mut directory = None;
    let mut outputs = Vec::new();
    let mut remarks = Remarks::default();
    for index in 0..source.manifest.runs.len() {
        let mut output = stored_output(source.representative, index)?;
        if source.is_merged() {
            // The prefix and the subfolder were one rank's own. The summary is turned on, since its table of ranks is
            // what merging is for.
            output = Output { prefix: None, subfolder: None, stats: true, summary: true, ..output };
            // The ranks have their own tables, and a query over the folder would count each row twice.
            if output.formats.remove(&job::Format::Parquet) {
                output.formats.insert(job::Format::Csv);
            }
        }
        directory = output.apply(options, &placeholders, &mut remarks)?;
        crate::formats::leave_out_unavailable(&mut output, options.strict == Some(true))?;
        outputs.push((view(source, index, options, &output)?, output));
    }
    display::remarks(remarks);
    if outputs.is_empty() {
        return Err(Failure::bad_input(format!(
            "{} holds no run",
            source.captures[0].path().display()
        )));
    }
    Ok((directory, outputs))
}

/// Writes each run's outputs, and adds each file to `written`. Returns false if a format was skipped or `--strict`
/// refuses a run.
fn write(
    source: &Source,
    job_gaps: &[Diagnostic],
    outputs: Outputs,
    directory: &Path,
    is_strict: bool,
    written: &mut Vec<Published>,
) -> Result<bool> {
    let mut across = AcrossRuns::new(directory);
    let mut is_whole = true;
    for (index, (view, output)) in outputs.into_iter().enumerate() {
        let is_narrowed = view.window.is_some() || view.scope.processes.is_some();
        across.is_windowed |= view.window.is_some();
        if output.kernel_rename && !source.manifest.runs[index].request.needs_markers() {
            display::warning("--kernel-rename has no effect, as the run recorded no markers");
        }
        if !source.manifest.runs[index].request.stacks && output.has_flame_graph() {
            display::warning(
                "the run recorded no stacks, so its flame graph has only the kernels' names",
            );
        }
        if !source.manifest.runs[index].request.stacks && !view.user_code.is_empty() {
            display::warning("--user-code has no effect, as the run recorded no stacks");
        }
        let conversion = Conversion { source, index, job_gaps, output: &output, view, directory };
        let Converted { files, report, calls, .. } =
            display::with_progress(|progress| conversion.write(&mut across, progress))?;
        let published = ownership::publish(directory, files)?;
        let own = ownership::paths(&published);
        written.extend(published);
        let closing = Closing { source, index, report: &report, written: &own, is_narrowed };
        closing.print_tables(&output, calls, Console::Stdout)?;
        closing.tell_in_report();
        is_whole &= (!is_strict || closing.is_whole(false)) && report.skipped_formats.is_empty();
    }
    let (table, diagnostic) = across.finish(&source.manifest)?;
    diagnostic.iter().for_each(display::diagnostic);
    let last = ownership::publish(directory, table)?;
    display::wrote(&ownership::paths(&last));
    written.extend(last);
    Ok(is_whole)
}

pub fn view(source: &Source, index: usize, options: &Options, output: &Output) -> Result<View> {
    let origin = source.manifest.runs[index].start;
    let [from, to] =
        [options.from, options.to].map(|time| time.map(|time| origin.saturating_add(time.0)));
    let ending_at = |end: u64, length| Span { start: end.saturating_sub(length), end };
    let window = match (from, to, options.window.map(|length| length.0)) {
        (None, None, None) => None,
        (Some(_), Some(_), Some(_)) => {
            return Err(Failure::bad_input("give at most two of --from, --to and --window"));
        }
        (Some(from), Some(to), None) if from > to => {
            return Err(Failure::bad_input("--from is after --to"));
        }
        (from, to, None) => Some(Span { start: from.unwrap_or(0), end: to.unwrap_or(u64::MAX) }),
        (Some(start), None, Some(length)) => {
            Some(Span { start, end: start.saturating_add(length) })
        }
        (None, Some(end), Some(length)) => Some(ending_at(end, length)),
        (None, None, Some(length)) => {
            let last_time = RecordedRun::open(source, index).and_then(|run| run.last_time());
            Some(ending_at(last_time.map_err(Failure::tool)?, length))
        }
    };
    let given = [("from", options.from), ("to", options.to), ("window", options.window)];
    let window_flags = given
        .into_iter()
        .filter_map(|(flag, time)| Some(format!("--{flag} {}s", time?.0 as f64 / 1e9)));
    Ok(View {
        window_flags: window_flags.collect(),
        filter: options.kernel_filter(output.names),
        scope: options.scope(),
        user_code: options.user_code(),
        window,
        ..View::default()
    })
}

pub fn stored_output(capture: &Capture, index: usize) -> Result<Output> {
    let run = &capture.manifest.runs[index];
    let damaged = |why: String| {
        Failure::bad_input(format!(
            "the manifest of {} is damaged: {why}",
            capture.path().display()
        ))
    };
    let parsed = capture::parse_leniently::<Output>(run.output.clone());
    let (mut output, unknown_values) = parsed.map_err(|error| damaged(error.to_string()))?;
    for capture::UnknownValue { path, value } in unknown_values {
        display::note(&format!(
            "only a newer gputrace knows the output option {path} = {value}, so it is left out"
        ));
    }
    if let Some(path) = output
        .prefix
        .iter()
        .chain(&output.subfolder)
        .chain(&output.tables.target)
        .chain([&run.folder])
        .find(|path| !ownership::stays_inside(Path::new(path)))
    {
        return Err(damaged(format!("`{path}` leads out of the output folder")));
    }
    // `-f none` put the outputs off until now.
    if output.formats.is_empty() {
        output.formats = Output::default().formats;
    }
    Ok(output)
}
