//! What each chunk of a process holds, so that a reader can take chunks in any order and skip the rest.
//!
//! A sealed segment begins with its index. For any other file the index is made by skimming the records'
//! times and correlation ids.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::Span;
use serde::{Deserialize, Serialize};

use crate::chunk::{Chunk, ChunkReader, Encoding, Extent, Scan};
use crate::error::{Result, failed_to};
use crate::files::open_regular;
use crate::manifest::FileSeal;
use crate::segments::Log;
use crate::wire::{Frame, Frames};

/// Counts of the parts of a capture that could not be read, or were never written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damage {
    pub chunks: u64,
    /// Files that were cut, changed or removed after their process had written them.
    pub altered_files: u64,
    /// Records of a kind from a later release.
    pub unknown_records: u64,
    /// Processes that stopped recording because a write failed.
    pub stopped_processes: u64,
    /// Processes that stopped recording at `--max-size`.
    pub limited_processes: u64,
}

impl Damage {
    /// Counts a frame that gave no record.
    #[cold]
    pub fn count_unread(&mut self, frame: &Frame) {
        if frame.is_from_a_later_release() {
            self.unknown_records += 1;
        } else {
            self.chunks += 1;
        }
    }
}

impl std::ops::AddAssign for Damage {
    fn add_assign(&mut self, more: Self) {
        self.chunks += more.chunks;
        self.altered_files += more.altered_files;
        self.unknown_records += more.unknown_records;
        self.stopped_processes += more.stopped_processes;
        self.limited_processes += more.limited_processes;
    }
}

/// What it means if a file ends inside a chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnfinishedEnd {
    /// The process may still be writing the chunk.
    Expected,
    Damage,
}

impl UnfinishedEnd {
    pub fn damaged_chunks(self, scan: &Scan) -> u64 {
        scan.damaged_chunks + u64::from(scan.has_torn_end && self == Self::Damage)
    }
}

/// The bounds of the records in one chunk. Sealed segments store this, so its fields are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkSummary {
    pub records: u32,
    /// How many of the records have a correlation id of 0.
    pub uncorrelated: u32,
    /// The lowest correlation id besides 0, or `u64::MAX` if there is none.
    pub first_correlation: u64,
    pub last_correlation: u64,
    /// The earliest start, or `u64::MAX` if no record has times.
    pub earliest: u64,
    /// The latest end.
    pub latest: u64,
}

impl ChunkSummary {
    /// Summarises a chunk's content. Also returns whether every record's times and ids could be read.
    pub(crate) fn of(content: &[u8]) -> (Self, bool) {
        let mut summary = Self {
            records: 0,
            uncorrelated: 0,
            first_correlation: u64::MAX,
            last_correlation: 0,
            earliest: u64::MAX,
            latest: 0,
        };
        let mut frames = Frames::new(content, 0);
        for frame in &mut frames {
            summary.records += 1;
            if frame.correlation == 0 {
                summary.uncorrelated += 1;
            } else {
                summary.first_correlation = summary.first_correlation.min(frame.correlation);
                summary.last_correlation = summary.last_correlation.max(frame.correlation);
            }
            if frame.span.start != 0 {
                summary.earliest = summary.earliest.min(frame.span.start);
                summary.latest = summary.latest.max(frame.span.end);
            }
        }
        (summary, frames.is_exhausted())
    }

    pub fn has_correlated(&self) -> bool {
        self.records > self.uncorrelated
    }

    /// From the earliest start to the latest end.
    pub fn span(&self) -> Span {
        Span { start: self.earliest, end: self.latest }
    }
}

/// One line of a sealed segment's index.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredEntry {
    /// The chunk's offset in bytes, counted from the end of the index.
    pub position: u64,
    pub content_bytes: u32,
    pub summary: ChunkSummary,
}

#[derive(Clone, Copy, Debug)]
pub struct ChunkEntry {
    pub summary: ChunkSummary,
    file: usize,
    /// Which of its file's chunks it is, from 0.
    ordinal: usize,
    position: u64,
    /// The size of the content when the chunk was listed. A page may have grown since.
    content_bytes: u32,
}

