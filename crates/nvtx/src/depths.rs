//! How many ranges a thread has open in each domain, which NVTX's push and pop return.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;

use foldhash::HashMap;

use crate::handles::Interned;

/// What NVTX returns for a pop with no push, and when depth is not tracked.
const NO_DEPTH: c_int = -1;
const FIXED_SLOTS: usize = 8;

/// A slot whose depth is 0 is free for any domain.
struct Slot {
    domain: Cell<*const Interned>,
    depth: Cell<c_int>,
}

thread_local! {
    /// The slots take no lock and no memory, so a signal handler may interrupt a change to them or jump out of it.
    static SLOTS: [Slot; FIXED_SLOTS] = const {
        [const { Slot { domain: Cell::new(std::ptr::null()), depth: Cell::new(0) } }; FIXED_SLOTS]
    };
    /// The domains that found every slot in use, and whether there are any.
    static OVERFLOW: RefCell<HashMap<*const Interned, c_int>> = RefCell::default();
    static HAS_OVERFLOW: Cell<bool> = const { Cell::new(false) };
}

/// Moves this thread's depth in a domain by `step`, and returns the level of the range concerned.
#[inline]
pub fn change_depth(domain: *const Interned, step: c_int) -> c_int {
    SLOTS.with(|slots| {
        let own = slots.iter().find(|slot| slot.domain.get() == domain);
        // While the map is in use, it may hold this domain already.
        let free = || slots.iter().find(|slot| slot.depth.get() == 0 && !HAS_OVERFLOW.get());
        let Some(slot) = own.or_else(free) else { return change_in_overflow(domain, step) };
        slot.domain.set(domain);
        let (depth, level) = stepped(slot.depth.get(), step);
        slot.depth.set(depth);
        level
    })
}

#[cold]
fn change_in_overflow(domain: *const Interned, step: c_int) -> c_int {
    let change = |overflow: &RefCell<HashMap<_, _>>| {
        let mut overflow = overflow.borrow_mut();
        let (depth, level) = stepped(overflow.remove(&domain).unwrap_or(0), step);
        overflow.extend((depth > 0).then_some((domain, depth)));
        HAS_OVERFLOW.set(!overflow.is_empty());
        level
    };
    crate::rare_call(NO_DEPTH, || OVERFLOW.try_with(change).unwrap_or(NO_DEPTH))
}

/// The new depth, and the level of the range that was opened or closed.
#[inline]
fn stepped(depth: c_int, step: c_int) -> (c_int, c_int) {
    let moved = depth.saturating_add(step);
    (moved.max(0), depth.min(moved))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_domain_has_its_own_depth() {
        let first = Interned::handle("first");
        let second = Interned::handle("second");
        let steps = [(first, 1), (first, 1), (second, 1), (first, -1), (second, -1), (second, -1)];
        let levels = steps.map(|(domain, step)| change_depth(domain, step));
        assert_eq!(levels, [0, 1, 0, 1, 0, NO_DEPTH]);
    }

    #[test]
    fn more_domains_than_slots_keep_their_depths() {
        let domains =
            Vec::from_iter((0..3 * FIXED_SLOTS).map(|it| Interned::handle(&it.to_string())));
        for (step, level) in [(1, 0), (1, 1), (-1, 1), (-1, 0), (-1, NO_DEPTH), (1, 0)] {
            domains.iter().for_each(|&domain| assert_eq!(change_depth(domain, step), level));
        }
    }
}
