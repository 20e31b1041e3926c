//! One table of every pass's counters, and where the passes launched different kernels.

use std::error::Error;
use std::path::Path;

use export::{Destination, DispatchTable, FinishedFile, Style};
use record::capture::Manifest;
use record::{Collection, Counter};
use timeline::{AlignedRow, Alignment, Catalog, Dispatch, Event, Series};

use crate::display::{self, count};
use crate::failure::{Failure, Result};

pub struct AcrossRuns {
    alignment: Alignment,
    columns: Vec<String>,
    /// The runs with counters so far.
    runs: Vec<usize>,
    /// From the first of them that writes CSV.
    output: Option<(Destination, Style)>,
    /// Only some of each run's time is being reported.
    pub is_windowed: bool,
}

impl AcrossRuns {
    pub fn new(spill: &Path) -> Self {
        Self {
            alignment: Alignment::new(spill),
            columns: Vec::new(),
            runs: Vec::new(),
            output: None,
            is_windowed: false,
        }
    }

    pub fn begin_run(
        &mut self,
        manifest: &Manifest,
        index: usize,
        catalog: &Catalog,
        output: Option<(Destination, Style)>,
    ) {
        let Some(request) = &manifest.runs[index].request.counters else { return };
        let new: Vec<_> = request
            .names()
            .into_iter()
            .map(String::from)
            .filter(|name| !self.columns.contains(name))
            .collect();
        self.columns.extend(new);
        self.alignment.begin_run(index, catalog);
        self.runs.push(index);
        self.output = self.output.take().or(output);
    }

    pub fn add(
        &mut self,
        catalog: &Catalog,
        event: &Event,
        dispatch: &Dispatch,
        values: &[(&Counter, Option<f64>)],
    ) {
        let column = |counter: &Counter| self.columns.iter().position(|name| *name == counter.name);
        let cells = values
            .iter()
            .filter_map(|&(counter, value)| Some((column(counter)? as u32, value?)))
            .collect();
        self.alignment.add(catalog, event, dispatch, cells);
    }

    /// Warns if the runs diverged, and returns the table if there is one to write.
    pub fn finish(self, manifest: &Manifest) -> Result<Vec<FinishedFile>> {
        let Some((destination, style)) = &self.output else { return Ok(Vec::new()) };
        let is_timed = |&run: &usize| {
            matches!(manifest.runs[run].request.collection, Collection::Scheduled(_))
        };
        if self.runs.len() > 1 && self.runs.iter().any(is_timed) {
            display::warning(
                "there is no counters_by_dispatch.csv, as -P takes other launches in each run. \
                 `--replay-mode kernel` collects everything in one run",
            );
            return Ok(Vec::new());
        }
        let mut table =
            DispatchTable::create(destination, &self.columns, *style).map_err(Failure::tool)?;
        let (mut rows, mut unmatched, mut first) = (0, 0, None);
        let visit = |series: &Series, row: &AlignedRow| {
            // A run with another filter is not expected to have the same kernels.
            let filter = |run: usize| &manifest.runs[run].request.filter;
            let lacks_it = |run: &&usize| {
                !row.runs.contains(&(**run as u32)) && filter(**run) == filter(row.runs[0] as usize)
            };
            if let Some(&run) = self.runs.iter().find(lacks_it) {
                unmatched += 1;
                first.get_or_insert_with(|| divergence(manifest, series, row, run));
            }
            rows += 1;
            Ok::<_, Box<dyn Error>>(table.row(series, row)?)
        };
        self.alignment.finish(visit).map_err(Failure::tool)?;
        if first.is_some() && self.is_windowed {
            display::note(
                "the window holds other kernels in each run, so some cells of counters_by_dispatch.csv are empty",
            );
        } else if let Some(first) = first {
            display::warning(&format!(
                "the runs launched different kernels, so some cells are empty in {} of counters_by_dispatch.csv. {first}. \
                 `--replay-mode kernel` collects everything in one run",
                count(unmatched, "row")
            ));
        }
        if rows < style.minimum_records.max(1) {
            Ok(Vec::new())
        } else {
            Ok(vec![table.finish().map_err(Failure::tool)?])
        }
    }
}

fn divergence(manifest: &Manifest, series: &Series, row: &AlignedRow, lacking: usize) -> String {
    let folder = |run: usize| &manifest.runs[run].folder;
    let shape = |sizes: [u64; 3]| sizes.map(|size| size.to_string()).join("x");
    format!(
        "They diverge at dispatch {} of {}, which {} lacks: launch {} of {} with {} threads",
        row.dispatch,
        folder(row.runs[0] as usize),
        folder(lacking),
        row.occurrence,
        series.names.short,
        shape(series.grid),
    )
}
