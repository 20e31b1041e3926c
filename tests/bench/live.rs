//! What standing by, starting, stopping and the flight recorder cost a server.

use std::io::Read;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use gputrace_tests::{Sandbox, Server, peers};

use crate::measure::{at_most, bytes_on_disk, quartiles, seconds};
use crate::turns::{Medians, added_after, floor};

const AFTER_STOP: &str = "after stop";
const NSYS_LAUNCH: &str = "launch -t cuda,nvtx --cuda-graph-trace=node";

/// `mode` is `graph` or `eager`.
pub fn resting(mode: &str) -> bool {
    let alone = &format!("python3 @turns.py decode-{mode}");
    let ours = |flags: &str| format!("@gputrace {flags} -f none -- {alone}");
    let lines = [
        ("--standby", ours("--standby")),
        ("before a window of -P", ours("-P 9999:1:1")),
        ("the same with --graph-origins=no", ours("-P 9999:1:1 --graph-origins=no")),
        (AFTER_STOP, ours("--standby")),
        // PyTorch has loaded its own CUPTI.
        ("a bare client that traces nothing", floor("libcupti.so.13", "idle", alone)),
        ("a bare client that has stopped", floor("libcupti.so.13", "stopped", alone)),
        (
            "nsys launch",
            format!("{} {NSYS_LAUNCH} --session-new=bench-%p {alone}", peers::nsys().display()),
        ),
        ("tracing", ours("")),
        ("tracing whole graphs", ours("--cuda-graph-trace graph")),
        ("the same with --keep", ours("--cuda-graph-trace graph --keep 5s")),
    ];
    let record_a_window = |name: &str, sandbox: &Sandbox, take_turn: &dyn Fn()| {
        if name == AFTER_STOP {
            sandbox.gputrace("start");
            take_turn();
            sandbox.gputrace("stop");
            sleep(Duration::from_millis(500));
        }
    };
    let Medians { alone, added } =
        added_after(&format!("µs a decode step, {mode}"), 1e3, 100, alone, lines, record_a_window);
    let [standby, period, late_period, stopped, _, _, _, _, traced, kept] =
        added.map(|it| 100.0 * it / alone);
    at_most("Percent added by --standby", standby, 1.0)
        & at_most("Percent added before a window of -P", period, 1.0)
        & at_most("The same with --graph-origins=no", late_period, 1.0)
        & at_most("Percent added after stop", stopped, 5.0)
        & at_most("Points added by --keep", kept - traced, 2.0)
}

pub fn per_node(sandbox: &Sandbox) -> bool {
    const IN_A_WINDOW: &str = "gputrace, in a window";
    let alone = "@workloads graph_turns";
    let lines = [
        ("a bare client", floor(&peers::cupti(sandbox), "essential", alone)),
        ("gputrace", format!("@gputrace -f none -- {alone}")),
        (IN_A_WINDOW, format!("@gputrace --standby --keep 1s -f none -- {alone}")),
    ];
    let start = |name: &str, sandbox: &Sandbox, _: &dyn Fn()| {
        if name == IN_A_WINDOW {
            sandbox.gputrace("start");
        }
    };
    let [bare, _, ours] = added_after("ns a graph node", 1.0, 20, alone, lines, start).added;
    at_most("gputrace over the bare client", ours / bare, 1.15)
}

/// The seconds from running `gputrace stop` to the first byte of its summary.
fn seconds_to_summary(sandbox: &Sandbox) -> f64 {
    let began = Instant::now();
    let mut stop = sandbox
        .command("@gputrace stop")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    stop.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let seconds = began.elapsed().as_secs_f64();
    assert!(stop.wait_with_output().unwrap().status.success());
    seconds
}

