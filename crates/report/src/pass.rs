//! One pass over a timeline, which feeds the statistics and every exporter.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use analysis::{CounterEvaluator, Statistics};
use capture::ProcessReader;
use export::{Destination, FinishedFile, RunContext, RunResults};
use job::{Format, Output, Presentation};
use model::KernelFilter;
use timeline::{Catalog, IssuingCall, Merge, Paths, RecordedRun, Tally, Timeline, View};

use crate::across_runs::AcrossRuns;
use crate::config::describe_options;
use crate::counts::EventCounts;
use crate::diagnostics::{Diagnostic, Diagnostics, Severity};
use crate::error::{Error, Result};
use crate::exporters::{Exporters, style_of};

pub(crate) struct Pass<'a> {
    pub run: &'a RecordedRun<'a>,
    /// The numbers of the processes to read.
    pub processes: &'a [usize],
    pub view: View,
    pub output: &'a Output,
    pub job_gaps: &'a [Diagnostic],
    pub directory: &'a Path,
    pub progress: timeline::OnProgress<'a>,
    pub is_for_the_gate: bool,
}

pub struct Converted {
    pub report: RunReport,
    /// The files have temporary names until they are published.
    pub files: Vec<FinishedFile>,
    /// The calls that issued GPU work, if the output asks for them.
    pub calls: Merge<IssuingCall>,
    /// See [`timeline::TimelineSummary::bookmarks`].
    pub bookmarks: Vec<(ProcessReader, Vec<u8>)>,
}

/// What there is to tell the user about a run.
pub struct RunReport {
    pub catalog: Arc<Catalog>,
    pub paths: Paths,
    pub tally: Tally,
    pub counts: EventCounts,
    /// The statistics are empty unless the output needs statistics.
    pub statistics: Statistics,
    pub diagnostics: Diagnostics,
    /// The summary, if it is wanted as JSON.
    pub summary_json: Option<String>,
    /// The run's own kernel filter, and the view's.
    pub filters: [KernelFilter; 2],
    /// Whether some file was left out for having too few records.
    pub is_below_minimum: bool,
    /// The formats that were not written, for lack of room on the disk.
    pub skipped_formats: BTreeSet<Format>,
    /// What some format left out, because it has no place for it.
    pub omissions: Vec<String>,
}

/// Everything that takes events during a pass.
struct Consumers<'a> {
    context: &'a RunContext<'a>,
    statistics: Statistics,
    needs_statistics: bool,
    counts: EventCounts,
    across: Option<&'a mut AcrossRuns>,
    exporters: Exporters<'a>,
}

impl Pass<'_> {
    /// With no `destination`, nothing is written.
    pub fn run(
        self,
        destination: Option<&Destination>,
        across: Option<&mut AcrossRuns>,
    ) -> Result<Converted> {
        let Self { run, output, ref view, .. } = self;
        let request = &run.about().request;
        let mut timeline = run.timeline(self.processes, view, self.directory, self.progress)?;
        let catalog = Arc::clone(&timeline.catalog);
        let describe =
            |to: &Destination| describe_options(request, output, &to.folder, to.prefix.as_deref());
        let context = RunContext {
            manifest: &run.source.manifest,
            about: run.about(),
            catalog: &catalog,
            counters: &CounterEvaluator::new(&catalog, request.counters.as_ref()),
            config: &destination.map(describe).unwrap_or_default(),
            style: style_of(output),
            selection: &analysis::gate::selection(request, view),
            spill_folder: self.directory,
        };
        let options = analysis::Options {
            names: output.names,
            group_by: output.group_by,
            step_range: output.step_range.clone(),
            judges_noise: self.is_for_the_gate,
            keeps_gaps: output.formats.contains(&Format::Html),
        };
        let statistics = Statistics::new(&catalog, request, view, options);
        let mut across = across.filter(|_| request.counters.is_some());
        across.iter_mut().for_each(|across| across.begin_run(run, &catalog));
        let mut consumers = Consumers {
            context: &context,
            statistics,
            needs_statistics: output.needs_statistics(),
            counts: EventCounts::default(),
            across,
            exporters: Exporters::new(&context, output, destination)?,
        };

        consumers.take_events(&mut timeline, self.progress)?;
        let (paths, mut summary) = timeline.finish()?;
        let Consumers { mut counts, mut exporters, mut statistics, needs_statistics, .. } =
            consumers;
        while let Some(sample) = summary.next_counter_sample()? {
            counts.counter_samples += 1;
            exporters.add_counter_sample(&sample)?;
        }

        let tally = summary.tally;
        let diagnostics = Diagnostics::of_run(run, self.job_gaps, &tally, &catalog);
        statistics.finish(&catalog, &paths);
        let results = RunResults {
            tally: &tally,
            paths: &paths,
            statistics: needs_statistics.then_some(&statistics),
            gaps: &diagnostics.messages(Severity::Gap),
            losses: &diagnostics.messages(Severity::Loss),
            warnings: &diagnostics.messages(Severity::Warning),
            notes: &diagnostics.messages(Severity::Note),
        };
        let skipped_formats = std::mem::take(&mut exporters.skipped);
        let mut files = exporters.finish(&results, counts.total() + counts.counter_samples)?;
        let wants_json = output.summary && output.presentation == Presentation::Json;
        let summary_json =
            wants_json.then(|| export::summary_json(&context, &results, &statistics));
        if let Some((json, destination)) = summary_json.as_ref().zip(destination) {
            files.push(destination.write("summary.json", json.as_bytes())?);
        }
        if let Some(message) = filter::abandoned_match() {
            return Err(Error::AbandonedMatch(message));
        }
        let report = RunReport {
            is_below_minimum: counts.is_below(context.style.minimum_records, output),
            filters: [request.filter.clone(), view.filter.clone()],
            catalog: Arc::clone(&catalog),
            paths,
            tally,
            counts,
            statistics,
            diagnostics,
            summary_json,
            skipped_formats,
            omissions: files.iter().flat_map(|file| file.omissions.clone()).collect(),
        };
        Ok(Converted { report, files, calls: summary.calls, bookmarks: summary.bookmarks })
    }
}

impl Consumers<'_> {
    fn take_events(
        &mut self,
        timeline: &mut Timeline,
        progress: timeline::OnProgress,
    ) -> Result<()> {
        let catalog = self.context.catalog;
        while let Some(batch) = timeline.next_batch() {
            for event in &batch {
                let values = self.context.counters.values(event);
                if self.needs_statistics {
                    self.statistics.add(catalog, event, &values);
                }
                if !event.hidden {
                    self.counts.add(catalog, event, !values.is_empty());
                    self.across.iter_mut().for_each(|across| across.add(catalog, event, &values));
                }
            }
            let events_so_far = self.counts.total();
            self.exporters.skip_what_does_not_fit(events_so_far);
            self.exporters.add_events(&batch, &timeline.paths)?;
            progress("writing", events_so_far, timeline.estimated_events);
        }
        Ok(())
    }
}
