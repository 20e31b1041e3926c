//! The three main commands, on a driver-API program, a CUDA C++ program and PyTorch.

use gputrace_tests::cuda::main_commands::{self, assert_work_follows_its_call};
use gputrace_tests::{Sandbox, peers};

use crate::{OnGpu, waves};

/// Traces the program, summarises it and runs it under nsys, all side by side. Returns the number of kernels.
fn trace_and_summarise(program: &str) -> u64 {
    let traced = OnGpu::shared();
    let summarised = Sandbox::default();
    let theirs = std::thread::scope(|scope| {
        let nsys = scope.spawn(|| peers::nsys_counts(&Sandbox::default(), program));
        scope.spawn(|| {
            summarised
                .gputrace(&format!("--kernel-trace --stats -- {program}"))
                .without_warnings()
                .said("KERNEL_DISPATCH")
        });
        traced.gputrace(&format!("--sys-trace -- {program}")).without_warnings();
        nsys.join().unwrap()
    });
    assert_work_follows_its_call(&traced);
    let ours = peers::our_counts(&traced);
    println!("{program}: kernels, copies, memsets, bytes copied: {ours:?}");
    assert_eq!(ours, theirs);

    let kernels = summarised.table("kernel_trace.csv");
    let stats = summarised.table("kernel_stats.csv");
    assert_eq!(
        [stats.total("Calls"), stats.total("TotalDurationNs")],
        [ours[0], kernels.total("Duration")]
    );
    assert!(kernels.rows.iter().all(|kernel| kernel.integer("Thread_Id") > 0));
    ours[0]
}

/// Collects the counters of `counters.yaml`, and returns the waves of each dispatch of `kernel`.
fn count(program: &str, kernel: &str) -> Vec<u64> {
    let gpu = OnGpu::counting();
    gpu.write("input.yaml", include_str!("../inputs/counters.yaml"));
    gpu.gputrace(&format!("-i input.yaml --kernel-names {kernel} -T -- {program}"))
        .without_warnings();
    let waves = waves(&gpu.table("pmc_1/counter_collection.csv"));
    main_commands::assert_input_file_counters(&gpu, kernel, waves.len());
    waves
}

#[test]
fn vector_ops_is_traced() {
    assert_eq!(trace_and_summarise("@vector-ops"), 16);
}

#[test]
fn vector_ops_is_counted() {
    main_commands::check_counters(&OnGpu::counting());
}

#[test]
fn cuda_with_a_static_runtime() {
    assert_eq!(trace_and_summarise("@workloads mixed"), 23);
    assert_eq!(count("@workloads mixed", "divide_kernel"), [1024 * 256 / 32; 3]);
}

#[test]
fn pytorch_is_traced() {
    assert!(trace_and_summarise("python3 @train.py 20") > 20 * 20);
}

#[test]
fn pytorch_is_counted() {
    // Python's first start compiles PyTorch's modules, and the other tests of counters need not wait for that.
    let warming = OnGpu::shared();
    warming.run("python3 @train.py 1").succeeded();
    drop(warming);
    assert_eq!(count("python3 @train.py 20", "vectorized_layer_norm_kernel").len(), 20);
}

#[test]
fn text_and_json_input_files() {
    let gpu = OnGpu::alone();
    gpu.write("input.txt", include_str!("../inputs/counters.txt"));
    gpu.gputrace("-i input.txt -- @vector-ops").without_warnings();
    let busy = gpu.table("pmc_1/counter_collection.csv").with("Counter_Name", "GPUBusy");
    assert_eq!(busy.rows.len(), 16);
    assert!(
        busy.rows.iter().all(|row| (10.0..=100.0).contains(&row.number("Counter_Value"))),
        "{busy:?}"
    );
    assert_eq!(
        gpu.table("pmc_2/counter_collection.csv").tally("Counter_Name"),
        ["16 x GRBM_GUI_ACTIVE"]
    );

    gpu.write("input.json", include_str!("../inputs/counters.json"));
    gpu.gputrace("-i input.json --kernel-names divide_kernel,devide_kernel -- @vector-ops")
        .said("input.json:4:42: a stray `;` is ignored")
        .said("no kernel is named `devide_kernel`. Nearest that ran: divide_kernel");
    assert_eq!(
        gpu.table("pmc_2/counter_collection.csv").tally("Counter_Name"),
        ["4 x FETCH_SIZE", "4 x WRITE_SIZE"]
    );
}

#[test]
fn demo() {
    let gpu = OnGpu::counting();
    let demo = gpu.gputrace("demo").without_warnings().printed("The host is busy at advice.py:69");
    assert!(!demo.stderr.contains("there is no GPU"));
    assert_eq!(gpu.table("gputrace-demo/trace/kernel_trace.csv").rows.len(), 16);
    assert_eq!(waves(&gpu.table("gputrace-demo/counters/pmc_1/counter_collection.csv")).len(), 4);
}

#[test]
fn doctor_finds_all_well_and_notices_what_is_not() {
    let gpu = OnGpu::counting();
    let finished = gpu
        .gputrace("doctor")
        .printed("ok tracing the sample gave 16 launches and 25,165,824 bytes, as it should");
    println!(
        "{}",
        finished
            .printed("ok counters the sample gave 524,288 warps_launched")
            .printed("ok versions")
            .stdout
    );
    let hidden = gpu.run("env CUDA_VISIBLE_DEVICES=-1 @gputrace doctor");
    hidden.exited(1).printed("PROBLEM driver the NVIDIA driver has no usable GPU");
}

#[test]
fn a_gpu_program_with_a_cleared_environment_is_named() {
    let libraries = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let finished = OnGpu::shared()
        .attempt(&format!("--strict -- env -i LD_LIBRARY_PATH={libraries} @workloads ticks 500"));
    finished
        .exited(125)
        .said("workloads used a GPU and was not traced: it was started with a cleared environment");
}
