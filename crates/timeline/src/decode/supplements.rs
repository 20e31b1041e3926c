//! The records with no correlation id that only add to other events: graph nodes, and samples of host threads.

use model::{HostSample, NewNode, Span, StackId};
use serde::{Deserialize, Serialize};

use crate::sorter::{Sortable, Sorter};

/// Each sorter gives its records in the order of time.
pub struct Supplements {
    pub nodes: Sorter<CapturedNode>,
    /// For each chunk that has nodes, the times at which they were made.
    pub node_times: Vec<Span>,
    /// The samples of host threads that the view has a use for.
    pub samples: Sorter<ThreadSample>,
}

/// A graph's node, with the time at which it was made and the thread that made it.
#[derive(Serialize, Deserialize)]
pub struct CapturedNode {
    pub time: u64,
    pub thread: u32,
    /// The stack, in the run's numbering.
    pub stack: Option<StackId>,
    pub node: NewNode,
}

impl Sortable for CapturedNode {
    type Key = u64;

    fn key(&self) -> u64 {
        self.time
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

#[derive(Serialize, Deserialize)]
pub struct ThreadSample {
    pub span: Span,
    pub thread: u32,
    /// The stack, in the run's numbering.
    pub stack: Option<StackId>,
    pub sample: HostSample,
}

impl Sortable for ThreadSample {
    type Key = u64;

    fn key(&self) -> u64 {
        self.span.start
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}
