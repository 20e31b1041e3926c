//! Counters in graphs, and beside kernels that wait.

use super::host::{CudaHost, waves};

fn counted_waves(host: &impl CudaHost) -> Vec<u64> {
    waves(&host.table("counter_collection.csv"))
}

/// `counters` must include SQ_WAVES.
pub fn check_graph_with_other_nodes(host: &impl CudaHost, counters: &str, program: &str) {
    host.profile_whole(&format!("--pmc {counters}"), program);
    assert_eq!(counted_waves(host), [1, 2, 3, 4, 5, 6, 7, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(host.table("counters_by_dispatch.csv").rows.len(), 14);
}

pub fn check_disabled_nodes(host: &impl CudaHost) {
    host.profile_whole("--pmc SQ_WAVES", "disabled_nodes");
    assert_eq!(counted_waves(host), [1, 2, 3, 1, 3, 1, 2, 3]);
    assert_eq!(host.table("counters_by_dispatch.csv").rows.len(), 8);
}

/// The host must use a CUPTI newer than 13.0, whose profiler a disabled node would break.
pub fn check_disabled_nodes_are_avoided(host: &impl CudaHost) {
    host.profile("--pmc SQ_WAVES", "disabled_nodes")
        .succeeded()
        .said("because it has a disabled node")
        .said("CUPTI 13.0 can count it")
        .said("no counters for the kernels of 1 graph launch");
    assert_eq!(counted_waves(host), [1, 2, 3, 1, 2, 3]);
}

pub fn check_conditional_graph_gives_its_reason(host: &impl CudaHost) {
    host.profile("--pmc SQ_WAVES --runtime-trace -T", "conditional 1")
        .succeeded()
        .said("because it has conditional nodes")
        .said("no counters for the kernels of 3 graph launches");
    assert_eq!(counted_waves(host), [1, 1, 1]);
    let launches = host.table("cuda_api_trace.csv").with("Function", "cudaGraphLaunch");
    let turns = host.table("kernel_trace.csv").with("Kernel_Name", "turn_kernel");
    let mut launches_with_turns = turns.cells("Correlation_Id");
    launches_with_turns.dedup();
    assert_eq!(launches_with_turns, launches.cells("Correlation_Id"));

    host.profile("--pmc SQ_WAVES --selected-regions", "conditional 1")
        .said("no counters for the kernels of 1 graph launch,");
}

/// The workload fails if its communication kernels are run one at a time.
pub fn check_communication_runs_together(host: &impl CudaHost) {
    for program in ["peers 0", "peers 2"] {
        host.profile("--pmc SQ_WAVES --kernel-trace -T", program)
            .succeeded()
            .said("no counters for 4 launches with a communication kernel");
        assert_eq!(counted_waves(host), [1, 2, 3], "{program}");
        let kernels = host.table("kernel_trace.csv");
        assert_eq!(
            kernels.tally("Kernel_Name"),
            ["3 x bystander_kernel", "4 x ncclDevKernel_SendRecv"]
        );
    }
}

/// Counting a kernel between two that wait for each other would hang, so it is run with them.
pub fn check_launch_between_communication_kernels(host: &impl CudaHost) {
    host.profile("--pmc SQ_WAVES", "peers 1")
        .succeeded()
        .said("bystander_kernel gets no counters")
        .said("no counters for 6 launches");
    assert_eq!(counted_waves(host), [1]);
}

pub fn check_blocked_launch_is_named(host: &impl CudaHost) {
    let finished = host.profile("--pmc SQ_WAVES", "waits_for_host");
    finished
        .said("the launch of host_waiting_kernel has been blocked")
        .said("--concurrent-kernels host_waiting_kernel");
}
