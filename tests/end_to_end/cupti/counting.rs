//! Counter values land on their own kernels, across batches, graphs and kernels that wait.

use gputrace_tests::cuda::double::Double;
use gputrace_tests::cuda::{CudaHost, counting, waves};

/// The blocks of launch `number` of the workload `launches`, from 1.
fn blocks_of(number: u64) -> u64 {
    1 + number % 7
}

#[test]
fn values_are_matched_across_batches() {
    let double = Double::usual();
    double.profile_whole("--pmc SQ_WAVES", "launches 600");
    assert_eq!(
        waves(&double.table("counter_collection.csv")),
        Vec::from_iter((1..=600).map(blocks_of))
    );
}

#[test]
fn a_filter_keeps_values_on_their_kernels() {
    let double = Double::usual();
    double.profile_whole("--pmc SQ_WAVES --kernel-names rare_kernel", "launches 600");
    assert_eq!(
        waves(&double.table("counter_collection.csv")),
        [100, 200, 300, 400, 500, 600].map(blocks_of)
    );
}

#[test]
fn a_batch_that_does_not_match_is_lost_and_the_next_is_right() {
    let double = Double::usual().with_faults("extra-range");
    double
        .profile("--pmc SQ_WAVES", "launches 600")
        .exited(125)
        .said("no counters for 256 launches");
    assert_eq!(
        waves(&double.table("counter_collection.csv")),
        Vec::from_iter((257..=600).map(blocks_of))
    );
}

#[test]
fn kernels_are_counted_among_other_nodes() {
    for double in [Double::usual(), Double::usual().with_faults("late"), Double::of_release("13.5")]
    {
        counting::check_graph_with_other_nodes(&double, "SQ_WAVES", "mixed_nodes 1");
    }
    counting::check_graph_with_other_nodes(
        &Double::usual(),
        "SQ_WAVES l2_tex_hit_rate",
        "mixed_nodes 0 passes",
    );
    let finished = Double::usual().profile("--pmc SQ_WAVES --memory-copy-trace", "mixed_nodes 1");
    finished.succeeded().said("may lack some copies");
}

#[test]
fn disabled_nodes_are_neither_traced_nor_counted() {
    counting::check_disabled_nodes(&Double::usual());
    counting::check_disabled_nodes_are_avoided(&Double::of_release("13.5"));
}

#[test]
fn a_conditional_graph_says_why_it_is_not_counted() {
    counting::check_conditional_graph_gives_its_reason(&Double::usual());
}

#[test]
fn a_reloaded_kernel_is_chosen_by_its_true_name() {
    let double = Double::usual();
    double.profile_whole("--pmc SQ_WAVES --kernel-names kernel_11", "reloads 0");
    assert_eq!(
        double.table("counter_collection.csv").cells("Kernel_Name Counter_Value"),
        ["kernel_11 11.000000"]
    );
}

#[test]
fn communication_kernels_run_together() {
    counting::check_communication_runs_together(&Double::usual());
}

#[test]
fn a_launch_between_them_runs_with_them() {
    counting::check_launch_between_communication_kernels(&Double::usual());
}

#[test]
fn kernels_that_the_user_names_as_concurrent_are_no_loss() {
    let double = Double::usual();
    double.profile_whole("--pmc SQ_WAVES --concurrent-kernels ^nccl", "peers 0");
    assert_eq!(waves(&double.table("counter_collection.csv")), [1, 2, 3]);
}

#[test]
fn a_blocked_launch_is_named() {
    counting::check_blocked_launch_is_named(&Double::usual());
}

#[test]
fn slow_kernels_do_not_get_a_warning_each() {
    let double = Double::usual().with_faults("slow-launches=900");
    let finished = double.profile("--pmc SQ_WAVES --launch-count 4", "reloads 0").succeeded();
    let warnings = finished.stderr.matches("has been blocked").count();
    assert!((1..4).contains(&warnings), "{}", finished.stderr);
}

#[test]
fn a_long_wait_for_uncounted_kernels_is_reported() {
    let double = Double::usual().with_faults("slow-waits=5500");
    let finished = double.profile("--pmc SQ_WAVES --kernel-names no_kernel", "disabled_nodes");
    finished.said("the program has waited 5.0 s for the GPU since it launched sized_kernel");
}
