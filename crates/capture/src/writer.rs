//! Writing one process's part of a capture, from inside that process.
//!
//! No file stays open between writes. A program may close descriptors that it did not open, and we
//! would then write into whichever of its files took the number.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use model::{Marker, MarkerEvent, Metadata, Process, Record, Request};

use crate::chunk::{self, Encoding};
use crate::error::{Error, Result, failed_to};
use crate::json::read_json;
use crate::page::MarkerPage;
use crate::room::{Allowance, check_disk, check_size_limit};
use crate::segments::{LIMITED_FOLDER, Log, METADATA_FILE, STOPPED_FOLDER};
use crate::wire::{self, Encoder, MARKER_OVERHEAD_BYTES};

pub(crate) const REQUEST_FILE: &str = "request.json";
const CHUNK_BYTES: usize = 1 << 20;
/// A new segment begins once this much has been written to the last one.
const SEGMENT_BYTES: u64 = 16 << 20;
/// A smaller chunk fills its segment as if it had this size, which keeps the segment's index small.
const LEAST_CHUNK_SHARE: u64 = 256;
/// Pages grow from small to large, so that a thread with three markers costs little.
const FIRST_PAGE_BYTES: usize = 4 << 10;
const LARGEST_PAGE_BYTES: usize = 1 << 20;
/// Longer text is cut, so that a marker always fits a chunk.
const MAX_TEXT_BYTES: usize = 1 << 20;

pub fn read_request(run: &Path) -> Result<Request> {
    read_json(&run.join(REQUEST_FILE))
}

pub struct ProcessWriter {
    folder: PathBuf,
    /// Held while metadata are appended, so that lines do not mix.
    metadata_lock: Mutex<()>,
    records: Mutex<NewestSegment>,
    markers: Mutex<NewestSegment>,
    segment_bytes: u64,
    allowance: Option<Allowance>,
}

#[derive(Default)]
struct NewestSegment {
    number: u32,
    filled_bytes: u64,
}

impl NewestSegment {
    /// Moves on to the next segment if this one has reached `segment_bytes`.
    fn make_room(&mut self, segment_bytes: u64) {
        if self.filled_bytes >= segment_bytes {
            *self = Self { number: self.number + 1, filled_bytes: 0 };
        }
    }
}

impl ProcessWriter {
    pub fn create(run: &Path, process: Process) -> Result<Self> {
        let host = process.host.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        // An `exec` keeps the pid and the start time, so the first free number tells images apart.
        let mut exec_generation = 0;
        let folder = loop {
            let folder = run
                .join(format!("{host}-{}-{}-{exec_generation}", process.pid, process.start_ticks));
            match fs::create_dir(&folder) {
                Ok(()) => break folder,
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => exec_generation += 1,
                Err(error) => return Err(failed_to("create", &folder)(error)),
            }
        };
        let writer = Self {
            folder,
            metadata_lock: Mutex::default(),
            records: Mutex::default(),
            markers: Mutex::default(),
            segment_bytes: SEGMENT_BYTES,
            allowance: None,
        };
        writer.metadata(&Metadata::Process(process))?;
        Ok(writer)
    }

    /// Limits the records and markers of all the run's processes together.
    pub fn within(self, max_bytes: Option<u64>) -> Self {
        Self {
            allowance: max_bytes
                .map(|max| Allowance::new(self.folder.with_file_name("ledger"), max)),
            ..self
        }
    }

    /// Sets the size at which a new segment begins. Smaller segments can be deleted in finer steps.
    pub fn with_segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn take_allowance(&self, bytes: usize) -> Result<()> {
        let granted =
            self.allowance.as_ref().map_or(Ok(true), |allowance| allowance.take(bytes as u64));
        granted.map_err(failed_to("write to", &self.folder))?.then_some(()).ok_or(Error::MaxSize)
    }

    /// Metadata are exempt from the limits on size. They are small, and the records before them are of no use
    /// without them.
    pub fn metadata(&self, metadata: &Metadata) -> Result<()> {
        let line = wire::encode_metadata(metadata);
        let chunk = chunk::assemble(Encoding::Raw, &line, line.len());
        let path = self.folder.join(METADATA_FILE);
        let _one_at_a_time = self.metadata_lock.lock().unwrap_or_else(PoisonError::into_inner);
        let write = || open_to_append(&path, chunk.len())?.write_all(&chunk);
        write().map_err(failed_to("write", &path))
    }

    pub fn records(&self, records: &[Record]) -> Result<()> {
        let mut encoder = Encoder::default();
        let mut content = Vec::new();
        for record in records {
            encoder.record(record, &mut content);
            if content.len() >= CHUNK_BYTES {
                self.append_records(&content)?;
                content.clear();
                encoder = Encoder::default();
            }
        }
        if content.is_empty() { Ok(()) } else { self.append_records(&content) }
    }

