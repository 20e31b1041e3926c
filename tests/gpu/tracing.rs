//! Traces against what the programs are known to do.

use gputrace_tests::assert_within;
use gputrace_tests::cuda::{CudaHost, main_commands, tracing};

use crate::OnGpu;

#[test]
fn every_domain_matches_the_program() {
    let gpu = OnGpu::shared();
    let finished = gpu.gputrace("--sys-trace -T -- @workloads mixed").without_warnings();
    let kernels = gpu.table("kernel_trace.csv");
    assert_eq!(
        kernels.tally("Kernel_Name Stream_Id Grid_Size_X Scratch_Size"),
        [
            "3 x divide_kernel 0 262144 0",
            "2 x divide_kernel_v2 0 64 0",
            "12 x node_kernel 1 32 0",
            "1 x reverse 0 64 0",
            "5 x thread_kernel 2 32 0"
        ]
    );
    let shape = "Workgroup_Size_X Workgroup_Size_Y Workgroup_Size_Z Grid_Size_Y Grid_Size_Z LDS_Block_Size Dynamic_LDS_Size";
    assert_eq!(kernels.only("Kernel_Name", "reverse").cells(shape), "32 2 1 6 4 1024 100");
    let second_thread = finished.stdout.split_whitespace().last().unwrap();
    assert_eq!(
        kernels.with("Thread_Id", second_thread).tally("Kernel_Name"),
        ["5 x thread_kernel"]
    );
    assert_eq!(kernels.with("Kernel_Name", "node_kernel").tally("Graph_Node_Id").len(), 3);

    assert_eq!(
        gpu.table("memory_copy_trace.csv")
            .tally("Direction Source_Agent_Id Destination_Agent_Id Bytes"),
        [
            "1 x MEMORY_COPY_DEVICE_TO_DEVICE Agent 1 Agent 1 8192",
            "4 x MEMORY_COPY_DEVICE_TO_HOST Agent 1 Agent 0 128",
            "3 x MEMORY_COPY_DEVICE_TO_HOST Agent 1 Agent 0 4096",
            "2 x MEMORY_COPY_HOST_TO_DEVICE Agent 0 Agent 1 1048576",
        ]
    );
    assert_eq!(gpu.table("memory_set_trace.csv").tally("Bytes"), ["1 x 12345", "4 x 256"]);
    let allocations = gpu.table("memory_allocation_trace.csv");
    let made = allocations.with("Operation", "MEMORY_ALLOCATION_ALLOCATE");
    assert_eq!(
        made.cells("Agent_Id Allocation_Size Memory"),
        ["Agent 1 1048576 DEVICE", "Agent 0 65536 PINNED", "Agent 1 8192 DEVICE"]
    );
    assert_eq!(
        allocations.with("Operation", "MEMORY_ALLOCATION_FREE").tally("Address Bytes"),
        made.tally("Address Bytes")
    );
    assert!(
        allocations
            .rows
            .iter()
            .all(|row| row.integer("Duration") > 0 && row.integer("Thread_Id") > 0)
    );
    assert_eq!(
        gpu.table("context_trace.csv").rows[0].cells("Operation Context_Id Agent_Id"),
        "CONTEXT_CREATE 1 Agent 1"
    );
    assert_eq!(gpu.table("marker_api_trace.csv").cells("Function"), ["compute"]);
}

#[test]
fn our_own_driver_calls_are_not_traced() {
    let gpu = OnGpu::counting();
    for flags in ["--sys-trace", "--sys-trace --pmc SQ_WAVES"] {
        gpu.gputrace(&format!("{flags} -- @vector-ops"));
        main_commands::assert_only_the_programs_driver_calls(&gpu);
    }
}

#[test]
fn agents_agree_with_nvidia_smi() {
    let gpu = OnGpu::shared();
    gpu.gputrace("--runtime-trace -- @workloads spin");
    assert!(!gpu.path("cuda_driver_api_trace.csv").exists());
    let agent = gpu.table("agent_info.csv").only("Node_Id", "1");
    let query = "nvidia-smi -i 0 --query-gpu=name,compute_cap,uuid --format=csv,noheader";
    let smi = gpu.run(query).succeeded().stdout.replace("GPU-", "").replace([',', '-'], "");
    assert_eq!(agent.cells("Product_Name Compute_Capability Uuid").replace('-', ""), smi.trim());
    assert_eq!(agent.cells("Agent_Type Wave_Front_Size Cpu_Cores_Count"), "GPU 32 0");
}

#[test]
fn spinning_kernels_are_timed_and_summarised() {
    let gpu = OnGpu::alone();
    gpu.gputrace("--kernel-trace --stats -- @workloads spin").without_warnings();
    let kernels = gpu.table("kernel_trace.csv").rows;
    assert_eq!(kernels.len(), 5);
    for (kernel, milliseconds) in kernels.iter().zip(1..) {
        assert_within(2.0, kernel.number("Duration"), f64::from(milliseconds) * 1e6, "spin");
    }
    let stats = &gpu.table("kernel_stats.csv").rows[0];
    for (column, milliseconds) in [
        ("TotalDurationNs", 15.0),
        ("AverageNs", 3.0),
        ("MinNs", 1.0),
        ("MaxNs", 5.0),
        ("StdDev", 2.5f64.sqrt()),
    ] {
        assert_within(2.0, stats.number(column), milliseconds * 1e6, column);
    }
}

