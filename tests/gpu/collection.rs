//! Collecting only some of the time, or only some calls, and watching it happen.

use gputrace_tests::cuda::report_without;
use gputrace_tests::{Finished, Table};

use crate::{OnGpu, waves};

fn launches(table: &Table) -> Vec<String> {
    table.tally("Kernel_Name Grid_Size_X")
}

#[test]
fn selected_regions_keep_what_was_issued_inside_them() {
    let gpu = OnGpu::alone();
    let expected = [
        "4 x node_kernel 32",
        "1 x spin_kernel 128",
        "1 x spin_kernel 64",
        "1 x thread_kernel 128",
        "1 x thread_kernel 64",
    ];
    for flags in ["", "--sys-trace"] {
        gpu.gputrace(&format!("{flags} --selected-regions -T -- @workloads regions"))
            .without_warnings();
        let kernels = gpu.table("kernel_trace.csv");
        assert_eq!(launches(&kernels), expected);
        let nodes = kernels.with("Kernel_Name", "node_kernel");
        assert_eq!(nodes.tally("Graph_Node_Id").len(), 2);
        assert!(nodes.total("Duration") < 1_000_000, "a later launch's end times: {nodes:?}");
        assert_eq!(kernels.with("Kernel_Name", "thread_kernel").tally("Stream_Id"), ["2 x 0"]);
        assert!(kernels.with("Kernel_Name", "spin_kernel").total("Duration") >= 40_000_000);
        assert_eq!(gpu.table("memory_copy_trace.csv").cells("Bytes"), ["2", "4"]);
        assert_eq!(gpu.table("marker_api_trace.csv").cells("Function"), ["2", "4"]);
        let calls = gpu.table("cuda_api_trace.csv");
        assert_eq!(calls.with("Function", "cudaGraphLaunch").rows.len(), 2);
        assert!(calls.with("Function", "cudaMalloc").rows.is_empty());
        assert_eq!(calls.with("Function", "cudaLaunchKernel").rows.len(), 4);

        report_without(&gpu, "collection");
        assert_eq!(
            launches(&gpu.table("all/kernel_trace.csv")),
            expected,
            "the rest was never recorded"
        );
    }
    gpu.gputrace("--selected-regions -- @vector-ops").said("no process called cudaProfilerStart");
}

/// Requires each kernel to have a launch call of its own, and each such call a kernel.
#[track_caller]
fn paired_kernels(gpu: &OnGpu) -> Table {
    let kernels = gpu.table("kernel_trace.csv");
    let calls = gpu.table("cuda_api_trace.csv").with("Function", "cudaLaunchKernel");
    let ids = |table: &Table| table.tally("Correlation_Id");
    assert_eq!(kernels.rows.len(), calls.rows.len());
    assert!(ids(&kernels) == ids(&calls) && ids(&calls).len() == calls.rows.len());
    kernels
}

#[test]
fn regions_are_exact_beside_threads_that_are_launching() {
    let gpu = OnGpu::shared();
    let finished = gpu.gputrace("--selected-regions -- @workloads busy_regions 500");
    let inside = finished.without_warnings().stdout.trim().parse().unwrap();
    let kernels = paired_kernels(&gpu);
    assert_eq!(["64", "96"].map(|size| kernels.with("Grid_Size_X", size).rows.len()), [inside, 0]);
}

#[test]
fn no_edge_of_a_period_upsets_the_later_ones() {
    let gpu = OnGpu::alone();
    gpu.gputrace("--kernel-trace --cuda-trace -P 0.11:0.04:0 -- @workloads ticks 7500")
        .without_warnings();
    let stretches = stretches(&paired_kernels(&gpu));
    assert!(stretches.len() >= 48 && stretches.iter().sum::<usize>() > 1500, "{stretches:?}");
}

/// The lengths of the unbroken runs of `ticks`.
fn stretches(kernels: &Table) -> Vec<usize> {
    let ticks = Vec::from_iter(kernels.rows.iter().map(|row| row.integer("Grid_Size_X") / 32));
    ticks.chunk_by(|a, b| a + 1 == *b).map(<[_]>::len).collect()
}

#[test]
fn periods_choose_what_is_counted() {
    let gpu = OnGpu::alone();
    gpu.gputrace("--kernel-trace --pmc SQ_WAVES -P 0.4:0.2:0 -- @workloads ticks 2000")
        .without_warnings();
    let kernels = gpu.table("kernel_trace.csv");
    let counted = waves(&gpu.table("counter_collection.csv")).len();
    let windows = stretches(&kernels).len();
    // A launch can begin on one side of an edge, and be chosen on the other.
    assert!(windows >= 3 && counted > 100, "{windows} windows, {counted} counted");
    assert!(counted + windows >= kernels.rows.len() && kernels.rows.len() < 1000);
}

#[test]
fn selected_regions_choose_what_is_counted() {
    let gpu = OnGpu::counting();
    gpu.gputrace("--pmc SQ_WAVES --selected-regions -- @workloads regions").without_warnings();
    let mut counted = waves(&gpu.table("counter_collection.csv"));
    counted.sort();
    assert_eq!(counted, [1, 1, 1, 1, 2, 2, 4, 4]);
}

