//! Launches, waits and idle time get their source lines, in each framework and through graphs and autograd.

use gputrace_tests::{Finished, Row, Sandbox, assert_within, program};

use crate::OnGpu;

/// The lines of a test program, each with its number.
fn lines_of(source: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(program(source)).unwrap();
    (1..)
        .zip(text.lines())
        .map(|(number, line): (u32, _)| (number.to_string(), line.into()))
        .collect()
}

/// The number of the one line of `source` that holds `text`.
fn line_with(source: &str, text: &str) -> String {
    gputrace_tests::line_with(source, |line| line.contains(text)).to_string()
}

/// The row of `source_stats.csv` for a line.
fn row_of(sandbox: &Sandbox, source: &str, number: &str) -> Option<Row> {
    let rows = sandbox.table("source_stats.csv").with("Line", number).rows;
    rows.into_iter().find(|row| row.text("File").ends_with(source))
}

/// Requires that `count` lines with a `kernels:` comment launched anything, and each exactly what its comment says.
#[track_caller]
fn check_launches(sandbox: &Sandbox, source: &str, count: usize) {
    println!("{}", sandbox.read("source_stats.csv"));
    let mut checked = 0;
    for (number, line) in lines_of(source) {
        if let Some((_, expected)) = line.split_once(" kernels: ")
            && let Some(row) = row_of(sandbox, source, &number)
        {
            assert_eq!(row.text("Kernels"), expected, "{line}");
            checked += 1;
        }
    }
    assert_eq!(checked, count);
}

/// Runs a command line, and shows what it said.
fn run(sandbox: &Sandbox, line: &str) -> Finished {
    let finished = sandbox.run(line).succeeded().without_warnings();
    println!("{line}\n{}{}", finished.stdout, finished.stderr);
    finished
}

#[test]
fn pytorch_lines_get_exactly_their_launches() {
    for flags in ["", "--pytorch"] {
        let gpu = OnGpu::shared();
        let jobs = "eager graph backward compiled triton";
        run(&gpu, &format!("@gputrace {flags} --strict -- python3 @lines.py {jobs}"));
        check_launches(&gpu, "lines.py", 11);
        let row = |text| row_of(&gpu, "lines.py", &line_with("lines.py", text)).unwrap();
        assert_eq!(row("waits three times").integer("Syncs"), 3);
        let view = row("column = waves");
        assert_eq!(view.integer("BackwardGpuDurationNs"), view.integer("GpuDurationNs"));
    }
}

#[test]
fn cupy_and_jax_lines_get_exactly_their_launches() {
    for (job, lines) in [("cupy", 2), ("jax", 1)] {
        let gpu = OnGpu::shared();
        run(&gpu, &format!("@gputrace -- python3 @lines.py {job}"));
        check_launches(&gpu, "lines.py", lines);
    }
}

#[test]
fn cuda_cpp_lines_get_exactly_their_launches_and_surround_a_gap() {
    let gpu = OnGpu::shared();
    run(&gpu, "@gputrace --strict -- @lines");
    check_launches(&gpu, "lines.cu", 6);
    let place = |text| format!("lines.cu:{}", line_with("lines.cu", text));
    let mut gaps = gpu.table("idle_stats.csv").rows.into_iter();
    let gap = gaps.find(|gap| gap.text("NextCall").ends_with(&place("after the gap"))).unwrap();
    assert!(gap.text("PreviousCall").ends_with(&place("before the gap")), "{gap:?}");
    assert!(gap.number("BlockedNs") > 250e6, "{gap:?}");
}

#[test]
fn a_kernel_that_hung_or_faulted_is_named_with_its_line() {
    let gpu = OnGpu::alone();
    for (flags, ending, status) in [("--timeout 3", "hang", 124), ("", "fault", 1)] {
        let line = line_with("lines.cu", &format!("ending, \"{ending}\""));
        let finished = gpu.attempt(&format!("{flags} -- @lines {ending}")).exited(status);
        let (_, place) = finished.stderr.split_once("launched at ").expect(&finished.stderr);
        assert!(place.lines().next().unwrap().contains(&format!("lines.cu:{line}")), "{place}");
    }
}

