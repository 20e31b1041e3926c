//! The figures that the gate judges, and refusing a run that could pass wrongly.

use std::path::{Path, PathBuf};

use analysis::gate::{self, Profile};
use capture::Capture;
use job::Output;
use timeline::{Source, View};

use crate::conversion::Conversion;
use crate::diagnostics::Diagnostic;
use crate::error::Result;
use crate::pass::RunReport;

/// Why a capture cannot be judged.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the other ranks were traced with other flags")]
    RanksDiffer,
    #[error("it is left over from before a run that failed to start. Run the program again, or to judge this earlier run, remove {}", .0.display())]
    Superseded(PathBuf),
    #[error("its oldest segments were deleted, so it holds only the later part of the run")]
    OnlyTheLaterPart,
    #[error("{}", .0.as_refusal())]
    Flawed(Diagnostic),
}

/// The profile of all of a capture's passes together. `views` has a view for each pass.
pub fn profile_of(
    source: &Source,
    job_gaps: &[Diagnostic],
    options: &analysis::Options,
    views: impl Iterator<Item = View>,
    spill_folder: &Path,
    progress: timeline::OnProgress,
) -> Result<std::result::Result<Profile, Refusal>> {
    let mut marks = source.captures.iter().map(|capture| Capture::superseded_path(capture.path()));
    if let Some(mark) = marks.find(|mark| mark.exists()) {
        return Ok(Err(Refusal::Superseded(mark)));
    }
    let analysis::Options { names, group_by, .. } = *options;
    let mut passes = Vec::new();
    for ((index, run), view) in source.manifest.runs.iter().enumerate().zip(views) {
        let request = &run.request;
        let step_range = options
            .step_range
            .clone()
            .or_else(|| run.output["step_range"].as_str().map(String::from));
        let output = Output {
            stats: true,
            names,
            group_by,
            step_range,
            formats: [].into(),
            ..Output::default()
        };
        let filters = gate::selection(request, &view);
        let mut requests_of_ranks = source.runs(index).map(|(_, run)| &run.request);
        if requests_of_ranks
            .any(|own| own.domains != request.domains || gate::selection(own, &view) != filters)
        {
            return Ok(Err(Refusal::RanksDiffer));
        }
        let conversion =
            Conversion { source, index, job_gaps, output: &output, view, directory: spill_folder };
        let RunReport { catalog, paths, statistics, diagnostics, tally, .. } =
            conversion.analyse(progress)?;
        if let Some(flaw) = diagnostics.worst_flaw() {
            return Ok(Err(Refusal::Flawed(flaw.clone())));
        }
        if tally.deleted_segments > 0 {
            return Ok(Err(Refusal::OnlyTheLaterPart));
        }
        if request.records_kernels() {
            let profile =
                Profile::of_pass(&catalog, &paths, &statistics, request, group_by, &filters);
            passes.push(((request.counters.is_some(), !filters.is_empty()), profile));
        }
    }
    // Times are taken from the pass that disturbed the program least, and saw the most of it.
    passes.sort_by_key(|(rank, _)| *rank);
    let whole = passes.into_iter().map(|(_, pass)| pass).reduce(|mut whole, pass| {
        whole.absorb(pass);
        whole
    });
    Ok(Ok(whole.unwrap_or_default()))
}
