//! Flushing before the process becomes another program. libc's forms of `exec` do not call each other
//! through the loader, so each needs a hook.

use std::ffi::{CStr, c_char, c_int};
use std::io::Write;

use host::keeping_errno;

use super::{dying, originals};
use crate::lifecycle::Injector;

type CString = *const c_char;
type CStrings = *const CString;

originals! {
    fn execve(path: CString, arguments: CStrings, environment: CStrings) -> c_int = -1;
    fn execv(path: CString, arguments: CStrings) -> c_int = -1;
    fn execvp(name: CString, arguments: CStrings) -> c_int = -1;
    fn execvpe(name: CString, arguments: CStrings, environment: CStrings) -> c_int = -1;
    fn fexecve(file: c_int, arguments: CStrings, environment: CStrings) -> c_int = -1;
    fn execveat(folder: c_int, path: CString, arguments: CStrings, environment: CStrings, flags: c_int) -> c_int = -1;
}

/// The flush gives up the times of work that is still running, so it is spared an `exec` that is bound
/// to fail. Python tries one for each folder on the PATH.
fn exec_after_flush(may_succeed: impl FnOnce() -> bool, exec: impl FnOnce() -> c_int) -> c_int {
    let Some(flusher) = Injector::flusher().filter(|_| may_succeed()) else { return exec() };
    flusher.suspend();
    dying::die_if_signalled();
    let failure = exec();
    keeping_errno(|| flusher.resume());
    failure
}

unsafe fn is_executable(path: CString) -> bool {
    // SAFETY: the kernel checks the pointer.
    unsafe { libc::access(path, libc::X_OK) == 0 }
}

/// It stays out of line so that a process that traces nothing never needs stack for its buffer.
#[inline(never)]
unsafe fn is_on_path(name: CString) -> bool {
    // SAFETY: the name is a terminated string, as is a variable's value.
    unsafe {
        let file = CStr::from_ptr(name).to_bytes_with_nul();
        let folders = libc::getenv(c"PATH".as_ptr());
        if file.contains(&b'/') {
            return is_executable(name);
        }
        folders.is_null()
            || CStr::from_ptr(folders).to_bytes().split(|&byte| byte == b':').any(|folder| {
                let mut path = [0; libc::PATH_MAX as usize];
                let mut space = &mut path[..];
                let folder = if folder.is_empty() { b"." } else { folder };
                [folder, b"/", file].iter().all(|part| space.write_all(part).is_ok())
                    && is_executable(path.as_ptr().cast())
            })
    }
}

macro_rules! hooks {
    ($(fn $name:ident($($argument:ident: $type:ty),*) if $may_succeed:expr;)*) => {$(
        /// # Safety
        /// As for libc's.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { exec_after_flush(|| $may_succeed, || original::$name($($argument),*)) }
        }
    )*};
}

hooks! {
    fn execve(path: CString, arguments: CStrings, environment: CStrings) if is_executable(path);
    fn execv(path: CString, arguments: CStrings) if is_executable(path);
    fn execvp(name: CString, arguments: CStrings) if is_on_path(name);
    fn execvpe(name: CString, arguments: CStrings, environment: CStrings) if is_on_path(name);
    fn fexecve(file: c_int, arguments: CStrings, environment: CStrings) if true;
    fn execveat(folder: c_int, path: CString, arguments: CStrings, environment: CStrings, flags: c_int) if true;
}

/// `execle`'s environment follows the null that ends its arguments.
unsafe extern "C" fn exec_with_trailing_environment(path: CString, arguments: CStrings) -> c_int {
    // SAFETY: the caller of `execle` promises both.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        execve(path, arguments, (*arguments.add(count + 1)).cast())
    }
}

/// Rust cannot define a variadic function. These push the arguments that came in registers next to those
/// on the stack, which makes one array of them.
macro_rules! variadic_hooks {
    ($($name:ident => $with_array:ident,)*) => {$(
        /// # Safety
        /// As for libc's.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            unsafe extern "C" fn gathered(path: CString, arguments: CStrings) -> c_int {
                // SAFETY: the caller's promise.
                unsafe { $with_array(path, arguments) }
            }
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "pop rax; push r9; push r8; push rcx; push rdx; push rsi; mov rsi, rsp; push rax",
                "call {gathered}",
                "pop rcx; add rsp, 40; push rcx; ret",
                gathered = sym gathered,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x29, x30, [sp, #-80]!; stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]",
                "stp x4, x5, [sp, #48]; stp x6, x7, [sp, #64]; add x1, sp, #24",
                "bl {gathered}",
                "ldp x29, x30, [sp], #80; ret",
                gathered = sym gathered,
            );
        }
    )*};
}

variadic_hooks! {
    execl => execv,
    execlp => execvp,
    execle => exec_with_trailing_environment,
}
