//! Nothing is lost, however the program ends.

use gputrace_tests::{Sandbox, assert_within};

#[test]
fn kernels_are_timed_however_the_program_ends() {
    for (ending, status) in
        [("returns", 0), ("exits", 0), ("aborts", 128 + 6), ("terminates", 128 + 15)]
    {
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
        .attempt("--timeout 4 -- @workloads-hip hangs")
        .exited(124)
        .said("still in flight: spin_kernel");
}
