//! The three main commands, on a driver-API program, a CUDA C++ program and PyTorch.

use std::collections::HashMap;

use gputrace_tests::{Finished, Sandbox, peers};

use crate::{OnGpu, waves};

/// Every kernel and copy has the id and thread of a recorded call, and starts after that call does.
fn assert_work_follows_its_call(sandbox: &Sandbox) {
    let files = sandbox.list(".");
    let rows = |endings: &[&str]| -> Vec<_> {
        let files = files.iter().filter(|name| endings.iter().any(|ending| name.ends_with(ending)));
        files.flat_map(|name| sandbox.table(name).rows).collect()
    };
    let mut calls = HashMap::new();
    for call in rows(&["_api_trace.csv"]) {
        assert_eq!(calls.insert(call.integer("Correlation_Id"), call), None, "ids are unique");
    }
    let work = rows(&["kernel_trace.csv", "memory_copy_trace.csv", "memory_set_trace.csv"]);
    let delays = work.iter().map(|work| {
        let call = &calls[&work.integer("Correlation_Id")];
        assert_eq!(work.cells("Process_Id Thread_Id"), call.cells("Process_Id Thread_Id"));
        assert!(
            ["Launch", "Memcpy", "Memset"].iter().any(|verb| call.text("Function").contains(verb)),
            "{call:?} {work:?}"
        );
        work.integer("Start_Timestamp") as i64 - call.integer("Start_Timestamp") as i64
    });
    let least = delays.min().unwrap();
    println!("least time from a call's start to its work's: {least} ns");
    assert!(least > 0);
}

/// Returns the number of kernels.
fn trace_and_summarise(program: &str) -> u64 {
    let gpu = OnGpu::shared();
    gpu.gputrace(&format!("--sys-trace -- {program}")).without_warnings();
    assert_work_follows_its_call(&gpu);
    let ours = peers::our_counts(&gpu);
    println!("{program}: kernels, copies, memsets, bytes copied: {ours:?}");
    assert_eq!(ours, peers::nsys_counts(&gpu, program));

    gpu.gputrace(&format!("--kernel-trace --stats -- {program}"))
        .without_warnings()
        .said("KERNEL_DISPATCH");
    let (kernels, stats) = (gpu.table("kernel_trace.csv"), gpu.table("kernel_stats.csv"));
    assert_eq!(
        [stats.total("Calls"), stats.total("TotalDurationNs")],
        [ours[0], kernels.total("Duration")]
    );
    assert!(kernels.rows.iter().all(|kernel| kernel.integer("Thread_Id") > 0));
    ours[0]
}

/// Returns the waves of each dispatch of `kernel`.
fn count(program: &str, kernel: &str) -> (Finished, Vec<u64>) {
    let gpu = OnGpu::alone();
    gpu.write("input.yaml", include_str!("../inputs/counters.yaml"));
    let finished = gpu.gputrace(&format!("-i input.yaml --kernel-names {kernel} -T -- {program}"));
    let (first, second) =
        (gpu.table("pmc_1/counter_collection.csv"), gpu.table("pmc_2/counter_collection.csv"));
    let waves = waves(&first);
    let each = |names: &[&str]| {
        names.iter().map(|name| format!("{} x {kernel} {name}", waves.len())).collect::<Vec<_>>()
    };
    assert_eq!(
        first.tally("Kernel_Name Counter_Name"),
        each(&["GRBM_COUNT", "GUI_ACTIVE", "SQ_WAVES"])
    );
    assert_eq!(second.tally("Kernel_Name Counter_Name"), each(&["FETCH_SIZE", "WRITE_SIZE"]));
    assert!(
        first
            .rows
            .iter()
            .all(|row| row.number("Counter_Value") > 0.0 && row.integer("Duration") > 0)
    );
    assert!(second.rows.iter().all(|row| row.number("Counter_Value") >= 0.0));
    (finished, waves)
}

#[test]
fn vector_ops() {
    assert_eq!(trace_and_summarise("@vector-ops"), 16);
    let (finished, waves) = count("@vector-ops", "divide_kernel");
    assert_eq!(waves, [(1 << 20) / 32; 4]);
    assert_eq!(
        finished.without_warnings().stdout.matches("16 launches gave the right results").count(),
        2
    );
}

#[test]
fn cuda_with_a_static_runtime() {
    assert_eq!(trace_and_summarise("@workloads mixed"), 23);
    assert_eq!(count("@workloads mixed", "divide_kernel").1, [1024 * 256 / 32; 3]);
}

#[test]
fn pytorch() {
    assert!(trace_and_summarise("python3 @train.py 20") > 20 * 20);
    let (finished, waves) = count("python3 @train.py 20", "vectorized_layer_norm_kernel");
    assert_eq!(waves.len(), 20);
    finished.without_warnings();
}

#[test]
fn text_and_json_input_files() {
    let gpu = OnGpu::alone();
    gpu.write("input.txt", include_str!("../inputs/counters.txt"));
    gpu.gputrace("-i input.txt -- @vector-ops").without_warnings();
    let busy = gpu.table("pmc_1/counter_collection.csv").with("Counter_Name", "GPUBusy");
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
    let gpu = OnGpu::alone();
    assert!(!gpu.gputrace("demo").without_warnings().stderr.contains("recorded earlier"));
    assert_eq!(gpu.table("gputrace-demo/trace/kernel_trace.csv").rows.len(), 16);
    assert_eq!(waves(&gpu.table("gputrace-demo/counters/pmc_1/counter_collection.csv")).len(), 4);
}

#[test]
fn doctor_finds_all_well_and_notices_what_is_not() {
    let gpu = OnGpu::alone();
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
    let hidden = Finished::of(&mut gpu.command("env CUDA_VISIBLE_DEVICES=-1 @gputrace doctor"));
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
