//! Reading a run while it is being written. Damage is left for the full reader to count.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use model::{Metadata, Process};

use crate::chunk::{COMMIT_OFFSET, Chunk, ChunkReader, Encoding, Extent};
use crate::error::{Result, failed_to};
use crate::segments::{Log, METADATA_FILE};
use crate::wire::{self, Frames};

/// Something that a process has written since the last poll.
pub enum Update<'a> {
    Metadata(Vec<Metadata>),
    Frames(Log, Frames<'a>),
}

/// A folder's time of change may be as coarse as a second, so it is trusted only after standing this long.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub struct Follower {
    run: PathBuf,
    /// The folders of all the processes that have been seen.
    known: HashSet<PathBuf>,
    /// The processes that may still write. A program can have thousands that have ended.
    active: Vec<(PathBuf, FollowedProcess)>,
    /// When the run's folder last changed, and when that was first seen.
    last_change: Option<(SystemTime, Instant)>,
    chunks: ChunkReader,
}

/// How far one process has been read.
#[derive(Default)]
struct FollowedProcess {
    number: usize,
    identity: Option<Process>,
    metadata_position: u64,
    records: Cursor,
    markers: Cursor,
    /// The marker pages of each segment, any of which may still grow.
    pages: BTreeMap<u32, Vec<Page>>,
}

/// A place in a log of segments.
#[derive(Clone, Copy, Default)]
struct Cursor {
    segment: u32,
    position: u64,
}

struct Page {
    position: u64,
    committed_bytes: usize,
    records_seen: usize,
}

impl Follower {
    pub fn new(run: &Path) -> Self {
        Self {
            run: run.to_owned(),
            known: HashSet::new(),
            active: Vec::new(),
            last_change: None,
            chunks: ChunkReader::default(),
        }
    }

    /// Visits what is new, with a number for its process. Metadata come before the records that refer to them.
    pub fn poll(&mut self, mut visit: impl FnMut(usize, Update)) -> Result<()> {
        self.find_new_processes().map_err(failed_to("read", &self.run))?;
        for (folder, mut process) in std::mem::take(&mut self.active) {
            // This is asked first, so that the reading below gets all that an ended process wrote.
            let has_ended = process.identity.as_ref().is_some_and(crate::has_ended);
            let number = process.number;
            let advanced =
                process.advance(&folder, &mut self.chunks, &mut |update| visit(number, update));
            advanced.map_err(failed_to("follow", &folder))?;
            if !has_ended {
                self.active.push((folder, process));
            }
        }
        Ok(())
    }

    fn find_new_processes(&mut self) -> io::Result<()> {
        let changed_at = self.run.metadata()?.modified()?;
        match self.last_change.filter(|(earlier, _)| *earlier == changed_at) {
            Some((_, seen_at)) if seen_at.elapsed() > SETTLING_TIME => return Ok(()),
            Some(_) => {}
            None => self.last_change = Some((changed_at, Instant::now())),
        }
        let paths = self.run.read_dir()?.flatten().map(|entry| entry.path());
        let mut folders =
            Vec::from_iter(paths.filter(|path| !self.known.contains(path) && path.is_dir()));
        folders.sort();
        for folder in folders {
            let process = FollowedProcess { number: self.known.len(), ..Default::default() };
            self.known.insert(folder.clone());
            self.active.push((folder, process));
        }
        Ok(())
    }
}

