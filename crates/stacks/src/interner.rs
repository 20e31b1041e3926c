//! Finding the number of a stack that has just been read. This is quick if the thread has had that stack before.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Mutex;

use foldhash::HashMap;
use model::{Frame, StackId};

use crate::table::{FrameId, Table};

/// A deeper stack keeps its innermost frames, under an unknown one.
pub const MAX_DEPTH: usize = 512;
/// Each cache is emptied at this size, since code that is made and freed in a loop never comes again.
const MAX_CACHED: usize = 1 << 16;

/// A frame as it is read, before any text is copied. Equal raw frames always stand for equal [`Frame`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawFrame {
    /// `identity` tells the code object from others that have had its address. `offset` is in bytes of bytecode.
    Python {
        code: usize,
        identity: u64,
        offset: u32,
    },
    /// `unloads` is how many libraries had been unloaded, after which an address can mean other code.
    Native {
        address: usize,
        unloads: u64,
    },
    Known(FrameId),
}

impl RawFrame {
    pub const UNKNOWN: Self = Self::Known(Table::UNKNOWN_FRAME);
}

/// Two words are hashed for each frame, which is half of what the derived code would hash at every launch.
impl Hash for RawFrame {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let (first, second) = match *self {
            Self::Python { code, identity, offset } => (code, identity ^ u64::from(offset) << 32),
            Self::Native { address, unloads } => (address, unloads),
            Self::Known(id) => (0, id.into()),
        };
        hasher.write_u128((first as u128) << 64 | u128::from(second));
    }
}

/// One thread's caches in front of the shared [`Table`].
#[derive(Default)]
pub struct Interner {
    /// Stacks' numbers, by a 64-bit hash of the whole stack. Among all the stacks that a table can hold, two share a
    /// hash less than once in 100 million runs.
    stacks: HashMap<u64, StackId>,
    frames: HashMap<RawFrame, FrameId>,
    /// The stacks that are all Python, by [`crate::python::Interpreter::fingerprint`].
    pub python_stacks: HashMap<u64, StackId>,
}

impl Interner {
    /// The stack that has `frames`, given from the innermost out, on top of `base`.
    ///
    /// `describe` is asked only about frames that are new to this thread. The result is `None` if that fails, or if
    /// the table is full.
    #[inline]
    pub fn intern(
        &mut self,
        table: &Mutex<Table>,
        base: Option<StackId>,
        frames: &[RawFrame],
        describe: impl FnMut(RawFrame) -> Option<Frame>,
    ) -> Option<StackId> {
        self.known(base, frames).or_else(|| self.add(table, base, frames, describe))
    }

    /// As [`Self::intern`], but only if this thread has had the stack before.
    #[inline]
    pub fn known(&self, base: Option<StackId>, frames: &[RawFrame]) -> Option<StackId> {
        self.stacks.get(&hash_of(base, frames)).copied()
    }

    pub fn remember_python_stack(&mut self, fingerprint: u64, stack: StackId) {
        if self.python_stacks.len() >= MAX_CACHED {
            self.python_stacks.clear();
        }
        self.python_stacks.insert(fingerprint, stack);
    }

    #[cold]
    fn add(
        &mut self,
        table: &Mutex<Table>,
        base: Option<StackId>,
        frames: &[RawFrame],
        mut describe: impl FnMut(RawFrame) -> Option<Frame>,
    ) -> Option<StackId> {
        if self.stacks.len().max(self.frames.len()) >= MAX_CACHED {
            *self = Self::default();
        }
        let mut stack = base;
        for &raw in frames.iter().rev() {
            let frame = match (raw, self.frames.get(&raw)) {
                (RawFrame::Known(id), _) | (_, Some(&id)) => id,
                (_, None) => {
                    let described = describe(raw)?;
                    let id = host::lock(table).frame(described)?;
                    self.frames.insert(raw, id);
                    id
                }
            };
            stack = Some(host::lock(table).push(stack, frame)?);
        }
        host::lock(table).mark_whole(stack?);
        self.stacks.insert(hash_of(base, frames), stack?);
        stack
    }
}

#[inline]
fn hash_of(base: Option<StackId>, frames: &[RawFrame]) -> u64 {
    foldhash::quality::FixedState::default().hash_one((base, frames))
}
