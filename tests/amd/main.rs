//! Tests that need an AMD GPU and ROCm. `cargo xtask amd-test` runs them.

use gputrace_tests::{Sandbox, amd, assert_within};

#[test]
fn the_three_main_commands() {
    amd::check_main_commands(&Sandbox::default(), "-- @vector_ops-hip");
}

#[test]
fn kernels_are_timed_however_the_program_ends() {
    for (ending, status) in [("return", 0), ("exit", 0), ("abort", 128 + 6), ("signal", 128 + 15)] {
        let sandbox = Sandbox::default();
        sandbox
            .attempt(&format!("--kernel-names spin_kernel -- @workloads-hip {ending}"))
            .exited(status);
        let kernels = sandbox.table("kernel_trace.csv").rows;
        assert_eq!(kernels.len(), 5, "{ending}");
        for (kernel, milliseconds) in kernels.iter().zip(1..) {
            assert_within(2.0, kernel.number("Duration"), f64::from(milliseconds) * 1e6, ending);
        }
    }
}

#[test]
fn a_hung_kernel_is_named() {
    Sandbox::default()
        .attempt("--timeout 4 -- @workloads-hip hang")
        .exited(124)
        .said("still in flight: spin_kernel");
}

#[test]
fn a_portable_name_equals_amds_own() {
    let sandbox = Sandbox::default();
    sandbox
        .gputrace("--pmc warps_launched SQ_WAVES --kernel-names divide_kernel -- @vector_ops-hip");
    let table = sandbox.table("counters_by_dispatch.csv");
    assert_eq!((table.rows.len(), table.cells("warps_launched")), (4, table.cells("SQ_WAVES")));
}