#[test]
fn a_slow_data_loaders_idle_time_lands_on_its_for_line() {
    let gpu = OnGpu::alone();
    run(&gpu, "@gputrace -- python3 @lines.py loader");
    println!("{}", gpu.read("idle_stats.csv"));
    let waiting = row_of(&gpu, "lines.py", &line_with("lines.py", "for batch in")).unwrap();
    assert_within(10.0, waiting.number("IdleNs"), 2e9, "idle time on the for line");
    let place = format!("{}:{}", program("lines.py"), line_with("lines.py", "gc.collect()"));
    let gaps = gpu.table("idle_stats.csv").with("Source", &place);
    assert!(gaps.total("GarbageCollectionNs") * 10 > gaps.total("IdleNs") * 9, "{gaps:?}");
}

#[test]
fn a_transformers_models_backward_work_has_its_forward_lines() {
    let gpu = OnGpu::shared();
    run(&gpu, "@gputrace -f csv folded -- python3 @llama.py 3").said("--pytorch");
    let forward_line = format!("llama.py:{})", line_with("llama.py", "loss = model("));
    let mut all_backward = 0.0;
    let mut on_forward_line = 0.0;
    for line in gpu.read("results.folded").lines() {
        let (stack, time) = line.rsplit_once(' ').unwrap();
        // Anything that autograd's thread launched outside a node would have its native stack.
        let is_backward = stack.contains("(backward)") || stack.contains("torch::autograd::Engine");
        if is_backward && !stack.contains("AccumulateGrad") {
            let time: f64 = time.parse().unwrap();
            all_backward += time;
            on_forward_line += if stack.contains(&forward_line) { time } else { 0.0 };
        }
    }
    assert_within(5.0, on_forward_line, all_backward, "backward time that has a forward line");
    // Each product of the forward pass has two behind it, so most of the time must have been seen to be backward.
    assert!(2.0 * all_backward > gpu.table("source_stats.csv").total("GpuDurationNs") as f64);
}

#[test]
fn operator_times_agree_with_torch_profilers_and_modules_have_their_paths() {
    let gpu = OnGpu::alone();
    let their_run = run(&gpu, "python3 @llama.py 5 profiled");
    let our_run = run(&gpu, "@gputrace --pytorch -- python3 @llama.py 5");
    assert_eq!(our_run.stdout, their_run.stdout);

    let ours = gpu.table("operator_stats.csv");
    let mut theirs = gpu.table("operators.csv");
    let total = theirs.total("GpuDurationNs");
    // A shorter operator's time differs by more than this from one run to the next.
    theirs.rows.retain(|operator| operator.integer("GpuDurationNs") > total / 200);
    assert!(theirs.rows.len() >= 8, "{theirs:?}");
    for operator in theirs.rows {
        let name = operator.text("Name");
        let time = ours.only("Name", name).number("GpuDurationNs");
        assert_within(5.0, time, operator.number("GpuDurationNs"), name);
    }

    let modules = gpu.table("module_stats.csv");
    let mlp = |layer: u32| modules.only("Path", &format!("model.layers.{layer}.mlp"));
    assert_eq!(mlp(3).integer("Kernels"), mlp(1).integer("Kernels"));
    let backward_share = mlp(3).number("BackwardGpuDurationNs") / mlp(3).number("GpuDurationNs");
    assert_within(10.0, backward_share, 2.0 / 3.0, "the backward share of three products");
}

#[test]
fn following_pytorch_changes_neither_results_nor_what_is_compiled() {
    let gpu = OnGpu::shared();
    let job = "python3 @lines.py compiled_module";
    let alone = run(&gpu, job).printed("'unique_graphs': 1").stdout;
    for flags in ["", "--pytorch"] {
        assert_eq!(run(&gpu, &format!("@gputrace {flags} -- {job}")).stdout, alone);
    }
    let script =
        "import torch; torch.nn.Linear(2, 2)(torch.ones(2)); print(torch.cuda.is_initialized())";
    Finished::of(gpu.command("@gputrace --pytorch -- python3 -c").arg(script)).printed("False");
}
