//! The buffers that CUPTI fills with activity records and hands back on its own thread.

use std::cell::Cell;
use std::sync::Mutex;

use foldhash::HashMap;
use host::ForkLocal;
use model::LossCause;

use crate::abi::Handle;
use crate::abi::activity::*;
use crate::client::Client;
use crate::error::Result;

/// A busy program that is killed loses the buffer that it was filling, so buffers are small.
const BUFFER_BYTES: usize = 256 << 10;
const MIN_LENT_BYTES: usize = 8 << 10;
/// CUPTI keeps a buffer until it is full, for as long as its thread has work running. So a thread is lent only as
/// much as it fills in about this time, and its records come promptly however slowly it launches.
const FILLING_TIME_NS: u64 = 50_000_000;
/// A buffer is made of words, since records must be aligned to 8 bytes.
type Buffer = [u64; BUFFER_BYTES / 8];

/// Takes the records of each buffer that CUPTI has completed.
pub trait RecordReader: Sync {
    /// # Safety
    /// Each pointer must lead to one of CUPTI's activity records, which begins with its kind.
    unsafe fn read(&self, activities: &[*const u32]);
}

struct Buffers {
    client: &'static Client,
    reader: &'static dyn RecordReader,
    pool: Mutex<Pool>,
}

/// Buffers are reused, because CUPTI asks for them on the program's thread, where allocating would look like a
/// slow launch.
#[derive(Default)]
struct Pool {
    free: Vec<Box<Buffer>>,
    /// The buffers that CUPTI holds, by address, each with the number of its loan.
    lent: HashMap<usize, (u64, Box<Buffer>)>,
    loans: u64,
}

impl Pool {
    fn lend(&mut self) -> Option<*mut u8> {
        let allocate = || vec![0; BUFFER_BYTES / 8].into_boxed_slice().try_into().ok();
        let buffer = self.free.pop().or_else(allocate)?;
        self.loans += 1;
        let (_, lent) = self.lent.entry(buffer.as_ptr().addr()).or_insert((self.loans, buffer));
        Some(lent.as_mut_ptr().cast())
    }

    /// CUPTI also hands back the buffers of a tool that used it before us. Those are not ours to reuse.
    fn take_back(&mut self, buffer: *mut u8) {
        self.free.extend(self.lent.remove(&buffer.addr()).map(|(_, buffer)| buffer));
    }
}

static BUFFERS: ForkLocal<Buffers> = ForkLocal::new();

/// Must come before any kind is enabled, and only once: a second clock corrupts records.
pub fn register(client: &'static Client, reader: &'static dyn RecordReader) -> Result<()> {
    BUFFERS.get_or_init(|| Buffers { client, reader, pool: Mutex::default() });
    let cupti = client.cupti;
    let attributes = [
        // Records kept in host memory outlive a GPU fault. Confidential-computing GPUs refuse this.
        CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED,
        // Threads then do not wait for each other. It is the default from CUPTI 13, and 12.1 refuses it.
        CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER,
    ];
    // SAFETY: the callbacks have the header's signatures, and each attribute is one byte.
    unsafe {
        for attribute in attributes {
            let mut enabled = 1u8;
            let _ = cupti.cuptiActivitySetAttribute(attribute, &mut 1, (&raw mut enabled).cast());
        }
        cupti.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)?;
        cupti.cuptiActivityRegisterTimestampCallback(crate::clock::now)?;
        cupti.cuptiActivityRegisterCallbacks(buffer_requested, buffer_completed)
    }
}

/// Whether CUPTI still holds records. After a flush, those are of work that is still running.
pub fn has_undelivered() -> bool {
    BUFFERS.get().is_some_and(|buffers| !host::lock(&buffers.pool).lent.is_empty())
}

/// How many times a buffer has been lent so far.
pub fn loans() -> u64 {
    BUFFERS.get().map_or(0, |buffers| host::lock(&buffers.pool).loans)
}

