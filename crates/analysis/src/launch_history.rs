//! When a kernel's time was spent, in a fixed amount of memory. The steady steps are known only at the end of a run.

use std::ops::Range;

const MOST_BATCHES: usize = 128;

/// Some consecutive launches. Every batch but the last has the same number of them.
#[derive(Clone, Copy)]
struct Batch {
    first_start: u64,
    last_start: u64,
    launches: u64,
    time: f64,
}

#[derive(Default)]
pub(crate) struct LaunchHistory {
    batches: Vec<Batch>,
    /// A full batch has `1 << doublings` launches.
    doublings: u32,
}

impl LaunchHistory {
    /// Launches must come in the order of time.
    pub fn add(&mut self, start: u64, duration: u64) {
        let launch =
            Batch { first_start: start, last_start: start, launches: 1, time: duration as f64 };
        match self.batches.last_mut().filter(|last| last.launches < 1 << self.doublings) {
            Some(last) => *last = last.joined(launch),
            None => self.batches.push(launch),
        }
        if self.batches.len() > MOST_BATCHES {
            let pairs = self
                .batches
                .chunks(2)
                .filter_map(|pair| pair.iter().copied().reduce(Batch::joined));
            self.batches = pairs.collect();
            self.doublings += 1;
        }
    }

    /// The time of the launches that began within a period. A batch across its edge counts by its overlap.
    pub fn time_within(&self, period: &Range<u64>) -> f64 {
        let share_within = |batch: &Batch| {
            let end = batch.last_start.saturating_add(1);
            let overlap = end.min(period.end).saturating_sub(batch.first_start.max(period.start));
            overlap as f64 / end.saturating_sub(batch.first_start).max(1) as f64
        };
        self.batches.iter().map(|batch| batch.time * share_within(batch)).sum()
    }
}

impl Batch {
    fn joined(self, next: Self) -> Self {
        Self {
            last_start: next.last_start,
            launches: self.launches + next.launches,
            time: self.time + next.time,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_before_and_after_a_period_do_not_count_for_it() {
        let mut history = LaunchHistory::default();
        // The phases lie far apart, and only the middle one is wanted.
        for phase_start in [0, 50_000_000, 90_000_000] {
            (0..10_000).for_each(|launch| history.add(phase_start + 100 * launch, 7));
        }
        assert!(history.batches.len() <= MOST_BATCHES);
        let error = history.time_within(&(50_000_000..51_000_000)) / 70_000.0 - 1.0;
        assert!(error.abs() < 0.05, "{error}");
        assert_eq!(history.time_within(&(0..u64::MAX)), 210_000.0);
    }
}
