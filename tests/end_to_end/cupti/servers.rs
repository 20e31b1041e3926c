//! `--standby`, with `start`, `stop`, `status` and `top`.

use std::ops::Range;
use std::process::Command;

use gputrace_tests::cuda::double::Double;
use gputrace_tests::{Server, wait_until};

use crate::manual;

/// Launch N of this recording, counted from 0, has N + 1 blocks.
pub const TICKS: &str = "ticks-400.trace";

pub fn double() -> Double {
    Double::usual().with_paced_server()
}

/// Returns once the server waits before its first launch, and can be controlled.
pub fn serve(double: &Double, recording: &str, flags: &str) -> Server {
    launch(
        double,
        double.command_playing(recording, &format!("@gputrace {flags} -d out -- ./server")),
        1,
    )
}

/// Starts `command`, and waits until `status` shows that many `runs` in the folder `out`.
pub fn launch(double: &Double, command: Command, runs: usize) -> Server {
    let server = Server::start(command);
    wait_until(|| {
        double.attempt("status out").stdout.matches("processes with a GPU").count() == runs
    });
    server
}

#[track_caller]
pub fn assert_has_launches(double: &Double, folder: &str, expected: Range<u64>) {
    let kernels = double.table(&format!("{folder}/kernel_trace.csv"));
    let launches =
        Vec::from_iter(kernels.rows.iter().map(|row| row.integer("Grid_Size_X") / 32 - 1));
    assert_eq!(launches, Vec::from_iter(expected), "{folder}");
}

#[test]
fn each_window_has_exactly_its_own_launches_and_cupti_rests_between_them() {
    let double = double();
    let mut server = serve(&double, TICKS, "--standby");
    server.ask(50);
    assert_eq!(server.ask("state"), "unused");
    double.gputrace("status out").printed("standing by");

    for (number, first, last) in [(1, 50, 90), (2, 120, 150)] {
        double.gputrace("start out").said(&format!("recording window_{number}"));
        assert_eq!(server.ask("state"), "on");
        server.ask(last);
        let stopped = double.gputrace("stop out").without_warnings().printed("thread_kernel");
        stopped.printed("server.c:").said(&format!("saved in out/window_{number}"));
        assert_has_launches(&double, &format!("out/window_{number}"), first..last);
        wait_until(|| server.ask("state") == "off");
        server.ask(last + 30);
    }
    double.gputrace("status out").printed("latest saved: window_1, window_2");
    server.finish().succeeded().without_warnings();
    assert_eq!(double.list("out"), ["window_1", "window_2"]);

    // A window is an ordinary capture. The range that was open before it still gives its work a path.
    double
        .gputrace("report out/window_2 --strict --stats -d again")
        .without_warnings()
        .printed("serving");
    assert_eq!(
        double.table("again/cuda_api_trace.csv").tally("Function"),
        ["30 x cudaLaunchKernel"]
    );
    assert_eq!(double.table("again/marker_api_trace.csv").tally("Function"), ["30 x request"]);
    double.gputrace("diff out/window_1 out/window_2");
}

#[test]
fn a_window_with_a_duration_ends_by_itself_and_a_pid_names_the_run() {
    let double = double();
    let mut server = serve(&double, TICKS, "--standby --kernel-trace");
    server.send(399);
    let finished = double.gputrace(&format!("start {} --duration 300ms", server.pid()));
    finished.printed("thread_kernel").said("saved in");
    let manifest = double.json("out/window_1/capture.gputrace/manifest.json");
    let [start, end] = ["start", "end"].map(|key| manifest["runs"][0][key].as_u64().unwrap());
    assert_eq!(end - start, 300_000_000);
    double.gputrace("status out").printed("standing by");
    server.finish().succeeded();
}

#[test]
fn a_command_that_makes_no_sense_gets_a_clear_answer() {
    let double = double();
    double.attempt("start nowhere").exited(2).said("there is no folder nowhere");
    double.attempt("stop .").exited(2).said("no run is going on in the working folder");
    double.attempt("status 4194304").exited(2).said("there is no process 4194304");
    let idle = Server::spawn(double.command("cat"));
    double.attempt(&format!("top {}", idle.pid())).exited(2).said("no run is going on in process");

    let server = serve(&double, TICKS, "--standby");
    double.attempt("stop out").exited(2).said("it is standing by");
    double.attempt("snapshot out").exited(2).said("it is standing by");
    double.gputrace("start out");
    double.attempt("start out").exited(2).said("already recording window_1");
    server.finish().succeeded();
    double.attempt("stop out").exited(2).said("no run is going on");

    let ordinary = Server::start(double.command_playing(TICKS, "@gputrace -d plain -- ./server"));
    double.attempt("start plain").exited(2).said("launched without --standby");
    ordinary.finish().succeeded();
}

