//! However a program ends, its finished GPU work is kept and its unfinished work is named.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use gputrace_tests::{Finished, Sandbox, assert_within};

use crate::OnGpu;

const ELEVEN: [&str; 2] = ["10 x early_kernel", "1 x slow_kernel"];
const TWELVE: [&str; 3] = ["10 x early_kernel", "1 x later_kernel", "1 x slow_kernel"];
/// A shell that runs these tests in the background would have them ignore Ctrl-C.
const GPUTRACE: &str = "env --default-signal @gputrace -T";

fn run(sandbox: &Sandbox, arguments: &str) -> Finished {
    println!("{arguments}");
    sandbox.run(&format!("{GPUTRACE} {arguments}"))
}

fn timed_kernels(sandbox: &Sandbox) -> Vec<String> {
    let mut kernels = sandbox.table("kernel_trace.csv");
    kernels.rows.retain(|kernel| !kernel.text("Duration").is_empty());
    kernels.tally("Kernel_Name")
}

/// Sends a signal soon after the program has printed a line: to the pid on it, or else to gputrace.
/// Returns what `just_before` gives.
fn interrupt<T>(
    sandbox: &Sandbox,
    arguments: &str,
    signal: i32,
    just_before: impl Fn(&Sandbox) -> T,
) -> T {
    let mut command = sandbox.command(&format!("{GPUTRACE} {arguments}"));
    let mut gputrace = command.stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(gputrace.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let pid = line.parse().unwrap_or(gputrace.id());
    // Out of step with the periodic flush.
    std::thread::sleep(Duration::from_millis(230));
    let seen = just_before(sandbox);
    Finished::of(sandbox.command("sh -c").arg(format!("kill -{signal} {pid}"))).succeeded();
    assert_eq!(gputrace.wait().unwrap().code(), Some(128 + signal));
    seen
}

/// The kernels that `busy` launched, and those that it saw finish.
fn progress(sandbox: &Sandbox) -> [u64; 2] {
    let bytes = std::fs::read(sandbox.path("progress")).unwrap();
    [0, 1].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}

#[test]
fn no_ending_that_can_be_caught_loses_a_record() {
    let endings = [
        ("by_return", 0),
        ("by_exit_call", 3),
        ("by_quick_exit", 4),
        ("by_exec", 5),
        ("by_reset", 0),
        ("by_abort", 128 + 6),
        ("by_crash", 128 + 11),
        ("by_crash_beside_exit", 128 + 11),
        ("by_signal 2", 128 + 2),
        ("by_signal 15", 128 + 15),
        ("by_one_shot_handler", 128 + 15),
    ];
    let check = |(ending, status)| {
        let gpu = OnGpu::shared();
        assert_eq!(run(&gpu, &format!("-- @workloads {ending}")).exited(status).stdout, "");
        assert_eq!(timed_kernels(&gpu), ELEVEN, "{ending}");
        assert_eq!(
            gpu.table("cuda_api_trace.csv").with("Function", "cudaLaunchKernel").rows.len(),
            11
        );
        assert!(!gpu.path("incomplete.csv").exists(), "{ending}");
    };
    std::thread::scope(|scope| {
        endings.into_iter().for_each(|ending| _ = scope.spawn(move || check(ending)))
    });
}

#[test]
fn a_default_action_that_was_restored_is_caught_again() {
    let gpu = OnGpu::shared();
    interrupt(&gpu, "-- @workloads by_restored_default", 15, |_| ());
    assert_eq!(timed_kernels(&gpu), ELEVEN);
    assert!(!gpu.path("incomplete.csv").exists());
}

#[test]
fn a_programs_own_handlers_work_as_they_do_alone() {
    let gpu = OnGpu::shared();
    run(&gpu, "-- @workloads own_handler").succeeded().without_warnings();
    assert_eq!(timed_kernels(&gpu), TWELVE);
}

#[test]
fn recording_goes_on_after_an_exec_that_failed() {
    let gpu = OnGpu::shared();
    run(&gpu, "-- @workloads failed_exec").succeeded().without_warnings();
    assert_eq!(timed_kernels(&gpu), TWELVE);
    run(&gpu, "-- @workloads failed_exec 9").exited(128 + 9).said("did not finish recording");
}

#[test]
fn a_signal_in_the_middle_of_a_launch_loses_nothing_that_finished() {
    let gpu = OnGpu::alone();
    for (flags, threads, signal) in
        [("", 1, 15), ("", 1, 2), ("", 4, 15), ("--pmc SQ_WAVES --kernel-trace", 1, 15)]
    {
        let [_, finished_before] = interrupt(
            &gpu,
            &format!("{flags} --stats -- @workloads busy {threads}"),
            signal,
            progress,
        );
        assert!(
            !gpu.path("incomplete.csv").exists()
                || !gpu.read("incomplete.csv").contains("may be missing")
        );
        // A thread that runs on during the flush launches more, which it would not have lived to do alone.
        let timed = gpu.table("kernel_stats.csv").total("Calls");
        println!(
            "{flags} {threads} threads: {finished_before} finished before the signal, {timed} timed"
        );
        assert!(finished_before >= 400 && timed >= finished_before);
        if !flags.is_empty() {
            assert!(
                crate::waves(&gpu.table("counter_collection.csv")).len() as u64 >= finished_before
            );
        }
    }
}

#[test]
fn sigkill_loses_nothing_when_idle_and_little_when_busy() {
    let gpu = OnGpu::alone();
    run(&gpu, "-- @workloads by_kill_when_idle").exited(128 + 9).said("did not finish recording");
    assert_eq!(timed_kernels(&gpu), ELEVEN);
    for threads in [1, 4] {
        interrupt(&gpu, &format!("--stats -- @workloads busy {threads}"), 9, |_| ());
        let launched = progress(&gpu)[0];
        let timed = gpu.table("kernel_stats.csv").total("Calls");
        println!("SIGKILL with {threads} threads: {timed} of {launched} kernels");
        assert!(launched > 10_000 && timed + 2000 * threads >= launched);
        assert!(gpu.path("incomplete.csv").exists());
    }
}

#[test]
fn a_hung_kernel_is_named_with_its_stream_and_ranges() {
    let gpu = OnGpu::alone();
    run(&gpu, "--kernel-trace --stats --timeout 3 -- @workloads hang 6000").exited(124).said(
        "still in flight: slow_kernel(unsigned long long) on stream 1, launched in step > exchange, with 2 more waiting behind it",
    );
    assert_eq!(timed_kernels(&gpu), TWELVE);
    assert_within(
        2.0,
        gpu.table("kernel_stats.csv").only("Name", "slow_kernel").number("MaxNs"),
        30e6,
        "slow_kernel",
    );
    assert_eq!(
        gpu.table("incomplete.csv").cells("Reason")[0],
        "the program was ended by --timeout"
    );
}

#[test]
fn a_kernel_that_faulted_is_named_and_those_before_keep_their_times() {
    let gpu = OnGpu::alone();
    for (in_graph, others) in [(0, ""), (1, " or 1 other launched with it")] {
        run(&gpu, &format!("-- @workloads fault {in_graph}"))
            .exited(1)
            .said(&format!("the GPU faulted with an illegal address, in faulty_kernel(int*){others} on stream 1, launched in step"));
        assert_eq!(timed_kernels(&gpu), ["11 x early_kernel", "1 x slow_kernel"]);
    }
    run(&gpu, "-P 0:60:1 -- @workloads fault 0")
        .exited(1)
        .said("the GPU faulted with an illegal address, in some of the work")
        .said("still in flight: faulty_kernel(int*)");
}
