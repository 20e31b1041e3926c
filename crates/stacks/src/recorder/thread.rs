//! Putting the calling thread's stack together from its PyTorch scopes, its Python frames or its native frames.

use std::cell::RefCell;
use std::sync::Arc;

use model::StackId;

use super::Recorder;
use crate::interner::{Interner, RawFrame};
use crate::loader;
use crate::memory::{CheckedMemory, DirectMemory, Memory};
use crate::native::ThreadUnwinder;
use crate::python::Interpreter;
use crate::sampler::ThreadActivity;
use crate::torch::{RunningNode, Scopes};

/// All that one thread keeps between its calls.
#[derive(Default)]
pub struct ThreadStacks {
    fork_generation: u32,
    pub interner: Interner,
    pub scopes: Scopes,
    /// The stack that is being read, from its innermost frame outwards.
    frames: Vec<RawFrame>,
    unwinder: Option<ThreadUnwinder>,
    activity: Option<Arc<ThreadActivity>>,
    last_correlation: u64,
    /// Whether this thread's Python frames have been read through [`CheckedMemory`] and found sound.
    trusts_python: bool,
}

thread_local! {
    static THREAD: RefCell<ThreadStacks> = RefCell::default();
}

impl ThreadStacks {
    /// Runs `body` on the calling thread's state. Returns `None` if a signal handler has interrupted another use of it.
    #[inline]
    pub fn with<T>(mut body: impl FnMut(&mut Self) -> T) -> Option<T> {
        let with_own = |thread: &RefCell<Self>| {
            let mut thread = thread.try_borrow_mut().ok()?;
            if thread.fork_generation != host::fork_generation() {
                *thread = Self { fork_generation: host::fork_generation(), ..Self::default() };
            }
            Some(body(&mut thread))
        };
        // Static destructors free GPU memory after the thread's own variables have gone.
        THREAD.try_with(with_own).unwrap_or_else(|_| Some(body(&mut Self::default())))
    }

    /// The stack of a call that is beginning. The result is `None` if the stack cannot be found, and also for a call
    /// that is made from inside the previous one, since the two share a correlation id.
    #[inline]
    pub fn stack_of_new_call(&mut self, recorder: &Recorder, correlation: u64) -> Option<StackId> {
        if std::mem::replace(&mut self.last_correlation, correlation) == correlation {
            return None;
        }
        let python_state = python_state(recorder);
        let stack = self.find_stack(recorder, python_state);
        if recorder.options.samples {
            let activity =
                self.activity.get_or_insert_with(|| recorder.sampler.watch_this_thread());
            activity.note_call(stack, python_state);
        }
        stack
    }

    #[inline]
    pub fn current_stack(&mut self, recorder: &Recorder) -> Option<StackId> {
        self.find_stack(recorder, python_state(recorder))
    }

    /// Tries the stack's fingerprint first, since nearly every call of a forward pass has a stack that is all Python
    /// and that the thread has had before.
    #[inline]
    fn find_stack(&mut self, recorder: &Recorder, python_state: Option<usize>) -> Option<StackId> {
        let is_all_python =
            self.trusts_python && !recorder.options.pytorch && self.scopes.is_empty();
        let fingerprint = python_state.filter(|_| is_all_python).and_then(|state| {
            // SAFETY: the layout has been checked, and a thread's frames stand still while it is in our code.
            recorder.interpreter()?.fingerprint(&mut unsafe { DirectMemory::new() }, state)
        });
        let Some(fingerprint) = fingerprint else {
            return self.read_and_intern(recorder, python_state);
        };
        self.interner.python_stacks.get(&fingerprint).copied().or_else(|| {
            let stack = self.read_and_intern(recorder, python_state)?;
            if matches!(self.frames.first(), Some(RawFrame::Python { .. })) {
                self.interner.remember_python_stack(fingerprint, stack);
            }
            Some(stack)
        })
    }

