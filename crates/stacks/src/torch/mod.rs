//! What PyTorch adds to a stack: the forward line behind backward work, and its operators and modules.
//!
//! Autograd runs backward work on threads of its own, which have no Python frames. So the stack is taken when each
//! node of the autograd graph is made, and is found again by the node's sequence number when it runs.

mod library;
mod modules;
mod scopes;

pub(crate) use library::{Library, RecordFunction, Scope, start_callback};
pub use modules::Modules;
pub use scopes::{RunningNode, Scopes};

use crate::ring::StackRing;

pub struct Torch {
    pub library: Library,
    /// The stack at which each node was made, by the node's id.
    pub forward_stacks: StackRing,
    /// `None` without `--pytorch`, and in a program that has no Python.
    pub modules: Option<Modules>,
}