pub fn delays(mode: &str) -> bool {
    let sandbox = &Sandbox::default();
    let server = Server::start(
        sandbox.command(&format!("@gputrace --standby -- python3 @server.py {mode}")),
    );
    let windows = [(); 3].map(|()| {
        let to_recording = seconds(sandbox, "@gputrace start");
        sleep(Duration::from_secs(2));
        let to_summary = seconds_to_summary(sandbox);
        sleep(Duration::from_millis(400));
        (to_recording, to_summary)
    });
    server.finish().succeeded().without_warnings();
    let kernels = sandbox.read("window_3/kernel_trace.csv").lines().count() - 1;
    println!(
        "\nThree windows of 2 s, {mode}, the last with {kernels} kernels. Seconds to recording and to the summary: {windows:.3?}"
    );
    let [_, to_summary, _] = quartiles(windows.map(|(_, to_summary)| to_summary));
    at_most("ms from the first start to recording", 1e3 * windows[0].0, 200.0)
        & at_most("Seconds from stop to the summary", to_summary, 1.0)
}

pub fn delays_of_nsys() {
    let sandbox = &Sandbox::default();
    let nsys = peers::nsys().display().to_string();
    let session = format!("bench-{}", std::process::id());
    let mut server = Server::spawn(sandbox.command(&format!(
        "{nsys} {NSYS_LAUNCH} --session-new={session} python3 @server.py graph"
    )));
    while server.read_line() != "ready" {}
    let to_recording = seconds(
        sandbox,
        &format!("{nsys} start --session={session} -s none --cpuctxsw=none -o window"),
    );
    sleep(Duration::from_secs(2));
    let to_report = seconds(sandbox, &format!("{nsys} stop --session={session}"));
    println!(
        "\nnsys, graph: {to_recording:.2} s to recording, and {to_report:.1} s from stop to its report file"
    );
    sandbox.run(&format!("{nsys} shutdown --session={session}"));
}

fn resident_megabytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1e3
}

/// Five minutes of the flight recorder, with whole graphs and with each node.
pub fn soak() -> bool {
    let run = |flags: &str| {
        let sandbox = &Sandbox::default();
        let server =
            Server::start(sandbox.command(&format!(
                "@gputrace --keep 10s {flags} -f none -- python3 @server.py graph"
            )));
        let status = sandbox.gputrace("status").stdout;
        let program = status.split_whitespace().last().unwrap().parse().unwrap();
        // A segment of the ring is 1 MB, so each figure is the highest of half a minute.
        let half_minutes = [(); 10].map(|()| {
            let looks = [(); 10].map(|()| {
                sleep(Duration::from_secs(3));
                [
                    bytes_on_disk(sandbox, ".") / 1e6,
                    resident_megabytes(program),
                    resident_megabytes(server.pid()),
                ]
            });
            [0, 1, 2].map(|index| looks.iter().map(|look| look[index]).fold(0.0, f64::max))
        });
        sandbox.gputrace("snapshot").without_warnings().printed("A step takes");
        server.finish().succeeded().without_warnings().printed("right");
        half_minutes
    };
    let all_flags = ["--cuda-graph-trace graph", "--cuda-graph-trace node"];
    let results = std::thread::scope(|scope| {
        all_flags.map(|flags| scope.spawn(move || run(flags))).map(|it| it.join().unwrap())
    });
    let mut is_flat = true;
    for (flags, half_minutes) in all_flags.iter().zip(results) {
        println!(
            "\n--keep 10s {flags}. MB on disk, in the program and in the launcher, each half minute: {half_minutes:.1?}"
        );
        // The ring is still filling in the first half minute, and the rate varies with what else runs.
        let earlier =
            [0, 1, 2].map(|index| half_minutes[..5].iter().map(|it| it[index]).fold(0.0, f64::max));
        let growth = [0, 1, 2].map(|index| half_minutes[9][index] - earlier[index]);
        is_flat &=
            at_most("MB of growth in the program or the launcher", growth[1].max(growth[2]), 8.0);
        is_flat &= at_most(
            "Disk at the end less one segment, over its highest in the first half",
            (half_minutes[9][0] - 1.0) / earlier[0],
            1.25,
        );
    }
    is_flat
}
