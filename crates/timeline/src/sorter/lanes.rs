//! A priority queue that is quick when its items arrive as a few interleaved ascending sequences.
//!
//! This is patience sorting. An item joins the first lane whose last key is not above its own, so every lane is in
//! order, and the lanes' last keys descend. Calls and each stream's kernels end up in a lane each.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::mem::ManuallyDrop;

use super::sortable::Sortable;

/// A lane that has emptied keeps its memory for reuse, up to this many items.
const KEPT_CAPACITY: usize = 4096;
/// A lane has room for at least this many items, which matters when every item needs a lane of its own.
const LEAST_CAPACITY: usize = 4;

pub struct Lanes<T: Sortable> {
    /// The lanes past the end of `last_keys` are empty.
    lanes: Vec<VecDeque<T>>,
    last_keys: Vec<T::Key>,
    /// The first key of each lane. An item never joins an earlier lane than an equal item before it, so taking the
    /// earlier lane on a tie keeps the sort stable.
    first_keys: BinaryHeap<Reverse<(T::Key, usize)>>,
    item_bytes: usize,
}

impl<T: Sortable> Default for Lanes<T> {
    fn default() -> Self {
        Self {
            lanes: Vec::new(),
            last_keys: Vec::new(),
            first_keys: BinaryHeap::new(),
            item_bytes: 0,
        }
    }
}

impl<T: Sortable> Lanes<T> {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.item_bytes + self.last_keys.len() * LEAST_CAPACITY * size_of::<T>()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        // If a panic below had to drop the item, the compiler would first copy it to the stack.
        let item = ManuallyDrop::new(item);
        let key = item.key();
        self.item_bytes += size_of::<T>() + item.heap_bytes();
        let lane = match self.last_keys[..] {
            [first, ..] if first <= key => 0,
            [_, second, ..] if second <= key => 1,
            _ => self.last_keys.partition_point(|&last| last > key),
        };
        match self.last_keys.get_mut(lane) {
            Some(last) => *last = key,
            None => self.open_lane(key),
        }
        let lane = &mut self.lanes[lane];
        if lane.len() == lane.capacity() {
            lane.reserve(LEAST_CAPACITY);
        }
        // This tells the optimiser that `push_back` will not grow the lane, so the item is written straight into it.
        assert!(lane.len() != lane.capacity());
        lane.push_back(ManuallyDrop::into_inner(item));
    }

    #[inline(never)]
    fn open_lane(&mut self, key: T::Key) {
        let lane = self.last_keys.len();
        self.last_keys.push(key);
        self.first_keys.push(Reverse((key, lane)));
        if lane == self.lanes.len() {
            self.lanes.push(VecDeque::new());
        }
    }

    #[inline]
    pub fn first_key(&self) -> Option<T::Key> {
        self.first_keys.peek().map(|Reverse((key, _))| *key)
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.release_first()?.pop_front()
    }

    /// Moves the first item to the end of `batch`, which must have room. A large item is then copied only once.
    #[inline(always)]
    pub fn pop_into(&mut self, batch: &mut Vec<T>) {
        let Some(lane) = self.release_first() else { return };
        assert!(batch.len() < batch.capacity());
        if let Some(item) = lane.pop_front() {
            batch.push(item);
        }
    }

    /// Stops counting the first item, and returns its lane. The caller must take the item out.
    #[inline(always)]
    fn release_first(&mut self) -> Option<&mut VecDeque<T>> {
        let mut first = self.first_keys.peek_mut()?;
        let Reverse((_, index)) = *first;
        let lane = &mut self.lanes[index];
        self.item_bytes -= size_of::<T>() + lane[0].heap_bytes();
        match lane.get(1) {
            Some(next) => *first = Reverse((next.key(), index)),
            None => {
                // The last lane has the lowest last key, so it is always the first to run out.
                PeekMut::pop(first);
                self.last_keys.pop();
                lane.shrink_to(KEPT_CAPACITY);
            }
        }
        Some(lane)
    }
}