/// Whether CUPTI has handed back the buffers of the first `loans` loans.
pub fn have_first_loans_ended(loans: u64) -> bool {
    BUFFERS.get().is_none_or(|buffers| {
        host::lock(&buffers.pool).lent.values().all(|(loan, _)| *loan > loans)
    })
}

/// How much to lend the calling thread, going by how long its last buffer lasted.
fn bytes_to_lend() -> usize {
    thread_local! {
        static LAST_LOAN: Cell<(u64, usize)> = const { Cell::new((0, MIN_LENT_BYTES)) };
    }
    let (lent_at, last_bytes) = LAST_LOAN.get();
    let now = host::now();
    let bytes = next_loan_bytes(last_bytes, now.saturating_sub(lent_at));
    LAST_LOAN.set((now, bytes));
    bytes
}

/// A loan at most doubles, so that one burst of launches does not leave a large buffer half full.
fn next_loan_bytes(last_bytes: usize, lasted_ns: u64) -> usize {
    let at_same_rate = (last_bytes as u64 * FILLING_TIME_NS / lasted_ns.max(1)) as usize;
    at_same_rate.clamp(MIN_LENT_BYTES, BUFFER_BYTES.min(2 * last_bytes)).next_multiple_of(8)
}

unsafe extern "C" fn buffer_requested(
    buffer: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
) {
    let lend = || Some((host::lock(&BUFFERS.get()?.pool).lend()?, bytes_to_lend()));
    let (pointer, bytes) = host::contain_panic(None, lend).unwrap_or((std::ptr::null_mut(), 0));
    // SAFETY: CUPTI passes valid places for all three.
    unsafe { (*buffer, *size, *max_records) = (pointer, bytes, 0) };
}

unsafe extern "C" fn buffer_completed(
    context: Handle,
    stream: u32,
    buffer: *mut u8,
    _size: usize,
    valid: usize,
) {
    host::contain_panic((), || {
        let Some(buffers) = BUFFERS.get().filter(|_| !buffer.is_null()) else { return };
        let cupti = buffers.client.cupti;
        let mut activities = Vec::new();
        let mut current = std::ptr::null();
        let mut dropped = 0;
        // SAFETY: the buffer holds `valid` bytes of complete records, and CUPTI steps through them.
        unsafe {
            while valid > 0 && cupti.cuptiActivityGetNextRecord(buffer, valid, &mut current).is_ok()
            {
                activities.push(current);
            }
            let _ = cupti.cuptiActivityGetNumDroppedRecords(context, stream, &mut dropped);
        }
        // Even after a panic the buffer must come back, or every later flush would wait for it.
        let unread = host::contain_panic(activities.len(), || {
            // SAFETY: the records are in the buffer, which is still ours.
            unsafe { buffers.reader.read(&activities) };
            0
        });
        buffers.client.sink.loss(LossCause::Unreadable, unread as u64);
        buffers.client.sink.loss(LossCause::DroppedByVendor, dropped as u64);
        host::lock(&buffers.pool).take_back(buffer);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loan_follows_the_threads_rate_within_its_limits() {
        assert_eq!(next_loan_bytes(MIN_LENT_BYTES, 1000), 2 * MIN_LENT_BYTES);
        assert_eq!(next_loan_bytes(BUFFER_BYTES, 1000), BUFFER_BYTES);
        assert_eq!(next_loan_bytes(BUFFER_BYTES, 4 * FILLING_TIME_NS), BUFFER_BYTES / 4);
        assert_eq!(next_loan_bytes(BUFFER_BYTES, u64::MAX), MIN_LENT_BYTES);
    }

    #[test]
    fn another_tools_buffer_of_the_same_size_is_not_reused() {
        let mut pool = Pool::default();
        let ours = pool.lend().unwrap();
        let mut theirs = vec![0u8; BUFFER_BYTES];
        pool.take_back(theirs.as_mut_ptr());
        assert_eq!((pool.free.len(), pool.lent.len()), (0, 1));
        pool.take_back(ours);
        assert_eq!(pool.lend(), Some(ours));
    }
}
