//! The functions that PyTorch calls, and asking it to call them.

use std::ffi::{CStr, c_char, c_void};

use super::Recorder;
use super::thread::{ThreadStacks, python_state};
use crate::loader::Symbols;
use crate::memory::DirectMemory;
use crate::python::Python;
use crate::ring::StackRing;
use crate::torch::{Library, Modules, RecordFunction, RunningNode, Scope, Torch, start_callback};

/// Autograd wraps each node in an operator of this name, which says no more than the node's own.
const NODE_WRAPPER: &[u8] = b"autograd::engine::evaluate_function";

impl Recorder {
    /// Keeps the stack for an autograd node that the calling thread is making.
    #[inline]
    pub fn note_new_node(&self, sequence_number: u64) {
        if !self.wants_stacks() {
            return;
        }
        let Some(Some(stack)) = ThreadStacks::with(|thread| thread.current_stack(self)) else {
            return;
        };
        if let Some(torch) = self.torch() {
            torch.forward_stacks.put(torch.library.id_of_new_node(sequence_number), stack);
        }
    }

    pub(super) fn follow_torch(&self, symbols: Symbols) {
        let wants_modules = self.options.pytorch && self.interpreter().is_some();
        let modules = || Modules::new(Python::symbols(), name_module, forget_module);
        let torch = Library::new(symbols).map(|library| Torch {
            library,
            forward_stacks: StackRing::new(),
            modules: wants_modules.then(modules).flatten(),
        });
        if self.torch.set(torch).is_err() {
            return;
        }
        let Some(Torch { library, .. }) = self.torch() else {
            return (self.options.warn)(
                "this release of PyTorch is laid out in an unknown way, so its backward work gets no source lines, \
                 and its operators no times"
                    .into(),
            );
        };
        library.observe(Scope::AutogradNode, start_callback!(node_begins), scope_ends);
        if self.options.pytorch {
            library.observe(Scope::Operator, start_callback!(operator_begins), scope_ends);
        }
    }
}

#[inline]
fn in_callback(body: impl FnOnce(&Recorder, &Torch)) {
    host::contain_panic_only((), || {
        if let Some(recorder) = Recorder::running()
            && let Some(torch) = recorder.torch()
        {
            body(recorder, torch);
        }
    });
}

extern "C" fn operator_begins(function: RecordFunction) {
    in_callback(|recorder, torch| {
        // SAFETY: PyTorch has passed `function` to this callback.
        let name = unsafe { torch.library.name(function) };
        if recorder.wants_stacks() && !name.to_bytes().starts_with(NODE_WRAPPER) {
            ThreadStacks::with(|thread| {
                thread.scopes.open_operator(&recorder.table, function.addr(), name)
            });
        }
    });
}

extern "C" fn node_begins(function: RecordFunction) {
    in_callback(|recorder, Torch { library, forward_stacks, .. }| {
        if !recorder.wants_stacks() {
            return;
        }
        // SAFETY: PyTorch has passed `function` to this callback.
        let (name, id) = unsafe { (library.name(function), library.id_of_running_node(function)) };
        let forward_stack = id.and_then(|id| forward_stacks.get(id));
        let python_frame =
            recorder.interpreter().zip(python_state(recorder)).and_then(|(python, state)| {
                // SAFETY: the state is this thread's own.
                python.innermost_frame(&mut unsafe { DirectMemory::new() }, state)
            });
        ThreadStacks::with(|thread| {
            let frame = thread.scopes.node_frame(&recorder.table, name);
            let node = RunningNode {
                stack: thread.interner.intern(&recorder.table, forward_stack, &[frame], |_| None),
                python_frame: python_frame.unwrap_or(0),
                backward_pass: library.backward_pass(),
            };
            thread.scopes.open_node(function.addr(), node);
        });
    });
}

extern "C" fn scope_ends(function: RecordFunction) {
    in_callback(|_, _| _ = ThreadStacks::with(|thread| thread.scopes.close(function.addr())));
}

/// # Safety
/// `path` must be a terminated string.
unsafe extern "C" fn name_module(address: usize, path: *const c_char) {
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path) };
    in_callback(|recorder, torch| {
        torch.modules.iter().for_each(|it| it.name(&recorder.table, address, path))
    });
}

extern "C" fn forget_module(address: usize, _weak_reference: *mut c_void) {
    in_callback(|_, torch| torch.modules.iter().for_each(|modules| modules.forget(address)));
}
