//! What an exporter is told about a run besides its events.

use std::path::Path;

use analysis::{CounterEvaluator, Statistics};
use capture::{Manifest, Run};
use model::{Body, NameStyle};
use timeline::{Catalog, Event, Paths, Tally};

use crate::answer::is_partial;

/// The nominal size of a record, for `--minimum-output-data` and in JSON's `size` fields.
pub const RECORD_BYTES: u64 = 128;

/// What is known before the first event.
pub struct RunContext<'a> {
    pub manifest: &'a Manifest,
    pub about: &'a Run,
    pub catalog: &'a Catalog,
    pub counters: &'a CounterEvaluator<'a>,
    /// The options that were used, under rocprofv3's names.
    pub config: &'a serde_json::Value,
    pub style: Style,
    /// The flags that narrow the run to a part of the program.
    pub selection: &'a str,
    /// Where temporary files go.
    pub spill_folder: &'a Path,
}

impl RunContext<'_> {
    /// When the run ended or, if it has not, the time of its latest record.
    pub(crate) fn end(&self) -> u64 {
        let last_times = self.catalog.processes.iter().map(|process| process.last_time);
        last_times.fold(self.about.end.max(self.about.start), u64::max)
    }

    /// Whether an event's kind has columns for its source in this run. Ranges and contexts have no stacks.
    #[inline]
    pub(crate) fn shows_source_of(&self, event: &Event) -> bool {
        self.about.request.stacks
            && (event.placement().is_some()
                || matches!(event.body, Body::Call(_) | Body::Allocation(_)))
    }

    /// The place of the user's line behind an event. A call that is only a query has no stack, and so no source.
    #[inline]
    pub(crate) fn source_of(&self, event: &Event) -> Option<&str> {
        let should_have_stack =
            event.placement().is_some() || self.catalog.purpose(event).is_some();
        let has_source = self.about.request.stacks && (should_have_stack || !event.site.is_empty());
        has_source.then(|| self.catalog.stacks.source(event.site))?
    }

    /// The most that was allocated on the GPUs at once, if all allocations were seen.
    pub(crate) fn peak_memory(&self, statistics: &Statistics) -> Option<u128> {
        let is_narrowed = !self.selection.is_empty();
        statistics.peak_memory().filter(|_| !is_partial(&self.about.request, is_narrowed))
    }

    /// Whether kernels ran one at a time, as they do while counters are collected.
    pub(crate) fn is_serialised(&self) -> bool {
        self.about.request.counters.is_some()
    }
}

/// What is known only after the last event.
pub struct RunResults<'a> {
    pub tally: &'a Tally,
    pub paths: &'a Paths,
    /// `None` if no output asked for statistics.
    pub statistics: Option<&'a Statistics>,
    /// Why the capture stops short or has holes. Every format shows these.
    pub gaps: &'a [String],
    /// The other diagnostics, from the most serious to the least. Only the formats that people read show them.
    pub losses: &'a [String],
    pub warnings: &'a [String],
    pub notes: &'a [String],
}

#[derive(Clone, Copy)]
pub struct Style {
    pub names: NameStyle,
    /// Whether an agent is written as `GPU 0`, and not as `Agent 1`.
    pub agents_by_type: bool,
    pub group_by_queue: bool,
    /// A category with fewer records than this gets no trace file.
    pub minimum_records: u64,
    pub writes_statistics: bool,
    pub prints_summary: bool,
}
