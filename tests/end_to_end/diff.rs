//! `gputrace diff` and baselines, on captures of `workloads gated` from a real GPU.

use gputrace_tests::Sandbox;
use serde_json::{Value, json};

/// A sandbox with a folder for each capture.
fn runs() -> Sandbox {
    let sandbox = Sandbox::default();
    for name in ["base", "same", "short", "long", "counted", "counted-more"] {
        sandbox.add_capture(&format!("gated/{name}"), name);
    }
    sandbox
}

/// Runs a diff that must exit with `status`. Returns the metric and name of each change whose standing is `wanted`.
fn standing(sandbox: &Sandbox, arguments: &str, status: i32, wanted: &str) -> Vec<String> {
    let printed = sandbox.attempt(&format!("diff {arguments} --format json")).exited(status).stdout;
    let result: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(result["verdict"], ["pass", "fail", "unclear"][status as usize]);
    let changes =
        result["changes"].as_array().unwrap().iter().filter(|change| change["standing"] == wanted);
    changes
        .map(|change| {
            format!("{} {}", change["metric"].as_str().unwrap(), change["name"].as_str().unwrap())
        })
        .collect()
}

/// Saves a baseline of the run `base`, with the `metrics` of the item `name` multiplied by `factor`.
fn save_scaled_baseline(sandbox: &Sandbox, file: &str, name: &str, metrics: &[&str], factor: f64) {
    sandbox.gputrace(&format!("report base --save-baseline {file}"));
    sandbox.edit(file, |baseline| {
        let items = baseline["items"].as_array_mut().unwrap();
        let values = &mut items.iter_mut().find(|item| item["name"][0] == name).unwrap()["values"];
        metrics
            .iter()
            .for_each(|metric| values[metric] = json!(values[metric].as_f64().unwrap() * factor));
    });
}

const SHORT: &str = "void chain_kernel<false>(float*, int)";
const LONG: &str = "void chain_kernel<true>(float*, int)";

#[test]
fn a_slower_kernel_fails_even_if_the_total_hardly_moves() {
    let sandbox = runs();
    let regressions = |new, status| {
        standing(&sandbox, &format!("base {new} --fail-above 5%"), status, "regression")
    };
    assert_eq!(regressions("same", 0), [""; 0]);
    assert_eq!(regressions("short", 1), [format!("time {SHORT}")]);
    assert_eq!(
        regressions("long", 1),
        [
            "time total".into(),
            "time total of kernels".into(),
            format!("time {LONG}"),
            "time step".into()
        ]
    );
    assert_eq!(standing(&sandbox, "base long --fail-above 15%", 0, "more").len(), 4);
    assert_eq!(standing(&sandbox, "long base --fail-above 5%", 0, "less").len(), 4);
    assert_eq!(standing(&sandbox, "base short", 0, "more"), [format!("time {SHORT}")]);
    insta::assert_snapshot!(
        "table",
        sandbox.attempt("diff base short --fail-above 5%").exited(1).stdout
    );
    insta::assert_snapshot!(
        "markdown",
        sandbox.attempt("diff base long --fail-above 5% --format markdown").exited(1).stdout
    );
}

#[test]
fn a_counter_gates_on_what_time_cannot_show() {
    let sandbox = runs();
    sandbox.gputrace("diff counted counted-more --fail-above 0.5%");
    let flags = "--metric inst_executed --fail-above 0.5%";
    assert_eq!(
        standing(&sandbox, &format!("counted counted-more {flags}"), 1, "regression"),
        [format!("inst_executed {SHORT}")]
    );
    sandbox.gputrace(&format!("diff counted-more counted {flags}"));
    sandbox
        .attempt(&format!("diff base same {flags}"))
        .exited(2)
        .said("base has no `inst_executed`");
}

#[test]
fn repeats_that_disagree_widen_the_noise() {
    let sandbox = runs();
    sandbox.attempt("diff --base base same --new long long --fail-above 4%").exited(1);
    let unclear =
        standing(&sandbox, "--base base same --new long same --fail-above 4%", 2, "unclear");
    assert!(unclear.contains(&"time total".into()), "{unclear:?}");
}

#[test]
fn more_launches_count_however_little_each_adds() {
    let sandbox = runs();
    save_scaled_baseline(&sandbox, "fewer.json", SHORT, &["time", "launches"], 0.97);
    save_scaled_baseline(&sandbox, "quicker.json", SHORT, &["time"], 0.97);
    sandbox.attempt("diff fewer.json base --fail-above 2%").exited(1);
    sandbox
        .gputrace("diff quicker.json base --fail-above 2%")
        .printed("Unclear, and not counted: 1 row");
}

#[test]
fn new_and_vanished_kernels_are_listed_and_count_in_the_total() {
    let sandbox = runs();
    sandbox.add_capture("mixed", "other");
    assert!(
        standing(&sandbox, "other base --fail-above 5%", 1, "new")
            .contains(&format!("time {LONG}"))
    );
    assert_eq!(
        standing(&sandbox, "other base --fail-above 5%", 1, "regression"),
        ["time total of kernels", "time total"]
    );
    sandbox
        .gputrace("diff base other")
        .printed(&format!("{LONG} gone"))
        .printed("Warning: the GPUs differ");
}

