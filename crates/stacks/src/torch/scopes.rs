//! The PyTorch operators and autograd nodes that one thread is inside.

use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::Mutex;

use foldhash::HashMap;
use model::{Frame, StackId};

use crate::interner::RawFrame;
use crate::table::{FrameId, Table};

/// An autograd node that is running, or has just run.
#[derive(Clone, Copy)]
pub struct RunningNode {
    /// The forward operation's stack, with the node on top. `None` if the table is full.
    pub stack: Option<StackId>,
    /// The thread's innermost Python frame when the node began. Only the frames inside it belong to the node.
    pub python_frame: usize,
    pub backward_pass: Option<i32>,
}

enum Scope {
    Operator(FrameId),
    Node(RunningNode),
}

#[derive(Default)]
pub struct Scopes {
    /// The open scopes, outermost first, each with the address of PyTorch's `RecordFunction` for it.
    open: Vec<(usize, Scope)>,
    /// After a node returns, autograd still sums and reshapes its results. That work belongs to the node too.
    pub last_node: Option<RunningNode>,
    /// The frame for each name, by a hash of the name and of whether it is a node's.
    frames: HashMap<u64, FrameId>,
}

impl Scopes {
    #[inline]
    pub fn open_operator(&mut self, table: &Mutex<Table>, address: usize, name: &CStr) {
        let frame = self.frame(table, false, name);
        self.open.push((address, Scope::Operator(frame)));
    }

    #[inline]
    pub fn open_node(&mut self, address: usize, node: RunningNode) {
        self.open.push((address, Scope::Node(node)));
    }

    /// Whether the thread is in no operator or node, and has not just left a node.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.last_node.is_none()
    }

    /// A scope that was never opened is ignored.
    #[inline]
    pub fn close(&mut self, address: usize) {
        let Some(position) = self.open.iter().rposition(|(open, _)| *open == address) else {
            return;
        };
        if let (_, Scope::Node(node)) = self.open[position] {
            self.last_node = Some(node);
        }
        self.open.truncate(position);
    }

    /// Adds the operators inside the innermost node, from the innermost out, and returns that node.
    #[inline]
    pub fn add_operators(&self, frames: &mut Vec<RawFrame>) -> Option<RunningNode> {
        for (_, scope) in self.open.iter().rev() {
            match *scope {
                Scope::Operator(frame) => frames.push(RawFrame::Known(frame)),
                Scope::Node(node) => return Some(node),
            }
        }
        None
    }

    #[inline]
    pub fn node_frame(&mut self, table: &Mutex<Table>, name: &CStr) -> RawFrame {
        RawFrame::Known(self.frame(table, true, name))
    }

    #[inline]
    fn frame(&mut self, table: &Mutex<Table>, is_node: bool, name: &CStr) -> FrameId {
        let hash = foldhash::quality::FixedState::default().hash_one((is_node, name));
        if let Some(&known) = self.frames.get(&hash) {
            return known;
        }
        let name = name.to_string_lossy().into_owned();
        let frame = if is_node { Frame::Backward { name } } else { Frame::Operator { name } };
        let id = host::lock(table).frame(frame);
        self.frames.extend(id.map(|id| (hash, id)));
        id.unwrap_or(Table::UNKNOWN_FRAME)
    }
}
