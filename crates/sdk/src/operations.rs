//! Kinds of record, and choosing among the operations of one.

use std::sync::Arc;

use model::{Body, Layer};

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

    pub(crate) fn channels(self) -> Vec<Channel> {
        let calls = |layer| vec![Channel::Calls(layer)];
        let records = |kind| vec![Channel::Records(kind)];
        match self {
            Self::RuntimeApi => calls(Layer::Runtime),
            Self::DriverApi => calls(Layer::Driver),
            Self::CompilerApi => calls(Layer::Compiler),
            Self::ExtensionApi => calls(Layer::Extension),
            Self::ImageApi => calls(Layer::Image),
            Self::FinalizerApi => calls(Layer::Finalizer),
            Self::KernelDispatch => records(model::Kind::Kernel),
            Self::GraphLaunch => records(model::Kind::GraphLaunch),
            Self::GraphNode => records(model::Kind::NewNode),
            Self::MemoryCopy => {
                [model::Kind::Copy, model::Kind::Memset].map(Channel::Records).into()
            }
            Self::Allocation => records(model::Kind::Allocation),
            Self::Scratch => records(model::Kind::Scratch),
            Self::GpuContext => records(model::Kind::Context),
            Self::Marker => records(model::Kind::Marker),
            Self::CopyBatch => records(model::Kind::CopyBatch),
        }
    }
}

/// The records that a service can ask for, in the model's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    Calls(Layer),
    /// All the records of a kind other than calls.
    Records(model::Kind),
}

impl Channel {
    pub const MARKERS: Self = Self::Records(model::Kind::Marker);

    #[inline]
    pub fn of(body: &Body) -> Self {
        match body {
            Body::Call(call) => Self::Calls(call.layer),
            _ => Self::Records(body.kind()),
        }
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
