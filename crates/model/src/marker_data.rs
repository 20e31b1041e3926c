//! What a program attaches to its markers besides text: category names, structured payloads and counters.
//!
//! Payloads are stored as the program's own bytes, and decoded outside it by the definitions here.
//! Types and flags keep NVTX's numbers.

use serde::{Deserialize, Serialize};

use crate::Payload;

/// What an id stands for within one marker domain of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MarkerDefinition {
    pub domain: String,
    pub id: u64,
    pub meaning: Meaning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meaning {
    Category {
        name: String,
    },
    Schema(PayloadSchema),
    Enum(PayloadEnum),
    Counter(MarkerCounter),
    /// A definition from a later release.
    Unknown,
}

/// The layout of a structured payload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PayloadSchema {
    /// `NVTX_PAYLOAD_SCHEMA_TYPE_*`.
    pub schema_type: u64,
    /// In bytes, or 0 if the program did not say.
    pub size: u64,
    /// The most by which an entry is aligned, or 0 for no limit.
    pub packing: u64,
    pub entries: Vec<SchemaEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SchemaEntry {
    pub name: String,
    /// `NVTX_PAYLOAD_ENTRY_TYPE_*`, or the id of a schema or an enum.
    pub entry_type: u64,
    /// `NVTX_PAYLOAD_ENTRY_FLAG_*`.
    pub flags: u64,
    /// The number of elements in an array or a string.
    pub length: u64,
    /// If the offset is 0, the entry follows the one before it.
    pub offset: u64,
    pub unit: Option<CounterUnit>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PayloadEnum {
    /// In bytes.
    pub size: u64,
    pub names: Vec<(u64, String)>,
}

/// A value, or a group of them, that the program samples itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MarkerCounter {
    pub name: String,
    /// The type of a sample, as in [`SchemaEntry::entry_type`].
    pub schema: u64,
    pub unit: Option<CounterUnit>,
    /// The `NVTX_TIMESTAMP_TYPE_*` of its batches' timestamps.
    pub clock: u64,
}

/// A sample of 1 stands for `numerator / denominator` of the named unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterUnit {
    pub name: String,
    pub numerator: u64,
    pub denominator: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MarkerData {
    /// A payload belongs to its thread's next marker, which has the same time.
    Payload(RawPayload),
    Sample(RawSample),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawPayload {
    /// The payload's type, as in [`SchemaEntry::entry_type`].
    pub schema: u64,
    pub bytes: Vec<u8>,
}

impl RawPayload {
    /// A payload can be a whole tensor, so only this much of one is kept. The same goes for a sample.
    pub const MAX_BYTES: usize = 4096;
}

/// One sample of a [`MarkerCounter`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawSample {
    pub domain: String,
    pub counter: u64,
    /// For a sample from a batch, the program's own timestamp, on the counter's clock.
    pub taken_at: Option<i64>,
    pub value: SampleValue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SampleValue {
    Number(Payload),
    /// Laid out as the counter's schema says.
    Bytes(Vec<u8>),
    /// Every value of the counter is 0.
    Zero,
    /// Stands for a whole batch that could not be split into timed samples.
    UnreadBatch,
}
