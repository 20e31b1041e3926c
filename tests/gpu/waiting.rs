//! Counters beside kernels that wait for each other or for the host.

use gputrace_tests::cuda::{CudaHost, counting};

use crate::{OnGpu, waves};

#[test]
fn communication_kernels_run_together() {
    counting::check_communication_runs_together(&OnGpu::counting());
}

#[test]
fn the_kernels_after_them_execute_no_extra_instruction() {
    let gpu = OnGpu::counting();
    gpu.profile("--pmc SQ_WAVES inst_executed", "peers 0").succeeded();
    let counted = gpu.table("counter_collection.csv").with("Counter_Name", "inst_executed");
    let instructions = Vec::from_iter(counted.rows.iter().map(|row| row.number("Counter_Value")));
    // The first launch, of one warp, comes before any communication.
    assert_eq!(instructions, [1.0, 2.0, 3.0].map(|warps| warps * instructions[0]));
    assert!(instructions[0] > 0.0);
}

#[test]
fn a_launch_between_them_runs_with_them() {
    counting::check_launch_between_communication_kernels(&OnGpu::counting());
}

#[test]
fn a_blocked_launch_is_named_and_the_advice_works() {
    let gpu = OnGpu::counting();
    counting::check_blocked_launch_is_named(&gpu);
    gpu.profile("--pmc SQ_WAVES --concurrent-kernels host_waiting_kernel", "waits_for_host")
        .succeeded();
    assert_eq!(waves(&gpu.table("counter_collection.csv")), [3]);
}

#[test]
fn uncounted_kernels_that_wait_for_each_other_are_named_and_the_advice_works() {
    // No kernel is counted, so the GPU's counters stay free for other tests.
    let gpu = OnGpu::shared();
    let flags = "--pmc SQ_WAVES --kernel-names bystander_kernel";
    gpu.profile(flags, "handshake").said("for the GPU since it launched handshake_kernel");
    gpu.profile(&format!("{flags} --concurrent-kernels handshake"), "handshake").succeeded();
}
