//! How the launcher of a controlled run tells its processes whether to record.
//!
//! The launcher replaces one small file, which each process that uses a GPU reads many times a second. So there is no
//! socket, it works on shared storage, and only those who can write to the capture can switch.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use model::Process;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::json::{read_json, write_json};

pub(crate) const SWITCH_FILE: &str = "switch.json";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Switch {
    /// The serial number rises with each request. A process answers each with a [`model::Metadata::Switched`], even if the state is
    /// the same, so the launcher can also use it to ask for a flush.
    pub serial: u64,
    pub state: SwitchState,
    launcher_host: String,
    launcher_pid: u32,
    launcher_start_ticks: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SwitchState {
    StandingBy,
    Recording,
    /// The run is over, and its processes are to write nothing more.
    Ended,
}

impl Switch {
    /// The first switch of a run that the calling process launches.
    pub fn new(state: SwitchState) -> Self {
        let pid = std::process::id();
        Self {
            serial: 1,
            state,
            launcher_host: host::hostname(),
            launcher_pid: pid,
            launcher_start_ticks: host::process_start_ticks(pid).unwrap_or(0),
        }
    }

    pub fn read(run: &Path) -> Result<Self> {
        read_json(&run.join(SWITCH_FILE))
    }

    pub fn write(&self, run: &Path) -> Result<()> {
        write_json(&run.join(SWITCH_FILE), self)
    }

    fn launcher(&self) -> Process {
        Process {
            host: self.launcher_host.clone(),
            pid: self.launcher_pid,
            start_ticks: self.launcher_start_ticks,
            ..Process::default()
        }
    }
}

/// Tells a process when its launcher has gone. Nothing would then delete old records, so the process must stop writing.
pub struct LauncherWatch {
    /// The capture, reached through the run's folder. A later run's capture at the same path has no such folder.
    capture: PathBuf,
    /// A process on another host cannot see the launcher's lock, and some file systems have no locks.
    trusts_lock: bool,
}

impl LauncherWatch {
    pub fn new(run: &Path) -> Self {
        let mut watch = Self { capture: run.join(".."), trusts_lock: true };
        let is_known_to_have_ended =
            || Switch::read(run).is_ok_and(|it| crate::has_ended(&it.launcher()));
        watch.trusts_lock = !watch.is_gone() || is_known_to_have_ended();
        watch
    }

    /// The launcher holds a lock on the capture for as long as it lives.
    pub fn is_gone(&self) -> bool {
        match File::open(&self.capture).map(|folder| folder.try_lock_shared()) {
            Ok(Ok(())) => self.trusts_lock,
            Ok(Err(_)) => false,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }
}
