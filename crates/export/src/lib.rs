//! The output formats. Each is a module behind [`Exporter`], and uses rocprofv3's [`names`] where it has any.

mod agents;
pub mod annotation;
mod answer;
mod background;
mod context;
mod csv;
mod files;
mod flame_graph;
mod html;
mod json;
mod kernel_source;
mod kineto;
pub mod names;
mod numbers;
mod otf2;
mod parquet;
mod payloads;
mod perfetto;
pub mod rank_tables;
mod recognition;
mod rocpd;
mod row;
mod stack_text;
mod summary_json;
mod summary_tables;
pub mod text_table;
mod wave_samples;

pub use answer::{Answer, Coverage, StepPart};
pub use context::{RECORD_BYTES, RunContext, RunResults, Style};
pub use csv::{Csv, DispatchTable};
pub use files::{Destination, Error, FinishedFile, Result, link_out_of, remove_abandoned_files};
pub use flame_graph::FlameGraph;
pub use html::{Html, comparison_page};
pub use json::{Json, config_file};
pub use kineto::Kineto;
pub use otf2::{Otf2, check_library as check_otf2_library};
pub use perfetto::Perfetto;
pub use recognition::{could_be_an_output, is_named_like_an_output};
pub use rocpd::{Dialect, Rocpd};
pub use summary_json::summary_json;
pub use summary_tables::SummaryTables;
use timeline::{CounterSample, Event, Paths};

pub use crate::parquet::{PARQUET_FOLDER, Parquet};

pub trait Exporter {
    /// Takes the next event, in time order. `paths` holds the event's path.
    fn add_event(&mut self, event: &Event, paths: &Paths) -> Result<()>;

    /// Whether the format shows totals, which must count the hidden events that traces leave out.
    fn takes_hidden_events(&self) -> bool {
        false
    }

    /// Takes the next PC sample from an AMD GPU, in time order, with the hidden event that holds it.
    fn add_wave_sample(&mut self, _: &Event, _: &model::WaveSample) -> Result<()> {
        Ok(())
    }

    /// Takes the next sample of the program's own counters. Samples come in time order, after the events. Not every
    /// format shows them.
    fn add_counter_sample(&mut self, _: &CounterSample) -> Result<()> {
        Ok(())
    }

    /// Completes the files. They have temporary names until they are published.
    fn finish(self: Box<Self>, results: &RunResults) -> Result<Vec<FinishedFile>>;
}
