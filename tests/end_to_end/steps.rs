//! Steps, where their time goes, the findings, and the gate on step time.

use capture::Host;
use gputrace_tests::made_up::{self, MadeUp};
use gputrace_tests::{Sandbox, assert_within, oracles};
use model::{MarkerAction, Span};
use serde_json::{Value, json};

const MS: u64 = 1_000_000;

/// A made-up loop. In each step the host works for `host_time(step)`, and then launches a head and `layers` kernels of 100 µs,
/// which it waits for with no call. The kernels lie in a range named after the step.
fn write_loop(
    sandbox: &Sandbox,
    folder: &str,
    steps: u64,
    layers: u64,
    host_time: impl Fn(u64) -> u64,
) {
    let mut made = MadeUp::new(
        &sandbox.path(folder),
        Host::default(),
        None,
        ["head", "layer"].map(String::from),
    );
    made.request_markers();
    let mut time = 1000 * MS;
    let mut correlation = 0;
    for step in 1..=steps {
        time += host_time(step);
        made.write_marker(time - 1, MarkerAction::Push, &format!("step {step}"));
        let launch = |launch: u64| {
            let call = Span { start: time + 1000 * launch, end: time + 1000 * launch + 500 };
            let work = Span {
                start: time + 500 + MS / 10 * launch,
                end: time + 500 + MS / 10 * (launch + 1),
            };
            let id = correlation + launch + 1;
            [made_up::call(id, call), made_up::kernel(id, work, (launch > 0).into(), 1)]
        };
        made.write(&Vec::from_iter((0..=layers).flat_map(launch)));
        correlation += layers + 1;
        time += MS / 10 * (layers + 1);
        made.write_marker(time + 500, MarkerAction::Pop, "");
    }
    made.seal();
}

fn summary(sandbox: &Sandbox, flags: &str) -> Value {
    let printed = sandbox.gputrace(&format!("report . --format json {flags}")).stdout;
    assert_eq!(printed, sandbox.read("summary.json"));
    oracles::summary(sandbox, "summary.json")
}

#[test]
fn a_loop_has_its_closed_form_warm_up_outlier_and_saving() {
    let sandbox = Sandbox::default();
    let host_time = |step| match step {
        2 => 500 * MS,
        30 => 53 * MS,
        _ => 5 * MS,
    };
    write_loop(&sandbox, ".", 50, 9, host_time);
    let summary = summary(&sandbox, "--stats");
    let steps = sandbox.table("steps.csv");
    assert_eq!(
        steps.columns.join(" "),
        "Process_Id Step Phase Start_Timestamp Duration GpuBusyNs Kernels"
    );
    assert_eq!(
        steps.tally("Phase Duration GpuBusyNs Kernels"),
        [
            "1 x steady 54000000 1000000 10",
            "47 x steady 6000000 1000000 10",
            "1 x warm-up 1000000 1000000 10",
            "1 x warm-up 501000000 1000000 10",
        ]
    );
    assert_eq!([&summary["steps"]["mean_ns"], &summary["steps"]["median_ns"]], [7 * MS, 6 * MS]);
    let outliers = summary["steps"]["outliers"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(outliers.iter().map(|it| [&it["step"], &it["cause"]])),
        [[&json!(30), &json!("host-busy")]]
    );
    // Without the host's work, only the GPU's millisecond would be left.
    assert_eq!(summary["findings"][0]["id"], "host-busy");
    assert_within(1.0, summary["findings"][0]["saving_ns"].as_f64().unwrap(), 6e6, "the saving");
}

#[test]
fn only_a_long_stop_of_the_host_suggests_data_loading() {
    for (host_time, suggests_loading) in [(MS / 2, false), (5 * MS, true)] {
        let sandbox = Sandbox::default();
        write_loop(&sandbox, ".", 50, 2, |_| host_time);
        let finding = &summary(&sandbox, "")["findings"][0];
        assert_eq!(finding["id"], "host-busy");
        assert_eq!(finding["cure"].as_str().unwrap().contains("Data loading"), suggests_loading);
    }
}

#[test]
fn a_thread_that_waits_for_autograd_is_not_told_to_move_its_io() {
    let summary = summary(&Sandbox::with_capture("advice/indexing-cured"), "");
    let findings = summary["findings"].as_array().unwrap();
    let in_backward = findings.iter().find(|finding| finding["id"] == "host-busy").unwrap();
    let evidence = in_backward["evidence"].as_str().unwrap();
    assert!(
        evidence.ends_with("in Tensor.backward, while autograd runs on the host"),
        "{evidence}"
    );
}

#[test]
fn a_step_range_leaves_out_what_lies_between_the_ranges() {
    let sandbox = Sandbox::default();
    write_loop(&sandbox, ".", 20, 9, |_| 5 * MS);
    let in_ranges = summary(&sandbox, "--step-range step");
    assert_within(0.1, in_ranges["steps"]["mean_ns"].as_f64().unwrap(), 1e6, "a step");
    assert_eq!(in_ranges["findings"], json!([]));
    sandbox.gputrace("report . --step-range epoch").printed("no range named `epoch`");
    sandbox.attempt("--kernel-trace --step-range step -- true").exited(2).said("--marker-trace");
}

