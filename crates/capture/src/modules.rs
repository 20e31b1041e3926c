//! The GPU code that a process sets aside while it runs. The launcher reads the line tables of the functions that were
//! measured, and then removes all of it, since most of a module is code that never ran.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Result, failed_to};
use crate::reader::ProcessReader;
use crate::room::{check_disk, check_size_limit};
use crate::writer::ProcessWriter;

pub(crate) const MODULES_FOLDER: &str = "modules";

fn module_path(process_folder: &Path, checksum: u64) -> PathBuf {
    process_folder.join(MODULES_FOLDER).join(format!("{checksum:x}"))
}

impl ProcessWriter {
    /// A module that is loaded again, or on a second GPU, is stored once.
    pub fn module(&self, checksum: u64, code: &[u8]) -> Result<()> {
        let path = module_path(self.folder(), checksum);
        if path.exists() {
            return Ok(());
        }
        let write = || {
            fs::create_dir_all(self.folder().join(MODULES_FOLDER))?;
            let mut file = File::create(&path)?;
            check_size_limit(code.len() as u64)?;
            check_disk(&file, code.len() as u64)?;
            file.write_all(code)
        };
        write().inspect_err(|_| drop(fs::remove_file(&path))).map_err(failed_to("write", &path))
    }
}

impl ProcessReader {
    /// There is no such file if the module has no line table.
    pub fn module_path(&self, checksum: u64) -> PathBuf {
        module_path(&self.folder, checksum)
    }

    pub fn remove_modules(&self) {
        let _ = fs::remove_dir_all(self.folder.join(MODULES_FOLDER));
    }
}
