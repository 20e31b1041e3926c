//! The files through which commands talk to the launcher of a controlled run. They lie in the live capture, so only
//! those who can write to it can send a request.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use capture::{CONTROL_FOLDER, read_json, write_json};
use serde::{Deserialize, Serialize};

use crate::machine;

const STATUS_FILE: &str = "status.json";
const REQUEST_PREFIX: &str = "request-";
const REPLY_PREFIX: &str = "reply-";

/// The state of a controlled run. The launcher rewrites it several times a second, which also tells other hosts that it
/// is alive.
#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    pub written_at: SystemTime,
    /// See [`job::Launch::own_folders`].
    pub own_folders: usize,
    /// `None` while the run stands by.
    pub window: Option<WindowStatus>,
    pub kept_bytes: u64,
    pub gpu_pids: Vec<u32>,
    /// The folders of the latest windows and snapshots, the oldest first.
    pub saved: Vec<String>,
}

/// The window that is being recorded. Its times are on the capture's clock.
#[derive(Clone, Serialize, Deserialize)]
pub struct WindowStatus {
    /// `None` for a window that began with the run, and is saved in the output folder itself.
    pub folder: Option<String>,
    pub start: u64,
    /// Records from before this time have been deleted.
    pub kept_since: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Start {
        number: u32,
        duration_ns: Option<u64>,
    },
    Stop,
    /// A request with a cause comes from the launcher of another rank, which wants no reply.
    Snapshot {
        number: u32,
        cause: Option<Cause>,
    },
}

/// Why a trigger has fired.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cause {
    /// The words that complete the sentence "This snapshot was taken because".
    pub text: String,
    /// How long ago the stretch of interest ended. Hosts have different clocks, so this is no point in time.
    pub age_ns: u64,
}

/// The launcher replaces a request's reply as its work goes on. A capture's path is relative to the job's folder.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The request makes no sense at present.
    Refused(String),
    Failed(String),
    Started,
    /// The capture can be read, and its other outputs are being written.
    Sealed(PathBuf),
    Written(PathBuf),
}

#[derive(Clone)]
pub struct ControlFolder(PathBuf);

/// The place of one request's reply.
#[derive(Clone)]
pub struct ReplyFile(PathBuf);

impl ControlFolder {
    pub fn of(capture: &Path) -> Self {
        Self(capture.join(CONTROL_FOLDER))
    }

    pub fn create(&self) -> std::io::Result<()> {
        fs::create_dir(&self.0)
    }

    pub fn status(&self) -> Option<Status> {
        read_json(&self.0.join(STATUS_FILE)).ok()
    }

    pub fn write_status(&self, status: &Status) -> capture::Result<()> {
        write_json(&self.0.join(STATUS_FILE), status)
    }

    pub fn send(&self, request: &Request) -> capture::Result<ReplyFile> {
        // Requests are taken in the order of their names, so the time comes first.
        let id = format!("{}-{}.json", machine::unix_time_ns(), std::process::id());
        write_json(&self.0.join(format!("{REQUEST_PREFIX}{id}")), request)?;
        Ok(ReplyFile(self.0.join(format!("{REPLY_PREFIX}{id}"))))
    }

    /// Removes the waiting requests, and returns them, the oldest first. One that cannot be read is refused here.
    pub fn take_requests(&self) -> Vec<(Request, ReplyFile)> {
        let mut requests = Vec::new();
        for id in self.ids_with(REQUEST_PREFIX) {
            let path = self.0.join(format!("{REQUEST_PREFIX}{id}"));
            let reply = ReplyFile(self.0.join(format!("{REPLY_PREFIX}{id}")));
            let request = read_json(&path);
            // A request that cannot be removed would be carried out again and again.
            match (request, fs::remove_file(&path)) {
                (Ok(request), Ok(())) => requests.push((request, reply)),
                (_, Err(error)) => reply.write(&Reply::Refused(format!(
                    "its gputrace cannot remove {}: {error}",
                    path.display()
                ))),
                (Err(_), Ok(())) => reply.write(&Reply::Refused(
                    "its gputrace is another release, and does not know this request".into(),
                )),
            }
        }
        requests
    }

    pub fn has_unread_replies(&self) -> bool {
        !self.ids_with(REPLY_PREFIX).is_empty()
    }

    fn ids_with(&self, prefix: &str) -> Vec<String> {
        let names =
            fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let id_of =
            |name: std::ffi::OsString| Some(name.to_str()?.strip_prefix(prefix)?.to_owned());
        let mut ids = Vec::from_iter(names.filter_map(id_of).filter(|id| id.ends_with(".json")));
        ids.sort();
        ids
    }
}

impl ReplyFile {
    /// A failure is ignored so that the launcher goes on. The command that asked notices when the run ends.
    pub fn write(&self, reply: &Reply) {
        let _ = write_json(&self.0, reply);
    }

    pub fn read(&self) -> Option<Reply> {
        // Listing the folder makes a network file system look again for a name that it has not found before.
        let _ = self.0.parent().map(fs::read_dir);
        read_json(&self.0).ok()
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
