//! The output folder: one run at a time, and no file of an earlier run passing for this one's.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use capture::Capture;
use export::FinishedFile;
use job::Job;

use crate::failure::{Failure, Result};
use crate::{display, machine, ownership};

pub const CAPTURE_NAME: &str = "capture.gputrace";
pub const PREVIOUS_FOLDER: &str = ".gputrace-previous";

pub struct OutputFolder {
    /// The folder and the capture prefix that the job asked for. `directory` differs if another run was writing there.
    asked: (PathBuf, Option<String>),
    pub directory: PathBuf,
    pub capture: Capture,
    /// Tells other runs that the capture is being written.
    _lock: File,
}

impl OutputFolder {
    /// Makes the folder, and checks that files can be made in it.
    pub fn check(directory: &Path) -> Result<()> {
        let made = fs::create_dir_all(directory).and_then(|()| tempfile::tempfile_in(directory));
        made.map(drop).map_err(|error| unwritable(directory, &error))
    }

    /// Checks the job's output folder, and the folders below it that its files need, without making the latter.
    pub fn check_for(job: &Job) -> Result<()> {
        Self::check(&job.directory)?;
        let file =
            job.directory.join(&job.folder).join(job.output.prefix.as_deref().unwrap_or("file"));
        let link = file.parent().and_then(|folder| export::link_out_of(&job.directory, folder));
        if let Some(link) = link {
            let link = link.display();
            return Err(Failure::bad_input(format!(
                "{link} is a link that leads out of the output folder. Give its target with -d"
            )));
        }
        Self::check(
            file.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&job.directory),
        )
    }

    pub fn claim(job: &Job, command: Vec<String>) -> Result<Self> {
        let name = capture_name(job);
        let mut directory = job.directory.clone();
        let mut attempt = 1;
        let lock = loop {
            if let Some(lock) =
                make_room(&directory, &name).map_err(|error| unwritable(&directory, &error))?
            {
                break lock;
            }
            attempt += 1;
            directory = match job.directory.file_name() {
                Some(last) => {
                    job.directory.with_file_name(format!("{}-{attempt}", last.to_string_lossy()))
                }
                None => job.directory.join(format!("gputrace-{attempt}")),
            };
        };
        if directory != job.directory {
            display::note(&format!(
                "another run is writing to {}, so this one writes to {}",
                job.directory.display(),
                display::path(&directory)
            ));
        }
        let mut capture = Capture::create(directory.join(name), command, machine::describe())
            .map_err(Failure::bad_input)?;
        capture.manifest.position = job.launch.position;
        capture.manifest.fewest_hosts = job.launch.fewest_hosts;
        Ok(Self { asked: place_of(job), directory, capture, _lock: lock })
    }

    pub fn serves(&self, job: &Job) -> bool {
        self.asked == place_of(job)
    }

    pub fn publish(&mut self, files: Vec<FinishedFile>) -> Result<Vec<PathBuf>> {
        let published = ownership::publish(&self.directory, files)?;
        ownership::note_in_capture(&mut self.capture, &self.directory, &published)
            .map_err(Failure::tool)?;
        Ok(ownership::paths(&published))
    }
}

/// Runs with different prefixes share a folder without displacing each other.
fn capture_name(job: &Job) -> String {
    job.launch.capture_prefix.as_ref().map_or(CAPTURE_NAME.into(), |prefix| {
        format!("{}_{CAPTURE_NAME}", prefix.replace('%', "%25").replace('/', "%2F"))
    })
}

/// Where a job's capture goes, unless another run is writing there.
pub fn capture_path(job: &Job) -> PathBuf {
    job.directory.join(capture_name(job))
}

/// Marks the capture that a run would have replaced, had it not failed to start. The capture is kept, but the gate must
/// not take it for that run's.
pub fn mark_superseded(path: &Path) {
    if !path.is_symlink() && Capture::open(path).is_ok_and(|capture| !capture.is_being_written()) {
        let _ = File::create_new(Capture::superseded_path(path));
    }
}

fn place_of(job: &Job) -> (PathBuf, Option<String>) {
    (
        job.directory.canonicalize().unwrap_or_else(|_| job.directory.clone()),
        job.launch.capture_prefix.clone(),
    )
}

/// Makes an empty, locked folder for the capture. `None` if another run is writing there.
fn make_room(directory: &Path, name: &str) -> io::Result<Option<File>> {
    fs::create_dir_all(directory)?;
    let path = directory.join(name);
    let parent = File::open(directory)?;
    // Some network file systems have no locks. Runs there must be given different folders.
    let _ = parent.lock();
    let is_locked = |earlier: File| matches!(earlier.try_lock(), Err(TryLockError::WouldBlock));
    if path.is_dir() && File::open(&path).is_ok_and(is_locked) {
        return Ok(None);
    }
    retire(directory, name)?;
    fs::create_dir(&path)?;
    let lock = File::open(&path)?;
    let _ = lock.try_lock();
    Ok(Some(lock))
}

/// Keeps the earlier capture, and removes its outputs, which can be made again from it.
fn retire(directory: &Path, name: &str) -> io::Result<()> {
    let path = directory.join(name);
    let manifest = Capture::open(&path).ok().filter(|_| !path.is_symlink()).map(|it| it.manifest);
    // A capture whose program could not be started must not displace the last good one.
    let Some(manifest) = manifest.filter(|manifest| !manifest.runs.is_empty()) else {
        return discard(&path);
    };
    let previous = directory.join(PREVIOUS_FOLDER);
    if previous.symlink_metadata().is_ok_and(|about| !about.is_dir()) {
        ownership::move_aside(&previous)?;
    }
    fs::create_dir_all(&previous)?;
    let kept = previous.join(name);
    discard(&kept)?;
    fs::rename(&path, &kept)?;
    // In this folder the capture cannot pass for the latest run's, so it may serve as the base of a `diff`.
    let _ = fs::remove_file(Capture::superseded_path(&kept));
    ownership::remove_outputs(directory, &manifest);
    Ok(())
}

/// Frees the name of a capture. Whatever has that name is deleted only if it is a capture and nothing more.
fn discard(path: &Path) -> io::Result<()> {
    if Capture::holds_only_a_capture(path) {
        fs::remove_dir_all(path)
    } else if path.symlink_metadata().is_ok() {
        fs::remove_dir(path).or_else(|_| ownership::move_aside(path))
    } else {
        Ok(())
    }
}

fn unwritable(directory: &Path, error: &io::Error) -> Failure {
    let why = if error.kind() == io::ErrorKind::AlreadyExists {
        "it is not a folder".into()
    } else {
        display::cause(error)
    };
    Failure::bad_input(format!(
        "cannot write to the output folder {}: {why}. Choose another with -d",
        directory.display()
    ))
}
