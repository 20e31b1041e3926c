//! Each release of CUPTI in the bundle, on a driver for CUDA 13.

use gputrace_tests::cuda::{CudaHost, counting, main_commands, tracing};
use gputrace_tests::{Finished, assert_within};

use crate::on_gpu::cupti_folder;
use crate::{OnGpu, waves};

fn trace_with(release: &str) -> OnGpu {
    let gpu = OnGpu::shared().with_cupti(release);
    main_commands::check_tracing(&gpu);
    assert!(gpu.gputrace("report . -d json -f json").stderr.contains("results.json"));
    assert!(
        gpu.read("json/results.json")
            .replace(' ', "")
            .contains(&format!("\"version\":\"{release}\""))
    );
    tracing::check_mixed(&gpu);
    tracing::check_graph_memory(&gpu);
    tracing::check_launches_without_work(&gpu);
    gpu.profile_whole("--selected-regions", "regions").said("recorded 8 kernels");
    gpu.profile_whole("--runtime-trace", "launches 100000").said("recorded 100,000 kernels");
    gpu
}

#[test]
fn cupti_12_1_traces() {
    tracing::check_untraced_conditional_nodes(&trace_with("12.1"));
}

#[test]
fn cupti_12_4_traces() {
    let gpu = trace_with("12.4");
    tracing::check_untraced_conditional_nodes(&gpu);
    tracing::check_names_after_unloading(&gpu);
}

fn trace_everything_with(release: &str) {
    let gpu = trace_with(release);
    tracing::check_conditional_nodes(&gpu, 0);
    tracing::check_names_after_unloading(&gpu);
}

#[test]
fn cupti_12_6_traces() {
    trace_everything_with("12.6");
}

#[test]
fn cupti_12_8_traces() {
    trace_everything_with("12.8");
}

#[test]
fn cupti_13_0_traces() {
    trace_everything_with("13.0");
}

#[test]
fn cupti_13_2_traces() {
    trace_everything_with("13.2");
}

#[test]
fn cupti_13_5_traces() {
    trace_everything_with("13.5");
}

#[test]
fn every_release_traces_whole_graphs() {
    for release in ["12.1", "12.4", "12.6", "12.8", "13.0", "13.2", "13.5"] {
        // On a shared GPU, CUPTI 12.8 sometimes gives a graph's launch no times.
        let gpu = OnGpu::alone().with_cupti(release);
        gpu.profile_whole("--cuda-graph-trace graph", "mixed").said("11 kernels, 4 graph launches");
    }
}

#[test]
fn cupti_13_gives_the_bytes_of_a_streaming_kernel() {
    const KIBIBYTES: f64 = (1 << 20) as f64;
    for release in ["13.0", "13.2", "13.5"] {
        let gpu = OnGpu::alone().with_cupti(release);
        gpu.profile_whole("--pmc FETCH_SIZE WRITE_SIZE -T", "known");
        let kernels = gpu.table("counters_by_dispatch.csv");
        assert_within(
            2.0,
            kernels.only("Kernel_Name", "read_kernel").number("FETCH_SIZE"),
            KIBIBYTES,
            release,
        );
        // What is still in the L2 cache when the kernel ends has not been written yet.
        assert_within(
            6.0,
            kernels.only("Kernel_Name", "write_kernel").number("WRITE_SIZE"),
            KIBIBYTES,
            release,
        );
    }
}

fn count_with(release: &str) -> OnGpu {
    let gpu = OnGpu::counting().with_cupti(release);
    main_commands::check_counters(&gpu);
    gpu.profile("--pmc SQ_WAVES", "peers_then_context").succeeded();
    assert_eq!(waves(&gpu.table("counter_collection.csv")), [1, 2]);
    gpu
}

fn count_with_newer(release: &str) {
    let gpu = count_with(release);
    counting::check_graph_with_other_nodes(&gpu, "SQ_WAVES l2_tex_hit_rate", "mixed_nodes 1");
    counting::check_disabled_nodes_are_avoided(&gpu);
    counting::check_communication_runs_together(&gpu);
}

#[test]
fn cupti_13_0_counts() {
    count_with("13.0");
}

#[test]
fn cupti_13_2_counts() {
    count_with_newer("13.2");
}

#[test]
fn cupti_13_5_counts() {
    count_with_newer("13.5");
}

#[test]
fn cupti_12_is_refused_for_counters_and_one_that_works_is_named() {
    for release in ["12.1", "12.4", "12.6", "12.8"] {
        let finished =
            OnGpu::shared().with_cupti(release).profile("--pmc SQ_WAVES", "vector-ops").exited(2);
        assert_eq!(finished.said("This one gives them: --cupti").said("libcupti.so.13").stdout, "");
    }
}

#[test]
fn a_program_that_brings_cupti_12_is_counted_with_13() {
    let gpu = OnGpu::counting();
    let own = cupti_folder("12.8").join("libcupti.so.12");
    let mut command = gpu.command("@gputrace --pmc SQ_WAVES --strict -- @workloads launches 3");
    Finished::of(command.env("LD_PRELOAD", own)).succeeded().without_warnings();
    assert_eq!(waves(&gpu.table("counter_collection.csv")), [2, 3, 4]);
}
