//! The files of one process in format 2.
//!
//! Records and markers each go to a series of numbered segments. The oldest segment can be deleted without
//! touching the rest, and an empty file then takes its place to say that this was done on purpose.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::error::{Result, failed_to};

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

    /// The same name, with nothing allocated.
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
        self.tombstone_path(folder, number).exists()
    }

    fn tombstone_path(self, folder: &Path, number: u32) -> PathBuf {
        folder.join(self.segment_name(number) + DELETED_SUFFIX)
    }
}

/// Which segments of one log a process's folder holds.
pub(crate) struct Segments {
    /// How many were deleted on purpose. They are the ones with the lowest numbers.
    pub deleted: u32,
    pub present: BTreeSet<u32>,
}

impl Segments {
    pub fn list(folder: &Path, log: Log) -> Result<Self> {
        let mut present = BTreeSet::new();
        for entry in fs::read_dir(folder).map_err(failed_to("read", folder))? {
            let name = entry.map_err(failed_to("read", folder))?.file_name();
            present.extend(name.to_str().and_then(|name| log.segment_number(name)));
        }
        let deleted = (0..).take_while(|&number| log.is_deleted(folder, number)).count() as u32;
        Ok(Self { deleted, present: present.split_off(&deleted) })
    }

    /// How many are neither present nor deleted on purpose, given the highest number that is known to have existed.
    pub fn missing(&self, last_known: Option<u32>) -> u64 {
        let last = self.present.last().copied().max(last_known);
        let expected =
            last.map_or(0, |last| u64::from(last) + 1).saturating_sub(self.deleted.into());
        expected - self.present.len() as u64
    }
}

/// Deletes the oldest segment of a log in a process's folder, which readers then count as no loss. Returns false
/// if only the newest is left, since the process may be writing to that one.
///
/// Only the oldest can go, because a hole in the middle would pass for idle time and would pair the wrong markers.
/// While the process runs, an idle thread may still append markers to its page in an older segment.
pub fn delete_oldest_segment(folder: &Path, log: Log) -> Result<bool> {
    let segments = Segments::list(folder, log)?;
    if segments.present.len() < 2 || segments.present.first() != Some(&segments.deleted) {
        return Ok(false);
    }
    // The tombstone comes first, so that a reader never finds neither of the two.
    let tombstone = log.tombstone_path(folder, segments.deleted);
    File::create(&tombstone).map_err(failed_to("create", &tombstone))?;
    let segment = log.segment_path(folder, segments.deleted);
    fs::remove_file(&segment).map_err(failed_to("delete", &segment))?;
    Ok(true)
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

        assert!(delete_oldest_segment(folder.path(), Log::Records).unwrap());
        assert_eq!((list().deleted, list().missing(None)), (1, 0));
        fs::remove_file(path(2)).unwrap();
        assert_eq!(list().missing(None), 1);
        assert_eq!(list().missing(Some(5)), 3);

        assert!(delete_oldest_segment(folder.path(), Log::Records).unwrap());
        assert!(!delete_oldest_segment(folder.path(), Log::Records).unwrap());
        assert!(path(3).exists());
    }
}
