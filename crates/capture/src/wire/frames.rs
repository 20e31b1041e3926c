//! Records as bytes. Each is its length, then its time, thread and correlation id as differences from the record
//! before, then its body. The length lets a reader step over a kind that it does not know.

use model::{Convert, Marker, MarkerEvent, Payload, Record, Span, StackId};
use postcard::take_from_bytes;
use serde::Serialize;

use super::append_postcard;
use super::cursor::{ReadCursor, WriteCursor};
use super::frequent::{self, CALL_TAG, KERNEL_TAG, MARKER_TAG};
use super::records::{self, Body, Extras};

/// The most bytes that a marker takes, besides its text and the name of its domain.
pub const MARKER_OVERHEAD_BYTES: usize = 80;

/// What the next record's differences are taken from. It starts at zero in every chunk.
#[derive(Clone, Copy, Default)]
struct Previous {
    start: u64,
    thread: u32,
    correlation: u64,
}

/// A record's start, duration, thread and correlation id, as they are stored.
type Envelope = (i64, u64, i32, i64);

#[derive(Default)]
pub struct Encoder {
    previous: Previous,
}

impl Encoder {
    pub fn record(&mut self, record: &Record, out: &mut Vec<u8>) {
        let Record { span, thread, correlation, stack, ref attributes, ref body } = *record;
        let body = Body::from_model(body);
        if stack.is_none() && attributes.is_empty() {
            self.frame(span, thread, correlation, &body, out);
        } else {
            let attributes = attributes.iter().map(Convert::convert).collect();
            self.frame(span, thread, correlation, &(body, Extras { stack, attributes }), out);
        }
    }

    /// Writes the same bytes as [`Self::record`], but in place, since the program waits for it. Returns how many
    /// it wrote, or `None` if they might not fit.
    #[inline]
    pub fn marker(&mut self, event: &MarkerEvent, out: &mut [u8]) -> Option<usize> {
        let Marker { action, domain, text, category, payload } = event.marker;
        if out.len() < domain.len() + text.len() + MARKER_OVERHEAD_BYTES {
            return None;
        }
        let (start, _, thread, correlation) =
            self.envelope(Span::instant(event.time), event.thread, event.range);
        let mut cursor = WriteCursor { out, at: 1 };
        cursor.signed(start).unsigned(0).signed(thread.into()).signed(correlation);
        cursor.unsigned(MARKER_TAG.into()).unsigned(action as u64);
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
        WriteCursor { out, at: 0 }.unsigned(length as u64);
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
        append_postcard(&(envelope, body), out);
        let length = out.len() - at - 1;
        if length < 0x80 {
            out[at] = length as u8;
        } else {
            out.splice(at..=at, postcard::to_stdvec(&length).expect("a number always encodes"));
        }
    }
}

/// The records as the content of one chunk, which [`Frames`] reads.
pub fn encode_records(records: &[Record]) -> Vec<u8> {
    let mut encoder = Encoder::default();
    let mut content = Vec::new();
    records.iter().for_each(|record| encoder.record(record, &mut content));
    content
}

/// The records as the contents of as many chunks as they need.
pub fn encode_in_chunks(records: &[Record]) -> impl Iterator<Item = Vec<u8>> {
    const CHUNK_BYTES: usize = 1 << 20;
    let mut rest = records.iter();
    std::iter::from_fn(move || {
        let mut encoder = Encoder::default();
        let mut content = Vec::new();
        while content.len() < CHUNK_BYTES
            && let Some(record) = rest.next()
        {
            encoder.record(record, &mut content);
        }
        (!content.is_empty()).then_some(content)
    })
}

/// A record whose body has not been decoded yet.
pub struct Frame<'a> {
    pub span: Span,
    pub thread: u32,
    pub correlation: u64,
    body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// `None` if the body is malformed, or of a kind from a later release.
    pub fn record(&self) -> Option<Record> {
        let (body, rest) = take_from_bytes::<Body>(self.body).ok()?;
        let mut record = self.with_body(body.to_model()?);
        if !rest.is_empty() {
            add_extras(&mut record, rest)?;
        }
        Some(record)
    }

    #[inline]
    pub fn is_call(&self) -> bool {
        self.body.first() == Some(&CALL_TAG)
    }

    /// The same as [`Self::record`] but quicker, if this is a call with no attributes.
    #[inline(always)]
    pub fn plain_call(&self) -> Option<(model::Call, Option<StackId>)> {
        frequent::call(self.body.strip_prefix(&[CALL_TAG])?)
    }

    /// As [`Self::plain_call`], for a kernel.
    #[inline(always)]
    pub fn plain_kernel(&self) -> Option<model::Kernel> {
        frequent::kernel(self.body.strip_prefix(&[KERNEL_TAG])?)
    }

    #[inline(always)]
    pub fn with_body(&self, body: model::Body) -> Record {
        Record::new(self.span, self.thread, self.correlation, body)
    }

    /// The marker, if this is one. Unlike [`Self::record`], this copies no text.
    #[inline(always)]
    pub fn marker(&self) -> Option<MarkerEvent<'a>> {
        let stored = self.body.strip_prefix(&[MARKER_TAG])?;
        let marker = frequent::marker(stored).or_else(|| marker_by_serde(stored))?;
        Some(MarkerEvent {
            time: self.span.start,
            thread: self.thread,
            range: self.correlation,
            marker,
        })
    }

    /// Whether a frame that has no [`Self::record`] is of an unknown kind, rather than malformed.
    pub fn is_from_a_later_release(&self) -> bool {
        matches!(postcard::from_bytes(self.body), Ok(Body::Unknown))
    }
}

