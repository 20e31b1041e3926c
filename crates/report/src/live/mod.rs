//! `--live`: a run's records as lines of text, while it goes on.
//!
//! This uses the timeline's first stage, which decodes records and pairs markers. It skips the join, since a line
//! must not wait for records that are still to come. The lines therefore keep each process's own ids.

mod fields;
mod process;

use std::path::{Path, PathBuf};

use capture::{Follower, Run};
use model::NameStyle;
use process::ProcessLines;

pub struct LiveLines<'a> {
    follower: Follower,
    run: &'a Run,
    run_folder: PathBuf,
    style: NameStyle,
    processes: Vec<ProcessLines<'a>>,
}

impl<'a> LiveLines<'a> {
    pub fn new(run_folder: &Path, run: &'a Run, style: NameStyle) -> Self {
        let follower = Follower::new(run_folder);
        Self { follower, run, run_folder: run_folder.to_owned(), style, processes: Vec::new() }
    }

    /// Calls `visit` with the lines that are new since the last poll, several at a time.
    pub fn poll(&mut self, mut visit: impl FnMut(&str)) -> capture::Result<()> {
        self.follower.poll(|process, update| {
            while self.processes.len() <= process {
                self.processes.push(ProcessLines::new(self.run, self.style, &self.run_folder));
            }
            visit(&self.processes[process].lines_for(update));
        })
    }
}
