//! Adding up samples or counts by instruction, and sending the totals about once a second.
//!
//! A busy GPU gives millions of samples a second, but at only a few thousand instructions.

use std::ffi::CStr;

use foldhash::HashMap;
use model::{Body, GpuFunction, InstructionValue, InstructionValues, Metadata, Record, Span};

use crate::client::Client;
use crate::modules::module_checksum;

/// How often totals are sent. A program that is killed loses the values of one such period at most.
const SENDING_PERIOD_NS: u64 = 1_000_000_000;
/// A record has this many values at most, so that it fits a small buffer.
const RECORD_VALUES: usize = 4096;

/// The values of one GPU.
pub struct InstructionLog {
    client: &'static Client,
    device: u32,
    period_cycles: u64,
    /// The ids of functions, by their module's checksum and their name. CUPTI also gives each an index, but that is
    /// always 0 with exact counts.
    function_ids: HashMap<u64, HashMap<Box<CStr>, u32>>,
    /// What has not been sent yet, by the id of its function.
    unsent: HashMap<u32, FunctionTotals>,
    unsent_since: u64,
}

#[derive(Default)]
pub struct FunctionTotals {
    pub launches: u64,
    /// The totals, by the instruction's offset and the metric's id.
    values: HashMap<(u32, u32), u64>,
}

impl FunctionTotals {
    #[inline]
    pub fn add(&mut self, offset: u32, metric: u32, value: u64) {
        if value > 0 {
            *self.values.entry((offset, metric)).or_default() += value;
        }
    }
}

impl InstructionLog {
    pub fn new(client: &'static Client, device: u32, period_cycles: u64) -> Self {
        Self {
            client,
            device,
            period_cycles,
            function_ids: HashMap::default(),
            unsent: HashMap::default(),
            unsent_since: host::now(),
        }
    }

    /// Announces one of [`model::instruction_metrics`], and returns its id.
    pub fn add_metric(&self, name: String) -> u32 {
        let id = self.client.sink.next_id();
        self.client.sink.metadata(Metadata::InstructionMetric { id, name });
        id
    }

    /// A function's unsent totals. The function is announced to the sink the first time.
    pub fn totals_of(&mut self, cubin_crc: u64, name: &CStr) -> &mut FunctionTotals {
        let module = module_checksum(cubin_crc);
        let ids = self.function_ids.entry(module).or_default();
        let id = ids.get(name).copied().unwrap_or_else(|| {
            let id = self.client.sink.next_id();
            let mangled_name = name.to_string_lossy().into_owned();
            self.client.sink.metadata(Metadata::GpuFunction(GpuFunction {
                id,
                mangled_name,
                module,
            }));
            ids.insert(name.into(), id);
            id
        });
        self.unsent.entry(id).or_default()
    }

    pub fn send_if_due(&mut self) {
        if host::now() >= self.unsent_since + SENDING_PERIOD_NS {
            self.send();
        }
    }

    pub fn send(&mut self) {
        let span = Span { start: self.unsent_since, end: host::now() };
        self.unsent_since = span.end;
        let mut records = Vec::new();
        for (function, totals) in self.unsent.drain() {
            let mut values = Vec::from_iter(totals.values);
            // In this order the values compress well.
            values.sort_unstable();
            let mut launches = totals.launches;
            for part in values.chunks(RECORD_VALUES) {
                let part = part.iter().map(|&((offset, metric), value)| InstructionValue {
                    offset,
                    metric,
                    value,
                });
                let body = InstructionValues {
                    function,
                    device: self.device,
                    launches: std::mem::take(&mut launches),
                    period_cycles: self.period_cycles,
                    values: part.collect(),
                };
                records.push(Record::new(span, 0, 0, Body::InstructionValues(body)));
            }
        }
        self.client.sink.records(&records);
    }
}
