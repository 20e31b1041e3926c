//! Output files, which appear whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use capture::FileSeal;
use tempfile::{NamedTempFile, TempPath};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    /// A format that sets events aside could not use its temporary file.
    #[error(transparent)]
    Spill(#[from] timeline::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Where one run's files go, and what their names begin with.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The output folder. No link below it is followed to a place outside it.
    pub root: PathBuf,
    pub folder: PathBuf,
    pub prefix: Option<String>,
}

impl Destination {
    pub fn write(&self, name: &str, content: &[u8]) -> Result<FinishedFile> {
        let mut file = self.create(name)?;
        file.write(content).map(|()| file.finish())
    }

    pub(crate) fn create(&self, name: &str) -> Result<OutputFile> {
        let path = match &self.prefix {
            Some(prefix) => self.folder.join(format!("{prefix}_{name}")),
            None => self.folder.join(name),
        };
        let folder = path.parent().unwrap_or(&self.folder);
        if let Some(link) = link_out_of(&self.root, folder) {
            let why = format!("{} is a link that leads out of the output folder", link.display());
            return Err(failed(&path)(io::Error::other(why)));
        }
        let prefix = format!("{}{}-", part_prefix(), std::process::id());
        let mut builder = tempfile::Builder::new();
        // The umask then narrows the mode, as for any new file.
        builder.prefix(&prefix).permissions(Permissions::from_mode(0o666));
        let file = fs::create_dir_all(folder)
            .and_then(|()| builder.tempfile_in(folder))
            .map_err(failed(&path))?;
        Ok(OutputFile { file, path })
    }
}

/// The link on the way from `root` down to `folder` that leads out of `root`, if there is one.
pub fn link_out_of<'a>(root: &Path, folder: &'a Path) -> Option<&'a Path> {
    let stays_inside =
        |link: &Path| Some(link.canonicalize().ok()?.starts_with(root.canonicalize().ok()?));
    let mut below_root = folder.ancestors().take_while(|it| it.starts_with(root) && *it != root);
    below_root.find(|it| it.is_symlink() && stays_inside(it) != Some(true))
}

/// Removes the unfinished files of a gputrace that was killed while it wrote to this folder.
pub fn remove_abandoned_files(folder: &Path) {
    let prefix = part_prefix();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let writer = name
            .to_str()
            .and_then(|name| name.strip_prefix(&prefix)?.split('-').next()?.parse().ok());
        if writer.is_some_and(|pid| host::process_start_ticks(pid).is_none()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// How the names of unfinished files begin. The writer's pid follows this prefix, which names the host and the
/// container because a pid means nothing outside them.
fn part_prefix() -> String {
    let pids = fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
    format!(".gputrace-part-{}-{pids}-", host::hostname().replace('/', "_"))
}

pub(crate) struct OutputFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl OutputFile {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.as_file_mut().write_all(bytes).map_err(failed(&self.path))
    }

    /// Another handle on the file, which a second thread can write through.
    pub fn handle(&self) -> Result<fs::File> {
        self.file.as_file().try_clone().map_err(failed(&self.path))
    }

    /// Where the file is until it is published.
    pub fn temporary_path(&self) -> &Path {
        self.file.path()
    }

    pub fn failure(&self, cause: io::Error) -> Error {
        failed(&self.path)(cause)
    }

    pub fn finish(self) -> FinishedFile {
        FinishedFile {
            temporary: self.file.into_temp_path(),
            path: self.path,
            seal: None,
            omissions: Vec::new(),
        }
    }

    /// As [`Self::finish`], for a writer that has taken the checksum itself, so the file need not be read again.
    pub fn finish_with(self, seal: FileSeal) -> FinishedFile {
        FinishedFile { seal: Some(seal), ..self.finish() }
    }
}

/// A complete file under its temporary name. It is removed if it is dropped without being published.
pub struct FinishedFile {
    temporary: TempPath,
    path: PathBuf,
    seal: Option<FileSeal>,
    /// What the capture has and this file's format could not hold, for the user to be told.
    pub omissions: Vec<String>,
}

impl FinishedFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn seal(&self) -> Result<FileSeal> {
        self.seal.map_or_else(|| FileSeal::of_file(&self.temporary), Ok).map_err(failed(&self.path))
    }

    /// Gives the file its final name, and replaces whatever had that name.
    pub fn publish(self) -> Result<PathBuf> {
        self.temporary.persist(&self.path).map_err(|error| failed(&self.path)(error.error))?;
        Ok(self.path)
    }
}

pub(crate) fn failed(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
    move |cause| Error::Write { path: path.to_owned(), cause }
}
