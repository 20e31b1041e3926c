//! However the program or gputrace ends, what was recorded is kept and what was not is said.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gputrace_tests::oracles::{perfetto, results, sqlite};
use gputrace_tests::{Finished, Sandbox, program};
use serde_json::json;

const TRACE: &str = "marker_api_trace.csv";

/// Runs a script in which `$0` is the markers program.
fn shell(sandbox: &Sandbox, flags: &str, script: &str) -> Finished {
    Finished::of(
        sandbox
            .command(&format!("@gputrace --marker-trace {flags} -- sh -c"))
            .args([script, &program("markers")]),
    )
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn no_way_of_ending_loses_a_marker() {
    for (kind, status) in [3, 0, 128 + 6, 128 + 11, 128 + 15, 128 + 2].into_iter().enumerate() {
        let sandbox = Sandbox::default();
        let line = format!("env --default-signal @gputrace --marker-trace -- @markers ends {kind}");
        sandbox.run(&line).exited(status);
        assert_eq!(sandbox.table(TRACE).cells("Function"), ["even", "odd", "even", "open"]);
        assert!(!sandbox.path("incomplete.csv").exists());
    }
}

#[test]
fn a_capture_whose_launcher_was_killed_says_so_in_every_format() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("@gputrace --marker-trace -- @markers waits 5");
    let mut gputrace = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let input = gputrace.stdin.take();
    let mut lines = BufReader::new(gputrace.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    gputrace.kill().unwrap();
    gputrace.wait().unwrap();
    drop(input);
    assert!(lines.next().is_none(), "the program goes on to its end");

    let reason = "gputrace was killed during this run, so the capture may stop short";
    sandbox
        .gputrace("report . -f csv json pftrace rocpd -S --summary-output-file tables")
        .said(reason);
    assert_eq!(sandbox.table(TRACE).rows.len(), 7);
    assert_eq!(sandbox.table("incomplete.csv").cells("Reason"), [reason]);
    assert_eq!(results(&sandbox, "results.json")["metadata"]["incomplete"], json!([reason]));
    assert_eq!(
        sqlite(
            &sandbox,
            "results.db",
            ["select value from rocpd_metadata where tag = 'incomplete'"]
        ),
        [json!([[reason]])]
    );
    assert_eq!(
        perfetto(
            &sandbox,
            "results.pftrace",
            ["select name from slice where category = 'lost_data'"]
        ),
        [json!([[reason]])]
    );
    assert!(sandbox.read("tables.txt").contains(reason));
    sandbox.attempt("report . --strict").exited(125).said("--strict: some records are missing");
}

#[test]
fn a_timeout_ends_the_whole_tree_even_if_it_resists() {
    let sandbox = Sandbox::default();
    let script = "$0 many 1; (trap '' TERM; exec sleep 60) >/dev/null 2>&1 & echo $!; trap 'echo asked; exit 0' TERM; wait";
    let stdout =
        shell(&sandbox, "--timeout 2", script).exited(124).said("ended by --timeout").stdout;
    let (stubborn, rest) = stdout.split_once('\n').unwrap();
    assert_eq!(rest, "asked\n");
    assert!(!is_alive(stubborn));
    assert_eq!(sandbox.table(TRACE).rows.len(), 4);
    shell(&sandbox, "--timeout 10min --strict", "$0 many 1; exit 7").exited(7).without_warnings();
}

#[test]
fn a_timeout_finds_orphans_and_a_process_whose_first_thread_has_ended() {
    let sandbox = Sandbox::default();
    let script = "(sleep 60 >/dev/null 2>&1 & echo $!); exec $0 headless 60";
    let stdout = shell(&sandbox, "--timeout 1", script).exited(124).stdout;
    assert!(!is_alive(&stdout) && !stdout.contains("survived"), "{stdout}");
}

#[test]
fn a_nearly_full_disk_stops_the_recording_and_skips_what_would_not_fit() {
    let sandbox = Sandbox::default();
    sandbox.write("disk.c", include_str!("../doubles/small_disk.c"));
    sandbox.run("cc -shared -fPIC disk.c -o disk.so").succeeded();
    let with_spare = |kib: u32, line: &str| {
        sandbox.run(&format!(
            "env LD_PRELOAD=./disk.so SPARE_KIB={kib} @gputrace --marker-trace {line}"
        ))
    };
    let finished = with_spare(100, "-f none -- @markers timed 100000")
        .exited(125)
        .said("the disk is nearly full");
    assert!(finished.stdout.trim().parse::<f64>().is_ok(), "the program ran to its end");
    sandbox.gputrace("report .").said("1 process stopped recording");
    assert!(sandbox.table(TRACE).rows.len() > 1000);

    with_spare(1000, "-f csv json -- @markers many 1000")
        .exited(125)
        .said("`gputrace report capture.gputrace -d DIR -f json`");
    assert!(sandbox.table(TRACE).rows.len() == 4000 && !sandbox.path("results.json").exists());
}

#[test]
fn a_daemon_is_not_waited_for() {
    let sandbox = Sandbox::default();
    let pid =
        shell(&sandbox, "", "$0 many 1; sleep 600 >/dev/null 2>&1 & echo $!").succeeded().stdout;
    assert!(is_alive(&pid));
    Finished::of(sandbox.command("sh -c").arg(format!("kill {pid}"))).succeeded();
}

#[test]
fn processes_share_the_size_limit_and_run_on_past_it() {
    let sandbox = Sandbox::default();
    let script = "$0 many 5000 && $0 many 50000 && echo unharmed";
    let finished = shell(&sandbox, "--max-size 1M", script)
        .succeeded()
        .said("1 process stopped recording at --max-size");
    assert_eq!(finished.stdout, "unharmed\n");
    // A range takes at least 20 bytes.
    assert!((20_001..(1 << 20) / 20).contains(&sandbox.table(TRACE).rows.len()));
    shell(&sandbox, "--max-size 1M --strict", script).exited(125);
    sandbox.attempt("--max-size 3 -- true").exited(2).said("at least 4K");
}

#[test]
fn removing_the_output_folder_does_not_stop_the_program() {
    let sandbox = Sandbox::default();
    let finished = shell(&sandbox, "-d out", "$0 many 1; rm -r out; $0 many 1 && echo unharmed");
    assert_eq!(finished.exited(125).said("was removed while the program ran").stdout, "unharmed\n");
}

#[test]
fn strict_refuses_what_would_be_ignored() {
    let sandbox = Sandbox::default();
    sandbox.attempt("--strict -s --att -- true").exited(2).said("--strict refuses --att");
    sandbox.gputrace("--strict --marker-trace -- @markers every-form");
    Sandbox::with_capture("pytorch").gputrace("report . --strict");
    Sandbox::with_capture("graph-counters").attempt("report . --strict").exited(125);
    if !std::path::Path::new("/dev/nvidiactl").exists() {
        sandbox.attempt("--strict -s -- true").exited(125).said("no GPU to trace");
    }
}

#[test]
fn a_program_built_with_the_address_sanitizer_runs() {
    let sandbox = Sandbox::default();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/nvtx/markers.c");
    let mut cc = sandbox.command("cc -fsanitize=address -pthread -o checked -I");
    Finished::of(
        cc.arg(gputrace_tests::oracles::wheels("current/nvidia/cu13/include"))
            .args([source, "-ldl"]),
    )
    .succeeded();
    // The leak check needs ptrace, which containers often forbid.
    let line = "@gputrace --marker-trace -- ./checked many 2";
    let mut command = sandbox.command(line);
    Finished::of(command.env("ASAN_OPTIONS", "detect_leaks=0"))
        .succeeded()
        .said("recorded 8 markers");
}

#[test]
fn a_run_that_hung_is_not_called_free_of_problems() {
    let sandbox = Sandbox::with_capture("hang");
    let summary =
        sandbox.gputrace("report . --format table").printed("The capture is incomplete").stdout;
    assert!(!summary.contains("No findings"), "{summary}");
}

#[test]
fn unfinished_kernels_are_named_and_get_no_time() {
    for (capture, message, untimed) in [
        (
            "hang",
            "still in flight: slow_kernel(unsigned long long) on stream 1, launched in step > exchange, with 2 more waiting",
            3,
        ),
        (
            "fault",
            "the GPU faulted with an illegal address, in faulty_kernel(int*) on stream 1, launched in step,",
            2,
        ),
    ] {
        let sandbox = Sandbox::with_capture(capture);
        sandbox
            .gputrace("report . --stats -f csv json pftrace")
            .said(message)
            .said(&format!("{untimed} records came without times"));
        assert_eq!(
            sandbox.table("kernel_trace.csv").with("Start_Timestamp", "").rows.len(),
            untimed
        );
        assert_eq!(sandbox.table("kernel_stats.csv").total("Calls"), 12);
        assert_eq!(
            perfetto(
                &sandbox,
                "results.pftrace",
                ["select count(*) as early from slice where ts < 1e6"]
            ),
            [json!([[0]])]
        );
        assert!(
            results(&sandbox, "results.json")["metadata"]["incomplete"]
                .to_string()
                .contains(message)
        );
        sandbox.attempt("report . --strict").exited(125);
    }
}
