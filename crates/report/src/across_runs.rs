//! One table of every pass's counters, and where the passes launched different kernels.

use std::path::Path;

use analysis::CounterValue;
use capture::Manifest;
use export::{Destination, DispatchTable, FinishedFile, Style};
use model::{Collection, Counter};
use timeline::{AlignedRow, Alignment, Catalog, Event, RecordedRun, Series};

use crate::diagnostics::{Diagnostic, Divergence};
use crate::error::{Error, Result};

pub struct AcrossRuns {
    alignment: Alignment,
    /// The names of the counters.
    columns: Vec<String>,
    /// The indices of the runs with counters so far.
    runs: Vec<usize>,
    /// The place and the style of the first of those runs that writes CSV.
    output: Option<(Destination, Style)>,
    /// Whether only some of each run's time is being reported.
    pub is_windowed: bool,
}

impl AcrossRuns {
    pub fn new(spill_folder: &Path) -> Self {
        Self {
            alignment: Alignment::new(spill_folder),
            columns: Vec::new(),
            runs: Vec::new(),
            output: None,
            is_windowed: false,
        }
    }

    /// Sets where the table goes, unless an earlier run has set that.
    pub(crate) fn write_to(&mut self, destination: Destination, style: Style) {
        self.output.get_or_insert((destination, style));
    }

    pub(crate) fn begin_run(&mut self, run: &RecordedRun, catalog: &Catalog) {
        for name in run.about().request.counters.iter().flat_map(|request| request.names()) {
            if !self.columns.iter().any(|known| known == name) {
                self.columns.push(name.to_owned());
            }
        }
        self.alignment.begin_run(run.index, catalog);
        self.runs.push(run.index);
    }

    /// Ignores any event that is not a kernel.
    pub(crate) fn add(&mut self, catalog: &Catalog, event: &Event, values: &[CounterValue]) {
        let Some(kernel) = event.kernel() else { return };
        let column = |counter: &Counter| self.columns.iter().position(|name| *name == counter.name);
        let cell = |&(counter, value): &CounterValue| Some((column(counter)? as u32, value?));
        self.alignment.add(catalog, event, kernel, values.iter().filter_map(cell).collect());
    }

    /// Returns the table if there is one to write, and says if the runs do not line up.
    pub fn finish(self, manifest: &Manifest) -> Result<(Option<FinishedFile>, Option<Diagnostic>)> {
        let Some((destination, style)) = &self.output else { return Ok((None, None)) };
        let request_of = |run: usize| &manifest.runs[run].request;
        let is_scheduled =
            |&run: &usize| matches!(request_of(run).collection, Collection::Scheduled(_));
        if self.runs.len() > 1 && self.runs.iter().any(is_scheduled) {
            return Ok((None, Some(Diagnostic::ScheduledRunsDiffer)));
        }
        let mut table = DispatchTable::create(destination, &self.columns, *style)?;
        let mut rows = 0;
        let mut divergence: Option<Divergence> = None;
        self.alignment.finish::<Error>(|series, row| {
            // A run with another filter is not expected to have the same kernels.
            let filter = &request_of(row.runs[0] as usize).filter;
            let lacks_row = |run: &usize| {
                !row.runs.contains(&(*run as u32)) && request_of(*run).filter == *filter
            };
            if let Some(lacking) = self.runs.iter().copied().find(lacks_row) {
                let first = || divergence_at(manifest, series, row, lacking);
                divergence.get_or_insert_with(first).rows += 1;
            }
            rows += 1;
            Ok(table.row(series, row)?)
        })?;
        let diagnostic = divergence.map(|divergence| match self.is_windowed {
            true => Diagnostic::WindowsDiffer,
            false => Diagnostic::RunsDiverge(divergence),
        });
        let has_enough = rows >= style.minimum_records.max(1);
        Ok((has_enough.then(|| table.finish()).transpose()?, diagnostic))
    }
}

fn divergence_at(
    manifest: &Manifest,
    series: &Series,
    row: &AlignedRow,
    lacking: usize,
) -> Divergence {
    Divergence {
        rows: 0,
        having_run: manifest.runs[row.runs[0] as usize].folder.clone(),
        lacking_run: manifest.runs[lacking].folder.clone(),
        dispatch: row.dispatch,
        occurrence: row.occurrence,
        kernel: series.names.short.clone(),
        grid: series.grid,
    }
}
