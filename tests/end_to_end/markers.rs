//! NVTX, through NVIDIA's own headers.

use gputrace_tests::Sandbox;

const TRACE: &str = "marker_api_trace.csv";

#[test]
fn every_form_of_call_is_recorded() {
    let sandbox = Sandbox::default();
    let finished = sandbox
        .gputrace("--marker-trace --stats -- @markers every-form")
        .said("1 marker range never ended")
        .said("1 range end had no open range");
    assert_eq!(finished.stdout, "0 1 1 0 0 0 -1\n", "the levels that NVTX documents");
    let trace = sandbox.table(TRACE);
    assert_eq!(
        trace.cells(
            "Correlation_Id Function Marker_Kind Marker_Domain Category Payload Thread_Name"
        ),
        [
            "1 outer PUSH_POP  0  main",
            "2 wide 世界 PUSH_POP  0  main",
            "3 registered PUSH_POP library 7 -42 main",
            "4 across threads START_END  0  main",
            "5 on the worker MARK  0  wörker",
            "6 never popped PUSH_POP  0  main",
            "7  MARK  0  main",
        ]
    );
    let time = |name, column| trace.only("Function", name).integer(column);
    assert!(time("wide 世界", "Duration") >= 20_000_000);
    assert!(time("registered", "End_Timestamp") > time("outer", "End_Timestamp"));
    assert!(time("across threads", "End_Timestamp") > time("on the worker", "End_Timestamp"));
    assert_eq!(trace.only("Function", "never popped").text("Duration"), "");
    assert!(sandbox.table("marker_api_stats.csv").with("Name", "never popped").rows.is_empty());
}

#[test]
fn nccls_ranges_end_through_the_payload_extension_and_have_their_own_file() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace --rccl-trace -- @markers collective");
    let calls = sandbox.table("rccl_api_trace.csv");
    assert_eq!(
        calls.cells("Function Marker_Kind"),
        [
            "ncclCommInitRank PUSH_POP",
            " PUSH_POP",
            "ncclAllReduce START_END",
            " START_END",
            " MARK"
        ]
    );
    assert!(calls.rows.iter().all(|call| !call.text("Duration").is_empty()));
    let inside = sandbox.table(TRACE).only("Function", "inside").integer("Start_Timestamp");
    assert!(
        calls.rows[1].integer("End_Timestamp") < inside
            && inside < calls.rows[0].integer("End_Timestamp")
    );
}

#[test]
fn statistics_equal_those_of_the_trace() {
    let sandbox = Sandbox::default();
    sandbox
        .gputrace("--marker-trace --stats -- @markers many 5000")
        .without_warnings()
        .said("recorded 20,000 markers");
    let trace = sandbox.table(TRACE);
    assert!(trace.rows.is_sorted_by_key(|row| row.integer("Start_Timestamp")));
    assert_eq!(trace.tally("Thread_Id").len(), 4);

    let durations: Vec<_> =
        trace.with("Function", "odd").rows.iter().map(|row| row.number("Duration")).collect();
    let count = durations.len() as f64;
    let total = durations.iter().sum::<f64>();
    let deviation = (durations.iter().map(|value| (value - total / count).powi(2)).sum::<f64>()
        / (count - 1.0))
        .sqrt();
    let odd = sandbox.table("marker_api_stats.csv").only("Name", "odd");
    let extremes = [f64::min, f64::max].map(|pick| durations.iter().copied().reduce(pick).unwrap());
    assert_eq!(
        ["Calls", "TotalDurationNs", "MinNs", "MaxNs"].map(|column| odd.number(column)),
        [10_000.0, total, extremes[0], extremes[1]]
    );
    assert!(
        (odd.number("StdDev") - deviation).abs() < 1e-3
            && (odd.number("AverageNs") - total / count).abs() < 1e-5
    );
    assert!(
        (odd.number("Percentage") - 100.0 * total / trace.total("Duration") as f64).abs() < 0.01
    );
    assert_eq!(
        sandbox.table("domain_stats.csv").cells("Name Calls Percentage"),
        ["MARKER_API 20000 100.00"]
    );
}

#[test]
fn sigkill_loses_no_marker() {
    let sandbox = Sandbox::default();
    sandbox
        .attempt("--marker-trace -- @markers killed 3001")
        .exited(128 + 9)
        .said("ended by SIGKILL");
    assert_eq!(sandbox.table(TRACE).tally("Function"), ["1501 x even", "1500 x odd"]);
}

#[test]
fn forked_and_replaced_children_appear_once_each() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -- @markers family").without_warnings();
    let trace = sandbox.table(TRACE);
    assert_eq!(trace.tally("Function"), ["2 x child", "4 x even", "1 x parent"]);
    assert_eq!([trace.tally("Process_Id").len(), trace.tally("Correlation_Id").len()], [3, 7]);
    assert!(
        trace
            .with("Function", "child")
            .rows
            .iter()
            .all(|row| row.text("Thread_Id") == row.text("Process_Id"))
    );
}

#[test]
fn awkward_text_breaks_neither_csv_nor_the_terminal() {
    let sandbox = Sandbox::default();
    let finished = sandbox.gputrace("--marker-trace --stats -- @markers awkward-text");
    assert_eq!(
        sandbox.table(TRACE).cells("Function"),
        ["say \"hi\",\nthen stop", "'=cmd()", "\x1b[2J bad \u{fffd} byte", &"x".repeat(100_000)]
    );
    assert!(!finished.stderr.contains('\x1b'));
}

#[test]
fn the_summary_fits_the_terminal() {
    let sandbox = Sandbox::default();
    for width in [40, 60, 100] {
        let mut command = sandbox.command("@gputrace -- @markers awkward-text");
        let stderr = gputrace_tests::Finished::of(command.env("COLUMNS", width.to_string()))
            .succeeded()
            .said("xxx…")
            .stderr;
        let table = stderr.lines().filter(|line| !line.starts_with("gputrace:"));
        assert_eq!(table.map(|line| line.chars().count()).max(), Some(width), "{stderr}");
    }
}

#[test]
fn report_takes_no_more_memory_for_a_longer_trace() {
    const PEAK: &str = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); \
                        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let peak_kib = |ranges: u32| {
        let sandbox = Sandbox::default();
        sandbox.gputrace(&format!("--marker-trace -f none -- @markers many {}", ranges / 4));
        let mut report = sandbox.command("python3 -c");
        report.args([PEAK, &gputrace_tests::program("gputrace"), "report", "."]);
        let finished = gputrace_tests::Finished::of(&mut report).succeeded();
        assert_eq!(sandbox.read(TRACE).lines().count() as u32, ranges + 1);
        finished.stdout.trim().parse::<f64>().unwrap()
    };
    let (shorter, longer) = (peak_kib(600_000), peak_kib(1_500_000));
    // The allocator's peak varies by a fifth. Keeping the further ranges would take over 100 MiB.
    assert!(longer < shorter + 16_384.0, "{shorter} KiB grew to {longer} KiB");
}
