//! Applying a filter to one process's launches, in the order in which it made them.

use foldhash::HashMap;
use model::KernelFilter;

use crate::{KernelNames, Pattern};

pub struct Selector {
    filter: KernelFilter,
    include: Option<Pattern>,
    exclude: Option<Pattern>,
    /// Whether each kernel's name passes the filter, by the caller's number for the kernel.
    name_passes: HashMap<u32, bool>,
    /// The launches so far, by mangled name and device, so that variants of one kernel are counted together.
    launches: HashMap<(String, u32), u64>,
    seen: u64,
    taken: u64,
}

impl Selector {
    pub fn new(filter: &KernelFilter) -> Self {
        Self {
            include: filter.include.as_deref().map(Pattern::new),
            exclude: filter.exclude.as_deref().map(Pattern::new),
            filter: filter.clone(),
            name_passes: HashMap::default(),
            launches: HashMap::default(),
            seen: 0,
            taken: 0,
        }
    }

    /// Whether a launch of this kernel could be wanted. It counts nothing.
    #[inline]
    pub fn may_take(&mut self, kernel: u32, names: &KernelNames, device: u32) -> bool {
        let filter = &self.filter;
        let name_passes = *self.name_passes.entry(kernel).or_insert_with(|| {
            let shown = names.styled(filter.name_style);
            (filter.names.is_empty() || filter.names.iter().any(|name| names.is_called(name)))
                && self.include.as_ref().is_none_or(|include| include.is_in(shown))
                && !self.exclude.as_ref().is_some_and(|exclude| exclude.is_in(shown))
        });
        name_passes && (filter.devices.is_empty() || filter.devices.contains(&device))
    }

    /// Counts a launch, and says whether it is wanted. `kernel` must always come with the same names.
    #[inline]
    pub fn takes(
        &mut self,
        kernel: u32,
        names: &KernelNames,
        device: u32,
        in_marker_range: bool,
    ) -> bool {
        let wanted = self.count(kernel, names, device)
            && (self.filter.marker.is_none() || in_marker_range)
            && self.filter.launch_count.is_none_or(|most| self.taken < most);
        self.taken += u64::from(wanted);
        wanted
    }

    /// Counts a launch without taking it, and says whether its name and its numbers pass.
    #[inline]
    pub fn count(&mut self, kernel: u32, names: &KernelNames, device: u32) -> bool {
        self.seen += 1;
        if !self.may_take(kernel, names, device) {
            return false;
        }
        let filter = &self.filter;
        if !filter.iterations.is_empty() {
            let iteration = self.launches.entry((names.mangled.clone(), device)).or_default();
            *iteration += 1;
            if !filter.iterations.iter().any(|range| range.contains(iteration)) {
                return false;
            }
        }
        filter.dispatches.is_empty()
            || filter.dispatches.iter().any(|range| range.contains(&self.seen))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The positions taken from the launches a, b, a, b, ... on GPU 0 and then the same on GPU 1.
    fn taken(filter: KernelFilter) -> Vec<u32> {
        let mut selector = Selector::new(&filter);
        let names = ["a_kernel", "b_kernel"].map(KernelNames::new);
        (0..12)
            .filter(|at| selector.takes(at % 2, &names[*at as usize % 2], at / 6, at % 3 == 0))
            .collect()
    }

    #[test]
    fn conditions_narrow_each_other() {
        let all = KernelFilter::default;
        assert_eq!(
            taken(KernelFilter {
                include: Some("_kernel".into()),
                exclude: Some("^(?!b)".into()),
                ..all()
            }),
            [1, 3, 5, 7, 9, 11]
        );
        assert_eq!(
            taken(KernelFilter {
                dispatches: vec![2..=5],
                names: vec!["a_kernel".into()],
                ..all()
            }),
            [2, 4]
        );
        assert_eq!(taken(KernelFilter { iterations: vec![2..=2], ..all() }), [2, 3, 8, 9]);
        assert_eq!(
            taken(KernelFilter { devices: vec![1], launch_count: Some(2), ..all() }),
            [6, 7]
        );
        assert_eq!(
            taken(KernelFilter { marker: Some(String::new()), iterations: vec![2..=3], ..all() }),
            [3, 9]
        );
    }
}
