//! Pairing the two ends of one process's marker ranges.

use std::io;
use std::path::Path;

use foldhash::HashMap;
use record::{Marker, MarkerAction, RawPayload, Span};
use serde::{Deserialize, Serialize};

use crate::sorter::{Sorted, Sorter};
use crate::{Annotation, AnnotationKind, Event, Tally, What};

/// A mark, or one end of a range.
#[derive(Serialize, Deserialize)]
struct Half {
    time: u64,
    thread: u32,
    /// The id of a start/end range.
    range: u64,
    marker: Marker,
    structured: Vec<RawPayload>,
}

pub struct Ranges {
    process: u32,
    /// Open pushes by thread. Each domain is a stack of its own within the list.
    stacks: HashMap<u32, Vec<Half>>,
    /// Starts and ends by range id, since the two may be on different threads.
    halves: Sorter<Half>,
    whole: Sorter<Event>,
    stray_ends: u64,
}

impl Ranges {
    pub fn new(process: u32, spill: &Path) -> Self {
        let (halves, whole) = (Sorter::new(spill), Sorter::new(spill));
        Self { process, stacks: HashMap::default(), halves, whole, stray_ends: 0 }
    }

    /// A thread's markers must come in the order in which it made them.
    pub fn add(
        &mut self,
        time: u64,
        thread: u32,
        range: u64,
        marker: Marker,
        structured: Vec<RawPayload>,
    ) {
        let half = Half { time, thread, range, marker, structured };
        match half.marker.action {
            MarkerAction::Mark => self.complete(Span::instant(time), half, false),
            MarkerAction::Push => self.stacks.entry(thread).or_default().push(half),
            MarkerAction::Pop => {
                let stack = self.stacks.entry(thread).or_default();
                match stack
                    .iter()
                    .rposition(|push| push.marker.domain == half.marker.domain)
                    .map(|at| stack.remove(at))
                {
                    Some(push) => self.close(push, half),
                    None => self.stray_ends += 1,
                }
            }
            MarkerAction::Start | MarkerAction::End => self.halves.push((range, time), &half),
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
        while let Some(start) = halves.next().transpose()? {
            if start.marker.action != MarkerAction::Start {
                self.stray_ends += 1;
                continue;
            }
            let end = halves
                .next_if(|half| half.as_ref().is_ok_and(|half| half.range == start.range))
                .transpose()?;
            match end {
                Some(end) => self.close(start, end),
                None => self.complete(Span::checked(start.time, last_time), start, true),
            }
        }
        for push in std::mem::take(&mut self.stacks).into_values().flatten() {
            self.complete(Span::checked(push.time, last_time), push, true);
        }
        tally.stray_range_ends += self.stray_ends;
        self.whole.finish()
    }

    fn close(&mut self, mut start: Half, end: Half) {
        start.structured.extend(end.structured);
        self.complete(Span::checked(start.time, end.time), start, false);
    }

    fn complete(&mut self, span: Span, start: Half, unfinished: bool) {
        let Half { thread, marker, structured, .. } = start;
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
            structured,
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
