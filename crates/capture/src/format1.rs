//! Reading a process that was stored in format 1.
//!
//! Such a process has one file each for its metadata, its records and its markers. It has no index and no seal,
//! so its chunks are listed by reading them. Chunks, records and metadata are encoded as they are in format 2,
//! which only adds to them.

use std::path::Path;

use model::Metadata;

use crate::error::Result;
use crate::index::{Damage, Index, UnfinishedEnd};
use crate::segments::Log;

pub const METADATA_FILE: &str = "facts";

pub fn add_log(
    index: &mut Index,
    folder: &Path,
    log: Log,
    end: UnfinishedEnd,
    damage: &mut Damage,
) -> Result<()> {
    // A file was made only when there was something to write. So an empty one has lost its content, while a missing
    // one may just not have been needed.
    let path = folder.join(log.name());
    let is_empty = path.metadata().is_ok_and(|about| about.len() == 0);
    damage.altered_files += u64::from(is_empty && matches!(end, UnfinishedEnd::Damage));
    index.add_file(&path, log, None, end, damage).map(drop)
}

/// Whether the file of records is missing, though the metadata show that there was one.
pub fn has_lost_records(folder: &Path, metadata: &[Metadata]) -> bool {
    let ran_kernels = metadata.iter().any(|entry| matches!(entry, Metadata::KernelSymbol(_)));
    ran_kernels && !model::is_unfinished(metadata) && !folder.join(Log::Records.name()).exists()
}
