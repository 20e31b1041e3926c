//! Choosing the sampling period, and a buffer that it cannot overflow.

use model::{Device, Sampling, SamplingUnit};

/// The default period gives about this many samples a second on a busy GPU, whatever its size.
const USUAL_SAMPLES_PER_SECOND: f64 = 2.5e6;
/// A sample takes about 20 bytes of the hardware's buffer. The rest is a margin.
const SAMPLE_BYTES: f64 = 32.0;
/// CUPTI empties the buffer fifty times a second. The buffer holds this many seconds of samples, in case
/// CUPTI's thread is held up.
const USUAL_BUFFER_SECONDS: f64 = 1.0;
const LEAST_BUFFER_SECONDS: f64 = 0.25;
/// The limits of the buffer's size. CUPTI's own default of 512 MiB could push a full GPU out of memory.
const BUFFER_BYTES: std::ops::RangeInclusive<f64> = 8.0 * 1_048_576.0..=256.0 * 1_048_576.0;
/// The period is 2 to one of these powers, in cycles.
const EXPONENTS: std::ops::RangeInclusive<u32> = 5..=31;

pub struct Rate {
    /// Each compute unit takes a sample every 2 to this power of cycles.
    pub exponent: u32,
    pub buffer_bytes: u64,
    /// The rate of the whole GPU when it is busy at its top clock.
    pub samples_per_second: f64,
    /// Whether the interval that the user asked for is too short for the largest buffer.
    pub is_slower_than_asked: bool,
}

impl Rate {
    pub fn choose(settings: &Sampling, gpu: &Device) -> Self {
        let cycles_per_second = 1e3 * f64::from(gpu.clock_khz);
        let rate_at = |exponent: u32| {
            f64::from(gpu.compute_units) * cycles_per_second / f64::from(exponent).exp2()
        };
        let first_within = |most: f64| {
            EXPONENTS
                .clone()
                .find(|&exponent| rate_at(exponent) <= most)
                .unwrap_or(*EXPONENTS.end())
        };
        let asked_exponent = settings.interval.map(|interval| {
            let cycles = match settings.unit {
                Some(SamplingUnit::Time) => interval as f64 * cycles_per_second / 1e6,
                // A scheduler issues one instruction a cycle at best.
                Some(SamplingUnit::Cycles | SamplingUnit::Instructions) | None => interval as f64,
            };
            (cycles.log2().round() as u32).min(*EXPONENTS.end())
        });
        let least_exponent = first_within(BUFFER_BYTES.end() / SAMPLE_BYTES / LEAST_BUFFER_SECONDS);
        let wanted_exponent =
            asked_exponent.unwrap_or_else(|| first_within(USUAL_SAMPLES_PER_SECOND));
        let exponent = wanted_exponent.max(least_exponent);
        let wanted_bytes = rate_at(exponent) * SAMPLE_BYTES * USUAL_BUFFER_SECONDS;
        let buffer_bytes = wanted_bytes.clamp(*BUFFER_BYTES.start(), *BUFFER_BYTES.end()) as u64;
        Self {
            exponent,
            buffer_bytes: buffer_bytes.next_power_of_two(),
            samples_per_second: rate_at(exponent),
            is_slower_than_asked: exponent > wanted_exponent,
        }
    }

    pub fn period_cycles(&self) -> u64 {
        1 << self.exponent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exponent, the buffer in MiB, and whether it is slower than asked, on an H100.
    fn chosen(unit: Option<SamplingUnit>, interval: Option<u64>) -> (u32, u64, bool) {
        let gpu = Device { compute_units: 132, clock_khz: 1_980_000, ..Device::default() };
        let rate = Rate::choose(&Sampling { method: None, unit, interval }, &gpu);
        (rate.exponent, rate.buffer_bytes >> 20, rate.is_slower_than_asked)
    }

    #[test]
    fn the_nearest_period_is_chosen_unless_it_would_overflow_the_buffer() {
        assert_eq!(chosen(None, None), (17, 64, false));
        assert_eq!(chosen(Some(SamplingUnit::Cycles), Some(1_000_000)), (20, 8, false));
        // 100 µs are 198,000 cycles, which is nearer in ratio to 2^18 than to 2^17.
        assert_eq!(chosen(Some(SamplingUnit::Time), Some(100)), (18, 32, false));
        assert_eq!(chosen(Some(SamplingUnit::Cycles), Some(1)), (13, 256, true));
        assert_eq!(chosen(Some(SamplingUnit::Time), Some(u64::MAX)), (31, 8, false));
    }
}