#[test]
fn flags_that_cannot_go_with_a_controlled_run_are_refused() {
    let double = Double::usual();
    for (flags, why) in [
        ("--standby --pmc SQ_WAVES -- true", "--standby cannot go with counters"),
        ("--keep 5s -P 1:1:1 -- true", "--keep cannot go with -P"),
        ("--standby --max-size 1G -- true", "Use --keep SIZE"),
        ("--keep 30 -- true", "Write 30s, 30min or 30M"),
        ("--snapshot-on step -- true", "step:LIMIT"),
        ("--snapshot-on range:a:2x --kernel-trace -- true", "needs --marker-trace"),
        ("--attach 1 --step-range step", "markers cannot be seen"),
        ("--attach 1 --pc-sampling", "Launch it with --standby"),
    ] {
        double.attempt(flags).exited(2).said(why);
    }
}

#[test]
fn a_program_that_ends_in_a_window_keeps_it() {
    let double = double();
    let mut server = serve(&double, TICKS, "--standby");
    server.ask(100);
    double.gputrace("start out");
    server
        .finish()
        .succeeded()
        .without_warnings()
        .said("thread_kernel")
        .said("out/window_1/capture.gputrace");
    assert_has_launches(&double, "out/window_1", 100..400);
}

#[test]
fn a_killed_launcher_leaves_its_records_and_the_program_stops_recording() {
    let double = double();
    let mut server = serve(&double, TICKS, "--standby");
    server.ask(10);
    double.gputrace("start out");
    server.ask(40);
    wait_until(|| double.attempt("report out -d early").stderr.contains("30 kernels"));
    server.kill();
    wait_until(|| server.ask("state") == "off");
    assert_eq!(server.ask(60), "at 60");
    double.attempt("stop out").exited(2).said("no run is going on");
    double.gputrace("report out -d late");
    assert_has_launches(&double, "late", 10..40);
}

#[test]
fn graph_nodes_have_the_ranges_of_their_capture_only_with_graph_origins() {
    for (flag, has_origins) in [("--graph-origins", true), ("", false)] {
        let double = double();
        let line = format!("@gputrace --standby {flag} -d out -- ./server no-ranges");
        let mut server = launch(&double, double.command_playing("graph_ranges.trace", &line), 1);
        // The first ten launches are captured. The graph is updated from the next ten.
        server.ask(9);
        assert_eq!(server.ask("state"), if has_origins { "off" } else { "unused" });
        double.gputrace("start out");
        let finished = server.finish().succeeded().without_warnings();
        assert_eq!(finished.stderr.contains("Launch with --graph-origins"), !has_origins);
        double.gputrace("report out/window_1 --stats");
        let ranges = double.read("out/window_1/range_stats.csv");
        assert_eq!(ranges.contains("\n\"a\","), has_origins, "{ranges}");
        assert_eq!(double.table("out/window_1/kernel_trace.csv").rows.len(), 530);
    }
}

#[test]
fn periods_and_regions_leave_tracing_off_until_their_first_window() {
    let double = double();
    for (flags, state) in [
        ("-P 600:1:1", "off"),
        ("-P 600:1:1 --graph-origins=no", "unused"),
        ("--selected-regions", "off"),
    ] {
        let mut server =
            Server::start(double.command_playing(TICKS, &format!("@gputrace {flags} -- ./server")));
        assert_eq!(server.ask("state"), state, "{flags}");
        server.finish().succeeded().without_warnings();
    }
    let flags = "-P 3:600:1 --graph-origins=no";
    let mut server =
        Server::start(double.command_playing(TICKS, &format!("@gputrace {flags} -- ./server")));
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(server.ask("state"), "on");
    server.finish().succeeded().without_warnings();
    assert_has_launches(&double, ".", 0..400);
}

