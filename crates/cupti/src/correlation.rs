//! Extending CUPTI's 32-bit correlation ids, which a long run wraps, to 64 bits.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Correlation {
    latest: AtomicU64,
}

impl Correlation {
    /// Right as long as a record is fewer than 2^31 calls late.
    #[inline]
    pub fn widen(&self, id: u32) -> u64 {
        let latest = self.latest.load(Ordering::Relaxed);
        let ahead = id.wrapping_sub(latest as u32) as i32;
        let widened = latest.checked_add_signed(ahead.into()).unwrap_or(id.into());
        if widened > latest {
            self.latest.fetch_max(widened, Ordering::Relaxed);
        }
        widened
    }

    /// As [`Self::widen`], for a record in which 0 means that CUPTI knows of no call.
    #[inline]
    pub fn widen_if_known(&self, id: u32) -> u64 {
        if id == 0 { 0 } else { self.widen(id) }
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
        assert_eq!(correlation.widen_if_known(0), 0);
    }
}
