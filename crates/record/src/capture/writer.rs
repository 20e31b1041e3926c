//! Writing one process's part of a capture, from inside that process.
//!
//! No file stays open between writes. A program may close descriptors that it did not open, and we
//! would then write into whichever of its files took the number.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::codec::{Encoder, MARKER_OVERHEAD_BYTES};
use super::room::{Allowance, check_disk, check_size_limit};
use super::{
    Error, FACTS_FILE, MARKERS_FILE, MarkerPage, RECORDS_FILE, REQUEST_FILE, Result, chunk,
    failed_to,
};
use crate::{Fact, Marker, MarkerEvent, Process, Record, Request};

const CHUNK_BYTES: usize = 1 << 20;
/// Pages grow from small to large, so that a thread with three markers costs little.
const FIRST_PAGE_BYTES: usize = 4 << 10;
const LARGEST_PAGE_BYTES: usize = 1 << 20;
/// Longer text is cut, so that a marker always fits a chunk.
const MAX_TEXT_BYTES: usize = 1 << 20;

pub fn read_request(run: &Path) -> Result<Request> {
    super::read_json(&run.join(REQUEST_FILE))
}

pub struct ProcessWriter {
    folder: PathBuf,
    appending: Mutex<()>,
    markers_end: Mutex<u64>,
    allowance: Option<Allowance>,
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
        let writer =
            Self { folder, appending: Mutex::new(()), markers_end: Mutex::new(0), allowance: None };
        writer.fact(&Fact::Process(process))?;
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

    fn take_allowance(&self, bytes: usize) -> Result<()> {
        let granted =
            self.allowance.as_ref().map_or(Ok(true), |allowance| allowance.take(bytes as u64));
        granted.map_err(failed_to("write to", &self.folder))?.then_some(()).ok_or(Error::MaxSize)
    }

    pub fn fact(&self, fact: &Fact) -> Result<()> {
        let mut line = serde_json::to_vec(fact).expect("facts hold only strings and numbers");
        line.push(b'\n');
        self.append(FACTS_FILE, &line)
    }

    pub fn records(&self, records: &[Record]) -> Result<()> {
        let (mut encoder, mut content) = (Encoder::default(), Vec::new());
        for record in records {
            encoder.record(record, &mut content);
            if content.len() >= CHUNK_BYTES {
                self.append(RECORDS_FILE, &content)?;
                content.clear();
                encoder = Encoder::default();
            }
        }
        if content.is_empty() { Ok(()) } else { self.append(RECORDS_FILE, &content) }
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

    /// As [`Self::marker`], for the payloads and counter samples that go in among markers.
    pub fn marker_data(&self, page: &mut Option<MarkerPage>, record: &Record) -> Result<()> {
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
        let path = self.folder.join(MARKERS_FILE);
        let mut end = self.markers_end.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = check_size_limit(*end + bytes as u64)
            .and_then(|()| {
                open_patiently(
                    OpenOptions::new().read(true).write(true).create(true).truncate(false),
                    &path,
                )
            })
            .and_then(|file| {
                check_disk(&file, bytes as u64).and_then(|()| MarkerPage::map(&file, *end, bytes))
            })
            .map_err(failed_to("extend", &path))?;
        *end += bytes as u64;
        Ok(page.insert(fresh))
    }

    /// Tells readers that a write failed and that nothing later was recorded.
    pub fn mark_stopped(&self, cause: &Error) {
        let name = if matches!(cause, Error::MaxSize) {
            super::LIMITED_FOLDER
        } else {
            super::STOPPED_FOLDER
        };
        let _ = fs::create_dir(self.folder.join(name));
    }

    fn append(&self, name: &str, content: &[u8]) -> Result<()> {
        let (path, chunk) = (self.folder.join(name), chunk::raw(content));
        // Facts are small, and the records before them are of no use without them.
        let is_bulk = name != FACTS_FILE;
        if is_bulk {
            self.take_allowance(chunk.len())?;
        }
        let _one_at_a_time = self.appending.lock().unwrap_or_else(PoisonError::into_inner);
        let write = || {
            let mut file = open_patiently(OpenOptions::new().append(true).create(true), &path)?;
            check_size_limit(file.metadata()?.len() + chunk.len() as u64)?;
            if is_bulk {
                check_disk(&file, chunk.len() as u64)?;
            }
            file.write_all(&chunk)
        };
        write().map_err(failed_to("write", &path))
    }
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
