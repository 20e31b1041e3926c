//! Captures from a real GPU open whole, and hold what their programs did.

use gputrace_tests::{Finished, Sandbox, stored_capture_folders};

#[test]
fn every_stored_capture_opens_whole() {
    let recorded = [
        (
            "collectives",
            "2 kernels, 130 copies, 194 memsets, 5,904 API calls, 8 collective calls, 1 marker, 1,599 allocation events, 1 context event",
        ),
        ("fault", "14 kernels, 15 API calls, 1 marker"),
        ("graphs", "11 kernels, 4 graph launches, 6 copies, 1 memset, 34 API calls, 1 marker"),
        ("hang", "15 kernels, 16 API calls, 2 markers"),
        ("launches", "5,000 kernels, 5,001 API calls"),
        ("regions", "8 kernels, 2 copies, 13 API calls, 2 markers"),
        ("counters", "4 kernels, counters for 4 dispatches"),
        ("graph-counters", "15 kernels, counters for 14 dispatches"),
        ("ipc", "16 kernels, counters for 16 dispatches"),
        (
            "mixed",
            "23 kernels, 10 copies, 5 memsets, 177 API calls, 1 marker, 6 allocation events, 1 context event",
        ),
        ("overlap", "12 kernels, 134 API calls, 1 marker, 1 context event"),
        (
            "pytorch",
            "157 kernels, 21 copies, 5 memsets, 4,323 API calls, 20 markers, 662 allocation events, 1 context event",
        ),
        (
            "scratch",
            "5 kernels, 1 memset, 150 API calls, 1 allocation event, 2 scratch events, 1 context event",
        ),
        ("steps", "12 kernels, 147 API calls, 9 markers, 1 context event"),
        ("annotated", "133 kernels, 69 API calls, 62 markers"),
        ("graph-ranges", "530 kernels, 74 API calls, 8 markers"),
        ("transformers", "4,720 kernels, 562 copies, 4 memsets, 5,425 API calls, 289 markers"),
        ("triton", "10 kernels, 1 copy, 14 API calls"),
        ("occupancy", "64 kernels, 1 memset, 67 API calls"),
        ("roofline", "5 kernels, counters for 5 dispatches"),
        ("training", "2,912 kernels, 306 copies, 100 memsets, 3,638 API calls, 400 markers"),
        ("llama", "3,369 kernels, 60 copies, 52 memsets, 3,612 API calls"),
        (
            "sealed-training",
            "14,512 kernels, 1,506 copies, 500 memsets, 18,038 API calls, 2,000 markers",
        ),
    ];
    let stored = stored_capture_folders().flat_map(|folder| folder.read_dir().unwrap());
    // The captures in subfolders are left out here, since the tests that they were made for open them.
    let stored =
        stored.filter(|entry| entry.as_ref().unwrap().path().join("manifest.json").exists());
    assert_eq!(stored.count(), recorded.len());
    for (name, counts) in recorded {
        Sandbox::with_capture(name).gputrace("report .").said(&format!("recorded {counts}\n"));
    }
}

#[test]
fn work_carries_the_thread_and_id_of_its_call() {
    let sandbox = Sandbox::with_capture("mixed");
    sandbox.gputrace("report . -T").without_warnings();
    let [calls, kernels, copies] = ["cuda_api", "kernel", "memory_copy"]
        .map(|name| sandbox.table(&format!("{name}_trace.csv")));
    assert_eq!(
        kernels.tally("Kernel_Name"),
        [
            "3 x divide_kernel",
            "2 x divide_kernel_v2",
            "12 x node_kernel",
            "1 x reverse",
            "5 x thread_kernel"
        ]
    );
    assert_eq!(copies.total("Bytes"), 2_118_144);
    for work in kernels.rows.iter().chain(&copies.rows) {
        let call = calls.only("Correlation_Id", work.text("Correlation_Id"));
        assert_eq!(call.text("Thread_Id"), work.text("Thread_Id"));
        assert!(call.integer("Start_Timestamp") < work.integer("Start_Timestamp"));
    }
}

#[test]
fn a_region_keeps_work_that_ran_after_it_closed() {
    let sandbox = Sandbox::with_capture("regions");
    sandbox.gputrace("report . -T").without_warnings();
    let kernels = sandbox.table("kernel_trace.csv");
    let last_call =
        sandbox.table("cuda_api_trace.csv").rows.last().unwrap().integer("End_Timestamp");
    let spins = kernels.with("Kernel_Name", "spin_kernel");
    assert_eq!(spins.cells("Grid_Size_X"), ["64", "128"]);
    assert!(spins.rows.iter().all(|spin| spin.integer("Start_Timestamp") > last_call));
}

#[test]
fn allocations_that_no_call_made_have_no_duration_and_the_last_ids() {
    let sandbox = Sandbox::with_capture("pytorch");
    sandbox.gputrace("report . --stats");
    let untimed = sandbox.table("memory_allocation_trace.csv").with("Thread_Id", "");
    assert_eq!(untimed.tally("Duration"), ["650 x "]);
    assert_eq!(sandbox.table("memory_allocation_stats.csv").cells("Calls"), ["12"]);
    assert_eq!(
        sandbox.table("cuda_driver_api_trace.csv").with("Correlation_Id", "1").rows.len(),
        1
    );
}

#[test]
fn passes_join_into_one_table() {
    let sandbox = Sandbox::with_capture("counters");
    sandbox.gputrace("report . -T --stats").without_warnings();
    let table = sandbox.table("counters_by_dispatch.csv");
    assert_eq!(
        table.tally("Kernel_Name Grid_Size SQ_WAVES"),
        ["4 x divide_kernel 1048576 32768.000000"]
    );
    let second = sandbox.table("pmc_2/counter_collection.csv").with("Counter_Name", "FETCH_SIZE");
    assert_eq!(table.cells("FETCH_SIZE"), second.cells("Counter_Value"));
}

#[test]
fn a_report_numbers_dispatches_as_the_run_did() {
    let sandbox = Sandbox::with_capture("counters");
    sandbox.gputrace("report . --dispatch-range 2,14");
    assert_eq!(sandbox.table("counters_by_dispatch.csv").cells("Dispatch_Id"), ["14"]);
}

#[test]
fn a_derived_counter_is_explained() {
    insta::assert_snapshot!(
        Sandbox::with_capture("ipc")
            .gputrace("report . -T --explain --kernel-names divide_kernel")
            .stdout
    );
}

#[test]
fn with_no_gpu_the_demo_says_what_is_live_and_what_is_recorded() {
    let sandbox = Sandbox::default();
    Finished::of(sandbox.command("@gputrace demo").env("CUDA_VISIBLE_DEVICES", ""))
        .succeeded()
        .said("there is no GPU to profile")
        .said("recorded earlier on an NVIDIA H200")
        .printed("A step takes 30.1 ms")
        .printed("The host is busy at advice.py:69")
        .printed("SOURCE LINE");
    assert_eq!(sandbox.table("gputrace-demo/markers/marker_api_trace.csv").rows.len(), 4);
    assert_eq!(sandbox.table("gputrace-demo/recorded/kernel_trace.csv").rows.len(), 16);
}
