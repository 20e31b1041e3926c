//! Changes in a context's local-memory reservation, which CUPTI has no record for.
//!
//! The driver keeps a stack for every thread that the GPU can hold at once, and enlarges them all
//! when a kernel needs more. The size is read before and after each call that may do so.

use std::cell::Cell;
use std::sync::Mutex;

use foldhash::HashMap;
use model::{Body, MemoryOperation, Record, Scratch, Span};

use crate::client::Client;
use crate::subscriber::DriverCall;

#[derive(Default)]
pub struct ScratchWatch {
    /// The last known stack size of each context, by its id. Threads share it, so that those which see the same
    /// change report it once.
    stack_bytes: Mutex<HashMap<u32, u64>>,
}

thread_local! {
    static CALL_BEGAN: Cell<Option<u64>> = const { Cell::new(None) };
}

impl ScratchWatch {
    pub fn before(&self, client: &Client, call: &DriverCall) {
        if let Some(bytes) = client.driver.stack_bytes() {
            host::lock(&self.stack_bytes).entry(call.context_id).or_insert(bytes);
            CALL_BEGAN.set(Some(host::now()));
        }
    }

    #[inline]
    pub fn after(&self, client: &Client, call: &DriverCall) {
        if let Some(record) = CALL_BEGAN.take().and_then(|start| self.change(client, call, start)) {
            client.sink.records(&[record]);
        }
    }

    fn change(&self, client: &Client, call: &DriverCall, start: u64) -> Option<Record> {
        let mut stack_bytes = host::lock(&self.stack_bytes);
        let now = client.driver.stack_bytes()?;
        let before = stack_bytes.insert(call.context_id, now).filter(|&before| before != now)?;
        let (device, context) = client.cupti.identify(call.context).ok()?;
        let gpu = client.devices().get(device as usize)?;
        let resident_threads =
            u64::from(gpu.compute_units * gpu.max_waves_per_unit * gpu.wave_size);
        let operation =
            if now > before { MemoryOperation::Allocate } else { MemoryOperation::Free };
        let bytes = now.abs_diff(before) * resident_threads;
        let body = Body::Scratch(Scratch::of_context(operation, device, context, bytes, now));
        let span = Span { start, end: host::now() };
        Some(Record::new(span, host::thread_id(), call.correlation, body))
    }
}
