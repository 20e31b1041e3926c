//! Records as bytes. Each is its length, then its time, thread and correlation id as differences
//! from the record before, then its body. The length lets a reader step over an unknown kind.

use postcard::{Error, take_from_bytes};
use serde::Serialize;

use crate::{Body, MarkerEvent, Record, Span};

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

    /// The same bytes as [`Self::record`] gives, without copying the text first.
    #[inline]
    pub fn marker(&mut self, event: &MarkerEvent, out: &mut Vec<u8>) {
        let body = (Body::MARKER_TAG, &event.marker);
        self.frame(Span::instant(event.time), event.thread, event.range, &body, out);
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
        let envelope: Envelope = (
            span.start.wrapping_sub(self.previous.start) as i64,
            span.end.wrapping_sub(span.start),
            thread.wrapping_sub(self.previous.thread) as i32,
            correlation.wrapping_sub(self.previous.correlation) as i64,
        );
        self.previous = Previous { start: span.start, thread, correlation };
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

/// Reads one chunk's records. `None` items are records of a kind from a later release.
pub struct Decoder<'a> {
    rest: &'a [u8],
    previous: Previous,
}

impl<'a> Decoder<'a> {
    pub fn new(content: &'a [u8]) -> Self {
        Self { rest: content, previous: Previous::default() }
    }

    #[inline]
    fn decode(&mut self) -> Result<Option<Record>, Error> {
        let (length, rest) = take_from_bytes::<usize>(std::mem::take(&mut self.rest))?;
        let (frame, rest) = rest.split_at_checked(length).ok_or(Error::DeserializeUnexpectedEnd)?;
        let ((start, duration, thread, correlation), body) = take_from_bytes::<Envelope>(frame)?;
        let start = self.previous.start.wrapping_add(start as u64);
        let thread = self.previous.thread.wrapping_add(thread as u32);
        let correlation = self.previous.correlation.wrapping_add(correlation as u64);
        let body = match body.first() {
            Some(&tag) if tag >= Body::KNOWN_TAGS => None,
            _ => Some(postcard::from_bytes(body)?),
        };
        (self.rest, self.previous) = (rest, Previous { start, thread, correlation });
        let span = Span { start, end: start.wrapping_add(duration) };
        Ok(body.map(|body| Record { span, thread, correlation, body }))
    }
}

impl Iterator for Decoder<'_> {
    type Item = Result<Option<Record>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| self.decode())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CounterValues, GraphLaunch};

    #[test]
    fn steps_over_a_kind_from_a_later_release() {
        let (mut encoder, mut bytes) = (Encoder::default(), Vec::new());
        encoder.frame(Span::instant(50), 7, 1, &(Body::KNOWN_TAGS, "from the future"), &mut bytes);
        // One whose length takes two bytes, and the last known kind, which checks `KNOWN_TAGS`.
        let known = [
            Body::Counters(CounterValues { set: 1, position: None, values: vec![0.5; 40] }),
            Body::Graph(GraphLaunch { placement: Default::default(), graph: 3 }),
        ]
        .map(|body| Record {
            span: Span { start: 40, end: 90 },
            thread: 8,
            correlation: 2,
            body,
        });
        known.iter().for_each(|record| encoder.record(record, &mut bytes));
        let [long, last] = known.map(Some);
        assert_eq!(Decoder::new(&bytes).collect::<Vec<_>>(), [Ok(None), Ok(long), Ok(last)]);
    }
}
