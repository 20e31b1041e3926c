//! Why a sampled warp was waiting, in plain words.

use std::cmp::Reverse;

use timeline::Measured;

/// The stalls that come from global and local memory. Loads also fill the queue that `mio_throttle` is named after.
pub(crate) const GLOBAL_MEMORY: [&str; 5] =
    ["long_scoreboard", "lg_throttle", "drain", "tex_throttle", "mio_throttle"];
pub(crate) const SHARED_MEMORY: [&str; 2] = ["short_scoreboard", "mio_throttle"];
/// The stalls of a warp that has arithmetic to do, and nothing slower to wait for.
pub(crate) const ARITHMETIC: [&str; 6] = [
    "selected",
    "not_selected",
    "wait",
    "short_scoreboard",
    "math_pipe_throttle",
    "branch_resolving",
];

/// A reason that is not known here keeps the vendor's word.
pub fn in_words(reason: &str) -> &str {
    match reason {
        "selected" => "running",
        "not_selected" => "ready, behind other warps",
        "wait" => "waits for arithmetic",
        "math_pipe_throttle" => "arithmetic unit is busy",
        "long_scoreboard" => "waits for global memory",
        "short_scoreboard" => "waits for shared memory or maths",
        "lg_throttle" => "global memory queue is full",
        "mio_throttle" => "load and store queue is full",
        "tex_throttle" => "texture queue is full",
        "drain" => "waits for stores to finish",
        "barrier" => "waits at a barrier",
        "membar" => "waits at a memory fence",
        "imc_miss" => "waits for a constant",
        "no_instructions" => "waits for its next instruction",
        "branch_resolving" => "waits for a branch",
        "dispatch_stall" => "waits to be dispatched",
        "gmma" | "warpgroup_arrive" => "waits for the tensor cores",
        "sleeping" => "sleeps",
        "misc" => "waits for other hardware",
        other => other,
    }
}

/// Each reason with its share of the samples, from 0 to 1, the largest first.
pub fn ranked(measured: &Measured) -> Vec<(&str, f64)> {
    let all = measured.samples() as f64;
    let mut stalls = Vec::from_iter(measured.stalls.iter().filter(|(_, samples)| **samples > 0));
    stalls.sort_by_key(|(_, samples)| Reverse(**samples));
    stalls.into_iter().map(|(reason, &samples)| (reason.as_str(), samples as f64 / all)).collect()
}

/// The reason with the most samples.
pub fn main(measured: &Measured) -> Option<&str> {
    ranked(measured).first().map(|&(reason, _)| reason)
}

/// The share of the samples that have one of these reasons, from 0 to 1.
pub(crate) fn share(measured: &Measured, reasons: &[&str]) -> f64 {
    ranked(measured)
        .iter()
        .filter(|(reason, _)| reasons.contains(reason))
        .map(|(_, share)| share)
        .sum()
}
