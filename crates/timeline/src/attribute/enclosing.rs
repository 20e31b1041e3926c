//! Finding the innermost of a set of ranges that covers a moment or a span.

use model::Span;

const NONE: u32 = u32::MAX;

/// Ranges in the order in which they opened, each with a value. Ranges that have ended are kept for a while, since
/// calls do not come in exactly the order of time.
///
/// Each range links to the latest earlier one that lasts at least as long, so a search never looks at the ranges in
/// between. A second link skips up that chain as in a skew-binary list, which keeps a search logarithmic however
/// deep the ranges nest.
pub struct EnclosingRanges<T> {
    entries: Vec<Entry<T>>,
    /// The length at which ended ranges are next removed.
    sweep_at: usize,
}

pub struct Entry<T> {
    pub span: Span,
    pub value: T,
    outer: u32,
    skip: u32,
    /// How many entries lie on the chain of `outer` links from here, including this one.
    depth: u32,
}

impl<T> Default for EnclosingRanges<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), sweep_at: 0 }
    }
}

impl<T> EnclosingRanges<T> {
    /// Ranges must come in the order of their starts. No later search may be for a time before `horizon`.
    #[inline]
    pub fn push(&mut self, span: Span, value: T, horizon: u64) {
        if self.entries.len() >= self.sweep_at {
            self.sweep(horizon);
        }
        self.entries.push(Entry { span, value, outer: NONE, skip: NONE, depth: 0 });
        self.link(self.entries.len() - 1);
    }

    #[inline(never)]
    fn sweep(&mut self, horizon: u64) {
        self.entries.retain(|entry| entry.span.end >= horizon);
        (0..self.entries.len()).for_each(|index| self.link(index));
        self.sweep_at = 2 * self.entries.len() + 16;
    }

    #[inline]
    fn link(&mut self, index: usize) {
        let outer = self.latest_lasting_until(self.entries[index].span.end, index);
        let outer_skip = self.skip_of(outer);
        let first_leap = self.depth_of(outer) - self.depth_of(outer_skip);
        let second_leap = self.depth_of(outer_skip) - self.depth_of(self.skip_of(outer_skip));
        let skip = if first_leap == second_leap { self.skip_of(outer_skip) } else { outer };
        let depth = self.depth_of(outer) + 1;
        let entry = &mut self.entries[index];
        entry.outer = outer;
        entry.skip = skip;
        entry.depth = depth;
    }

    #[inline]
    fn skip_of(&self, index: u32) -> u32 {
        self.entries.get(index as usize).map_or(NONE, |entry| entry.skip)
    }

    #[inline]
    fn depth_of(&self, index: u32) -> u32 {
        self.entries.get(index as usize).map_or(0, |entry| entry.depth)
    }

    /// The last of the first `count` entries whose end is not before `end`.
    #[inline]
    fn latest_lasting_until(&self, end: u64, count: usize) -> u32 {
        let ends_too_soon =
            |index: u32| self.entries.get(index as usize).filter(|it| it.span.end < end);
        let mut index = (count as u32).wrapping_sub(1);
        while let Some(entry) = ends_too_soon(index) {
            index = if ends_too_soon(entry.skip).is_some() { entry.skip } else { entry.outer };
        }
        index
    }

    /// The ranges that hold all of `span`, the one that opened last first.
    #[inline]
    pub fn around(&self, span: Span) -> impl Iterator<Item = &Entry<T>> {
        let mut count = match self.entries.last() {
            Some(last) if last.span.start > span.start => {
                self.entries.partition_point(|entry| entry.span.start <= span.start)
            }
            _ => self.entries.len(),
        };
        std::iter::from_fn(move || {
            let index = self.latest_lasting_until(span.end, count) as usize;
            let entry = self.entries.get(index)?;
            count = index;
            Some(entry)
        })
    }

    #[inline]
    pub fn innermost(&self, span: Span) -> Option<&Entry<T>> {
        self.around(span).next()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn equals_a_search_of_every_range(lengths in prop::collection::vec(prop_oneof![0..8u64, 0..200u64], 0..150), lag in 0..20u64) {
            let mut ranges = EnclosingRanges::default();
            let mut all = Vec::new();
            for (start, length) in (0u64..).zip(lengths) {
                let horizon = start.saturating_sub(lag);
                let span = Span { start, end: start + length };
                ranges.push(span, start, horizon);
                all.push(span);
                for wanted in [Span::instant(horizon), Span { start: horizon, end: start + 5 }] {
                    let holding = all.iter().rev().filter(|it| it.start <= wanted.start && it.end >= wanted.end);
                    let found = ranges.around(wanted).map(|entry| &entry.span);
                    prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(holding));
                }
            }
        }
    }

    #[test]
    fn ranges_that_have_ended_are_forgotten() {
        let mut ranges = EnclosingRanges::default();
        (0..10_000).for_each(|start| ranges.push(Span { start, end: start + 1 }, (), start));
        assert!(ranges.entries.len() < 32);
    }
}