#[inline(never)]
fn marker_by_serde(stored: &[u8]) -> Option<Marker<&str>> {
    let records::Marker { action, domain, text, category, payload } =
        postcard::from_bytes(stored).ok()?;
    Some(Marker { action, domain, text, category, payload })
}

#[cold]
fn add_extras(record: &mut Record, stored: &[u8]) -> Option<()> {
    let Extras { stack, attributes } = postcard::from_bytes(stored).ok()?;
    record.stack = stack;
    record.attributes = Vec::convert(&attributes).into();
    Some(())
}

/// The records of one chunk. It ends early at a record whose length or envelope is malformed.
#[derive(Clone)]
pub struct Frames<'a> {
    rest: &'a [u8],
    previous: Previous,
    shift: u64,
}

impl<'a> Frames<'a> {
    /// `shift` is added to every time.
    pub fn new(content: &'a [u8], shift: u64) -> Self {
        Self { rest: content, previous: Previous::default(), shift }
    }

    /// Whether every record has been read.
    pub fn is_exhausted(&self) -> bool {
        self.rest.is_empty()
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Frame<'a>> {
        let mut chunk = ReadCursor { rest: self.rest };
        let mut frame = ReadCursor { rest: chunk.counted_bytes()? };
        let start = self.previous.start.wrapping_add_signed(frame.signed()?);
        let duration = frame.unsigned()?;
        let thread = self.previous.thread.wrapping_add_signed(frame.signed()?.try_into().ok()?);
        let correlation = self.previous.correlation.wrapping_add_signed(frame.signed()?);
        self.rest = chunk.rest;
        self.previous = Previous { start, thread, correlation };

        // A start of 0 means that no time is known, on any clock.
        let shift = if start == 0 { 0 } else { self.shift };
        let end = start.wrapping_add(duration);
        let span = Span { start: start.saturating_add(shift), end: end.saturating_add(shift) };
        Some(Frame { span, thread, correlation, body: frame.rest })
    }
}

#[cfg(test)]
mod tests {
    use model::{
        Attribute, Call, CounterValues, Layer, MarkerAction, Range, RangeKind, Scalar, Text,
    };

    use super::*;

    fn record(body: model::Body) -> Record {
        Record::new(Span { start: 40, end: 90 }, 8, 2, body)
    }

    #[test]
    fn a_kind_from_a_later_release_is_stepped_over() {
        let mut encoder = Encoder::default();
        let mut bytes = Vec::new();
        encoder.frame(Span::instant(50), 7, 1, &(99u8, "from the future"), &mut bytes);
        // This record's length takes two bytes.
        let counters = CounterValues { set: 1, position: None, values: vec![0.5; 40] };
        let known = record(model::Body::Counters(counters));
        encoder.record(&known, &mut bytes);
        let read = Frames::new(&bytes, 0).map(|it| (it.is_from_a_later_release(), it.record()));
        assert_eq!(Vec::from_iter(read), [(true, None), (false, Some(known))]);
    }

    #[test]
    fn stacks_attributes_and_complete_ranges_are_kept() {
        let call = Call { layer: Layer::Runtime, function: 1, status: 0 };
        let with_stack = Record { stack: 7.try_into().ok(), ..record(model::Body::Call(call)) };
        let range = Range {
            kind: RangeKind::PushPop,
            domain: Text::EMPTY,
            text: Text::new("aten::mm"),
            category: 3,
            payload: Some(Payload::Float(0.5)),
            structured: Vec::new(),
            unfinished: false,
        };
        let shape = Attribute { name: "shape".into(), value: Scalar::Text("[2, 3]".into()) };
        let with_attributes =
            Record { attributes: vec![shape].into(), ..record(model::Body::Range(range)) };
        let records = [with_stack, with_attributes];
        let bytes = encode_records(&records);
        assert_eq!(Vec::from_iter(Frames::new(&bytes, 0).filter_map(|it| it.record())), records);
    }

    #[test]
    fn a_marker_written_in_place_is_the_same_as_its_record() {
        let payloads = [
            None,
            Some(Payload::Unsigned(u64::MAX)),
            Some(Payload::Signed(i64::MIN)),
            Some(Payload::Float(0.1)),
        ];
        let mut direct = Encoder::default();
        let mut general = Encoder::default();
        for (number, length) in (0u64..).zip((0..200).chain(16_300..16_400)) {
            let text = "é".repeat(length / 2);
            let noise = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (number % 64);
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
            let mut ours = vec![0; length + MARKER_OVERHEAD_BYTES];
            let mut expected = Vec::new();
            assert_eq!(direct.marker(&event, &mut ours[1..]), None);
            let written = direct.marker(&event, &mut ours).unwrap();
            general.record(&event.to_record(), &mut expected);
            assert_eq!(ours[..written], expected);
        }
    }
}
