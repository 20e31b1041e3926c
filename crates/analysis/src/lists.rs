//! Lists that stand in for maps whose keys are small numbers, since every event looks some of them up.

/// The item at `index`. The list first grows to hold it, if need be.
#[inline(always)]
pub(crate) fn grow_to<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}
