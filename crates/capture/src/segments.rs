//! The files of one process in format 2.
//!
//! Records and markers each go to a series of numbered segments. The oldest segments can be deleted without touching
//! the rest. One tombstone then takes the place of them all. It says that this was done on purpose, and holds the few
//! records from them that later ones still need.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use model::Record;

use crate::chunk::{self, Encoding};
use crate::error::{Result, failed_to};
use crate::{files, wire};

pub(crate) const METADATA_FILE: &str = "metadata";
/// This folder exists if a write failed. It is a folder because making one needs no file descriptor.
pub(crate) const STOPPED_FOLDER: &str = "stopped";
/// This folder exists instead if it was `--max-size` that stopped the recording.
pub(crate) const LIMITED_FOLDER: &str = "limited";
const DELETED_SUFFIX: &str = ".deleted";

/// One of the two series of segments that a process appends to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    /// What the vendors' libraries deliver, in no particular order.
    Records,
    /// Markers, ranges and their data, in the order in which each thread made them.
    Markers,
}

impl Log {
    pub(crate) const ALL: [Self; 2] = [Self::Records, Self::Markers];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Records => "records",
            Self::Markers => "markers",
        }
    }

    /// The file name of a segment. Segments are numbered from 0.
    pub(crate) fn segment_name(self, number: u32) -> String {
        self.segment_label(number).to_string()
    }

    /// The same name as [`Self::segment_name`] gives, but without allocating.
    pub(crate) fn segment_label(self, number: u32) -> impl std::fmt::Display {
        std::fmt::from_fn(move |out| write!(out, "{}.{number:06}", self.name()))
    }

    pub(crate) fn segment_path(self, folder: &Path, number: u32) -> PathBuf {
        folder.join(self.segment_name(number))
    }

    /// The number of the segment with this file name.
    pub(crate) fn segment_number(self, name: &str) -> Option<u32> {
        let number = name.strip_prefix(self.name())?.strip_prefix('.')?.parse().ok()?;
        (self.segment_name(number) == name).then_some(number)
    }

    pub(crate) fn is_deleted(self, folder: &Path, number: u32) -> bool {
        Segments::list(folder, self).is_ok_and(|segments| number < segments.deleted)
    }

    /// The tombstone is named after the last segment that was deleted.
    fn tombstone_path(self, folder: &Path, number: u32) -> PathBuf {
        folder.join(self.segment_name(number) + DELETED_SUFFIX)
    }
}

/// Which segments of one log a process's folder holds.
pub(crate) struct Segments {
    /// How many segments were deleted on purpose. They are the ones with the lowest numbers.
    pub deleted: u32,
    pub present: BTreeSet<u32>,
}

impl Segments {
    pub fn list(folder: &Path, log: Log) -> Result<Self> {
        let mut present = BTreeSet::new();
        let mut deleted = 0;
        for entry in fs::read_dir(folder).map_err(failed_to("read", folder))? {
            let name = entry.map_err(failed_to("read", folder))?.file_name();
            let name = name.to_str().unwrap_or_default();
            present.extend(log.segment_number(name));
            if let Some(last) =
                name.strip_suffix(DELETED_SUFFIX).and_then(|it| log.segment_number(it))
            {
                deleted = last.saturating_add(1).max(deleted);
            }
        }
        Ok(Self { deleted, present: present.split_off(&deleted) })
    }

    pub fn tombstone(&self, folder: &Path, log: Log) -> Option<PathBuf> {
        Some(log.tombstone_path(folder, self.deleted.checked_sub(1)?))
    }

    /// How many segments are neither present nor deleted on purpose, given the highest number that is known to have existed.
    pub fn missing(&self, last_known: Option<u32>) -> u64 {
        let last = self.present.last().copied().max(last_known);
        let expected =
            last.map_or(0, |last| u64::from(last) + 1).saturating_sub(self.deleted.into());
        expected - self.present.len() as u64
    }
}

/// Deletes the segments of a log that come before `first_kept`, which readers then count as no loss. `carried` are
/// the records from them that readers are still to get. Markers must be in the order in which each thread made them.
///
/// Only the oldest can go, because a hole in the middle would pass for idle time and would pair the wrong markers.
pub fn delete_segments_before(
    folder: &Path,
    log: Log,
    first_kept: u32,
    carried: &[Record],
) -> Result<()> {
    let segments = Segments::list(folder, log)?;
    if first_kept <= segments.deleted {
        return Ok(());
    }
    let mut content = Vec::new();
    for frames in wire::encode_in_chunks(carried) {
        content.extend(chunk::assemble(Encoding::Raw, &frames, frames.len()));
    }
    // The new tombstone comes first, so that a reader never finds a segment missing without one.
    let tombstone = log.tombstone_path(folder, first_kept - 1);
    files::replace(&tombstone, &tombstone.with_added_extension("part"), &content)
        .map_err(failed_to("write", &tombstone))?;
    let old_segments = segments.present.range(..first_kept).map(|&it| log.segment_path(folder, it));
    for path in old_segments.chain(segments.tombstone(folder, log)) {
        fs::remove_file(&path).map_err(failed_to("delete", &path))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_segment_is_told_from_a_missing_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = |number| Log::Records.segment_path(folder.path(), number);
        let list = || Segments::list(folder.path(), Log::Records).unwrap();
        (0..4).for_each(|number| fs::write(path(number), "").unwrap());

        delete_segments_before(folder.path(), Log::Records, 1, &[]).unwrap();
        assert_eq!((list().deleted, list().missing(None)), (1, 0));
        fs::remove_file(path(2)).unwrap();
        assert_eq!(list().missing(None), 1);
        assert_eq!(list().missing(Some(5)), 3);

        delete_segments_before(folder.path(), Log::Records, 3, &[]).unwrap();
        assert_eq!((list().deleted, list().missing(None)), (3, 0));
        assert_eq!(
            fs::read_dir(folder.path()).unwrap().count(),
            2,
            "one segment and one tombstone"
        );
    }
}
