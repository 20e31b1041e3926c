//! The records that say where a process's graph nodes were captured. A graph can be launched at any time afterwards.

use std::collections::{BTreeSet, VecDeque};

use model::{Body, NewNode, Record, Span};

/// A program that makes graphs without end loses the origins of its oldest nodes.
const MAX_NODES: usize = 1 << 19;

/// Where a chunk lies in the log of records: its segment, and its position there.
pub type ChunkPlace = (u32, u64);

#[derive(Default)]
pub struct GraphNodes {
    /// In the order of the log.
    records: VecDeque<(ChunkPlace, Record)>,
    /// The times at which original nodes were made. Copies of other nodes are left out.
    capture_times: BTreeSet<u64>,
}

impl GraphNodes {
    /// Keeps a [`NewNode`] record, and ignores any other kind.
    pub fn add(&mut self, place: ChunkPlace, record: Record) {
        let Body::NewNode(NewNode { copy_of, .. }) = record.body else { return };
        self.capture_times.extend(copy_of.is_none().then_some(record.span.start));
        self.records.push_back((place, record));
        if self.records.len() > MAX_NODES
            && let Some((_, oldest)) = self.records.pop_front()
        {
            self.capture_times.remove(&oldest.span.start);
        }
    }

    pub fn was_any_captured_in(&self, span: Span) -> bool {
        span.start <= span.end && self.capture_times.range(span.start..=span.end).next().is_some()
    }

    pub fn before(&self, end: ChunkPlace) -> Vec<Record> {
        let earlier = self.records.iter().take_while(|(place, _)| *place < end);
        earlier.map(|(_, record)| record.clone()).collect()
    }
}
