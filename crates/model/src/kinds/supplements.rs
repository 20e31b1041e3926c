//! Records that have no rows of their own. The timeline folds each into the events that it describes.

use serde::{Deserialize, Serialize};

use super::declaration::{Condition, Declaration, Name, RecordBody, Renumber};
use super::{InstructionValues, Marker, Placement};
use crate::{Domain, MarkerData};

pub(super) const fn supplement(
    name: &'static str,
    domain: Domain,
    recorded: Condition,
) -> Declaration {
    let domain = Some(domain);
    Declaration { name, noun: name, domain, recorded, shown: Condition::Never, columns: &[] }
}

pub(super) const MARKER: Declaration = supplement("marker", Domain::Marker, Condition::Never);
pub(super) const MARKER_DATA: Declaration =
    supplement("marker_data", Domain::Marker, Condition::Never);
pub(super) const COUNTERS: Declaration = supplement("counters", Domain::Kernel, Condition::Never);
pub(super) const COPY_BATCH: Declaration =
    supplement("copy_batch", Domain::Copy, Condition::DomainIsTraced);
pub(super) const NEW_NODE: Declaration = supplement(
    "new_node",
    Domain::Kernel,
    Condition::If(|request| {
        let has_use = request.traces(Domain::Marker) || request.stacks;
        has_use && request.records_kernels() && !request.whole_graphs
    }),
);
pub(super) const HOST_SAMPLE: Declaration =
    supplement("host_sample", Domain::Kernel, Condition::Never);

/// The raw counter values of the kernel that has the same correlation id. If this record has times, the
/// kernel has the same times too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterValues {
    /// The id of the [`crate::CounterSet`] that names the values.
    pub set: u32,
    /// For a graph launch, which of its kernels the values belong to. They count from 0, by [`crate::GraphNode::order`].
    pub position: Option<u32>,
    pub values: Vec<f64>,
}

/// A graph's node was made. The record's time and thread say which marker ranges the node was captured in, and its
/// stack says by which code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewNode {
    /// The same id as in [`crate::GraphNode::node`].
    pub node: u64,
    /// The node that this one copies. The nodes that run are copies of those that were captured.
    pub copy_of: Option<u64>,
}

/// How many copies the [`crate::MemoryCopy`] with the same correlation id and times stands for. The driver runs
/// a batch of copies as one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyBatch {
    pub copies: u64,
}

impl CopyBatch {
    /// What a copy counts as if it has no record of this kind.
    pub const SINGLE: Self = Self { copies: 1 };
}

/// What a thread was doing over a time in which it made no call to the GPU. The record has a stack if the thread was
/// in Python code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostSample {
    /// Whether the thread was on a processor, rather than blocked.
    pub is_running: bool,
}

/// A supplement runs nowhere and is named after its operation, so each line gives only the operation and the
/// renumbering.
macro_rules! supplement_bodies {
    ($($type:ty: $operation:expr, $renumber:expr;)*) => {$(
        impl RecordBody for $type {
            fn name(&self) -> Name<'_> {
                Name::Fixed(self.operation())
            }

            fn operation(&self) -> &'static str {
                let operation: fn(&Self) -> &'static str = $operation;
                operation(self)
            }

            fn placement(&self) -> Option<&Placement> {
                None
            }

            fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
                let renumber: fn(&mut Self, &mut dyn Renumber) -> Option<()> = $renumber;
                renumber(self, ids)
            }
        }
    )*};
}

fn holds_no_ids<T>(_: &mut T, _: &mut dyn Renumber) -> Option<()> {
    Some(())
}

supplement_bodies! {
    Marker: |marker| marker.action.name(), holds_no_ids;
    MarkerData: |_| "DATA", holds_no_ids;
    CounterValues: |_| "COUNTERS", |counters, ids| ids.counter_set(&mut counters.set);
    NewNode: |node| if node.copy_of.is_some() { "COPY" } else { "CREATE" }, holds_no_ids;
    CopyBatch: |_| "BATCH", holds_no_ids;
    HostSample: |_| "SAMPLE", holds_no_ids;
    InstructionValues: |_| "VALUES", |values, ids| ids.device(&mut values.device);
}