struct IndexedFile {
    path: PathBuf,
    inode: u64,
    /// The checksum that is yet to be compared with the file.
    seal: Option<FileSeal>,
}

/// The chunks of one process, as they were when the index was made.
#[derive(Default)]
pub struct Index {
    pub records: Vec<ChunkEntry>,
    /// In the order in which they were written.
    pub markers: Vec<ChunkEntry>,
    /// Segments that were deleted on purpose.
    pub deleted_segments: u64,
    /// What is added to every time, to put it on another host's clock.
    pub shift: u64,
    files: Vec<IndexedFile>,
}

impl Index {
    pub(crate) fn new(shift: u64) -> Self {
        Self { shift, ..Self::default() }
    }

    /// The latest time in the process's records and markers, or 0 if it has none.
    pub fn last_time(&self) -> u64 {
        let chunks = self.records.iter().chain(&self.markers);
        chunks.map(|chunk| chunk.summary.latest).max().unwrap_or(0)
    }

    /// Adds the chunks of one file, and returns false if there is no such file.
    pub(crate) fn add_file(
        &mut self,
        path: &Path,
        log: Log,
        seal: Option<FileSeal>,
        end: UnfinishedEnd,
        damage: &mut Damage,
    ) -> Result<bool> {
        let file = match open_regular(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            opened => opened.map_err(failed_to("read", path))?,
        };
        let about = file.metadata().map_err(failed_to("read", path))?;
        let extent = Extent { file: &file, bytes: about.len() };
        let has_other_size = seal.is_some_and(|seal| seal.bytes != about.len());
        damage.altered_files += u64::from(has_other_size);
        let seal = seal.filter(|_| !has_other_size);

        // A stored index is trusted only as far as the seal vouches for the file.
        let stored = seal.and_then(|_| read_stored_index(&extent));
        let entries = match stored {
            Some(entries) => entries,
            None => skim(&extent, end, damage).map_err(failed_to("read", path))?,
        };
        let file = self.files.len();
        self.files.push(IndexedFile { path: path.to_owned(), inode: about.ino(), seal });
        let chunks = match log {
            Log::Records => &mut self.records,
            Log::Markers => &mut self.markers,
        };
        for (ordinal, entry) in entries.into_iter().enumerate() {
            let StoredEntry { position, content_bytes, mut summary } = entry;
            if summary.earliest != u64::MAX {
                summary.earliest = summary.earliest.saturating_add(self.shift);
                summary.latest = summary.latest.saturating_add(self.shift);
            }
            chunks.push(ChunkEntry { summary, file, ordinal, position, content_bytes });
        }
        Ok(true)
    }

    /// Compares the sealed files that hold these chunks with their checksums.
    pub fn verify<'a>(
        &self,
        chunks: impl Iterator<Item = &'a ChunkEntry>,
        damage: &mut Damage,
    ) -> Result<()> {
        for file in BTreeSet::from_iter(chunks.map(|chunk| chunk.file)) {
            let IndexedFile { path, seal: Some(seal), .. } = &self.files[file] else { continue };
            let present = FileSeal::of_file(path).map_err(failed_to("read", path))?;
            damage.altered_files += u64::from(present != *seal);
        }
        Ok(())
    }

    pub fn reader(&self) -> IndexedReader<'_> {
        IndexedReader { index: self, chunks: ChunkReader::default(), open: None }
    }
}

/// `None` if the file does not begin with a sound index.
fn read_stored_index(extent: &Extent) -> Option<Vec<StoredEntry>> {
    let mut reader = ChunkReader::default();
    let Ok(Chunk::Sound { content, encoding: Encoding::Index, next }) = reader.read(extent, 0)
    else {
        return None;
    };
    let mut entries: Vec<StoredEntry> = postcard::from_bytes(content).ok()?;
    entries.iter_mut().for_each(|entry| entry.position = entry.position.saturating_add(next));
    Some(entries)
}

