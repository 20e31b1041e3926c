//! Copying a stretch of a running process into a capture of its own.
//!
//! Records are copied a chunk at a time, which is quick. Those that lie outside the stretch do no harm, since the
//! timeline trims each window to its edges.

use std::fs;
use std::path::Path;

use model::{Metadata, Span};

use super::process::{ProcessTail, read_file};
use crate::chunk::{Chunk, ChunkReader, Extent};
use crate::error::{Result, failed_to};
use crate::files::open_regular;
use crate::index::{ChunkSummary, Damage};
use crate::modules::MODULES_FOLDER;
use crate::reader::ProcessReader;
use crate::segments::{LIMITED_FOLDER, Log, STOPPED_FOLDER};
use crate::wire::Frames;
use crate::writer::ProcessWriter;

pub fn copy_process(
    process: &ProcessTail,
    span: Span,
    flushed: u64,
    into_run: &Path,
    reader: &mut ChunkReader,
) -> Result<()> {
    let Some(identity) = process.identity() else { return Ok(()) };
    let writer = ProcessWriter::create(into_run, identity.clone())?;
    let has_markers = copy_markers(process, span, &writer, reader)?;
    if !has_markers && !process.traces_a_gpu() && !has_problem(process) {
        return fs::remove_dir_all(writer.folder()).map_err(failed_to("delete", writer.folder()));
    }
    copy_records(process, span, &writer, reader)?;

    // The metadata are read again, since the last records may refer to entries that came after the last poll.
    let metadata =
        ProcessReader::unsealed(process.folder.clone()).metadata(&mut Damage::default())?;
    metadata_for(span, &metadata).into_iter().try_for_each(|entry| writer.metadata(entry))?;
    if process.answered_switch() >= Some(flushed) && process.is_alive() {
        writer.metadata(&Metadata::Finished { time: span.end })?;
    }
    for name in [STOPPED_FOLDER, LIMITED_FOLDER] {
        let copy = writer.folder().join(name);
        if process.folder.join(name).exists() {
            fs::create_dir(&copy).map_err(failed_to("create", &copy))?;
        }
    }
    // Sealing reads the line tables through this link, and then removes it.
    if let Ok(modules) = process.folder.join(MODULES_FOLDER).canonicalize() {
        let link = writer.folder().join(MODULES_FOLDER);
        std::os::unix::fs::symlink(modules, &link).map_err(failed_to("create", &link))?;
    }
    Ok(())
}

fn has_problem(process: &ProcessTail) -> bool {
    process.metadata.iter().any(|entry| matches!(entry, Metadata::Problem { .. }))
}

/// The entries that a copy of the stretch needs. Names and stacks are kept however old they are, but losses from
/// before the stretch do not belong to it.
fn metadata_for(span: Span, metadata: &[Metadata]) -> Vec<&Metadata> {
    let is_earlier_switch =
        |entry: &Metadata| matches!(entry, Metadata::Switched { time, .. } if *time <= span.start);
    let last_earlier_switch = metadata.iter().rposition(is_earlier_switch);
    let is_needed = |(index, entry): &(usize, &Metadata)| match entry {
        Metadata::Process(_) | Metadata::Switched { .. } => false,
        Metadata::Loss { time, cause, .. } => {
            *time >= span.start || *cause == model::LossCause::NotSampled
        }
        Metadata::UnrecordedLaunches { .. } => Some(*index) > last_earlier_switch,
        _ => true,
    };
    metadata.iter().enumerate().filter(is_needed).map(|(_, entry)| entry).collect()
}

fn copy_records(
    process: &ProcessTail,
    span: Span,
    writer: &ProcessWriter,
    reader: &mut ChunkReader,
) -> Result<()> {
    let first = process.chunks.partition_point(|(_, piece)| piece.latest < span.start);
    let places = Vec::from_iter(process.chunks.range(first..).map(|(place, _)| *place));
    writer.records(&process.nodes.before(places.first().copied().unwrap_or(process.next_chunk)))?;
    for of_one_segment in places.chunk_by(|one, other| one.0 == other.0) {
        let path = Log::Records.segment_path(&process.folder, of_one_segment[0].0);
        let file = open_regular(&path).map_err(failed_to("read", &path))?;
        let extent = Extent::whole(&file).map_err(failed_to("read", &path))?;
        for &(_, position) in of_one_segment {
            if let Chunk::Sound { content, .. } =
                reader.read(&extent, position).map_err(failed_to("read", &path))?
            {
                writer.append_chunk(Log::Records, content)?;
            }
        }
    }
    Ok(())
}

/// Returns whether any marker lies in the stretch.
fn copy_markers(
    process: &ProcessTail,
    span: Span,
    writer: &ProcessWriter,
    reader: &mut ChunkReader,
) -> Result<bool> {
    let paths =
        (process.first_marker_segment..).map(|it| Log::Markers.segment_path(&process.folder, it));
    let paths = Vec::from_iter(paths.take_while(|path| path.exists()));

    // The ranges that are open at the start must be written first, so they take a pass of their own.
    let mut earlier = process.earlier_markers.clone();
    for path in &paths {
        let add = |content: &[u8]| {
            let frames = Frames::new(content, 0).filter(|frame| frame.span.end < span.start);
            frames.for_each(|frame| earlier.add(&frame, &process.nodes))
        };
        read_file(path, reader, add).map_err(failed_to("read", path))?;
    }
    writer.markers(&earlier.records())?;

    let mut has_markers = false;
    for path in &paths {
        let mut written = Ok(());
        let copy = |content: &[u8]| {
            let page = ChunkSummary::of(content).0.span();
            if written.is_err() || !span.overlaps(page) {
                return;
            }
            has_markers = true;
            written = if span.contains(page.start) && span.contains(page.end) {
                writer.append_chunk(Log::Markers, content)
            } else {
                let frames = Frames::new(content, 0).filter(|frame| span.contains(frame.span.end));
                writer.markers(&Vec::from_iter(frames.filter_map(|frame| frame.record())))
            };
        };
        read_file(path, reader, copy).map_err(failed_to("read", path))?;
        written?;
    }
    Ok(has_markers)
}
