//! Writing one process's part of a capture, from inside that process.
//!
//! Every file that the process needs is opened at the start. See [`crate::kept_file`] for why.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use host::lock;
use model::{Marker, MarkerEvent, Metadata, Process, Record, Request};

use crate::chunk::{self, Encoding};
use crate::error::{Error, Result, failed_to};
use crate::json::read_json;
use crate::kept_file::{Access, KeptFile, retry_open};
use crate::page::MarkerPage;
use crate::room::{Allowance, LEDGER_FILE, check_disk, check_size_limit};
use crate::segments::{LIMITED_FOLDER, Log, METADATA_FILE, STOPPED_FOLDER};
use crate::switch::SWITCH_FILE;
use crate::wire::{self, Encoder, MARKER_OVERHEAD_BYTES};

pub(crate) const REQUEST_FILE: &str = "request.json";
const FINISH_FILE: &str = "finish";
const ANNOUNCEMENT_PREFIX: &str = "announced-";
/// A new segment begins once this much has been written to the last one.
const SEGMENT_BYTES: u64 = 16 << 20;
const RING_SEGMENT_BYTES: u64 = 1 << 20;
/// In a ring, a thread leaves its page after this long. Otherwise it could go on writing to a deleted segment.
pub(crate) const PAGE_LIFETIME_NS: u64 = 1_000_000_000;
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
    metadata: Mutex<KeptFile>,
    records: Mutex<NewestSegment>,
    markers: Mutex<NewestSegment>,
    segment_bytes: u64,
    allowance: Option<Mutex<Allowance>>,
    is_ring: bool,
}

struct NewestSegment {
    log: Log,
    number: u32,
    file: KeptFile,
    filled_bytes: u64,
}

impl NewestSegment {
    fn open(folder: &Path, log: Log, number: u32) -> io::Result<Self> {
        let access = if log == Log::Markers { Access::Map } else { Access::Append };
        let file = KeptFile::open(folder, log.segment_label(number), access)?;
        Ok(Self { log, number, file, filled_bytes: 0 })
    }

    /// Moves on to the next segment if this one has reached `segment_bytes`. A process that can no longer make files
    /// stays with the one that it has.
    fn make_room(&mut self, folder: &Path, segment_bytes: u64) {
        if self.filled_bytes >= segment_bytes
            && let Ok(next) = Self::open(folder, self.log, self.number + 1)
        {
            *self = next;
        }
    }

    /// Has `grow` add `bytes` to the file, if there is room for them.
    fn grow<T>(
        &mut self,
        folder: &Path,
        bytes: usize,
        grow: impl FnOnce(&File) -> io::Result<T>,
    ) -> Result<T> {
        let grown =
            self.file.get(folder, self.log.segment_label(self.number)).and_then(|(file, size)| {
                check_size_limit(size + bytes as u64)?;
                check_disk(file, bytes as u64)?;
                grow(file)
            });
        grown
            .map_err(|cause| failed_to("write", &self.log.segment_path(folder, self.number))(cause))
    }
}

/// What goes on a thread's marker page: a marker, or a record such as a payload, a counter sample or a complete range.
pub trait PageItem {
    /// Returns false if it does not fit. The page must not be used after that.
    fn append_to(&self, page: &mut MarkerPage) -> bool;

    /// Replaces `page` with one that holds the item.
    fn append_to_new_page(
        &self,
        writer: &ProcessWriter,
        page: &mut Option<MarkerPage>,
    ) -> Result<()>;
}

impl PageItem for MarkerEvent<'_> {
    #[inline]
    fn append_to(&self, page: &mut MarkerPage) -> bool {
        page.append(self)
    }

    fn append_to_new_page(
        &self,
        writer: &ProcessWriter,
        page: &mut Option<MarkerPage>,
    ) -> Result<()> {
        fn cut(text: &str) -> &str {
            &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
        }
        let marker =
            Marker { domain: cut(self.marker.domain), text: cut(self.marker.text), ..self.marker };
        let room = marker.domain.len() + marker.text.len() + MARKER_OVERHEAD_BYTES;
        writer.new_page(page, room)?.append(&MarkerEvent { marker, ..*self });
        Ok(())
    }
}

impl PageItem for Record {
    fn append_to(&self, page: &mut MarkerPage) -> bool {
        page.append_record(self)
    }

    fn append_to_new_page(
        &self,
        writer: &ProcessWriter,
        page: &mut Option<MarkerPage>,
    ) -> Result<()> {
        let mut first_on_a_page = Vec::new();
        Encoder::default().record(self, &mut first_on_a_page);
        writer.new_page(page, first_on_a_page.len())?.append_record(self);
        Ok(())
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
        let open = || {
            Ok(Self {
                metadata: Mutex::new(KeptFile::open(&folder, METADATA_FILE, Access::Append)?),
                records: Mutex::new(NewestSegment::open(&folder, Log::Records, 0)?),
                markers: Mutex::new(NewestSegment::open(&folder, Log::Markers, 0)?),
                folder: folder.clone(),
                segment_bytes: SEGMENT_BYTES,
                allowance: None,
                is_ring: false,
            })
        };
        let writer = retry_open(open).map_err(failed_to("write to", &folder));
        let described =
            writer.and_then(|writer| writer.metadata(&Metadata::Process(process)).map(|()| writer));
        // A folder that does not say whose it is would pass for a damaged one.
        described
            .inspect_err(|_| drop(fs::remove_dir_all(&folder).or_else(|_| fs::remove_dir(&folder))))
    }

