//! The command line and the input file, merged and checked into one [`Job`] for each run.

pub mod cli;
mod control;
mod input;
mod launchers;
mod merge;
mod options;
mod output;
mod placeholders;
mod schema;
mod single;
mod surroundings;
mod time;
mod unsupported;
mod value;

use std::path::PathBuf;
use std::time::Duration;

pub use control::{Attach, Control, Keep, Limit, Trigger};
pub use input::{Budget, InputFile, UserCounter, read_budget, read_user_counters};
pub use launchers::{fewest_hosts_of, starts_ranks};
pub use merge::jobs;
use model::Request;
pub use options::Options;
pub use output::{AgentIndex, Format, Output, Presentation, SummaryTables};
pub use placeholders::{Placeholders, differs_by_process, for_process};
pub use schema::input_schema;
pub use surroundings::Surroundings;
pub use time::TimeUnit;

/// One run of the program, before its counters are planned.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The output folder.
    pub directory: PathBuf,
    /// The run's folder in it, such as `pmc_1`. May be empty.
    pub folder: String,
    /// The request is complete but for its counters, which come from `row`.
    pub request: Request,
    pub row: Option<Row>,
    pub planning: Planning,
    pub launch: Launch,
    pub output: Output,
}

/// How the program is started and watched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The prefix goes before the name of the capture, so that runs with different outputs keep theirs apart.
    pub capture_prefix: Option<String>,
    /// The place of gputrace itself in a parallel job.
    pub position: model::Position,
    /// See [`capture::Manifest::fewest_hosts`].
    pub fewest_hosts: Option<usize>,
    /// This rank is not one of those to profile.
    pub unprofiled: bool,
    pub preload: Vec<String>,
    pub live: Option<Live>,
    pub log_level: Option<LogLevel>,
    /// Kokkos is to load the injector as its tool.
    pub traces_kokkos: bool,
    pub timeout: Option<Duration>,
    /// Any loss is a failure.
    pub strict: bool,
    /// `None` unless the run is controlled while it goes on.
    pub control: Option<Control>,
    /// How many of the output folder's last parts are this rank's or this host's own, such as `rank_3`.
    pub own_folders: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Live {
    Stderr,
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    /// Only errors.
    Error,
    /// Only errors and warnings.
    Warning,
    /// Also the variables that the program is given.
    Env,
    /// Also the merged options.
    Config,
    /// Both the variables and the merged options.
    Info,
}

/// Counters that were written together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub counters: Counters,
    /// Where they were written, for messages.
    pub origin: String,
}

impl Row {
    /// Whether it asks for the exact counts of each source line.
    fn is_source_set(&self) -> bool {
        matches!(&self.counters, Counters::Set(name) if name == "source")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Counters {
    Names(Vec<String>),
    /// The name of a ready-made set.
    Set(String),
    /// Groups that are taken in turn, each for `interval` dispatches.
    Rotation {
        turns: Vec<Vec<String>>,
        interval: u64,
    },
}

/// How counters are to be planned, and whether to stop there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Planning {
    pub replay_mode: Option<ReplayMode>,
    pub extra_counters: Option<PathBuf>,
    pub chip: Option<String>,
    pub dry_run: bool,
    /// List the counters that match this pattern.
    pub list: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplayMode {
    Application,
    Kernel,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

/// What the user should hear about input that was accepted.
#[derive(Debug, Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

impl Remarks {
    pub fn warn(&mut self, message: String) {
        add_once(&mut self.warnings, message);
    }

    pub fn note(&mut self, message: String) {
        add_once(&mut self.notes, message);
    }
}

fn add_once(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}
