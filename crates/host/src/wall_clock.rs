//! How well this machine knows the time of day.

/// The most by which its clock can be off, in nanoseconds. `None` if no time service keeps it.
pub fn wall_clock_error() -> Option<u64> {
    // SAFETY: a zeroed `timex` is valid, and asks for nothing to be changed.
    let (state, clock) = unsafe {
        let mut clock: libc::timex = std::mem::zeroed();
        (libc::adjtimex(&mut clock), clock)
    };
    (state >= 0 && state != libc::TIME_ERROR).then(|| clock.maxerror as u64 * 1000)
}
