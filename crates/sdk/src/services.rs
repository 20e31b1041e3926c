//! What one context has asked for, and routing records to its buffers.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use backend::{SamplingChoice, StackSource};
use model::{Body, Layer, MarkerEvent, Metadata, Record};

use crate::operations::Channel;
use crate::{Buffer, CallEvent, Dispatch, Operations, Verdict, names};

type MarkerCallback = Box<dyn Fn(&MarkerEvent) + Send + Sync>;
type RecordCallback = Box<dyn Fn(&Record) + Send + Sync>;
type MetadataCallback = Box<dyn Fn(&Metadata) + Send + Sync>;
type ModuleCallback = Box<dyn Fn(u64, &[u8]) + Send + Sync>;

/// Sends the records of one channel to a buffer.
pub(crate) struct Tracing {
    pub channel: Channel,
    pub operations: Operations,
    pub buffer: Buffer,
}

pub(crate) struct CounterCollection {
    pub choose: Box<dyn Fn(&Dispatch) -> Verdict + Send + Sync>,
    pub buffer: Buffer,
}

pub(crate) struct CallCallback {
    pub layer: Layer,
    pub operations: Operations,
    pub callback: Box<dyn Fn(&CallEvent) + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Services {
    pub tracing: Vec<Tracing>,
    pub counter_collection: Option<CounterCollection>,
    pub on_call: Vec<CallCallback>,
    pub on_marker: Option<MarkerCallback>,
    pub on_marker_data: Option<RecordCallback>,
    pub on_metadata: Option<MetadataCallback>,
    pub on_module: Option<ModuleCallback>,
    pub sampling: Option<SamplingChoice>,
    pub stacks: Option<&'static dyn StackSource>,
    /// Once this is set, only [`crate::stop_dropped_contexts`] can stop these services.
    pub context_is_dropped: AtomicBool,
    /// Whether each function's calls are wanted, by its id. The vendor also records what other contexts asked for.
    takes_function: Mutex<HashMap<u32, bool>>,
}

impl Services {
    #[inline]
    pub fn tracing_of(&self, channel: Channel) -> Option<&Tracing> {
        self.tracing.iter().find(|tracing| tracing.channel == channel)
    }

    pub fn call_callback_of(&self, layer: Layer) -> Option<&CallCallback> {
        self.on_call.iter().find(|on_call| on_call.layer == layer)
    }

    pub fn needs_gpu(&self) -> bool {
        self.counter_collection.is_some()
            || !self.on_call.is_empty()
            || self.tracing.iter().any(|tracing| tracing.channel != Channel::MARKERS)
    }

    pub fn needs_markers(&self) -> bool {
        self.on_marker.is_some() || self.tracing_of(Channel::MARKERS).is_some()
    }

    /// Each buffer once, however many services share it.
    pub fn buffers(&self) -> Vec<&Buffer> {
        let of_tracing = self.tracing.iter().map(|tracing| &tracing.buffer);
        let of_counters = self.counter_collection.iter().map(|collection| &collection.buffer);
        let mut buffers: Vec<&Buffer> = Vec::new();
        for buffer in of_tracing.chain(of_counters) {
            if !buffers.iter().any(|known| known.is(buffer)) {
                buffers.push(buffer);
            }
        }
        buffers
    }

    pub fn route(&self, records: &[Record]) {
        let destinations = Vec::from_iter(records.iter().map(|record| self.destination(record)));
        for buffer in self.buffers() {
            let addressed = records.iter().zip(&destinations);
            let routed = addressed.filter(|(_, to)| to.is_some_and(|to| to.is(buffer)));
            buffer.push(routed.map(|(record, _)| record.clone()));
        }
    }

    fn destination(&self, record: &Record) -> Option<&Buffer> {
        if let Body::Counters(_) = record.body {
            return self.counter_collection.as_ref().map(|collection| &collection.buffer);
        }
        let Tracing { operations, buffer, .. } = self.tracing_of(Channel::of(&record.body))?;
        let is_wanted = match (operations, &record.body) {
            (Operations::All, _) => true,
            (_, Body::Call(call)) => *host::lock(&self.takes_function)
                .entry(call.function)
                .or_insert_with(|| operations.include(&names::function_name(call.function))),
            (_, body) => operations.include(body.operation()),
        };
        is_wanted.then_some(buffer)
    }
}