#[test]
fn steps_of_different_loops_are_not_gated_against_each_other() {
    let sandbox = Sandbox::default();
    write_loop(&sandbox, "short-steps", 100, 9, |_| MS);
    write_loop(&sandbox, "long-steps", 10, 99, |_| MS);
    let diff = "diff long-steps short-steps --fail-above 10%";
    for metric in ["step_time", "STEP_TIME"] {
        sandbox.attempt(&format!("{diff} --metric {metric}")).exited(2).said("different loops");
    }
    sandbox.attempt(diff).printed("different loops");
}

#[test]
fn a_run_that_is_longer_than_the_log_loses_no_step() {
    let sandbox = Sandbox::default();
    write_loop(&sandbox, ".", 900, 299, |_| 2 * MS);
    for flags in ["", "--step-range step"] {
        let steps = summary(&sandbox, &format!("-f none {flags}"))["steps"].take();
        assert_eq!(
            [&steps["warm_up"], &steps["steady"], &steps["kernels"]],
            [1.0, 899.0, 300.0],
            "{flags}"
        );
    }
}

#[test]
fn the_parts_add_up_to_the_step_and_the_idle_time_to_the_gpus() {
    for capture in ["training", "transformers", "collectives", "llama", "advice/jax"] {
        let sandbox = Sandbox::with_capture(capture);
        let summary = summary(&sandbox, "--stats -f csv");
        let parts = summary["breakdown"].as_array().unwrap().iter();
        let added_up: u64 = parts.map(|part| part["time_ns"].as_u64().unwrap()).sum();
        assert!(added_up.abs_diff(summary["steps"]["mean_ns"].as_u64().unwrap()) <= 5, "{capture}");

        let idle = sandbox.table("idle_stats.csv");
        assert_eq!(
            idle.total("IdleNs"),
            sandbox.table("gpu_stats.csv").total("IdleNs"),
            "{capture}"
        );
        let steady = sandbox.table("steps.csv").with("Phase", "steady");
        let steady_idle = steady.total("Duration") - steady.total("GpuBusyNs");
        assert_eq!(idle.with("Phase", "steady").total("IdleNs"), steady_idle, "{capture}");
    }
}

#[test]
fn steps_that_are_found_are_those_that_the_program_marked() {
    for (capture, range) in [("training", "step"), ("transformers", "transformer")] {
        let sandbox = Sandbox::with_capture(capture);
        let steps = summary(&sandbox, "--stats")["steps"].take();
        let starts =
            sandbox.table("marker_api_trace.csv").with("Function", range).cells("Start_Timestamp");
        let mut periods = Vec::from_iter(starts.array_windows().map(|pair| {
            let [start, next] = pair.each_ref().map(|time| time.parse::<u64>().unwrap());
            next - start
        }));
        periods.sort();
        assert_within(
            3.0,
            steps["median_ns"].as_f64().unwrap(),
            periods[periods.len() / 2] as f64,
            capture,
        );
    }
}

/// The savings are those that the programs' cured twins showed on the same GPU.
#[test]
fn a_planted_problem_is_the_only_finding_and_saves_what_its_cure_did() {
    for (capture, id, text, measured) in [
        ("slow-loader", "host-busy", "next(batches)", 21.38e6),
        ("item-in-loop", "sync-in-loop", "total.item()", 4.74e6),
    ] {
        let findings =
            summary(&Sandbox::with_capture(&format!("advice/{capture}")), "")["findings"].take();
        let [finding] = &findings.as_array().unwrap()[..] else { panic!("{findings:#}") };
        assert!(
            finding["id"] == id && finding["text"].as_str().unwrap().starts_with(text),
            "{finding:#}"
        );
        assert_within(25.0, finding["saving_ns"].as_f64().unwrap(), measured, capture);
    }
}

#[test]
fn a_step_of_compute_with_no_findings_points_to_its_longest_kernel() {
    let summary_of = |capture| Sandbox::with_capture(capture).gputrace("report . --format table");
    // The program in this capture has 50 launches of about 1 ms beside 250 of about 10 µs.
    summary_of("gated/base").printed("with 95% of the compute. To find faults inside");
    // Lines 27 and 28 launch the longest kernel equally often, but nearly all its time is from line 27.
    summary_of("advice/indexing")
        .printed("from train.py:27, with 96% of the compute. It is a library's");
    // This capture has samples and exact counts, so gputrace has looked inside its kernels already.
    summary_of("kernels/cured").printed("No findings: no cure");
}

