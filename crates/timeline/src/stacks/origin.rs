//! What a stack says about where work came from: the user's line, the library function under it, and the operator.

use super::frame::{FrameKind, SourceFrame};
use super::ownership::Ownership;
use super::{FrameId, Stacks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The innermost frame of the user's own code.
    pub line: Option<FrameId>,
    /// The first function under that line whose name tells a reader something, or else the operator.
    pub callee: Option<FrameId>,
    /// The innermost PyTorch operator or autograd node.
    pub operator: Option<FrameId>,
    pub is_backward: bool,
    pub is_collecting_garbage: bool,
    /// Whether no line was found because the stack, or its outer part, could not be read.
    pub is_unknown: bool,
}

impl Origin {
    /// `stack` lists the frames from the outermost in.
    pub(super) fn of(stack: &[FrameId], stacks: &Stacks) -> Self {
        let has_kind = |kind| stack.iter().any(|&frame| stacks.frame(frame).kind == kind);
        let innermost = |wanted| {
            let is_wanted = |&depth: &usize| stacks.ownership(stack[depth]) == wanted;
            (0..stack.len())
                .rev()
                .filter(is_wanted)
                .find(|&depth| !is_kernel_wrapper(&stack[depth..], stacks))
        };
        let line = innermost(Ownership::User).or_else(|| innermost(Ownership::Uncertain));
        let under_line = &stack[line.map_or(0, |depth| depth + 1)..];
        let is_an_operator = |frame: &FrameId| {
            matches!(stacks.frame(*frame).kind, FrameKind::Operator | FrameKind::Backward)
        };
        Self {
            line: line.map(|depth| stacks.line_of(stack[depth])),
            callee: under_line.iter().copied().find(|&frame| is_worth_naming(stacks.frame(frame))),
            operator: stack.iter().copied().rfind(is_an_operator),
            is_backward: has_kind(FrameKind::Backward),
            is_collecting_garbage: has_kind(FrameKind::GarbageCollection),
            is_unknown: line.is_none() && (stack.is_empty() || has_kind(FrameKind::Unknown)),
        }
    }
}

/// nvcc compiles `kernel<<<...>>>()` to a call of a host function with the kernel's own name and line, which calls a
/// stub that is named after it too. That function is not where the launch was written.
fn is_kernel_wrapper(frames: &[FrameId], stacks: &Stacks) -> bool {
    let [frame, next, ..] = *frames else { return false };
    let name = filter::bare_name(&stacks.frame(frame).name);
    let stub = &stacks.frame(next).name;
    let is_mangled_in_stub = || {
        // A static kernel has an `L` before its name, and an `extern "C"` one is mangled like any other here.
        stub.starts_with("__device_stub__Z") && stub.contains(&format!("{}{name}", name.len()))
    };
    filter::bare_name(stub).strip_prefix("__wrapper__device_stub_") == Some(name)
        || is_mangled_in_stub()
}

/// Decorators and private helpers lie between most lines and the function that they meant to call.
fn is_worth_naming(frame: &SourceFrame) -> bool {
    const PLUMBING: &str = "__call__ inner wrapper wrapped wrapped_forward decorate_context decorate_autocast apply \
        compile_wrapper cache_miss reraise_with_filtered_traceback";
    let name = match frame.kind {
        FrameKind::Python => frame.name.rsplit('.').next().unwrap_or_default(),
        FrameKind::Native => filter::bare_name(&frame.name),
        kind => return matches!(kind, FrameKind::Operator | FrameKind::Backward),
    };
    let is_special_method = frame.kind == FrameKind::Python && name.ends_with("__");
    let is_private = name.starts_with(['_', '<']) && !is_special_method;
    let has_no_name = name.starts_with("0x") || name.starts_with("libcudart_static");
    !is_private
        && !has_no_name
        && !frame.name.contains("<locals>")
        && !PLUMBING.split_whitespace().any(|it| it == name)
}

/// The paths of the PyTorch modules that a stack is inside, from the outermost in.
///
/// Without `--pytorch` no module is known, and a path is made of the classes whose `forward` methods are on the stack.
pub(super) fn module_paths<'a>(
    stack: impl Iterator<Item = &'a SourceFrame>,
    has_modules: bool,
) -> Vec<String> {
    let mut paths: Vec<String> = Vec::new();
    let mut awaits_forward = false;
    for frame in stack {
        let inside_last =
            |name: &str| paths.last().map_or(name.to_owned(), |outer| format!("{outer}.{name}"));
        let path = match frame.kind {
            FrameKind::Module if frame.name.starts_with('<') => inside_last(&frame.name),
            FrameKind::Module => frame.name.clone(),
            FrameKind::Python if !has_modules => {
                awaits_forward |= frame.name == "Module._call_impl";
                let Some(class) = frame.name.strip_suffix(".forward").filter(|_| awaits_forward)
                else {
                    continue;
                };
                awaits_forward = false;
                inside_last(class.rsplit('.').next().unwrap_or(class))
            }
            _ => continue,
        };
        // A module that calls itself, or is run again by a checkpoint, must not count twice.
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}
