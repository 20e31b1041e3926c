//! Putting the embedded injector where the loader can map it.
//!
//! The file outlives the launcher, since the program may leave children that start others. It is
//! named by its content, in a folder that no other user can write to.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

use crate::display;
use crate::failure::{Failure, Result};

static LIBRARY: &[u8] = include_bytes!(env!("INJECTOR_PATH"));
pub const FILE_NAME: &str = concat!("libgputrace-", env!("INJECTOR_DIGEST"), ".so");

pub fn unpack() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let shared = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()];
    let folders = cache
        .map(|cache| cache.join("gputrace"))
        .into_iter()
        .chain(shared.map(|folder| folder.join(format!("gputrace-{}", geteuid()))));
    let mut refusals = Vec::new();
    for folder in folders {
        match unpack_into(&folder) {
            Ok(path) => return Ok(path),
            Err(error) => {
                refusals.push(format!("{}: {}", folder.display(), display::cause(&error)))
            }
        }
    }
    Err(Failure::tool(format!(
        "cannot unpack the injector ({}). Set XDG_CACHE_HOME to a folder of your own",
        refusals.join("; ")
    )))
}

fn unpack_into(folder: &Path) -> io::Result<PathBuf> {
    // The loader splits LD_PRELOAD at spaces and colons, expands `$`, and skips what it cannot open.
    if !folder.is_absolute()
        || folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte))
    {
        return Err(io::Error::other("LD_PRELOAD cannot hold this path"));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let about = fs::symlink_metadata(folder)?;
    if !about.is_dir() || about.uid() != geteuid().as_raw() || about.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user could change it"));
    }
    if statvfs(folder)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(FILE_NAME);
    if !fs::metadata(&path).is_ok_and(|file| file.len() == LIBRARY.len() as u64) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(LIBRARY)?;
        file.as_file().sync_data()?;
        file.persist(&path)?;
    }
    Ok(path)
}
