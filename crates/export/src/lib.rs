//! Output formats. Each is a module behind [`Exporter`].

mod agents;
mod behind;
mod csv;
mod files;
mod html;
mod json;
mod numbers;
mod parquet;
mod payloads;
mod perfetto;
mod rocpd;

use std::io;
use std::path::PathBuf;

pub use crate::parquet::{PARQUET_FOLDER, Parquet};
use analysis::{Evaluator, Statistics};
pub use csv::{Csv, DispatchTable};
pub use files::{Destination, FinishedFile};
use filter::NameStyle;
pub use html::Html;
pub use json::{Json, config_file};
pub use numbers::scientific;
pub use perfetto::Perfetto;
use record::capture::{self, Manifest};
pub use rocpd::Rocpd;
use timeline::{Catalog, CounterSample, Event, Tally};

/// What a record counts as, for `--minimum-output-data` and in JSON's `size` fields.
pub const RECORD_BYTES: u64 = 128;

/// What an exporter knows of the run besides its events.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub manifest: &'a Manifest,
    pub about: &'a capture::Run,
    pub catalog: &'a Catalog,
    pub tally: &'a Tally,
    pub counters: &'a Evaluator<'a>,
    /// The options that were used, under rocprofv3's names.
    pub config: &'a serde_json::Value,
    pub style: Style,
    /// Why the capture stops short or has holes. Every format shows these.
    pub gaps: &'a [String],
    /// The flags that narrow it to a part of the program.
    pub selection: &'a str,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub names: NameStyle,
    /// `GPU 0` in place of `Agent 1`.
    pub agents_by_type: bool,
    pub group_by_queue: bool,
    /// A domain with fewer gets no trace file.
    pub minimum_records: u64,
    pub writes_statistics: bool,
}

impl Run<'_> {
    /// When the run ended or, if it has not, the time of its latest record.
    fn end(&self) -> u64 {
        let last_times = self.catalog.processes.iter().map(|process| process.last_time);
        last_times.fold(self.about.end.max(self.about.start), u64::max)
    }
}

pub trait Exporter {
    /// Events come in time order.
    fn event(&mut self, event: &Event) -> Result<()>;
    /// Samples come in time order, after the events. Not every format shows them.
    fn counter_sample(&mut self, _: &CounterSample) -> Result<()> {
        Ok(())
    }
    /// Completes the files. They have temporary names until they are published.
    fn finish(self: Box<Self>, statistics: Option<&Statistics>) -> Result<Vec<FinishedFile>>;
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub cause: io::Error,
}

pub type Result<T> = std::result::Result<T, Error>;
