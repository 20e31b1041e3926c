//! Opening the files of a capture, which may have come from anyone.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Refuses a named pipe, which would block the reader for ever, and a device, which may have no end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

pub fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    open_regular(path)?.read_to_end(&mut content)?;
    Ok(content)
}

/// Replaces a file by rename, so that a reader never sees half of it. `unfinished` is the name that it has until
/// then. A link under either name is replaced, and not followed.
pub fn replace(path: &Path, unfinished: &Path, content: &[u8]) -> io::Result<()> {
    let _ = fs::remove_file(unfinished);
    let replaced = File::create_new(unfinished)?
        .write_all(content)
        .and_then(|()| fs::rename(unfinished, path));
    replaced.inspect_err(|_| drop(fs::remove_file(unfinished)))
}
