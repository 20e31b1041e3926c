//! The costs that need no GPU: starting, and markers.

use std::time::Instant;

use gputrace_tests::{Finished, Sandbox};

use crate::measure::{at_most, quartiles};

pub fn start(sandbox: &Sandbox) -> bool {
    let times = (0..21).map(|_| {
        let start = Instant::now();
        sandbox.gputrace("-- true");
        1e3 * start.elapsed().as_secs_f64()
    });
    let [low, median, high] = quartiles(times);
    at_most(&format!("ms for `gputrace -- true` (quartiles {low:.1} and {high:.1})"), median, 30.0)
}

/// Prints and returns the nanoseconds that each profiler adds to a push and a pop.
pub fn marker_cost<const N: usize>(
    sandbox: &Sandbox,
    repeats: usize,
    ranges: u32,
    profilers: [(&str, &str); N],
) -> [f64; N] {
    let each = |profiler: &str| {
        let mut command = sandbox.command(&format!("{profiler} @markers timed {ranges}"));
        let printed = Finished::of(&mut command).succeeded().stdout;
        printed.lines().find_map(|line| line.trim().parse::<f64>().ok()).unwrap()
    };
    let rounds: Vec<_> =
        (0..repeats).map(|_| profilers.map(|(_, profiler)| each(profiler) - each(""))).collect();
    println!("\n| A push and a pop | Added ns | Quartiles |\n| --- | --- | --- |");
    std::array::from_fn(|index| {
        let [low, median, high] = quartiles(rounds.iter().map(|round| round[index]));
        println!("| {} | {median:.0} | {low:.0} to {high:.0} |", profilers[index].0);
        median
    })
}

pub fn markers(sandbox: &Sandbox) {
    marker_cost(sandbox, 7, 2_000_000, [("gputrace", "@gputrace --marker-trace -f none --")]);
}
