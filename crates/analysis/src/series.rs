//! The count, total, extremes, spread and percentiles of a series, in bounded memory.

use hdrhistogram::Histogram;

/// Of any numbers.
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
    /// Returns what it adds to the sum of squared distances from the mean.
    #[inline]
    pub fn add(&mut self, value: f64) -> f64 {
        self.count += 1;
        self.total += value;
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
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

/// Of durations, whose total is kept exactly.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    pub total: u128,
    pub spread: Spread,
    /// All of them, until there are too many and `histogram` takes over.
    few: Vec<u64>,
    histogram: Option<Box<Histogram<u64>>>,
}

impl Durations {
    const KEPT_EXACTLY: usize = 512;
    /// The middle of a bucket is then within 1/256 of all that it holds.
    const SIGNIFICANT_DIGITS: u8 = 2;

    #[inline]
    pub fn add(&mut self, value: u64) {
        self.total += u128::from(value);
        self.spread.add(value as f64);
        match &mut self.histogram {
            Some(histogram) => record(histogram, value),
            None if self.few.len() < Self::KEPT_EXACTLY => self.few.push(value),
            None => {
                let histogram =
                    Histogram::new(Self::SIGNIFICANT_DIGITS).expect("2 is within 0 to 5");
                let histogram = self.histogram.insert(Box::new(histogram));
                let all = std::mem::take(&mut self.few).into_iter().chain([value]);
                all.for_each(|value| record(histogram, value));
            }
        }
    }

    /// The least value that `percent` of them do not exceed.
    pub fn percentile(&self, percent: u64) -> u64 {
        let (rank, mut seen) = ((self.spread.count * percent).div_ceil(100), 0);
        let reaches_rank = |(_, count): &(u64, u64)| {
            seen += count;
            seen >= rank
        };
        self.counts().into_iter().find(reaches_rank).map_or(0, |(value, _)| value)
    }

    /// Values in order, each with how often it came.
    pub fn counts(&self) -> Vec<(u64, u64)> {
        let Some(histogram) = &self.histogram else {
            let mut counts: Vec<_> = self.few.iter().map(|&value| (value, 1)).collect();
            counts.sort_unstable();
            return counts;
        };
        let (least, most) = (self.spread.min as u64, self.spread.max as u64);
        let middle = |value| histogram.median_equivalent(value).clamp(least, most);
        let buckets = histogram.iter_recorded();
        buckets.map(|at| (middle(at.value_iterated_to()), at.count_at_value())).collect()
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.spread.count as f64
    }

    /// This total as a percentage of `whole`'s, if that is not zero.
    pub fn percent_of(&self, whole: u128) -> Option<f64> {
        (whole > 0).then(|| 100.0 * self.total as f64 / whole as f64)
    }
}

#[inline]
fn record(histogram: &mut Histogram<u64>, value: u64) {
    // It grows to hold anything up to this, which is 146 years.
    let _ = histogram.record(value.min(1 << 62));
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
                let (ours, exact) = (durations.percentile(percent), n * percent / 100 * step);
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
        let (mut moments, offset, n) = (Durations::default(), 1 << 40, 1000);
        (1..=n).for_each(|value| moments.add(offset + value));
        assert_eq!(
            (moments.spread.count, moments.spread.min as u64, moments.spread.max as u64),
            (n, offset + 1, offset + n)
        );
        assert_eq!(moments.mean(), offset as f64 + 500.5);
        assert!((moments.spread.deviation() - (1000.0 * 1001.0 / 12.0f64).sqrt()).abs() < 1e-3);
    }
}
