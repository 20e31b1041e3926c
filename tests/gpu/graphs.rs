//! Graphs with more in them than a chain of kernels.

use gputrace_tests::cuda::{CudaHost, counting, tracing};

use crate::{OnGpu, waves};

#[test]
fn conditional_work_is_tied_to_its_launch() {
    let gpu = OnGpu::shared();
    tracing::check_conditional_nodes(&gpu, 0);
    tracing::check_conditional_nodes(&gpu, 1);
}

#[test]
fn a_graphs_own_allocations_count_towards_the_peak() {
    tracing::check_graph_memory(&OnGpu::shared());
}

#[test]
fn a_launch_with_no_work_is_no_loss() {
    tracing::check_launches_without_work(&OnGpu::shared());
}

#[test]
fn launches_that_the_gpu_makes_get_a_warning() {
    let gpu = OnGpu::shared();
    tracing::check_graph_launched_by_the_gpu(&gpu);
    gpu.gputrace("-- @nested").said("loaded kernels that can launch others");
}

#[test]
fn kernels_are_counted_among_other_nodes() {
    let gpu = OnGpu::counting();
    counting::check_graph_with_other_nodes(&gpu, "SQ_WAVES", "mixed_nodes 1");
    counting::check_graph_with_other_nodes(&gpu, "SQ_WAVES l2_tex_hit_rate", "mixed_nodes 0");
    gpu.profile("--pmc SQ_WAVES --memory-copy-trace", "mixed_nodes 0")
        .succeeded()
        .said("may lack some copies");
}

#[test]
fn disabled_nodes_are_neither_traced_nor_counted() {
    counting::check_disabled_nodes(&OnGpu::counting());
}

#[test]
fn a_conditional_graph_says_why_it_is_not_counted() {
    counting::check_conditional_graph_gives_its_reason(&OnGpu::counting());
}

#[test]
fn a_filter_judges_the_kernel_that_replaced_another_in_a_node() {
    let gpu = OnGpu::counting();
    gpu.profile("--pmc SQ_WAVES", "replaced_node").succeeded();
    assert_eq!(waves(&gpu.table("counter_collection.csv")), [1, 2]);
    gpu.profile("--pmc SQ_WAVES --kernel-names replacement_kernel", "replaced_node")
        .said("none of its kernels was to be counted when it was built");
}
