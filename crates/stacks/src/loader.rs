//! What the dynamic loader has loaded, and finding symbols in it.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

/// How many libraries have been loaded and unloaded so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoadCounts {
    pub loads: u64,
    pub unloads: u64,
}

#[inline]
pub fn load_counts() -> LoadCounts {
    let mut counts = LoadCounts::default();
    any_binary(|info| {
        counts = LoadCounts { loads: info.dlpi_adds, unloads: info.dlpi_subs };
        true
    });
    counts
}

/// Shows the executable and each library to `test`, until it returns true. None can be unloaded meanwhile.
#[inline]
pub fn any_binary<Test: FnMut(&libc::dl_phdr_info) -> bool>(mut test: Test) -> bool {
    unsafe extern "C" fn visit<Test: FnMut(&libc::dl_phdr_info) -> bool>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        test: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the closure from below.
        host::contain_panic_only(true, || unsafe { (*test.cast::<Test>())(&*info) }).into()
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit::<Test>), (&raw mut test).cast()) != 0 }
}

/// The path by which a library was loaded. It is empty for the executable.
pub fn path_of(info: &libc::dl_phdr_info) -> &CStr {
    // SAFETY: the loader's names are terminated, and last as long as its description does.
    if info.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(info.dlpi_name) } }
}

pub fn file_name_begins_with(path: &CStr, prefix: &str) -> bool {
    let file_name = path.to_bytes().rsplit(|&byte| byte == b'/').next();
    file_name.is_some_and(|name| name.starts_with(prefix.as_bytes()))
}

/// A place to look symbols up in. It is never unloaded.
#[derive(Clone, Copy)]
pub struct Symbols(*mut c_void);

impl Symbols {
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    /// The loaded library whose file name begins with `prefix`, even if it was loaded out of the global scope.
    pub fn of_library(prefix: &str) -> Option<Self> {
        let mut found = None;
        any_binary(|info| {
            found = file_name_begins_with(path_of(info), prefix).then(|| path_of(info).to_owned());
            found.is_some()
        });
        // SAFETY: this loads nothing, so no initialiser runs.
        let handle = unsafe { libc::dlopen(found?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Self(handle))
    }

    pub fn address(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is valid, and the name is terminated.
        let symbol = NonNull::new(unsafe { libc::dlsym(self.0, name.as_ptr()) });
        if symbol.is_none() {
            // The error is cleared, so that the program's next `dlerror` does not return it.
            // SAFETY: no preconditions.
            unsafe { libc::dlerror() };
        }
        symbol.map(|symbol| symbol.expose_provenance().get())
    }

    /// # Safety
    /// `Function` must be a function pointer with the symbol's signature.
    pub unsafe fn function<Function: Copy>(self, name: &CStr) -> Option<Function> {
        const { assert!(size_of::<Function>() == size_of::<usize>()) };
        // SAFETY: the caller's promise.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}
