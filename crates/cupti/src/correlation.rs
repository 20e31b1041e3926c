//! Extending CUPTI's 32-bit correlation ids, which a long run wraps, to 64 bits.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Correlation {
    latest: AtomicU64,
}

impl Correlation {
    /// The result is right as long as a record is fewer than 2^31 calls late. An id of 0 stays 0, since it
    /// means that CUPTI knows of no call.
    #[inline]
    pub fn widen(&self, id: u32) -> u64 {
        if id == 0 {
            return 0;
        }
        let latest = self.latest.load(Ordering::Relaxed);
        let ahead = id.wrapping_sub(latest as u32) as i32;
        let widened = latest.checked_add_signed(ahead.into()).unwrap_or(id.into());
        if widened > latest {
            self.latest.fetch_max(widened, Ordering::Relaxed);
        }
        widened
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn correlation_ids_keep_rising_past_the_wrap_even_when_late() {
        let correlation = Correlation::default();
        let ids = [5, 1 << 30, 2 << 30, 3 << 30, (1 << 32) + 3, (1 << 32) - 2, (1 << 32) + 9];
        assert_eq!(ids.map(|id: u64| correlation.widen(id as u32)), ids);
    }

    #[test]
    fn no_id_is_never_taken_for_the_wrap() {
        let correlation = Correlation::default();
        for latest in [1, 1 << 30, 2 << 30, 3 << 30, u32::MAX] {
            assert_eq!(correlation.widen(latest), u64::from(latest));
            assert_eq!(correlation.widen(0), 0);
        }
    }
}
