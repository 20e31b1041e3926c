//! `gputrace annotate`: kernels' source, with what was measured at each line.

use std::path::Path;

use analysis::KernelSource;
use job::{Options, Output, Placeholders, Remarks};
use report::{Conversion, RunReport, Severity};
use timeline::Source;

use crate::captures::{self, Found};
use crate::failure::{Failure, Result};
use crate::{display, machine, report_command};

const KERNELS_SHOWN: usize = 3;
const KERNELS_NAMED: usize = 8;

/// Returns the exit status.
pub fn annotate(path: &Path, wanted_kernel: Option<&str>, options: &Options) -> Result<u8> {
    let Found { captures, gaps, imports: _imports } = captures::open_all(&[path.to_owned()])?;
    let source = &Source::merged(&captures).map_err(Failure::bad_input)?;
    let runs = &source.manifest.runs;
    // A run with samples is preferred, since its report also has the exact counts of the run before it.
    let sampled_run = runs.iter().rposition(|run| run.request.sampling.is_some());
    let index = sampled_run.or_else(|| runs.iter().rposition(|run| run.request.counts_instructions())).ok_or_else(|| {
        Failure::bad_input(format!(
            "{} has nothing from inside kernels. Run the program with --pc-sampling or --set source",
            path.display()
        ))
    })?;

    let mut output = Output { stats: true, formats: [].into(), ..Output::default() };
    let surroundings = &machine::surroundings(&[]);
    output.apply(options, &Placeholders { surroundings, rank: None }, &mut Remarks::default())?;
    let view = report_command::view(source, index, options, &output)?;
    let is_narrowed =
        view.window.is_some() || !view.filter.takes_all() || view.scope.processes.is_some();
    let directory = &std::env::temp_dir();
    let conversion =
        Conversion { source, index, job_gaps: &gaps, output: &output, view, directory };
    let RunReport { catalog, statistics, diagnostics, .. } =
        display::with_progress(|progress| conversion.analyse(progress))?;
    let is_worth_telling =
        |severity| severity != Severity::Note && severity != Severity::ProgramFailure;
    diagnostics
        .iter()
        .filter(|diagnostic| is_worth_telling(diagnostic.severity()))
        .for_each(display::diagnostic);

    let all = &statistics.kernel_sources;
    if all.is_empty() && is_narrowed {
        return Err(Failure::bad_input(
            "no kernel has samples or exact counts in the time, the processes and the GPUs that were chosen",
        ));
    }
    if all.is_empty() {
        return Err(Failure::bad_input(
            "no kernel has samples or exact counts. The kernels may have been too short, or ran on an AMD GPU, \
             whose samples are in pc_sampling_*.csv",
        ));
    }
    let chosen = match wanted_kernel {
        Some(name) => kernels_called(all, name)?,
        None => all.iter().collect(),
    };
    let annotated = chosen
        .iter()
        .take(KERNELS_SHOWN)
        .map(|kernel| display::annotated_source(&catalog, &statistics, kernel));
    display::to_stdout(&Vec::from_iter(annotated).join("\n"));
    if let Some(rest) = chosen.get(KERNELS_SHOWN..).filter(|rest| !rest.is_empty()) {
        let more = display::count(rest.len(), "more kernel");
        display::note(&format!(
            "name one to see any of {more}: {}",
            names_of(rest.iter().copied())
        ));
    }
    Ok(0)
}

/// The kernels with exactly this name, or else those whose names contain it.
fn kernels_called<'a>(all: &'a [KernelSource], name: &str) -> Result<Vec<&'a KernelSource>> {
    let mut chosen = Vec::from_iter(all.iter().filter(|kernel| kernel.names.is_called(name)));
    if chosen.is_empty() {
        chosen.extend(all.iter().filter(|kernel| {
            kernel.names.demangled.contains(name) || kernel.names.mangled.contains(name)
        }));
    }
    if chosen.is_empty() {
        return Err(Failure::bad_input(format!(
            "no kernel that has samples or exact counts is called `{name}`. Those with the most time are {}",
            names_of(all.iter())
        )));
    }
    Ok(chosen)
}

fn names_of<'a>(kernels: impl Iterator<Item = &'a KernelSource>) -> String {
    const WIDTH: usize = 50;
    let names = Vec::from_iter(kernels.take(KERNELS_NAMED).map(|kernel| &*kernel.names.demangled));
    filter::shortened_apart(&names, WIDTH).join("; ")
}
