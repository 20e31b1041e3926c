//! The kinds of record. CONTRIBUTING.md shows how to add one.

mod calls;
mod declaration;
mod instructions;
mod markers;
mod memory;
mod supplements;
mod work;

pub use calls::{Call, ContextChange, Layer};
pub use declaration::{Condition, Declaration, Name, RecordBody, Renumber};
pub use instructions::{
    InstructionValue, InstructionValues, IssueState, WaveSample, instruction_metrics,
};
pub use markers::{Marker, MarkerAction, MarkerEvent, Payload, Range, RangeKind};
pub use memory::{Allocation, Memory, MemoryKind, MemoryOperation, Scratch};
use serde::{Deserialize, Serialize};
pub use supplements::{CopyBatch, CounterValues, HostSample, NewNode};
pub use work::{GraphLaunch, GraphNode, Kernel, MemoryCopy, Memset, Placement};

use crate::MarkerData;

/// Makes [`Body`] and [`Kind`] from one list, in which each line gives a variant, its type and its declaration.
macro_rules! record_kinds {
    ($($variant:ident($body:ty) = $declaration:expr,)*) => {
        /// What is particular to one kind of record.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Body {
            $($variant($body),)*
        }

        /// Outputs list the kinds in this order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($variant,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            #[inline]
            pub const fn declaration(self) -> &'static Declaration {
                match self {
                    $(Self::$variant => &$declaration,)*
                }
            }
        }

        impl Body {
            #[inline]
            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$variant(_) => Kind::$variant,)*
                }
            }

            /// See [`RecordBody::name`].
            #[inline]
            pub fn name(&self) -> Name<'_> {
                match self {
                    $(Self::$variant(body) => body.name(),)*
                }
            }

            /// See [`RecordBody::operation`].
            #[inline]
            pub fn operation(&self) -> &'static str {
                match self {
                    $(Self::$variant(body) => body.operation(),)*
                }
            }

            /// See [`RecordBody::placement`].
            #[inline]
            pub fn placement(&self) -> Option<&Placement> {
                match self {
                    $(Self::$variant(body) => body.placement(),)*
                }
            }

            /// See [`RecordBody::renumber`].
            #[inline]
            pub fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
                match self {
                    $(Self::$variant(body) => body.renumber(ids),)*
                }
            }
        }
    };
}

record_kinds! {
    Kernel(Kernel) = work::KERNEL,
    GraphLaunch(GraphLaunch) = work::GRAPH_LAUNCH,
    Copy(MemoryCopy) = work::COPY,
    Memset(Memset) = work::MEMSET,
    Call(Call) = calls::CALL,
    Collective(Range) = markers::COLLECTIVE,
    Range(Range) = markers::RANGE,
    Allocation(Allocation) = memory::ALLOCATION,
    Scratch(Scratch) = memory::SCRATCH,
    Context(ContextChange) = calls::CONTEXT,
    Marker(Marker) = supplements::MARKER,
    MarkerData(MarkerData) = supplements::MARKER_DATA,
    Counters(CounterValues) = supplements::COUNTERS,
    NewNode(NewNode) = supplements::NEW_NODE,
    CopyBatch(CopyBatch) = supplements::COPY_BATCH,
    HostSample(HostSample) = supplements::HOST_SAMPLE,
    InstructionValues(InstructionValues) = instructions::INSTRUCTION_VALUES,
    WaveSample(WaveSample) = instructions::WAVE_SAMPLE,
}

impl Body {
    /// The range, whether it is the program's own or stands for a collective call.
    #[inline]
    pub fn range(&self) -> Option<&Range> {
        match self {
            Self::Range(range) | Self::Collective(range) => Some(range),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KindSet(u64);

impl KindSet {
    /// The kinds whose declarations pass a test.
    pub fn matching(test: impl Fn(&Declaration) -> bool) -> Self {
        Kind::ALL.iter().copied().filter(|kind| test(kind.declaration())).collect()
    }

    #[inline]
    pub fn contains(self, kind: Kind) -> bool {
        self.0 >> kind as u32 & 1 == 1
    }
}

impl FromIterator<Kind> for KindSet {
    fn from_iter<Kinds: IntoIterator<Item = Kind>>(kinds: Kinds) -> Self {
        const { assert!(Kind::ALL.len() <= u64::BITS as usize) };
        Self(kinds.into_iter().fold(0, |bits, kind| bits | 1 << kind as u32))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{Domain, Request};

    #[test]
    fn no_two_kinds_share_a_name_and_no_kind_repeats_a_column() {
        let names = BTreeSet::from_iter(Kind::ALL.iter().map(|kind| kind.declaration().name));
        assert_eq!(names.len(), Kind::ALL.len());
        for kind in Kind::ALL {
            let columns = kind.declaration().columns;
            let column_names = BTreeSet::from_iter(columns.iter().map(|column| column.name));
            assert_eq!(column_names.len(), columns.len(), "{kind:?}");
        }
    }

    #[test]
    fn a_kernel_trace_records_copies_without_showing_them() {
        let request = Request { domains: [Domain::Kernel].into(), ..Request::default() };
        let recorded = KindSet::matching(|kind| kind.is_recorded(&request));
        let shown = KindSet::matching(|kind| kind.is_shown(&request));
        assert!(recorded.contains(Kind::Kernel) && shown.contains(Kind::Kernel));
        assert!(recorded.contains(Kind::Copy) && !shown.contains(Kind::Copy));
        assert!(!recorded.contains(Kind::Allocation));
    }
}
