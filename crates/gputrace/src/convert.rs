//! A pass over a run's timeline, which feeds every output.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};

use analysis::{Evaluator, Statistics};
use export::{
    Csv, Destination, Exporter, FinishedFile, Html, Json, Parquet, Perfetto, RECORD_BYTES, Rocpd,
    Style,
};
use job::{AgentIndex, Format, Output};
use record::capture;
use record::{KernelFilter, Process};
use timeline::{Catalog, Category, IssuingCall, Source, Stream, Tally, Timeline, View, What};

use crate::across_runs::AcrossRuns;
use crate::failure::{Failure, Result};
use crate::{config, display, gaps};

/// Below this, the time that timestamping adds to a counter of elapsed time is over 5% of it.
const SHORT_KERNEL_NS: u64 = 25_000;

pub struct Conversion<'a> {
    pub source: &'a Source<'a>,
    /// What is known to be missing before it is read.
    pub gaps: &'a [String],
    pub index: usize,
    pub output: &'a Output,
    /// Narrows the run further.
    pub view: View,
    /// The output folder. Sorting spills there, since /tmp is often memory.
    pub directory: &'a Path,
}

pub struct Converted {
    pub files: Vec<FinishedFile>,
    pub recorded: Recorded,
    pub calls: Stream<IssuingCall>,
}

/// What there is to tell the user about a run.
pub struct Recorded {
    pub catalog: Catalog,
    pub tally: Tally,
    pub events: BTreeMap<Category, u64>,
    /// The values that the program's own NVTX counters gave.
    pub counter_values: u64,
    pub dispatches_counted: u64,
    pub short_dispatches_counted: u64,
    /// The pids of the processes that got counters.
    pub processes_counted: BTreeSet<u32>,
    pub statistics: Statistics,
    /// Every kernel filter that was applied.
    pub filters: [KernelFilter; 2],
    /// Some file was left out for having too few records.
    pub below_minimum: bool,
    /// Why the capture stops short or has holes.
    pub gaps: Vec<String>,
    /// Those that were not written, for lack of room on the disk.
    pub skipped: BTreeSet<Format>,
}

/// A folder in the output folder, and a prefix.
type Place = (PathBuf, Option<String>);

