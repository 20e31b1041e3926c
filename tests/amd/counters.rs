//! Each value is right, and lands on its own kernel.

use gputrace_tests::{Sandbox, assert_within};

use crate::{BLOCK, OUR_KERNELS, blocks};

/// Requires each SQ_WAVES value to be that of its own kernel, and returns the kernels' workgroups.
#[track_caller]
fn counted_blocks(sandbox: &Sandbox) -> Vec<u64> {
    let agents = sandbox.table("agent_info.csv");
    let mut waves = sandbox.table("counter_collection.csv").with("Counter_Name", "SQ_WAVES");
    waves.rows.retain(|row| !row.text("Counter_Value").is_empty());
    for row in &waves.rows {
        let gpu = agents.only("Node_Id", row.text("Agent_Id").trim_start_matches("Agent "));
        let expected = row.number("Grid_Size") / gpu.number("Wave_Front_Size");
        assert_eq!(row.number("Counter_Value"), expected, "{row:?}");
    }
    blocks(&waves, "Grid_Size")
}

fn count_waves(flags: &str, workload: &str) -> Vec<u64> {
    let sandbox = Sandbox::default();
    sandbox
        .gputrace(&format!("--pmc SQ_WAVES {flags} -- @workloads-hip {workload}"))
        .without_warnings();
    counted_blocks(&sandbox)
}

#[test]
fn across_threads_and_streams() {
    let mut counted = count_waves(OUR_KERNELS, "threads");
    counted.sort();
    assert_eq!(counted, Vec::from_iter(1..=600));
}

#[test]
fn in_graphs() {
    assert_eq!(count_waves(OUR_KERNELS, "graph"), [1, 11, 12, 13, 11, 12, 13, 2]);
}

#[test]
fn in_selected_regions() {
    assert_eq!(count_waves(&format!("--selected-regions {OUR_KERNELS}"), "regions"), [2, 2, 4, 4]);
}

#[test]
fn filters_choose_the_same_kernels_for_counters_and_traces() {
    for (filter, expected) in [
        ("--kernel-names rare_kernel", [13, 23, 33]),
        ("--kernel-include-regex ^common --kernel-iteration-range 2-3,6", [12, 21, 32]),
        ("--marker-include ^forward$ --launch-count 3", [12, 13, 22]),
    ] {
        assert_eq!(count_waves(filter, "steps"), expected, "{filter}");
        let sandbox = Sandbox::default();
        sandbox.gputrace(&format!("--kernel-trace {filter} -- @workloads-hip steps"));
        assert_eq!(
            sandbox.table("kernel_trace.csv").cells("Grid_Size_X"),
            expected.map(|blocks| (blocks * BLOCK).to_string())
        );
    }
}

#[test]
fn communication_kernels_are_skipped() {
    let sandbox = Sandbox::default();
    sandbox
        .gputrace("--pmc SQ_WAVES --kernel-exclude-regex rocclr -- @workloads-hip steps")
        .said("3 launches with a communication kernel");
    assert_eq!(counted_blocks(&sandbox), [11, 12, 13, 21, 22, 23, 31, 32, 33]);
}

#[test]
fn groups_rotate() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "groups.yaml",
        "jobs: [{pmc_groups: [[SQ_WAVES], [GRBM_COUNT]], pmc_group_interval: 2}]",
    );
    sandbox.gputrace(&format!("-i groups.yaml {OUR_KERNELS} -- @workloads-hip launches 6"));
    assert_eq!(counted_blocks(&sandbox), [2, 3, 6, 7]);
}

#[test]
fn portable_and_derived_names_follow_from_amds_own() {
    let sandbox = Sandbox::default();
    sandbox.write("mine.yaml", "counters: [{name: twice, expression: 2 * SQ_WAVES}]");
    sandbox.gputrace(
        "-E mine.yaml --pmc SQ_WAVES SQ_WAVES.max warps_launched twice --kernel-names divide_kernel -- @vector_ops-hip",
    );
    let rows = sandbox.table("counters_by_dispatch.csv").rows;
    assert_eq!(rows.len(), 4);
    for row in rows {
        let waves = row.number("SQ_WAVES");
        assert_eq!([row.number("warps_launched"), row.number("twice")], [waves, 2.0 * waves]);
        assert!((1.0..=waves).contains(&row.number("SQ_WAVES.max")), "{row:?}");
    }
}

/// Only Instinct GPUs from gfx90a on count floating-point operations.
#[test]
fn nvprofs_names_match_closed_forms() {
    const GIBIBYTE: f64 = (1u64 << 30) as f64;
    for (counter, kernel, expected) in [
        ("dram_read_bytes", "read_kernel", GIBIBYTE),
        ("dram_write_bytes", "write_kernel", GIBIBYTE),
        ("flop_count_sp", "fma_kernel", 2.0 * 4096.0 * 65536.0),
    ] {
        let sandbox = Sandbox::default();
        sandbox
            .gputrace(&format!("--pmc {counter} --kernel-names {kernel} -- @workloads-hip known"));
        let measured = sandbox.table("counter_collection.csv").only("Counter_Name", counter);
        assert_within(5.0, measured.number("Counter_Value"), expected, counter);
    }
}
