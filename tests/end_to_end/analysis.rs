//! Percentiles, busy time, ranges, occupancy and findings, on captures from a real GPU.

use std::collections::BTreeSet;

use gputrace_tests::analysis::{self, FINDINGS, findings};
use gputrace_tests::{Row, Sandbox};

fn reported(capture: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::with_capture(capture);
    sandbox.gputrace(&format!("report . --stats {flags}"));
    sandbox
}

fn span(row: &Row) -> (u64, u64) {
    (row.integer("Start_Timestamp"), row.integer("End_Timestamp"))
}

fn work(sandbox: &Sandbox) -> Vec<Row> {
    let files = ["kernel_trace.csv", "memory_copy_trace.csv", "memory_set_trace.csv"];
    files
        .iter()
        .filter(|file| sandbox.path(file).exists())
        .flat_map(|file| sandbox.table(file).rows)
        .collect()
}

/// The GPU's busy and idle time, found by counting how much work is under way after each start and end.
fn busy_and_idle(work: &[Row]) -> [u64; 2] {
    let mut edges: Vec<_> =
        work.iter().map(span).flat_map(|(start, end)| [(start, 1), (end, -1)]).collect();
    edges.sort();
    let mut running = 0;
    let mut times = [0, 0];
    for [(time, change), (next, _)] in edges.array_windows() {
        running += change;
        times[usize::from(running == 0)] += next - time;
    }
    times
}

#[test]
fn each_workload_gets_its_finding_and_its_cured_twin_gets_none() {
    for (workload, _, title) in FINDINGS {
        let [ill, cured] = ["", "-cured"].map(|twin| {
            Sandbox::with_capture(&format!("findings/{workload}{twin}"))
                .gputrace("report . --stats")
        });
        assert_eq!(findings(&ill), [title], "{}", ill.stdout);
        assert!(findings(&cured).is_empty(), "{}", cured.stdout);
    }
    assert!(findings(&Sandbox::with_capture("gated/base").gputrace("report .")).is_empty());
}

#[test]
fn a_filter_leaves_no_idle_time_to_report_or_to_blame() {
    let sandbox = Sandbox::with_capture("findings/tiny_launches");
    let finished = sandbox.gputrace("report . --stats --dispatch-range 1-1500");
    assert!(findings(&finished).is_empty() && !sandbox.path("gpu_stats.csv").exists());
}

#[test]
fn percentiles_are_those_of_the_trace() {
    let sandbox = reported("training", "-M");
    let kernels = sandbox.table("kernel_trace.csv");
    let rows = sandbox
        .table("kernel_stats.csv")
        .rows
        .into_iter()
        .map(|row| (kernels.with("Kernel_Name", row.text("Name")), row));
    for (launches, row) in rows.chain([(
        kernels.clone(),
        sandbox.table("domain_stats.csv").only("Name", "KERNEL_DISPATCH"),
    )]) {
        let mut durations: Vec<_> =
            launches.rows.iter().map(|launch| launch.integer("Duration")).collect();
        durations.sort();
        for (column, percent) in [("MedianNs", 50), ("P95Ns", 95), ("P99Ns", 99)] {
            let exact = durations[(durations.len() * percent).div_ceil(100) - 1];
            let allowed = if durations.len() <= 512 { 0 } else { exact / 256 };
            assert!(
                row.integer(column).abs_diff(exact) <= allowed,
                "{column} is not {exact} in {row:?}"
            );
        }
    }
}

#[test]
fn busy_time_is_the_union_of_the_work() {
    for capture in ["overlap", "training"] {
        let sandbox = reported(capture, "");
        let gpu = sandbox.table("gpu_stats.csv").only("Agent_Id", "Agent 1");
        let work = work(&sandbox);
        assert_eq!(["BusyNs", "IdleNs"].map(|column| gpu.integer(column)), busy_and_idle(&work));
        let added_up: u64 = work.iter().map(|row| row.integer("Duration")).sum();
        assert_eq!(gpu.integer("BusyNs") < added_up, capture == "overlap");
    }
}

#[test]
fn paused_time_is_not_idle_time() {
    let sandbox = reported("regions", "");
    // Kernels of 20 ms that were launched in the pauses run between those that were recorded.
    let idle = sandbox.table("gpu_stats.csv").total("IdleNs");
    let gaps = busy_and_idle(&work(&sandbox))[1];
    assert!((1..1_000_000).contains(&idle) && gaps > 39_000_000, "{idle} of {gaps}");
}

