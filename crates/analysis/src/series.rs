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

/// Like [`Spread`], but for durations, and with percentiles. Its sums are whole numbers, so they are exact, and two
/// series can be merged.
#[derive(Clone, Debug)]
pub struct Durations {
    pub count: u64,
    pub total: u128,
    pub min: u64,
    pub max: u64,
    /// The sum of squares. It may wrap around, which [`Self::deviation`] undoes.
    squares: u128,
    /// Every duration, until there are too many and `histogram` takes over.
    few: Vec<u64>,
    histogram: Histogram,
}

impl Default for Durations {
    fn default() -> Self {
        Self {
            count: 0,
            total: 0,
            min: u64::MAX,
            max: 0,
            squares: 0,
            few: Vec::new(),
            histogram: Histogram::default(),
        }
    }
}

impl Durations {
    const KEPT_EXACTLY: u64 = 512;

    #[inline(always)]
    pub fn add(&mut self, value: u64) {
        self.count += 1;
        self.total += u128::from(value);
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        self.squares = self.squares.wrapping_add(u128::from(value) * u128::from(value));
        if self.count > Self::KEPT_EXACTLY + 1 {
            self.histogram.add(value, 1);
        } else {
            self.add_to_few(&[value]);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total += other.total;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.squares = self.squares.wrapping_add(other.squares);
        other.histogram.buckets().for_each(|(middle, count)| self.histogram.add(middle, count));
        self.add_to_few(&other.few);
    }

    #[inline(never)]
    fn add_to_few(&mut self, values: &[u64]) {
        self.few.extend(values);
        if self.count > Self::KEPT_EXACTLY {
            std::mem::take(&mut self.few)
                .into_iter()
                .for_each(|value| self.histogram.add(value, 1));
        }
    }

    /// The sample standard deviation, and 0 for a single value.
    pub fn deviation(&self) -> f64 {
        if self.count < 2 {
            return 0.0;
        }
        // The squared distances are first summed from the mean rounded down, which takes only whole numbers.
        let whole_mean = self.total / u128::from(self.count);
        let remainder = self.total % u128::from(self.count);
        let from_whole_mean =
            self.squares.wrapping_sub(whole_mean.wrapping_mul(self.total + remainder));
        let from_mean = from_whole_mean as f64 - (remainder as f64).powi(2) / self.count as f64;
        (from_mean.max(0.0) / (self.count - 1) as f64).sqrt()
    }

    /// The least value that `percent` of the durations do not exceed.
    pub fn percentile(&self, percent: u64) -> u64 {
        let rank = (self.count * percent).div_ceil(100);
        let mut seen = 0;
        let reaches_rank = |(_, count): &(u64, u64)| {
            seen += count;
            seen >= rank
        };
        self.counts().into_iter().find(reaches_rank).map_or(0, |(value, _)| value)
    }

    /// Values in order, each with how often it came.
    pub fn counts(&self) -> Vec<(u64, u64)> {
        if self.count <= Self::KEPT_EXACTLY {
            let mut counts: Vec<_> = self.few.iter().map(|&value| (value, 1)).collect();
            counts.sort_unstable();
            return counts;
        }
        let within_extremes =
            |(middle, count): (u64, u64)| (middle.clamp(self.min, self.max), count);
        self.histogram.buckets().map(within_extremes).collect()
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count as f64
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
        let offset = 1 << 62;
        let n = 1000;
        (1..=n).for_each(|value| moments.add(offset + value));
        assert_eq!((moments.count, moments.min, moments.max), (n, offset + 1, offset + n));
        assert!((moments.mean() / (offset as f64 + 500.5) - 1.0).abs() <= f64::EPSILON);
        assert!((moments.deviation() - (1000.0 * 1001.0 / 12.0f64).sqrt()).abs() < 1e-9);
    }

    #[test]
    fn merged_series_equal_one_that_took_every_value() {
        for lengths in [[3, 5, 0], [300, 300, 1], [2000, 4, 700]] {
            let mut whole = Durations::default();
            let mut merged = Durations::default();
            for (length, step) in lengths.into_iter().zip([7919, 13, 101]) {
                let mut part = Durations::default();
                for rank in 1..=length {
                    part.add(rank * step);
                    whole.add(rank * step);
                }
                merged.merge(&part);
            }
            let figures = |it: &Durations| (it.total, it.min, it.max, it.deviation(), it.counts());
            assert_eq!(figures(&merged), figures(&whole));
        }
    }
}
