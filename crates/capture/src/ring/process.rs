//! The recent past of one process.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use model::{Metadata, Process};

use super::markers::EarlierMarkers;
use super::nodes::{ChunkPlace, GraphNodes};
use crate::chunk::{ChunkReader, Extent};
use crate::error::{Result, failed_to};
use crate::files::open_regular;
use crate::index::ChunkSummary;
use crate::segments::{
    LIMITED_FOLDER, Log, METADATA_FILE, STOPPED_FOLDER, Segments, delete_segments_before,
};
use crate::wire::{self, Frames};
use crate::writer::PAGE_LIFETIME_NS;

/// A chunk of records or a segment of markers.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    /// The latest time in this piece, or in any piece before it in its log.
    pub latest: u64,
    pub bytes: u64,
}

pub struct ProcessTail {
    pub(super) folder: PathBuf,
    pub metadata: Vec<Metadata>,
    /// When the GPU last finished something for the process, as far as has been written. It is 0 before the first.
    pub last_work_end: u64,
    metadata_position: u64,
    /// When the process was first seen to have ended.
    ended_at: Option<u64>,
    /// The chunks of records that have not been forgotten, and the place of the one that will come next.
    pub(super) chunks: VecDeque<(ChunkPlace, Piece)>,
    pub(super) next_chunk: ChunkPlace,
    pub(super) nodes: GraphNodes,
    /// The segments of markers before this one are forgotten, and `earlier_markers` stands for them.
    pub(super) first_marker_segment: u32,
    pub(super) earlier_markers: EarlierMarkers,
    /// The segments from `first_marker_segment` on, except for the newest, to which pages are still being added.
    full_marker_segments: VecDeque<Piece>,
}

impl ProcessTail {
    pub(super) fn open(folder: &Path, reader: &mut ChunkReader) -> Result<Self> {
        let records = Segments::list(folder, Log::Records)?;
        let markers = Segments::list(folder, Log::Markers)?;
        let mut nodes = GraphNodes::default();
        let mut earlier_markers = EarlierMarkers::default();
        if let Some(path) = records.tombstone(folder, Log::Records) {
            let add = |content: &[u8]| {
                Frames::new(content, 0)
                    .filter_map(|it| it.record())
                    .for_each(|it| nodes.add((0, 0), it))
            };
            read_file(&path, reader, add).map_err(failed_to("read", &path))?;
        }
        if let Some(path) = markers.tombstone(folder, Log::Markers) {
            let add = |content: &[u8]| {
                Frames::new(content, 0).for_each(|it| earlier_markers.add(&it, &nodes))
            };
            read_file(&path, reader, add).map_err(failed_to("read", &path))?;
        }
        Ok(Self {
            folder: folder.to_owned(),
            metadata: Vec::new(),
            last_work_end: 0,
            metadata_position: 0,
            ended_at: None,
            chunks: VecDeque::new(),
            next_chunk: (records.deleted, 0),
            nodes,
            first_marker_segment: markers.deleted,
            earlier_markers,
            full_marker_segments: VecDeque::new(),
        })
    }

    /// `None` while the process is only just making its files.
    pub fn identity(&self) -> Option<&Process> {
        self.metadata
            .iter()
            .find_map(|it| if let Metadata::Process(own) = it { Some(own) } else { None })
    }

    /// Whether a vendor's library has begun to trace the process.
    pub fn traces_a_gpu(&self) -> bool {
        self.metadata.iter().any(|entry| matches!(entry, Metadata::Library(_)))
    }

    /// Whether the process can still write: it has not ended, finished its records, or met a failed write or a limit.
    pub fn is_alive(&self) -> bool {
        let is_finished = self.metadata.iter().rev().find_map(|entry| match entry {
            Metadata::Finished { .. } => Some(true),
            Metadata::Resumed => Some(false),
            _ => None,
        });
        let has_stopped =
            || [STOPPED_FOLDER, LIMITED_FOLDER].iter().any(|it| self.folder.join(it).exists());
        self.ended_at.is_none() && is_finished != Some(true) && !has_stopped()
    }

    /// The number of the latest switch that the process has answered. `None` for one that uses no GPU, and so answers none.
    pub fn answered_switch(&self) -> Option<u64> {
        let serial_of = |it: &Metadata| {
            if let Metadata::Switched { serial, .. } = *it { Some(serial) } else { None }
        };
        self.metadata.iter().rev().find_map(serial_of)
    }

