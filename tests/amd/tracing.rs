//! Traces against what the programs are known to do.

use gputrace_tests::Sandbox;

use crate::{OUR_KERNELS, blocks};

/// Traces a workload. Returns the sandbox, and what the workload printed.
fn traced(flags: &str, workload: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::default();
    let finished = sandbox.gputrace(&format!("{flags} {OUR_KERNELS} -- @workloads-hip {workload}"));
    (sandbox, finished.without_warnings().stdout)
}

#[test]
fn kernels_and_markers_have_their_shapes_and_threads() {
    let (sandbox, printed) = traced("--sys-trace", "mixed");
    let kernels = sandbox.table("kernel_trace.csv");
    let markers = sandbox.table("marker_api_trace.csv");
    assert_eq!(
        kernels.tally("Kernel_Name Grid_Size_X"),
        ["3 x main_kernel 262144", "1 x reverse_kernel 64", "5 x thread_kernel 64"]
    );
    let tiled = kernels.only("Kernel_Name", "reverse_kernel");
    assert_eq!(
        tiled.cells("Workgroup_Size_X Workgroup_Size_Y Grid_Size_Y Grid_Size_Z"),
        "32 2 6 4"
    );
    assert_eq!(tiled.cells("LDS_Block_Size Dynamic_LDS_Size"), "1024 512");
    assert!(tiled.integer("VGPR_Count") > 0);

    let second = printed.split_whitespace().last().unwrap();
    let on_second = kernels.with("Thread_Id", second);
    assert_eq!(on_second.tally("Kernel_Name"), ["5 x thread_kernel"]);
    assert_ne!(on_second.rows[0].text("Queue_Id"), tiled.text("Queue_Id"));
    assert_eq!(markers.cells("Function Marker_Kind"), ["compute PUSH_POP", "second MARK"]);
    assert_eq!(markers.rows[1].text("Thread_Id"), second);
}

#[test]
fn copies_and_allocations_have_their_bytes() {
    let (sandbox, printed) = traced("--runtime-trace", "memory");
    let calls = sandbox.table("hip_api_trace.csv");
    let copies = sandbox.table("memory_copy_trace.csv");
    // HIP may split a copy.
    let moved = calls.with("Function", "hipMemcpy").rows.into_iter().map(|call| {
        let parts = copies.with("Correlation_Id", call.text("Correlation_Id"));
        format!("{} {}", parts.rows[0].text("Direction"), parts.total("Bytes") >> 20)
    });
    let (inward, outward) = ("MEMORY_COPY_HOST_TO_DEVICE 48", "MEMORY_COPY_DEVICE_TO_HOST 32");
    assert_eq!(Vec::from_iter(moved), [inward, inward, outward, outward, outward]);

    let allocations = sandbox.table("memory_allocation_trace.csv");
    assert_eq!(
        allocations.with("Address", printed.trim()).cells("Operation Bytes Memory"),
        ["MEMORY_ALLOCATION_ALLOCATE 100663296 DEVICE", "MEMORY_ALLOCATION_FREE 100663296 DEVICE"]
    );
    assert_eq!(allocations.with("Allocation_Size", "50331648").cells("Agent_Id"), ["Agent 0"]);
}

#[test]
fn a_graphs_kernels_belong_to_its_launch() {
    let (sandbox, _) = traced("--runtime-trace", "graph");
    let kernels = sandbox.table("kernel_trace.csv");
    assert_eq!(blocks(&kernels, "Grid_Size_X"), [1, 11, 12, 13, 11, 12, 13, 2]);
    let launches = sandbox.table("hip_api_trace.csv").with("Function", "hipGraphLaunch");
    let nodes =
        launches.cells("Correlation_Id").into_iter().map(|id| kernels.with("Correlation_Id", &id));
    assert_eq!(Vec::from_iter(nodes.map(|nodes| nodes.rows.len())), [3, 3]);
}

#[test]
fn scratch_is_what_hip_says_and_its_queue_allocates_some() {
    let (sandbox, printed) = traced("--scratch-memory-trace --kernel-trace", "scratch");
    let kernels = sandbox.table("kernel_trace.csv");
    assert_eq!(kernels.cells("Scratch_Size"), Vec::from_iter(printed.lines()));
    let made = sandbox.table("scratch_memory_trace.csv").with("Operation", "SCRATCH_MEMORY_ALLOC");
    assert!(made.cells("Agent_Id Queue_Id").contains(&kernels.rows[0].cells("Agent_Id Queue_Id")));
}

#[test]
fn child_programs_are_followed_and_a_fork_repeats_nothing() {
    let kernels = traced("--kernel-trace", "children").0.table("kernel_trace.csv");
    let processes = kernels.cells("Process_Id");
    assert_eq!(Vec::from_iter(processes.chunk_by(PartialEq::eq).map(<[_]>::len)), [1, 2, 3]);
}

#[test]
fn selected_regions_keep_what_was_issued_inside_them() {
    let (sandbox, _) = traced("--runtime-trace --selected-regions", "regions");
    let kernels = sandbox.table("kernel_trace.csv");
    assert_eq!(blocks(&kernels, "Grid_Size_X"), [2, 2, 4, 4]);
    assert!(kernels.with("Kernel_Name", "slow_kernel").total("Duration") >= 39_000_000);
    assert_eq!(sandbox.table("marker_api_trace.csv").cells("Function"), ["2", "4"]);
}

#[test]
fn many_launches_all_arrive() {
    let (sandbox, _) = traced("--stats", "launches 100000");
    assert_eq!(
        sandbox.table("kernel_stats.csv").cells("Name Calls"),
        ["common_kernel 99000", "rare_kernel 1000"]
    );
    let launches = sandbox.table("hip_api_stats.csv").only("Name", "hipLaunchKernel");
    assert_eq!(launches.integer("Calls"), 100_000);
}
