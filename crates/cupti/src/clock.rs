//! The clock that CUPTI stamps records with, which also tells our driver calls from the program's.
//!
//! CUPTI traces the calls that we make from a callback as if the program had made them, and under
//! the correlation id of the program's call. It reads this clock on the calling thread, so the last
//! bit of the time can say whose call it was.

use std::cell::Cell;

thread_local! {
    static IN_OUR_CODE: Cell<bool> = const { Cell::new(false) };
}

pub extern "C" fn now() -> u64 {
    host::now() & !1 | u64::from(IN_OUR_CODE.get())
}

/// The current time, marked as that of a call which the program made.
#[inline]
pub fn program_time() -> u64 {
    host::now() & !1
}

/// Runs `body`, whose driver calls are to be left out of the trace.
#[inline]
pub fn untraced(body: impl FnOnce()) {
    let before = IN_OUR_CODE.replace(true);
    host::contain_panic((), body);
    IN_OUR_CODE.set(before);
}

#[inline]
pub fn is_in_our_code() -> bool {
    IN_OUR_CODE.get()
}

/// Whether a call with these times was one of ours.
#[inline]
pub fn is_untraced(start: u64, end: u64) -> bool {
    start & end & 1 == 1
}
