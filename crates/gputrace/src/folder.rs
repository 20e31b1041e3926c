//! The output folder: one run at a time, and no file of an earlier run passing for this one's.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Component, Path, PathBuf};

use capture::Capture;
use export::FinishedFile;
use job::Job;

use crate::failure::{Failure, Result};
use crate::{display, machine};

pub const CAPTURE_NAME: &str = "capture.gputrace";
pub const PREVIOUS_FOLDER: &str = ".gputrace-previous";

pub struct OutputFolder {
    /// What the job asked for, which another run may have had.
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

    /// Also checks the folders below it that the job's files need, without making them.
    pub fn check_for(job: &Job) -> Result<()> {
        Self::check(&job.directory)?;
        let file =
            job.directory.join(&job.folder).join(job.output.prefix.as_deref().unwrap_or("file"));
        Self::check(
            file.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&job.directory),
        )
    }

    pub fn claim(job: &Job, command: Vec<String>) -> Result<Self> {
        // Runs with different prefixes share a folder without displacing each other.
        let name = job.launch.capture_prefix.as_ref().map_or(CAPTURE_NAME.into(), |prefix| {
            format!("{}_{CAPTURE_NAME}", prefix.replace('%', "%25").replace('/', "%2F"))
        });
        let (mut directory, mut attempt) = (job.directory.clone(), 1);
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

    /// The earlier run's files are gone by now, so one that is in the way is somebody else's.
    pub fn publish(&mut self, files: Vec<FinishedFile>) -> Result<Vec<PathBuf>> {
        for path in
            files.iter().map(FinishedFile::path).filter(|path| path.symlink_metadata().is_ok())
        {
            let mut names = (1..).map(|number| path.with_added_extension(format!("{number}.bak")));
            let aside = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
            fs::rename(path, &aside).map_err(|error| {
                Failure::tool(format!("cannot move {} aside: {error}", path.display()))
            })?;
            display::note(&format!(
                "{} is not from the last run here, and was kept as {}",
                display::path(path),
                display::path(&aside)
            ));
        }
        let written = publish(files)?;
        list_outputs(&mut self.capture, &self.directory, &written).map_err(Failure::tool)?;
        Ok(written)
    }
}

fn place_of(job: &Job) -> (PathBuf, Option<String>) {
    (
        job.directory.canonicalize().unwrap_or_else(|_| job.directory.clone()),
        job.launch.capture_prefix.clone(),
    )
}

pub fn publish(files: impl IntoIterator<Item = FinishedFile>) -> Result<Vec<PathBuf>> {
    files.into_iter().map(|file| file.publish().map_err(Failure::tool)).collect()
}

/// Adds files to the capture's list of what the next run in its folder is to remove.
pub fn list_outputs(
    capture: &mut Capture,
    directory: &Path,
    files: &[PathBuf],
) -> capture::Result<()> {
    let relative = files.iter().filter_map(|file| file.strip_prefix(directory).ok());
    if files.is_empty() { Ok(()) } else { capture.add_outputs(relative) }
}

/// Whether a path from a manifest, which may come from anywhere, stays in its folder.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Makes an empty, locked folder for the capture. `None` if another run is writing there.
fn make_room(directory: &Path, name: &str) -> io::Result<Option<File>> {
    fs::create_dir_all(directory)?;
    let (path, parent) = (directory.join(name), File::open(directory)?);
    // Some network file systems have no locks. Runs there must be given different folders.
    let _ = parent.lock();
    if let Ok(earlier) = File::open(&path) {
        if matches!(earlier.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(None);
        }
        retire(directory, name)?;
    }
    fs::create_dir(&path)?;
    let lock = File::open(&path)?;
    let _ = lock.try_lock();
    Ok(Some(lock))
}

/// Keeps the earlier capture, from which its outputs can be made again, and removes those.
fn retire(directory: &Path, name: &str) -> io::Result<()> {
    let (path, kept) = (directory.join(name), directory.join(PREVIOUS_FOLDER).join(name));
    let capture = Capture::open(&path).ok();
    let saved_at = capture.as_ref().and_then(|capture| capture.saved_at().ok());
    let manifest = capture.map(|capture| capture.manifest);
    // One whose program could not be started must not displace the last good one.
    if manifest.as_ref().is_some_and(|manifest| manifest.runs.is_empty()) {
        return fs::remove_dir_all(&path);
    }
    fs::create_dir_all(directory.join(PREVIOUS_FOLDER))?;
    if kept.is_dir() {
        fs::remove_dir_all(&kept)?;
    }
    fs::rename(&path, &kept)?;
    let is_unchanged = |output: &Path| {
        fs::metadata(directory.join(output)).and_then(|file| file.modified()).ok() <= saved_at
    };
    for output in manifest
        .iter()
        .flat_map(|manifest| &manifest.outputs)
        .filter(|output| stays_inside(output) && is_unchanged(output))
    {
        let _ = fs::remove_file(directory.join(output));
        // Only folders that are now empty go.
        for folder in output.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            let _ = fs::remove_dir(directory.join(folder));
        }
    }
    Ok(())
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