/// Starts two ranks, each with a launcher of its own, as `mpirun gputrace ...` does.
pub fn two_ranks(double: &Double, flags: &str) -> [Server; 2] {
    [1, 2].map(|ranks| {
        let mut command =
            double.command_playing(TICKS, &format!("@gputrace {flags} -d out -- ./server"));
        command
            .env("OMPI_COMM_WORLD_RANK", (ranks - 1).to_string())
            .env("OMPI_COMM_WORLD_SIZE", "2");
        launch(double, command, ranks)
    })
}

#[test]
fn one_command_acts_on_every_rank() {
    let double = double();
    let mut ranks = two_ranks(&double, "--standby");
    double.gputrace(&format!("start {}", ranks[1].pid()));
    ranks[0].ask(20);
    ranks[1].ask(30);
    double.gputrace("stop out").without_warnings().said("50 kernels").said("in 2 processes");
    assert_has_launches(&double, "out/window_1/rank_0", 0..20);
    assert_has_launches(&double, "out/window_1/rank_1", 0..30);
    for finished in ranks.map(Server::finish) {
        finished.succeeded();
    }
    double.gputrace("report out/window_1 --strict").said("50 kernels");
}

#[test]
fn top_prints_plain_lines_and_draws_on_a_terminal() {
    let double = double();
    let mut server = serve(&double, TICKS, "--standby");
    double.gputrace("top out -n 1").printed("Standing by");
    double.gputrace("start out");
    server.ask(200);
    let printed = double
        .gputrace("top out -n 2 --window 60s")
        .printed("100.0% thread_kernel()")
        .printed("server.c:")
        .stdout;
    // The server sleeps for 5 ms before each launch.
    let rate: f64 = printed.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!((10.0..200.0).contains(&rate), "{printed}");
    assert!(!printed.contains('\x1b'));

    let top = format!(
        "stty cols 100 rows 30; {} top out -n 1 --window 60s",
        gputrace_tests::program("gputrace")
    );
    let mut terminal = double.command("script -qe /dev/null -c");
    terminal.arg(top);
    let mut terminal = Server::spawn(terminal);
    let drawn = terminal.read_line();
    assert!(
        drawn.contains("\x1b[?1049h")
            && drawn.contains("Launches/s")
            && drawn.contains("thread_kernel()"),
        "{drawn}"
    );
    server.finish().succeeded();
}

#[test]
fn conditional_work_that_cannot_be_tied_to_its_launch_is_said_to_be_missing() {
    let double = double();
    let line = "@gputrace --standby --strict -d out -- ./server no-ranges";
    let mut server = launch(&double, double.command_playing("conditional-0.trace", line), 1);
    // The first launch is captured into the graph, and the second comes after it is built.
    server.ask(1);
    double.gputrace("start out");
    server.finish().exited(125).said("the work in conditional nodes is missing");
}

/// Each block of the guide starts a server in its first line, and acts on it in the others.
#[test]
fn the_commands_in_the_guide_run() {
    let guide = manual::read("docs/servers.md");
    let blocks = manual::blocks(&guide, "sh");
    assert!(blocks.len() > 4);
    for block in blocks {
        let double = double();
        let mut lines = block.lines().map(|line| line.split(['&', '#']).next().unwrap().trim());
        let first = lines.next().unwrap().replace("gputrace", "@gputrace");
        let runs = usize::from(first.contains("gputrace"));
        let mut server = launch(&double, double.command_playing(TICKS, &first), runs);
        server.ask(30);
        for line in lines.filter(|line| cfg!(target_arch = "x86_64") || !line.contains("--attach"))
        {
            let line = line.replace("$!", &server.pid().to_string()).replace(" top ", " top -n 1 ");
            double.gputrace(line.strip_prefix("gputrace ").unwrap());
        }
        server.finish().succeeded();
    }
}

/// The real CUPTI refuses to switch tracing on while a sampler runs.
#[test]
fn with_pc_sampling_tracing_is_on_in_standby_too() {
    let double = double().with_faults("cuptiProfilerInitialize=35");
    let mut server = serve(&double, TICKS, "--standby --pc-sampling");
    server.ask(20);
    assert_eq!(server.ask("state"), "on");
    double.gputrace("start out");
    server.ask(50);
    double.gputrace("stop out");
    assert_has_launches(&double, "out/window_1", 20..50);
    server.finish().succeeded();
}
