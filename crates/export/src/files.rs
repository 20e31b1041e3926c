//! Output files, which appear whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::{Error, Result};

/// Where one run's files go, and what their names begin with.
#[derive(Clone, Debug)]
pub struct Destination {
    pub folder: PathBuf,
    pub prefix: Option<String>,
}

impl Destination {
    pub fn write(&self, name: &str, content: &[u8]) -> Result<FinishedFile> {
        let mut file = self.create(name)?;
        file.write(content).map(|()| file.finish())
    }

    /// Removes the unfinished files of a gputrace that was killed while it wrote here.
    pub fn remove_abandoned(&self) {
        let prefix = part_prefix();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let writer = name
                .to_str()
                .and_then(|name| name.strip_prefix(&prefix)?.split('-').next()?.parse().ok());
            if writer.is_some_and(|pid| host::process_start_ticks(pid).is_none()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    pub(crate) fn create(&self, name: &str) -> Result<OutputFile> {
        let path = self.folder.join(
            self.prefix
                .as_ref()
                .map_or_else(|| name.to_owned(), |prefix| format!("{prefix}_{name}")),
        );
        let folder = path.parent().unwrap_or(&self.folder);
        // The umask then narrows the mode, as for any new file.
        let (mut builder, prefix) =
            (tempfile::Builder::new(), format!("{}{}-", part_prefix(), std::process::id()));
        builder.prefix(&prefix).permissions(Permissions::from_mode(0o666));
        let file = fs::create_dir_all(folder)
            .and_then(|()| builder.tempfile_in(folder))
            .map_err(failed(&path))?;
        Ok(OutputFile { file, path })
    }
}

/// The writer's pid follows it, which means something only on its own host and in its own container.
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

    pub fn as_file(&self) -> &fs::File {
        self.file.as_file()
    }

    /// Where it is until it is published.
    pub fn temporary_path(&self) -> &Path {
        self.file.path()
    }

    pub fn folder(&self) -> &Path {
        self.file.path().parent().unwrap_or(Path::new("."))
    }

    pub fn failure(&self, cause: io::Error) -> Error {
        failed(&self.path)(cause)
    }

    pub fn finish(self) -> FinishedFile {
        FinishedFile { temporary: self.file.into_temp_path(), path: self.path }
    }
}

/// Removed if it is dropped without being published.
pub struct FinishedFile {
    temporary: TempPath,
    path: PathBuf,
}

impl FinishedFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn publish(self) -> Result<PathBuf> {
        self.temporary.persist(&self.path).map_err(|error| failed(&self.path)(error.error))?;
        Ok(self.path)
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
    move |cause| Error { path: path.to_owned(), cause }
}
