//! Counting the streams that are being captured into graphs.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::driver::Driver;
use crate::subscriber::{Action, DriverCall};

pub struct Captures {
    /// How many streams are known to be capturing. While it is 0, a launch seldom needs to ask the driver.
    count: AtomicU32,
    /// Whether CUPTI was there from the start. If not, a capture may have begun unseen.
    has_seen_all: bool,
}

thread_local! {
    /// Whether the call in progress has been counted as beginning a capture, or will end one.
    static CHANGES_CAPTURES: Cell<bool> = const { Cell::new(false) };
    /// Whether the thread has launched outside a capture, and so is in none that began unseen.
    static HAS_RUN_WORK: Cell<bool> = const { Cell::new(false) };
}

impl Captures {
    pub fn new(has_seen_all: bool) -> Self {
        Self { count: AtomicU32::new(0), has_seen_all }
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.count.load(Ordering::Acquire) > 0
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
        if !self.any() && (self.has_seen_all || HAS_RUN_WORK.get()) {
            return false;
        }
        // SAFETY: the stream is the one that the program is passing to the driver.
        let is_capturing = unsafe { driver.is_capturing(stream) };
        HAS_RUN_WORK.set(HAS_RUN_WORK.get() || !is_capturing);
        is_capturing
    }

    /// Handles the entry of a call that begins or ends a capture.
    pub fn call_begins(&self, driver: &Driver, call: &DriverCall) {
        if matches!(call.action, Action::BeginCapture) {
            self.count.fetch_add(1, Ordering::AcqRel);
            CHANGES_CAPTURES.set(true);
        } else {
            // The call's result cannot say whether it ends a capture, since a capture that failed ends too.
            CHANGES_CAPTURES.set(self.includes(driver, call));
        }
    }

    /// Handles the exit of a call that begins or ends a capture.
    pub fn call_ends(&self, call: &DriverCall, succeeded: bool) {
        let capture_goes_on = succeeded && matches!(call.action, Action::BeginCapture);
        if CHANGES_CAPTURES.take() && !capture_goes_on {
            // A capture that began unseen was never counted.
            let _ = self
                .count
                .fetch_update(Ordering::AcqRel, Ordering::Acquire, |it| it.checked_sub(1));
        }
    }
}
