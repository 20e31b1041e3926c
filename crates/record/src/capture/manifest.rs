//! The description of a whole capture.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Error, REQUEST_FILE, Result, failed_to, read_json, write_json};
use crate::{Position, Process, Request};

pub const FORMAT_VERSION: u32 = 1;
const MANIFEST_FILE: &str = "manifest.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub format_version: u32,
    pub gputrace_version: String,
    pub command: Vec<String>,
    pub host: Host,
    /// Of gputrace itself.
    pub position: Position,
    /// How many hosts the job has at least, if the command is a launcher that is run on each of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fewest_hosts: Option<usize>,
    pub runs: Vec<Run>,
    /// The files made from this capture, relative to the folder that holds it.
    pub outputs: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub name: String,
    pub cpu_model: String,
    pub cpu_vendor: String,
    pub cpu_count: u32,
    pub cpu_clock_mhz: u32,
    /// One moment on both clocks, for placing several hosts on one timeline.
    pub boot_time_ns: u64,
    pub unix_time_ns: u64,
    /// The most by which the wall clock was then off, if a time service said so.
    pub clock_error_ns: Option<u64>,
    /// Captures with the same one are on the same clock.
    pub boot_id: String,
}

impl Host {
    /// A container has a name of its own, but shares its host's boot and clock.
    pub fn ran(&self, process: &Process) -> bool {
        process.host == self.name || !self.boot_id.is_empty() && process.boot_id == self.boot_id
    }
}

/// One execution of the program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Where its outputs go in the output folder, such as `pmc_1`. May be empty.
    pub folder: String,
    pub request: Request,
    /// The output options that it was given, which `report` starts from.
    pub output: serde_json::Value,
    pub start: u64,
    pub end: u64,
    /// `None` while it runs, and if the launcher was killed.
    pub outcome: Option<Outcome>,
    /// It was `--timeout` that brought the outcome about.
    pub timed_out: bool,
    /// A signal asked it to stop, so even a status of 0 may follow only part of the work.
    pub interrupted: bool,
    pub unfollowed: Vec<Unfollowed>,
}

/// A process that ran without the injector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfollowed {
    pub name: String,
    /// The cause and the cure.
    pub why: String,
    /// It was seen to.
    pub used_gpu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Exited(i32),
    Signalled(i32),
}

impl Outcome {
    /// As a shell gives it.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(code) => code as u8,
            Self::Signalled(signal) => 128 + signal as u8,
        }
    }
}

#[derive(Debug)]
pub struct Capture {
    path: PathBuf,
    pub manifest: Manifest,
}

impl Capture {
    /// Starts a capture in the existing folder `path`.
    pub fn create(path: PathBuf, command: Vec<String>, host: Host) -> Result<Self> {
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            gputrace_version: env!("CARGO_PKG_VERSION").to_owned(),
            command: crate::redact_secrets(command),
            host,
            ..Manifest::default()
        };
        let capture = Self { path, manifest };
        capture.save()?;
        Ok(capture)
    }

    pub fn exists(path: &Path) -> bool {
        path.join(MANIFEST_FILE).is_file()
    }

    pub fn open(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
            gputrace_version: String,
        }
        let manifest_path = path.join(MANIFEST_FILE);
        let Version { format_version: version, gputrace_version: written_by } =
            read_json(&manifest_path)?;
        if version > FORMAT_VERSION {
            return Err(Error::NewerFormat { path: path.to_owned(), version, written_by });
        }
        Ok(Self { path: path.to_owned(), manifest: read_json(&manifest_path)? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn save(&self) -> Result<()> {
        write_json(&self.path.join(MANIFEST_FILE), &self.manifest)
    }

    /// The start time in the name keeps a process that outlives its run out of a later capture.
    pub fn run_path(&self, index: usize) -> PathBuf {
        self.path.join(format!("run_{}-{:x}", index + 1, self.manifest.runs[index].start))
    }

    /// Whether a run is writing to it. The launcher holds a lock on the folder for that long.
    pub fn is_being_written(&self) -> bool {
        let locked = fs::File::open(&self.path).map(|folder| folder.try_lock_shared());
        matches!(locked, Ok(Err(fs::TryLockError::WouldBlock)))
    }

    /// When the manifest was last saved, which is after every file in its list was written.
    pub fn saved_at(&self) -> std::io::Result<std::time::SystemTime> {
        fs::metadata(self.path.join(MANIFEST_FILE))?.modified()
    }

    /// Makes the folder that the run's processes write to, and returns the run's index.
    pub fn begin_run(&mut self, run: Run) -> Result<usize> {
        let index = self.manifest.runs.len();
        self.manifest.runs.push(run);
        let path = self.run_path(index);
        fs::create_dir(&path).map_err(failed_to("create", &path))?;
        write_json(&path.join(REQUEST_FILE), &self.manifest.runs[index].request)?;
        self.save()?;
        Ok(index)
    }
}
