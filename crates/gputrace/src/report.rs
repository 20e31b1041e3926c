//! `gputrace report`: the outputs again, from a capture.

use std::path::Path;

use job::{Options, Output, Placeholders, Remarks};
use record::capture::Capture;
use record::{NameStyle, Span};
use timeline::View;

use crate::across_runs::AcrossRuns;
use crate::convert::{Conversion, Converted};
use crate::display::{self, Closing, Console};
use crate::failure::{Failure, Result, TOOL_FAILED};
use crate::folder::{self, OutputFolder, find_capture, holding_folder};
use crate::{gate, machine};

/// Returns the exit status.
pub fn report(path: &Path, options: &Options) -> Result<u8> {
    display::set_level(options.log_level);
    let mut capture = Capture::open(&find_capture(path)?).map_err(Failure::bad_input)?;
    let home = holding_folder(capture.path());
    let mut surroundings = machine::surroundings(&[]);
    surroundings.command = capture.manifest.command.clone();
    surroundings.system.insert("hostname", capture.manifest.host.name.clone());
    let placeholders = Placeholders { surroundings: &surroundings, rank: None };
    let (mut directory, mut outputs, mut remarks) = (home.clone(), Vec::new(), Remarks::default());
    for index in 0..capture.manifest.runs.len() {
        let mut output = stored_output(&capture, index)?;
        directory = output.apply(options, &placeholders, &mut remarks)?.unwrap_or(directory);
        outputs.push((view(&capture, index, options, &output)?, output));
    }
    display::remarks(remarks);
    if outputs.is_empty() {
        return Err(Failure::bad_input(format!("{} holds no run", capture.path().display())));
    }
    if let Some(baseline) = &options.save_baseline {
        let (group_by, view) = (outputs[0].1.group_by, |index: usize| Ok(outputs[index].0.clone()));
        gate::save_baseline(
            &gate::profile_of(&capture, NameStyle::Demangled, group_by, view)?,
            baseline,
        )?;
        if options.output_format.is_none() {
            return Ok(0);
        }
    }
    if outputs.iter().any(|(_, output)| !output.formats.is_empty()) {
        OutputFolder::check(&directory)?;
    }
    let is_home = directory
        .canonicalize()
        .is_ok_and(|directory| home.canonicalize().is_ok_and(|home| home == directory));

    let publish = |capture: &mut Capture, files| {
        let written = folder::publish(files)?;
        // A run that is still going would save its own manifest over ours, or ours over its.
        if is_home && !capture.is_being_written() {
            // A capture that cannot be changed can still be reported.
            let _ = folder::list_outputs(capture, &directory, &written);
        }
        Ok::<_, Failure>(written)
    };

    let (mut across, mut earlier, mut is_partial) =
        (AcrossRuns::new(&directory), capture.manifest.outputs.clone(), false);
    let mut status = 0;
    for (index, (view, output)) in outputs.into_iter().enumerate() {
        let narrowed = view.window.is_some() || view.scope.processes.is_some();
        across.is_windowed |= view.window.is_some();
        is_partial |=
            narrowed || view.filter != Default::default() || view.scope != Default::default();
        if output.kernel_rename && !capture.manifest.runs[index].request.needs_markers() {
            display::warning("--kernel-rename has no effect, as the run recorded no markers");
        }
        let conversion =
            Conversion { capture: &capture, index, output: &output, view, directory: &directory };
        let Converted { files, recorded, calls } = conversion.run(&mut across)?;
        let written = publish(&mut capture, files)?;
        earlier.retain(|file| !written.contains(&directory.join(file)));
        let closing =
            Closing { capture: &capture, index, recorded: &recorded, written: &written, narrowed };
        closing.print_tables(&output, calls, Console::Stdout)?;
        closing.tell_in_report();
        if options.strict == Some(true) && !closing.is_whole(false) || !recorded.skipped.is_empty()
        {
            status = TOOL_FAILED;
        }
    }
    let files = across.finish(&capture)?;
    let written = publish(&mut capture, files)?;
    display::wrote(&written);
    earlier
        .retain(|file| directory.join(file).exists() && !written.contains(&directory.join(file)));
    if is_home && is_partial && !earlier.is_empty() {
        let names: Vec<_> = earlier.iter().map(|file| display::path(file)).collect();
        display::warning(&format!(
            "these were made earlier, from another selection: {}. Use -d to keep reports apart",
            names.join(", ")
        ));
    }
    Ok(status)
}

fn view(capture: &Capture, index: usize, options: &Options, output: &Output) -> Result<View> {
    let origin = capture.manifest.runs[index].start;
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
            Some(ending_at(timeline::last_time(capture, index).map_err(Failure::tool)?, length))
        }
    };
    Ok(View {
        filter: options.kernel_filter(output.names),
        scope: options.scope(),
        window,
        ..View::default()
    })
}

fn stored_output(capture: &Capture, index: usize) -> Result<Output> {
    let run = &capture.manifest.runs[index];
    let damaged = |why: String| {
        Failure::bad_input(format!(
            "the manifest of {} is damaged: {why}",
            capture.path().display()
        ))
    };
    let mut output: Output =
        serde_json::from_value(run.output.clone()).map_err(|error| damaged(error.to_string()))?;
    if let Some(path) = output
        .prefix
        .iter()
        .chain(&output.subfolder)
        .chain(&output.tables.target)
        .chain([&run.folder])
        .find(|path| !folder::stays_inside(Path::new(path)))
    {
        return Err(damaged(format!("`{path}` leads out of the output folder")));
    }
    // `-f none` put the outputs off until now.
    if output.formats.is_empty() {
        output.formats = Output::default().formats;
    }
    Ok(output)
}
