//! Why a capture could not be read or written.

use std::io;
use std::path::{Path, PathBuf};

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
         formats up to {newest_known}. Upgrade gputrace to open it",
        path.display()
    )]
    NewerFormat { path: PathBuf, version: u32, written_by: String, newest_known: u32 },
}

impl Error {
    /// The `errno` behind the error, if there is one.
    pub(crate) fn os_code(&self) -> Option<i32> {
        if let Self::Io { cause, .. } = self { cause.raw_os_error() } else { None }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn failed_to<'a>(
    action: &'static str,
    path: &'a Path,
) -> impl FnOnce(io::Error) -> Error + 'a {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}
