//! Sealing a process that has ended: compressing and indexing its files, and taking their checksums.

use std::fs::File;
use std::io;
use std::path::Path;

use zstd::bulk::Compressor;

use crate::chunk::{self, ChunkReader, Encoding, Extent, Scan};
use crate::error::{Error, Result, failed_to};
use crate::files;
use crate::index::{ChunkSummary, StoredEntry};
use crate::manifest::{FileSeal, ProcessSeal};
use crate::reader::ProcessReader;
use crate::segments::{LIMITED_FOLDER, Log, METADATA_FILE, STOPPED_FOLDER, Segments};

const ZSTD_LEVEL: i32 = 1;
const METADATA_CHUNK_BYTES: usize = 1 << 20;

/// Makes the sealed form of a file, or `None` if the file is damaged. A damaged file stays as it is, so that
/// readers can still say that something is missing.
type Rewrite = fn(&Extent, &mut Compressor) -> io::Result<Option<Vec<u8>>>;

/// Whether a process is known to have ended. That is never known of a process under another host name.
pub fn has_ended(process: &model::Process) -> bool {
    process.host == host::hostname()
        && host::process_start_ticks(process.pid) != Some(process.start_ticks)
}

impl ProcessReader {
    /// The process must have ended. Put the seal in its [`crate::Run`], and save the manifest.
    ///
    /// A file that cannot be compressed, as on a full disk, is sealed as it is. `warn` is told why.
    pub fn seal(&self, mut warn: impl FnMut(Error)) -> Result<ProcessSeal> {
        let mut files = vec![(METADATA_FILE.to_owned(), compress_metadata as Rewrite)];
        for log in Log::ALL {
            let numbers = Segments::list(&self.folder, log)?.present.into_iter();
            files.extend(
                numbers.map(|number| (log.segment_name(number), compress_segment as Rewrite)),
            );
        }
        let mut seal = ProcessSeal {
            stopped: self.folder.join(STOPPED_FOLDER).exists(),
            limited: self.folder.join(LIMITED_FOLDER).exists(),
            ..ProcessSeal::default()
        };
        for (name, rewrite) in files {
            let path = self.folder.join(&name);
            replace(&path, rewrite).map_err(failed_to("compress", &path)).unwrap_or_else(&mut warn);
            seal.files.insert(name, FileSeal::of_file(&path).map_err(failed_to("read", &path))?);
        }
        Ok(seal)
    }
}

/// The new file appears by rename, so a reader or a crash finds one form or the other whole.
fn replace(path: &Path, rewrite: Rewrite) -> io::Result<()> {
    let file = File::open(path)?;
    let Some(rewritten) = rewrite(&Extent::whole(&file)?, &mut Compressor::new(ZSTD_LEVEL)?)?
    else {
        return Ok(());
    };
    files::replace(path, &path.with_added_extension("part"), &rewritten)
}

/// Metadata are lines of text, so their many tiny chunks can be joined.
fn compress_metadata(extent: &Extent, compressor: &mut Compressor) -> io::Result<Option<Vec<u8>>> {
    let mut rewritten = Vec::new();
    let mut lines = Vec::new();
    let scan = ChunkReader::default().scan(extent, |_, content| {
        lines.extend_from_slice(content);
        if lines.len() >= METADATA_CHUNK_BYTES {
            rewritten.extend(compress_chunk(&std::mem::take(&mut lines), compressor)?);
        }
        Ok(())
    })?;
    if !lines.is_empty() {
        rewritten.extend(compress_chunk(&lines, compressor)?);
    }
    Ok(is_intact(&scan).then_some(rewritten))
}

/// Each chunk keeps its place in the order, since a reader may have indexed the segment before it was sealed.
fn compress_segment(extent: &Extent, compressor: &mut Compressor) -> io::Result<Option<Vec<u8>>> {
    let mut entries = Vec::new();
    let mut chunks = Vec::new();
    let mut all_are_sound = true;
    let scan = ChunkReader::default().scan(extent, |_, content| {
        let (summary, is_sound) = ChunkSummary::of(content);
        all_are_sound &= is_sound;
        let position = chunks.len() as u64;
        entries.push(StoredEntry { position, content_bytes: content.len() as u32, summary });
        chunks.extend(compress_chunk(content, compressor)?);
        Ok(())
    })?;
    let index = postcard::to_stdvec(&entries).map_err(io::Error::other)?;
    let rewritten = [chunk::assemble(Encoding::Index, &index, index.len()), chunks].concat();
    Ok((all_are_sound && is_intact(&scan)).then_some(rewritten))
}

fn compress_chunk(content: &[u8], compressor: &mut Compressor) -> io::Result<Vec<u8>> {
    Ok(chunk::assemble(Encoding::Zstd, &compressor.compress(content)?, content.len()))
}

fn is_intact(scan: &Scan) -> bool {
    scan.damaged_chunks == 0 && !scan.has_torn_end
}