impl FollowedProcess {
    fn advance(
        &mut self,
        folder: &Path,
        chunks: &mut ChunkReader,
        visit: &mut dyn FnMut(Update),
    ) -> io::Result<()> {
        // The records are measured first, so the metadata that are read next hold all that they refer to.
        let records_end = self.records.end_of(folder, Log::Records);
        if let Ok(file) = File::open(folder.join(METADATA_FILE)) {
            let mut metadata = Vec::new();
            let decode = |_, _, content: &[u8]| _ = wire::decode_metadata(content, &mut metadata);
            let extent = Extent::whole(&file)?;
            self.metadata_position = chunks.read_from(&extent, self.metadata_position, decode)?;
            for entry in &metadata {
                if let Metadata::Process(process) = entry {
                    self.identity = Some(process.clone());
                }
            }
            visit(Update::Metadata(metadata));
        }

        // A thread fills its page before it takes the next. New pages are measured first, so that no page is
        // read before the last markers of the one that it follows.
        let markers_end = self.markers.end_of(folder, Log::Markers);
        self.read_grown_pages(folder, chunks, visit)?;
        self.markers.read_to(markers_end, folder, Log::Markers, chunks, |page, content| {
            let frames = Frames::new(content, 0);
            if let Some(Cursor { segment, position }) = page {
                let records_seen = frames.clone().count();
                let page = Page { position, committed_bytes: content.len(), records_seen };
                self.pages.entry(segment).or_default().push(page);
            }
            visit(Update::Frames(Log::Markers, frames));
        })?;
        self.records.read_to(records_end, folder, Log::Records, chunks, |_, content| {
            visit(Update::Frames(Log::Records, Frames::new(content, 0)));
        })
    }

    fn read_grown_pages(
        &mut self,
        folder: &Path,
        chunks: &mut ChunkReader,
        visit: &mut dyn FnMut(Update),
    ) -> io::Result<()> {
        self.pages.retain(|&segment, _| Log::Markers.segment_path(folder, segment).exists());
        for (&segment, pages) in &mut self.pages {
            let Ok(file) = File::open(Log::Markers.segment_path(folder, segment)) else {
                continue;
            };
            let extent = Extent::whole(&file)?;
            for page in pages {
                let mut committed = [0; 4];
                file.read_exact_at(&mut committed, page.position + COMMIT_OFFSET as u64)?;
                if u32::from_le_bytes(committed) as usize != page.committed_bytes
                    && let Chunk::Sound { content, .. } = chunks.read(&extent, page.position)?
                {
                    let mut frames = Frames::new(content, 0);
                    frames.by_ref().take(page.records_seen).for_each(drop);
                    page.records_seen += frames.clone().count();
                    page.committed_bytes = content.len();
                    visit(Update::Frames(Log::Markers, frames));
                }
            }
        }
        Ok(())
    }
}

impl Cursor {
    /// Where the log ends now. Without that bound, a busy writer could keep the reader going for ever.
    fn end_of(self, folder: &Path, log: Log) -> Self {
        let mut end = self;
        for segment in self.segment.. {
            match log.segment_path(folder, segment).metadata() {
                Ok(about) => end = Self { segment, position: about.len() },
                Err(_) if log.is_deleted(folder, segment) => {}
                Err(_) => break,
            }
        }
        end
    }

    /// Visits the content of each whole chunk up to `end`. A page comes with its place.
    fn read_to(
        &mut self,
        end: Self,
        folder: &Path,
        log: Log,
        chunks: &mut ChunkReader,
        mut visit: impl FnMut(Option<Self>, &[u8]),
    ) -> io::Result<()> {
        for segment in self.segment..=end.segment {
            let start = if segment == self.segment { self.position } else { 0 };
            let Ok(file) = File::open(log.segment_path(folder, segment)) else { continue };
            let mut extent = Extent::whole(&file)?;
            if segment == end.segment {
                extent.bytes = end.position;
            }
            let position = chunks.read_from(&extent, start, |position, encoding, content| {
                visit((encoding == Encoding::Page).then_some(Self { segment, position }), content)
            })?;
            *self = Self { segment, position };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ProcessWriter;

    #[test]
    fn a_process_that_has_ended_is_read_no_more() {
        let run = tempfile::tempdir().unwrap();
        let pid = std::process::id();
        let start_ticks = host::process_start_ticks(pid).unwrap();
        // The second process had this pid before, so it must have ended.
        for start_ticks in [start_ticks, start_ticks - 1] {
            let process =
                Process { pid, start_ticks, host: host::hostname(), ..Process::default() };
            ProcessWriter::create(run.path(), process).unwrap();
        }
        let mut follower = Follower::new(run.path());
        (0..2).for_each(|_| follower.poll(|_, _| {}).unwrap());
        assert_eq!((follower.known.len(), follower.active.len()), (2, 1));
    }
}
