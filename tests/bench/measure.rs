//! Timing commands, and summing up repeats.

use std::time::Instant;

use gputrace_tests::{Finished, Sandbox};

pub fn seconds(sandbox: &Sandbox, line: &str) -> f64 {
    let mut command = sandbox.command(line);
    let start = Instant::now();
    Finished::of(&mut command).succeeded().without_warnings();
    start.elapsed().as_secs_f64()
}

/// The size of a file, or of all that a folder holds.
pub fn bytes_on_disk(sandbox: &Sandbox, name: &str) -> f64 {
    let used = Finished::of(sandbox.command("du -sb").arg(name)).succeeded().stdout;
    used.split_whitespace().next().unwrap().parse().unwrap()
}

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarters| values[values.len() * quarters / 4])
}

/// Prints a ratio beside the most that it may be, and returns whether it is within that.
pub fn at_most(what: &str, value: f64, target: f64) -> bool {
    let verdict = if value <= target { "met" } else { "MISSED" };
    println!("- {what}: {value:.2} (target {target}, {verdict})");
    value <= target
}

/// As [`at_most`], for a ratio that must not be lower than its target.
pub fn at_least(what: &str, value: f64, target: f64) -> bool {
    let verdict = if value >= target { "met" } else { "MISSED" };
    println!("- {what}: {value:.2} (target at least {target}, {verdict})");
    value >= target
}
