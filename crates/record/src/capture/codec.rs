//! Records as bytes. Each is its length, then its time, thread and correlation id as differences
//! from the record before, then its body. The length lets a reader step over an unknown kind.

use postcard::{Error, take_from_bytes};
use serde::Serialize;

use crate::{Body, Marker, MarkerEvent, Payload, Record, Span};

/// The most that a marker takes besides its text and its domain's.
pub const MARKER_OVERHEAD_BYTES: usize = 80;

/// What the next record's differences are taken from. It starts at zero in every chunk.
#[derive(Clone, Copy, Default)]
struct Previous {
    start: u64,
    thread: u32,
    correlation: u64,
}

/// Start, duration, thread and correlation id.
type Envelope = (i64, u64, i32, i64);

#[derive(Default)]
pub struct Encoder {
    previous: Previous,
}

impl Encoder {
    pub fn record(&mut self, record: &Record, out: &mut Vec<u8>) {
        self.frame(record.span, record.thread, record.correlation, &record.body, out);
    }

    /// The same bytes as [`Self::record`] gives, written in place since the program waits for it. Returns
    /// how many, or `None` if they might not fit.
    #[inline]
    pub fn marker(&mut self, event: &MarkerEvent, out: &mut [u8]) -> Option<usize> {
        let Marker { action, domain, text, category, payload } = event.marker;
        if out.len() < domain.len() + text.len() + MARKER_OVERHEAD_BYTES {
            return None;
        }
        let (start, _, thread, correlation) =
            self.envelope(Span::instant(event.time), event.thread, event.range);
        let mut cursor = Cursor { out, at: 1 };
        cursor.signed(start).unsigned(0).signed(thread.into()).signed(correlation);
        cursor.unsigned(Body::MARKER_TAG.into()).unsigned(action as u64);
        cursor.text(domain).text(text).unsigned(category.into()).unsigned(payload.is_some().into());
        match payload {
            None => &mut cursor,
            Some(Payload::Unsigned(value)) => cursor.unsigned(0).unsigned(value),
            Some(Payload::Signed(value)) => cursor.unsigned(1).signed(value),
            Some(Payload::Float(value)) => cursor.unsigned(2).bytes(&value.to_le_bytes()),
        };
        let length = cursor.at - 1;
        let length_bytes = length.ilog2() as usize / 7 + 1;
        if length_bytes > 1 {
            out.copy_within(1..=length, length_bytes);
        }
        Cursor { out, at: 0 }.unsigned(length as u64);
        Some(length_bytes + length)
    }

    #[inline]
    fn envelope(&mut self, span: Span, thread: u32, correlation: u64) -> Envelope {
        let before = std::mem::replace(
            &mut self.previous,
            Previous { start: span.start, thread, correlation },
        );
        (
            span.start.wrapping_sub(before.start) as i64,
            span.end.wrapping_sub(span.start),
            thread.wrapping_sub(before.thread) as i32,
            correlation.wrapping_sub(before.correlation) as i64,
        )
    }

    #[inline]
    fn frame(
        &mut self,
        span: Span,
        thread: u32,
        correlation: u64,
        body: &impl Serialize,
        out: &mut Vec<u8>,
    ) {
        let envelope = self.envelope(span, thread, correlation);
        let at = out.len();
        out.push(0);
        crate::append_encoded(&(envelope, body), out);
        let length = out.len() - at - 1;
        if length < 0x80 {
            out[at] = length as u8;
        } else {
            out.splice(at..=at, postcard::to_stdvec(&length).expect("a number always encodes"));
        }
    }
}

/// Postcard's encodings, into a slice that is known to be long enough.
struct Cursor<'a> {
    out: &'a mut [u8],
    at: usize,
}

impl Cursor<'_> {
    #[inline(always)]
    fn unsigned(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.bytes(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.bytes(&[value as u8])
    }

    #[inline(always)]
    fn signed(&mut self, value: i64) -> &mut Self {
        self.unsigned(((value << 1) ^ (value >> 63)) as u64)
    }

    #[inline(always)]
    fn text(&mut self, text: &str) -> &mut Self {
        self.unsigned(text.len() as u64);
        if text.is_empty() { self } else { self.bytes(text.as_bytes()) }
    }

    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
        self
    }
}

