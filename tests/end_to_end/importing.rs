//! Other tools' traces, as real runs of those tools left them. tests/traces/README.md says how they were recorded.

use gputrace_tests::{Finished, Sandbox, oracles};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

fn with_traces() -> Sandbox {
    let sandbox = Sandbox::default();
    let mut copy = sandbox.command("cp -R");
    Finished::of(copy.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/traces")).arg(".")).succeeded();
    sandbox
}

fn shell(sandbox: &Sandbox, script: &str) {
    Finished::of(sandbox.command("sh -ec").arg(script)).succeeded();
}

fn summary(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.write(
        "summary.json",
        sandbox.gputrace(&format!("report {arguments} --format json")).stdout,
    );
    oracles::summary(sandbox, "summary.json")
}

#[test]
fn three_tools_give_the_same_work_and_each_runs_own_step_time() {
    let sandbox = with_traces();
    let mut all_counts = Vec::new();
    for (trace, own_median) in [
        ("capture.gputrace", 8_848_741.0),
        ("torch.json.gz", 8_940_759.0),
        ("nsys.sqlite", 8_784_570.0),
    ] {
        let summary = summary(&sandbox, &format!("traces/{trace} -T -d {trace}"));
        let median = summary["steps"]["median_ns"].as_f64().unwrap();
        assert!((median / own_median - 1.0).abs() < 0.02, "{trace}: {median}");
        assert_eq!(summary["findings"][0]["id"], "host-busy", "{trace}");
        let table = |name: &str| sandbox.table(&format!("{trace}/{name}_trace.csv"));
        assert_eq!(table("kernel").rows.len(), 510);
        all_counts.push([
            table("kernel").tally("Kernel_Name Grid_Size_X Workgroup_Size_X VGPR_Count"),
            table("memory_copy").tally("Direction Bytes Source_Memory Destination_Memory"),
            table("memory_set").tally("Bytes"),
        ]);
    }
    assert_eq!(all_counts[1], all_counts[0]);
    assert_eq!(all_counts[2], all_counts[0]);
}

#[test]
fn stacks_operators_and_ranges_are_carried_over() {
    let sandbox = with_traces();
    let of_torch = summary(&sandbox, "traces/torch.json.gz -d torch");
    assert_eq!(of_torch["findings"][0]["source"], "profiled.py:load_batch");
    let kernels = sandbox.table("torch/kernel_trace.csv");
    assert_eq!(kernels.tally("Source"), ["30 x profiled.py:load_batch", "480 x profiled.py:train"]);
    for (trace, steps) in [("torch.json.gz", 30), ("nsys-operators.sqlite", 8)] {
        let summary = summary(&sandbox, &format!("traces/{trace} -f none"));
        let of_operator = |name: &str| {
            summary["operators"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()
        };
        // Two linear layers go forward with `addmm`. Backward, the first has no gradient for its input.
        assert_eq!(
            [&of_operator("aten::addmm")["kernels"], &of_operator("aten::mm")["kernels"]],
            [2 * steps, 3 * steps]
        );
    }
    sandbox
        .gputrace("report traces/nsys-graphs.sqlite --stats -d graphs")
        .said("warning: nsys said");
    let ranges = sandbox.table("graphs/range_stats.csv");
    assert_eq!(
        ["replay > a", "replay > b"].map(|path| ranges.only("Path", path).integer("Kernels")),
        [6, 14]
    );
}

#[test]
fn rocprofv3s_formats_give_back_the_run_that_they_were_made_from() {
    let sandbox = with_traces();
    sandbox.gputrace("report traces/capture.gputrace -f csv json rocpd kineto -d theirs");
    let rows = |folder: &str| {
        [
            ("kernel", "Kernel_Name Duration Grid_Size_X Workgroup_Size_X VGPR_Count Thread_Id"),
            ("memory_copy", "Direction Duration Bytes"),
            ("memory_set", "Duration Bytes"),
            ("cuda_api", "Function Duration Thread_Id"),
            ("marker_api", "Function Duration"),
        ]
        .map(|(file, columns)| sandbox.table(&format!("{folder}/{file}_trace.csv")).cells(columns))
    };
    for (number, input) in
        ["results.json", "results.db", "kernel_trace.csv", "kineto.json"].iter().enumerate()
    {
        sandbox
            .gputrace(&format!("report theirs/{input} --strict -d again{number}"))
            .printed("A step takes 8.");
        assert!(rows(&format!("again{number}")) == rows("theirs"), "{input}");
    }
    sandbox.attempt("report theirs -f none").exited(2).said("traces of several tools");
}

#[test]
fn outputs_go_to_a_new_folder_and_never_over_an_input() {
    let sandbox = with_traces();
    sandbox.gputrace("report traces/capture.gputrace -d theirs");
    let before = sandbox.read("theirs/kernel_trace.csv");
    sandbox.gputrace("report theirs").said("wrote in gputrace-theirs:");
    sandbox.gputrace("report theirs").said("wrote in gputrace-theirs-2:");
    sandbox.gputrace("report theirs -f none");
    for command in ["report theirs -d theirs", "import theirs -d theirs/."] {
        sandbox.attempt(command).exited(2).said("which is an input");
    }
    assert_eq!(sandbox.read("theirs/kernel_trace.csv"), before);
    assert_eq!(sandbox.list(""), ["gputrace-theirs", "gputrace-theirs-2", "theirs", "traces"]);

    sandbox.gputrace("import traces/nsys.sqlite -d kept");
    assert_eq!(sandbox.list("kept"), ["capture.gputrace"]);
    sandbox.attempt("import traces/torch.json.gz -d kept").exited(2).said("is there already");
    sandbox.gputrace("report kept --strict").said("510 kernels");
    sandbox.write("run.nsys-rep", "NVIDIA Tegra Profiler Report");
    for command in ["report", "import", "diff kept"] {
        sandbox
            .attempt(&format!("{command} run.nsys-rep"))
            .exited(2)
            .said("nsys export --type sqlite run.nsys-rep");
    }
}

#[test]
fn a_folder_can_be_reported_again_with_the_first_reports_outputs_in_it() {
    let sandbox = with_traces();
    shell(&sandbox, "mkdir job; cp traces/torch.json.gz job");
    for outputs in ["job/first", "job/second"] {
        sandbox.gputrace(&format!("report job -d {outputs}")).said("510 kernels");
    }
}

#[test]
fn a_cut_file_gets_its_position_and_passes_no_gate() {
    let sandbox = with_traces();
    sandbox.gputrace("report traces/capture.gputrace -f csv json rocpd -d theirs");
    shell(&sandbox, "gunzip -k traces/torch.json.gz");
    for (file, position) in [
        ("traces/torch.json", "at line"),
        ("traces/torch.json.gz", "bytes of text"),
        ("traces/nsys.sqlite", "byte"),
        ("theirs/results.json", "at line"),
        ("theirs/results.db", "byte"),
        ("theirs/kernel_trace.csv", "line"),
    ] {
        let whole = std::fs::read(sandbox.path(file)).unwrap();
        sandbox.write(file, &whole[..whole.len() * 2 / 3]);
        sandbox.write("budget.yaml", "total: {launches: 1000}");
        for command in
            ["report -f none", "diff traces/capture.gputrace", "check --budget budget.yaml"]
        {
            let (verb, rest) = command.split_once(' ').unwrap();
            sandbox
                .attempt(&format!("{verb} {file} {rest}"))
                .exited(2)
                .said("damaged or cut short")
                .said(position);
        }
    }
}

#[test]
fn the_files_of_an_incomplete_run_pass_no_gate_either() {
    let sandbox = Sandbox::with_capture("hang");
    sandbox.gputrace("report . -f csv json rocpd kineto -d files");
    for file in ["kernel_trace.csv", "results.json", "results.db", "kineto.json"] {
        sandbox
            .attempt(&format!("diff files/{file} files/{file}"))
            .exited(2)
            .said("cannot be judged");
        sandbox.gputrace(&format!("report files/{file} -f none")).said("the trace is incomplete");
    }
}

#[test]
fn diff_says_what_two_tools_have_in_common_and_gates_on_it() {
    let sandbox = with_traces();
    for other in ["torch.json.gz", "nsys.sqlite"] {
        let line = format!(
            "diff traces/capture.gputrace traces/{other} --metric launches,step_time --fail-above 5% --format json"
        );
        let comparison: Value = serde_json::from_str(&sandbox.gputrace(&line).stdout).unwrap();
        assert!(
            comparison["warnings"][0].as_str().unwrap().contains("recorded by gputrace and"),
            "{other}"
        );
        let changes = comparison["changes"].as_array().unwrap();
        // PyTorch marks the optimizer's step only for its own profiler.
        let of_launches = Vec::from_iter(changes.iter().filter(|change| {
            change["metric"] == "launches"
                && !change["name"].as_str().unwrap().starts_with("Optimizer.")
        }));
        assert!(of_launches.iter().all(|change| change["standing"] == "same"), "{of_launches:?}");
        assert!(of_launches.iter().any(|change| change["name"] == "forward"));
    }
}

/// A Kineto file of four steps of 10 ms. Each has one kernel of `aten::mm`, and then a collective that ends 9 ms into the step.
/// As on ROCm, its events have no grid, registers or bytes.
fn made_up_trace(rank: u64, ranks: u64, kernel: &str, kernel_ms: u64) -> String {
    let mut events = Vec::new();
    for step in 1..=4 {
        let event = |category: &str, name: &str, start: u64, duration: u64, id: u64| {
            let is_on_gpu = category == "kernel" || category == "gpu_memcpy";
            json!({
                "ph": "X", "cat": category, "name": name, "pid": if is_on_gpu { 0 } else { 70 }, "tid": 70,
                "ts": 10_000 * step + start, "dur": duration, "args": { "correlation": 10 * step + id },
            })
        };
        let computed = 100 + 1000 * kernel_ms;
        events.extend([
            event("user_annotation", &format!("ProfilerStep#{step}"), 0, 9999, 0),
            event("cpu_op", "aten::mm", 10, 30, 0),
            event("cuda_runtime", "hipLaunchKernel", 20, 10, 1),
            event("kernel", kernel, 100, 1000 * kernel_ms, 1),
            event("cuda_runtime", "hipLaunchKernel", 50, 10, 2),
            event("kernel", "ncclDevKernel_AllReduce(int)", computed, 9000 - computed, 2),
            event("cuda_runtime", "hipMemcpyAsync", 70, 10, 3),
            event("gpu_memcpy", "Memcpy DtoH (Device -> Host)", 9000, 10, 3),
        ]);
    }
    json!({ "traceEvents": events, "distributedInfo": { "rank": rank, "world_size": ranks } })
        .to_string()
}

#[test]
fn a_collectives_time_is_split_and_is_a_bound_when_ranks_are_missing() {
    for (ranks, is_bound) in [(2, false), (8, true)] {
        let sandbox = Sandbox::default();
        shell(&sandbox, "mkdir job");
        sandbox.write("job/a.json", made_up_trace(0, ranks, "gemm", 2));
        sandbox.write("job/b.json", made_up_trace(1, ranks, "gemm", 6));
        let summary = summary(&sandbox, "job -f none");
        let expected = json!({
            "name": "ncclDevKernel_AllReduce(int)", "calls": 8, "total_ns": 4 * (6_900_000 + 2_900_000),
            "transfer_ns": 8 * 2_900_000, "waiting_ns": 4 * 4_000_000, "overlapped_ns": 0, "waiting_is_lower_bound": is_bound,
        });
        assert_eq!(summary["collectives"], json!([expected]));
        let findings = summary["findings"].as_array().unwrap();
        assert!(findings.iter().any(|finding| finding["id"] == "exposed-communication"));
        assert_eq!(
            summary["steps"]["median_ns"].as_u64().unwrap().abs_diff(10_000_000) / 100_000,
            0
        );
        sandbox.attempt("diff job job").exited(if is_bound { 2 } else { 0 });
        sandbox.write("job/c.json", made_up_trace(1, ranks, "gemm", 6));
        sandbox.attempt("report job").exited(2).said("not the ranks of one job");
    }
}

#[test]
fn what_a_trace_lacks_is_unknown_and_other_kernels_are_compared_by_operator() {
    let sandbox = Sandbox::default();
    sandbox.write("nvidia.json", made_up_trace(0, 1, "sm90_gemm", 5));
    sandbox.write("amd.json", made_up_trace(0, 1, "Cijk_Ailk", 8));
    sandbox.gputrace("report amd.json --stats -f csv json rocpd -d out");
    assert_eq!(
        sandbox.table("out/kernel_trace.csv").tally("Grid_Size_X VGPR_Count LDS_Block_Size"),
        ["8 x   "]
    );
    assert_eq!(sandbox.table("out/memory_copy_trace.csv").tally("Bytes"), ["4 x "]);
    assert_eq!(sandbox.table("out/memory_copy_stats.csv").tally("Calls Bytes"), ["1 x 4 "]);
    assert_eq!(
        oracles::results(&sandbox, "out/results.json")["buffer_records"]["memory_copy"][0]["bytes"],
        Value::Null
    );
    assert_eq!(
        oracles::sqlite(&sandbox, "out/results.db", ["SELECT count(grid_x) FROM kernels"]),
        [json!([[0]])]
    );
    for metric in ["bytes", "registers"] {
        sandbox
            .attempt(&format!("diff nvidia.json amd.json --metric {metric}"))
            .exited(2)
            .said("has no");
    }
    let compared = sandbox.attempt("diff nvidia.json amd.json --fail-above 10%").exited(1);
    assert!(!compared.printed("compared by operator").printed("aten::mm").stdout.contains("Cijk"));
}

#[test]
fn a_graph_launch_does_not_pass_for_many_tiny_launches() {
    let sandbox = Sandbox::with_capture("graph-ranges");
    sandbox.gputrace("report . -f csv kineto");
    sandbox.gputrace("report kineto.json -d again");
    let is_in_a_graph = |folder: &str| {
        let kernels = sandbox.table(&format!("{folder}/kernel_trace.csv")).rows;
        Vec::from_iter(kernels.iter().map(|kernel| !kernel.text("Graph_Id").is_empty()))
    };
    assert!(is_in_a_graph(".").contains(&true));
    assert_eq!(is_in_a_graph("again"), is_in_a_graph("."));
}

#[test]
fn a_copy_within_the_host_adds_no_gpu() {
    let sandbox = with_traces();
    sandbox.gputrace("report traces/capture.gputrace --stats -d theirs");
    let copies = sandbox.read("theirs/memory_copy_trace.csv");
    assert!(copies.contains("HOST_TO_DEVICE"));
    sandbox.write("theirs/memory_copy_trace.csv", copies.replace("HOST_TO_DEVICE", "HOST_TO_HOST"));
    sandbox.gputrace("report theirs/kernel_trace.csv --stats -d again");
    let gpus =
        |folder: &str| sandbox.table(&format!("{folder}/gpu_stats.csv")).cells("Agent_Id BusyNs");
    assert_eq!(gpus("again"), gpus("theirs"));
}

#[test]
fn an_annotation_that_never_ended_is_left_out_with_a_warning() {
    let sandbox = Sandbox::default();
    sandbox.write("trace.json", made_up_trace(0, 1, "gemm", 5));
    sandbox.edit("trace.json", |trace| {
        let open = json!({ "ph": "X", "cat": "user_annotation", "name": "epoch", "pid": 70, "tid": 70, "ts": 5, "dur": -1 });
        trace["traceEvents"].as_array_mut().unwrap().push(open);
    });
    sandbox.gputrace("report trace.json -f none").said("8 kernels").said("had not ended");
}

#[test]
fn an_unfinished_range_of_nsys_lasts_as_long_as_the_ranges_after_it() {
    let sandbox = with_traces();
    // Both new ranges begin after everything else, and the outer one has no end.
    let insert = "INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid, domainId) \
        SELECT 9e11 + delay, 9e11 + stop, 59, name, (SELECT globalTid FROM CUPTI_ACTIVITY_KIND_RUNTIME), 0 \
        FROM (SELECT 0 AS delay, NULL AS stop, 'outer' AS name UNION ALL SELECT 10, 20, 'inner')";
    Finished::of(sandbox.command("sqlite3 traces/nsys.sqlite").arg(insert)).succeeded();
    sandbox.gputrace("report traces/nsys.sqlite --stats -d out");
    assert_eq!(
        sandbox.table("out/range_stats.csv").only("Name", "inner").text("Path"),
        "outer > inner"
    );
}

#[test]
fn what_one_rank_lacks_is_not_gated_whichever_rank_it_is() {
    for rank_with_bytes in 0..2 {
        let sandbox = Sandbox::default();
        shell(&sandbox, "mkdir job");
        for rank in 0..2 {
            let mut trace = made_up_trace(rank, 2, "gemm", 2);
            if rank == rank_with_bytes {
                trace = trace.replace("\"correlation\"", "\"bytes\":8,\"correlation\"");
            }
            sandbox.write(&format!("job/{rank}.json"), trace);
        }
        sandbox.attempt("diff job job --metric bytes").exited(2).said("has no");
    }
}

/// A trace of each format, by the file's name.
fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let sandbox = with_traces();
    sandbox.gputrace("report traces/capture.gputrace --window 20ms -f csv json rocpd kineto -d .");
    sandbox.write("made-up.json", made_up_trace(0, 1, "gemm", 2));
    shell(&sandbox, "cp traces/nsys-graphs.sqlite .");
    let names = [
        "kernel_trace.csv",
        "results.json",
        "results.db",
        "kineto.json",
        "made-up.json",
        "nsys-graphs.sqlite",
    ];
    names.map(|name| (name, std::fs::read(sandbox.path(name)).unwrap())).into()
}

/// `GPUTRACE_FUZZ_CASES` makes the run longer.
#[test]
fn no_damage_crashes_an_importer() {
    let cases = std::env::var("GPUTRACE_FUZZ_CASES").map_or(100, |cases| cases.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(23),
        failure_persistence: None,
        ..Default::default()
    };
    let numbers = select(vec![
        "0",
        "1",
        "-1",
        "4294967295",
        "9223372036854775807",
        "18446744073709551615",
        "1e15",
        "null",
    ]);
    let samples = samples();
    proptest!(config, |(sample: Index, changes in prop::collection::vec((any::<Index>(), any::<u8>(), numbers), 1..6))| {
        let (name, mut bytes) = sample.get(&samples).clone();
        let is_database = bytes.starts_with(b"SQLite");
        for (place, byte, number) in changes {
            let place = place.index(bytes.len());
            // Most changed bytes would only break the syntax of a text, so there a number is replaced whole.
            let start = place + bytes[place..].iter().take_while(|it| !it.is_ascii_digit()).count();
            let end = start + bytes[start..].iter().take_while(|it| it.is_ascii_digit()).count();
            if is_database { bytes[place] = byte } else { bytes.splice(start..end, number.bytes()).for_each(drop) }
        }
        let sandbox = Sandbox::default();
        sandbox.write(name, bytes);
        let finished = sandbox.attempt(&format!("report {name} --stats -f csv json kineto html -d out"));
        prop_assert!([0, 2].contains(&finished.status), "{name}: {finished:?}");
    });
}

#[test]
fn work_that_was_queued_before_the_trace_began_belongs_to_no_step() {
    let mut trace: Value = serde_json::from_str(&made_up_trace(0, 1, "gemm", 2)).unwrap();
    // It runs after the first step's range has begun, and before that step's own kernel.
    let backlog = json!({ "ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 70, "ts": 10_005, "dur": 50, "args": { "correlation": 999 } });
    trace["traceEvents"].as_array_mut().unwrap().push(backlog);
    let sandbox = Sandbox::default();
    sandbox.write("trace.json", trace.to_string());
    sandbox.gputrace("report trace.json --stats -d out");
    assert_eq!(sandbox.table("out/kernel_trace.csv").rows.len(), 9);
    assert_eq!(sandbox.table("out/steps.csv").tally("Kernels"), ["4 x 2"]);
}

#[test]
fn a_cut_at_the_very_start_or_end_of_a_file_passes_no_gate() {
    let sandbox = with_traces();
    shell(&sandbox, "mkdir job");
    sandbox.write("job/a.json", made_up_trace(0, 1, "gemm", 2));
    for stump in ["", "{\"schemaV"] {
        sandbox.write("job/b.json", stump);
        sandbox.attempt("diff job job").exited(2).said("b.json is damaged or cut short");
    }
    let database = std::fs::read(sandbox.path("traces/nsys.sqlite")).unwrap();
    std::fs::write(sandbox.path("cut.sqlite"), &database[..database.len() - 8]).unwrap();
    sandbox.attempt("diff cut.sqlite cut.sqlite").exited(2).said("The file ends at byte");
}

#[test]
fn no_spelling_of_a_path_lets_an_output_replace_its_input() {
    let sandbox = Sandbox::default();
    let trace = made_up_trace(0, 1, "gemm", 2);
    shell(&sandbox, "mkdir in");
    shell(&sandbox, "ln -s in/results.json link.json");
    sandbox.write("in/results.json", &trace);
    for paths in ["in/results.json -d in", "link.json -d in", "in/results.json -d in/new/.."] {
        sandbox.attempt(&format!("report {paths} -f json")).exited(2).said("which is an input");
        assert_eq!(sandbox.read("in/results.json"), trace);
    }
}
