//! Findings, time per range and occupancy.

use gputrace_tests::analysis::{self, FINDINGS, findings};
use gputrace_tests::{cuda, peers};

use crate::OnGpu;

#[test]
fn each_workload_gets_its_finding_and_its_cured_twin_gets_none() {
    let gpu = OnGpu::alone();
    for (workload, flags, title) in FINDINGS {
        let [ill, cured] = [0, 1].map(|cured| {
            gpu.gputrace(&format!("{flags} --stats -- @workloads {workload} {cured}"))
        });
        assert_eq!(findings(&ill), [title], "{}", ill.stderr);
        assert!(findings(&cured).is_empty(), "{}", cured.stderr);
    }
}

#[test]
fn a_graphs_kernels_belong_to_the_ranges_of_its_capture() {
    let gpu = OnGpu::shared();
    gpu.gputrace("--stats -- @workloads graph_ranges").without_warnings();
    analysis::check_graph_ranges(&gpu);
}

#[test]
fn pytorchs_operators_and_graphs_get_their_kernels() {
    let gpu = OnGpu::shared();
    gpu.gputrace("--stats -- python3 @annotated.py").without_warnings();
    analysis::check_annotated(&gpu);
}

#[test]
fn occupancy_equals_the_runtimes_own() {
    let gpu = OnGpu::shared();
    let printed = gpu.gputrace("--stats --group-by shape -- @workloads occupancy").stdout;
    analysis::check_occupancy(&gpu, &printed);
}

#[test]
fn a_range_has_the_counters_of_its_kernels() {
    let gpu = OnGpu::counting();
    gpu.gputrace("--pmc inst_executed --marker-trace -- @workloads gated 0").without_warnings();
    gpu.gputrace("report . --save-baseline baseline.json");
    let baseline = gpu.json("baseline.json");
    let sum = |kind: &str| -> f64 {
        let items = baseline["items"].as_array().unwrap().iter().filter(|it| it["kind"] == kind);
        items.map(|item| item["values"]["inst_executed"].as_f64().unwrap()).sum()
    };
    assert!(sum("kernel") > 1e9 && sum("range") == sum("kernel"), "{baseline}");
}

#[test]
fn occupancy_with_a_carve_out_equals_ncus() {
    let gpu = OnGpu::counting();
    cuda::tracing::check_occupancy_with_a_carve_out(&gpu);
    let theirs =
        peers::ncu(&gpu, &["sm__maximum_warps_per_active_cycle_pct"], "@workloads carve_out");
    let lines = (1..)
        .zip(theirs.rows.iter().map(|row| row.number("Metric Value")))
        .map(|(blocks, percent)| format!("{blocks} {percent}\n"));
    analysis::assert_occupancy_as_printed(&gpu, &lines.collect::<String>());
}
