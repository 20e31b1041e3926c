//! Starting, stopping, snapshots and attaching leave a busy program right, and lose none of its kernels.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use gputrace_tests::{Row, Sandbox, Server, line_with, wait_until};

use crate::OnGpu;

fn serve(gpu: &Sandbox, flags: &str, program: &str) -> Server {
    let server = Server::start(gpu.command(&format!("@gputrace {flags} -- {program}")));
    wait_until(|| gpu.attempt("status").stdout.contains("processes with a GPU"));
    server
}

struct Window {
    kernels: usize,
    /// Whether a node of the graph seems to start before the node before it has ended.
    has_clock_jump: bool,
}

/// Checks a window of `busy_server` against what that program does.
/// On a shared GPU, a kernel can take longer than its spin and a thread can wait through a whole window. So the longest
/// durations and the number of threads are checked only if `is_alone`.
#[track_caller]
fn check_window(gpu: &Sandbox, folder: &str, is_alone: bool) -> Window {
    let mut calls = gpu.table(&format!("{folder}/cuda_api_trace.csv")).rows;
    // A launch that was already in the runtime when the window began has only its driver call.
    if gpu.path(format!("{folder}/cuda_driver_api_trace.csv")).exists() {
        calls.extend(gpu.table(&format!("{folder}/cuda_driver_api_trace.csv")).rows);
    }
    calls.retain(|call| call.text("Function").contains("Launch"));
    calls.sort_by_key(|call| call.integer("Start_Timestamp"));
    let kernels = gpu.table(&format!("{folder}/kernel_trace.csv")).rows;
    let mut by_call = BTreeMap::<u64, Vec<&Row>>::new();
    kernels.iter().for_each(|kernel| {
        by_call.entry(kernel.integer("Correlation_Id")).or_default().push(kernel)
    });

    let width = |kernel: &&Row| kernel.integer("Grid_Size_X") / 32;
    let mut last_widths = BTreeMap::new();
    let mut overlaps = Vec::new();
    for call in &calls {
        let mut own = by_call.remove(&call.integer("Correlation_Id")).unwrap_or_default();
        // Rows are in the order of their starts, which a correction of the clock can disturb.
        own.sort_by_key(|kernel| kernel.integer("Graph_Node_Id"));
        let widths = Vec::from_iter(own.iter().map(width));
        let expected = match last_widths
            .insert(call.integer("Thread_Id"), widths.last().copied().unwrap_or(0))
        {
            _ if call.text("Function").contains("Graph") => Vec::from_iter(1..=20),
            Some(last) => vec![last % 31 + 1],
            None => vec![widths.first().copied().unwrap_or(1)],
        };
        assert_eq!(widths, expected, "{folder}: {call:?}");
        // No kernel may start long before `ready_at`. A smaller overlap with `previous_end` is only counted.
        let mut ready_at = call.integer("Start_Timestamp");
        let mut previous_end = 0;
        for kernel in own {
            let [start, end] =
                ["Start_Timestamp", "End_Timestamp"].map(|column| kernel.integer(column));
            let spin = 10_000 * kernel.integer("Grid_Size_Y");
            let longest = if is_alone { spin + 200_000 } else { u64::MAX };
            assert!(start + CLOCK_ERROR_NS >= ready_at, "{folder}: {kernel:?} of {call:?}");
            assert!((spin..longest).contains(&(end - start + 1000)), "{folder}: {kernel:?}");
            if start + 2000 < previous_end {
                overlaps.push(kernel);
            }
            ready_at = ready_at.max(end);
            previous_end = end;
        }
    }
    // The graph's nodes run one after another. They seem to overlap only where CUPTI corrects its mapping of the GPU's
    // clock. Corrections come seconds apart, so a window has at most one.
    assert!(overlaps.len() <= 1, "{folder}: nodes that overlap the node before: {overlaps:?}");
    assert!(by_call.is_empty(), "{folder}: kernels with no call: {:?}", by_call.values().next());
    if is_alone {
        assert_eq!(last_widths.len(), 4, "{folder}");
    }
    Window { kernels: kernels.len(), has_clock_jump: !overlaps.is_empty() }
}

/// The GPU's clock is mapped to the host's no better than this.
const CLOCK_ERROR_NS: u64 = 100_000;

#[test]
fn two_hundred_windows_of_a_busy_server_are_whole() {
    let gpu = OnGpu::alone();
    let server = serve(&gpu, "--standby --strict", "@workloads busy_server");
    let mut kernels = 0;
    let mut clock_jumps = 0;
    for number in 1..=200 {
        gpu.gputrace("start");
        gpu.gputrace("stop").without_warnings();
        // Tracing is switched off only in a longer pause, so both kinds are tried.
        let pause = std::thread::spawn(move || {
            sleep(Duration::from_millis(if number % 2 == 0 { 350 } else { 0 }))
        });
        let window = check_window(&gpu, &format!("window_{number}"), true);
        kernels += window.kernels;
        clock_jumps += usize::from(window.has_clock_jump);
        pause.join().unwrap();
    }
    println!("{kernels} kernels and {clock_jumps} jumps of the clock in 200 windows");
    // Several windows pass each second, so more jumps than this cannot all be corrections of the clock.
    assert!(clock_jumps <= 50);
    server.finish().succeeded().without_warnings().printed("right");
}

