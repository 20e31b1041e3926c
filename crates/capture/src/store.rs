//! A capture's folder: creating it, opening it, and finding its runs and processes.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::blobs;
use crate::error::{Error, Result, failed_to};
use crate::format1;
use crate::index::{Damage, UnfinishedEnd};
use crate::json::{UnknownValue, damaged, parse_leniently, read_json, write_json};
use crate::manifest::{FORMAT_VERSION, FileSeal, Host, Manifest, Run};
use crate::modules::MODULES_FOLDER;
use crate::reader::ProcessReader;
use crate::segments::{LIMITED_FOLDER, Log, METADATA_FILE, STOPPED_FOLDER};
use crate::writer::{REQUEST_FILE, is_run_file};

const MANIFEST_FILE: &str = "manifest.json";
const SUPERSEDED_FILE: &str = "superseded";
/// Through this folder, other commands talk to the launcher of a controlled run.
pub const CONTROL_FOLDER: &str = "control";
/// The file that lists the outputs in a folder which has no capture beside them.
pub const OUTPUT_LIST_FILE: &str = ".gputrace-outputs";

#[derive(Debug)]
pub struct Capture {
    path: PathBuf,
    pub manifest: Manifest,
    /// What a later release wrote to the manifest, and this one had to leave out.
    pub unknown_values: Vec<UnknownValue>,
}

