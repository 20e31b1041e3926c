//! Intervals of time.

use serde::{Deserialize, Serialize};

/// An interval in nanoseconds on `CLOCK_BOOTTIME`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// The span of work that the vendor's library reported without usable times.
    pub const UNTIMED: Self = Self { start: 0, end: 0 };

    /// The interval, or [`Self::UNTIMED`] if the times cannot be right.
    #[inline]
    pub fn checked(start: u64, end: u64) -> Self {
        if start == 0 || end < start { Self::UNTIMED } else { Self { start, end } }
    }

    #[inline]
    pub fn instant(time: u64) -> Self {
        Self { start: time, end: time }
    }

    /// `None` if the span has no usable times.
    #[inline]
    pub fn duration(self) -> Option<u64> {
        if self.start == 0 { None } else { self.end.checked_sub(self.start) }
    }

    #[inline]
    pub fn contains(self, time: u64) -> bool {
        (self.start..=self.end).contains(&time)
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    /// The shortest span that holds both.
    #[inline]
    pub fn joined(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}
