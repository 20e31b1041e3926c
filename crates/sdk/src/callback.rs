//! Running a client's callbacks, which may panic, or ask for what would wait on themselves.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use host::ForkLocal;

use crate::{Error, Result};

thread_local! {
    static IS_RESTRICTED: Cell<bool> = const { Cell::new(false) };
}

static PANICKED: ForkLocal<AtomicBool> = ForkLocal::new();

/// Runs a callback, and returns `None` if it panicked. The next flush reports that.
#[inline]
pub fn contained<T>(callback: impl FnOnce() -> T) -> Option<T> {
    let result = host::contain_panic(None, || Some(callback()));
    if result.is_none() {
        PANICKED.get_or_init(AtomicBool::default).store(true, Ordering::Relaxed);
    }
    result
}

/// Runs a callback that a flush, a start or a stop may be waiting for, and so must not ask for one itself.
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

/// Fails if a callback has panicked since this was last asked.
pub fn report_panic() -> Result<()> {
    if PANICKED.get().is_some_and(|panicked| panicked.swap(false, Ordering::Relaxed)) {
        Err(Error::CallbackPanicked)
    } else {
        Ok(())
    }
}
