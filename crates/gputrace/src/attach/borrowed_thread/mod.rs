//! Making a thread of another process call a function, and then go on as if nothing had happened.
//!
//! The thread's registers are saved on its own stack, in the form of a signal frame. The function returns into libc's
//! `sigreturn`, which restores them. So gputrace lets go of the thread before the call begins, and the process is
//! unharmed whenever gputrace dies.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

#[cfg(target_arch = "x86_64")]
mod safe_points;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use std::path::Path;

#[cfg(target_arch = "x86_64")]
pub use x86_64::start_call;

use super::loaded_library::AddressSpace;

pub const LIBC: &[&str] = &["libc.so", "libc-"];

/// A call of a function that takes a path and a number.
pub struct Call<'a> {
    /// Finds the function's address. It is called only while the loader is idle, so that it never finds a library that
    /// is half loaded.
    pub find_function: fn(&AddressSpace) -> Option<u64>,
    pub path: &'a Path,
    pub number: u64,
}

pub enum Refusal {
    /// No thread can be borrowed now, but one may be at the next try.
    NoSafeThread,
    NotPermitted,
    Unsupported(&'static str),
}

#[cfg(not(target_arch = "x86_64"))]
pub fn start_call(
    _: &procfs::process::Process,
    _: &dyn Fn() -> Option<AddressSpace>,
    _: &Call,
) -> Result<(), Refusal> {
    Err(Refusal::Unsupported("gputrace can attach only on x86-64"))
}
