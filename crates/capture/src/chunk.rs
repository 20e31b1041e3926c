//! The unit of every capture file: a 16-byte header, and a payload that can be read alone.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

pub const HEADER_BYTES: usize = 16;
/// Where a page's header holds the number of bytes committed.
pub const COMMIT_OFFSET: usize = 8;
/// No writer makes a larger payload, so a damaged length cannot make the reader allocate more.
const MAX_PAYLOAD_BYTES: usize = 16 << 20;
const MAGIC: [u8; 3] = *b"GTC";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Encoding {
    Raw = b'r',
    Zstd = b'z',
    /// A mapping that a thread appends to. It has a commit word in place of a checksum.
    Page = b'p',
    /// The list of a sealed segment's chunks, which holds no records itself.
    Index = b'x',
}

impl Encoding {
    const ALL: [Self; 4] = [Self::Raw, Self::Zstd, Self::Page, Self::Index];
}

pub fn header(
    encoding: Encoding,
    stored_bytes: usize,
    content_bytes: usize,
    checksum: u32,
) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..3].copy_from_slice(&MAGIC);
    header[3] = encoding as u8;
    header[4..8].copy_from_slice(&(stored_bytes as u32).to_le_bytes());
    header[COMMIT_OFFSET..12].copy_from_slice(&(content_bytes as u32).to_le_bytes());
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    header
}

struct Header {
    /// `None` for an encoding that this release does not know.
    encoding: Option<Encoding>,
    stored_bytes: usize,
    content_bytes: usize,
    checksum: u32,
}

impl Header {
    /// `None` if the bytes are too few, or are no header.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let [[magic @ .., encoding], stored_bytes, content_bytes, checksum] =
            bytes.as_chunks::<4>().0
        else {
            return None;
        };
        let header = Self {
            encoding: Encoding::ALL.into_iter().find(|&known| known as u8 == *encoding),
            stored_bytes: u32::from_le_bytes(*stored_bytes) as usize,
            content_bytes: u32::from_le_bytes(*content_bytes) as usize,
            checksum: u32::from_le_bytes(*checksum),
        };
        let is_plausible = header.stored_bytes.max(header.content_bytes) <= MAX_PAYLOAD_BYTES;
        (*magic == MAGIC && is_plausible).then_some(header)
    }
}

/// A whole chunk, from its payload as it is stored.
pub fn assemble(encoding: Encoding, stored: &[u8], content_bytes: usize) -> Vec<u8> {
    [&header(encoding, stored.len(), content_bytes, crc32fast::hash(stored)), stored].concat()
}

/// What a file holds at one position. `next` is the position of the chunk that follows.
pub enum Chunk<'a> {
    Sound {
        content: &'a [u8],
        encoding: Encoding,
        next: u64,
    },
    Damaged {
        next: u64,
    },
    /// The file ends inside the chunk, because it is being written or its writer was killed.
    Torn,
    /// Space that was reserved for a page, which has no header yet.
    Blank,
    /// There is no header here, or the file was cut, so nothing after it can be found.
    Garbage,
    End,
}

/// A file, and how much of it to read. A file that is being written may have grown past that.
pub struct Extent<'a> {
    pub file: &'a File,
    pub bytes: u64,
}

impl<'a> Extent<'a> {
    /// All that the file holds now.
    pub fn whole(file: &'a File) -> io::Result<Self> {
        Ok(Self { file, bytes: file.metadata()?.len() })
    }

    /// Fills `buffer` with up to `wanted` bytes from `position`.
    pub fn read_up_to(&self, position: u64, wanted: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        let available = self.bytes.saturating_sub(position);
        buffer.resize(available.min(wanted as u64) as usize, 0);
        self.file.read_exact_at(buffer, position)
    }

