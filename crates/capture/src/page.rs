//! A thread's markers, written straight into a shared mapping so that they survive SIGKILL.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::{Advice, MmapMut, MmapOptions};
use model::{MarkerEvent, Record};

use crate::chunk::{self, COMMIT_OFFSET, Encoding, HEADER_BYTES};
use crate::wire::Encoder;

pub struct MarkerPage {
    mapping: MmapMut,
    committed: usize,
    encoder: Encoder,
    /// The page takes no marker that is later than this time, unless the page is empty.
    expires_at: u64,
}

impl MarkerPage {
    /// Maps `bytes` of new space at `offset`, a multiple of 4.
    pub(crate) fn map(file: &File, offset: u64, bytes: usize, expires_at: u64) -> io::Result<Self> {
        // Without real blocks behind it, a full disk would be a SIGBUS in the program.
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        match unsafe {
            libc::posix_fallocate(file.as_raw_fd(), offset as libc::off_t, bytes as libc::off_t)
        } {
            0 => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
        // SAFETY: this range of the file is given to one page only, and the file is never truncated.
        let mut mapping = unsafe { MmapOptions::new().offset(offset).len(bytes).map_mut(file) }?;
        // One call costs less than a fault on each page. Older kernels refuse it.
        let _ = mapping.advise(Advice::PopulateWrite);
        mapping[..HEADER_BYTES].copy_from_slice(&chunk::header(
            Encoding::Page,
            bytes - HEADER_BYTES,
            0,
            0,
        ));
        Ok(Self { mapping, committed: 0, encoder: Encoder::default(), expires_at })
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.committed
    }

    #[inline]
    fn has_expired_by(&self, time: u64) -> bool {
        time > self.expires_at && self.committed > 0
    }

    /// Returns false if the marker does not fit or comes too late. The page must not be used after that.
    #[inline]
    pub(crate) fn append(&mut self, event: &MarkerEvent) -> bool {
        if self.has_expired_by(event.time) {
            return false;
        }
        let space = &mut self.mapping[HEADER_BYTES + self.committed..];
        let Some(written) = self.encoder.marker(event, space) else { return false };
        self.commit(written);
        true
    }

    /// As [`Self::append`], for a record of any kind.
    pub(crate) fn append_record(&mut self, record: &Record) -> bool {
        if self.has_expired_by(record.span.end) {
            return false;
        }
        let mut bytes = Vec::with_capacity(128);
        self.encoder.record(record, &mut bytes);
        let space = &mut self.mapping[HEADER_BYTES + self.committed..];
        let Some(space) = space.get_mut(..bytes.len()) else { return false };
        space.copy_from_slice(&bytes);
        self.commit(bytes.len());
        true
    }

    #[inline]
    fn commit(&mut self, written: usize) {
        self.committed += written;
        // SAFETY: the word lies in the mapping and is aligned, since the page's offset is.
        let commit =
            unsafe { AtomicU32::from_ptr(self.mapping.as_mut_ptr().add(COMMIT_OFFSET).cast()) };
        commit.store((self.committed as u32).to_le(), Ordering::Release);
    }
}
