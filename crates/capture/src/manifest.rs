//! The description of a whole capture.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use model::{Position, Process, Request};
use serde::{Deserialize, Serialize};

use crate::blobs::BlobId;
use crate::chunk::Extent;
use crate::files::open_regular;

/// The format that this release writes.
pub const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub format_version: u32,
    pub gputrace_version: String,
    pub command: Vec<String>,
    pub host: Host,
    /// The place of gputrace itself in a parallel job.
    pub position: Position,
    /// How many hosts the job has at least, if the command is a launcher that is run on each of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fewest_hosts: Option<usize>,
    pub runs: Vec<Run>,
    /// The files made from this capture, relative to the folder that holds it.
    pub outputs: Vec<PathBuf>,
    /// What each of those files held when it was made. Older captures do not record this.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub output_seals: BTreeMap<PathBuf, FileSeal>,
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
    /// Captures with the same boot id are on the same clock.
    pub boot_id: String,
}

impl Host {
    /// When the host booted, in Unix nanoseconds.
    pub fn booted_at(&self) -> u64 {
        self.unix_time_ns.saturating_sub(self.boot_time_ns)
    }

    /// Whether a process ran on this host. A container has a name of its own, but shares its host's boot and clock.
    pub fn ran(&self, process: &Process) -> bool {
        process.host == self.name || !self.boot_id.is_empty() && process.boot_id == self.boot_id
    }
}

/// One execution of the program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Where the run's outputs go in the output folder, such as `pmc_1`. May be empty.
    pub folder: String,
    pub request: Request,
    /// The output options that it was given, which `report` starts from.
    pub output: serde_json::Value,
    pub start: u64,
    pub end: u64,
    /// `None` while the program runs, and if the launcher was killed.
    pub outcome: Option<Outcome>,
    /// Whether `--timeout` ended the program.
    pub timed_out: bool,
    /// Whether a signal asked the program to stop. If so, even a status of 0 may follow only part of the work.
    pub interrupted: bool,
    /// For a snapshot that the launcher took by itself, what made it do so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    pub unfollowed: Vec<Unfollowed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unwritten: Option<UnwrittenProcesses>,
    /// By the name of its folder, the seal of each process that had ended when the run did.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub seals: BTreeMap<String, ProcessSeal>,
}

/// The processes that could not write to the capture, not even to say so there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnwrittenProcesses {
    pub count: u64,
    pub first_pid: u32,
    /// The system's words for the error that the first of them met, if the system gave it.
    pub first_cause: Option<String>,
}

/// A process that ran without the injector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfollowed {
    pub name: String,
    /// Why it had no injector, and how to cure that.
    pub why: String,
    /// Whether the process was seen using a GPU.
    pub used_gpu: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Exited(i32),
    Signalled(i32),
}

impl Outcome {
    /// The exit status, as a shell gives it.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(code) => code as u8,
            Self::Signalled(signal) => 128 + signal as u8,
        }
    }
}

/// What the files of a process held when it ended. With it, a reader notices a file that was cut, changed or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessSeal {
    pub(crate) files: BTreeMap<String, FileSeal>,
    /// The large objects that belong to the process, each under a name that says what it is for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) blobs: BTreeMap<String, BlobId>,
    /// A write failed. The folder that says so is empty, and many ways of copying a capture drop empty folders.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) stopped: bool,
    /// The process stopped recording at `--max-size`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) limited: bool,
}

/// The size and the checksum of a file as gputrace left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSeal {
    pub bytes: u64,
    pub crc32: u32,
}

impl FileSeal {
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let file = open_regular(path)?;
        let extent = Extent::whole(&file)?;
        let mut hasher = crc32fast::Hasher::new();
        extent.blocks(0, |block| hasher.update(block))?;
        Ok(Self { bytes: extent.bytes, crc32: hasher.finalize() })
    }
}
