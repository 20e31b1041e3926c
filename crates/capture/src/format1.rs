//! Reading a process that was stored in format 1.
//!
//! Such a process has one file each for its metadata, its records and its markers. It has no index and no seal,
//! so its chunks are listed by reading them. Chunks, records and metadata are encoded as they are in format 2,
//! which only adds to them.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::index::{Damage, Index, UnfinishedEnd};
use crate::segments::Log;

pub fn metadata_path(folder: &Path) -> PathBuf {
    folder.join("facts")
}

pub fn add_log(
    index: &mut Index,
    folder: &Path,
    log: Log,
    end: UnfinishedEnd,
    damage: &mut Damage,
) -> Result<()> {
    // A process that made no markers has no file for them, so a missing file cannot be told from an unused one.
    index.add_file(&folder.join(log.name()), log, None, end, damage).map(drop)
}
