//! Python's workers and Ctrl-C, and other profilers in the program.

use gputrace_tests::{Sandbox, peers};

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
    gpu.run("env --default-signal @gputrace -- python3 @awkward.py interrupted")
        .exited(128 + 2)
        .said("KeyboardInterrupt");
    assert_eq!(sines(&gpu), ["5"]);
}

/// Requires the program to end well, with the one warning.
fn beside_rival(gpu: &OnGpu, tool: &str, program: &str) {
    let finished = gpu
        .gputrace(&format!("--strict -- {program}"))
        .said(&format!("the program started {tool}"));
    assert_eq!(finished.stderr.matches("gputrace: warning").count(), 1, "{}", finished.stderr);
    assert!(finished.stdout.ends_with("done\n"), "{}", finished.stdout);
}

#[test]
fn torch_profiler_runs_on_and_takes_nothing_from_us() {
    let gpu = OnGpu::shared();
    beside_rival(&gpu, "torch.profiler", "python3 @awkward.py profiled");
    assert_eq!(sines(&gpu), ["8"]);
}

#[test]
fn proton_runs_on_and_takes_nothing_from_us() {
    let gpu = OnGpu::shared();
    beside_rival(&gpu, "Proton", "python3 @awkward.py proton");
    assert_eq!(sines(&gpu), ["8"]);
}

#[test]
fn jaxs_profiler_runs_on_and_takes_nothing_from_us() {
    let gpu = OnGpu::shared();
    beside_rival(&gpu, "jax.profiler", "python3 @jax_profiled.py");
    let kernels = gpu.table("kernel_trace.csv").rows;
    assert_eq!(
        kernels.iter().filter(|kernel| kernel.text("Kernel_Name").contains("sine")).count(),
        8,
        "{kernels:?}"
    );
}

#[test]
fn a_profiler_that_never_subscribes_takes_nothing_from_us() {
    const PROGRAM: &str = "
import ctypes, sys, cupy
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
rival = ctypes.CDLL(sys.argv[2])
# The first profile begins before CUDA does.
for _ in range(2):
    rival.start_profile()
    values = cupy.empty(64, dtype=cupy.float32)
    for _ in range(3):
        cupy.sin(values, out=values)
    rival.stop_profile()
    cupy.sin(values, out=values)
ctypes.CDLL(None).fflush(None)
print('done')";
    let gpu = OnGpu::shared();
    gpu.write("rival.py", PROGRAM);
    let program = format!("python3 rival.py {} @libkineto.so", peers::cupti(&gpu));
    beside_rival(&gpu, "a profiler in libkineto.so", &program);
    assert_eq!(gpu.table("kernel_trace.csv").rows.len(), 8);
}