    /// Cuts the extent between chunks into parts of at least `part_bytes`, which can be scanned apart. A header that
    /// cannot be parsed, and all that follows it, lies in the last part.
    pub fn parts(&self, part_bytes: u64) -> io::Result<Vec<Range<u64>>> {
        let mut parts = Vec::new();
        let mut start = 0;
        let mut position = 0;
        let mut header = Vec::new();
        while start + part_bytes < self.bytes {
            self.read_up_to(position, HEADER_BYTES, &mut header)?;
            let Some(sound) = Header::parse(&header) else { break };
            if position - start >= part_bytes {
                parts.push(start..position);
                start = position;
            }
            position += (HEADER_BYTES + sound.stored_bytes) as u64;
        }
        parts.push(start..self.bytes);
        Ok(parts)
    }

    /// Calls `visit` with each block of the file from `position` on.
    pub fn blocks(&self, position: u64, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        const BLOCK_BYTES: usize = 256 << 10;
        let mut block = Vec::new();
        for start in (position..self.bytes).step_by(BLOCK_BYTES) {
            self.read_up_to(start, BLOCK_BYTES, &mut block)?;
            visit(&block);
        }
        Ok(())
    }
}

/// How a pass over all of a file's chunks ended.
#[derive(Default)]
pub struct Scan {
    pub damaged_chunks: u64,
    /// The file ends in an unfinished chunk, which is damage only if its writer has ended.
    pub has_torn_end: bool,
}

/// Reads chunks, reusing its buffers from one to the next.
#[derive(Default)]
pub struct ChunkReader {
    header: Vec<u8>,
    stored: Vec<u8>,
    decompressed: Vec<u8>,
    decompressor: Option<zstd::bulk::Decompressor<'static>>,
}

impl ChunkReader {
    pub fn read(&mut self, extent: &Extent, position: u64) -> io::Result<Chunk<'_>> {
        extent.read_up_to(position, HEADER_BYTES, &mut self.header)?;
        let header = &self.header[..];
        if header.is_empty() {
            return Ok(Chunk::End);
        } else if header.iter().all(|&byte| byte == 0) {
            return Ok(Chunk::Blank);
        }
        let Some(Header { encoding, stored_bytes, content_bytes, checksum }) =
            Header::parse(header)
        else {
            return Ok(if header.len() < HEADER_BYTES { Chunk::Torn } else { Chunk::Garbage });
        };
        let is_page = encoding == Some(Encoding::Page);
        let used_bytes = if is_page { content_bytes.min(stored_bytes) } else { stored_bytes };
        extent.read_up_to(position + HEADER_BYTES as u64, used_bytes, &mut self.stored)?;
        if self.stored.len() < used_bytes {
            // A page has all of its space before its first marker, so only a later cut leaves it short.
            return Ok(if is_page { Chunk::Garbage } else { Chunk::Torn });
        }

