//! Reading a run while it is being written. Damage is left for the full reader to count.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::chunk::{COMMIT_OFFSET, Chunk, Chunks};
use super::codec::Decoder;
use super::{FACTS_FILE, MARKERS_FILE, RECORDS_FILE, Result, failed_to, processes_of_run};
use crate::{Fact, Record};

#[allow(clippy::large_enum_variant, reason = "few are held at once")]
pub enum News {
    Fact(Fact),
    /// By start time.
    Records(Vec<Record>),
}

pub struct Follower {
    run: PathBuf,
    processes: BTreeMap<PathBuf, Progress>,
}

#[derive(Default)]
struct Progress {
    number: usize,
    facts: u64,
    records: u64,
    markers: u64,
    /// Any of them may still grow.
    pages: Vec<Page>,
}

struct Page {
    position: u64,
    committed: usize,
    records: usize,
}

impl Follower {
    pub fn new(run: &Path) -> Self {
        Self { run: run.to_owned(), processes: BTreeMap::new() }
    }

    /// Visits what is new, with a number for its process. A fact comes before the records that refer
    /// to it.
    pub fn poll(&mut self, mut visit: impl FnMut(usize, News)) -> Result<()> {
        for reader in processes_of_run(&self.run)? {
            let number = self.processes.len();
            let progress = (self.processes.entry(reader.folder.clone()))
                .or_insert_with(|| Progress { number, ..Progress::default() });
            let number = progress.number;
            (progress.advance(&reader.folder, |news| visit(number, news)))
                .map_err(failed_to("follow", &reader.folder))?;
        }
        Ok(())
    }
}

impl Progress {
    fn advance(&mut self, folder: &Path, mut visit: impl FnMut(News)) -> io::Result<()> {
        let open = |name| File::open(folder.join(name)).ok();
        // Measured before the facts are read, which then hold all that these records refer to.
        let records = open(RECORDS_FILE).and_then(|file| Some((file.metadata().ok()?.len(), file)));
        if let Some(file) = open(FACTS_FILE) {
            self.facts = read_from(&file, self.facts, u64::MAX, |_, content| {
                let facts = serde_json::Deserializer::from_slice(content).into_iter();
                facts.flatten().for_each(|fact| visit(News::Fact(fact)));
            })?;
        }
        let mut send = |content: &[u8], seen: usize| {
            let mut records: Vec<_> = Decoder::new(content)
                .flatten()
                .filter_map(|frame| frame.record())
                .skip(seen)
                .collect();
            records.sort_by_key(|record| record.span.start);
            let new = records.len();
            visit(News::Records(records));
            new
        };
        if let Some(file) = open(MARKERS_FILE) {
            for page in &mut self.pages {
                let mut committed = [0; 4];
                file.read_exact_at(&mut committed, page.position + COMMIT_OFFSET as u64)?;
                if u32::from_le_bytes(committed) as usize != page.committed
                    && let Chunk::Sound { content, .. } =
                        chunks(&file, page.position, u64::MAX)?.read()?
                {
                    page.records += send(content, page.records);
                    page.committed = content.len();
                }
            }
            self.markers = read_from(&file, self.markers, u64::MAX, |page, content| {
                let (committed, records) = (content.len(), send(content, 0));
                self.pages.extend(page.map(|position| Page { position, committed, records }));
            })?;
        }
        if let Some((length, file)) = records {
            self.records =
                read_from(&file, self.records, length, |_, content| _ = send(content, 0))?;
        }
        Ok(())
    }
}

fn chunks(mut file: &File, start: u64, end: u64) -> io::Result<Chunks<impl Read>> {
    file.seek(SeekFrom::Start(start))?;
    Ok(Chunks::new(BufReader::new(file.take(end.saturating_sub(start)))))
}

/// Visits whole chunks, a page with its position. Returns where to go on from.
fn read_from(
    file: &File,
    start: u64,
    end: u64,
    mut visit: impl FnMut(Option<u64>, &[u8]),
) -> io::Result<u64> {
    // With no end, a busy writer could keep the reader here for ever.
    let mut chunks = chunks(file, start, end.min(file.metadata()?.len()))?;
    loop {
        let position = start + chunks.position;
        match chunks.read()? {
            Chunk::Sound { content, is_page } => visit(is_page.then_some(position), content),
            Chunk::Damaged => {}
            _ => return Ok(position),
        }
    }
}
