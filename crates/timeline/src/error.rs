//! Why a timeline could not be made.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error("cannot use a temporary file in {} for sorting: {cause}", folder.display())]
    Spill { folder: PathBuf, cause: io::Error },
    #[error("{} and {} cannot be merged, as they differ in their counters", .0[0].display(), .0[1].display())]
    Unalike([PathBuf; 2]),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    /// Ends a stage whose consumer has gone. The consumer reports its own error, so nobody sees this one.
    #[error("the next stage has stopped")]
    Abandoned,
}

pub type Result<T> = std::result::Result<T, Error>;
