//! State that a forked child starts afresh, since it inherits locks but not the threads behind them.

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

static GENERATION: AtomicU32 = AtomicU32::new(0);
static WATCHING: AtomicBool = AtomicBool::new(false);

extern "C" fn entered_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// A number that changes in the child of a `fork`. Cheaper than `getpid`.
#[inline]
pub fn fork_generation() -> u32 {
    if !WATCHING.load(Ordering::Relaxed) && !WATCHING.swap(true, Ordering::Relaxed) {
        // SAFETY: the handler only touches an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(entered_child)) };
    }
    GENERATION.load(Ordering::Relaxed)
}

/// A lazily made static that is empty again in a forked child. Values are never dropped, because
/// vendor callbacks may still run during exit.
pub struct ForkLocal<T> {
    slot: AtomicPtr<Slot<T>>,
    /// Makes this `Send` and `Sync` only where a `OnceLock<T>` is. An `AtomicPtr` alone would always be both.
    shares: PhantomData<OnceLock<T>>,
}

struct Slot<T> {
    generation: u32,
    value: OnceLock<T>,
}

impl<T> ForkLocal<T> {
    pub const fn new() -> Self {
        Self { slot: AtomicPtr::new(std::ptr::null_mut()), shares: PhantomData }
    }

    /// The value, if this process has made it.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.of_this_process(self.slot.load(Ordering::Acquire))?.get()
    }

    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.init(make))
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> &T {
        loop {
            let seen = self.slot.load(Ordering::Acquire);
            if let Some(value) = self.of_this_process(seen) {
                return value.get_or_init(make);
            }
            let fresh =
                Box::leak(Box::new(Slot { generation: fork_generation(), value: OnceLock::new() }));
            let _ = self.slot.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }

    #[inline]
    fn of_this_process(&self, slot: *mut Slot<T>) -> Option<&OnceLock<T>> {
        // SAFETY: slots are leaked, so a non-null pointer stays valid.
        let slot = unsafe { slot.as_ref() }?;
        (slot.generation == GENERATION.load(Ordering::Relaxed)).then_some(&slot.value)
    }
}

impl<T> Default for ForkLocal<T> {
    fn default() -> Self {
        Self::new()
    }
}
