//! Records of API calls that are made from our own callbacks, for a process whose tracing is switched on late.
//!
//! Once CUDA has started, CUPTI can trace only a whole API. That triples the cost of tracing PyTorch, and leaves about
//! 100 ns on every call after it is switched off. Callbacks can still be had for single functions.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use model::Layer;

use super::thread_logs::ThreadLogs;
use crate::abi::Plain;
use crate::abi::activity::CUpti_ActivityAPI;
use crate::abi::callback::CUpti_CallbackData;
use crate::clock;

#[derive(Default)]
pub struct CallLog {
    is_on: AtomicBool,
    calls: ThreadLogs<(Layer, CUpti_ActivityAPI)>,
}

#[derive(Clone, Copy)]
struct OpenCall {
    correlation: u32,
    /// When the call began, or `None` if it began while the log was off.
    start: Option<u64>,
}

thread_local! {
    static RUNTIME_CALL: Cell<Option<OpenCall>> = const { Cell::new(None) };
    static DRIVER_CALL: Cell<Option<OpenCall>> = const { Cell::new(None) };
}

impl CallLog {
    pub fn set_on(&self, is_on: bool) {
        self.is_on.store(is_on, Ordering::Release);
    }

    /// As CUPTI does, this leaves out the driver calls that the runtime makes. They have the runtime call's id.
    #[inline]
    pub fn call_begins(&self, layer: Layer, data: &CUpti_CallbackData) {
        let correlation = data.correlationId;
        let is_on = self.is_on.load(Ordering::Acquire);
        let open = || Some(OpenCall { correlation, start: is_on.then(clock::program_time) });
        // A runtime call is noted even while the log is off, or its driver call could pass for the program's own.
        if layer == Layer::Runtime {
            RUNTIME_CALL.set(open());
        } else if is_on && RUNTIME_CALL.get().is_none_or(|outer| outer.correlation != correlation) {
            DRIVER_CALL.set(open());
        }
    }

    /// Returns how many calls are waiting in this thread's part of the log.
    ///
    /// # Safety
    /// `data` must be CUPTI's data for the exit of a call.
    #[inline]
    pub unsafe fn call_ends(
        &self,
        layer: Layer,
        callback_id: u32,
        data: &CUpti_CallbackData,
    ) -> usize {
        let open = if layer == Layer::Runtime { RUNTIME_CALL.take() } else { DRIVER_CALL.take() };
        let open = open.filter(|open| open.correlation == data.correlationId);
        let Some(OpenCall { correlation, start: Some(start) }) = open else { return 0 };
        let record = CUpti_ActivityAPI {
            cbid: callback_id,
            start,
            end: clock::program_time(),
            threadId: host::thread_id(),
            correlationId: correlation,
            // SAFETY: at the exit of a call, this is null or leads to its result.
            returnValue: unsafe { data.functionReturnValue.as_ref() }.copied().unwrap_or(0),
            ..Plain::zeroed()
        };
        self.calls.push((layer, record))
    }

    pub fn take_calls(&self) -> Vec<(Layer, CUpti_ActivityAPI)> {
        self.calls.take_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(correlation: u32) -> CUpti_CallbackData {
        // SAFETY: the structure has only integers and pointers, for which zero is valid.
        CUpti_CallbackData { correlationId: correlation, ..unsafe { std::mem::zeroed() } }
    }

    #[test]
    fn a_launch_that_was_in_the_runtime_when_the_log_came_on_is_left_out_whole() {
        let log = CallLog::default();
        for correlation in [7, 8] {
            log.call_begins(Layer::Runtime, &call(correlation));
            log.set_on(true);
            log.call_begins(Layer::Driver, &call(correlation));
            for layer in [Layer::Driver, Layer::Runtime] {
                // SAFETY: the result's pointer is null.
                unsafe { log.call_ends(layer, 1, &call(correlation)) };
            }
        }
        let logged = log.take_calls().into_iter().map(|(layer, call)| (layer, call.correlationId));
        assert_eq!(Vec::from_iter(logged), [(Layer::Runtime, 8)]);
    }
}
