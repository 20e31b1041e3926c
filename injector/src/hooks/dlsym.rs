//! A stand-in for `dlsym`. Profilers such as Proton and JAX's look CUPTI's functions up in the library itself,
//! which would get round the guards in [`super::rivals`].
//!
//! `RTLD_NEXT` and `RTLD_DEFAULT` depend on who calls, so every other look-up jumps to the real function with
//! the caller's own return address. It can come before any initialiser has run, as from a sanitizer.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::rivals;

type Pointer = *mut c_void;
type Dlsym = unsafe extern "C" fn(Pointer, *const c_char) -> Pointer;

/// What [`decide`] tells the assembly in [`dlsym`] to do. Two pointers are returned in registers, where it reads them.
#[repr(C)]
struct Decision {
    /// The answer, or null if the look-up is to go on to `next`.
    stand_in: Pointer,
    next: Pointer,
}

/// Saves the arguments and calls [`decide`]. It then returns the stand-in, or jumps to the next function.
///
/// # Safety
/// As for libc's.
#[unsafe(no_mangle)]
#[unsafe(naked)]
pub unsafe extern "C" fn dlsym() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "mov rdx, [rsp]; push rdi; push rsi; push rsi",
        "call {decide}",
        "pop rsi; pop rsi; pop rdi",
        "test rax, rax; jz 2f; ret",
        "2: jmp rdx",
        decide = sym decide,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x29, x30, [sp, #-32]!; stp x0, x1, [sp, #16]; mov x2, x30",
        "bl {decide}",
        "mov x16, x1; mov x17, x0; ldp x0, x1, [sp, #16]; ldp x29, x30, [sp], #32",
        "cbz x17, 2f; mov x0, x17; ret",
        "2: br x16",
        decide = sym decide,
    );
}

/// # Safety
/// `library` and `name` must be right for `dlsym`.
unsafe extern "C" fn decide(library: Pointer, name: *const c_char, caller: Pointer) -> Decision {
    let next = next_dlsym();
    let pass_to = |next: Dlsym| Decision { stand_in: std::ptr::null_mut(), next: next as Pointer };
    // SAFETY: the caller promises a terminated name.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let Some(name) = name.filter(|name| name.to_bytes().starts_with(b"cupti")) else {
        return pass_to(next);
    };
    if library == libc::RTLD_DEFAULT {
        let is_absent = host::contain_panic(false, || rivals::is_only_a_stand_in(name, caller));
        return pass_to(if is_absent { find_nothing } else { next });
    }
    if library != libc::RTLD_NEXT
        && let Some(stand_in) = host::contain_panic(None, || rivals::stand_in(name, caller))
        // A tool may be asking whether this release has the function at all.
        // SAFETY: the arguments are the caller's.
        && !unsafe { next(library, name.as_ptr()) }.is_null()
    {
        return Decision { stand_in, next: next as Pointer };
    }
    pass_to(next)
}

/// Fails as `dlsym` does for a name that no later library defines, with a message for `dlerror`.
unsafe extern "C" fn find_nothing(_library: Pointer, name: *const c_char) -> Pointer {
    // SAFETY: the name is the one that the caller gave `dlsym`.
    unsafe { next_dlsym()(libc::RTLD_NEXT, name) };
    std::ptr::null_mut()
}

/// The `dlsym` that the program would have had without ours: libc's, or another preloaded library's.
fn next_dlsym() -> Dlsym {
    /// The oldest version of the symbol, which every later glibc keeps.
    const VERSION: &CStr =
        if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    let mut next = NEXT.load(Ordering::Relaxed);
    // SAFETY: this library is linked against a glibc that has the symbol, and it has this signature.
    unsafe {
        if next.is_null() {
            let libcs = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), VERSION.as_ptr());
            next = std::mem::transmute::<Pointer, Dlsym>(libcs)(libc::RTLD_NEXT, c"dlsym".as_ptr());
            NEXT.store(next, Ordering::Relaxed);
        }
        std::mem::transmute::<Pointer, Dlsym>(next)
    }
}
