//! What the analysis must say of the workloads. The same checks serve a real GPU and its captures.

use serde_json::Value;

use crate::{Finished, Sandbox};

/// Each workload of `kernels/cuda/findings.cu`, with the flags that it needs and its finding.
pub const FINDINGS: [(&str, &str, &str); 9] = [
    ("tiny_launches", "", "Many tiny launches"),
    ("sync_loop", "--kernel-trace", "Synchronisation in a loop"),
    ("pageable_copies", "", "Pageable copies"),
    ("small_copies", "", "Many small copies"),
    ("allocation_loop", "", "Allocation in a loop"),
    ("small_grid", "", "A grid too small for the GPU"),
    ("spills", "", "Register spills"),
    ("memory_bound", "--set basic", "Memory-bound"),
    ("compute_bound", "--set roofline", "Compute-bound"),
];

/// The titles of the findings that a command printed, in order.
pub fn findings(finished: &Finished) -> Vec<&str> {
    let lines = finished.stdout.lines().chain(finished.stderr.lines());
    let headings = lines
        .filter(|line| line.contains("curing it saves"))
        .filter_map(|line| line.split_once(". "));
    headings
        .filter_map(|(_number, heading)| heading.split(" (").next()?.split(" at ").next())
        .collect()
}

/// Profiles a command in default mode, into `folder`. Returns its `summary.json`, and the number that the program printed.
/// If GPUTRACE_KEEP_CAPTURES names a folder, the capture is copied there too.
pub fn summary(sandbox: &Sandbox, folder: &str, command: &str) -> (Value, f64) {
    let finished = sandbox
        .gputrace(&format!("-d {folder} -f none --format json -- {command}"))
        .without_warnings();
    if let Some(kept) = std::env::var_os("GPUTRACE_KEEP_CAPTURES") {
        Finished::of(sandbox.command("cp -R").arg(folder).arg(kept)).succeeded();
    }
    let summary = sandbox.json(&format!("{folder}/summary.json"));
    (summary, finished.stdout.trim().parse().unwrap())
}

/// Checks the ranges' statistics after a run of `workloads graph_ranges`.
pub fn check_graph_ranges(sandbox: &Sandbox) {
    let mut ranges = sandbox.table("range_stats.csv").cells("Path Calls Kernels ExclusiveKernels");
    ranges.sort();
    assert_eq!(
        ranges,
        [
            "a 1 150 150",
            "b 1 350 350",
            "c 1 0 0",
            "d 1 0 0",
            "instantiate 1 0 0",
            "replay 2 20 0",
            "replay > a 0 6 6",
            "replay > b 0 14 14",
            "updated 1 10 0",
            "updated > b 0 6 6",
            "updated > c 0 4 4"
        ]
    );
}

/// Checks the ranges' statistics after a run of `annotated.py`.
pub fn check_annotated(sandbox: &Sandbox) {
    let ranges = sandbox.table("range_stats.csv");
    for (path, counts) in [("aten::relu", "10 10"), ("decode > a", "0 40"), ("decode > b", "0 60")]
    {
        assert_eq!(ranges.only("Path", path).cells("Calls Kernels"), counts, "{path}");
    }
    assert_eq!(ranges.only("Path", "aten::matmul > aten::mm").text("Calls"), "10");
}

/// Checks a run of `workloads occupancy` with `--group-by shape` against what the workload `printed`.
pub fn check_occupancy(sandbox: &Sandbox, printed: &str) {
    let kernels = sandbox.table("kernel_stats.csv");
    assert_eq!(printed.lines().count(), 64);
    assert_occupancy_as_printed(sandbox, printed);
    let limits = kernels.tally("OccupancyLimit");
    assert_eq!(limits.len(), 4, "none, and each of the three: {limits:?}");
}

/// Each line that was `printed` has the blocks of a launch, and its occupancy according to the runtime.
pub fn assert_occupancy_as_printed(sandbox: &Sandbox, printed: &str) {
    let kernels = sandbox.table("kernel_stats.csv");
    assert_eq!(kernels.rows.len(), printed.lines().count());
    for (blocks, expected) in printed.lines().filter_map(|line| line.split_once(' ')) {
        let row = kernels
            .rows
            .iter()
            .find(|row| row.text("Name").contains(&format!("[{blocks} blocks")))
            .unwrap();
        let error = row.number("TheoreticalOccupancy") - expected.parse::<f64>().unwrap();
        assert!(error.abs() < 0.01, "{row:?} is not {expected}");
    }
}

/// Checks that a report tells a kernel's variants apart, after a run of `frameworks.py triton`.
pub fn check_variants(sandbox: &Sandbox) {
    let rows = |group_by| {
        sandbox.gputrace(&format!(
            "report . -d {group_by} --stats --kernel-names scale --group-by {group_by}"
        ));
        let mut rows = sandbox.table(&format!("{group_by}/kernel_stats.csv")).cells("Name Calls");
        rows.sort();
        rows
    };
    assert_eq!(rows("name"), ["scale 9"]);
    assert_eq!(
        rows("variant"),
        ["scale [variant 1] 2", "scale [variant 2] 3", "scale [variant 3] 4"]
    );
}