impl Conversion<'_> {
    pub fn run(self, across: &mut AcrossRuns) -> Result<Converted> {
        let mut convert = || {
            let places = self.places()?;
            let first =
                places.keys().next().cloned().unwrap_or_else(|| self.place_of(&Process::default()));
            let shared =
                Destination { folder: self.directory.join(&first.0), prefix: first.1.clone() };
            let is_split = places.len() > 1;
            let mut whole =
                self.pass((!is_split).then_some(&first), None, Some((across, shared)))?;
            for (place, processes) in places.into_iter().filter(|_| is_split) {
                let part = self.pass(Some(&place), Some(processes), None)?;
                whole.files.extend(part.files);
                whole.recorded.skipped.extend(part.recorded.skipped);
                whole.recorded.below_minimum |= part.recorded.below_minimum;
            }
            Ok::<_, Box<dyn Error>>(whole)
        };
        convert().map_err(Failure::tool)
    }

    /// The processes whose files go to each place. Empty if the names are the same for all.
    fn places(&self) -> timeline::Result<BTreeMap<Place, Vec<Process>>> {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        if self
            .output
            .subfolder
            .iter()
            .chain(&self.output.prefix)
            .any(|name| job::differs_by_process(name))
        {
            for process in timeline::processes(self.source, self.index)? {
                if filter::takes_process(&self.view.scope, &process) {
                    places.entry(self.place_of(&process)).or_default().push(process);
                }
            }
        }
        Ok(places)
    }

    fn place_of(&self, process: &Process) -> Place {
        let [subfolder, prefix] = [&self.output.subfolder, &self.output.prefix]
            .map(|name| name.as_ref().map(|name| job::for_process(name, process)));
        (subfolder.unwrap_or_default().into(), prefix)
    }

    /// Writes nothing.
    pub fn analyse(&self) -> Result<Recorded> {
        self.pass(None, None, None).map(|converted| converted.recorded).map_err(Failure::tool)
    }

    /// With no `place` it writes nothing.
    fn pass(
        &self,
        place: Option<&Place>,
        only: Option<Vec<Process>>,
        mut across: Option<(&mut AcrossRuns, Destination)>,
    ) -> std::result::Result<Converted, Box<dyn Error>> {
        let (output, about) = (self.output, &self.source.manifest.runs[self.index]);
        let view = View {
            lists_calls: output.calls && only.is_none(),
            only,
            renames_kernels: output.kernel_rename,
            projects_ranges: place.is_some() && output.formats.contains(&Format::Pftrace),
            for_analysis: output.needs_statistics() || output.formats.contains(&Format::Parquet),
            ..self.view.clone()
        };
        let progress = display::Progress::default();
        let Timeline {
            catalog,
            tally,
            events: stream,
            event_count,
            calls,
            projections,
            counter_samples,
        } = Timeline::build(
            self.source,
            self.index,
            &view,
            self.directory,
            &|stage, done, total| progress.show(stage, done, total),
        )?;

        let destination = place.map(|(subfolder, prefix)| Destination {
            folder: self.directory.join(subfolder).join(&about.folder).components().collect(),
            prefix: prefix.clone(),
        });
        destination.iter().for_each(Destination::remove_abandoned);
        let config = destination
            .as_ref()
            .map(|to| config::describe(&about.request, output, &to.folder, to.prefix.as_deref()));
        let (counters, style) =
            (Evaluator::new(&catalog, about.request.counters.as_ref()), style(output));
        let (manifest, config) = (&*self.source.manifest, &config.unwrap_or_default());
        let gaps = [self.gaps, &gaps::of_run(self.source, self.index, &tally, &catalog)].concat();
        let spare =
            File::open(self.directory).ok().and_then(|folder| capture::spare_bytes(&folder));
        let formats = fitting(&output.formats, event_count, spare.filter(|_| place.is_some()));
        let run = export::Run {
            gaps: &gaps,
            selection: &analysis::gate::selection(&about.request, &view),
            manifest,
            about,
            catalog: &catalog,
            tally: &tally,
            counters: &counters,
            config,
            style,
        };
        let mut exporters = destination
            .as_ref()
            .map_or(Ok(Vec::new()), |to| self.exporters(run, &formats, to, projections))?;

        let mut events = BTreeMap::new();
        let mut statistics =
            Statistics::new(&catalog, &about.request, &view.filter, output.names, output.group_by);
        let (mut dispatches_counted, mut short_dispatches_counted, mut processes_counted) =
            (0, 0, BTreeSet::new());
        if let Some((across, shared)) = &mut across {
            across.begin_run(
                manifest,
                self.index,
                &catalog,
                output.formats.contains(&Format::Csv).then(|| (shared.clone(), style)),
            );
        }
        let needs_statistics = output.needs_statistics();
        let mut done = 0;
        for batch in stream.batches() {
            let batch = batch?;
            progress.show("writing", done, Some(event_count));
            for event in &batch {
                let values = match &event.what {
                    What::Kernel(dispatch) => counters.values(dispatch),
                    _ => Vec::new(),
                };
                if needs_statistics {
                    statistics.add(&catalog, event, &values);
                }
                if event.hidden {
                    continue;
                }
                done += 1;
                *events.entry(catalog.category(event)).or_default() += 1;
                if let (What::Kernel(dispatch), Some(_)) = (&event.what, &about.request.counters) {
                    if !values.is_empty() {
                        dispatches_counted += 1;
                        short_dispatches_counted += u64::from(
                            event.duration().is_some_and(|length| length < SHORT_KERNEL_NS),
                        );
                        processes_counted.insert(catalog.pid(event));
                    }
                    across
                        .iter_mut()
                        .for_each(|(across, _)| across.add(&catalog, event, dispatch, &values));
                }
                exporters.iter_mut().try_for_each(|exporter| exporter.event(event))?;
            }
        }

        let mut counter_values = 0;
        for sample in counter_samples {
            let sample = sample?;
            counter_values += 1;
            exporters.iter_mut().try_for_each(|exporter| exporter.counter_sample(&sample))?;
        }

        statistics.finish(&catalog);

        let mut files = Vec::new();
        let has_enough = event_count + counter_values >= style.minimum_records.max(1);
        for exporter in exporters.into_iter().filter(|_| has_enough) {
            files.extend(exporter.finish(needs_statistics.then_some(&statistics))?);
        }
        if let Some(destination) = &destination {
            if let Some(name) = output.tables.file().filter(|_| has_enough) {
                let text = display::summary_tables(&catalog, &statistics, &output.tables, "");
                let text = gaps.iter().fold(text, |text, gap| format!("{text}Incomplete: {gap}\n"));
                files.push(destination.write(&name, text.as_bytes())?);
            }
            files.extend(output.config.then(|| export::config_file(run, destination)).transpose()?);
        }
        let has_own_file = |records: &u64| {
            output.formats.contains(&Format::Csv) && *records < style.minimum_records
        };
        let below_minimum =
            (1..style.minimum_records).contains(&event_count) || events.values().any(has_own_file);
        let filters = [about.request.filter.clone(), view.filter];
        let recorded = Recorded {
            catalog,
            tally,
            events,
            counter_values,
            dispatches_counted,
            short_dispatches_counted,
            processes_counted,
            statistics,
            filters,
            below_minimum,
            gaps,
            skipped: &output.formats - &formats,
        };
        Ok(Converted { files, recorded, calls })
    }

    fn exporters<'a>(
        &self,
        run: export::Run<'a>,
        formats: &BTreeSet<Format>,
        to: &Destination,
        projections: Stream<timeline::Projection>,
    ) -> export::Result<Vec<Box<dyn Exporter + 'a>>> {
        let (mut exporters, writes): (Vec<Box<dyn Exporter>>, _) =
            (Vec::new(), |format| formats.contains(&format));
        if writes(Format::Csv) {
            exporters.push(Box::new(Csv::new(run, to.clone())));
        }
        if writes(Format::Json) {
            exporters.push(Box::new(Json::new(run, to)?));
        }
        if writes(Format::Pftrace) {
            exporters.push(Box::new(Perfetto::new(run, to, projections)?));
        }
        if writes(Format::Rocpd) {
            exporters.push(Box::new(Rocpd::new(run, to)?));
        }
        if writes(Format::Html) {
            exporters.push(Box::new(Html::new(run, to.clone())));
        }
        if writes(Format::Parquet) {
            let name = self.output.run_name.as_deref();
            exporters.push(Box::new(Parquet::new(run, to.clone(), name, self.directory)));
        }
        Ok(exporters)
    }
}

