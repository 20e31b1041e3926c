//! Running a client's callbacks, which may panic, or ask for what would wait on themselves.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use host::ForkLocal;

use crate::{Error, Result};

thread_local! {
    static IS_RESTRICTED: Cell<bool> = const { Cell::new(false) };
}

static PANICKED: ForkLocal<AtomicBool> = ForkLocal::new();

/// `None` if it panicked.
#[inline]
pub fn contained<T>(callback: impl FnOnce() -> T) -> Option<T> {
    let result = host::contain_panic(None, || Some(callback()));
    if result.is_none() {
        PANICKED.get_or_init(AtomicBool::default).store(true, Ordering::Relaxed);
    }
    result
}

/// For a callback that a flush may be waiting for.
pub fn restricted<T>(callback: impl FnOnce() -> T) -> T {
    let before = IS_RESTRICTED.replace(true);
    let result = callback();
    IS_RESTRICTED.set(before);
    result
}

pub fn refuse_if_restricted() -> Result<()> {
    if IS_RESTRICTED.get() || crate::markers::is_delivering() {
        Err(Error::InCallback)
    } else {
        Ok(())
    }
}

/// Each panic is reported once.
pub fn report_panic() -> Result<()> {
    if PANICKED.get().is_some_and(|panicked| panicked.swap(false, Ordering::Relaxed)) {
        Err(Error::CallbackPanicked)
    } else {
        Ok(())
    }
}
