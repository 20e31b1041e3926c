//! Programs that a profiler could easily harm, or whose records it could lose without noticing.

use gputrace_tests::{Finished, Sandbox};

/// Enough to fill several pages, each of which takes system calls.
const MANY: u64 = 50_000;

/// Runs the program alone and then profiled, and requires that all of its marks named `work` were recorded.
#[track_caller]
fn assert_unharmed_and_whole(program: &str, marks: u64) -> Sandbox {
    let command = format!("@hazards {program} {marks}");
    Sandbox::default().run(&command).succeeded();
    let sandbox = Sandbox::default();
    sandbox.gputrace(&format!("--marker-trace --stats --strict -- {command}")).without_warnings();
    let statistics = sandbox.table("marker_api_stats.csv");
    assert_eq!(statistics.only("Name", "work").integer("Calls"), marks, "{program}");
    sandbox
}

/// Only root can change its user or its root folder.
fn is_root() -> bool {
    let is_root = Sandbox::default().run("id -u").stdout == "0\n";
    if !is_root {
        eprintln!("skipped, since it needs root");
    }
    is_root
}

#[test]
fn a_cancelled_thread_ends_at_its_own_cancellation_point() {
    assert_unharmed_and_whole("cancel", MANY);
}

#[test]
fn markers_fit_on_a_small_signal_stack() {
    assert_unharmed_and_whole("small-stack", MANY);
}

#[test]
fn no_call_changes_errno() {
    assert_unharmed_and_whole("keep-errno", MANY);
}

#[test]
fn a_marker_in_a_signal_handler_is_kept_even_if_it_interrupts_another() {
    assert_unharmed_and_whole("reenter", 500);
}

#[test]
fn recording_goes_on_after_a_handler_jumps_out_of_a_marker() {
    assert_unharmed_and_whole("jump", 500);
}

#[test]
fn recording_goes_on_whatever_the_program_does_with_descriptors() {
    for program in ["no-descriptors", "close-descriptors", "take-descriptors"] {
        assert_unharmed_and_whole(program, MANY);
    }
}

#[test]
fn recording_goes_on_without_privileges_and_no_other_user_can_write_to_the_capture() {
    for program in ["drop-privileges", "jail"].into_iter().filter(|_| is_root()) {
        let sandbox = assert_unharmed_and_whole(program, MANY);
        let mut writable_by_others = sandbox.command("find capture.gputrace -perm /o=w");
        assert_eq!(Finished::of(&mut writable_by_others).succeeded().stdout, "");
    }
}

#[test]
fn a_process_that_cannot_write_at_all_is_reported_with_the_cause_that_it_met() {
    for program in ["daemonise", "unprivileged-worker"].into_iter().filter(|_| is_root()) {
        let sandbox = Sandbox::default();
        let run = sandbox.attempt(&format!("--marker-trace --strict -- @hazards {program} {MANY}"));
        run.exited(125).said("1 process could not write to the capture");
        sandbox.attempt("report . --strict").exited(125).said("Permission denied");
        assert!(sandbox.read("incomplete.csv").contains("could not write to the capture"));
    }
}
