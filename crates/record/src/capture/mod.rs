//! The capture on disk: a manifest, and append-only files of checksummed chunks for each process.
//! docs/capture-format.md describes the bytes.

mod chunk;
mod codec;
mod compact;
mod follower;
mod manifest;
mod page;
mod reader;
mod room;
mod writer;

use std::io;
use std::path::{Path, PathBuf};

pub use codec::Frame;
pub use compact::compact_process;
pub use follower::{Follower, News};
pub use manifest::{Capture, FORMAT_VERSION, Host, Manifest, Outcome, Run, Unfollowed};
pub use page::MarkerPage;
pub use reader::{Damage, ProcessReader, processes_of_run};
pub use room::spare_bytes;
pub use writer::{ProcessWriter, announcement_path, finish_request_path, read_request};

const FACTS_FILE: &str = "facts";
const RECORDS_FILE: &str = "records";
const MARKERS_FILE: &str = "markers";
/// A folder, since making one needs no descriptor.
const STOPPED_FOLDER: &str = "stopped";
/// In its place, if it was `--max-size` that stopped it.
const LIMITED_FOLDER: &str = "limited";
const REQUEST_FILE: &str = "request.json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("the capture has reached --max-size")]
    MaxSize,
    #[error("{} is damaged: {cause}", path.display())]
    Json { path: PathBuf, cause: serde_json::Error },
    #[error(
        "{} has capture format {version}, written by gputrace {written_by}; this gputrace reads \
         formats up to {FORMAT_VERSION}. Upgrade gputrace to open it",
        path.display()
    )]
    NewerFormat { path: PathBuf, version: u32, written_by: String },
}

pub type Result<T> = std::result::Result<T, Error>;

fn failed_to<'a>(action: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(failed_to("read", path))?;
    serde_json::from_slice(&bytes).map_err(|cause| Error::Json { path: path.to_owned(), cause })
}

fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let unfinished = path.with_extension("part");
    let write = || {
        std::fs::write(&unfinished, serde_json::to_vec_pretty(value)?)?;
        std::fs::rename(&unfinished, path)
    };
    write().map_err(failed_to("write", path))
}
