//! The buffers that CUPTI fills with activity records and hands back on its own thread.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use host::ForkLocal;
use record::{Fact, LossCause};

use crate::abi::Handle;
use crate::abi::activity::*;
use crate::client::Client;
use crate::error::Result;

/// A busy program that is killed loses the buffer that it was filling, so they are small.
const BUFFER_BYTES: usize = 256 << 10;
/// Words, since records must be aligned to 8 bytes.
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
    /// Buffers are requested on the program's thread, where allocating would look like a slow launch.
    pool: Mutex<Vec<Box<Buffer>>>,
    lent: AtomicUsize,
}

static BUFFERS: ForkLocal<Buffers> = ForkLocal::new();

/// Must come before any kind is enabled, and only once: a second clock corrupts records.
pub fn register(client: &'static Client, reader: &'static dyn RecordReader) -> Result<()> {
    BUFFERS.get_or_init(|| Buffers {
        client,
        reader,
        pool: Mutex::default(),
        lent: AtomicUsize::new(0),
    });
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
    BUFFERS.get().is_some_and(|buffers| buffers.lent.load(Ordering::Acquire) > 0)
}

unsafe extern "C" fn buffer_requested(
    buffer: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
) {
    let lend = || {
        let buffers = BUFFERS.get()?;
        let pooled = host::lock(&buffers.pool).pop();
        let buffer =
            pooled.or_else(|| vec![0; BUFFER_BYTES / 8].into_boxed_slice().try_into().ok())?;
        buffers.lent.fetch_add(1, Ordering::AcqRel);
        Some((Box::into_raw(buffer).cast(), BUFFER_BYTES))
    };
    let (pointer, bytes) = host::contain_panic(None, lend).unwrap_or((std::ptr::null_mut(), 0));
    // SAFETY: CUPTI passes valid places for all three.
    unsafe { (*buffer, *size, *max_records) = (pointer, bytes, 0) };
}

unsafe extern "C" fn buffer_completed(
    context: Handle,
    stream: u32,
    buffer: *mut u8,
    size: usize,
    valid: usize,
) {
    host::contain_panic((), || {
        let Some(buffers) = BUFFERS.get().filter(|_| !buffer.is_null()) else { return };
        let Client { cupti, sink, .. } = buffers.client;
        let mut activities = Vec::new();
        let mut current = std::ptr::null();
        let mut dropped = 0;
        // SAFETY: the buffer holds `valid` bytes of complete records, and CUPTI steps through them.
        unsafe {
            while valid > 0 && cupti.cuptiActivityGetNextRecord(buffer, valid, &mut current).is_ok()
            {
                activities.push(current);
            }
            buffers.reader.read(&activities);
            let _ = cupti.cuptiActivityGetNumDroppedRecords(context, stream, &mut dropped);
        }
        if dropped > 0 {
            sink.fact(Fact::Loss {
                cause: LossCause::DroppedByVendor,
                count: dropped as u64,
                time: host::now(),
            });
        }
        // A buffer of another size was lent by another tool in this process, and is not ours to reuse.
        if size == BUFFER_BYTES {
            // SAFETY: it came from `Box::into_raw` in `buffer_requested`, and CUPTI is done with it.
            host::lock(&buffers.pool).push(unsafe { Box::from_raw(buffer.cast()) });
            buffers.lent.fetch_sub(1, Ordering::AcqRel);
        }
    });
}
