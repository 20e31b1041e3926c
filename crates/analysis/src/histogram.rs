//! Counting values in buckets whose width grows with their size.
//!
//! The buckets are those of an HdrHistogram with two significant digits. That crate spent a tenth of a report's time
//! here, because it keeps every bucket from 0 up and more besides, so this keeps only the buckets in use.

/// Each power of two is split into this many buckets, so a bucket's middle is within 1/256 of all that it holds.
const BUCKETS_PER_DOUBLING: u64 = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct Histogram {
    /// The number of the bucket that `counts` begins with.
    first_bucket: usize,
    counts: Vec<u64>,
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, value: u64, times: u64) {
        let bucket = bucket_of(value);
        match self.counts.get_mut(bucket.wrapping_sub(self.first_bucket)) {
            Some(count) => *count += times,
            None => self.add_in_new_bucket(bucket, times),
        }
    }

    #[cold]
    fn add_in_new_bucket(&mut self, bucket: usize, times: u64) {
        if self.counts.is_empty() {
            self.first_bucket = bucket;
        } else if bucket < self.first_bucket {
            self.counts.splice(..0, vec![0; self.first_bucket - bucket]);
            self.first_bucket = bucket;
        }
        let index = bucket - self.first_bucket;
        self.counts.resize(self.counts.len().max(index + 1), 0);
        self.counts[index] += times;
    }

    /// The middle of each bucket that holds anything, in order, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let used = (self.first_bucket..).zip(&self.counts).filter(|(_, count)| **count > 0);
        used.map(|(bucket, &count)| (middle_of(bucket), count))
    }
}

/// Values below 256 have a bucket each. Larger ones are shifted down until only their top eight bits are left.
#[inline]
fn bucket_of(value: u64) -> usize {
    let shift = (value | BUCKETS_PER_DOUBLING).ilog2() - BUCKETS_PER_DOUBLING.ilog2();
    (u64::from(shift) * BUCKETS_PER_DOUBLING + (value >> shift)) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket as u64 / BUCKETS_PER_DOUBLING).saturating_sub(1);
    let lowest = (bucket as u64 - shift * BUCKETS_PER_DOUBLING) << shift;
    lowest + (1 << shift) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_are_those_of_an_hdr_histogram() {
        let mut ours = Histogram::default();
        let mut theirs = hdrhistogram::Histogram::<u64>::new(2).unwrap();
        for step in 1..20_000u64 {
            let value = step.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (2 + step % 62);
            ours.add(value, 1);
            theirs.record(value).unwrap();
        }
        let expected = theirs.iter_recorded();
        let expected = expected
            .map(|at| (theirs.median_equivalent(at.value_iterated_to()), at.count_at_value()));
        assert_eq!(Vec::from_iter(ours.buckets()), Vec::from_iter(expected));
    }

    #[test]
    fn the_largest_value_has_a_bucket() {
        assert_eq!(middle_of(bucket_of(u64::MAX)), u64::MAX - (1 << 55) + 1);
    }
}