    /// Limits the records and markers of all the run's processes together.
    pub fn within(self, max_bytes: Option<u64>) -> Result<Self> {
        let run = self.folder.parent().unwrap_or(&self.folder);
        let allowance = max_bytes.map(|max| Allowance::new(run, max)).transpose();
        Ok(Self {
            allowance: allowance.map_err(failed_to("write to", run))?.map(Mutex::new),
            ..self
        })
    }

    /// Sets the size at which a new segment begins. Smaller segments can be deleted in finer steps.
    pub fn with_segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    /// Makes the files fit for a launcher that deletes their oldest segments while the process runs.
    pub fn for_ring(self) -> Self {
        Self { is_ring: true, ..self.with_segment_bytes(RING_SEGMENT_BYTES) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn take_allowance(&self, bytes: usize) -> Result<()> {
        let granted = self
            .allowance
            .as_ref()
            .map_or(Ok(true), |allowance| lock(allowance).take(bytes as u64));
        granted.map_err(failed_to("write to", &self.folder))?.then_some(()).ok_or(Error::MaxSize)
    }

    /// Metadata are exempt from the limits on size. They are small, and the records before them are of no use
    /// without them.
    pub fn metadata(&self, metadata: &Metadata) -> Result<()> {
        let line = wire::encode_metadata(metadata);
        let chunk = chunk::assemble(Encoding::Raw, &line, line.len());
        let mut kept = lock(&self.metadata);
        let written = kept.get(&self.folder, METADATA_FILE).and_then(|(mut file, size)| {
            check_size_limit(size + chunk.len() as u64)?;
            file.write_all(&chunk)
        });
        written.map_err(failed_to("write", &self.folder.join(METADATA_FILE)))
    }

    pub fn records(&self, records: &[Record]) -> Result<()> {
        wire::encode_in_chunks(records)
            .try_for_each(|content| self.append_chunk(Log::Records, &content))
    }

    /// Appends whole markers or ranges, from outside the program. A writer that calls this must not also use pages.
    pub fn markers(&self, markers: &[Record]) -> Result<()> {
        wire::encode_in_chunks(markers)
            .try_for_each(|content| self.append_chunk(Log::Markers, &content))
    }

    /// Replaces `page` with an empty one that holds at least `room` bytes.
    fn new_page<'a>(
        &self,
        page: &'a mut Option<MarkerPage>,
        room: usize,
    ) -> Result<&'a mut MarkerPage> {
        let needed = room + chunk::HEADER_BYTES;
        let last_used = page.take().map_or(0, |last| last.used_bytes());
        let grown = (2 * last_used).next_power_of_two().clamp(FIRST_PAGE_BYTES, LARGEST_PAGE_BYTES);
        let bytes = grown.max(needed.next_multiple_of(FIRST_PAGE_BYTES));

        self.take_allowance(bytes)?;
        let mut segment = lock(&self.markers);
        segment.make_room(&self.folder, self.segment_bytes);
        let offset = segment.filled_bytes;
        let expires_at = if self.is_ring { host::now() + PAGE_LIFETIME_NS } else { u64::MAX };
        let map = |file: &File| MarkerPage::map(file, offset, bytes, expires_at);
        let fresh = segment.grow(&self.folder, bytes, map)?;
        segment.filled_bytes += bytes as u64;
        Ok(page.insert(fresh))
    }

    /// Tells readers that a write failed and that nothing later was recorded.
    pub fn mark_stopped(&self, cause: &Error) -> io::Result<()> {
        let name = if matches!(cause, Error::MaxSize) { LIMITED_FOLDER } else { STOPPED_FOLDER };
        fs::create_dir(self.folder.join(name))
    }

    pub(crate) fn append_chunk(&self, log: Log, content: &[u8]) -> Result<()> {
        let chunk = chunk::assemble(Encoding::Raw, content, content.len());
        self.take_allowance(chunk.len())?;
        let mut segment = lock(if log == Log::Records { &self.records } else { &self.markers });
        segment.make_room(&self.folder, self.segment_bytes);
        segment.filled_bytes += LEAST_CHUNK_SHARE.max(chunk.len() as u64);
        segment.grow(&self.folder, chunk.len(), |mut file| file.write_all(&chunk))
    }
}

/// The file that exists once a problem has been shown to the user, so that it is shown only once.
pub fn announcement_path(run: &Path, message: &str) -> PathBuf {
    run.join(format!("{ANNOUNCEMENT_PREFIX}{:08x}", crc32fast::hash(message.as_bytes())))
}

/// Once this file exists, each process that traces a GPU writes all that it has, and stops tracing. Only
/// those who can write to the capture can ask.
pub fn finish_request_path(run: &Path) -> PathBuf {
    run.join(FINISH_FILE)
}

/// Whether a file in a run's folder is one that gputrace puts there.
pub(crate) fn is_run_file(name: &str) -> bool {
    [REQUEST_FILE, FINISH_FILE, LEDGER_FILE, SWITCH_FILE].contains(&name)
        || name.starts_with(ANNOUNCEMENT_PREFIX)
}
