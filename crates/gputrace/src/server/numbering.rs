//! The numbered folders of windows and snapshots. A number is never used twice in one output folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub enum Series {
    Windows,
    Snapshots,
}

impl Series {
    fn prefix(self) -> &'static str {
        match self {
            Self::Windows => "window_",
            Self::Snapshots => "snapshot_",
        }
    }

    pub fn folder_name(self, number: u32) -> String {
        format!("{}{number}", self.prefix())
    }

    pub fn next_number(self, job_folder: &Path) -> u32 {
        let entries = fs::read_dir(job_folder).into_iter().flatten().flatten();
        let number_of = |entry: fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix(self.prefix())?.parse().ok()
        };
        entries.filter_map(number_of).max().map_or(1, |highest: u32| highest.saturating_add(1))
    }

    /// Takes a number by making its folder, which only one of those who try at once can do. Returns false if it is taken.
    pub fn claim(self, job_folder: &Path, number: u32) -> io::Result<bool> {
        match fs::create_dir(job_folder.join(self.folder_name(number))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && number < u32::MAX => {
                Ok(false)
            }
            made => made.map(|()| true),
        }
    }
}

/// The folder that all the parts of a job share, given one part's output folder. See [`job::Launch::own_folders`].
pub fn job_folder(output_folder: &Path, own_folders: usize) -> PathBuf {
    let shared = output_folder.ancestors().nth(own_folders).filter(|it| !it.as_os_str().is_empty());
    shared.unwrap_or(Path::new(".")).to_owned()
}
