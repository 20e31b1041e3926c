//! What the host does: calls of a vendor's API, and the contexts that they make.

use serde::{Deserialize, Serialize};

use super::declaration::{Condition, Declaration, Name, RecordBody, Renumber};
use super::{Body, Placement};
use crate::column::columns;
use crate::{Domain, Value};

/// A part of a vendor's host API. CUDA has only the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// CUDA's runtime, or HIP's.
    Runtime,
    /// CUDA's driver, or HSA's core.
    Driver,
    /// The calls that the HIP compiler inserts.
    Compiler,
    /// AMD's extension of HSA.
    Extension,
    Image,
    Finalizer,
}

impl Layer {
    pub const ALL: [Self; 6] = [
        Self::Runtime,
        Self::Driver,
        Self::Compiler,
        Self::Extension,
        Self::Image,
        Self::Finalizer,
    ];

    /// The layer that this one is shown with, which is the runtime or the driver.
    pub fn main(self) -> Self {
        if matches!(self, Self::Runtime | Self::Compiler) { Self::Runtime } else { Self::Driver }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub layer: Layer,
    /// The id of a [`crate::Function`].
    pub function: u32,
    /// What the function returned, or [`Self::NO_STATUS`]. A status of 0 is success.
    pub status: u32,
}

impl Call {
    /// The status of a call whose result the vendor's library does not report.
    pub const NO_STATUS: u32 = u32::MAX;

    #[inline]
    pub fn known_status(&self) -> Option<u32> {
        (self.status != Self::NO_STATUS).then_some(self.status)
    }
}

/// Each family of functions has files of its own, under the name in [`crate::Function::family`].
pub(super) const CALL: Declaration = Declaration {
    name: "api",
    noun: "API call",
    domain: None,
    recorded: Condition::Never,
    shown: Condition::Always,
    columns: columns!(Body::Call(call) => {
        status: Value::Integer(call.known_status().map(u64::from)),
    }),
};

impl RecordBody for Call {
    fn name(&self) -> Name<'_> {
        Name::Function(self.function)
    }

    /// A call has no operation, because clients choose calls by the names of their functions.
    fn operation(&self) -> &'static str {
        ""
    }

    fn placement(&self) -> Option<&Placement> {
        None
    }

    #[inline]
    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        ids.function(&mut self.function)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextChange {
    pub created: bool,
    pub device: u32,
    pub context: u32,
}

pub(super) const CONTEXT: Declaration = Declaration {
    name: "context",
    noun: "context event",
    domain: Some(Domain::Context),
    recorded: Condition::Always,
    shown: Condition::DomainIsTraced,
    columns: columns!(Body::Context(change) => {
        device: Value::Device(Some(change.device)),
        context: Value::integer(change.context),
    }),
};

impl RecordBody for ContextChange {
    fn name(&self) -> Name<'_> {
        Name::Fixed(if self.created { "CONTEXT_CREATE" } else { "CONTEXT_DESTROY" })
    }

    fn operation(&self) -> &'static str {
        if self.created { "CREATE" } else { "DESTROY" }
    }

    fn placement(&self) -> Option<&Placement> {
        None
    }

    fn renumber(&mut self, ids: &mut impl Renumber) -> Option<()> {
        ids.device(&mut self.device)?;
        ids.context(&mut self.context);
        Some(())
    }
}
