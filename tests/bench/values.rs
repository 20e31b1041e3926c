//! Counter values beside ncu's, and beside what the kernels were written to have.

use gputrace_tests::{Sandbox, Table, peers};

const PROGRAM: &str = "@workloads known";
const RUNS: usize = 3;
/// How many counters must agree on the same kernels, and on how many kernels.
const TARGET: (usize, usize) = (20, 4);

const DETERMINISTIC: [&str; 16] = [
    "smsp__warps_launched.sum",
    "sm__ctas_launched.sum",
    "smsp__threads_launched.sum",
    "smsp__inst_executed.sum",
    "smsp__thread_inst_executed.sum",
    "smsp__inst_executed_op_global_ld.sum",
    "smsp__inst_executed_op_global_st.sum",
    "smsp__inst_executed_op_shared_ld.sum",
    "smsp__inst_executed_op_shared_st.sum",
    "smsp__inst_executed_op_branch.sum",
    "sm__inst_executed_pipe_tensor.sum",
    "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum",
    "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
];
const VARYING: [&str; 6] = [
    "gpu__time_duration.sum",
    "gpc__cycles_elapsed.max",
    "sm__cycles_active.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "smsp__inst_issued.sum",
    "dram__bytes.sum",
];

fn collect(sandbox: &Sandbox, counters: &[&str]) -> Table {
    sandbox
        .gputrace(&format!(
            "--pmc {} --replay-mode application -T -- {PROGRAM}",
            counters.join(" ")
        ))
        .without_warnings();
    sandbox.table("counters_by_dispatch.csv")
}

/// Deterministic counters must be equal, and the rest within 5% or ncu's own spread.
pub fn against_ncu(sandbox: &Sandbox) -> bool {
    println!(
        "| Counter | Largest difference from ncu | On | ncu's own spread there | Agrees on |\n| --- | --- | --- | --- | --- |"
    );
    // Replay warms the caches, so the counters that vary are taken in one pass by both tools.
    let exact = agreement(sandbox, &DETERMINISTIC);
    let varying = agreement(sandbox, &VARYING);
    let kernels = exact[0].len();
    let on_all_but = |left_out: usize| {
        let agrees =
            |counter: &&Vec<bool>| (0..kernels).all(|kernel| kernel == left_out || counter[kernel]);
        exact.iter().chain(&varying).filter(agrees).count()
    };
    let on_most = (0..kernels).map(on_all_but).max().unwrap_or(0);
    println!(
        "\n{} counters agree on all {kernels} kernels, and {on_most} on the same {}",
        on_all_but(kernels),
        kernels - 1
    );
    exact.concat().iter().all(|&agrees| agrees) && on_most >= TARGET.0 && kernels > TARGET.1
}

/// For each counter and kernel, whether the two tools' medians agree.
fn agreement(sandbox: &Sandbox, counters: &[&str]) -> Vec<Vec<bool>> {
    let ours: Vec<_> = (0..RUNS).map(|_| collect(sandbox, counters)).collect();
    let theirs: Vec<_> = (0..RUNS).map(|_| peers::ncu(sandbox, counters, PROGRAM)).collect();
    let sorted = |value: &dyn Fn(usize) -> f64| {
        let mut values: [f64; RUNS] = std::array::from_fn(value);
        values.sort_by(f64::total_cmp);
        values
    };
    let compare = |counter: &&str| {
        let results = ours[0].cells("Kernel_Name").into_iter().map(|kernel| {
            let measured = sorted(&|run| ours[run].only("Kernel_Name", &kernel).number(counter));
            let expected = sorted(&|run| {
                theirs[run]
                    .with("Kernel Name", &kernel)
                    .only("Metric Name", counter)
                    .number("Metric Value")
            });
            let median = expected[RUNS / 2];
            let spread = expected[RUNS - 1] - expected[0];
            let difference = (measured[RUNS / 2] - median).abs();
            let allowed =
                if DETERMINISTIC.contains(counter) { 0.0 } else { spread.max(0.05 * median) };
            if difference > allowed {
                eprintln!("{counter} of {kernel}: {measured:?} against {expected:?}");
            }
            let percent = |part: f64| 100.0 * part / median.max(1.0);
            (percent(difference), kernel, percent(spread), difference <= allowed)
        });
        let results: Vec<_> = results.collect();
        let (difference, kernel, spread, _) =
            results.iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("kernels ran");
        let agree = results.iter().filter(|result| result.3).count();
        println!(
            "| `{counter}` | {difference:.2}% | {kernel} | {spread:.2}% | {agree} of {} |",
            results.len()
        );
        results.iter().map(|result| result.3).collect()
    };
    counters.iter().map(compare).collect()
}

pub fn against_closed_forms(sandbox: &Sandbox) -> bool {
    const GIB: f64 = (1 << 30) as f64;
    let table = collect(
        sandbox,
        &[
            "ipc",
            "achieved_occupancy",
            "flop_count_sp",
            "tensor_flop_count",
            "dram_read_bytes",
            "dram_write_bytes",
            "shared_ld_bank_conflict",
        ],
    );
    let gpu = sandbox.table("part_1/agent_info.csv").only("Node_Id", "1");
    let multiprocessors = gpu.number("Cu_Count");
    println!(
        "\n| Kernel | Counter | Measured | Closed form | Difference |\n| --- | --- | --- | --- | --- |"
    );
    let mut met = true;
    // Each row ends with the percentage that its value may be off by.
    for (kernel, counter, expected, tolerance) in [
        ("fma_kernel", "flop_count_sp", multiprocessors * 1024.0 * 65536.0 * 2.0, 0.0),
        ("fma_kernel", "ipc", 4.0, 5.0),
        ("conflict_kernel", "achieved_occupancy", 1.0 / gpu.number("Max_Waves_Per_Cu"), 2.0),
        ("conflict_kernel", "shared_ld_bank_conflict", multiprocessors * 1000.0 * 31.0, 2.0),
        (
            "tensor_kernel",
            "tensor_flop_count",
            multiprocessors * 4.0 * 1000.0 * 2.0 * 16.0 * 16.0 * 16.0,
            0.0,
        ),
        ("read_kernel", "dram_read_bytes", GIB, 2.0),
        // What is still in the L2 cache when the kernel ends has not been written yet.
        ("write_kernel", "dram_write_bytes", GIB, 100.0 * gpu.number("L2_Size") / GIB),
    ] {
        let measured = table.only("Kernel_Name", kernel).number(counter);
        let difference = 100.0 * (measured / expected - 1.0);
        println!("| {kernel} | `{counter}` | {measured} | {expected} | {difference:+.2}% |");
        met &= difference.abs() <= tolerance;
    }
    println!();
    met
}
