//! How far a total of GPU time may differ between runs of the same program, judged from one run.
//! docs/ci.md states the method.

/// What is gathered for one kernel, or one kind of copy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scatter {
    launches: u64,
    /// The squared distances of durations from the mean of those with the same shape.
    squares: f64,
    /// The time in copies, which also depends on where the host's memory happens to lie.
    transfer_time: f64,
}

impl Scatter {
    pub const STANDARD_ERRORS: f64 = 3.0;
    /// Where code and data land shifts every launch of a kernel by up to this.
    const SHIFT_NS: f64 = 350.0;
    const TRANSFER_SHIFT: f64 = 0.35;

    /// The first launch of a shape shows no scatter, so it is taken to have a usual amount.
    pub fn assumed_square(duration: f64) -> f64 {
        (0.05 * duration).powi(2) + 1000f64.powi(2)
    }

    pub fn new(launches: u64, squares: f64, transfer_time: f64) -> Self {
        Self { launches, squares, transfer_time }
    }

    #[inline]
    pub fn add(&mut self, more: Self) {
        self.launches += more.launches;
        self.squares += more.squares;
        self.transfer_time += more.transfer_time;
    }

    /// The square of the noise. The squares of different kernels add up.
    pub fn noise_squared(self) -> f64 {
        let shift =
            Self::SHIFT_NS * self.launches as f64 + Self::TRANSFER_SHIFT * self.transfer_time;
        Self::STANDARD_ERRORS.powi(2) * self.squares + shift.powi(2)
    }
}
