//! Copying a stretch of a live run into a capture of its own, and analysing it on the spot.

use capture::{Capture, Outcome, Run, RunTail};
use job::Output;
use model::{Collection, Request, Span};
use report::{Conversion, RunReport};
use tempfile::TempDir;
use timeline::{Source, View};

use crate::failure::{Failure, Result};

/// Records reach the disk this long after their work. An excerpt ends this far back, since anything newer would make
/// steps seem to lack kernels, and the GPU seem idle.
pub const DELIVERY_LAG_NS: u64 = 300_000_000;

/// A run like `live`, but for only one stretch. It counts as having ended well, since its program goes on.
pub fn window_of(live: &Run, span: Span) -> Run {
    Run {
        request: Request { collection: Collection::Window(span), ..live.request.clone() },
        output: live.output.clone(),
        start: span.start,
        end: span.end,
        outcome: Some(Outcome::Exited(0)),
        ..Run::default()
    }
}

/// A capture that lasts only as long as the folder that comes with it. `run` gives the stretch, by its start and end.
pub fn temporary_capture(
    live: &Capture,
    tail: &mut RunTail,
    run: Run,
) -> Result<(TempDir, Capture)> {
    let folder = tempfile::Builder::new().prefix("gputrace-").tempdir().map_err(Failure::tool)?;
    let span = Span { start: run.start, end: run.end };
    let copy = || {
        let manifest = &live.manifest;
        let mut capture = Capture::create(
            folder.path().to_owned(),
            manifest.command.clone(),
            manifest.host.clone(),
        )?;
        capture.manifest.position = manifest.position;
        let index = capture.begin_run(run)?;
        tail.cut(span, 0, &capture.run_path(index)).map(|()| capture)
    };
    let capture = copy().map_err(Failure::tool)?;
    Ok((folder, capture))
}

/// The statistics of temporary captures, taken as the parts of one job. `output` gives the names and the step range.
pub fn analyse(source: &Source, output: &Output, view: View) -> Result<RunReport> {
    let output = &Output { stats: true, calls: false, summary: false, ..output.clone() };
    let directory = source.captures[0].path();
    Ok(Conversion { source, index: 0, job_gaps: &[], output, view, directory }.summarize()?.report)
}