#[test]
fn copies_have_their_bandwidth_by_direction() {
    let row = reported("findings/pageable_copies-cured", "")
        .table("memory_copy_stats.csv")
        .only("Name", "MEMORY_COPY_HOST_TO_DEVICE");
    assert_eq!(row.integer("Bytes"), 4 * (64 << 20));
    assert_eq!(
        row.number("BytesPerSecond"),
        (1e9 * row.number("Bytes") / row.number("TotalDurationNs")).round()
    );
}

#[test]
fn a_range_has_the_work_whose_calls_lie_in_it_on_any_thread_that_it_covers() {
    let sandbox = reported("training", "");
    let markers = sandbox.table("marker_api_trace.csv");
    let ranges = sandbox.table("range_stats.csv");
    let calls = ["cuda_api_trace.csv", "cuda_driver_api_trace.csv"]
        .map(|file| sandbox.table(file).rows)
        .concat();
    let work = work(&sandbox);
    assert_eq!(
        ranges.cells("Path Calls"),
        ["step 100", "step > optimizer 100", "step > backward 100", "step > forward 100"]
    );
    for range in &ranges.rows {
        let instances = markers.with("Function", range.text("Name"));
        let spans: Vec<_> = instances.rows.iter().map(span).collect();
        let inside = calls.iter().filter(|call| {
            spans.iter().any(|(start, end)| (*start..=*end).contains(&span(call).0))
        });
        let ids: BTreeSet<_> = inside.map(|call| call.integer("Correlation_Id")).collect();
        let own: Vec<_> =
            work.iter().filter(|row| ids.contains(&row.integer("Correlation_Id"))).collect();
        let kernels = own.iter().filter(|row| row.text("Kind") == "KERNEL_DISPATCH").count();
        let time: u64 = own.iter().map(|row| row.integer("Duration")).sum();
        assert_eq!(
            range.cells("Kernels GpuDurationNs HostDurationNs"),
            format!("{kernels} {time} {}", instances.total("Duration"))
        );
    }
    assert_eq!(ranges.total("ExclusiveGpuDurationNs"), ranges.rows[0].integer("GpuDurationNs"));
}

#[test]
fn a_graphs_kernels_belong_to_the_ranges_of_its_capture() {
    analysis::check_graph_ranges(&reported("graph-ranges", ""));
    analysis::check_annotated(&reported("annotated", ""));
}

#[test]
fn tritons_variants_are_told_apart() {
    analysis::check_variants(&Sandbox::with_capture("triton"));
}

#[test]
fn ranges_that_overlap_without_nesting_are_not_put_inside_each_other() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--stats -- @markers staggered 300");
    assert_eq!(sandbox.table("range_stats.csv").cells("Path Calls"), ["request 300"]);
    sandbox.gputrace("--stats -- @markers every-form");
    assert_eq!(
        sandbox.table("range_stats.csv").cells("Path"),
        ["outer", "outer > wide 世界", "registered", "across threads", "never popped"]
    );
}

#[test]
fn occupancy_equals_the_runtimes_own() {
    analysis::check_occupancy(
        &reported("occupancy", "--group-by shape"),
        include_str!("../captures/format-1/occupancy.txt"),
    );
}

#[test]
fn shapes_get_rows_of_their_own_on_request() {
    let names = |flags| reported("launches", flags).table("kernel_stats.csv").cells("Name Calls");
    assert_eq!(names("-T"), ["common_kernel 4950", "rare_kernel 50"]);
    let by_shape = names("-T --group-by shape");
    assert_eq!(by_shape.len(), 14);
    assert!(by_shape.contains(&"rare_kernel [1 blocks of 32] 7".into()), "{by_shape:?}");
}

#[test]
fn the_summary_has_a_markdown_form_in_which_names_are_inert() {
    insta::assert_snapshot!(
        Sandbox::with_capture("findings/spills").gputrace("report . --format markdown").stdout
    );
    let finished = Sandbox::default().gputrace("--format markdown -- @markers hostile");
    assert!(
        finished.stderr.contains("| `a ¦ b ' [link](x) @someone` | 1 |"),
        "{}",
        finished.stderr
    );
}
