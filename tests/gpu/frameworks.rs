//! Well-known frameworks and launchers, whose counts must equal nsys's.

use gputrace_tests::{Row, Sandbox, peers};

use crate::OnGpu;

const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe -n 2";
const RANK: &str = "python3 @frameworks.py rank";

/// Runs `lines`, which must leave their traces in the sandbox, while nsys runs `program`.
fn beside_nsys(program: &str, lines: &[&str]) -> OnGpu {
    let gpu = OnGpu::shared();
    let theirs = Sandbox::default();
    // A compiler's cache would make one tool's run differ from the other's.
    let cold = |sandbox: &Sandbox| {
        let caches = ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR"];
        format!(
            "env {}",
            caches.map(|name| format!("{name}={}", sandbox.path(name).display())).join(" ")
        )
    };
    let expected = std::thread::scope(|scope| {
        let nsys =
            scope.spawn(|| peers::nsys_counts(&theirs, &format!("{} {program}", cold(&theirs))));
        for line in lines {
            let finished =
                gpu.run(&format!("{} {line}", cold(&gpu))).succeeded().without_warnings();
            println!("{line}\n{}{}", finished.stdout, finished.stderr);
        }
        nsys.join().unwrap()
    });
    println!("{program}: nsys's kernels, copies, memsets and bytes: {expected:?}");
    assert_eq!(peers::our_counts(&gpu), expected, "{program}");
    assert!(expected[0] > 0);
    gpu
}

fn framework(names: &str) -> OnGpu {
    let program = format!("python3 @frameworks.py {names}");
    beside_nsys(&program, &[&format!("@gputrace --stats -- {program}")])
}

/// The three jobs share one process, since importing PyTorch takes longer than any of them.
#[test]
fn transformers_torch_compile_and_triton() {
    let gpu = framework("generate compiled triton");
    assert_eq!(
        gpu.table("range_stats.csv").only("Path", "transformer > attention").integer("Calls"),
        4 * 32
    );
    let is_compiled_node = |kernel: &Row| {
        kernel.text("Kernel_Name").starts_with("triton_") && !kernel.text("Graph_Id").is_empty()
    };
    assert!(gpu.table("kernel_trace.csv").rows.iter().any(is_compiled_node));
    gputrace_tests::analysis::check_variants(&gpu);
}

#[test]
fn jax() {
    framework("jax");
}

#[test]
fn cupy() {
    framework("cupy");
}

/// Rank 1 does twice the products of rank 0.
fn check_ranks(gpu: &Sandbox) {
    let ranks = gpu.table("rank_stats.csv");
    assert_eq!(ranks.cells("Label"), ["rank 0", "rank 1"]);
    assert!(ranks.rows[1].integer("Kernels") >= ranks.rows[0].integer("Kernels") + 10, "{ranks:?}");
}

#[test]
fn torchrun_is_wrapped() {
    let program =
        "python3 -m torch.distributed.run --standalone --nproc-per-node 2 @frameworks.py rank";
    check_ranks(&beside_nsys(program, &[&format!("@gputrace --stats -- {program}")]));
}

#[test]
fn mpirun_is_wrapped() {
    let program = format!("{MPIRUN} {RANK}");
    check_ranks(&beside_nsys(&program, &[&format!("@gputrace --stats -- {program}")]));
}

#[test]
fn mpirun_starts_gputrace() {
    let lines = [&format!("{MPIRUN} @gputrace -f none -- {RANK}"), "@gputrace report ."];
    check_ranks(&beside_nsys(&format!("{MPIRUN} {RANK}"), &lines));
}
