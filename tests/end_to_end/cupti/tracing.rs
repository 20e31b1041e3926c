//! Records are translated, and corrected where CUPTI's own mislead.

use gputrace_tests::cuda::double::Double;
use gputrace_tests::cuda::{CudaHost, tracing};
use gputrace_tests::{analysis, oracles, program};

use crate::formats::compare_formats;

#[test]
fn every_kind_of_work_is_translated_even_when_it_comes_late() {
    tracing::check_mixed(&Double::usual());
    tracing::check_mixed(&Double::usual().with_faults("late"));
}

#[test]
fn every_format_has_the_same_records() {
    let double = Double::usual();
    double.profile_whole("--sys-trace -f csv json pftrace rocpd", "mixed");
    assert!(compare_formats(&double) > 80);
}

#[test]
fn kernels_keep_their_names_after_a_module_is_unloaded() {
    tracing::check_names_after_unloading(&Double::usual());
    tracing::check_names_after_unloading(&Double::usual().with_faults("late"));
}

#[test]
fn conditional_work_is_tied_to_its_launch() {
    tracing::check_conditional_nodes(&Double::usual(), 0);
    tracing::check_conditional_nodes(&Double::usual(), 1);
    tracing::check_conditional_nodes(&Double::usual().with_faults("late"), 0);
    tracing::check_conditional_nodes(&Double::of_release("13.5"), 0);
    tracing::check_untraced_conditional_nodes(&Double::of_release("12.4"));
}

#[test]
fn a_graphs_own_allocations_count_towards_the_peak() {
    let double = Double::usual();
    tracing::check_graph_memory(&double);
    double.gputrace("report . -f pftrace");
    let query = "select max(value) from counter join counter_track on track_id = counter_track.id \
                 where name like 'ALLOCATE BYTES%'";
    let [peak] = oracles::perfetto(&double, "results.pftrace", [query]);
    assert_eq!(peak[0][0].as_f64(), Some(f64::from(168 << 20)));
}

#[test]
fn a_graphs_kernels_belong_to_the_ranges_of_its_capture() {
    let double = Double::usual();
    double.profile_whole("--stats", "graph_ranges");
    analysis::check_graph_ranges(&double);
}

#[test]
fn a_whole_graph_is_one_record_even_if_it_starts_on_the_host() {
    for faults in ["", "graph-starts-on-host"] {
        let double = Double::usual().with_faults(faults);
        let finished = double.play("mixed.whole-graphs", "--strict --cuda-graph-trace graph");
        finished.succeeded().without_warnings().said("11 kernels, 4 graph launches");
        assert_eq!(
            double.table("graph_launch_trace.csv").tally("Agent_Id Context_Id"),
            ["4 x Agent 1 1"]
        );
    }
}

#[test]
fn a_launch_with_no_work_is_no_loss() {
    tracing::check_launches_without_work(&Double::usual());
}

#[test]
fn launches_that_the_gpu_makes_get_a_warning() {
    tracing::check_graph_launched_by_the_gpu(&Double::usual());
    let nested = Double::usual().with_faults(&format!("module={}", program("nested.cubin")));
    nested
        .profile("--strict", "vector-ops")
        .succeeded()
        .said("loaded kernels that can launch others");
}

#[test]
fn a_batch_of_copies_says_how_many() {
    tracing::check_batched_copies(&Double::usual());
}

#[test]
fn pools_have_the_sizes_that_the_driver_gives() {
    tracing::check_pool_sizes(&Double::usual());
}

#[test]
fn occupancy_follows_a_carve_out() {
    tracing::check_occupancy_with_a_carve_out(&Double::usual());
}

#[test]
fn local_memory_and_its_growth_are_asked_of_the_driver() {
    let double = Double::usual();
    let printed = double.profile_whole("--scratch-memory-trace --kernel-trace", "scratch").stdout;
    let local_bytes = Vec::from_iter(printed.lines().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(double.table("kernel_trace.csv").cells("Scratch_Size"), local_bytes);
    assert_eq!(double.table("scratch_memory_trace.csv").cells("Scratch_Size"), ["4096", "8192"]);
}
