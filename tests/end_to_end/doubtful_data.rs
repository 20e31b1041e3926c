//! The gate refuses data on which it could pass wrongly, and reads other tools' tables as people save them.

use gputrace_tests::made_up::{self, MadeUp};
use gputrace_tests::{Finished, Sandbox};
use model::{MarkerAction, Span};

/// Writes a capture whose launches take the kernels in turn. `range_of` names the range around the launch with that number.
fn write_launches(
    sandbox: &Sandbox,
    kernels: Vec<String>,
    launches: u64,
    range_of: impl Fn(u64) -> String,
) {
    let symbols = kernels.len() as u64;
    let mut made = MadeUp::new(&sandbox.path("."), capture::Host::default(), None, kernels);
    made.request_markers();
    let mut records = Vec::new();
    for id in 1..=launches {
        let span = |delay| Span { start: 1000 * id + delay, end: 1000 * id + delay + 100 };
        made.write_marker(1000 * id, MarkerAction::Push, &range_of(id));
        made.write_marker(1000 * id + 500, MarkerAction::Pop, "");
        records.extend([
            made_up::call(id, span(10)),
            made_up::kernel(id, span(200), (id % symbols) as u32, 1),
        ]);
    }
    records.chunks(1000).for_each(|chunk| made.write(chunk));
}

#[test]
fn a_budget_on_ranges_whose_names_were_folded_is_refused() {
    let sandbox = Sandbox::default();
    write_launches(&sandbox, vec!["k".into()], 52_000, |id| format!("request {id}"));
    sandbox.write("budget.yaml", "ranges: {request: {calls: 51000}}");
    sandbox.attempt("check --budget budget.yaml").exited(2).said("folded into `(other names)`");
}

/// `--kernel-rename` can give kernels too many names, and `kernel_stats.csv` then has such a row.
#[test]
fn a_budget_on_kernels_whose_names_were_folded_is_refused() {
    let sandbox = Sandbox::default();
    sandbox.write("table.csv", "Name,Calls,TotalDurationNs\nstep 1,1,10\n(other names),900,9000\n");
    sandbox.write("budget.yaml", "kernels: {step: {launches: 500}}");
    let finished = sandbox.attempt("check table.csv --budget budget.yaml");
    finished.exited(2).said("folded into `(other names)`");
}

#[test]
fn a_budget_key_may_be_a_name_that_is_no_pattern() {
    let sandbox = Sandbox::default();
    write_launches(&sandbox, vec!["_Z6gatherPPf".into(), "_Z6gatherPf".into()], 6, |_| {
        "step".into()
    });
    for key in ["gather(float**)", "gather(float*)"] {
        for (launches, status) in [(3, 0), (2, 1)] {
            sandbox.write("budget.yaml", format!("kernels: {{'{key}': {{launches: {launches}}}}}"));
            sandbox.attempt("check --budget budget.yaml").exited(status);
        }
    }
}

#[test]
fn a_capture_from_before_a_run_that_failed_to_start_is_not_judged() {
    for (failed_run, status) in [
        ("-d out -- ./missing", 127),
        ("-Sd out --no-such-flag -- true", 2),
        ("-d out -i missing.yaml -- true", 2),
        ("-i wrong.yaml -- true", 2),
        ("-d out -f csv ./app", 2),
        ("-d out --", 2),
    ] {
        let sandbox = Sandbox::default();
        sandbox.add_capture("gated/base", "out");
        sandbox.write("budget.yaml", "total: {launches: 300}");
        sandbox.gputrace("report out --save-baseline base.json");
        sandbox.write("wrong.yaml", "jobs: [{output_directory: out, timeout: soon}]");
        sandbox.attempt(failed_run).exited(status);
        for gate in ["check out --budget budget.yaml", "diff base.json out"] {
            sandbox
                .attempt(gate)
                .exited(2)
                .said("left over from before a run that failed to start");
        }
        sandbox.gputrace("report out").said("recorded 300 kernels");
    }
}

/// The run `gated/long` has 300 launches of this kernel, which take 55 ms. Each table says that they took 40.
#[test]
fn a_table_shows_the_same_regression_however_it_was_saved() {
    let sandbox = Sandbox::with_capture("gated/long");
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let tables: [Vec<u8>; 8] = [
        "Name,Calls,TotalDurationNs\nchain_kernel,300,40000000\n".into(),
        "Name,Calls,TotalDurationNs\nchain_kernel,300,40000000\nTotal,300,40000000\n".into(),
        "\u{feff}NAME;calls;totaldurationns\r\n;;\r\nchain_kernel;300;40000000,0\r\n".into(),
        "Kernels on Tuesday\n\nName\tCalls\tTotalDurationNs\nchain_kernel\t300\t40.000.000\n".into(),
        utf16("\u{feff}Name\tCalls\tTotalDurationNs\r\nchain_kernel\t300\t4E+07\r\n"),
        // This is rocprof's `results.stats.csv`, and the next two are nsys's `cuda_gpu_kern_sum`.
        "\"Name\",\"Calls\",\"TotalDurationNs\",\"AverageNs\",\"Percentage\"\n\"chain_kernel.kd\",300,40000000,133333,100.0\n".into(),
        "Time (%),Total Time (ns),Instances,Avg (ns),Name\n100.0,40000000,300,133333.3,chain_kernel\n".into(),
        "Time (%),Total Time (ms),Instances,Avg (ms),Name\n100.0,40.0,300,0.1333,chain_kernel\n".into(),
    ];
    let printed = tables.map(|table| {
        sandbox.write("table.csv", table);
        sandbox.attempt("diff table.csv . --fail-above 5%").exited(1).stdout
    });
    assert!(printed.iter().all(|each| *each == printed[0]), "{printed:#?}");
}

#[test]
fn statistics_of_calls_or_copies_are_not_taken_for_kernels() {
    let sandbox = Sandbox::default();
    for (file, row) in [
        ("results.hip_stats.csv", "hipDeviceSynchronize"),
        ("renamed.csv", "hipMemcpy"),
        ("renamed.csv", "cudaLaunchKernel"),
        ("renamed.csv", "MEMORY_COPY_HOST_TO_DEVICE"),
        ("1_marker_api_stats.csv", "step"),
    ] {
        sandbox.write(file, format!("Name,Calls,TotalDurationNs\n{row},4,800000\n"));
        sandbox.attempt(&format!("diff {file} {file}")).exited(2).said("does not hold kernels");
    }
}

#[test]
fn an_empty_or_missing_file_is_noticed_in_format_1() {
    let sandbox = Sandbox::default();
    sandbox.write("budget.yaml", "total: {launches: 3000}");
    for (folder, spoil) in [("a", "markers -exec truncate -s0 {} +"), ("b", "records -delete")] {
        sandbox.add_capture("training", folder);
        sandbox.gputrace(&format!("check --budget budget.yaml {folder}"));
        sandbox.run(&format!("find {folder} -name {spoil}")).succeeded();
        sandbox.attempt(&format!("check --budget budget.yaml {folder}")).exited(2);
        sandbox.attempt(&format!("report --strict {folder}")).exited(125);
    }
}

#[test]
fn a_named_pipe_does_not_block_a_report_of_format_1() {
    let sandbox = Sandbox::default();
    sandbox.add_capture("training", "run");
    let mut replace = sandbox.command("find run -name records -delete -exec mkfifo {} +");
    Finished::of(&mut replace).succeeded();
    let mut report = sandbox.command("timeout --signal KILL 30 @gputrace report run --strict");
    let finished = Finished::of(&mut report);
    assert!([2, 125].contains(&finished.status), "{finished:?}");
}
