//! How many ranges a thread has open in each domain, which NVTX's push and pop return.

use std::cell::RefCell;
use std::ffi::c_int;

use foldhash::HashMap;

use crate::handles::Interned;

/// What NVTX returns for a pop with no push, and when depth is not tracked.
const NO_DEPTH: c_int = -1;

/// A thread nearly always stays in one domain, so the map is consulted only when the domain changes.
struct Depths {
    current_domain: *const Interned,
    current_depth: c_int,
    /// The other domains that have a range open.
    others: Option<HashMap<*const Interned, c_int>>,
}

impl Depths {
    #[cold]
    fn switch_to(&mut self, domain: *const Interned) {
        let others = self.others.get_or_insert_default();
        if self.current_depth > 0 {
            others.insert(self.current_domain, self.current_depth);
        }
        self.current_domain = domain;
        self.current_depth = others.remove(&domain).unwrap_or(0);
    }
}

/// Moves this thread's depth in a domain by `step`, and returns the level of the range concerned.
#[inline]
pub fn change_depth(domain: *const Interned, step: c_int) -> c_int {
    thread_local! {
        static DEPTHS: RefCell<Depths> = const {
            RefCell::new(Depths { current_domain: std::ptr::null(), current_depth: 0, others: None })
        };
    }
    let level = DEPTHS.try_with(|depths| {
        let mut depths = depths.try_borrow_mut().ok()?;
        if depths.current_domain != domain {
            depths.switch_to(domain);
        }
        let before = depths.current_depth;
        let after = before.saturating_add(step);
        depths.current_depth = after.max(0);
        Some(before.min(after))
    });
    level.ok().flatten().unwrap_or(NO_DEPTH)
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
}