#[test]
fn periods_keep_every_launch_in_their_windows_and_no_other() {
    check_periods("--kernel-trace --cuda-trace -P 0.4:0.1:0", 0);
    // CUDA starts inside a window, with only some functions traced.
    check_periods("-P 0:1:1 0.4:0.1:0", 1_000_000_000);
}

/// The windows are the last 100 ms of every 500, and all the time before `first_end`.
fn check_periods(flags: &str, first_end: u64) {
    let gpu = OnGpu::alone();
    gpu.gputrace(&format!("{flags} -- @workloads ticks 2500")).without_warnings();
    let origin = gpu.run_start();
    let in_windows = |calls: Table| {
        let rows = calls.with("Function", "cudaLaunchKernel").rows.into_iter();
        let (inside, outside): (Vec<_>, Vec<_>) = rows
            .map(|row| row.integer("Start_Timestamp") - origin)
            .partition(|&time| time < first_end || time % 500_000_000 >= 400_000_000);
        (inside.len(), outside.len())
    };
    let kernels = paired_kernels(&gpu);
    let (inside, outside) = in_windows(gpu.table("cuda_api_trace.csv"));
    assert_eq!((inside, outside), (kernels.rows.len(), 0));
    let stretches = stretches(&kernels);
    println!("launches in each window: {stretches:?}");
    assert!((3..=8).contains(&stretches.len()));

    report_without(&gpu, "collection");
    let (all_inside, margins) = in_windows(gpu.table("all/cuda_api_trace.csv"));
    assert!(all_inside == inside && margins < 800, "{all_inside} and {margins} were recorded");
}

#[test]
fn calls_are_chosen_at_the_source() {
    let gpu = OnGpu::shared();
    gpu.gputrace(
        "--sys-trace --api-include Capture|GraphLaunch --api-exclude End -- @workloads mixed",
    )
    .without_warnings();
    assert_eq!(
        gpu.table("cuda_api_trace.csv").tally("Function"),
        ["4 x cudaGraphLaunch", "1 x cudaStreamBeginCapture"]
    );
    assert!(
        gpu.table("kernel_trace.csv").rows.iter().all(|kernel| kernel.integer("Thread_Id") > 0)
    );
    report_without(&gpu, "scope");
    let recorded = gpu.table("all/cuda_api_trace.csv");
    assert!(
        ["cudaStreamEndCapture", "cudaGetLastError"]
            .iter()
            .all(|name| recorded.with("Function", name).rows.is_empty())
    );
}

#[test]
fn nccl_calls_have_a_file_of_their_own() {
    let gpu = OnGpu::shared();
    gpu.gputrace("--sys-trace --selected-regions -- python3 @collectives.py").without_warnings();
    let calls = gpu.table("rccl_api_trace.csv");
    println!("{:?}", calls.tally("Domain Function"));
    assert_eq!(
        ["ncclAllReduce", "ncclBroadcast"].map(|name| calls.with("Function", name).rows.len()),
        [3, 1]
    );
    assert_eq!(calls.with("Function", "ncclAllReduce").tally("Bytes"), ["3 x 4096"]);
    assert!(calls.only("Function", "ncclBroadcast").text("Payload_Fields").contains("\"Root\":0"));
    assert_eq!(gpu.table("marker_api_trace.csv").cells("Function"), ["exchange"]);
    report_without(&gpu, "collection");
    let all = gpu.table("all/rccl_api_trace.csv");
    assert!(all.rows.len() > 4 && all.with("Duration", "").rows.is_empty(), "{all:?}");
}

#[test]
fn live_lines_match_the_trace() {
    let gpu = OnGpu::shared();
    let Finished { stderr, .. } = gpu.gputrace("--sys-trace --live -T -- @workloads mixed");
    let lines =
        |kind| stderr.lines().filter(move |line| line.split_whitespace().nth(1) == Some(kind));
    for kind in
        ["DEVICE", "CONTEXT", "RUNTIME_API", "MEMCPY", "MEMSET", "KERNEL", "MARKER", "MEMORY"]
    {
        println!("{}", lines(kind).next().unwrap());
    }
    for (kind, file) in [
        ("KERNEL", "kernel"),
        ("MEMCPY", "memory_copy"),
        ("MEMSET", "memory_set"),
        ("RUNTIME_API", "cuda_api"),
        ("CONTEXT", "context"),
    ] {
        assert_eq!(
            lines(kind).count(),
            gpu.table(&format!("{file}_trace.csv")).rows.len(),
            "{kind}"
        );
    }
}

#[test]
fn a_timeout_gets_every_record_up_to_the_flush() {
    let gpu = OnGpu::alone();
    gpu.attempt("--timeout 3 -- @workloads ticks 8000").exited(124);
    assert_eq!(
        gpu.table("incomplete.csv").cells("Reason")[0],
        "the program was ended by --timeout"
    );
    let ticks = gpu
        .table("kernel_trace.csv")
        .rows
        .into_iter()
        .map(|kernel| kernel.integer("Grid_Size_X") / 32);
    let ticks: Vec<_> = ticks.collect();
    assert!(ticks.len() > 500 && ticks.iter().copied().eq(1..=ticks.len() as u64), "{ticks:?}");
}