#[test]
fn scratch_growth_is_the_memory_that_the_driver_took() {
    let gpu = OnGpu::alone();
    let printed =
        gpu.gputrace("--scratch-memory-trace --kernel-trace -- @workloads scratch").stdout;
    println!("{printed}");
    let (local, taken): (Vec<_>, Vec<_>) =
        printed.lines().map(|line| line.split_once(' ').unwrap()).unzip();
    let kernels = gpu.table("kernel_trace.csv");
    let scratch = gpu.table("scratch_memory_trace.csv");
    assert_eq!(kernels.cells("Scratch_Size"), local);

    let agent = gpu.table("agent_info.csv").only("Node_Id", "1");
    let resident_threads = agent.integer("Cu_Count") * agent.integer("Max_Waves_Per_Cu") * 32;
    assert_eq!(scratch.rows.len(), 2);
    // The driver starts with 1 KiB for each thread.
    for (row, (launch, before, after)) in
        scratch.rows.iter().zip([(1, 1024, 4096), (3, 4096, 8192)])
    {
        assert_eq!(
            row.cells("Correlation_Id Thread_Id"),
            kernels.rows[launch].cells("Correlation_Id Thread_Id")
        );
        assert_eq!(
            [row.integer("Scratch_Size"), row.integer("Allocation_Size")],
            [after, (after - before) * resident_threads]
        );
        assert_within(
            1.0,
            row.number("Allocation_Size"),
            taken[launch].parse().unwrap(),
            "scratch growth",
        );
    }
}

#[test]
fn kernels_that_run_only_as_nodes_have_their_scratch_sizes() {
    let gpu = OnGpu::shared();
    let printed = gpu.gputrace("--kernel-trace -- @workloads scratch_in_graph").stdout;
    let kernels = gpu.table("kernel_trace.csv");
    assert_eq!(kernels.cells("Scratch_Size"), Vec::from_iter(printed.lines()));
}

#[test]
fn child_processes_are_followed() {
    let gpu = OnGpu::shared();
    gpu.gputrace("--kernel-trace -- @workloads children").without_warnings();
    let mut kernels_by_process: Vec<_> = gpu
        .table("kernel_trace.csv")
        .tally("Process_Id")
        .iter()
        .map(|line| line.split_once(' ').unwrap().0.to_owned())
        .collect();
    kernels_by_process.sort();
    assert_eq!(kernels_by_process, ["1", "2", "3"]);
}

#[test]
fn many_launches_all_arrive() {
    let gpu = OnGpu::shared();
    gpu.gputrace("--stats -T -- @workloads launches 300000").without_warnings();
    assert_eq!(
        gpu.table("kernel_stats.csv").tally("Name Calls"),
        ["1 x common_kernel 297000", "1 x rare_kernel 3000"]
    );
    assert_eq!(
        gpu.table("cuda_api_stats.csv").only("Name", "cudaLaunchKernel").integer("Calls"),
        300_000
    );
}

#[test]
fn without_cupti_tracing_warns_and_counting_is_refused() {
    let gpu = OnGpu::shared();
    let finished = gpu
        .gputrace("--sys-trace --cupti /nowhere/libcupti.so -- @vector-ops")
        .said("pip install 'nvidia-cuda-cupti");
    assert!(finished.stdout.contains("right results"));
    assert_eq!(finished.stderr.matches("warning").count(), 1, "{}", finished.stderr);
    assert_eq!(
        gpu.attempt("--pmc SQ_WAVES --cupti /nowhere/libcupti.so -- @vector-ops")
            .exited(2)
            .said("/nowhere")
            .stdout,
        ""
    );
}

#[test]
fn a_whole_graph_is_one_record_that_spans_its_nodes() {
    let gpu = OnGpu::shared();
    gpu.gputrace("--cuda-graph-trace graph -T -- @workloads mixed")
        .without_warnings()
        .said("11 kernels, 4 graph launches, 6 copies, 1 memset");
    let graphs = gpu.table("graph_launch_trace.csv");
    let calls = gpu.table("cuda_api_trace.csv").with("Function", "cudaGraphLaunch");
    assert_eq!(graphs.cells("Correlation_Id Thread_Id"), calls.cells("Correlation_Id Thread_Id"));
    assert_eq!(graphs.tally("Stream_Id"), ["4 x 1"]);
    for (graph, call) in graphs.rows.iter().zip(&calls.rows) {
        // The graph runs five nodes in a row, which take at least this long.
        assert!(
            graph.integer("Duration") > 3000
                && graph.integer("Start_Timestamp") > call.integer("Start_Timestamp")
        );
    }
}

#[test]
fn kernels_keep_their_names_after_a_module_is_unloaded() {
    let gpu = OnGpu::counting();
    tracing::check_names_after_unloading(&gpu);
    gpu.profile_whole("--pmc SQ_WAVES --kernel-names kernel_11", "reloads 0");
    assert_eq!(
        gpu.table("counter_collection.csv").cells("Kernel_Name Counter_Value"),
        ["kernel_11 11.000000"]
    );
}

#[test]
fn a_batch_of_copies_says_how_many() {
    tracing::check_batched_copies(&OnGpu::shared());
}

#[test]
fn pools_have_the_sizes_that_the_driver_gives() {
    tracing::check_pool_sizes(&OnGpu::shared());
}
