//! `gputrace check`, on captures from a real GPU.

use gputrace_tests::{Finished, Sandbox};
use serde_json::Value;

fn check(capture: &str, budget: &str, flags: &str) -> Finished {
    let sandbox = Sandbox::with_capture(capture);
    sandbox.write("budget.yaml", budget);
    sandbox.attempt(&format!("check --budget budget.yaml {flags}"))
}

/// The run's value that each limit was compared with.
fn values(capture: &str, budget: &str) -> Vec<f64> {
    let result: Value =
        serde_json::from_str(&check(capture, budget, "--format json").stdout).unwrap();
    result["limits"]
        .as_array()
        .expect("limits")
        .iter()
        .map(|limit| limit["value"].as_f64().unwrap())
        .collect()
}

#[test]
fn limits_are_held_against_what_the_program_did() {
    let budget = "
total: {launches: 0, bytes: 0, synchronisations: 0, peak_memory: 0}
kernels: {divide_kernel: {launches: 0}, ^divide_kernel$: {launches: 0}}
ranges: {compute: {launches: 0, syncs: 0}}";
    // The blocking copies wait too.
    assert_eq!(
        values("mixed", budget),
        [23.0, 2_118_144.0, 7.0, (1 << 20) as f64 + 8192.0, 5.0, 3.0, 6.0, 0.0]
    );
    assert_eq!(values("findings/sync_loop", "total: {syncs: 0}"), [101.0]);
    // A range inside another that matches is not counted twice.
    assert_eq!(
        values("graph-ranges", "ranges: {replay: {launches: 0}, ^b$: {launches: 0}}"),
        [20.0, 350.0 + 14.0 + 6.0]
    );
    let counted =
        values("gated/counted", "total: {inst_executed: 0}\nkernels: {chain: {INST_EXECUTED: 0}}");
    assert!(counted[0] > 1e10 && counted == [counted[0]; 2], "{counted:?}");
    check("gated/counted", "ranges: {step: {launches: 0}}", "").exited(2).said("--marker-trace");
}

#[test]
fn a_limit_that_is_passed_or_a_pattern_that_matches_nothing_fails() {
    let budget = "
total:
  time: 52ms
  launches: {min: 300, max: 300}
kernels:
  chain_kernel<false>: {mean_time: 10us}
ranges:
  step: {mean_time: 1.05 ms, bytes: 1KiB}";
    check("gated/base", budget, "").succeeded().printed("PASS: 6 limits met");
    insta::assert_snapshot!(check("gated/short", budget, "").exited(1).stdout);
    check("gated/long", budget, "--format markdown")
        .exited(1)
        .printed("**FAIL: 2 of 6 limits not met**");
    check("gated/base", "kernels: {gemm: {launches: 5}}", "")
        .exited(1)
        .printed("kernel gemm NO MATCH");
    check("gated/base", "total: {launches: {min: 301}}", "").exited(1);
}

#[test]
fn a_rate_is_held_for_every_kernel_that_matches() {
    let budget = |pattern| format!("kernels: {{'{pattern}': {{flop_rate: {{min: 5e13}}}}}}");
    check("roofline", &budget("fma|tensor"), "").succeeded();
    check("roofline", &budget("fma|read"), "").exited(1);
    check("roofline", "total: {flop_rate: 1}", "").exited(2).said("the total has no `flop_rate`");
    check("training", "kernels: {.: {registers: {min: 100}}}", "").exited(1);
    check("annotated", "ranges: {^a$: {mean_time: 1s}}", "").exited(2).said("no calls of its own");
    check("roofline", "total: {gpu_time: 1s}", "").exited(2).said("one at a time");
    check("roofline", "total: {time: 1s}", "").exited(2).said("one at a time");
}

#[test]
fn a_filtered_run_needs_a_budget_that_says_so() {
    check("regions", "total: {launches: 8}", "").exited(2).said("`filters: --selected-regions`");
    check("regions", "filters: --selected-regions\ntotal: {launches: 8}", "").succeeded();
    check("mixed", "filters: --selected-regions\ntotal: {launches: 99}", "").exited(2);
}

#[test]
fn a_bad_budget_is_refused_with_its_place() {
    for (budget, message) in [
        ("", "budget.yaml:1:1: expected a map"),
        ("filters: x", "the budget has no limit"),
        ("kernel: {a: {time: 1s}}", "budget.yaml:1:1: unknown key `kernel`"),
        ("kernels:\n  a(: {time: 1s}", "budget.yaml:2:3: `a(` is not a regular expression"),
        ("total:\n  time: soon", "budget.yaml:2:3: `soon` is not a limit"),
        ("total:\n  time: 10", "budget.yaml:2:3: give `time` a unit"),
        ("total:\n  launches: 10ms", "`launches` does not take that unit"),
        ("total:\n  lunches: 10", "the run has no `lunches`"),
        ("total: {time: {most: 1s}}", "neither `min` nor `max`"),
        ("total: {}", "expected a map of limits"),
    ] {
        check("gated/base", budget, "").exited(2).said(message);
    }
}
