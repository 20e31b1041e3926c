//! One step of a stack, as reports show it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FrameKind {
    Python,
    Native,
    Operator,
    Module,
    Backward,
    GarbageCollection,
    /// A line inside a kernel.
    Gpu,
    Unknown,
}

impl FrameKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Native => "native",
            Self::Operator => "operator",
            Self::Module => "module",
            Self::Backward => "backward",
            Self::GarbageCollection => "garbage_collection",
            Self::Gpu => "gpu",
            Self::Unknown => "unknown",
        }
    }
}

/// Each function that is inlined at a native address has a frame of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceFrame {
    pub kind: FrameKind,
    /// The source file, or the binary itself if it has no debug information. It is empty unless the frame is code.
    pub file: String,
    pub line: Option<u32>,
    /// A function, an operator or an autograd node. For a module it is the path, or if that is not known, the class
    /// in angle brackets. For native code with no symbol it is the address.
    pub name: String,
    /// The executable or library of a native frame. Otherwise it is empty.
    pub binary: String,
}

impl SourceFrame {
    /// A frame that is not code.
    pub fn named(kind: FrameKind, name: &str) -> Self {
        Self { kind, file: String::new(), line: None, name: name.to_owned(), binary: String::new() }
    }

    pub fn unknown() -> Self {
        Self::named(FrameKind::Unknown, super::UNKNOWN)
    }

    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }

    /// The file's name and the line, such as `train.py:12`.
    pub fn short_place(&self) -> String {
        self.place_in(self.file_name())
    }

    /// The frame's place, such as `train.py:12`, with `file` as its first part. Code that has no lines gives its
    /// function instead.
    pub fn place_in(&self, file: &str) -> String {
        match self.line {
            Some(line) => format!("{file}:{line}"),
            None => format!("{file}:{}", self.name),
        }
    }
}

/// Shows a frame as in `step (train.py:12)` or `MmBackward0 (backward)`.
impl fmt::Display for SourceFrame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.name;
        match (self.kind, self.line) {
            (FrameKind::Python | FrameKind::Native | FrameKind::Gpu, Some(line)) => {
                write!(out, "{name} ({}:{line})", self.file_name())
            }
            (FrameKind::Python | FrameKind::Native | FrameKind::Gpu, None) => {
                write!(out, "{name} ({})", self.file_name())
            }
            (FrameKind::Module | FrameKind::Backward, _) => {
                write!(out, "{name} ({})", self.kind.name())
            }
            _ => write!(out, "{name}"),
        }
    }
}
