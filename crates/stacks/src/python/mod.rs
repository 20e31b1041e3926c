//! Finding the process's CPython, and checking that it is laid out as we expect.
//!
//! Only the owning thread pushes and pops its frames, and they keep their code objects alive. So a thread can read its
//! own without the GIL, which would take milliseconds to get while another thread is busy.

mod layout;
mod lines;
mod objects;
mod walk;

use std::ffi::{CStr, c_char, c_int};

use layout::Layout;

use crate::loader::Symbols;
use crate::memory::{CheckedMemory, DirectMemory, Memory};

/// From 3.13, `_PyRuntime` begins with this text and a table of offsets for debuggers.
const DEBUG_OFFSETS_COOKIE: [u8; 8] = *b"xdebugpy";
/// Where a thread's state points at its interpreter's.
const INTERPRETER_IN_THREAD_STATE: usize = 16;

/// The CPython in this process, of whatever version.
pub struct Python {
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread_state: unsafe extern "C" fn() -> usize,
    /// The interpreter, or the reason why its stacks cannot be read.
    pub interpreter: Result<Interpreter, String>,
}

/// A CPython whose layout is known.
pub struct Interpreter {
    pub layout: Layout,
    /// The address of `PyCode_Type`.
    code_type: usize,
    /// The address of the table of offsets for debuggers, if this version has one.
    debug_offsets: Option<usize>,
}

impl Python {
    /// Where Python's functions are, if the process has it. A program that embeds it may keep it out of the global scope.
    pub fn symbols() -> Symbols {
        let is_global = Symbols::GLOBAL.address(c"Py_GetVersion").is_some();
        (!is_global)
            .then(|| Symbols::of_library("libpython3."))
            .flatten()
            .unwrap_or(Symbols::GLOBAL)
    }

    /// `None` if the process has no Python.
    pub fn find() -> Option<Self> {
        let symbols = Self::symbols();
        // SAFETY: these functions have the same signatures in every version, and need no GIL.
        unsafe {
            let get_version: unsafe extern "C" fn() -> *const c_char =
                symbols.function(c"Py_GetVersion")?;
            let description = CStr::from_ptr(get_version()).to_string_lossy();
            let version = description.split(' ').next().unwrap_or_default();
            Some(Self {
                is_initialized: symbols.function(c"Py_IsInitialized")?,
                this_thread_state: symbols.function(c"PyGILState_GetThisThreadState")?,
                interpreter: Interpreter::new(symbols, version),
            })
        }
    }

    /// The address of the calling thread's `PyThreadState`, if it has one. Once Python is shutting down there is
    /// none, since it then frees the frames of threads that are still running.
    #[inline]
    pub fn thread_state(&self) -> Option<usize> {
        // SAFETY: both functions may be called at any time, with or without the GIL.
        let state =
            unsafe { if (self.is_initialized)() == 0 { 0 } else { (self.this_thread_state)() } };
        (state != 0).then_some(state)
    }
}

impl Interpreter {
    fn new(symbols: Symbols, version: &str) -> Result<Self, String> {
        // SAFETY: only Python's own static data is read.
        let mut memory = unsafe { DirectMemory::new() };
        let has_cookie = |&runtime: &usize| memory.array(runtime) == Some(DEBUG_OFFSETS_COOKIE);
        let debug_offsets = symbols.address(c"_PyRuntime").filter(has_cookie);
        let is_free_threaded =
            debug_offsets.is_some_and(|table| memory.word(table + 16) == Some(1));
        let minor_version =
            version.strip_prefix("3.").and_then(|it| it.split('.').next()?.parse().ok());
        let Some(layout) = minor_version.and_then(|minor| Layout::of(minor, is_free_threaded))
        else {
            return Err(format!(
                "gputrace reads those of Python 3.10 to 3.14, and this is {version}"
            ));
        };
        let code_type = symbols.address(c"PyCode_Type");
        code_type
            .map(|code_type| Self { layout, code_type, debug_offsets })
            .filter(|interpreter| interpreter.has_expected_code_objects() == Some(true))
            .ok_or_else(|| {
                format!("this build of Python {version} lays its objects out in an unknown way")
            })
    }

    /// Compares the layout with what the type of code objects says of its own fields.
    fn has_expected_code_objects(&self) -> Option<bool> {
        if CheckedMemory::is_allowed() {
            return self.agrees_with_code_type(&mut CheckedMemory::default());
        }
        // SAFETY: the type is Python's own static data, and no pointer in it is followed unless its name is in place.
        self.agrees_with_code_type(&mut unsafe { DirectMemory::new() })
    }

    fn agrees_with_code_type(&self, memory: &mut impl Memory) -> Option<bool> {
        /// The size of a `PyMemberDef`, which begins with the member's name and has its offset at byte 16.
        const MEMBER_BYTES: usize = 40;
        let layout = &self.layout;
        let fields = self.code_type + layout.extra_header;
        let type_name = memory.pointer(fields + 24)?;
        if objects::c_string(memory, type_name)? != "code" {
            return Some(false);
        }
        let mut members = Vec::new();
        let mut member = memory.pointer(fields + 240)?;
        while let Some(name) = memory.pointer(member).filter(|&name| name != 0) {
            members.push((objects::c_string(memory, name)?, memory.word(member + 16)?));
            member += MEMBER_BYTES;
        }
        let is_3_10 = layout.minor_version == 10;
        let expected = [
            ("co_filename", layout.code.file_name),
            (if is_3_10 { "co_name" } else { "co_qualname" }, layout.code.name),
            ("co_firstlineno", layout.code.first_line),
            ("co_flags", layout.code.flags),
            ("co_linetable", layout.code.line_table),
        ];
        let has_members =
            expected.into_iter().all(|(name, offset)| members.contains(&(name.into(), offset)));
        let size_before_bytecode = memory.word(fields + 32)?;
        Some(has_members && (is_3_10 || size_before_bytecode == layout.code.bytecode))
    }

    /// The address of the flag that is set while the garbage collector of a thread's interpreter runs.
    pub fn collection_flag(
        &self,
        memory: &mut CheckedMemory,
        thread_state: usize,
    ) -> Option<usize> {
        let interpreter = memory.pointer(thread_state + INTERPRETER_IN_THREAD_STATE)?;
        if let Some(table) = self.debug_offsets {
            let is_python_3_13 = self.layout.minor_version == 13;
            let collector_entry = if is_python_3_13 { 80 } else { 88 };
            let flag_entry = if is_python_3_13 { 576 } else { 656 };
            let collector = interpreter.checked_add(memory.pointer(table + collector_entry)?)?;
            return collector.checked_add(memory.pointer(table + flag_entry)?);
        }
        // Before 3.13 the collector's place differs from build to build. It is known by its pointer at byte 96 to its
        // own youngest generation at byte 24.
        let mut candidates = (interpreter..interpreter + 4096).step_by(8);
        let collector = candidates.find(|&start| memory.word(start + 96) == Some(start + 24))?;
        Some(collector + 200)
    }
}
