//! Which range each of one process's ranges, calls and graph nodes was made in.
//!
//! A push/pop range covers its own thread. A start/end range covers the threads that have no push open,
//! and its own if it lies within that thread's push. Of several, the one that opened last wins.

use std::io;
use std::iter::Peekable;
use std::path::Path;

use foldhash::HashMap;
use record::{NewNode, Span};

use crate::sorter::{Sorted, Sorter};
use crate::{AnnotationKind, Event, Paths, What};

#[derive(Clone, Copy)]
struct Open {
    span: Span,
    thread: u32,
    path: u32,
}

/// In the order of opening. Some may have ended.
#[derive(Default)]
struct Stack {
    ranges: Vec<Open>,
    sweep_at: usize,
}

impl Stack {
    fn push(&mut self, range: Open) {
        if self.ranges.len() >= self.sweep_at {
            self.ranges.retain(|open| open.span.end >= range.span.start);
            self.sweep_at = 2 * self.ranges.len() + 1;
        }
        self.ranges.push(range);
    }

    /// Those that hold all of `span`, the latest first.
    fn around(&self, span: Span) -> impl Iterator<Item = &Open> {
        self.ranges.iter().rev().filter(move |open| open.span.end >= span.end)
    }
}

/// The paths in which graph nodes were captured.
#[derive(Default)]
pub struct Origins {
    /// By node, each path with the time from which it holds, since a graph can be updated.
    paths: HashMap<u64, Vec<(u64, u32)>>,
}

impl Origins {
    pub fn of(&self, node: u64, time: u64) -> u32 {
        let changes = self.paths.get(&node).map_or(&[][..], Vec::as_slice);
        let earlier = &changes[..changes.partition_point(|(since, _)| *since <= time)];
        earlier.last().map_or(Paths::OUTSIDE, |(_, path)| *path)
    }
}

/// Must be asked in the order of time.
pub struct Nesting<'a> {
    paths: &'a mut Paths,
    coming: Peekable<Sorted<Event>>,
    placed: Sorter<Event>,
    pushes: HashMap<u32, Stack>,
    started: Stack,
    origins: Origins,
}

impl<'a> Nesting<'a> {
    /// `markers` come by start, an enclosing one first.
    pub fn new(markers: Sorted<Event>, paths: &'a mut Paths, spill: &Path) -> Self {
        let (pushes, started, origins) = Default::default();
        let (coming, placed) = (markers.peekable(), Sorter::new(spill));
        Self { paths, coming, placed, pushes, started, origins }
    }

    pub fn path_at(&mut self, thread: u32, time: u64) -> io::Result<u32> {
        self.open_until(time).map(|()| self.innermost(thread, Span::instant(time)))
    }

    pub fn add_node(&mut self, thread: u32, time: u64, new: NewNode) -> io::Result<()> {
        let path = match new.copy_of {
            Some(original) => self.origins.of(original, time),
            None => self.path_at(thread, time)?,
        };
        if path != self.origins.of(new.node, time) {
            self.origins.paths.entry(new.node).or_default().push((time, path));
        }
        Ok(())
    }

    /// The markers again, with their paths.
    pub fn finish(mut self) -> io::Result<(Sorted<Event>, Origins)> {
        self.open_until(u64::MAX)?;
        Ok((self.placed.finish()?, self.origins))
    }

    fn open_until(&mut self, time: u64) -> io::Result<()> {
        let is_due =
            |next: &io::Result<Event>| !next.as_ref().is_ok_and(|next| next.span.start > time);
        while let Some(mut event) = self.coming.next_if(is_due).transpose()? {
            let Event { span, thread, .. } = event;
            if let What::Marker(marker) = &event.what
                && marker.kind != AnnotationKind::Mark
            {
                event.range = self.paths.child(self.innermost(thread, span), &marker.text);
                let stack = match marker.kind {
                    AnnotationKind::PushPop => self.pushes.entry(thread).or_default(),
                    _ => &mut self.started,
                };
                stack.push(Open { span, thread, path: event.range });
            }
            self.placed.push((span.start, !span.end), &event);
        }
        Ok(())
    }

    fn innermost(&self, thread: u32, span: Span) -> u32 {
        let push = self.pushes.get(&thread).and_then(|stack| stack.around(span).next());
        let is_within_push = |started: &&Open| {
            push.is_none_or(|push| {
                started.thread == thread
                    && push.span.contains(started.span.start)
                    && push.span.contains(started.span.end)
            })
        };
        let innermost = self.started.around(span).find(is_within_push).or(push);
        innermost.map_or(Paths::OUTSIDE, |open| open.path)
    }
}
