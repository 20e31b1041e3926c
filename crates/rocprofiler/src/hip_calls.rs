//! What SDK 1.x says about a HIP call beyond its times: the arguments, the return value and the stream.
//!
//! All three are read in the call's own callback. The SDK has services for them, but either can crash the program.
//! Its stream service throws on a stream that it did not see being created, such as `hipStreamPerThread`. Its extended
//! buffer records keep pointers to the program's strings, and follow them long after the call has returned.

use std::cell::Cell;
use std::ffi::c_char;

use foldhash::HashMap;
use model::{Attribute, Call, Scalar};

use crate::Tracer;
use crate::abi::{self, Abi, ByValue, CallbackFields, Fields, Pointer, hip_call};
use crate::api::callback_data;

/// The record that SDK 1.x passes to a callback.
pub type CallbackRecord = ByValue<8>;

/// The functions that return something other than a `hipError_t`.
const WITHOUT_STATUS: [&str; 7] = [
    "hipApiName",
    "hipCreateChannelDesc",
    "hipGetErrorName",
    "hipGetErrorString",
    "hipGetStreamDeviceId",
    "hipKernelNameRef",
    "hipKernelNameRefByPtr",
];

pub const DEFAULT_STREAM: u32 = 0;
/// The values of `hipStreamLegacy` and `hipStreamPerThread`.
const LEGACY_HANDLE: u64 = 1;
const PER_THREAD_HANDLE: u64 = 2;

thread_local! {
    /// The stream of the HIP call that this thread is in.
    static CURRENT_STREAM: Cell<u32> = const { Cell::new(DEFAULT_STREAM) };
}

/// One argument of a call, as the SDK describes it.
struct Argument {
    /// This is in a copy of the arguments that the SDK has already dropped. Only its distance from the others means anything.
    address: usize,
    is_stream: bool,
    attribute: Attribute,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StreamKey {
    Handle(u64),
    OfThread(u32),
}

/// Numbers the program's streams from 1, in the order of their first use.
#[derive(Default)]
pub struct Streams {
    /// For each function that has been called, where in its payload the stream is, if it takes one.
    offsets: HashMap<i32, Option<usize>>,
    ids: HashMap<StreamKey, u32>,
}

impl Streams {
    fn of_call(&mut self, tracer: &Tracer, record: &CallbackRecord) -> Option<u32> {
        let CallbackFields { thread, kind, operation, payload, .. } =
            CallbackFields::read(Abi::V1, record.fields())?;
        let offset = *self.offsets.entry(operation).or_insert_with(|| {
            let arguments = arguments(tracer, record);
            let stream = arguments.iter().find(|argument| argument.is_stream)?;
            Some(hip_call::ARGUMENTS + stream.address.checked_sub(arguments[0].address)?)
        });
        // SAFETY: a payload begins with its size.
        let handle = offset.and_then(|offset| unsafe { Fields::sized(payload) }.u64(offset));

        // A program that is built for per-thread default streams calls functions whose names end in `_spt`.
        let kind = tracer.callback_kinds.get(kind)?;
        let defaults_to_thread = kind.operations.get(&operation)?.ends_with("_spt");
        let key = match handle.unwrap_or(0) {
            0 if defaults_to_thread => StreamKey::OfThread(thread),
            0 | LEGACY_HANDLE => return Some(DEFAULT_STREAM),
            PER_THREAD_HANDLE => StreamKey::OfThread(thread),
            handle => StreamKey::Handle(handle),
        };
        let next_id = self.ids.len() as u32 + 1;
        Some(*self.ids.entry(key).or_insert(next_id))
    }
}

/// Keeps [`CURRENT_STREAM`] up to date. `outer_stream` is a word that the SDK keeps from a call's entry to its exit.
pub unsafe extern "C" fn track_stream(
    record: CallbackRecord,
    outer_stream: Option<&mut u64>,
    _data: Pointer,
) {
    host::contain_panic(None, || {
        let tracer = Tracer::running()?;
        let outer_stream = outer_stream?;
        if CallbackFields::read(Abi::V1, record.fields())?.phase == abi::PHASE_ENTER {
            *outer_stream = CURRENT_STREAM.get().into();
            CURRENT_STREAM.set(host::lock(&tracer.streams).of_call(tracer, &record)?);
        } else {
            CURRENT_STREAM.set(*outer_stream as u32);
        }
        Some(())
    });
}

/// The SDK asks this, on the issuing thread, for the external correlation id of a kernel or a copy. That id comes back in the
/// work's record, so it carries the stream there.
pub unsafe extern "C" fn give_stream(
    _thread: u64,
    _context: u64,
    _kind: u32,
    _operation: i32,
    _correlation: u64,
    external_id: &mut u64,
    _data: Pointer,
) -> i32 {
    *external_id = CURRENT_STREAM.get().into();
    0
}

/// What a call that is just ending returned.
pub fn status(tracer: &Tracer, function: &str, record: &CallbackRecord) -> u32 {
    let returned = || {
        let payload = CallbackFields::read(Abi::V1, record.fields())?.payload;
        // SAFETY: a payload begins with its size.
        let payload = unsafe { Fields::sized(payload) };
        let size = payload.u64(0)? as usize;
        payload.u32(size.checked_sub(hip_call::RETURN_VALUE_BYTES)?)
    };
    let is_known =
        tracer.version <= hip_call::NEWEST_CHECKED && !WITHOUT_STATUS.contains(&function);
    is_known.then(returned).flatten().unwrap_or(Call::NO_STATUS)
}

/// The name and the value of each argument of a call that is just ending.
pub fn attributes(tracer: &Tracer, record: &CallbackRecord) -> Vec<Attribute> {
    arguments(tracer, record).into_iter().map(|argument| argument.attribute).collect()
}

fn arguments(tracer: &Tracer, record: &CallbackRecord) -> Vec<Argument> {
    let mut arguments = Vec::<Argument>::new();
    let pointers_to_follow = 0;
    // SAFETY: the record is that of the callback which is running, and `add_argument` gets a vector of its type.
    let listed = unsafe {
        tracer.api.iterate_callback_tracing_kind_operation_args(
            ByValue(record.0),
            add_argument,
            pointers_to_follow,
            callback_data(&mut arguments),
        )
    };
    listed.map(|()| arguments).unwrap_or_default()
}

unsafe extern "C" fn add_argument(
    _kind: u32,
    _operation: i32,
    _position: u32,
    address: Pointer,
    indirections: i32,
    type_name: *const c_char,
    name: *const c_char,
    value: *const c_char,
    _followed: i32,
    list: Pointer,
) -> i32 {
    // SAFETY: the texts are the SDK's, and the list is the vector that `callback_data` was given.
    unsafe {
        // A `hipStream_t` is a pointer to this struct.
        let is_stream = indirections == 1 && abi::text(type_name).contains("ihipStream_t");
        let attribute = Attribute { name: abi::text(name), value: Scalar::Text(abi::text(value)) };
        (*list.cast::<Vec<Argument>>()).push(Argument {
            address: address.addr(),
            is_stream,
            attribute,
        });
    }
    0
}
