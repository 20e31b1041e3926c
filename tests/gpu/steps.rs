//! The steps that are found with no markers take as long as the program's own clock says.

use gputrace_tests::analysis::summary;
use gputrace_tests::assert_within;

use crate::OnGpu;

/// Each program takes 105 steps, and times the last 100.
#[track_caller]
fn check_step_time(name: &str, command: &str) {
    let (summary, own_clock) = summary(&OnGpu::alone(), name, command);
    let steps = &summary["steps"];
    println!("{name}: {steps}\n{}", summary["findings"]);
    let count = steps["steady"].as_u64().unwrap() + steps["warm_up"].as_u64().unwrap();
    assert!((100..=106).contains(&count), "{count} steps");
    assert_within(3.0, steps["mean_ns"].as_f64().unwrap(), own_clock, name);
    assert!(summary["peak_memory_bytes"].as_u64() > Some(1 << 20), "{summary}");
}

#[test]
fn eager_pytorch() {
    check_step_time("eager", "python3 @loops.py eager");
}

#[test]
fn torch_compile() {
    check_step_time("compiled", "python3 @loops.py compiled");
}

#[test]
fn a_decode_loop_of_graphs() {
    check_step_time("decode", "python3 @loops.py decode");
}

#[test]
fn jax() {
    check_step_time("jax", "python3 @loops.py jax");
}

#[test]
fn a_solver_in_cpp() {
    check_step_time("solver", "@advice solver");
}

#[test]
fn two_runs_with_the_memory_set_can_be_compared_by_time() {
    let gpu = OnGpu::counting();
    for folder in ["before", "after"] {
        gpu.gputrace(&format!("--set memory -d {folder} -- @vector-ops")).said("B/s");
    }
    gpu.gputrace("diff before after").printed("divide_kernel");
}
