//! Only what was asked for is switched on, and a pause drops what was issued during it.

use gputrace_tests::cuda::double::Double;
use gputrace_tests::cuda::{CudaHost, report_without, waves};

#[test]
fn each_flag_records_its_own_domain() {
    for (flag, file) in [
        ("--kernel-trace", "kernel_trace.csv"),
        ("--memory-allocation-trace", "memory_allocation_trace.csv"),
        ("--cuda-trace", "cuda_api_trace.csv"),
    ] {
        let double = Double::usual();
        double.profile_whole(flag, "mixed");
        let mut traces = double.list(".");
        traces.retain(|name| name.ends_with("_trace.csv") && name != "memory_pool_trace.csv");
        assert_eq!(traces, [file], "{flag}");
    }
}

#[test]
fn calls_are_chosen_at_the_source_with_or_without_cuptis_help() {
    for release in ["12.1", "13.0", "13.5"] {
        let double = Double::of_release(release);
        double.profile_whole(
            "--sys-trace --api-include Capture|GraphLaunch --api-exclude End",
            "mixed",
        );
        let shown = double.table("cuda_api_trace.csv").tally("Function");
        assert_eq!(shown, ["4 x cudaGraphLaunch", "1 x cudaStreamBeginCapture"], "{release}");
        report_without(&double, "scope");
        let recorded = double.table("all/cuda_api_trace.csv");
        let counts = ["cudaMalloc", "cudaStreamEndCapture"]
            .map(|name| recorded.with("Function", name).rows.len());
        assert_eq!(counts, [1, 0], "{release}");
    }
}

#[test]
fn selected_regions_keep_what_was_issued_inside_them() {
    for faults in ["", "late"] {
        let double = Double::usual().with_faults(faults);
        double.profile_whole("--selected-regions -T", "regions");
        report_without(&double, "collection");
        assert_eq!(
            double.table("all/kernel_trace.csv").tally("Kernel_Name Grid_Size_X"),
            [
                "4 x node_kernel 32",
                "1 x spin_kernel 128",
                "1 x spin_kernel 64",
                "1 x thread_kernel 128",
                "1 x thread_kernel 64"
            ]
        );
        assert_eq!(double.table("all/memory_copy_trace.csv").cells("Bytes"), ["2", "4"]);
    }
}

#[test]
fn selected_regions_choose_what_is_counted() {
    let double = Double::usual();
    double.profile_whole("--pmc SQ_WAVES --selected-regions", "regions");
    let mut counted = waves(&double.table("counter_collection.csv"));
    counted.sort();
    assert_eq!(counted, [1, 1, 1, 1, 2, 2, 4, 4]);
}

#[test]
fn a_period_that_never_comes_records_nothing_and_loses_nothing() {
    let double = Double::usual().with_faults("silent-drop=3");
    double.profile_whole("--kernel-trace -P 600:1:1", "ticks 400").said("recorded nothing");
    report_without(&double, "collection");
    assert!(!double.path("all/kernel_trace.csv").exists());
    double.profile("--kernel-trace -P 0:600:1", "ticks 400").said("recorded 399 kernels");
}