    /// Writes a marker to the calling thread's `page`, which is replaced when it is full.
    #[inline]
    pub fn marker(&self, page: &mut Option<MarkerPage>, event: &MarkerEvent) -> Result<()> {
        if page.as_mut().is_some_and(|page| page.append(event)) {
            Ok(())
        } else {
            self.turn_page(page, event)
        }
    }

    /// As [`Self::marker`], for the other records that go in among markers: payloads, counter samples and
    /// complete ranges.
    pub fn marker_record(&self, page: &mut Option<MarkerPage>, record: &Record) -> Result<()> {
        if !page.as_mut().is_some_and(|page| page.append_record(record)) {
            let mut first_on_a_page = Vec::new();
            Encoder::default().record(record, &mut first_on_a_page);
            self.new_page(page, first_on_a_page.len())?.append_record(record);
        }
        Ok(())
    }

    #[cold]
    fn turn_page(&self, page: &mut Option<MarkerPage>, event: &MarkerEvent) -> Result<()> {
        fn cut(text: &str) -> &str {
            &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
        }
        let marker = Marker {
            domain: cut(event.marker.domain),
            text: cut(event.marker.text),
            ..event.marker
        };
        let room = marker.domain.len() + marker.text.len() + MARKER_OVERHEAD_BYTES;
        self.new_page(page, room)?.append(&MarkerEvent { marker, ..*event });
        Ok(())
    }

    /// Replaces `page` with an empty one that holds at least `room` bytes.
    fn new_page<'a>(
        &self,
        page: &'a mut Option<MarkerPage>,
        room: usize,
    ) -> Result<&'a mut MarkerPage> {
        let needed = room + chunk::HEADER_BYTES;
        let grown =
            page.take().map_or(FIRST_PAGE_BYTES, |full| (full.bytes() * 2).min(LARGEST_PAGE_BYTES));
        let bytes = grown.max(needed.next_multiple_of(FIRST_PAGE_BYTES));

        self.take_allowance(bytes)?;
        let mut segment = self.markers.lock().unwrap_or_else(PoisonError::into_inner);
        segment.make_room(self.segment_bytes);
        let path = Log::Markers.segment_path(&self.folder, segment.number);
        let map = || {
            check_size_limit(segment.filled_bytes + bytes as u64)?;
            let mut options = OpenOptions::new();
            let file = open_patiently(options.read(true).write(true).create(true), &path)?;
            check_disk(&file, bytes as u64)?;
            MarkerPage::map(&file, segment.filled_bytes, bytes)
        };
        let fresh = map().map_err(failed_to("extend", &path))?;
        segment.filled_bytes += bytes as u64;
        Ok(page.insert(fresh))
    }

    /// Tells readers that a write failed and that nothing later was recorded.
    pub fn mark_stopped(&self, cause: &Error) {
        let name = if matches!(cause, Error::MaxSize) { LIMITED_FOLDER } else { STOPPED_FOLDER };
        let _ = fs::create_dir(self.folder.join(name));
    }

    fn append_records(&self, content: &[u8]) -> Result<()> {
        let chunk = chunk::assemble(Encoding::Raw, content, content.len());
        self.take_allowance(chunk.len())?;
        let mut segment = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        segment.make_room(self.segment_bytes);
        segment.filled_bytes += LEAST_CHUNK_SHARE.max(chunk.len() as u64);
        let path = Log::Records.segment_path(&self.folder, segment.number);
        let write = || {
            let mut file = open_to_append(&path, chunk.len())?;
            check_disk(&file, chunk.len() as u64)?;
            file.write_all(&chunk)
        };
        write().map_err(failed_to("write", &path))
    }
}

/// Fails if `bytes` more would take the file past the process's limit on file size.
fn open_to_append(path: &Path, bytes: usize) -> io::Result<fs::File> {
    let file = open_patiently(OpenOptions::new().append(true).create(true), path)?;
    check_size_limit(file.metadata()?.len() + bytes as u64)?;
    Ok(file)
}

/// The file that exists once a problem has been shown to the user, so that it is shown only once.
pub fn announcement_path(run: &Path, message: &str) -> PathBuf {
    run.join(format!("announced-{:08x}", crc32fast::hash(message.as_bytes())))
}

/// Once this exists, each process that traces a GPU writes all that it has, and stops tracing. Only
/// those who can write to the capture can ask.
pub fn finish_request_path(run: &Path) -> PathBuf {
    run.join("finish")
}

/// A program may use up its descriptors for a moment, which is no reason to stop recording.
fn open_patiently(options: &OpenOptions, path: &Path) -> io::Result<fs::File> {
    const TRIES: u32 = 100;
    for _ in 1..TRIES {
        match options.open(path) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            opened => return opened,
        }
    }
    options.open(path)
}
