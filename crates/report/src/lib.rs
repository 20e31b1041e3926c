//! The pipeline from captures to results.
//!
//! A [`Conversion`] reads one run's timeline once, and feeds the statistics and every output format side by side.
//! What went wrong comes back as [`Diagnostics`]. This crate prints nothing and starts no process.

mod across_runs;
mod config;
mod conversion;
mod counts;
mod diagnostics;
mod error;
mod exporters;
mod live;
mod pass;
mod profile;
pub mod wholeness;

pub use across_runs::AcrossRuns;
pub use config::describe_options;
pub use conversion::Conversion;
pub use counts::EventCounts;
pub use diagnostics::{Diagnostic, Diagnostics, Severity, Shortfall};
pub use error::{Error, Result};
pub use exporters::summary_tables;
pub use live::LiveLines;
pub use pass::{Converted, RunReport};
pub use profile::{Refusal, profile_of};
