//! Kinds of record, and choosing among the operations of one.

use std::sync::Arc;

use record::{Body, Layer, MarkerAction, Record};

use crate::callback::{contained, restricted};

/// What a tracing service records. Each says how its [`Operations`] are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// CUDA's runtime API, or HIP's. Its operations are its functions, as are those of the next five.
    RuntimeApi,
    /// CUDA's driver API, or HSA's core.
    DriverApi,
    /// What the HIP compiler inserts.
    CompilerApi,
    /// AMD's extension of HSA.
    ExtensionApi,
    /// HSA's image extension.
    ImageApi,
    /// HSA's finalizer extension.
    FinalizerApi,
    /// `DISPATCH`.
    KernelDispatch,
    /// `LAUNCH`: one record for each launch of a CUDA graph. Its nodes then have none, in any context.
    GraphLaunch,
    /// `CREATE` and `COPY`, of a CUDA graph's nodes.
    GraphNode,
    /// `HOST_TO_DEVICE`, `DEVICE_TO_HOST`, `DEVICE_TO_DEVICE`, `HOST_TO_HOST` and `MEMSET`.
    MemoryCopy,
    /// `ALLOCATE` and `FREE`.
    Allocation,
    /// `ALLOCATE` and `FREE`.
    Scratch,
    /// `CREATE` and `DESTROY`, of CUDA's contexts.
    GpuContext,
    /// `MARK`, `PUSH`, `POP`, `START` and `END`: from [`crate::mark`] and [`crate::range`], from ROCTx, and
    /// in a [`crate::tool`] from NVTX.
    Marker,
    /// `BATCH`: beside a [`Self::MemoryCopy`] record that stands for several copies, how many.
    CopyBatch,
}

impl Kind {
    pub fn of_layer(layer: Layer) -> Self {
        match layer {
            Layer::Runtime => Self::RuntimeApi,
            Layer::Driver => Self::DriverApi,
            Layer::Compiler => Self::CompilerApi,
            Layer::Extension => Self::ExtensionApi,
            Layer::Image => Self::ImageApi,
            Layer::Finalizer => Self::FinalizerApi,
        }
    }

    /// With its operation, which for a call is empty. `None` for counters.
    #[inline]
    pub(crate) fn of(record: &Record) -> Option<(Self, &'static str)> {
        let change = |operation: record::MemoryOperation| {
            if operation.allocates() { "ALLOCATE" } else { "FREE" }
        };
        Some(match &record.body {
            Body::Call(call) => (Self::of_layer(call.layer), ""),
            Body::Kernel(_) => (Self::KernelDispatch, "DISPATCH"),
            Body::Graph(_) => (Self::GraphLaunch, "LAUNCH"),
            Body::NewNode(new) => {
                (Self::GraphNode, if new.copy_of.is_some() { "COPY" } else { "CREATE" })
            }
            Body::Copy(copy) => match (copy.source.device, copy.destination.device) {
                (None, None) => (Self::MemoryCopy, "HOST_TO_HOST"),
                (None, Some(_)) => (Self::MemoryCopy, "HOST_TO_DEVICE"),
                (Some(_), None) => (Self::MemoryCopy, "DEVICE_TO_HOST"),
                (Some(_), Some(_)) => (Self::MemoryCopy, "DEVICE_TO_DEVICE"),
            },
            Body::CopyBatch(_) => (Self::CopyBatch, "BATCH"),
            Body::Fill(_) => (Self::MemoryCopy, "MEMSET"),
            Body::Allocation(allocation) => (Self::Allocation, change(allocation.operation)),
            Body::Scratch(scratch) => (Self::Scratch, change(scratch.operation)),
            Body::QueueScratch(scratch) => (Self::Scratch, change(scratch.operation)),
            Body::Context(context) => {
                (Self::GpuContext, if context.created { "CREATE" } else { "DESTROY" })
            }
            Body::Marker(marker) => match marker.action {
                MarkerAction::Mark => (Self::Marker, "MARK"),
                MarkerAction::Push => (Self::Marker, "PUSH"),
                MarkerAction::Pop => (Self::Marker, "POP"),
                MarkerAction::Start => (Self::Marker, "START"),
                MarkerAction::End => (Self::Marker, "END"),
            },
            _ => return None,
        })
    }
}

/// Which of a [`Kind`]'s operations a service gets.
#[derive(Clone)]
#[non_exhaustive]
pub enum Operations {
    All,
    /// The functions that launch, copy, allocate or wait.
    Essential,
    /// Those whose name passes. Like any callback, the closure cannot flush, pause, start or stop.
    Matching(Arc<dyn Fn(&str) -> bool + Send + Sync>),
}

impl Operations {
    /// A name that this vendor lacks does no harm, so one list can serve both.
    pub fn named(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        Self::Matching(Arc::new(move |operation| names.iter().any(|name| name == operation)))
    }

    pub fn include(&self, operation: &str) -> bool {
        match self {
            Self::All => true,
            Self::Essential => backend::is_essential(operation),
            // The closure may run while a context starts, when pausing or flushing would wait for itself.
            Self::Matching(takes) => restricted(|| contained(|| takes(operation))).unwrap_or(false),
        }
    }
}
