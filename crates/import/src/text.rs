//! Opening a trace that is text, which may be gzipped.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The file's text in UTF-8. An error in reading it says how far the text had come.
pub fn open(path: &Path) -> io::Result<BufReader<impl Read + use<>>> {
    let mut file = BufReader::new(capture::open_regular(path)?);
    let bytes: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(bytes);
    Ok(BufReader::with_capacity(1 << 16, Counted { text, position: 0 }))
}

struct Counted<R> {
    text: R,
    position: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer).map_err(|cause| {
            io::Error::new(cause.kind(), format!("{cause}, after {} bytes of text", self.position))
        })?;
        self.position += length as u64;
        Ok(length)
    }
}
