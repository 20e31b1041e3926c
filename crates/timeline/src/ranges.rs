//! Pairing the two ends of one process's marker ranges.

use std::io;
use std::path::Path;

use foldhash::HashMap;
use record::{Body, Marker, MarkerAction, Record, Span};

use crate::sorter::{Sorted, Sorter};
use crate::{Annotation, AnnotationKind, Event, Tally, What};

pub struct Ranges {
    process: u32,
    /// Open pushes by thread. Each domain is a stack of its own within the list.
    stacks: HashMap<u32, Vec<(u64, Marker)>>,
    /// Starts and ends by range id, since the two may be on different threads.
    halves: Sorter<Record>,
    whole: Sorter<Event>,
    stray_ends: u64,
}

impl Ranges {
    pub fn new(process: u32, spill: &Path) -> Self {
        let (halves, whole) = (Sorter::new(spill), Sorter::new(spill));
        Self { process, stacks: HashMap::default(), halves, whole, stray_ends: 0 }
    }

    /// A thread's markers must come in the order in which it made them.
    pub fn add(&mut self, time: u64, thread: u32, range: u64, marker: Marker) {
        match marker.action {
            MarkerAction::Mark => self.complete(Span::instant(time), thread, marker, false),
            MarkerAction::Push => self.stacks.entry(thread).or_default().push((time, marker)),
            MarkerAction::Pop => {
                let stack = self.stacks.entry(thread).or_default();
                match stack
                    .iter()
                    .rposition(|(_, push)| push.domain == marker.domain)
                    .map(|at| stack.remove(at))
                {
                    Some((start, push)) => {
                        self.complete(Span::checked(start, time), thread, push, false)
                    }
                    None => self.stray_ends += 1,
                }
            }
            MarkerAction::Start | MarkerAction::End => {
                let half = Record {
                    span: Span::instant(time),
                    thread,
                    correlation: range,
                    body: Body::Marker(marker),
                };
                self.halves.push((range, time), &half);
            }
        }
    }

    /// Every mark and range by start time, with no id yet. Open ranges end at `last_time`.
    pub fn finish(
        mut self,
        last_time: u64,
        spill: &Path,
        tally: &mut Tally,
    ) -> io::Result<Sorted<Event>> {
        let mut halves =
            std::mem::replace(&mut self.halves, Sorter::new(spill)).finish()?.peekable();
        while let Some(Record { span, thread, correlation, body }) = halves.next().transpose()? {
            let Body::Marker(marker @ Marker { action: MarkerAction::Start, .. }) = body else {
                self.stray_ends += 1;
                continue;
            };
            let end = halves
                .next_if(|half| half.as_ref().is_ok_and(|half| half.correlation == correlation))
                .transpose()?;
            let until = end.as_ref().map_or(last_time, |end| end.span.end);
            self.complete(Span::checked(span.start, until), thread, marker, end.is_none());
        }
        for (thread, stack) in std::mem::take(&mut self.stacks) {
            for (start, push) in stack {
                self.complete(Span::checked(start, last_time), thread, push, true);
            }
        }
        tally.stray_range_ends += self.stray_ends;
        self.whole.finish()
    }

    fn complete(&mut self, span: Span, thread: u32, marker: Marker, unfinished: bool) {
        let Marker { action, domain, text, category, payload } = marker;
        let kind = match action {
            MarkerAction::Mark => AnnotationKind::Mark,
            MarkerAction::Push | MarkerAction::Pop => AnnotationKind::PushPop,
            MarkerAction::Start | MarkerAction::End => AnnotationKind::StartEnd,
        };
        let what = What::Marker(Annotation {
            kind,
            domain,
            text,
            category,
            payload,
            unfinished,
            collective: false,
        });
        self.whole.push(
            (span.start, !span.end),
            &Event {
                process: self.process,
                thread,
                id: 0,
                span,
                issued_at: 0,
                link: 0,
                range: 0,
                hidden: false,
                what,
            },
        );
    }
}
