//! The counters extension, `nvToolsExtCounters.h`: values that the program samples itself.

use std::ffi::{c_char, c_void};

use model::{MarkerCounter, MarkerData, Meaning, Payload, RawSample, SampleValue};

use crate::abi::{array, text};
use crate::handles::Interned;
use crate::payloads::copy_bytes;
use crate::semantics::{self, Semantics};
use crate::{LISTENER, definitions};

/// The first version of the extension, whose attributes and batches have other layouts.
const FIRST_VERSION: u16 = 0x0101;

/// Slots of the counters extension, for a client with this compatibility id.
pub fn functions(version: u16) -> Vec<(usize, *const c_void)> {
    let mut functions = vec![
        (1, sample_integer as _),
        (2, sample_float as _),
        (3, sample_bytes as _),
        (4, sample_without_value as _),
    ];
    if version == FIRST_VERSION {
        functions.extend([(0, register_first as _), (5, skip_batch as _), (6, skip_batch as _)]);
    } else {
        functions.extend([(0, register as _), (5, submit_batch as _)]);
    }
    functions
}

/// `nvtxCounterAttr_t`.
#[repr(C)]
struct Attributes {
    struct_size: usize,
    schema: u64,
    name: *const c_char,
    description: *const c_char,
    scope: u64,
    semantics: *const semantics::Header,
    id: u64,
}

/// The first version's `nvtxCountersAttr_t`.
#[repr(C)]
struct FirstAttributes {
    struct_size: usize,
    schema: u64,
    name: *const c_char,
    scope: u64,
    semantics: *const semantics::Header,
}

/// `nvtxCounterBatch_t`.
#[repr(C)]
struct Batch {
    counter: u64,
    samples: *const u8,
    samples_size: usize,
    flags: u64,
    timestamps: *const i64,
    timestamps_size: usize,
}

unsafe extern "C" fn register(domain: *const Interned, attributes: Option<&Attributes>) -> u64 {
    let Some(given) = attributes else { return 0 };
    // SAFETY: NVTX's contract.
    crate::rare_call(0, || unsafe {
        let Semantics { unit, clock } = Semantics::read(given.semantics);
        let counter = MarkerCounter { name: text(given.name), schema: given.schema, unit, clock };
        definitions::register(Interned::text_of(domain), given.id, Meaning::Counter(counter))
    })
}

unsafe extern "C" fn register_first(
    domain: *const Interned,
    attributes: Option<&FirstAttributes>,
) -> u64 {
    let Some(&FirstAttributes { struct_size, schema, name, scope, semantics }) = attributes else {
        return 0;
    };
    let description = std::ptr::null();
    let current = Attributes { struct_size, schema, name, description, scope, semantics, id: 0 };
    // SAFETY: NVTX's contract.
    unsafe { register(domain, Some(&current)) }
}

unsafe fn emit(domain: *const Interned, counter: u64, taken_at: Option<i64>, value: SampleValue) {
    host::contain_panic_only((), || {
        let Some(listener) = LISTENER.get() else { return };
        definitions::repeat_inherited();
        // SAFETY: NVTX's contract.
        let domain = unsafe { Interned::text_of(domain) }.to_owned();
        let sample = MarkerData::Sample(RawSample { domain, counter, taken_at, value });
        listener.data(host::now(), host::thread_id(), sample);
    });
}

unsafe extern "C" fn sample_integer(domain: *const Interned, counter: u64, value: i64) {
    // SAFETY: NVTX's contract.
    unsafe { emit(domain, counter, None, SampleValue::Number(Payload::Signed(value))) }
}

unsafe extern "C" fn sample_float(domain: *const Interned, counter: u64, value: f64) {
    // SAFETY: NVTX's contract.
    unsafe { emit(domain, counter, None, SampleValue::Number(Payload::Float(value))) }
}

unsafe extern "C" fn sample_bytes(
    domain: *const Interned,
    counter: u64,
    bytes: *const u8,
    size: usize,
) {
    // SAFETY: NVTX's contract.
    unsafe { emit(domain, counter, None, SampleValue::Bytes(copy_bytes(bytes, size))) }
}

unsafe extern "C" fn sample_without_value(domain: *const Interned, counter: u64, reason: u8) {
    /// The other reasons are "unchanged" and "unavailable", which give no new value.
    const ZERO: u8 = 0;
    if reason == ZERO {
        // SAFETY: NVTX's contract.
        unsafe { emit(domain, counter, None, SampleValue::Zero) }
    }
}

unsafe extern "C" fn submit_batch(domain: *const Interned, batch: Option<&Batch>) {
    /// These say that the timestamps are a time and an interval, and not one for each sample.
    const INTERVAL_FLAGS: u64 = 3 << 32;
    let Some(batch) = batch.filter(|it| it.samples_size > 0 && !it.samples.is_null()) else {
        return;
    };
    // SAFETY: NVTX's contract.
    let timestamps = unsafe { array(batch.timestamps, batch.timestamps_size / size_of::<i64>()) };
    let has_one_each = batch.samples_size.is_multiple_of(timestamps.len());
    if !has_one_each || batch.flags & INTERVAL_FLAGS != 0 {
        // SAFETY: NVTX's contract.
        return unsafe { skip_batch(domain) };
    }
    let size = batch.samples_size / timestamps.len();
    for (index, &taken_at) in timestamps.iter().enumerate() {
        // SAFETY: NVTX's contract, and each sample lies within `samples_size`.
        unsafe {
            let bytes = copy_bytes(batch.samples.add(index * size), size);
            emit(domain, batch.counter, Some(taken_at), SampleValue::Bytes(bytes));
        }
    }
}

/// Leaves a record of the batch, so that the user is told. Any further arguments are ignored.
unsafe extern "C" fn skip_batch(domain: *const Interned) {
    // SAFETY: NVTX's contract.
    unsafe { emit(domain, 0, None, SampleValue::UnreadBatch) }
}