    pub(super) fn ended_before(&self, time: u64) -> bool {
        self.ended_at.is_some_and(|ended_at| ended_at < time)
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = Piece> {
        self.chunks.iter().map(|(_, piece)| piece).chain(&self.full_marker_segments).copied()
    }

    pub(super) fn poll(&mut self, reader: &mut ChunkReader) -> io::Result<()> {
        if self.ended_at.is_some() {
            return Ok(());
        }
        // This is asked first, so that the reading below gets all that an ended process wrote.
        let has_ended = self.identity().is_some_and(crate::has_ended);
        // An answer to a switch follows the records that it vouches for, so it must be read before them.
        self.read_metadata(reader)?;
        if self.identity().is_some() {
            self.read_records(reader)?;
            self.read_full_marker_segments(reader)?;
        }
        self.ended_at = has_ended.then(host::now);
        Ok(())
    }

    fn read_metadata(&mut self, reader: &mut ChunkReader) -> io::Result<()> {
        let file = match open_regular(&self.folder.join(METADATA_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        let decode = |_, _, content: &[u8]| _ = wire::decode_metadata(content, &mut self.metadata);
        self.metadata_position =
            reader.read_from(&Extent::whole(&file)?, self.metadata_position, decode)?;
        Ok(())
    }

    fn read_records(&mut self, reader: &mut ChunkReader) -> io::Result<()> {
        loop {
            let (segment, position) = self.next_chunk;
            // A segment is complete once the next exists, so that is asked before this one is measured.
            let is_complete = Log::Records.segment_path(&self.folder, segment + 1).exists();
            let file = open_regular(&Log::Records.segment_path(&self.folder, segment))?;
            let add = |position, _, content: &[u8]| self.add_chunk((segment, position), content);
            let end = reader.read_from(&Extent::whole(&file)?, position, add)?;
            self.next_chunk = if is_complete { (segment + 1, 0) } else { (segment, end) };
            if !is_complete {
                return Ok(());
            }
        }
    }

    fn add_chunk(&mut self, place: ChunkPlace, content: &[u8]) {
        let mut latest = self.chunks.back().map_or(0, |(_, piece)| piece.latest);
        for frame in Frames::new(content, 0) {
            latest = latest.max(frame.span.end);
            if frame.correlation == 0 {
                frame.record().into_iter().for_each(|record| self.nodes.add(place, record));
            } else if !frame.is_call() {
                self.last_work_end = self.last_work_end.max(frame.span.end);
            }
        }
        self.chunks.push_back((place, Piece { latest, bytes: content.len() as u64 }));
    }

    fn read_full_marker_segments(&mut self, reader: &mut ChunkReader) -> io::Result<()> {
        loop {
            let segment = self.first_marker_segment + self.full_marker_segments.len() as u32;
            if !Log::Markers.segment_path(&self.folder, segment + 1).exists() {
                return Ok(());
            }
            let path = Log::Markers.segment_path(&self.folder, segment);
            let mut latest = self.full_marker_segments.back().map_or(0, |piece| piece.latest);
            read_file(&path, reader, |content| {
                latest = latest.max(ChunkSummary::of(content).0.latest)
            })?;
            self.full_marker_segments.push_back(Piece { latest, bytes: path.metadata()?.len() });
        }
    }

    pub(super) fn forget_before(
        &mut self,
        cutoff: u64,
        reader: &mut ChunkReader,
    ) -> io::Result<()> {
        while self.chunks.pop_front_if(|(_, piece)| piece.latest < cutoff).is_some() {}
        // The pages of a full segment take markers until they expire, and a thread may be slow to write its last.
        let is_old = |piece: &mut Piece| piece.latest + 2 * PAGE_LIFETIME_NS < cutoff;
        while self.full_marker_segments.pop_front_if(is_old).is_some() {
            let path = Log::Markers.segment_path(&self.folder, self.first_marker_segment);
            self.first_marker_segment += 1;
            read_file(&path, reader, |content| {
                Frames::new(content, 0)
                    .for_each(|frame| self.earlier_markers.add(&frame, &self.nodes))
            })?;
            self.earlier_markers.drop_empty_stacks();
        }
        Ok(())
    }

    pub(super) fn delete_forgotten(&mut self) -> Result<()> {
        let folder = &self.folder;
        let has_segment_before = |log: Log, first_kept: u32| {
            first_kept.checked_sub(1).is_some_and(|last| log.segment_path(folder, last).exists())
        };
        let (first_kept, _) = self.chunks.front().map_or(self.next_chunk, |(place, _)| *place);
        if has_segment_before(Log::Records, first_kept) {
            delete_segments_before(
                folder,
                Log::Records,
                first_kept,
                &self.nodes.before((first_kept, 0)),
            )?;
        }
        if has_segment_before(Log::Markers, self.first_marker_segment) {
            let carried = self.earlier_markers.records();
            delete_segments_before(folder, Log::Markers, self.first_marker_segment, &carried)?;
        }
        Ok(())
    }
}

/// Visits the content of each whole chunk of a file.
pub(super) fn read_file(
    path: &Path,
    reader: &mut ChunkReader,
    mut visit: impl FnMut(&[u8]),
) -> io::Result<()> {
    let file = open_regular(path)?;
    reader.read_from(&Extent::whole(&file)?, 0, |_, _, content| visit(content)).map(drop)
}
