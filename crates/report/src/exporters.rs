//! The files of one pass: which formats are written, and which are skipped for lack of room on the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use export::{
    Csv, Destination, Dialect, Exporter, FinishedFile, FlameGraph, Html, Json, Kineto, Otf2,
    Parquet, Perfetto, RECORD_BYTES, Result, Rocpd, RunContext, RunResults, Style, SummaryTables,
};
use job::{AgentIndex, Format, Output, TimeUnit};
use model::Body;
use timeline::{CounterSample, Event, Paths};

pub(crate) struct Exporters<'a> {
    run: &'a RunContext<'a>,
    output: &'a Output,
    /// `None` if nothing is to be written.
    destination: Option<&'a Destination>,
    active: BTreeMap<Format, Box<dyn Exporter + 'a>>,
    /// The formats that were given up, for lack of room on the disk.
    pub skipped: BTreeSet<Format>,
    /// The room that there was on the disk at the start, if the disk says.
    spare_bytes: Option<u64>,
}

impl<'a> Exporters<'a> {
    pub fn new(
        run: &'a RunContext<'a>,
        output: &'a Output,
        destination: Option<&'a Destination>,
    ) -> Result<Self> {
        let mut active = BTreeMap::new();
        for &format in &output.formats {
            let Some(to) = destination else { break };
            let exporter: Box<dyn Exporter> = match format {
                Format::Csv => Box::new(Csv::new(run, to.clone())),
                Format::Json => Box::new(Json::new(run, to)?),
                Format::Pftrace => Box::new(Perfetto::new(run, to)?),
                Format::Rocpd => Box::new(Rocpd::new(run, to, Dialect::Extended)?),
                Format::RocpdStrict => Box::new(Rocpd::new(run, to, Dialect::Strict)?),
                Format::Html => Box::new(Html::new(run, to.clone())),
                Format::Parquet => Box::new(Parquet::new(run, to, output.run_name.as_deref())),
                Format::Pprof => Box::new(FlameGraph::pprof(run, to.clone())),
                Format::Folded => Box::new(FlameGraph::folded(run, to.clone())),
                Format::Kineto => Box::new(Kineto::new(run, to.clone())),
                Format::Otf2 => Box::new(Otf2::new(run, to.clone())),
            };
            active.insert(format, exporter);
        }
        let spare_bytes =
            File::open(run.spill_folder).ok().and_then(|it| capture::spare_bytes(&it));
        Ok(Self { run, output, destination, active, skipped: BTreeSet::new(), spare_bytes })
    }

    /// Gives up the largest formats, until the rest have room for this many events. That removes their files.
    pub fn skip_what_does_not_fit(&mut self, events: u64) {
        let Some(spare_bytes) = self.spare_bytes else { return };
        while let Some(format) =
            largest_if_too_large(self.active.keys().copied(), events, spare_bytes)
        {
            self.active.remove(&format);
            self.skipped.insert(format);
        }
    }

    pub fn add_events(&mut self, events: &[Event], paths: &Paths) -> Result<()> {
        for exporter in self.active.values_mut() {
            let takes_hidden = exporter.takes_hidden_events();
            let mut shown = events.iter().filter(|event| takes_hidden || !event.hidden);
            shown.try_for_each(|event| exporter.add_event(event, paths))?;
            if self.run.about.request.sampling.is_some() {
                for event in events {
                    if let Body::WaveSample(sample) = &event.body {
                        exporter.add_wave_sample(event, sample)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn add_counter_sample(&mut self, sample: &CounterSample) -> Result<()> {
        self.active.values_mut().try_for_each(|exporter| exporter.add_counter_sample(sample))
    }

    /// With too few `records`, only the file of options is written.
    pub fn finish(self, results: &RunResults, records: u64) -> Result<Vec<FinishedFile>> {
        let mut files = Vec::new();
        let Some(destination) = self.destination else { return Ok(files) };
        if records >= self.run.style.minimum_records.max(1) {
            for exporter in self.active.into_values() {
                files.extend(exporter.finish(results)?);
            }
            if let Some((name, statistics)) = self.output.tables.file().zip(results.statistics) {
                let mut text = summary_tables(self.output).render(self.run.catalog, statistics, "");
                text.extend(results.gaps.iter().map(|gap| format!("Incomplete: {gap}\n")));
                files.push(destination.write(&name, text.as_bytes())?);
            }
        }
        if self.output.config {
            files.push(export::config_file(self.run, results, destination)?);
        }
        Ok(files)
    }
}

/// About how many bytes a format takes for a call, or for a kernel with a short name.
fn bytes_per_event(format: Format) -> u64 {
    match format {
        Format::Pprof | Format::Folded => 0,
        // The page itself is small, but its events wait in a temporary file.
        Format::Html => 20,
        Format::Parquet => 10,
        Format::Pftrace | Format::Otf2 => 45,
        Format::Csv | Format::Rocpd | Format::RocpdStrict => 125,
        Format::Kineto => 300,
        Format::Json => 420,
    }
}

/// The largest of the formats, unless they all fit together.
fn largest_if_too_large(
    formats: impl Iterator<Item = Format> + Clone,
    events: u64,
    spare_bytes: u64,
) -> Option<Format> {
    let needed = events.saturating_mul(formats.clone().map(bytes_per_event).sum());
    formats.max_by_key(|&format| bytes_per_event(format)).filter(|_| needed > spare_bytes)
}

pub(crate) fn style_of(output: &Output) -> Style {
    Style {
        names: output.names,
        agents_by_type: output.agent_index == AgentIndex::TypeRelative,
        group_by_queue: output.group_by_queue,
        minimum_records: output.minimum_kib.saturating_mul(1024 / RECORD_BYTES),
        writes_statistics: output.stats,
        prints_summary: output.summary,
    }
}

/// The tables in rocprofv3's layout that an output asks for.
pub fn summary_tables(output: &Output) -> SummaryTables<'_> {
    let wanted = &output.tables;
    let unit = wanted.unit.unwrap_or(TimeUnit::Nsec);
    SummaryTables {
        overall: wanted.overall,
        per_domain: wanted.per_domain,
        groups: &wanted.groups,
        unit_name: unit.name(),
        unit_nanoseconds: unit.nanoseconds(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_format_is_skipped_first() {
        let skipped = |formats: &[Format], spare_bytes| {
            largest_if_too_large(formats.iter().copied(), 1000, spare_bytes)
        };
        let all = [Format::Csv, Format::Json, Format::Pftrace];
        assert_eq!(skipped(&all, 590_000), None);
        assert_eq!(skipped(&all, 589_999), Some(Format::Json));
        assert_eq!(skipped(&[Format::Csv, Format::Rocpd], 200_000), Some(Format::Rocpd));
        assert_eq!(skipped(&[Format::Pprof], 0), None);
    }
}
