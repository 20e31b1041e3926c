//! Traces of workloads about which CUPTI's records mislead, or say nothing.

use super::host::CudaHost;
use super::main_commands::assert_work_follows_its_call;
use crate::{analysis, peers};

/// The workload issues every kind of work, from the runtime API and from a graph.
pub fn check_mixed(host: &impl CudaHost) {
    host.profile_whole("--sys-trace -T", "mixed");
    assert_eq!(peers::our_counts(host), [23, 10, 5, 2_118_144]);
    assert_eq!(
        host.table("memory_copy_trace.csv")
            .tally("Direction Bytes Source_Memory Destination_Memory Copies"),
        [
            "1 x MEMORY_COPY_DEVICE_TO_DEVICE 8192 DEVICE DEVICE 1",
            "4 x MEMORY_COPY_DEVICE_TO_HOST 128 DEVICE PINNED 1",
            "3 x MEMORY_COPY_DEVICE_TO_HOST 4096 DEVICE PINNED 1",
            "2 x MEMORY_COPY_HOST_TO_DEVICE 1048576 PAGEABLE DEVICE 1",
        ]
    );
    let shape = "Workgroup_Size_X Workgroup_Size_Y Grid_Size_Y Grid_Size_Z LDS_Block_Size Dynamic_LDS_Size Stream_Id";
    assert_eq!(
        host.table("kernel_trace.csv").only("Kernel_Name", "reverse").cells(shape),
        "32 2 6 4 1024 100 0"
    );
    assert_work_follows_its_call(host);
}

/// The three workloads launch their kernels directly, through a graph, and through a child graph.
pub fn check_names_after_unloading(host: &impl CudaHost) {
    let expected =
        Vec::from_iter((1..=12).map(|blocks| format!("kernel_{blocks} {}", blocks * 32)));
    for program in ["reloads 0", "reloads 1", "reloads 2"] {
        host.profile_whole("--kernel-trace", program);
        assert_eq!(
            host.table("kernel_trace.csv").cells("Kernel_Name Grid_Size_X"),
            expected,
            "{program}"
        );
    }
}

/// `frame` is the workload's number: 1 if the graph has a kernel on either side of its loop.
pub fn check_conditional_nodes(host: &impl CudaHost, frame: u64) {
    let program = format!("conditional {frame}");
    host.profile_whole("--sys-trace --stats -T", &program);
    let mut ranges = host.table("range_stats.csv").cells("Path Kernels");
    ranges.sort();
    assert_eq!(ranges, [2, 3, 5].map(|turns| format!("{turns} {}", turns + 2 * frame)));
    let turns = host.table("kernel_trace.csv").with("Kernel_Name", "turn_kernel");
    let launches = host
        .table("cuda_api_trace.csv")
        .with("Function", "cudaGraphLaunch")
        .cells("Correlation_Id");
    let turns_of = |launch: &String| turns.with("Correlation_Id", launch).rows.len();
    assert_eq!(Vec::from_iter(launches.iter().map(turns_of)), [2, 5, 3]);
    // The program makes one of each, so any more would be gputrace's own.
    assert_eq!(host.table("memory_set_trace.csv").cells("Bytes"), ["4"]);
    assert_eq!(host.table("memory_allocation_trace.csv").cells("Bytes"), ["4"]);

    host.profile_whole("--selected-regions -T", &program);
    let kernels = host.table("kernel_trace.csv");
    assert_eq!(kernels.with("Kernel_Name", "turn_kernel").rows.len(), 5);
    assert_eq!(kernels.rows.len() as u64, 5 + 2 * frame);
}

/// The host must use a CUPTI older than 12.6.
pub fn check_untraced_conditional_nodes(host: &impl CudaHost) {
    host.profile("--strict", "conditional 0")
        .exited(125)
        .said("does not trace the work in a graph's conditional nodes")
        .said("Name CUPTI 12.6 or later");
}

pub fn check_graph_memory(host: &impl CudaHost) {
    host.profile_whole("--sys-trace", "graph_memory");
    for (mebibytes, status) in [(168, 0), (167, 1)] {
        host.write("budget.yaml", format!("total: {{peak_memory: {}}}", mebibytes << 20));
        host.attempt("check . --budget budget.yaml").exited(status);
    }
}

/// A launch that is captured, or whose graph runs no kernel, is not taken for a lost one.
pub fn check_launches_without_work(host: &impl CudaHost) {
    host.profile_whole("--kernel-trace", "host_graphs");
    assert_eq!(host.table("kernel_trace.csv").rows.len(), 1);
    // On a busy GPU, CUPTI gives one of these kernels no times, in a bare client too, so the run need not be whole.
    let finished = host.profile("--kernel-trace", "disabled_nodes").succeeded();
    assert!(!finished.stderr.contains("got no record"), "{}", finished.stderr);
    assert_eq!(
        host.table("kernel_trace.csv").cells("Grid_Size_X"),
        [1, 2, 3, 1, 3, 1, 2, 3].map(|blocks| (blocks * 32).to_string())
    );
}

pub fn check_graph_launched_by_the_gpu(host: &impl CudaHost) {
    host.profile("--kernel-trace -T", "device_graph")
        .succeeded()
        .said("built a graph for kernels to launch");
    assert_eq!(host.table("kernel_trace.csv").cells("Kernel_Name"), ["relay_kernel"]);
    host.gputrace("report . -d again").said("built a graph for kernels to launch");
}

pub fn check_batched_copies(host: &impl CudaHost) {
    host.profile_whole("--memory-copy-trace", "batched_copies");
    let copies = host.table("memory_copy_trace.csv");
    assert_eq!([copies.total("Copies"), copies.total("Bytes")], [8, 8 * 4096]);
}

/// The program prints the driver's own figures.
pub fn check_pool_sizes(host: &impl CudaHost) {
    let printed = host.profile_whole("--memory-allocation-trace", "pool").stdout;
    assert_eq!(printed.lines().count(), 3);
    assert_eq!(host.table("memory_pool_trace.csv").cells("Bytes"), Vec::from_iter(printed.lines()));
}

/// The program prints the runtime's own figures.
pub fn check_occupancy_with_a_carve_out(host: &impl CudaHost) {
    let printed = host.profile_whole("--stats --group-by shape", "carve_out").stdout;
    assert_eq!(printed.lines().count(), 16);
    // The first launch asks for no shared memory at all. The runtime's calculator then assumes 8 KiB, but the
    // driver gives it 32 KiB, which is room for every block.
    let expected = printed.replacen("1 50.0", "1 100.0", 1);
    analysis::assert_occupancy_as_printed(host, &expected);
}
