//! Whether a process may write more: within `--max-size`, the disk's free space and `ulimit -f`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use crate::kept_file::{Access, KeptFile, retry_open};

pub(crate) const LEDGER_FILE: &str = "ledger";
/// What one byte of the ledger stands for.
const SHARE_BYTES: u64 = 4 << 10;
/// The free space that is left for the program's own files. On a small disk, a twentieth of the disk is left instead.
const RESERVE_BYTES: u64 = 256 << 20;

/// A limit that a run's processes share. Each takes its shares by appending to one file, which needs
/// no lock and no thread.
pub struct Allowance {
    run: PathBuf,
    ledger: KeptFile,
    max_bytes: u64,
    unspent: u64,
}

impl Allowance {
    pub fn new(run: &Path, max_bytes: u64) -> io::Result<Self> {
        let ledger = retry_open(|| KeptFile::open(run, LEDGER_FILE, Access::Append))?;
        Ok(Self { run: run.to_owned(), ledger, max_bytes, unspent: 0 })
    }

    /// Returns false if the run has used up its allowance.
    pub fn take(&mut self, bytes: u64) -> io::Result<bool> {
        if let Some(left) = self.unspent.checked_sub(bytes) {
            self.unspent = left;
            return Ok(true);
        }
        let shares = bytes.div_ceil(SHARE_BYTES);
        let (mut ledger, size) = self.ledger.get(&self.run, LEDGER_FILE)?;
        check_size_limit(size + shares)?;
        io::copy(&mut io::repeat(0).take(shares), &mut ledger)?;
        let granted = ledger.stream_position()? * SHARE_BYTES <= self.max_bytes;
        if granted {
            self.unspent += shares * SHARE_BYTES - bytes;
        }
        Ok(granted)
    }
}

/// How much may be written to the disk that holds `file`, or `None` if it does not say.
pub fn spare_bytes(file: &File) -> Option<u64> {
    // SAFETY: a zeroed `statvfs` is valid, and the descriptor is open.
    let disk = unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(file.as_raw_fd(), &mut disk) == 0 && disk.f_blocks > 0).then_some(disk)?
    };
    let [free, size] =
        [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
    Some(free.saturating_sub(RESERVE_BYTES.min(size / 20)))
}

pub fn check_disk(file: &File, bytes: u64) -> io::Result<()> {
    if spare_bytes(file).is_some_and(|spare| spare < bytes) {
        Err(io::Error::other("the disk is nearly full, and the rest is left for the program"))
    } else {
        Ok(())
    }
}

/// Growing a file past the process's limit would kill the program with SIGXFSZ.
pub fn check_size_limit(bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes > limit.rlim_cur {
        Err(io::Error::other("it would pass the limit on file size (ulimit -f)"))
    } else {
        Ok(())
    }
}
