//! The pages that each thread appends its markers to.
//!
//! A signal handler may make a marker in the middle of another, or jump out of one so that it never finishes. Blocking
//! signals would cost more than the marker itself. So a thread has a main page, which it takes with a plain store, and
//! a spare page for when it finds the main one taken. Signals are blocked only while the spare is in use.
//!
//! Readers need a thread's markers in the order of its pages. So once the spare has been written to, it becomes the
//! main page at the next chance.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

use capture::{MarkerPage, PageItem};

use crate::session::Session;

const NO_HOLDER: usize = 0;

struct ThreadPages {
    /// The address of a variable on the stack of the call that is using `main`, or [`NO_HOLDER`].
    holder: Cell<usize>,
    main: UnsafeCell<Slot>,
    spare: UnsafeCell<Slot>,
    spare_is_newer: Cell<bool>,
}

struct Slot {
    /// A forked child must not append to a page that it shares with its parent.
    fork_generation: u32,
    page: Option<MarkerPage>,
}

thread_local! {
    // Rust's destructor would allocate when it is registered, and would run before the program's own, which may still
    // make markers. See `unmap_at_thread_exit`.
    static PAGES: ManuallyDrop<ThreadPages> = const {
        ManuallyDrop::new(ThreadPages {
            holder: Cell::new(NO_HOLDER),
            main: UnsafeCell::new(Slot::EMPTY),
            spare: UnsafeCell::new(Slot::EMPTY),
            spare_is_newer: Cell::new(false),
        })
    };
}

#[inline]
pub fn append(session: &Session, item: &impl PageItem) {
    if session.has_stopped() {
        return;
    }
    let on_the_stack = 0u8;
    let this_call = (&raw const on_the_stack).addr();
    PAGES.with(|pages| {
        let holder = pages.holder.get();
        if holder != NO_HOLDER && holder != this_call {
            return pages.append_to_spare(session, item);
        }
        pages.holder.set(this_call);
        compiler_fence(Ordering::SeqCst);
        // SAFETY: while `holder` is ours, any handler that interrupts this call keeps away from the main page.
        let main = unsafe { &mut *pages.main.get() };
        // Two live calls cannot have one address, so that holder was left by a jump, perhaps in the middle of a write.
        let was_abandoned = holder == this_call;
        if was_abandoned || pages.spare_is_newer.get() {
            pages.replace_with_spare(main);
        }
        main.append(session, item);
        compiler_fence(Ordering::SeqCst);
        pages.holder.set(NO_HOLDER);
    });
}

impl ThreadPages {
    #[cold]
    fn append_to_spare(&self, session: &Session, item: &impl PageItem) {
        host::uninterrupted(|| {
            self.spare_is_newer.set(true);
            // SAFETY: the spare is used only while signals are blocked.
            unsafe { &mut *self.spare.get() }.append(session, item);
        });
    }

    /// The spare may have no page, and the next marker then takes a new one.
    #[cold]
    fn replace_with_spare(&self, main: &mut Slot) {
        host::uninterrupted(|| {
            self.spare_is_newer.set(false);
            // SAFETY: the spare is used only while signals are blocked.
            *main = unsafe { self.spare.get().replace(Slot::EMPTY) };
        });
    }
}

impl Slot {
    const EMPTY: Self = Self { fork_generation: 0, page: None };

    #[inline(always)]
    fn append(&mut self, session: &Session, item: &impl PageItem) {
        let is_of_this_process = self.fork_generation == host::fork_generation();
        if !(is_of_this_process && self.page.as_mut().is_some_and(|page| item.append_to(page))) {
            self.append_to_new_page(session, item);
        }
    }

    #[cold]
    fn append_to_new_page(&mut self, session: &Session, item: &impl PageItem) {
        host::on_own_stack(|| {
            if self.fork_generation != host::fork_generation() {
                *self = Self { fork_generation: host::fork_generation(), page: None };
            }
            unmap_at_thread_exit();
            session.stop_if_abandoned();
            session.write(|writer| item.append_to_new_page(writer, &mut self.page));
        });
    }
}

/// A program can start threads without end, so their pages must not stay mapped.
fn unmap_at_thread_exit() {
    unsafe extern "C" fn unmap(_: *mut c_void) {
        host::uninterrupted(|| {
            // SAFETY: the thread is ending, so no call holds a page, and signals are blocked.
            PAGES.with(|pages| unsafe {
                *pages.main.get() = Slot::EMPTY;
                *pages.spare.get() = Slot::EMPTY;
            })
        });
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: the function lives as long as the process, since this library is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(unmap)) } == 0).then_some(key)
    };
    if let Some(key) = *KEY.get_or_init(create) {
        // SAFETY: the key exists. Its destructor runs for any value but null.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    }
}
