//! A range on its way from the pairing of markers to the join.
//!
//! All of a process's ranges wait between those stages, mostly on disk. So the usual range, which has only an
//! interned text, is kept in a few words, and anything else goes in a box.

use model::{Attributes, Range, RangeKind, RawPayload, Span, Text};
use serde::{Deserialize, Serialize};

use crate::event::time_order;
use crate::sorter::Sortable;

/// A mark, or a range. Until a range has been paired, its span is only its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairedRange {
    #[serde(with = "fixed_width_span")]
    pub span: Span,
    pub thread: u32,
    /// The chunk in which the range began. Only pairing and bookmarks use it.
    pub(crate) first_chunk: u32,
    /// The ids of interned texts. They are not used if there are `details`.
    domain: u16,
    text: u16,
    pub(crate) kind: RangeKind,
    pub(crate) unfinished: bool,
    details: Option<Box<(Range, Attributes)>>,
}

impl PairedRange {
    #[inline(always)]
    pub(crate) fn new(
        span: Span,
        thread: u32,
        first_chunk: u32,
        range: Range,
        attributes: Attributes,
    ) -> Self {
        let Range { kind, unfinished, .. } = range;
        let plain =
            Self { span, thread, first_chunk, domain: 0, text: 0, kind, unfinished, details: None };
        let has_more = range.category != 0
            || range.payload.is_some()
            || !range.structured.is_empty()
            || !attributes.is_empty();
        match range.domain.id().zip(range.text.id()) {
            Some((domain, text)) if !has_more => Self { domain, text, ..plain },
            _ => Self { details: Some(Box::new((range, attributes))), ..plain },
        }
    }

    #[inline]
    pub fn text(&self) -> Text {
        self.details.as_ref().map_or(Text::with_id(self.text), |details| details.0.text.clone())
    }

    #[inline]
    pub(crate) fn domain(&self) -> Text {
        self.details.as_ref().map_or(Text::with_id(self.domain), |details| details.0.domain.clone())
    }

    #[inline(always)]
    pub(crate) fn into_range(self) -> (Range, Attributes) {
        let Self { kind, unfinished, .. } = self;
        if let Some(details) = self.details {
            return (Range { unfinished, ..details.0 }, details.1);
        }
        let range = Range {
            kind,
            domain: Text::with_id(self.domain),
            text: Text::with_id(self.text),
            category: 0,
            payload: None,
            structured: Vec::new(),
            unfinished,
        };
        (range, Attributes::default())
    }

    /// Adds the structured payloads that came with the range's end.
    #[cold]
    pub(crate) fn with_payloads(self, payloads: Vec<RawPayload>) -> Self {
        let Self { span, thread, first_chunk, .. } = self;
        let (mut range, attributes) = self.into_range();
        range.structured.extend(payloads);
        Self::new(span, thread, first_chunk, range, attributes)
    }
}

impl Sortable for PairedRange {
    type Key = (u64, u64);

    #[inline]
    fn key(&self) -> Self::Key {
        time_order(self.span)
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        let bytes = |details: &(Range, Attributes)| {
            size_of_val(details) + details.0.heap_bytes() + details.1.heap_bytes()
        };
        self.details.as_deref().map_or(0, bytes)
    }
}

/// Times are large numbers, which postcard is slow to write and read a byte at a time.
mod fixed_width_span {
    use model::Span;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    #[inline]
    pub fn serialize<S: Serializer>(span: &Span, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes([span.start, span.end].map(u64::to_le_bytes).as_flattened())
    }

    #[inline]
    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Span, D::Error> {
        match <&[u8]>::deserialize(input)?.as_chunks() {
            ([start, end], []) => {
                Ok(Span { start: u64::from_le_bytes(*start), end: u64::from_le_bytes(*end) })
            }
            _ => Err(D::Error::custom("a span has 16 bytes")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_comes_back_whole_whether_or_not_it_needs_a_box() {
        let plain = Range {
            kind: RangeKind::StartEnd,
            domain: Text::new("io"),
            text: Text::new("read"),
            category: 0,
            payload: None,
            structured: Vec::new(),
            unfinished: true,
        };
        let with_category = Range { category: 3, ..plain.clone() };
        let with_long_text = Range { text: Text::new(&"x".repeat(1 << 20)), ..plain.clone() };
        for (range, needs_box) in [(plain, false), (with_category, true), (with_long_text, true)] {
            let span = Span { start: 1 << 40, end: u64::MAX };
            let paired = PairedRange::new(span, 7, 2, range.clone(), Attributes::default());
            let spilled: PairedRange =
                postcard::from_bytes(&postcard::to_stdvec(&paired).unwrap()).unwrap();
            assert_eq!((spilled.span, spilled.heap_bytes() > 0), (span, needs_box));
            assert_eq!(spilled.into_range().0, range);
        }
    }
}
