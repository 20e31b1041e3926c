//! The count, total, extremes, spread and percentiles of a series, in bounded memory.

use crate::histogram::Histogram;

/// The count, total, extremes and variance of any numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub count: u64,
    pub total: f64,
    pub min: f64,
    pub max: f64,
    running_mean: f64,
    /// The sum of squared distances from the mean, by Welford's method, which does not overflow.
    squares: f64,
}

impl Default for Spread {
    fn default() -> Self {
        Self {
            count: 0,
            total: 0.0,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            running_mean: 0.0,
            squares: 0.0,
        }
    }
}

impl Spread {
    /// Returns what the value adds to the sum of squared distances from the mean.
    #[inline]
    pub fn add(&mut self, value: f64) -> f64 {
        self.count += 1;
        self.total += value;
        // These comparisons pass over a NaN as `f64::min` does, in fewer instructions.
        self.min = if value < self.min { value } else { self.min };
        self.max = if value > self.max { value } else { self.max };
        let distance = value - self.running_mean;
        self.running_mean += distance / self.count as f64;
        let square = distance * (value - self.running_mean);
        self.squares += square;
        square
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.total / self.count as f64)
    }

    /// The sample standard deviation, and 0 for a single value.
    pub fn deviation(&self) -> f64 {
        if self.count < 2 { 0.0 } else { (self.squares / (self.count - 1) as f64).sqrt() }
    }
}

/// The same for durations, with an exact total and with percentiles.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    pub total: u128,
    pub spread: Spread,
    /// Every duration, until there are too many and `histogram` takes over.
    few: Vec<u64>,
    histogram: Histogram,
}

impl Durations {
    const KEPT_EXACTLY: u64 = 512;

    #[inline(always)]
    pub fn add(&mut self, value: u64) {
        self.total += u128::from(value);
        self.spread.add(value as f64);
        if self.spread.count > Self::KEPT_EXACTLY + 1 {
            self.histogram.add(value);
        } else {
            self.add_to_few(value);
        }
    }

    #[inline(never)]
    fn add_to_few(&mut self, value: u64) {
        self.few.push(value);
        if self.spread.count > Self::KEPT_EXACTLY {
            std::mem::take(&mut self.few).into_iter().for_each(|value| self.histogram.add(value));
        }
    }

    /// The least value that `percent` of them do not exceed.
    pub fn percentile(&self, percent: u64) -> u64 {
        let rank = (self.spread.count * percent).div_ceil(100);
        let mut seen = 0;
        let reaches_rank = |(_, count): &(u64, u64)| {
            seen += count;
            seen >= rank
        };
        self.counts().into_iter().find(reaches_rank).map_or(0, |(value, _)| value)
    }

    /// Values in order, each with how often it came.
    pub fn counts(&self) -> Vec<(u64, u64)> {
        if self.spread.count <= Self::KEPT_EXACTLY {
            let mut counts: Vec<_> = self.few.iter().map(|&value| (value, 1)).collect();
            counts.sort_unstable();
            return counts;
        }
        let least = self.spread.min as u64;
        let most = self.spread.max as u64;
        self.histogram.buckets().map(|(middle, count)| (middle.clamp(least, most), count)).collect()
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.spread.count as f64
    }

    /// This total as a percentage of `whole`'s, if that is not zero.
    pub fn percent_of(&self, whole: u128) -> Option<f64> {
        (whole > 0).then(|| 100.0 * self.total as f64 / whole as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact_for_few_values_and_within_a_256th_for_many() {
        for (n, step, tolerance) in
            [(500, 7919, 0.0), (100_000, 7919, 1.0 / 256.0), (900, 3, 1.0 / 256.0)]
        {
            let mut durations = Durations::default();
            (1..=n).rev().for_each(|rank| durations.add(rank * step));
            for percent in 1..=100 {
                let ours = durations.percentile(percent);
                let exact = n * percent / 100 * step;
                assert!(
                    ours.abs_diff(exact) as f64 <= tolerance * exact as f64,
                    "{ours} for {exact}"
                );
            }
        }
    }

    #[test]
    fn matches_the_closed_form_where_squares_overflow() {
        // The sample variance of 1..=n is n(n+1)/12, whatever is added to every value.
        let mut moments = Durations::default();
        let offset = 1 << 40;
        let n = 1000;
        (1..=n).for_each(|value| moments.add(offset + value));
        assert_eq!(
            (moments.spread.count, moments.spread.min as u64, moments.spread.max as u64),
            (n, offset + 1, offset + n)
        );
        assert_eq!(moments.mean(), offset as f64 + 500.5);
        assert!((moments.spread.deviation() - (1000.0 * 1001.0 / 12.0f64).sqrt()).abs() < 1e-3);
    }
}
