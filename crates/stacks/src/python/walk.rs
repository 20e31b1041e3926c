//! Walking a thread's chain of Python frames.

use std::hash::{BuildHasher, Hasher};

use super::Interpreter;
use crate::interner::{MAX_DEPTH, RawFrame};
use crate::memory::Memory;

const OWNED_BY_GENERATOR: u8 = 1;
/// This owner and those above it mark the frames through which C calls into Python. They run none of the program.
const OWNED_BY_INTERPRETER: u8 = 3;
/// From 3.14 a frame's references have flags in their lowest bits.
const REFERENCE_FLAGS: usize = 3;

/// The method through which PyTorch calls every module.
const MODULE_CALL: &[u8; 18] = b"_wrapped_call_impl";

/// A callback that is given the address of each PyTorch module that is being called, and makes a frame of it.
pub type ModuleFrames<'a> = Option<&'a mut dyn FnMut(usize) -> Option<RawFrame>>;

impl Interpreter {
    /// The address of the innermost frame of the thread with this state, or 0 if it is not in Python code.
    #[inline]
    pub fn innermost_frame(&self, memory: &mut impl Memory, thread_state: usize) -> Option<usize> {
        let pointer = memory.pointer(thread_state + self.layout.thread.frame)?;
        match self.layout.thread.frame_in_c_frame {
            Some(offset) => memory.pointer(pointer + offset),
            None => Some(pointer),
        }
    }

    /// Adds frames from `innermost` outwards, until it comes to the frame `stop` or to the end. Returns `None` if one
    /// is not as it should be.
    #[inline]
    pub fn walk(
        &self,
        memory: &mut impl Memory,
        innermost: usize,
        stop: usize,
        mut module_frames: ModuleFrames,
        frames: &mut Vec<RawFrame>,
    ) -> Option<()> {
        let layout = &self.layout;
        let mut frame = innermost;
        for _ in 0..MAX_DEPTH {
            if frame == stop || frame == 0 {
                return Some(());
            }
            let owner = layout.frame.owner.map_or(Some(0), |owner| memory.byte(frame + owner))?;
            if owner < OWNED_BY_INTERPRETER {
                let code = memory.pointer(frame + layout.frame.code)? & !REFERENCE_FLAGS;
                if memory.word(code + layout.object_type())? != self.code_type {
                    return None;
                }
                if let Some(offset) = self.instruction_offset(memory, frame, code, owner)? {
                    if let Some(module_frame) = &mut module_frames
                        && layout.name_ends_with(memory, code, MODULE_CALL)
                    {
                        let module =
                            memory.pointer(frame + layout.frame.locals)? & !REFERENCE_FLAGS;
                        frames.extend(module_frame(module));
                    }
                    let identity = layout.identity(memory, code)?;
                    frames.push(RawFrame::Python { code, identity, offset });
                }
            }
            frame = memory.pointer(frame + layout.frame.caller)?;
        }
        frames.push(RawFrame::UNKNOWN);
        Some(())
    }

    /// A hash of the thread's whole stack, which is quicker than [`Self::walk`], since it reads one field of each
    /// code object and checks nothing. `None` where a code object has no number of its own to be known by.
    #[inline]
    pub fn fingerprint(&self, memory: &mut impl Memory, thread_state: usize) -> Option<u64> {
        let layout = &self.layout;
        let version_field = layout.code.version?;
        let owner_field = layout.frame.owner?;
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        let mut frame = self.innermost_frame(memory, thread_state).filter(|&frame| frame != 0)?;
        for _ in 0..MAX_DEPTH {
            if memory.byte(frame + owner_field)? < OWNED_BY_INTERPRETER {
                let code = memory.word(frame + layout.frame.code)? & !REFERENCE_FLAGS;
                let version = memory.u32(code + version_field).filter(|&version| version != 0)?;
                let instruction = memory.word(frame + layout.frame.instruction)?;
                hasher.write_u128((instruction as u128) << 64 | u128::from(version));
            }
            frame = memory.word(frame + layout.frame.caller)?;
            if frame == 0 {
                return Some(hasher.finish());
            }
        }
        None
    }

    /// How far into its bytecode a frame is, in bytes. The inner `None` is for a frame that is still being set up,
    /// which Python's own tracebacks leave out too.
    #[inline(always)]
    fn instruction_offset(
        &self,
        memory: &mut impl Memory,
        frame: usize,
        code: usize,
        owner: u8,
    ) -> Option<Option<u32>> {
        let layout = &self.layout;
        if layout.minor_version == 10 {
            let index = memory.u32(frame + layout.frame.instruction)? as i32;
            return Some(Some(2 * index.max(0) as u32));
        }
        let bytecode = match layout.frame.bytecode_copy.map(|copy| memory.u32(frame + copy)) {
            None | Some(Some(0)) => code + layout.code.bytecode,
            Some(copy) => self.bytecode_copy(memory, code, copy? as usize)?,
        };
        let offset = memory.word(frame + layout.frame.instruction)?.wrapping_sub(bytecode) as isize;
        let first_traceable = memory.u32(code + layout.code.first_traceable)? as isize;
        if offset < 2 * first_traceable && owner != OWNED_BY_GENERATOR {
            // Before 3.13, a frame that has not begun points at the instruction before its first.
            return (offset >= -2).then_some(None);
        }
        let instructions = memory.word(code + layout.object_length())?;
        (offset as usize / 2 < instructions).then_some(Some(offset as u32))
    }

    /// The address of one thread's copy of the bytecode. Another thread may replace the array of copies at any moment,
    /// so an entry is used only if the array is the same after it has been read.
    fn bytecode_copy(&self, memory: &mut impl Memory, code: usize, copy: usize) -> Option<usize> {
        let field = code + self.layout.code.bytecode_copies;
        (0..3).find_map(|_| {
            let copies = memory.pointer(field)?;
            // The entries follow the array's length.
            let entry = memory.pointer(copies + 8 + 8 * copy);
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
            entry.filter(|_| memory.pointer(field) == Some(copies))
        })
    }
}
