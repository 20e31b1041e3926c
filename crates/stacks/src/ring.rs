//! Keeps a stack under a rising id until it is asked for, as a call's stack is when the call's record arrives.
//!
//! Putting and getting take no lock. A stack that has not been asked for by the time its slot is used again moves to
//! a map, so a record that is very late still finds it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use model::StackId;

use crate::table::MAX_STACKS;

const SLOT_BITS: u32 = 18;
const SLOTS: u64 = 1 << SLOT_BITS;

// From the lowest bit up, a slot holds the stack, whether it has been asked for, and the rest of the id.
const STACK_BITS: u32 = 20;
const WAS_READ: u64 = 1 << STACK_BITS;
const TAG_SHIFT: u32 = STACK_BITS + 1;
const _: () = assert!(MAX_STACKS < 1 << STACK_BITS);

pub struct StackRing {
    slots: Box<[AtomicU64]>,
    /// The unread stacks whose slots were used again, by slot and tag. Some stacks are never asked for, so the map is
    /// emptied when it is as large as the ring.
    displaced: Mutex<HashMap<(usize, u64), StackId>>,
}

impl StackRing {
    pub fn new() -> Self {
        // SAFETY: zero is a valid atomic. Zeroed memory also takes up no pages until it is written.
        let slots = unsafe { Box::new_zeroed_slice(SLOTS as usize).assume_init() };
        Self { slots, displaced: Mutex::default() }
    }

    #[inline]
    pub fn put(&self, id: u64, stack: StackId) {
        let (index, tag) = locate(id);
        let slot = &self.slots[index];
        let before = slot.load(Ordering::Relaxed);
        if let Some(unread) = stack_in(before).filter(|_| before & WAS_READ == 0) {
            self.displace(index, before >> TAG_SHIFT, unread);
        }
        slot.store(tag << TAG_SHIFT | u64::from(stack.get()), Ordering::Release);
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<StackId> {
        let (index, tag) = locate(id);
        let slot = &self.slots[index];
        let content = slot.load(Ordering::Acquire);
        if content >> TAG_SHIFT != tag {
            return host::lock(&self.displaced).get(&(index, tag)).copied();
        }
        // If the exchange fails, the slot has just been used again and the stack was displaced.
        let _ = slot.compare_exchange(
            content,
            content | WAS_READ,
            Ordering::Relaxed,
            Ordering::Relaxed,
        );
        stack_in(content)
    }

    #[cold]
    fn displace(&self, index: usize, tag: u64, stack: StackId) {
        let mut displaced = host::lock(&self.displaced);
        if displaced.len() >= SLOTS as usize {
            displaced.clear();
        }
        displaced.insert((index, tag), stack);
    }
}

/// The slot and the tag of an id. Ids may be several series that differ in their upper halves, such as one for each
/// thread, so each series starts at a place of its own.
#[inline]
fn locate(id: u64) -> (usize, u64) {
    const SERIES_STRIDE: u64 = 7919;
    let index = id.wrapping_add((id >> 32) * SERIES_STRIDE) % SLOTS;
    (index as usize, id >> SLOT_BITS & u64::MAX >> TAG_SHIFT)
}

#[inline]
fn stack_in(content: u64) -> Option<StackId> {
    StackId::new((content % WAS_READ) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_outlasts_its_slot_only_until_it_is_asked_for() {
        let ring = StackRing::new();
        let stack = |id: u64| StackId::new((id % 1000) as u32 + 1).unwrap();
        let late = 5;
        for id in 1..3 * SLOTS {
            ring.put(id, stack(id));
            if id != late {
                assert_eq!(ring.get(id), Some(stack(id)));
            }
        }
        assert_eq!(ring.get(late), Some(stack(late)));
        assert_eq!(host::lock(&ring.displaced).len(), 1);
    }

    #[test]
    fn an_id_that_was_never_put_gets_no_other_ids_stack() {
        let ring = StackRing::new();
        ring.put(7, StackId::MIN);
        for other in [8, 7 + SLOTS, 7 + (1 << 32), 7 + (1 << 48)] {
            assert_eq!(ring.get(other), None);
        }
    }
}
