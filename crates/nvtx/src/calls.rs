//! The functions that stand behind `nvtxRangePushA` and the rest.
//!
//! Each is called by the program under NVTX's contract: pointers are null or valid, and handles are
//! ones that we returned.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::wchar_t;
use model::{Marker, MarkerAction, MarkerData, MarkerEvent};

use crate::abi::{Argument, Attributes, Message, Payloads};
use crate::depths::change_depth;
use crate::handles::Interned;
use crate::payloads::PayloadData;
use crate::{LISTENER, Listener, definitions, rare_call};

/// Slots of the `CORE` module, by callback id.
pub fn core() -> [(usize, *const c_void); 15] {
    [
        (1, mark::<Attributes> as _),
        (2, mark::<c_char> as _),
        (3, mark::<wchar_t> as _),
        (4, start::<Attributes> as _),
        (5, start::<c_char> as _),
        (6, start::<wchar_t> as _),
        (7, end as _),
        (8, push::<Attributes> as _),
        (9, push::<c_char> as _),
        (10, push::<wchar_t> as _),
        (11, pop as _),
        (12, name_category::<c_char> as _),
        (13, name_category::<wchar_t> as _),
        (14, name_thread::<c_char> as _),
        (15, name_thread::<wchar_t> as _),
    ]
}

/// Slots of the `CORE2` module, by callback id.
pub fn core2() -> [(usize, *const c_void); 11] {
    [
        (1, mark_in::<Attributes> as _),
        (2, start_in::<Attributes> as _),
        (3, end_in as _),
        (4, push_in::<Attributes> as _),
        (5, pop_in as _),
        (8, name_category_in::<c_char> as _),
        (9, name_category_in::<wchar_t> as _),
        (10, register_string::<c_char> as _),
        (11, register_string::<wchar_t> as _),
        (12, create_domain::<c_char> as _),
        (13, create_domain::<wchar_t> as _),
    ]
}

/// Slots of the payload extension that make markers. These have payloads and no text.
pub fn payload() -> [(usize, *const c_void); 5] {
    [
        (2, mark_with_payload as _),
        (3, push_with_payload as _),
        (4, pop_with_payload as _),
        (5, start_with_payload as _),
        (6, end_with_payload as _),
    ]
}

#[inline]
unsafe fn emit<A: Argument>(
    action: MarkerAction,
    domain: *const Interned,
    message: *const A,
    range: u64,
) {
    host::contain_panic_only((), || {
        let Some(listener) = LISTENER.get() else { return };
        // SAFETY: NVTX's contract.
        let domain = unsafe { Interned::text_of(domain) };
        // SAFETY: NVTX's contract.
        let Message { text, category, payload, structured } = unsafe { A::read(message) };
        let marker = Marker { action, domain, text: &*text, category, payload };
        let event = MarkerEvent { time: host::now(), thread: host::thread_id(), range, marker };
        if category != 0 {
            definitions::repeat_inherited();
        }
        if !structured.is_empty() {
            // SAFETY: NVTX's contract.
            unsafe { emit_payloads(*listener, &event, structured) };
        }
        listener.marker(&event);
    });
}

#[inline(never)]
unsafe fn emit_payloads(listener: &dyn Listener, event: &MarkerEvent, payloads: &[PayloadData]) {
    definitions::repeat_inherited();
    for payload in payloads {
        // SAFETY: NVTX's contract.
        listener.data(event.time, event.thread, MarkerData::Payload(unsafe { payload.copy() }));
    }
}

unsafe extern "C" fn mark_in<A: Argument>(domain: *const Interned, message: *const A) {
    // SAFETY: NVTX's contract.
    unsafe { emit(MarkerAction::Mark, domain, message, 0) }
}

unsafe extern "C" fn start_in<A: Argument>(domain: *const Interned, message: *const A) -> u64 {
    static NEXT_RANGE: AtomicU64 = AtomicU64::new(1);
    let range = NEXT_RANGE.fetch_add(1, Ordering::Relaxed);
    // SAFETY: NVTX's contract.
    unsafe { emit(MarkerAction::Start, domain, message, range) };
    range
}

unsafe extern "C" fn end_in(domain: *const Interned, range: u64) {
    // SAFETY: NVTX's contract.
    unsafe { emit(MarkerAction::End, domain, null::<c_char>(), range) }
}

