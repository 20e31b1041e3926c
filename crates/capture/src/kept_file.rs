//! A file that stays open inside someone else's process.
//!
//! A program may drop its privileges, change its root or use up its descriptors. It could then open none of our files,
//! but one that is already open still works. A program may also close descriptors that it did not open, and reuse
//! their numbers. So ours are moved to high numbers, and each is checked before it is used.
//!
//! Nothing here allocates, since a marker in a signal handler may have interrupted `malloc`.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Access {
    Append,
    Map,
}

pub struct KeptFile {
    /// The file is closed only if the descriptor is still ours.
    file: ManuallyDrop<File>,
    /// The device and the inode.
    identity: (u64, u64),
    access: Access,
}

impl KeptFile {
    /// Creates the file if need be.
    pub fn open(folder: &Path, name: impl Display, access: Access) -> io::Result<Self> {
        let mut path = [0; libc::PATH_MAX as usize];
        let mut room = &mut path[..];
        room.write_all(folder.as_os_str().as_bytes())?;
        write!(room, "/{name}\0")?;
        let flags = match access {
            Access::Append => libc::O_WRONLY | libc::O_APPEND,
            Access::Map => libc::O_RDWR,
        };
        // SAFETY: the path is terminated.
        let descriptor = unsafe {
            libc::open(path.as_ptr().cast(), flags | libc::O_CREAT | libc::O_CLOEXEC, 0o666)
        };
        let file = with_high_descriptor(take_descriptor(descriptor)?);
        let identity = identity_of(&file.metadata()?);
        Ok(Self { file: ManuallyDrop::new(file), identity, access })
    }

    /// The file and its size. It is opened again by its name if the program has closed it, or if it was removed.
    pub fn get(&mut self, folder: &Path, name: impl Display) -> io::Result<(&File, u64)> {
        if let Some(about) = self.metadata_if_ours().filter(|about| about.nlink() > 0) {
            return Ok((&self.file, about.len()));
        }
        // The new descriptor may get the old one's number, so the old one must be given up first.
        if self.metadata_if_ours().is_none() {
            self.identity = Default::default();
        }
        *self = retry_open(|| Self::open(folder, &name, self.access))?;
        Ok((&self.file, self.file.metadata()?.len()))
    }

    fn metadata_if_ours(&self) -> Option<Metadata> {
        self.file.metadata().ok().filter(|about| identity_of(about) == self.identity)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        if self.metadata_if_ours().is_some() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// Calls `open` again while there is no free descriptor, for about a second.
/// A program may use up its descriptors for a moment, which is no reason to stop recording.
pub fn retry_open<T>(open: impl Fn() -> io::Result<T>) -> io::Result<T> {
    const TRIES: u32 = 100;
    for _ in 1..TRIES {
        match open() {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                std::thread::sleep(Duration::from_millis(10));
            }
            opened => return opened,
        }
    }
    open()
}

fn identity_of(about: &Metadata) -> (u64, u64) {
    (about.dev(), about.ino())
}

/// Takes ownership of the descriptor that a call has just made, or returns that call's error.
fn take_descriptor(descriptor: c_int) -> io::Result<File> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    (descriptor >= 0)
        .then(|| unsafe { File::from_raw_fd(descriptor) })
        .ok_or_else(io::Error::last_os_error)
}

/// Gives the file a high descriptor, so that the program's own files get the numbers that they would have had without us.
fn with_high_descriptor(file: File) -> File {
    /// A higher number would make the kernel keep a larger table, and copy it at every `fork`.
    const HIGHEST: libc::rlim_t = 1024;
    let mut limit = libc::rlimit { rlim_cur: HIGHEST, rlim_max: HIGHEST };
    // SAFETY: `limit` is a valid place for the result, and the descriptor is open.
    let moved = unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let lowest_wanted = limit.rlim_cur.min(HIGHEST) * 7 / 8;
        libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest_wanted as c_int)
    };
    take_descriptor(moved).unwrap_or(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_that_the_program_has_taken_over_is_neither_written_nor_closed() {
        let folder = tempfile::tempdir().unwrap();
        let mut kept = KeptFile::open(folder.path(), "ours", Access::Append).unwrap();
        let theirs = File::create(folder.path().join("theirs")).unwrap();
        // SAFETY: both descriptors are open.
        let mut taken_over =
            take_descriptor(unsafe { libc::dup2(theirs.as_raw_fd(), kept.file.as_raw_fd()) })
                .unwrap();

        kept.get(folder.path(), "ours").unwrap().0.write_all(b"record").unwrap();
        drop(kept);
        taken_over.write_all(b"data").unwrap();
        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("ours"), read("theirs")], ["record", "data"]);
    }
}