impl Capture {
    /// Starts a capture in the existing folder `path`.
    pub fn create(path: PathBuf, command: Vec<String>, host: Host) -> Result<Self> {
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            gputrace_version: env!("CARGO_PKG_VERSION").to_owned(),
            command: model::redact_secrets(command),
            host,
            ..Manifest::default()
        };
        let capture = Self { path, manifest, unknown_values: Vec::new() };
        capture.save()?;
        Ok(capture)
    }

    pub fn exists(path: &Path) -> bool {
        path.join(MANIFEST_FILE).is_file()
    }

    pub fn open(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
            gputrace_version: String,
        }
        let manifest_path = path.join(MANIFEST_FILE);
        let json: Value = read_json(&manifest_path)?;
        let version = Version::deserialize(&json).map_err(damaged(&manifest_path))?;
        if version.format_version > FORMAT_VERSION {
            return Err(Error::NewerFormat {
                path: path.to_owned(),
                version: version.format_version,
                written_by: version.gputrace_version,
                newest_known: FORMAT_VERSION,
            });
        }
        let (manifest, unknown_values) = parse_leniently(json).map_err(damaged(&manifest_path))?;
        Ok(Self { path: path.to_owned(), manifest, unknown_values })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Only the launcher that created the capture may call this. For any other, it would drop what this
    /// release does not know.
    pub fn save(&self) -> Result<()> {
        write_json(&self.path.join(MANIFEST_FILE), &self.manifest)
    }

    /// Adds to the manifest's list of output files, and leaves the rest of the stored manifest as it is.
    pub fn add_outputs(&mut self, files: Vec<(PathBuf, FileSeal)>) -> Result<()> {
        let Manifest { outputs, output_seals, .. } = &mut self.manifest;
        let mut listed: HashSet<_> = outputs.iter().cloned().collect();
        outputs.extend(
            files.iter().map(|(file, _)| file.clone()).filter(|file| listed.insert(file.clone())),
        );
        output_seals.extend(files);
        let path = self.path.join(MANIFEST_FILE);
        let mut stored: serde_json::Map<String, Value> = read_json(&path)?;
        stored.insert("outputs".into(), serde_json::to_value(outputs).map_err(damaged(&path))?);
        stored.insert(
            "output_seals".into(),
            serde_json::to_value(output_seals).map_err(damaged(&path))?,
        );
        write_json(&path, &stored)
    }

    /// Whether `path` is a real folder with a manifest, and holds nothing that a capture does not.
    pub fn holds_only_a_capture(path: &Path) -> bool {
        let is_of_a_process = |name: &str, _: &Path| {
            let stem = name.split('.').next().unwrap_or_default();
            let is_log = Log::ALL.iter().any(|log| log.name() == stem);
            let is_numbered = || name.split('.').nth(1).is_none_or(|it| it.parse::<u32>().is_ok());
            is_log && is_numbered()
                || [
                    METADATA_FILE,
                    "metadata.part",
                    format1::METADATA_FILE,
                    MODULES_FOLDER,
                    STOPPED_FOLDER,
                    LIMITED_FOLDER,
                ]
                .contains(&name)
        };
        let is_of_a_run = |name: &str, path: &Path| match path.is_dir() {
            true => all_entries(path, is_of_a_process),
            false => is_run_file(name),
        };
        let is_a_blob =
            |name: &str, _: &Path| name.split('.').next().is_some_and(|id| id.len() == 64);
        let is_of_a_capture = |name: &str, path: &Path| match name {
            MANIFEST_FILE | "manifest.part" | SUPERSEDED_FILE => true,
            blobs::BLOBS_FOLDER => all_entries(path, is_a_blob),
            CONTROL_FOLDER => all_entries(path, |name, _| name.ends_with(".json")),
            _ => name.starts_with("run_") && all_entries(path, is_of_a_run),
        };
        !path.is_symlink() && Self::exists(path) && all_entries(path, is_of_a_capture)
    }

    /// The file that exists once a later run into the capture's folder has failed to start.
    pub fn superseded_path(path: &Path) -> PathBuf {
        path.join(SUPERSEDED_FILE)
    }

    /// The start time in the name keeps a process that outlives its run out of a later capture.
    pub fn run_path(&self, index: usize) -> PathBuf {
        self.path.join(format!("run_{}-{:x}", index + 1, self.manifest.runs[index].start))
    }

    /// Whether a run is writing to the capture. The launcher holds a lock on the folder for that long.
    pub fn is_being_written(&self) -> bool {
        let locked = fs::File::open(&self.path).map(|folder| folder.try_lock_shared());
        matches!(locked, Ok(Err(fs::TryLockError::WouldBlock)))
    }

    /// Whether the program of a run may still be starting processes and writing records.
    pub fn is_running(&self, index: usize) -> bool {
        self.manifest.runs[index].outcome.is_none() && self.is_being_written()
    }

    /// Makes the folder that the run's processes write to, and returns the run's index.
    pub fn begin_run(&mut self, run: Run) -> Result<usize> {
        let index = self.manifest.runs.len();
        self.manifest.runs.push(run);
        let path = self.run_path(index);
        fs::create_dir(&path).map_err(failed_to("create", &path))?;
        write_json(&path.join(REQUEST_FILE), &self.manifest.runs[index].request)?;
        self.save()?;
        Ok(index)
    }

    /// The processes of a run. The files of a sealed process whose folder has gone count as damage.
    pub fn processes(&self, index: usize, damage: &mut Damage) -> Result<Vec<ProcessReader>> {
        let mut seals = self.manifest.runs[index].seals.clone();
        // No report needs the request's own file, but its loss shows that the capture was not copied whole.
        let lacks_request =
            || read_json::<Value>(&self.run_path(index).join(REQUEST_FILE)).is_err();
        damage.altered_files += u64::from(!seals.is_empty() && lacks_request());
        // Format 1 has no seals, so only the state of the run says whether a process may still be writing.
        let is_over = self.manifest.format_version == 1 && !self.is_running(index);
        let mut readers = ProcessReader::of_running(&self.run_path(index))?;
        for reader in &mut readers {
            reader.format_version = self.manifest.format_version;
            reader.seal = seals.remove(&reader.name());
            if is_over || reader.seal.is_some() {
                reader.end = UnfinishedEnd::Damage;
            }
        }
        damage.altered_files += seals.values().map(|seal| seal.files.len() as u64).sum::<u64>();
        Ok(readers)
    }

    /// Stores a large object under a name in a process's seal. Save the manifest afterwards.
    pub fn attach_blob(
        &mut self,
        run: usize,
        process: &ProcessReader,
        name: &str,
        content: &[u8],
    ) -> Result<()> {
        let id = blobs::store(&self.path, content)?;
        let seal = self.manifest.runs[run].seals.get_mut(&process.name());
        seal.expect("only a sealed process has blobs").blobs.insert(name.to_owned(), id);
        Ok(())
    }
}

/// Whether `folder` can be listed, and the name and path of each entry in it pass a test.
fn all_entries(folder: &Path, test: impl Fn(&str, &Path) -> bool) -> bool {
    let passes = |entry: fs::DirEntry| test(&entry.file_name().to_string_lossy(), &entry.path());
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(passes)))
}