#[test]
fn a_long_kernel_of_start_up_is_not_the_longest_of_the_steps() {
    let sandbox = Sandbox::default();
    let names = ["initialise", "advance"].map(String::from);
    let made = MadeUp::new(&sandbox.path("."), Host::default(), None, names);
    let mut time = 1000 * MS;
    for id in 1..=50 {
        let is_start_up = id == 1;
        let call = Span { start: 999 * MS + 5000 * id, end: 999 * MS + 5000 * id + 4000 };
        let work = Span { start: time, end: time + if is_start_up { 200 * MS } else { 2 * MS } };
        made.write(&[
            made_up::call(id, call),
            made_up::kernel(id, work, (!is_start_up).into(), 1000),
        ]);
        time = work.end;
    }
    made.seal();
    sandbox
        .gputrace("report . --format table")
        .printed("The longest is advance, with 100% of the compute");
}

#[test]
fn jaxs_autotuning_is_not_its_loop_and_its_wait_is_not_the_hosts_own_work() {
    let summary = summary(&Sandbox::with_capture("advice/jax"), "");
    // The program takes 105 steps, of which the first few launch other kernels than the rest.
    assert!((100..105).contains(&summary["steps"]["steady"].as_u64().unwrap()));
    assert_eq!(summary["findings"][0]["id"], "sync-in-loop");
}

#[test]
fn no_output_gives_a_peak_of_memory_for_a_run_whose_start_may_be_missing() {
    let sandbox = Sandbox::with_capture("advice/slow-loader");
    sandbox.edit("capture.gputrace/manifest.json", |manifest| {
        manifest["runs"][0]["request"]["imported"] = serde_json::json!({ "tool": "rocprofv3" });
    });
    let printed = sandbox.gputrace("report . --format table").stdout;
    assert!(!printed.contains("Peak GPU memory"), "{printed}");
    sandbox.write("summary.json", sandbox.gputrace("report . --format json").stdout);
    let summary = sandbox.json("summary.json");
    assert!(summary["peak_memory_bytes"].is_null());
}

#[test]
fn the_summary_fits_a_screen_unless_every_table_is_asked_for() {
    let sandbox = Sandbox::with_capture("advice/slow-loader");
    let printed = sandbox.gputrace("report . --format table").printed("Peak GPU memory: ").stdout;
    assert!(
        printed.trim_start().starts_with("A step takes") && printed.lines().count() <= 40,
        "{printed}"
    );
    assert!(!printed.contains("CUDA_API") && sandbox.path("steps.csv").exists());
    sandbox.gputrace("report . --format table --stats").printed("CUDA_API");
}

#[test]
fn a_run_writes_its_json_summary_to_a_file_and_leaves_stdout_to_the_program() {
    let sandbox = Sandbox::default();
    assert_eq!(sandbox.gputrace("--format json -- echo hello").stdout, "hello\n");
    assert_eq!(oracles::summary(&sandbox, "summary.json")["steps"], Value::Null);
}

#[test]
fn step_time_gates_with_repeats_and_a_single_pair_within_the_drift_is_unclear() {
    let sandbox = Sandbox::default();
    for (side, host_us) in [("a", 9000), ("b", 9100), ("slow", 11_000)] {
        for (repeat, drift_us) in [(1, 0), (2, 300), (3, 500)] {
            write_loop(&sandbox, &format!("{side}{repeat}"), 10, 9, |_| {
                1000 * (host_us + drift_us)
            });
        }
    }
    let diff = |runs: &str| {
        sandbox.attempt(&format!("diff {runs} --metric step_time,idle --fail-above 10%"))
    };
    diff("--base a1 a2 a3 --new b1 b2 b3").succeeded();
    diff("--base a1 a2 a3 --new slow1 slow2 slow3")
        .exited(1)
        .printed("step time REGRESSION +19.5%");
    diff("a1 slow1").exited(2).printed("step time unclear +20.0%");

    let ungated =
        sandbox.gputrace("diff a1 slow1 --fail-above 5%").printed("Step time rose by 20%");
    assert!(ungated.stdout.trim_start().starts_with("steady step"));

    sandbox.gputrace("report a1 --save-baseline baseline.json");
    diff("baseline.json b1").succeeded();
    sandbox.write("budget.yaml", "total: {step_time: 11ms, idle: 10ms}");
    sandbox.gputrace("check --budget budget.yaml baseline.json");
    sandbox.attempt("check --budget budget.yaml slow1").exited(1);
    sandbox.write("old.json", include_str!("../captures/baseline-1.json"));
    diff("old.json a1").exited(2).said("saved again");
}

#[test]
fn one_shape_with_several_problem_sizes_is_not_noisy() {
    let result = Sandbox::with_capture("llama").gputrace("diff . . --format json").stdout;
    let result: Value = serde_json::from_str(&result).unwrap();
    // This product takes from 100 to 700 µs in one launch shape.
    let mut changes = result["changes"].as_array().unwrap().iter();
    let product = changes
        .find(|it| {
            it["metric"] == "time" && it["name"].as_str().unwrap().contains("_tn_n_tilesize128")
        })
        .unwrap();
    assert!(
        product["noise"].as_f64().unwrap() < 0.03 * product["base"].as_f64().unwrap(),
        "{product}"
    );
}
