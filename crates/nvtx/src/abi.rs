//! NVTX's binary interface, and reading the arguments that come through it.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libc::wchar_t;
use model::Payload;

use crate::handles::Interned;
use crate::payloads::PayloadData;

pub type GetExportTable = unsafe extern "C" fn(table: u32) -> *const c_void;
pub type FunctionTable = *mut *mut *const c_void;

pub const CALLBACKS_TABLE: u32 = 1;
pub const CORE_MODULE: u32 = 1;
pub const CORE2_MODULE: u32 = 5;

#[repr(C)]
pub struct Callbacks {
    struct_size: usize,
    pub get_module_function_table:
        unsafe extern "C" fn(u32, *mut FunctionTable, *mut c_uint) -> c_int,
}

pub const PAYLOAD_EXTENSION: u16 = 2;
pub const COUNTERS_EXTENSION: u16 = 4;

/// `NVTX_PAYLOAD_TYPE_EXT`: the payload is the address of structured payloads.
const STRUCTURED_PAYLOADS: i32 = 0xDFBD_0009_u32 as i32;

/// `nvtxExtModuleInfo_t`, as far as it is read.
#[repr(C)]
pub struct Extension {
    nvtx_version: u16,
    struct_size: u16,
    pub(crate) module: u16,
    pub(crate) compatibility: u16,
    pub(crate) segment_count: usize,
    pub(crate) segments: *const Segment,
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
pub struct Segment {
    id: usize,
    pub slot_count: usize,
    pub slots: *mut *const c_void,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
pub struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: i32,
    /// The header calls this `reserved0`. It counts the structured payloads, if there are any.
    payload_count: i32,
    payload: u64,
    message_type: i32,
    message: *const c_void,
}

#[derive(Default)]
pub struct Message<'a> {
    pub text: Cow<'a, str>,
    pub category: u32,
    pub payload: Option<Payload>,
    pub structured: &'a [PayloadData],
}

/// What the payload extension's functions take in place of a message.
pub struct Payloads {
    pub first: *const PayloadData,
    pub count: usize,
}

/// The program's array as a slice, which is empty if `first` is null.
///
/// # Safety
/// `first` is null, or points to `count` items that are valid for `'a`.
#[inline]
pub unsafe fn array<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// A copy of the program's string, which is empty if `pointer` is null.
///
/// # Safety
/// `pointer` is null or a terminated string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { c_char::read(pointer) }.text.into_owned()
}

/// The forms that a message takes: NVTX's `A`, `W` and `Ex` functions.
pub trait Argument {
    /// # Safety
    /// `pointer` is null or valid for `'a`, as NVTX requires of its callers.
    unsafe fn read<'a>(pointer: *const Self) -> Message<'a>;
}

impl Argument for c_char {
    #[inline]
    unsafe fn read<'a>(pointer: *const Self) -> Message<'a> {
        if pointer.is_null() {
            return Message::default();
        }
        // SAFETY: the caller gives a terminated string.
        let text = unsafe { CStr::from_ptr(pointer) };
        // The strict check is much quicker than the lossy one, and nearly always passes.
        Message {
            text: text.to_str().map_or_else(|_| text.to_string_lossy(), Cow::Borrowed),
            ..Message::default()
        }
    }
}

impl Argument for wchar_t {
    unsafe fn read<'a>(pointer: *const Self) -> Message<'a> {
        if pointer.is_null() {
            return Message::default();
        }
        // SAFETY: the caller gives a terminated string, and a `wchar_t` is 32 bits on Linux.
        let units =
            unsafe { std::slice::from_raw_parts(pointer.cast::<u32>(), libc::wcslen(pointer)) };
        let characters =
            units.iter().map(|&unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER));
        Message { text: characters.collect(), ..Message::default() }
    }
}

impl Argument for Attributes {
    #[inline]
    unsafe fn read<'a>(pointer: *const Self) -> Message<'a> {
        // Programs often leave `size` at 0, so it is not checked. Every NVTX 3 layout is this long.
        // SAFETY: the caller gives null or valid attributes.
        let Some(attributes) = (unsafe { pointer.as_ref() }) else {
            return Message::default();
        };
        // SAFETY: the type says which member of the union is set. A registered string is a handle of ours.
        let text = unsafe {
            match attributes.message_type {
                1 => c_char::read(attributes.message.cast()).text,
                2 => wchar_t::read(attributes.message.cast()).text,
                3 => Cow::Borrowed(Interned::text_of(attributes.message.cast())),
                _ => Cow::Borrowed(""),
            }
        };
        let wide = attributes.payload;
        let narrow = wide as u32;
        let payload = match attributes.payload_type {
            1 => Some(Payload::Unsigned(wide)),
            2 => Some(Payload::Signed(wide as i64)),
            3 => Some(Payload::Float(f64::from_bits(wide))),
            4 => Some(Payload::Unsigned(narrow.into())),
            5 => Some(Payload::Signed((narrow as i32).into())),
            6 => Some(Payload::Float(f32::from_bits(narrow).into())),
            _ => None,
        };
        let structured = match (attributes.payload_type, attributes.payload_count) {
            // SAFETY: with this type, the payload is the address of `count` structured payloads.
            (STRUCTURED_PAYLOADS, count @ 1..) => unsafe { array(wide as _, count as usize) },
            _ => &[],
        };
        Message { text, category: attributes.category, payload, structured }
    }
}

impl Argument for Payloads {
    unsafe fn read<'a>(pointer: *const Self) -> Message<'a> {
        // SAFETY: only our own functions pass these, made from the program's arguments.
        let structured = unsafe { array((*pointer).first, (*pointer).count) };
        Message { structured, ..Message::default() }
    }
}