/// Makes the index of a file that has none. That means decompressing all of it, so each core takes a part.
fn skim(extent: &Extent, end: UnfinishedEnd, damage: &mut Damage) -> io::Result<Vec<StoredEntry>> {
    const LEAST_PART_BYTES: u64 = 512 << 10;
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    let parts = extent.parts(LEAST_PART_BYTES.max(extent.bytes.div_ceil(cores)))?;
    std::thread::scope(|scope| {
        let start = |part| {
            std::thread::Builder::new().spawn_scoped(scope, move || skim_part(extent, part, end))
        };
        let helpers = parts[1..].iter().map(start).collect::<io::Result<Vec<_>>>()?;
        let (mut entries, damaged_chunks) = skim_part(extent, &parts[0], end)?;
        damage.chunks += damaged_chunks;
        for helper in helpers {
            let (more, damaged_chunks) = helper.join().expect("skimming does not panic")?;
            entries.extend(more);
            damage.chunks += damaged_chunks;
        }
        Ok(entries)
    })
}

/// Returns the entries for one part of a file, and the number of damaged chunks in it.
fn skim_part(
    whole: &Extent,
    part: &Range<u64>,
    end: UnfinishedEnd,
) -> io::Result<(Vec<StoredEntry>, u64)> {
    let extent = Extent { file: whole.file, bytes: part.end };
    let mut entries = Vec::new();
    let mut malformed_chunks = 0;
    let scan = ChunkReader::default().scan_from(part.start, &extent, |position, content| {
        let (summary, is_sound) = ChunkSummary::of(content);
        malformed_chunks += u64::from(!is_sound);
        entries.push(StoredEntry { position, content_bytes: content.len() as u32, summary });
        Ok(())
    })?;
    Ok((entries, malformed_chunks + end.damaged_chunks(&scan)))
}

/// Reads the chunks of an [`Index`]. It keeps one file open at a time, however many segments there are.
pub struct IndexedReader<'a> {
    index: &'a Index,
    chunks: ChunkReader,
    open: Option<OpenFile>,
}

struct OpenFile {
    number: usize,
    file: File,
    bytes: u64,
    /// Where each chunk now is, if the launcher has sealed the file since it was indexed.
    moved_to: Option<Vec<u64>>,
}

impl IndexedReader<'_> {
    /// The records of one chunk. A chunk that cannot be read is counted, and has none.
    pub fn read(&mut self, entry: &ChunkEntry, damage: &mut Damage) -> Result<Frames<'_>> {
        let indexed = &self.index.files[entry.file];
        let failed = || failed_to("read", &indexed.path);
        let open = match self.open.take().filter(|open| open.number == entry.file) {
            Some(open) => open,
            None => OpenFile::new(entry.file, indexed).map_err(failed())?,
        };
        let open = self.open.insert(open);
        let position = match &open.moved_to {
            Some(positions) => positions.get(entry.ordinal).copied().unwrap_or(open.bytes),
            None => entry.position,
        };
        let extent = Extent { file: &open.file, bytes: open.bytes };
        let content = match self.chunks.read(&extent, position).map_err(failed())? {
            Chunk::Sound { content, .. } => content.get(..entry.content_bytes as usize),
            _ => None,
        };
        damage.chunks += u64::from(content.is_none());
        Ok(Frames::new(content.unwrap_or_default(), self.index.shift))
    }
}

impl OpenFile {
    fn new(number: usize, indexed: &IndexedFile) -> io::Result<Self> {
        let file = open_regular(&indexed.path)?;
        let about = file.metadata()?;
        let extent = Extent { file: &file, bytes: about.len() };
        let mut moved_to = None;
        if about.ino() != indexed.inode {
            let entries = skim(&extent, UnfinishedEnd::Expected, &mut Damage::default())?;
            moved_to = Some(entries.iter().map(|entry| entry.position).collect());
        }
        Ok(Self { number, file, bytes: about.len(), moved_to })
    }
}