        let next = position + (HEADER_BYTES + stored_bytes) as u64;
        let is_intact = match is_page {
            true => content_bytes <= stored_bytes,
            false => crc32fast::hash(&self.stored) == checksum,
        };
        let content = match encoding {
            _ if !is_intact => None,
            Some(Encoding::Zstd) => self.decompress(content_bytes)?,
            _ => Some(&self.stored[..]),
        };
        Ok(match content.zip(encoding) {
            Some((content, encoding)) => Chunk::Sound { content, encoding, next },
            None => Chunk::Damaged { next },
        })
    }

    /// `None` if the stored bytes are not what zstd makes of `content_bytes` bytes.
    fn decompress(&mut self, content_bytes: usize) -> io::Result<Option<&[u8]>> {
        let decompressor = match &mut self.decompressor {
            Some(decompressor) => decompressor,
            empty => empty.insert(zstd::bulk::Decompressor::new()?),
        };
        self.decompressed.clear();
        self.decompressed.reserve(content_bytes);
        let written = decompressor.decompress_to_buffer(&self.stored, &mut self.decompressed);
        Ok(written.is_ok_and(|bytes| bytes <= content_bytes).then_some(&self.decompressed))
    }

    /// Visits the whole chunks from `position` on, in a file that is still growing. Returns where to go on from
    /// next time. Damage is passed over.
    pub fn read_from(
        &mut self,
        extent: &Extent,
        mut position: u64,
        mut visit: impl FnMut(u64, Encoding, &[u8]),
    ) -> io::Result<u64> {
        loop {
            position = match self.read(extent, position)? {
                Chunk::Sound { content, encoding, next } => {
                    visit(position, encoding, content);
                    next
                }
                Chunk::Damaged { next } => next,
                _ => return Ok(position),
            };
        }
    }

    /// Calls `visit` with the position and the content of each sound chunk of records or metadata.
    pub fn scan(
        &mut self,
        extent: &Extent,
        visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<Scan> {
        self.scan_from(0, extent, visit)
    }

    /// As [`Self::scan`], from the chunk at `position` on.
    pub fn scan_from(
        &mut self,
        mut position: u64,
        extent: &Extent,
        mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
    ) -> io::Result<Scan> {
        let mut scan = Scan::default();
        loop {
            match self.read(extent, position)? {
                Chunk::Sound { encoding: Encoding::Index, next, .. } => position = next,
                Chunk::Sound { content, next, .. } => {
                    visit(position, content)?;
                    position = next;
                }
                Chunk::Damaged { next } => {
                    scan.damaged_chunks += 1;
                    position = next;
                }
                Chunk::Garbage => {
                    return Ok(Scan { damaged_chunks: scan.damaged_chunks + 1, ..scan });
                }
                Chunk::Torn => return Ok(Scan { has_torn_end: true, ..scan }),
                Chunk::Blank => {
                    // Zeros to the end are a page that its writer never got to use. Data after them are lost.
                    let mut has_data = false;
                    extent.blocks(position, |block| {
                        has_data |= block.iter().any(|&byte| byte != 0)
                    })?;
                    return Ok(Scan { has_torn_end: has_data, ..scan });
                }
                Chunk::End => return Ok(scan),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// The contents of a file's sound chunks, its damaged chunks, and whether its end is torn.
    fn scan(bytes: &[u8]) -> (Vec<String>, u64, bool) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        let mut contents = Vec::new();
        let visit = |_, content: &[u8]| {
            contents.push(String::from_utf8_lossy(content).into_owned());
            Ok(())
        };
        let scan = ChunkReader::default().scan(&Extent::whole(&file).unwrap(), visit).unwrap();
        (contents, scan.damaged_chunks, scan.has_torn_end)
    }

    #[test]
    fn a_damaged_chunk_costs_only_itself() {
        let compressed = assemble(Encoding::Zstd, &zstd::bulk::compress(b"two", 1).unwrap(), 3);
        let mut bytes = [assemble(Encoding::Raw, b"one", 3), compressed].concat();
        assert_eq!(scan(&bytes), (vec!["one".into(), "two".into()], 0, false));
        assert_eq!(scan(&bytes[..bytes.len() - 1]), (vec!["one".into()], 0, true));
        bytes[HEADER_BYTES] ^= 1;
        assert_eq!(scan(&bytes), (vec!["two".into()], 1, false));
    }

    #[test]
    fn parts_end_between_chunks_and_the_last_takes_what_is_torn() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&assemble(Encoding::Raw, b"four", 4).repeat(6)[..110]).unwrap();
        let extent = Extent::whole(&file).unwrap();
        assert_eq!(extent.parts(30).unwrap(), [0..40, 40..80, 80..110]);
        assert_eq!(extent.parts(90).unwrap().len(), 1);
    }

    #[test]
    fn a_page_is_read_up_to_its_commit_word_and_unused_space_is_no_damage() {
        let bytes = [&header(Encoding::Page, 8, 3, 0)[..], b"onetwo..", &[0; 40]].concat();
        assert_eq!(scan(&bytes), (vec!["one".into()], 0, false));
        assert_eq!(scan(&bytes[..HEADER_BYTES + 2]), (vec![], 1, false));
    }
}
