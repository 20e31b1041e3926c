//! Counting the streams that are being captured into graphs.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::driver::Driver;
use crate::subscriber::{Action, DriverCall};

/// The number of streams that are being captured. While it is 0, no launch needs to ask the driver.
#[derive(Default)]
pub struct Captures(AtomicU32);

thread_local! {
    /// Whether the call in progress has been counted as beginning a capture, or will end one.
    static CHANGES_CAPTURES: Cell<bool> = const { Cell::new(false) };
}

impl Captures {
    #[inline]
    pub fn any(&self) -> bool {
        self.0.load(Ordering::Acquire) > 0
    }

    /// Whether a call only adds to a graph, or ends its capture, and so runs nothing.
    #[inline]
    pub fn includes(&self, driver: &Driver, call: &DriverCall) -> bool {
        let (Action::LaunchKernel { stream, .. }
        | Action::LaunchGraph { stream, .. }
        | Action::EndCapture { stream }) = call.action
        else {
            return false;
        };
        // SAFETY: the stream is the one that the program is passing to the driver.
        self.any() && unsafe { driver.is_capturing(stream) }
    }

    /// Takes the entry of a call that begins or ends a capture.
    pub fn call_begins(&self, driver: &Driver, call: &DriverCall) {
        if matches!(call.action, Action::BeginCapture) {
            self.0.fetch_add(1, Ordering::AcqRel);
            CHANGES_CAPTURES.set(true);
        } else {
            // The call's result cannot say this, since a capture that failed ends too.
            CHANGES_CAPTURES.set(self.includes(driver, call));
        }
    }

    /// Takes the exit of a call that begins or ends a capture.
    pub fn call_ends(&self, call: &DriverCall, succeeded: bool) {
        let capture_goes_on = succeeded && matches!(call.action, Action::BeginCapture);
        if CHANGES_CAPTURES.take() && !capture_goes_on {
            self.0.fetch_sub(1, Ordering::AcqRel);
        }
    }
}
