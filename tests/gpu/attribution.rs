//! Each value lands on its own kernel, or on none.

use crate::{OnGpu, waves};

fn waves_of(arguments: &str) -> Vec<u64> {
    let gpu = OnGpu::counting();
    gpu.gputrace(&format!("--pmc SQ_WAVES {arguments}")).without_warnings();
    waves(&gpu.table("counter_collection.csv"))
}

#[test]
fn across_threads_streams_batches_and_failed_launches() {
    assert_eq!(waves_of("-- @workloads threads").len(), 600);
}

#[test]
fn with_a_filter() {
    assert_eq!(waves_of("--kernel-names rare_kernel -- @workloads launches 1000").len(), 10);
}

#[test]
fn across_device_resets() {
    assert_eq!(waves_of("-- @workloads reset"), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn across_contexts() {
    assert_eq!(waves_of("-- @workloads contexts"), [1, 2, 3, 4]);
}

#[test]
fn in_graphs_and_around_captures() {
    // With `L2CacheHit`, the counters take several passes.
    for mode in ["", "--replay-mode kernel", "L2CacheHit"] {
        let gpu = OnGpu::counting();
        let finished = gpu.gputrace(&format!("--pmc SQ_WAVES {mode} -- @workloads graph"));
        let mut waves = waves(&gpu.table("counter_collection.csv"));
        waves.sort();
        assert_eq!(
            waves,
            [1, 2, 4, 5, 11, 11, 12, 12, 13, 13, 14, 14, 15, 15],
            "{mode}: {}",
            finished.stderr
        );
        finished.said("1 launch made while a stream was being captured");
        assert_eq!(
            gpu.table("counters_by_dispatch.csv").only("Grid_Size", "96").text("SQ_WAVES"),
            ""
        );
    }
}

#[test]
fn in_graphs_that_are_launched_later_or_updated() {
    let expected = [&[1, 2, 3][..], &[7; 50], &[1, 2, 3, 4, 5, 6]].concat();
    assert_eq!(waves_of("-- @workloads regraph"), expected);
    assert_eq!(waves_of("--kernel-names common_kernel -- @workloads regraph"), [7; 50]);
}

#[test]
fn filters_choose_the_same_kernels_for_counters_and_traces() {
    for (filter, expected) in [
        (
            "--kernel-include-regex kernel --kernel-exclude-regex ^rare --kernel-iteration-range 2-3,6",
            &[12, 21, 32][..],
        ),
        ("--marker-include ^forward$ --launch-count 3 --device 0", &[12, 13, 22]),
        (
            "--marker-include backward --kernel-names ncclDevKernel_AllReduce_Sum_f32_RING_LL",
            &[14, 24, 34],
        ),
    ] {
        let gpu = OnGpu::counting();
        gpu.gputrace(&format!(
            "--pmc SQ_WAVES:device=0 --kernel-trace {filter} -- @workloads steps"
        ))
        .without_warnings()
        .said("this trace is serialised");
        assert_eq!(waves(&gpu.table("counter_collection.csv")), expected, "{filter}");
        let trace = gpu.table("kernel_trace.csv");
        assert_eq!(
            trace.cells("Grid_Size_X Serialised"),
            expected.iter().map(|waves| format!("{} 1", waves * 32)).collect::<Vec<_>>()
        );
    }
}

#[test]
fn communication_kernels_are_skipped() {
    let gpu = OnGpu::counting();
    gpu.gputrace("--pmc SQ_WAVES -- @workloads steps")
        .said("3 launches with a communication kernel");
    assert_eq!(waves(&gpu.table("counter_collection.csv")), [11, 12, 13, 21, 22, 23, 31, 32, 33]);
}

#[test]
fn groups_rotate() {
    let gpu = OnGpu::counting();
    gpu.write(
        "groups.yaml",
        "jobs: [{pmc_groups: [[SQ_WAVES, GRBM_COUNT], [FETCH_SIZE]], pmc_group_interval: 2}]",
    );
    gpu.gputrace("-i groups.yaml -- @workloads launches 6").without_warnings();
    let counters = gpu.table("counter_collection.csv");
    assert_eq!(waves(&counters), [2, 3, 6, 7]);
    assert_eq!(counters.with("Counter_Name", "FETCH_SIZE").cells("Dispatch_Id"), ["3", "4"]);
}

#[test]
fn of_two_processes_on_one_gpu_the_measured_one_is_named() {
    let gpu = OnGpu::counting();
    let workloads = gputrace_tests::program("workloads");
    let mut command = gpu.command("@gputrace --pmc SQ_WAVES -- sh -c");
    command.arg(format!("{workloads} launches 2500 & {workloads} launches 2500 && wait $!"));
    let finished =
        gputrace_tests::Finished::of(&mut command).exited(125).said("held by another process");
    let counters = gpu.table("counter_collection.csv");
    assert_eq!(waves(&counters).len(), 2500);
    finished.said(&format!("measured only in process {}", counters.rows[0].text("Process_Id")));
}
