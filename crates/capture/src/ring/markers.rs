//! What later records still need of a process's old markers.

use std::collections::{BTreeMap, VecDeque};

use model::{Body, Marker, MarkerAction, Range, RangeKind, Record, Span, Text};

use super::nodes::GraphNodes;
use crate::wire::Frame;

/// A program that opens this many ranges and closes none has lost track of them, so they are dropped.
const MAX_OPEN_RANGES: usize = 1 << 16;
const MAX_RANGES_AROUND_NODES: usize = 1 << 19;

/// The ranges that are still open, and the closed ones in which a graph's nodes were captured.
#[derive(Clone, Default)]
pub struct EarlierMarkers {
    /// The open pushes, by thread and domain, with the innermost last.
    pushes: BTreeMap<(u32, String), Vec<Record>>,
    open_pushes: usize,
    /// The starts and ends that are not yet paired, by range id. An end can be read before its start, if another thread made it.
    starts_and_ends: BTreeMap<u64, Record>,
    around_nodes: VecDeque<Record>,
}

impl EarlierMarkers {
    /// A thread's markers must come in the order in which it made them.
    pub fn add(&mut self, frame: &Frame, nodes: &GraphNodes) {
        let Some(event) = frame.marker() else {
            let whole_range = frame.record().filter(|record| record.body.range().is_some());
            if let Some(range) = whole_range.filter(|it| nodes.was_any_captured_in(it.span)) {
                self.keep(range);
            }
            return;
        };
        let stack_key = || (event.thread, event.marker.domain.to_owned());
        match event.marker.action {
            MarkerAction::Mark => {}
            MarkerAction::Push => {
                self.pushes.entry(stack_key()).or_default().push(event.to_record());
                self.open_pushes += 1;
            }
            MarkerAction::Pop => {
                if let Some(push) = self.pushes.get_mut(&stack_key()).and_then(Vec::pop) {
                    self.open_pushes -= 1;
                    self.close(push, event.time, nodes);
                }
            }
            MarkerAction::Start | MarkerAction::End => {
                match self.starts_and_ends.remove(&event.range) {
                    Some(start) if event.marker.action == MarkerAction::End => {
                        self.close(start, event.time, nodes)
                    }
                    Some(end) => self.close(event.to_record(), end.span.start, nodes),
                    None => _ = self.starts_and_ends.insert(event.range, event.to_record()),
                }
            }
        }
        if self.open_pushes + self.starts_and_ends.len() > MAX_OPEN_RANGES {
            *self =
                Self { around_nodes: std::mem::take(&mut self.around_nodes), ..Self::default() };
        }
    }

    /// A program can start threads without end, and each leaves an empty stack.
    pub fn drop_empty_stacks(&mut self) {
        self.pushes.retain(|_, stack| !stack.is_empty());
    }

    /// The few records that can stand in for all that were added, as far as a reader of later markers can tell.
    pub fn records(&self) -> Vec<Record> {
        let open = self.pushes.values().flatten().chain(self.starts_and_ends.values());
        self.around_nodes.iter().chain(open).cloned().collect()
    }

    fn close(&mut self, opening: Record, end: u64, nodes: &GraphNodes) {
        let span = Span { start: opening.span.start, end };
        if let Body::Marker(Marker { action, domain, text, category, payload }) = opening.body
            && nodes.was_any_captured_in(span)
        {
            let range = Range {
                kind: if action == MarkerAction::Push {
                    RangeKind::PushPop
                } else {
                    RangeKind::StartEnd
                },
                domain: Text::new(&domain),
                text: Text::new(&text),
                category,
                payload,
                structured: Vec::new(),
                unfinished: false,
            };
            self.keep(Record::new(span, opening.thread, 0, Body::Range(range)));
        }
    }

    fn keep(&mut self, range: Record) {
        if self.around_nodes.len() == MAX_RANGES_AROUND_NODES {
            self.around_nodes.pop_front();
        }
        self.around_nodes.push_back(range);
    }
}
