//! Taking only some processes, some calls or some of the time.

use gputrace_tests::{Finished, Sandbox, program};

const TRACE: &str = "marker_api_trace.csv";

#[test]
fn other_processes_record_nothing() {
    let sandbox = Sandbox::default();
    for name in ["trainer", "loader"] {
        std::fs::copy(program("markers"), sandbox.path(name)).unwrap();
    }
    let mut command = sandbox.command("@gputrace --marker-trace --processes ^train -- sh -c");
    Finished::of(command.arg("./loader many 9; ./trainer many 1")).succeeded();
    assert_eq!(sandbox.table(TRACE).rows.len(), 4);
    let run = format!("capture.gputrace/{}", sandbox.list("capture.gputrace")[1]);
    assert_eq!(sandbox.list(&run).len(), 2, "the request and one process");
}

#[test]
fn report_takes_processes_by_pid() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -- @markers family");
    let parent = sandbox.table(TRACE).only("Function", "parent");
    sandbox.gputrace(&format!("report . -d one --processes {}", parent.text("Process_Id")));
    assert_eq!(sandbox.table(&format!("one/{TRACE}")).cells("Function"), ["parent"]);
    sandbox.attempt("--processes 12 -- true").exited(2).said("only in `report`");
}

#[test]
fn hiding_a_call_keeps_its_work() {
    let sandbox = Sandbox::with_capture("mixed");
    sandbox.gputrace("report . --api-include ^cudaMem --api-exclude Async");
    assert_eq!(
        sandbox.table("cuda_api_trace.csv").tally("Function"),
        ["6 x cudaMemcpy", "1 x cudaMemset"]
    );
    let kernels = sandbox.table("kernel_trace.csv");
    assert_eq!((kernels.rows.len(), kernels.tally("Thread_Id").len()), (23, 2));
}

#[test]
fn periods_keep_every_mark_in_their_windows_and_no_other() {
    let sandbox = Sandbox::default();
    sandbox.gputrace(
        "--marker-trace -P 150:100:0 --collection-period-unit msec -- @markers ticks 800",
    );
    let marks = sandbox.table(TRACE).rows;
    let origin = sandbox.run_start();
    let placed: Vec<_> = marks
        .iter()
        .map(|mark| (mark.integer("Start_Timestamp") - origin, mark.integer("Function")))
        .collect();
    assert!(placed.iter().all(|(time, _)| time % 250_000_000 >= 150_000_000));
    let windows: Vec<_> = placed.chunk_by(|a, b| a.0 / 250_000_000 == b.0 / 250_000_000).collect();
    assert!(windows.len() >= 2);
    assert!(windows.iter().all(|window| window.windows(2).all(|pair| pair[0].1 + 1 == pair[1].1)));
}

#[test]
fn a_window_keeps_what_overlaps_it() {
    let sandbox = Sandbox::with_capture("pytorch");
    sandbox.gputrace("report .");
    let all = sandbox.table("kernel_trace.csv").rows;
    let origin = sandbox.run_start();
    let from = all[50].integer("End_Timestamp") - 1 - origin;
    let to = all[99].integer("Start_Timestamp") + 1 - origin;
    let length = to - from;
    for flags in [
        format!("--from {from}ns --to {to}ns"),
        format!("--from {from}ns --window {length}ns"),
        format!("--to {to}ns --window {length}ns"),
    ] {
        sandbox.gputrace(&format!("report . -d part {flags}"));
        assert_eq!(sandbox.table("part/kernel_trace.csv").rows, all[50..100], "{flags}");
    }
    sandbox.attempt("report . --from 2s --to 1s").exited(2).said("--from is after --to");
}

#[test]
fn preloaded_libraries_come_first_and_log_levels_say_more_or_less() {
    let sandbox = Sandbox::default();
    let finished = sandbox
        .gputrace("--marker-trace --preload libm.so.6 --log-level env -- printenv LD_PRELOAD");
    assert!(finished.said("NVTX_INJECTION64_PATH=").stdout.starts_with("libm.so.6:/"));
    assert_eq!(
        sandbox.gputrace("--marker-trace --log-level error -- @markers every-form").stderr,
        ""
    );
}

#[test]
fn a_narrowed_report_says_what_it_leaves_incomplete() {
    let sandbox = Sandbox::with_capture("mixed");
    sandbox.gputrace("report .").without_warnings();
    sandbox
        .gputrace("report . --from 260.9ms")
        .said("from another selection: memory_copy_trace.csv");
    Sandbox::with_capture("counters")
        .gputrace("report . -d part --from 1198.4ms --to 1199ms")
        .said("the window holds other kernels in each run")
        .without_warnings();
}
