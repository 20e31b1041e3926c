//! Annotations that the program makes through NVTX or ROCTx.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarkerAction {
    Mark,
    /// Opens a range on the thread's stack for the marker's domain.
    Push,
    Pop,
    /// Opens a range that any thread may end, by its id.
    Start,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
}

impl Payload {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Unsigned(value) => value as f64,
            Self::Signed(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// Text is held in the record and never interned, so names that embed a step number cost no memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker<Text = String> {
    pub action: MarkerAction,
    /// Empty for the default domain.
    pub domain: Text,
    /// Empty on `Pop` and `End`.
    pub text: Text,
    pub category: u32,
    pub payload: Option<Payload>,
}

impl Marker {
    /// The domain in which NCCL marks its own calls.
    pub const COLLECTIVE_DOMAIN: &str = "NCCL";
}

/// A marker as it is being made, on the program's thread.
#[derive(Clone, Debug)]
pub struct MarkerEvent<'a> {
    pub time: u64,
    pub thread: u32,
    /// The id of a start/end range, else 0.
    pub range: u64,
    pub marker: Marker<&'a str>,
}

impl MarkerEvent<'_> {
    pub fn to_record(&self) -> crate::Record {
        let Marker { action, domain, text, category, payload } = self.marker;
        let marker = Marker { action, domain: domain.into(), text: text.into(), category, payload };
        crate::Record {
            span: crate::Span::instant(self.time),
            thread: self.thread,
            correlation: self.range,
            body: crate::Body::Marker(marker),
        }
    }
}
