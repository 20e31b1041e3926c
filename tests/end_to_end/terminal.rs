//! Ctrl-C, Ctrl-Z, signals to a process group, and progress.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use gputrace_tests::{Finished, Sandbox, program};

/// Prints each signal that reaches it. Python's own handlers would merge two that come close together.
const LISTENER: &str = "
import os, signal, sys
watched = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
if sys.argv[1:]: os.setpgid(0, 0)
print('listening', os.isatty(0), flush=True)
got = [signal.sigwait(watched).name]
while more := signal.sigtimedwait(watched, 1): got.append(signal.Signals(more.si_signo).name)
print('got', *got, end='.\\n')";

fn at_a_terminal(sandbox: &Sandbox, dialogue: &[&str]) -> String {
    let mut command = sandbox.command("python3 -c");
    command.arg(include_str!("../oracles/terminal.py")).args(dialogue);
    command.env("G", program("gputrace")).env("M", program("markers"));
    Finished::of(&mut command).succeeded().stdout
}

#[test]
fn ctrl_c_arrives_once_and_the_outputs_are_written() {
    let sandbox = Sandbox::default();
    sandbox.write("listen.py", LISTENER);
    // The second time, the program leaves the terminal's process group.
    for argument in ["", "apart"] {
        let line =
            format!("$G --marker-trace -- sh -c '$M many 1; exec python3 listen.py {argument}'\n");
        let shown =
            at_a_terminal(&sandbox, &[&line, "listening True", "\x03", "marker_api_trace.csv"]);
        assert!(shown.contains("got SIGINT."), "{shown}");
    }
}

#[test]
fn the_job_stops_and_goes_on_as_the_program_does() {
    let sandbox = Sandbox::default();
    let run = |script| {
        format!("$G --marker-trace -- sh -c '{script}; read word; echo \"<$word>\"; exit 7'\n")
    };
    let go_on = ["fg\n", "exit 7", "typed\n", "<typed>", "echo status $?\n", "status 7"];
    let ready = "echo re''ady";
    at_a_terminal(
        &sandbox,
        &[&[&run(ready.to_owned()), "ready\r\n", "\x1a", "Stopped"], &go_on[..]].concat(),
    );
    at_a_terminal(&sandbox, &[&[&run("kill -TSTP $$".into()), "Stopped"], &go_on[..]].concat());
    let ignoring = run(format!("trap \"\" TSTP; {ready}"));
    let shown =
        at_a_terminal(&sandbox, &[&[&ignoring, "ready\r\n", "\x1a", "^Z"], &go_on[2..]].concat());
    assert!(!shown.contains("Stopped"), "{shown}");
}

#[test]
fn a_signal_arrives_once_whether_it_is_for_gputrace_or_for_its_group() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("@gputrace --marker-trace -- python3 -c");
    let mut gputrace =
        command.arg(LISTENER).process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(gputrace.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    let script =
        "kill -TERM -$0; sleep 0.2; kill -TERM $0; sleep 0.2; kill -USR1 -$0; kill -TERM -$0";
    Finished::of(sandbox.command("sh -c").args([script, &gputrace.id().to_string()])).succeeded();
    assert_eq!(lines.next().unwrap(), "got SIGTERM SIGTERM SIGUSR1 SIGTERM.");
    assert!(gputrace.wait().unwrap().success());
}

#[test]
fn a_signal_that_is_still_pending_when_the_program_ends_does_not_reach_gputrace() {
    let sandbox = Sandbox::default();
    // gputrace is held until the program has ended, and then reads SIGCHLD first, since that has the lower number.
    // SIGXCPU stands in for Ctrl-Z's SIGTSTP here, because SIGCONT would discard a pending SIGTSTP.
    let script = "kill -STOP $PPID; kill -XCPU $PPID; (sleep 0.3; kill -CONT $PPID) & exit 7";
    let finished = Finished::of(sandbox.command("@gputrace --marker-trace -- sh -c").arg(script));
    assert_eq!(finished.status, 7, "{}", finished.stderr);
}

#[test]
fn a_long_conversion_shows_progress_only_on_a_terminal() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f none -- @markers many 100000");
    let piped = sandbox.gputrace("report . -f rocpd -d piped");
    assert!(!piped.stderr.contains(['\r', '%']), "{}", piped.stderr);
    at_a_terminal(&sandbox, &["$G report . -f rocpd\n", "gputrace: writing", "\x03", ""]);
}
