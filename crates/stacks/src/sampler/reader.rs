//! Reading the Python stack of another thread, which may be running. A stack that is seen to have changed under the
//! reader is dropped.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use model::{Frame, StackId};

use super::ThreadActivity;
use crate::interner::{Interner, RawFrame};
use crate::memory::{CheckedMemory, Memory};
use crate::python::Interpreter;
use crate::table::Table;
use crate::torch::Modules;

/// Code that is busy with generators changes under about every other reading.
const MAX_ATTEMPTS: usize = 6;

/// What is known of the program that is being sampled.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub python: &'a Interpreter,
    pub modules: Option<&'a Modules>,
}

#[derive(Default)]
pub struct StackReader {
    interner: Interner,
    frames: Vec<RawFrame>,
    /// The address of the garbage collector's flag, once it has been found.
    collection_flag: Option<usize>,
    /// The address of the outermost code object in the last stack that was read.
    outermost_code: usize,
}

impl StackReader {
    pub fn read(
        &mut self,
        table: &Mutex<Table>,
        program: Program,
        thread: &ThreadActivity,
    ) -> Option<StackId> {
        // A frame that returns while it is read can seem to be the outermost, so a new outermost must be seen twice.
        let mut memory = (0..MAX_ATTEMPTS).find_map(|_| {
            let mut memory = CheckedMemory::default();
            self.read_frames(table, program, thread, &mut memory)?;
            // A chain that never ends is more likely torn than deep.
            let &RawFrame::Python { code, .. } = self.frames.last()? else { return None };
            // A generator has no caller only once it has yielded, and the thread has moved on.
            if program.python.layout.can_be_suspended(&mut memory, code)? {
                return None;
            }
            (std::mem::replace(&mut self.outermost_code, code) == code).then_some(memory)
        })?;
        if host::lock(table).is_half_full() {
            return self.interner.known(None, &self.frames);
        }
        self.interner.intern(table, None, &self.frames, |frame| {
            let RawFrame::Python { code, offset, .. } = frame else { return None };
            program.python.layout.describe(&mut memory, code, offset)
        })
    }

    fn read_frames(
        &mut self,
        table: &Mutex<Table>,
        Program { python, modules }: Program,
        thread: &ThreadActivity,
        memory: &mut CheckedMemory,
    ) -> Option<()> {
        let state =
            Some(thread.python_state.load(Ordering::Relaxed)).filter(|&state| state != 0)?;
        // The state may have been freed, and its memory given to another thread's. Each holds its own thread's id.
        let mut fields = (state..state + 256).step_by(8);
        fields.find(|&field| memory.word(field) == Some(thread.pthread))?;

        self.frames.clear();
        self.collection_flag =
            self.collection_flag.or_else(|| python.collection_flag(memory, state));
        if self.collection_flag.and_then(|flag| memory.u32(flag)) == Some(1) {
            self.frames.push(RawFrame::Known(host::lock(table).frame(Frame::GarbageCollection)?));
        }
        let mut module_frame = |address| modules?.known_frame(address).map(RawFrame::Known);
        let module_frames = modules.map(|_| &mut module_frame as _);
        let innermost = python.innermost_frame(memory, state)?;
        python.walk(memory, innermost, 0, module_frames, &mut self.frames)
    }
}