#[test]
fn other_ways_of_recording_give_whole_windows_too() {
    // On a shared GPU, every thread can spend a whole short window inside one wait.
    let gpu = OnGpu::alone();
    for (index, flags) in
        ["--standby --graph-origins", "--standby --sys-trace", "--keep 1s"].into_iter().enumerate()
    {
        let server = serve(&gpu, flags, "@workloads busy_server");
        // The launches that were captured into the graph have no kernels, so they must have left the ring.
        sleep(Duration::from_millis(1100));
        for round in 1..=3 {
            if flags != "--keep 1s" {
                gpu.gputrace("start");
            }
            sleep(Duration::from_millis(100));
            gpu.gputrace("snapshot").without_warnings();
            check_window(&gpu, &format!("snapshot_{}", 3 * index + round), true);
            if flags != "--keep 1s" {
                gpu.gputrace("stop").without_warnings();
                check_window(&gpu, &format!("window_{}", 3 * index + round), true);
                sleep(Duration::from_millis(400));
            }
        }
        server.finish().succeeded().without_warnings().printed("right");
    }
}

#[test]
fn starting_and_attaching_do_not_break_a_capture() {
    let gpu = OnGpu::shared();
    let server = serve(&gpu, "--standby", "@workloads capturing_server");
    for _ in 0..5 {
        gpu.gputrace("start --duration 200ms").without_warnings().printed("counting_kernel");
        sleep(Duration::from_millis(400));
    }
    server.finish().succeeded().without_warnings().printed("right");

    let server = Server::start(gpu.command("@workloads capturing_server"));
    for _ in 0..3 {
        gpu.gputrace(&format!("--attach {} --attach-duration-msec 200", server.pid()))
            .without_warnings()
            .said("counting_kernel");
    }
    server.finish().succeeded().printed("right");
}

/// Attaches twice to a fresh process, which must then end with the right results.
fn attach_to_a_fresh(program: &str) {
    let sandbox = Sandbox::default();
    let server = Server::start(sandbox.command(program));
    for _ in 0..2 {
        let line = format!("--attach {} --attach-duration-msec 300 --strict", server.pid());
        let finished = sandbox.gputrace(&line).without_warnings();
        if program.contains("busy_server") {
            assert!(check_window(&sandbox, ".", false).kernels > 0);
        } else {
            finished.said("server.py:");
        }
    }
    assert_eq!(server.finish().succeeded().printed("right").stderr, "");
}

#[test]
fn fifty_attaches_to_fresh_processes_harm_none() {
    let _gpu = OnGpu::alone();
    let programs = [
        "python3 @server.py eager",
        "@workloads busy_server",
        "python3 @server.py graph",
        "@workloads busy_server",
    ];
    let programs = Vec::from_iter(programs.into_iter().cycle().take(50));
    std::thread::scope(|scope| {
        for batch in programs.chunks(5) {
            scope.spawn(|| batch.iter().copied().for_each(attach_to_a_fresh));
        }
    });
}

#[test]
fn a_planted_garbage_collection_triggers_one_snapshot_that_names_it() {
    let gpu = OnGpu::alone();
    let server = serve(
        &gpu,
        "--snapshot-on step:8x --snapshot-interval 0 -f none",
        "python3 @server.py eager collect",
    );
    server.wait_until_it_says("capture: snapshot_1");
    let top = gpu.gputrace("top -n 3").printed("steps a second").printed("server.py:").stdout;
    server.finish().succeeded().without_warnings();
    assert!(!gpu.path("snapshot_2").exists());
    let planted = line_with("server.py", |line| line.ends_with("# the planted collection"));
    let summary =
        gpu.gputrace("report snapshot_1 -f none").printed("This snapshot was taken because a step");
    println!(
        "{top}\n{}",
        summary.printed(&format!("more of garbage collection at server.py:{planted}.")).stdout
    );
}

#[test]
fn graph_origins_and_samples_work_in_a_window() {
    let gpu = OnGpu::counting();
    let server = serve(&gpu, "--standby --pc-sampling", "python3 @server.py graph");
    let gated_line = line_with("server.py", |line| line.contains("functional.silu"));
    let summary = gpu.gputrace("start --duration 2s").without_warnings();
    println!(
        "{}",
        summary.printed(&format!("server.py:{gated_line}")).printed("LINE IN A KERNEL").stdout
    );
    server.finish().succeeded().printed("right");
}
