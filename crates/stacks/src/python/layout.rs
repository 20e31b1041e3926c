//! Where each version of CPython keeps what a stack is made of. All offsets are in bytes, for 64-bit builds.

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The 12 of Python 3.12.
    pub minor_version: u32,
    pub thread: ThreadLayout,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    pub text: TextLayout,
    /// A free-threaded build's objects have a longer header. This is added to the usual offset of each of their
    /// fields, and the offsets in [`CodeLayout`] and [`TextLayout`] include it.
    pub extra_header: usize,
}

/// `PyThreadState`.
#[derive(Clone, Copy, Debug)]
pub struct ThreadLayout {
    /// The pointer to the innermost frame.
    pub frame: usize,
    /// In 3.11 and 3.12 that pointer leads to a `_PyCFrame`, which has the real one at this offset.
    pub frame_in_c_frame: Option<usize>,
}

/// `_PyInterpreterFrame`, or in 3.10 `PyFrameObject`.
#[derive(Clone, Copy, Debug)]
pub struct FrameLayout {
    pub caller: usize,
    pub code: usize,
    /// A pointer to the present instruction. In 3.10 it is the instruction's index, in 32 bits.
    pub instruction: usize,
    /// A byte that says whether a thread, a generator or the interpreter itself owns the frame.
    pub owner: Option<usize>,
    /// The first local variable, which in a method is `self`.
    pub locals: usize,
    /// Which of its code's copies of the bytecode the frame runs, if each thread has its own.
    pub bytecode_copy: Option<usize>,
}

/// `PyCodeObject`.
#[derive(Clone, Copy, Debug)]
pub struct CodeLayout {
    pub file_name: usize,
    /// The qualified name, such as `Model.forward`. Python 3.10 has only the last part.
    pub name: usize,
    pub first_line: usize,
    /// Among much else, the flags say whether the code is a generator's.
    pub flags: usize,
    pub line_table: usize,
    /// A number that no other code object has had.
    pub version: Option<usize>,
    /// The index of the first instruction at which a frame is set up far enough to be in a traceback.
    pub first_traceable: usize,
    /// The instructions themselves, at the object's end.
    pub bytecode: usize,
    /// A pointer to the array of the threads' copies of the bytecode.
    pub bytecode_copies: usize,
}

/// `PyASCIIObject` and the longer forms of a string.
#[derive(Clone, Copy, Debug)]
pub struct TextLayout {
    /// The bit fields that say how the characters are stored.
    pub state: usize,
    /// The lowest bit of the field that gives the bytes for each character.
    pub kind_shift: u32,
    pub ascii_characters: usize,
    /// The characters of any other compact string, or a pointer to those of a string that is not compact.
    pub other_characters: usize,
}

impl Layout {
    /// `None` for a version that is not known.
    pub fn of(minor_version: u32, is_free_threaded: bool) -> Option<Self> {
        let usual = match minor_version {
            10 => PYTHON_3_10,
            11 => PYTHON_3_11,
            12 => PYTHON_3_12,
            13 => PYTHON_3_13,
            14 => PYTHON_3_14,
            _ => return None,
        };
        Some(if is_free_threaded { usual.free_threaded() } else { usual })
    }

    /// The offset of any object's type.
    #[inline(always)]
    pub fn object_type(&self) -> usize {
        8 + self.extra_header
    }

    /// The offset of the length of a string, of bytes or of bytecode.
    #[inline(always)]
    pub fn object_length(&self) -> usize {
        16 + self.extra_header
    }

    #[inline(always)]
    pub fn bytes_content(&self) -> usize {
        32 + self.extra_header
    }

    fn free_threaded(mut self) -> Self {
        const EXTRA: usize = 16;
        self.extra_header = EXTRA;
        let code = &mut self.code;
        let text = &mut self.text;
        let of_code = [
            &mut code.file_name,
            &mut code.name,
            &mut code.first_line,
            &mut code.flags,
            &mut code.line_table,
            &mut code.first_traceable,
            &mut code.bytecode,
        ];
        let of_text = [&mut text.state, &mut text.ascii_characters, &mut text.other_characters];
        of_code
            .into_iter()
            .chain(&mut code.version)
            .chain(of_text)
            .for_each(|offset| *offset += EXTRA);
        if self.minor_version >= 14 {
            // The pointer to the copies takes the place where the bytecode was.
            self.code.bytecode_copies = self.code.bytecode;
            self.code.bytecode += 8;
            self.frame.bytecode_copy = Some(72);
            self.frame.owner = Some(78);
            self.text.kind_shift = 8;
        }
        self
    }
}

const PYTHON_3_10: Layout = Layout {
    minor_version: 10,
    thread: ThreadLayout { frame: 24, frame_in_c_frame: None },
    frame: FrameLayout {
        caller: 24,
        code: 32,
        instruction: 96,
        owner: None,
        locals: 352,
        bytecode_copy: None,
    },
    code: CodeLayout {
        file_name: 104,
        name: 112,
        first_line: 40,
        flags: 36,
        line_table: 120,
        version: None,
        // These three do not apply to this version.
        first_traceable: 0,
        bytecode: 0,
        bytecode_copies: 0,
    },
    text: TextLayout { state: 32, kind_shift: 2, ascii_characters: 48, other_characters: 72 },
    extra_header: 0,
};

const PYTHON_3_11: Layout = Layout {
    minor_version: 11,
    thread: ThreadLayout { frame: 56, frame_in_c_frame: Some(8) },
    frame: FrameLayout {
        caller: 48,
        instruction: 56,
        owner: Some(69),
        locals: 72,
        ..PYTHON_3_10.frame
    },
    code: CodeLayout {
        file_name: 112,
        name: 128,
        first_line: 72,
        flags: 48,
        line_table: 136,
        first_traceable: 168,
        bytecode: 184,
        ..PYTHON_3_10.code
    },
    ..PYTHON_3_10
};

const PYTHON_3_12: Layout = Layout {
    minor_version: 12,
    thread: ThreadLayout { frame: 56, frame_in_c_frame: Some(0) },
    frame: FrameLayout { caller: 8, code: 0, owner: Some(70), ..PYTHON_3_11.frame },
    code: CodeLayout {
        first_line: 68,
        version: Some(92),
        first_traceable: 176,
        bytecode: 192,
        ..PYTHON_3_11.code
    },
    text: TextLayout { ascii_characters: 40, other_characters: 56, ..PYTHON_3_11.text },
    ..PYTHON_3_11
};

const PYTHON_3_13: Layout = Layout {
    minor_version: 13,
    thread: ThreadLayout { frame: 72, frame_in_c_frame: None },
    code: CodeLayout { first_traceable: 184, bytecode: 200, ..PYTHON_3_12.code },
    ..PYTHON_3_12
};

const PYTHON_3_14: Layout = Layout {
    minor_version: 14,
    frame: FrameLayout { owner: Some(74), locals: 80, ..PYTHON_3_13.frame },
    code: CodeLayout { first_traceable: 192, bytecode: 208, ..PYTHON_3_13.code },
    ..PYTHON_3_13
};
