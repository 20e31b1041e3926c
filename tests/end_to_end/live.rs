//! Looking at a program that is still running.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};

use gputrace_tests::Sandbox;

/// Returns once the program has made its ranges. The program goes on when its input is closed.
fn start_waiting(sandbox: &Sandbox, flags: &str, ranges: u32) -> Child {
    let mut command =
        sandbox.command(&format!("@gputrace --marker-trace {flags} -- @markers waits {ranges}"));
    let mut gputrace = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(gputrace.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    gputrace
}

#[test]
fn lines_come_while_it_runs_and_an_unread_terminal_does_not_hold_it_up() {
    let sandbox = Sandbox::default();
    // Far more lines than a pipe holds, and none is read until the program has made them all.
    let mut gputrace = start_waiting(&sandbox, "--live", 20_000);
    let mut lines = BufReader::new(gputrace.stderr.take().unwrap());
    let before =
        lines.by_ref().lines().map(Result::unwrap).take_while(|line| !line.contains("\"waiting\""));
    assert_eq!(before.filter(|line| line.contains(" MARKER ")).count(), 40_000);
    drop(gputrace.stdin.take());
    let mut rest = String::new();
    lines.read_to_string(&mut rest).unwrap();
    assert!(gputrace.wait().unwrap().success() && rest.contains("\"done\""), "{rest}");
}

#[test]
fn lines_can_go_to_a_file() {
    let sandbox = Sandbox::default();
    let finished = sandbox.gputrace("--marker-trace --live-file logs/live.txt -- @markers family");
    assert!(!finished.stderr.contains(" MARKER "));
    assert_eq!(sandbox.read("logs/live.txt").lines().count(), 12);
    sandbox
        .attempt("--live-file /proc/nowhere -- true")
        .exited(2)
        .said("--live-file: cannot write");
}

#[test]
fn report_reads_what_there_is_so_far() {
    let sandbox = Sandbox::default();
    let mut gputrace = start_waiting(&sandbox, "", 10);
    sandbox.gputrace("report . -d early").said("still going");
    assert_eq!(sandbox.table("early/marker_api_trace.csv").rows.len(), 11);
    sandbox.gputrace("report . -d latest --window 1ns");
    assert_eq!(sandbox.table("latest/marker_api_trace.csv").cells("Function"), ["waiting"]);
    drop(gputrace.stdin.take());
    assert!(gputrace.wait_with_output().unwrap().status.success());
    assert_eq!(sandbox.table("marker_api_trace.csv").rows.len(), 12);
}
