//! A stand-in for the function with which PyTorch numbers each new node of its autograd graph.
//!
//! That is the one moment at which every node is on its forward line, even a node whose forward operation launches
//! nothing. PyTorch has no callback for it that would not also slow down every operator.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use stacks::Recorder;

use super::rivals::is_ours;

/// The C++ name is `at::sequence_number::get_and_increment()`.
const SYMBOL: &CStr = c"_ZN2at15sequence_number17get_and_incrementEv";

/// Passes its return address on to [`next_sequence_number`].
///
/// # Safety
/// Only code that was linked against PyTorch may call this.
#[unsafe(export_name = "_ZN2at15sequence_number17get_and_incrementEv")]
#[unsafe(naked)]
pub unsafe extern "C" fn get_and_increment() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {next}", next = sym next_sequence_number);
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("mov x0, x30", "b {next}", next = sym next_sequence_number);
}

unsafe extern "C" fn next_sequence_number(caller: *const c_void) -> u64 {
    static ORIGINAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let mut original = ORIGINAL.load(Ordering::Relaxed);
    if original.is_null() {
        original = host::keeping_errno(|| find_original(caller));
        ORIGINAL.store(original, Ordering::Relaxed);
    }
    // SAFETY: the symbol's name gives its signature.
    let original = unsafe {
        std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn() -> u64>>(original)
    };
    // With no such function anywhere, the program could not have been loaded without us.
    // SAFETY: the function has no preconditions.
    let number = original.map_or(0, |original| unsafe { original() });
    if let Some(recorder) = Recorder::running() {
        host::contain_panic((), || recorder.note_new_node(number));
    }
    number
}

/// What the loader would have bound the caller to. Python loads PyTorch out of the global scope, so it is also looked
/// for among the libraries that the caller needs. Those stay open, which keeps the address good.
#[cold]
fn find_original(caller: *const c_void) -> *mut c_void {
    let callers_library = host::library_of(caller);
    let libraries = callers_library.as_deref().into_iter().chain([c"libtorch_cpu.so"]);
    // SAFETY: nothing is loaded, so no initialiser runs, and the names are terminated.
    unsafe {
        let handles =
            libraries.map(|name| libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD));
        let scopes =
            [libc::RTLD_NEXT].into_iter().chain(handles.filter(|handle| !handle.is_null()));
        let mut found = scopes.map(|scope| libc::dlsym(scope, SYMBOL.as_ptr()));
        found.find(|&address| !address.is_null() && !is_ours(address)).unwrap_or_default()
    }
}
