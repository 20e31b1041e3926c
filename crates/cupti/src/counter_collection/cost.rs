//! What a counter's name says about the cost and the accuracy of collecting it.

/// Counters inside the SM make each dispatch about ten times as slow as those outside it.
pub fn is_costly(counter: &str) -> bool {
    ["sm__", "smsp__", "l1tex__"].iter().any(|unit| counter.starts_with(unit))
}

/// Whether a counter depends on elapsed time. Without replay, a kernel's timestamps are taken inside its range,
/// and such a counter includes the time that this takes.
pub fn counts_elapsed_time(counter: &str) -> bool {
    ["elapsed", "time_duration", "per_second", "gr__cycles"]
        .iter()
        .any(|sign| counter.contains(sign))
}