/// A record whose body has not been decoded.
pub struct Frame<'a> {
    pub span: Span,
    thread: u32,
    pub correlation: u64,
    body: &'a [u8],
}

impl Frame<'_> {
    pub(super) fn is_from_a_later_release(&self) -> bool {
        self.body.first().is_some_and(|&tag| tag >= Body::KNOWN_TAGS)
    }

    /// `None` if the body is malformed, or of an unknown kind.
    #[inline]
    pub fn record(&self) -> Option<Record> {
        let Self { span, thread, correlation, body } = *self;
        Some(Record { span, thread, correlation, body: postcard::from_bytes(body).ok()? })
    }
}

/// Reads one chunk's records.
pub struct Decoder<'a> {
    rest: &'a [u8],
    previous: Previous,
}

impl<'a> Decoder<'a> {
    pub fn new(content: &'a [u8]) -> Self {
        Self { rest: content, previous: Previous::default() }
    }

    #[inline]
    fn decode(&mut self) -> Result<Frame<'a>, Error> {
        let (length, rest) = take_from_bytes::<usize>(std::mem::take(&mut self.rest))?;
        let (frame, rest) = rest.split_at_checked(length).ok_or(Error::DeserializeUnexpectedEnd)?;
        let ((start, duration, thread, correlation), body) = take_from_bytes::<Envelope>(frame)?;
        let start = self.previous.start.wrapping_add(start as u64);
        let thread = self.previous.thread.wrapping_add(thread as u32);
        let correlation = self.previous.correlation.wrapping_add(correlation as u64);
        (self.rest, self.previous) = (rest, Previous { start, thread, correlation });
        Ok(Frame {
            span: Span { start, end: start.wrapping_add(duration) },
            thread,
            correlation,
            body,
        })
    }
}

impl<'a> Iterator for Decoder<'a> {
    type Item = Result<Frame<'a>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| self.decode())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CounterValues, MarkerAction, MarkerData, RawPayload};

    #[test]
    fn steps_over_a_kind_from_a_later_release() {
        let (mut encoder, mut bytes) = (Encoder::default(), Vec::new());
        encoder.frame(Span::instant(50), 7, 1, &(Body::KNOWN_TAGS, "from the future"), &mut bytes);
        // One whose length takes two bytes, and the last known kind, which checks `KNOWN_TAGS`.
        let known = [
            Body::Counters(CounterValues { set: 1, position: None, values: vec![0.5; 40] }),
            Body::MarkerData(MarkerData::Payload(RawPayload { schema: 1, bytes: vec![2] })),
        ]
        .map(|body| Record {
            span: Span { start: 40, end: 90 },
            thread: 8,
            correlation: 2,
            body,
        });
        known.iter().for_each(|record| encoder.record(record, &mut bytes));
        let [long, last] = known.map(Some);
        let frames = Decoder::new(&bytes).map(Result::unwrap);
        assert_eq!(
            Vec::from_iter(frames.map(|frame| (frame.is_from_a_later_release(), frame.record()))),
            [(true, None), (false, long), (false, last)]
        );
    }

    #[test]
    fn a_marker_written_in_place_is_the_same_as_its_record() {
        let payloads = [
            None,
            Some(Payload::Unsigned(u64::MAX)),
            Some(Payload::Signed(i64::MIN)),
            Some(Payload::Float(0.1)),
        ];
        let (mut direct, mut general) = (Encoder::default(), Encoder::default());
        for (number, length) in (0u64..).zip((0..200).chain(16_300..16_400)) {
            let (text, noise) = (
                "é".repeat(length / 2),
                number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (number % 64),
            );
            let action = [MarkerAction::Mark, MarkerAction::End][length % 2];
            let marker = Marker {
                action,
                domain: &"x"[..length % 2],
                text: &text,
                category: noise as u32,
                payload: payloads[length % 4],
            };
            let event =
                MarkerEvent { time: noise, thread: !noise as u32, range: noise << 3, marker };
            let (mut ours, mut expected) = (vec![0; length + MARKER_OVERHEAD_BYTES], Vec::new());
            assert_eq!(direct.marker(&event, &mut ours[1..]), None);
            let written = direct.marker(&event, &mut ours).unwrap();
            general.record(&event.to_record(), &mut expected);
            assert_eq!(ours[..written], expected);
        }
    }
}
