//! Reading one process's part of a capture, whether it is finished, still growing or cut short.

use std::io;
use std::path::{Path, PathBuf};

use super::chunk::Extent;
use super::codec::{Decoder, Frame};
use super::{FACTS_FILE, MARKERS_FILE, RECORDS_FILE, Result, chunk, failed_to};
use crate::{Fact, Record};

/// What could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    pub chunks: u64,
    /// Records of a kind from a later release.
    pub unknown_records: u64,
    /// Processes that stopped recording because a write failed.
    pub stopped_processes: u64,
    /// Processes that stopped recording at `--max-size`.
    pub limited_processes: u64,
}

pub fn processes_of_run(run: &Path) -> Result<Vec<ProcessReader>> {
    let entries = std::fs::read_dir(run).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut folders: Vec<_> =
        entries.map_err(failed_to("read", run))?.iter().map(|entry| entry.path()).collect();
    folders.retain(|path| path.is_dir());
    folders.sort();
    Ok(folders
        .into_iter()
        .map(|folder| ProcessReader { folder, extents: [Extent::Whole; 3], shift: 0 })
        .collect())
}

#[derive(Clone)]
pub struct ProcessReader {
    pub(super) folder: PathBuf,
    /// Of the markers, the records and the facts.
    extents: [Extent; 3],
    /// Added to every time, to put it on another host's clock.
    pub shift: u64,
}

impl ProcessReader {
    /// For a process that may still be running: reads no further than it has written by now. Facts
    /// are measured last, so they hold all that the records refer to.
    pub fn freeze(&mut self) {
        self.extents = [MARKERS_FILE, RECORDS_FILE, FACTS_FILE]
            .map(|name| Extent::so_far(&self.folder.join(name)));
    }

    pub fn facts(&self, damage: &mut Damage) -> Result<Vec<Fact>> {
        let (path, mut facts, mut malformed) =
            (self.folder.join(FACTS_FILE), Vec::<Fact>::new(), 0);
        let unsound = chunk::read_file(&path, self.extents[2], |content| {
            for fact in serde_json::Deserializer::from_slice(content).into_iter() {
                match fact {
                    Ok(fact) => {
                        let time = facts.push_mut(fact).time_mut();
                        time.into_iter().for_each(|time| *time = time.saturating_add(self.shift));
                    }
                    Err(_) => malformed += 1,
                }
            }
            Ok(())
        });
        damage.chunks += unsound.map_err(failed_to("read", &path))? + malformed;
        damage.stopped_processes += u64::from(self.folder.join(super::STOPPED_FOLDER).exists());
        damage.limited_processes += u64::from(self.folder.join(super::LIMITED_FOLDER).exists());
        Ok(facts)
    }

    /// Each thread's come in the order in which it made them.
    pub fn markers(&self, damage: &mut Damage, mut visit: impl FnMut(Record)) -> Result<()> {
        let mut malformed = 0;
        let decode = |frame: Frame| frame.record().map_or_else(|| malformed += 1, &mut visit);
        self.read(MARKERS_FILE, self.extents[0], damage, decode)?;
        damage.chunks += malformed;
        Ok(())
    }

    /// All the other records, which have no order but are the same each time.
    pub fn frames(&self, damage: &mut Damage, visit: impl FnMut(Frame)) -> Result<()> {
        self.read(RECORDS_FILE, self.extents[1], damage, visit)
    }

    fn read(
        &self,
        name: &str,
        extent: Extent,
        damage: &mut Damage,
        mut visit: impl FnMut(Frame),
    ) -> Result<()> {
        let path = self.folder.join(name);
        let unsound = chunk::read_file(&path, extent, |content| {
            for frame in Decoder::new(content) {
                match frame {
                    Ok(frame) if frame.is_from_a_later_release() => damage.unknown_records += 1,
                    Ok(mut frame) => {
                        if frame.span.start != 0 {
                            frame.span.start = frame.span.start.wrapping_add(self.shift);
                            frame.span.end = frame.span.end.wrapping_add(self.shift);
                        }
                        visit(frame)
                    }
                    Err(_) => damage.chunks += 1,
                }
            }
            Ok(())
        });
        damage.chunks += unsound.map_err(failed_to("read", &path))?;
        Ok(())
    }
}
