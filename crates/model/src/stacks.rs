//! Call stacks, as a process records them.
//!
//! A process numbers its frames from 0 and its stacks from 1. A stack is one frame on top of a shorter stack, so
//! stacks that begin alike share their storage.

/// One step of a call stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// The line is 0 where Python's own table has none.
    Python { file: String, function: String, line: u32 },
    /// A call in machine code. `address` lies inside the call instruction, and is numbered as in the file `binary`.
    /// The build id is in hexadecimal, and is empty if the file has none.
    Native { binary: String, build_id: String, address: u64 },
    /// A PyTorch operator, such as `aten::mm`.
    Operator { name: String },
    /// A call of a PyTorch module. Its path is learned later, and comes in [`NewStacks::module_paths`].
    Module { id: u32, class: String },
    /// A node of PyTorch's autograd graph, such as `MmBackward0`. The frames outside it are those of the forward
    /// operation that made the node.
    Backward { name: String },
    /// Python's garbage collector was running.
    GarbageCollection,
    /// Frames that could not be read, or a kind of frame that only a later release knows.
    Unknown,
}

impl Frame {
    /// The file of a [`Self::Python`] frame that is a built-in function. Only imported traces have those.
    pub const BUILT_IN_FILE: &str = "<built-in>";
}

/// What a process has added to its table of stacks. It is stored before any record that refers to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewStacks {
    /// The number of the first of `frames`. The numbers are stored so that a lost entry cannot shift later ones.
    pub first_frame: u32,
    pub frames: Vec<Frame>,
    pub first_stack: u32,
    /// Each stack is a pair: the stack that it extends, or 0 if there is none, and its innermost frame.
    pub stacks: Vec<(u32, u32)>,
    /// The stacks that a thread really had, unlike those that are only the outer part of another.
    pub whole_stacks: Vec<u32>,
    /// The ids of [`Frame::Module`]s, each with its path, such as `model.layers.3.mlp`.
    pub module_paths: Vec<(u32, String)>,
}

impl NewStacks {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
            && self.stacks.is_empty()
            && self.whole_stacks.is_empty()
            && self.module_paths.is_empty()
    }
}
