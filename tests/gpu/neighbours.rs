//! Python's workers and Ctrl-C, and other profilers in the program.

use gputrace_tests::{Finished, Sandbox, peers};

use crate::OnGpu;

/// How many timed `sin` kernels each process has, from the fewest up.
fn sines(sandbox: &Sandbox) -> Vec<String> {
    let mut kernels = sandbox.table("kernel_trace.csv");
    kernels.rows.retain(|kernel| kernel.text("Kernel_Name").contains("sin_kernel"));
    assert!(
        kernels.rows.iter().all(|kernel| (1..1_000_000_000).contains(&kernel.integer("Duration")))
    );
    assert!(!sandbox.path("incomplete.csv").exists());
    let tally = kernels.tally("Process_Id");
    let mut counts: Vec<_> =
        tally.iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect();
    counts.sort();
    counts
}

#[test]
fn every_kind_of_worker_appears_once() {
    let gpu = OnGpu::shared();
    gpu.write("wrapper.sh", "\"$@\" && echo wrapped");
    let finished = gpu.gputrace("-- sh wrapper.sh python3 @awkward.py workers").without_warnings();
    assert_eq!(finished.stdout, "wrapped\n");
    assert_eq!(sines(&gpu), ["1", "2", "3", "4"]);
}

#[test]
fn torchrun_ranks_appear_once() {
    let gpu = OnGpu::shared();
    gpu.gputrace("-- python3 -m torch.distributed.run --nproc-per-node 2 @awkward.py rank")
        .without_warnings();
    assert_eq!(sines(&gpu), ["1", "2"]);
}

#[test]
fn an_uncaught_keyboard_interrupt_loses_nothing() {
    let gpu = OnGpu::shared();
    Finished::of(
        &mut gpu.command("env --default-signal @gputrace -- python3 @awkward.py interrupted"),
    )
    .exited(128 + 2)
    .said("KeyboardInterrupt");
    assert_eq!(sines(&gpu), ["5"]);
}

#[test]
fn torch_profiler_runs_on_and_takes_nothing_from_us() {
    let gpu = OnGpu::shared();
    let finished = gpu
        .gputrace("--strict -- python3 @awkward.py profiled")
        .said("the program started torch.profiler");
    assert_eq!(finished.stderr.matches("gputrace: warning").count(), 1, "{}", finished.stderr);
    assert_eq!(finished.stdout, "done\n");
    assert_eq!(sines(&gpu), ["8"]);
}

#[test]
fn a_tool_that_got_to_cupti_first_is_named() {
    const RIVAL: &str = "
import ctypes, sys
cupti, handle = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
callback = ctypes.CDLL('libm.so.6').cos
print(ctypes.CDLL(None).cuptiSubscribe(ctypes.byref(handle), callback, None), ctypes.CDLL('libcuda.so.1').cuInit(0))";
    let gpu = OnGpu::shared();
    gpu.write("rival.py", RIVAL);
    let finished =
        gpu.gputrace(&format!("--timeout 20 -- python3 rival.py {}", peers::cupti(&gpu)));
    assert_eq!(finished.said("CUPTI is already held by a profiler in libm.so.6").stdout, "0 0\n");
}
