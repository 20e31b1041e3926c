//! Reading one process's part of a capture, whether it is sealed, still growing or cut short.

use std::io;
use std::path::{Path, PathBuf};

use model::Metadata;

use crate::blobs;
use crate::chunk::{ChunkReader, Extent};
use crate::error::{Result, failed_to};
use crate::files::open_regular;
use crate::format1;
use crate::index::{Damage, Index, UnfinishedEnd};
use crate::manifest::{FORMAT_VERSION, FileSeal, ProcessSeal};
use crate::segments::{LIMITED_FOLDER, Log, METADATA_FILE, STOPPED_FOLDER, Segments};
use crate::wire;

#[derive(Clone)]
pub struct ProcessReader {
    pub(crate) folder: PathBuf,
    pub(crate) format_version: u32,
    pub(crate) seal: Option<ProcessSeal>,
    pub(crate) end: UnfinishedEnd,
    /// What is added to every time, to put it on another host's clock.
    pub shift: u64,
}

impl ProcessReader {
    /// The processes in the folder of a run that this release is recording.
    pub fn of_running(run: &Path) -> Result<Vec<Self>> {
        let entries = std::fs::read_dir(run).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.map_err(failed_to("read", run))?;
        let mut folders = Vec::from_iter(entries.iter().map(|entry| entry.path()));
        folders.retain(|path| path.is_dir());
        folders.sort();
        Ok(folders.into_iter().map(Self::unsealed).collect())
    }

    pub(crate) fn unsealed(folder: PathBuf) -> Self {
        Self {
            folder,
            format_version: FORMAT_VERSION,
            seal: None,
            end: UnfinishedEnd::Expected,
            shift: 0,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The name of the process's folder, under which the manifest keeps its seal.
    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// If the process is still running, read its [`Self::index`] first. The metadata then hold all that the
    /// indexed records refer to.
    pub fn metadata(&self, damage: &mut Damage) -> Result<Vec<Metadata>> {
        let path = match self.format_version {
            1 => self.folder.join(format1::METADATA_FILE),
            _ => self.folder.join(METADATA_FILE),
        };
        if let Some(seal) = self.file_seal(METADATA_FILE) {
            damage.altered_files += u64::from(FileSeal::of_file(&path).ok() != Some(seal));
        }
        let sealed = self.seal.as_ref();
        let has_folder = |name| self.folder.join(name).exists();
        let is_stopped = sealed.is_some_and(|seal| seal.stopped) || has_folder(STOPPED_FOLDER);
        let is_limited = sealed.is_some_and(|seal| seal.limited) || has_folder(LIMITED_FOLDER);
        damage.stopped_processes += u64::from(is_stopped);
        damage.limited_processes += u64::from(is_limited);

        let mut metadata = match self.read_metadata(&path, damage) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(failed_to("read", &path))?,
        };
        if self.format_version == 1 && format1::has_lost_records(&self.folder, &metadata) {
            damage.altered_files += 1;
        }
        for time in metadata.iter_mut().filter_map(Metadata::time_mut) {
            *time = time.saturating_add(self.shift);
        }
        Ok(metadata)
    }

    fn read_metadata(&self, path: &Path, damage: &mut Damage) -> io::Result<Vec<Metadata>> {
        let file = open_regular(path)?;
        let mut metadata = Vec::new();
        let scan = ChunkReader::default().scan(&Extent::whole(&file)?, |_, content| {
            let is_sound = wire::decode_metadata(content, &mut metadata);
            damage.chunks += u64::from(!is_sound);
            Ok(())
        })?;
        damage.chunks += self.end.damaged_chunks(&scan);
        Ok(metadata)
    }

    /// Lists the chunks of records and markers. This checks the sizes of sealed files, and [`Index::verify`]
    /// checks their contents.
    pub fn index(&self, damage: &mut Damage) -> Result<Index> {
        let mut index = Index::new(self.shift);
        for log in [Log::Markers, Log::Records] {
            match self.format_version {
                1 => format1::add_log(&mut index, &self.folder, log, self.end, damage)?,
                _ => self.add_segments(&mut index, log, damage)?,
            }
        }
        Ok(index)
    }

    fn add_segments(&self, index: &mut Index, log: Log, damage: &mut Damage) -> Result<()> {
        let segments = Segments::list(&self.folder, log)?;
        let sealed_names = self.seal.iter().flat_map(|seal| seal.files.keys());
        let last_sealed = sealed_names.filter_map(|name| log.segment_number(name)).max();
        damage.altered_files += segments.missing(last_sealed);
        index.deleted_segments += u64::from(segments.deleted);
        if let Some(tombstone) = segments.tombstone(&self.folder, log) {
            index.add_file(&tombstone, log, None, UnfinishedEnd::Damage, damage)?;
        }
        for &number in &segments.present {
            let name = log.segment_name(number);
            if self.seal.is_some() && self.file_seal(&name).is_none() {
                // The process did not write this file.
                damage.altered_files += 1;
                continue;
            }
            let is_newest = segments.present.last() == Some(&number);
            let end = if is_newest { self.end } else { UnfinishedEnd::Damage };
            let path = self.folder.join(&name);
            let exists = index.add_file(&path, log, self.file_seal(&name), end, damage)?;
            damage.altered_files += u64::from(!exists && !log.is_deleted(&self.folder, number));
        }
        Ok(())
    }

    /// The blob that was stored for this process under a name. One that has since been changed or removed counts
    /// as damage.
    pub fn blob(&self, name: &str, damage: &mut Damage) -> Option<Vec<u8>> {
        let id = self.seal.as_ref()?.blobs.get(name)?;
        let capture = self.folder.parent()?.parent()?;
        let content = blobs::load(capture, id);
        damage.altered_files += u64::from(content.is_none());
        content
    }

    pub fn is_sealed(&self) -> bool {
        self.seal.is_some()
    }

    fn file_seal(&self, name: &str) -> Option<FileSeal> {
        self.seal.as_ref()?.files.get(name).copied()
    }
}