/// The formats that will fit together in `spare` bytes, the smallest first.
fn fitting(wanted: &BTreeSet<Format>, events: u64, spare: Option<u64>) -> BTreeSet<Format> {
    /// For a call or a kernel with a short name.
    const BYTES_PER_EVENT: [(Format, u64); 6] = [
        (Format::Html, 0),
        (Format::Parquet, 10),
        (Format::Pftrace, 45),
        (Format::Csv, 125),
        (Format::Rocpd, 125),
        (Format::Json, 420),
    ];
    let mut needed = 0u64;
    let fits = |(_, bytes): &(Format, u64)| {
        needed = needed.saturating_add(events.saturating_mul(*bytes));
        spare.is_none_or(|spare| needed <= spare)
    };
    BYTES_PER_EVENT
        .into_iter()
        .filter(|(format, _)| wanted.contains(format))
        .take_while(fits)
        .map(|(format, _)| format)
        .collect()
}

fn style(output: &Output) -> Style {
    Style {
        names: output.names,
        agents_by_type: output.agent_index == AgentIndex::TypeRelative,
        group_by_queue: output.group_by_queue,
        minimum_records: output.minimum_kib.saturating_mul(1024 / RECORD_BYTES),
        writes_statistics: output.stats,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_formats_are_skipped_first() {
        let wanted = [Format::Csv, Format::Json, Format::Pftrace].into();
        assert_eq!(fitting(&wanted, 1000, None), wanted);
        assert_eq!(fitting(&wanted, 1000, Some(200_000)), [Format::Csv, Format::Pftrace].into());
        assert_eq!(fitting(&wanted, 1000, Some(0)), [].into());
    }
}