#[test]
fn bytes_memory_and_registers_are_compared() {
    let sandbox = Sandbox::default();
    sandbox.add_capture("mixed", "run");
    for metric in ["bytes", "peak_memory", "registers", "syncs"] {
        sandbox.gputrace("report run --save-baseline base.json");
        sandbox.edit("base.json", |baseline| {
            let mut values = baseline["items"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .filter_map(|item| item["values"].get_mut(metric));
            let value = values.next().unwrap();
            *value = json!(value.as_u64().unwrap() - 1);
        });
        sandbox.gputrace("diff base.json run --fail-above 0%");
        sandbox
            .attempt(&format!("diff base.json run --metric time,{metric} --fail-above 0%"))
            .exited(1);
    }
}

#[test]
fn a_run_that_could_pass_wrongly_is_refused_by_diff_check_and_baselines() {
    let sandbox = runs();
    sandbox.write("budget.yaml", "total: {time: 1h}");
    ["fault", "hang", "regions"].into_iter().for_each(|name| sandbox.add_capture(name, name));
    sandbox.gputrace("-d empty -- true");
    ["torn", "interrupted", "abandoned"]
        .into_iter()
        .for_each(|name| sandbox.add_capture("gated/base", name));
    sandbox.edit("interrupted/capture.gputrace/manifest.json", |it| {
        it["runs"][0]["interrupted"] = json!(true)
    });
    sandbox.edit("abandoned/capture.gputrace/manifest.json", |it| {
        it["runs"][0]["outcome"] = json!(null)
    });
    let truncate = "truncate -s -9 torn/capture.gputrace/*/*/records";
    gputrace_tests::Finished::of(sandbox.command("sh -c").arg(truncate)).succeeded();

    for (run, why) in [
        ("fault", "the program failed"),
        ("hang", "--timeout"),
        ("empty", "it has no kernel"),
        ("torn", "could not be read"),
        ("interrupted", "was interrupted"),
        ("abandoned", "gputrace was killed"),
    ] {
        sandbox.attempt(&format!("diff {run} base")).exited(2).said(why);
        sandbox
            .attempt(&format!("diff base {run} --format json"))
            .exited(2)
            .printed("\"verdict\": \"error\"");
        sandbox.attempt(&format!("check --budget budget.yaml {run}")).exited(2).said(why);
        sandbox.attempt(&format!("report {run} --save-baseline never.json")).exited(2).said(why);
    }
    assert!(!sandbox.path("never.json").exists());
    sandbox.gputrace("report base --launch-count 9 --save-baseline few.json");
    for (run, why) in [
        ("regions", "--selected-regions"),
        ("few.json", "--launch-count 9"),
        ("counted", "one at a time"),
    ] {
        sandbox.attempt(&format!("diff base {run} --fail-above 5%")).exited(2).said(why);
        sandbox.attempt(&format!("check --budget budget.yaml {run}")).exited(2).said(why);
    }
    sandbox.gputrace("diff base counted --metric launches --fail-above 0%");
}

#[test]
fn with_no_paths_it_compares_the_last_two_runs() {
    let sandbox = Sandbox::with_capture("gated/long");
    sandbox.attempt("diff").exited(2).said("only one run");
    sandbox.add_capture("gated/base", ".gputrace-previous");
    sandbox.attempt("diff --fail-above 5%").exited(1);
}

#[test]
fn a_baseline_that_is_replaced_keeps_its_permissions() {
    let sandbox = runs();
    sandbox.write("shared.json", "{}");
    sandbox.run("chmod 666 shared.json").succeeded();
    sandbox.gputrace("report base --save-baseline shared.json");
    assert_eq!(sandbox.run("stat -c %a shared.json").stdout, "666\n");
}

#[test]
fn a_baseline_is_stable_and_that_of_format_1_still_opens() {
    const STORED: &str = include_str!("../captures/baseline-1.json");
    let sandbox = runs();
    sandbox.gputrace("report base --step-range step --save-baseline ci/now.json");
    assert_eq!(
        (sandbox.read("ci/now.json"), sandbox.list("base")),
        (include_str!("../captures/baseline-2.json").into(), vec!["capture.gputrace".into()])
    );
    sandbox.write("stored.json", STORED.replace("\"ranks\": 1,", "").replace('\n', "\r\n"));
    sandbox.gputrace("diff stored.json same --fail-above 5%");
    sandbox.attempt("diff stored.json short --fail-above 5%").exited(1);
    sandbox.attempt("diff stored.json same --group-by shape").exited(2).said("--group-by");
    for (text, why) in [
        (STORED.replace("baseline\": 1", "baseline\": 99"), "Upgrade gputrace"),
        (STORED[..STORED.len() / 2].into(), "damaged baseline"),
        (STORED.replace("\"total\"", "\"copy\""), "needs a total"),
    ] {
        sandbox.write("stored.json", text);
        sandbox.attempt("diff stored.json same").exited(2).said(why);
    }
}

#[test]
fn rocprofv3s_kernel_stats_can_be_either_side() {
    let sandbox = runs();
    let stats = |short: &str| {
        format!(
            "\"Name\",\"Calls\",\"TotalDurationNs\",\"AverageNs\",\"Percentage\",\"MinNs\",\"MaxNs\",\"StdDev\"\n\
             \"_Z12chain_kernelILb1EEvPfi.kd\",50,48400000,968000.000000,95.37,967900,968100,40.0\n\
             \"{short}\",250,2350000,9400.000000,4.63,9300,9500,1.20000000e+01\n"
        )
    };
    sandbox.write("1_kernel_stats.csv", stats("void chain_kernel<false>(float *, int)"));
    sandbox
        .gputrace("diff 1_kernel_stats.csv same --fail-above 5%")
        .printed("times are of kernels alone");
    assert_eq!(
        standing(&sandbox, "1_kernel_stats.csv short --fail-above 5%", 1, "regression"),
        [format!("time {SHORT}")]
    );
    sandbox.gputrace("diff short 1_kernel_stats.csv --fail-above 5%");

    sandbox
        .write("cut_kernel_stats.csv", "Name,Calls,TotalDurationNs\nchain_kernel,300,50750000\n");
    assert!(
        standing(&sandbox, "cut_kernel_stats.csv long --fail-above 5%", 1, "regression")
            .contains(&"time chain_kernel".into())
    );
    sandbox.write("bad.csv", "Name,Calls,TotalDurationNs\nk,many,1\n");
    sandbox.attempt("diff bad.csv same").exited(2).said("line 2");
    sandbox.write("hip_api_stats.csv", stats("hipMalloc"));
    sandbox.attempt("diff hip_api_stats.csv same").exited(2).said("does not hold kernels");
}

fn write_kernel_stats(sandbox: &Sandbox, file: &str, milliseconds: u64, deviation: u64) {
    sandbox.write(
        file,
        format!("Name,Calls,TotalDurationNs,StdDev\nk,100,{milliseconds}000000,{deviation}\n"),
    );
}

#[test]
fn a_regression_cannot_hide_in_the_scatter_that_it_makes() {
    let sandbox = Sandbox::default();
    // Eight of 100 launches take a second instead of a millisecond.
    for (file, milliseconds, deviation) in [
        ("base", 100, 1000),
        ("few", 8092, 272_000_000),
        ("twice", 200, 1000),
        ("fourfold", 400, 1000),
    ] {
        write_kernel_stats(&sandbox, file, milliseconds, deviation);
    }
    sandbox.attempt("diff base few --fail-above 5%").exited(1);
    sandbox.attempt("diff --base base base --new twice fourfold --fail-above 5%").exited(1);
    write_kernel_stats(&sandbox, "mixed", 100, 2_000_000);
    write_kernel_stats(&sandbox, "slower", 110, 2_200_000);
    sandbox
        .attempt("diff mixed slower --fail-above 5%")
        .exited(2)
        .printed("COULD NOT JUDGE: the total rose");
}

#[test]
fn kernels_and_copies_do_not_hide_in_each_others_noise() {
    let sandbox = runs();
    sandbox.add_capture("findings/pageable_copies", "copying");
    let add = |run: &str, metrics: &[&str], nanoseconds: u64| {
        sandbox.gputrace(&format!("report {run} --save-baseline more.json"));
        sandbox.edit("more.json", |baseline| {
            let total = &mut baseline["items"][0]["values"];
            metrics.iter().for_each(|metric| {
                total[metric] = json!(total[metric].as_u64().unwrap() + nanoseconds)
            });
        });
    };
    add("copying", &["time"], 2_000_000);
    assert_eq!(
        standing(&sandbox, "copying more.json --fail-above 5%", 1, "regression"),
        ["time total of kernels"]
    );
    add("base", &["time", "copy_time"], 200_000);
    sandbox.attempt("diff base more.json --metric copy_time --fail-above 5%").exited(1);
}

#[test]
fn a_gate_with_nothing_to_compare_does_not_pass() {
    let sandbox = runs();
    sandbox.add_capture("findings/spills", "few");
    sandbox.add_capture("findings/spills-cured", "many");
    sandbox.attempt("diff few many --metric registers --fail-above 0").exited(1);
    sandbox
        .attempt("diff few many --metric calls --fail-above 0")
        .exited(2)
        .said("nothing in both runs");
    sandbox.gputrace("report long -d part --stats --kernel-include-regex false");
    sandbox.attempt("diff base part/kernel_stats.csv").exited(2).said("whether its run was whole");
}

#[test]
fn the_same_window_of_two_runs_can_be_compared() {
    let sandbox = runs();
    for run in ["base", "same"] {
        sandbox.gputrace(&format!("report {run} --from 10ms --save-baseline {run}.json"));
    }
    sandbox.gputrace("diff base.json same.json --fail-above 5%");
    sandbox.attempt("diff base.json same").exited(2).said("`--from 0.01s`");
}
