//! Annotations that the program makes through NVTX or ROCTx.
//!
//! The program records each end of a range as a [`Marker`], so that a range which never ends is still seen. The
//! timeline pairs those into [`Range`]s. A source that knows both ends may record a `Range` directly.

use serde::{Deserialize, Serialize};

use super::declaration::{Condition, Declaration, Name, RecordBody, Renumber};
use super::{Body, Placement};
use crate::column::columns;
use crate::{Column, Domain, RawPayload, Record, Span, Text, Value};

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

impl MarkerAction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mark => "MARK",
            Self::Push => "PUSH",
            Self::Pop => "POP",
            Self::Start => "START",
            Self::End => "END",
        }
    }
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

/// A mark, or one end of a range. Inside the program its text is not interned, so names that embed a step
/// number cost no memory there.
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

impl Marker<&str> {
    pub fn with_owned_text(&self) -> Marker {
        let Self { action, domain, text, category, payload } = *self;
        Marker { action, domain: domain.into(), text: text.into(), category, payload }
    }
}

/// A marker whose text is borrowed from the program, or from the capture that is being read.
#[derive(Clone, Debug)]
pub struct MarkerEvent<'a> {
    pub time: u64,
    pub thread: u32,
    /// The id of a start/end range, or else 0.
    pub range: u64,
    pub marker: Marker<&'a str>,
}

impl MarkerEvent<'_> {
    pub fn to_record(&self) -> Record {
        let body = Body::Marker(self.marker.with_owned_text());
        Record::new(Span::instant(self.time), self.thread, self.range, body)
    }
}

/// A mark, or both ends of a range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub kind: RangeKind,
    pub domain: Text,
    pub text: Text,
    pub category: u32,
    pub payload: Option<Payload>,
    /// The structured payloads of both ends, as the program's own bytes.
    pub structured: Vec<RawPayload>,
    /// Whether the range was never closed. It then ends at the last time seen in its process.
    pub unfinished: bool,
}

impl Range {
    /// The memory that the range holds outside itself.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        let structured: usize = self.structured.iter().map(|raw| raw.bytes.len()).sum();
        self.domain.heap_bytes() + self.text.heap_bytes() + structured
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RangeKind {
    Mark,
    /// The range covers its own thread.
    PushPop,
    /// The range covers its whole process.
    StartEnd,
}

impl RangeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mark => "MARK",
            Self::PushPop => "PUSH_POP",
            Self::StartEnd => "START_END",
        }
    }
}

const RANGE_COLUMNS: &[Column] = columns!(Body::Range(range) | Body::Collective(range) => {
    domain: Value::text(&range.domain),
    kind: Value::text(range.kind.name()),
    category: Value::integer(range.category),
    payload: Value::Number(range.payload),
});

pub(super) const RANGE: Declaration = Declaration {
    name: "marker_api",
    noun: "marker",
    domain: Some(Domain::Marker),
    recorded: Condition::Never,
    shown: Condition::DomainIsTraced,
    columns: RANGE_COLUMNS,
};

/// A call of NCCL or RCCL, which is a range in [`Marker::COLLECTIVE_DOMAIN`].
pub(super) const COLLECTIVE: Declaration = Declaration {
    name: "rccl_api",
    noun: "collective call",
    domain: Some(Domain::Collective),
    ..RANGE
};

impl RecordBody for Range {
    fn name(&self) -> Name<'_> {
        Name::Given(&self.text)
    }

    fn operation(&self) -> &'static str {
        self.kind.name()
    }

    fn placement(&self) -> Option<&Placement> {
        None
    }

    fn renumber(&mut self, _: &mut impl Renumber) -> Option<()> {
        Some(())
    }
}
