//! Why a trace could not be imported.

use std::fmt::Display;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `why` completes a sentence that begins with the path.
    #[error("{} {why}", path.display())]
    Unfit { path: PathBuf, why: String },
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error(transparent)]
    Sorting(#[from] timeline::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn unfit(path: &Path, why: impl Display) -> Self {
        Self::Unfit { path: path.to_owned(), why: why.to_string() }
    }

    /// `fault` must say what is wrong, and where in the file.
    pub(crate) fn damaged(path: &Path, fault: impl Display) -> Self {
        Self::unfit(path, format!("is damaged or cut short: {fault}"))
    }

    pub(crate) fn unreadable<Cause: Display>(path: &Path) -> impl Fn(Cause) -> Self {
        move |cause| Self::unfit(path, format!("cannot be read: {cause}"))
    }
}