    #[inline(never)]
    fn read_and_intern(
        &mut self,
        recorder: &Recorder,
        python_state: Option<usize>,
    ) -> Option<StackId> {
        let base = self.read(recorder, python_state)?;
        if let Some(known) = self.interner.known(base, &self.frames) {
            return Some(known);
        }
        let had_found = (recorder.python.get().is_some(), recorder.torch.get().is_some());
        recorder.search_new_libraries();
        if had_found != (recorder.python.get().is_some(), recorder.torch.get().is_some()) {
            return self.current_stack(recorder);
        }
        self.interner.intern(&recorder.table, base, &self.frames, |frame| match frame {
            RawFrame::Python { code, offset, .. } => {
                // SAFETY: the code belongs to one of this thread's frames, which keeps it alive.
                recorder.interpreter()?.layout.describe(
                    &mut unsafe { DirectMemory::new() },
                    code,
                    offset,
                )
            }
            RawFrame::Native { address, .. } => self.unwinder.as_ref()?.describe(address),
            RawFrame::Known(_) => None,
        })
    }

    /// Fills `frames`. The outer `None` means that they cannot be read. The inner value is the stack that they lie on top
    /// of, which only an autograd node has.
    #[inline]
    fn read(
        &mut self,
        recorder: &Recorder,
        python_state: Option<usize>,
    ) -> Option<Option<StackId>> {
        self.frames.clear();
        let running_node = self.scopes.add_operators(&mut self.frames);
        let node = running_node.or_else(|| self.node_that_has_just_run(recorder));
        let operators = self.frames.len();
        if let Some(state) = python_state {
            let stop = node.map_or(0, |node| node.python_frame);
            self.add_python_frames(recorder, recorder.interpreter()?, state, stop)?;
        }
        let is_in_python = self.frames.len() > operators;
        match node {
            // Python code between two nodes is a hook, which may belong to either.
            Some(_) if is_in_python && running_node.is_none() => {
                self.frames.push(self.scopes.node_frame(&recorder.table, c"autograd hook"));
            }
            Some(node) => return node.stack.map(Some),
            None if is_in_python => {}
            None => self.add_native_frames(recorder),
        }
        Some(None)
    }

    #[inline]
    fn node_that_has_just_run(&mut self, recorder: &Recorder) -> Option<RunningNode> {
        let pass = self.scopes.last_node?.backward_pass;
        if pass.is_none() || recorder.torch()?.library.backward_pass() != pass {
            self.scopes.last_node = None;
        }
        self.scopes.last_node
    }

    #[inline]
    fn add_python_frames(
        &mut self,
        recorder: &Recorder,
        python: &Interpreter,
        state: usize,
        stop: usize,
    ) -> Option<()> {
        if !self.trusts_python {
            self.check_python_frames(python, state)?;
        }
        // SAFETY: the layout has been checked, and a thread's frames stand still while it is in our code.
        let direct_memory = || unsafe { DirectMemory::new() };
        let modules = Recorder::running().and_then(|recorder| recorder.torch()?.modules.as_ref());
        let mut module_frame = |address: usize| {
            let class = direct_memory().pointer(address + python.layout.object_type())?;
            let class_name = || python.layout.class_name(&mut direct_memory(), address);
            modules?.frame(&recorder.table, address, class, class_name).map(RawFrame::Known)
        };
        let module_frames = modules.map(|_| &mut module_frame as _);
        let innermost = python.innermost_frame(&mut direct_memory(), state)?;
        python.walk(&mut direct_memory(), innermost, stop, module_frames, &mut self.frames)
    }

    /// Python does not publish where a frame's fields are, so the first walk is one that cannot fault.
    #[cold]
    fn check_python_frames(&mut self, python: &Interpreter, state: usize) -> Option<()> {
        if CheckedMemory::is_allowed() {
            let memory = &mut CheckedMemory::default();
            let innermost = python.innermost_frame(memory, state)?;
            python.walk(memory, innermost, 0, None, &mut Vec::new())?;
        }
        self.trusts_python = true;
        Some(())
    }

    fn add_native_frames(&mut self, recorder: &Recorder) {
        let counts = loader::load_counts();
        let unwinder = match &mut self.unwinder {
            Some(unwinder) if unwinder.is_current(counts) => unwinder,
            outdated => {
                let fresh = ThreadUnwinder::new(&recorder.binaries, counts, outdated.take());
                outdated.insert(fresh)
            }
        };
        unwinder.unwind(&mut self.frames);
    }
}

#[inline]
pub fn python_state(recorder: &Recorder) -> Option<usize> {
    recorder.python.get()?.thread_state()
}
