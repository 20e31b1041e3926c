//! The functions and private layouts of libtorch that we use.

use std::ffi::{CStr, c_char};

use crate::loader::Symbols;

/// A C++ `at::RecordFunction`, which PyTorch makes for each operator and autograd node that is being observed.
pub type RecordFunction = *const u64;
pub type Observer = extern "C" fn(RecordFunction);

/// The values of `at::RecordScope` that are used here.
#[derive(Clone, Copy)]
pub enum Scope {
    Operator = 0,
    AutogradNode = 1,
    TorchScript = 2,
}

/// A C++ `at::RecordFunctionCallback`.
#[repr(C)]
struct Callback {
    start: StartCallback,
    end: Observer,
    sampling_probability: f64,
    /// Whether each scope is observed, and then three flags that ask for more. The array is longer than PyTorch's,
    /// so that a field which a later release adds reads as zero.
    scopes_and_flags: [bool; 104],
}

/// The function that PyTorch calls when a scope begins. It returns a `std::unique_ptr` through a hidden pointer, which
/// Rust cannot declare. See [`start_callback`].
pub type StartCallback = unsafe extern "C" fn();

/// Makes a [`StartCallback`] that returns a null pointer, and calls an [`Observer`].
macro_rules! start_callback {
    ($observer:path) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn start() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov qword ptr [rdi], 0; push rdi; .cfi_adjust_cfa_offset 8; mov rdi, rsi",
                "call {observer}",
                "pop rax; .cfi_adjust_cfa_offset -8; ret",
                ".cfi_endproc",
                observer = sym $observer,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("str xzr, [x8]", "b {observer}", observer = sym $observer);
        }
        start
    }};
}
pub(crate) use start_callback;

pub struct Library {
    add_global_callback: unsafe extern "C" fn(Callback) -> u64,
    name: unsafe extern "C" fn(RecordFunction) -> *const c_char,
    current_thread: unsafe extern "C" fn() -> u64,
    current_backward_pass: unsafe extern "C" fn() -> i32,
    /// Which words of a `RecordFunction` hold a node's sequence number, and the thread that made the node.
    sequence_number_word: usize,
    forward_thread_word: usize,
}

impl Library {
    /// `None` if this release lacks a function, or lays a `RecordFunction` out in an unknown way.
    pub fn new(symbols: Symbols) -> Option<Self> {
        let (sequence_number_word, forward_thread_word) = find_fields(symbols)?;
        // SAFETY: a C++ symbol's name spells out the types of its parameters.
        unsafe {
            Some(Self {
                add_global_callback: symbols
                    .function(c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")?,
                name: symbols.function(c"_ZNK2at14RecordFunction4nameEv")?,
                current_thread: symbols.function(c"_ZN2at14RecordFunction15currentThreadIdEv")?,
                current_backward_pass: symbols
                    .function(c"_ZN5torch8autograd25get_current_graph_task_idEv")?,
                sequence_number_word,
                forward_thread_word,
            })
        }
    }

    /// Has PyTorch call back around everything of one scope, on every thread and for good.
    pub fn observe(&self, scope: Scope, start: StartCallback, end: Observer) {
        let mut scopes_and_flags = [false; _];
        scopes_and_flags[scope as usize] = true;
        let callback = Callback { start, end, sampling_probability: 1.0, scopes_and_flags };
        // SAFETY: the callbacks last as long as the process, since the injector is never unloaded.
        unsafe { (self.add_global_callback)(callback) };
    }

    /// # Safety
    /// `function` must be what PyTorch passed to a callback that is still running, and the name must not outlive that.
    #[inline]
    pub unsafe fn name<'a>(&self, function: RecordFunction) -> &'a CStr {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr((self.name)(function)) }
    }

    /// The id of the node that this thread has just given a sequence number.
    #[inline]
    pub fn id_of_new_node(&self, sequence_number: u64) -> u64 {
        // SAFETY: no preconditions.
        node_id(unsafe { (self.current_thread)() }, sequence_number)
    }

    /// The id that [`Self::id_of_new_node`] gave to the running node. A node that accumulates a gradient has none.
    ///
    /// # Safety
    /// As for [`Self::name`].
    #[inline]
    pub unsafe fn id_of_running_node(&self, function: RecordFunction) -> Option<u64> {
        // SAFETY: both words lie within the object, as `find_fields` saw.
        let read = |word| unsafe { function.add(word).read() };
        let sequence_number = read(self.sequence_number_word);
        (sequence_number != u64::MAX)
            .then(|| node_id(read(self.forward_thread_word), sequence_number))
    }

    /// The number of the call of `backward` that this thread is working for.
    #[inline]
    pub fn backward_pass(&self) -> Option<i32> {
        // SAFETY: no preconditions.
        Some(unsafe { (self.current_backward_pass)() }).filter(|&pass| pass >= 0)
    }
}

/// Each thread numbers its nodes by itself.
#[inline]
fn node_id(thread: u64, sequence_number: u64) -> u64 {
    thread << 32 | sequence_number & u64::from(u32::MAX)
}

/// Finds which words of a `RecordFunction` hold the sequence number and the forward thread. The two fields have no
/// exported getters, and move from release to release. So an unused `RecordFunction` is made and searched. Exactly two
/// of its words begin as -1: the sequence number, and a handle that lies three words after the forward thread.
fn find_fields(symbols: Symbols) -> Option<(usize, usize)> {
    /// This is ten times the size of the real object.
    #[repr(align(16))]
    struct Storage([u64; 512]);
    let mut storage = Storage([0; _]);
    // SAFETY: the names give the signatures, and the object is destroyed without ever having begun.
    let unset_words: Vec<usize> = unsafe {
        let construct: unsafe extern "C" fn(*mut u64, u8) =
            symbols.function(c"_ZN2at14RecordFunctionC1ENS_11RecordScopeE")?;
        let destroy: unsafe extern "C" fn(*mut u64) =
            symbols.function(c"_ZN2at14RecordFunctionD1Ev")?;
        construct(storage.0.as_mut_ptr(), Scope::TorchScript as u8);
        let unset_words =
            (0..storage.0.len()).filter(|&word| storage.0[word] == u64::MAX).collect();
        destroy(storage.0.as_mut_ptr());
        unset_words
    };
    let [sequence_number, handle] = unset_words[..] else { return None };
    (handle > sequence_number + 3).then(|| (sequence_number, handle - 3))
}