unsafe extern "C" fn push_in<A: Argument>(domain: *const Interned, message: *const A) -> c_int {
    // SAFETY: NVTX's contract.
    unsafe { emit(MarkerAction::Push, domain, message, 0) };
    change_depth(domain, 1)
}

unsafe extern "C" fn pop_in(domain: *const Interned) -> c_int {
    // SAFETY: NVTX's contract.
    unsafe { emit(MarkerAction::Pop, domain, null::<c_char>(), 0) };
    change_depth(domain, -1)
}

unsafe extern "C" fn mark<A: Argument>(message: *const A) {
    // SAFETY: NVTX's contract; null is the default domain.
    unsafe { mark_in(null(), message) }
}

unsafe extern "C" fn start<A: Argument>(message: *const A) -> u64 {
    // SAFETY: as in `mark`.
    unsafe { start_in(null(), message) }
}

unsafe extern "C" fn end(range: u64) {
    // SAFETY: as in `mark`.
    unsafe { end_in(null(), range) }
}

unsafe extern "C" fn push<A: Argument>(message: *const A) -> c_int {
    // SAFETY: as in `mark`.
    unsafe { push_in(null(), message) }
}

unsafe extern "C" fn pop() -> c_int {
    // SAFETY: as in `mark`.
    unsafe { pop_in(null()) }
}

unsafe extern "C" fn mark_with_payload(
    domain: *const Interned,
    first: *const PayloadData,
    count: usize,
) {
    // SAFETY: NVTX's contract.
    unsafe { mark_in(domain, &Payloads { first, count }) }
}

unsafe extern "C" fn push_with_payload(
    domain: *const Interned,
    first: *const PayloadData,
    count: usize,
) -> c_int {
    // SAFETY: NVTX's contract.
    unsafe { push_in(domain, &Payloads { first, count }) }
}

unsafe extern "C" fn pop_with_payload(
    domain: *const Interned,
    first: *const PayloadData,
    count: usize,
) -> c_int {
    // SAFETY: NVTX's contract.
    unsafe { emit(MarkerAction::Pop, domain, &Payloads { first, count }, 0) };
    change_depth(domain, -1)
}

unsafe extern "C" fn start_with_payload(
    domain: *const Interned,
    first: *const PayloadData,
    count: usize,
) -> u64 {
    // SAFETY: NVTX's contract.
    unsafe { start_in(domain, &Payloads { first, count }) }
}

unsafe extern "C" fn end_with_payload(
    domain: *const Interned,
    range: u64,
    first: *const PayloadData,
    count: usize,
) {
    // SAFETY: NVTX's contract.
    unsafe { emit(MarkerAction::End, domain, &Payloads { first, count }, range) }
}

unsafe extern "C" fn name_category_in<A: Argument>(
    domain: *const Interned,
    category: u32,
    name: *const A,
) {
    // SAFETY: NVTX's contract.
    rare_call((), || unsafe {
        definitions::name_category(Interned::text_of(domain), category, &A::read(name).text);
    });
}

unsafe extern "C" fn name_category<A: Argument>(category: u32, name: *const A) {
    // SAFETY: as in `mark`.
    unsafe { name_category_in(null(), category, name) }
}

unsafe extern "C" fn name_thread<A: Argument>(thread: u32, name: *const A) {
    rare_call((), || {
        // NVTX asks for the kernel's thread id, but many programs pass `pthread_self()`.
        // SAFETY: pthread_self has no preconditions.
        let names_itself = thread == unsafe { libc::pthread_self() } as u32;
        let thread = if names_itself { host::thread_id() } else { thread };
        if let Some(listener) = LISTENER.get() {
            // SAFETY: NVTX's contract.
            let name = unsafe { A::read(name) }.text;
            host::on_own_stack(|| listener.thread_named(thread, &name));
        }
    });
}

unsafe extern "C" fn create_domain<A: Argument>(name: *const A) -> *const Interned {
    // SAFETY: NVTX's contract.
    rare_call(null(), || Interned::handle(&unsafe { A::read(name) }.text))
}

unsafe extern "C" fn register_string<A: Argument>(
    _domain: *const Interned,
    text: *const A,
) -> *const Interned {
    // SAFETY: NVTX's contract. Domains and strings are both just interned text.
    unsafe { create_domain(text) }
}
