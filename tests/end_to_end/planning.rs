//! `--dry-run` and `-L`, against the real libcupti.

use gputrace_tests::oracles::wheels;
use gputrace_tests::{Finished, Sandbox};

fn offline(sandbox: &Sandbox, arguments: &str) -> Finished {
    Finished::of(
        sandbox
            .command(&format!("@gputrace --chip gh100 {arguments}"))
            .env("GPUTRACE_CUPTI", wheels("current/nvidia/cu13/lib")),
    )
}

/// The lines about runs and passes.
fn outline(finished: Finished) -> Vec<String> {
    finished
        .succeeded()
        .stdout
        .lines()
        .skip(1)
        .filter(|line| !line.is_empty() && !line.starts_with("    "))
        .map(|line| line.trim().to_owned())
        .collect()
}

#[test]
fn the_three_first_input_files_plan_two_fast_runs_and_start_nothing() {
    let sandbox = Sandbox::default();
    for (name, text) in [
        ("a.txt", include_str!("../inputs/counters.txt")),
        ("a.yaml", include_str!("../inputs/counters.yaml")),
        ("a.json", include_str!("../inputs/counters.json")),
    ] {
        sandbox.write(name, text);
        let plan =
            outline(offline(&sandbox, &format!("--dry-run -i {name} -d out -- touch started")));
        assert_eq!(
            plan,
            [
                "run 1: folder out/pmc_1",
                "on GH100: 1 pass",
                "run 2: folder out/pmc_2",
                "on GH100: 1 pass"
            ]
        );
    }
    assert_eq!(sandbox.list("."), ["a.json", "a.txt", "a.yaml"]);
}

#[test]
fn a_plan_shows_formulas_and_raw_counters() {
    let plan = offline(
        &Sandbox::default(),
        "--dry-run --pmc ipc L2CacheHit:device=1 --kernel-trace --replay-mode application",
    )
    .succeeded();
    insta::assert_snapshot!(plan.stdout);
}

#[test]
fn the_replay_mode_decides_the_runs_of_an_oversized_row() {
    let sandbox = Sandbox::default();
    sandbox.write("rows.txt", "pmc: FETCH_SIZE flop_count_sp\npmc: SQ_WAVES\n");
    let plan = |mode| offline(&sandbox, &format!("--dry-run -i rows.txt {mode}"));
    let by_default = plan("")
        .said("rows.txt:1:1: these counters need 2 passes")
        .said("runs the program 2 times");
    assert_eq!(
        outline(by_default),
        [
            "run 1: folder pmc_1",
            "on GH100: 2 passes, with kernel replay",
            "run 2: folder pmc_2",
            "on GH100: 1 pass"
        ]
    );
    let folders: Vec<_> =
        outline(plan("--replay-mode application")).into_iter().step_by(2).collect();
    assert_eq!(
        folders,
        ["run 1: folder pmc_1/part_1", "run 2: folder pmc_1/part_2", "run 3: folder pmc_2"]
    );
    assert_eq!(
        outline(plan("--replay-mode kernel")),
        ["run 1: folder .", "on GH100: 2 passes, with kernel replay"]
    );
}

#[test]
fn sets_are_ready_made() {
    let sandbox = Sandbox::default();
    assert_eq!(
        outline(offline(&sandbox, "--dry-run --set basic")),
        ["run 1: folder .", "on GH100: 1 pass"]
    );
    assert!(
        offline(&sandbox, "--dry-run --set roofline")
            .succeeded()
            .stdout
            .contains("tensor_flop_count")
    );
    offline(&sandbox, "--dry-run --set fast")
        .exited(2)
        .said("The sets are basic, memory, roofline, source, stalls");
    sandbox.write("mine.yaml", "counters: [{name: ipc, expression: sm__no_such_counter}]");
    offline(&sandbox, "--dry-run --set basic -E mine.yaml")
        .succeeded()
        .said("left out of the set basic: `ipc`");
}

#[test]
fn listing_gives_names_units_and_descriptions() {
    let sandbox = Sandbox::default();
    assert!(offline(&sandbox, "-L").succeeded().stdout.lines().count() > 3000);
    insta::assert_snapshot!(
        offline(&sandbox, "-L ^(sq_insts_s|fetch_size|ipc$|dram__bytes_read$)").succeeded().stdout
    );
    offline(&sandbox, "-L SQ_INSTS_SMEM").succeeded().printed(
        "SQ_INSTS_SMEM AMD, refused Scalar memory and its cache. Refused: NVIDIA GPUs have no scalar memory unit",
    );
    offline(&sandbox, "-L TCC_REQ_sum").succeeded().printed("TCC_REQ_sum sectors AMD, approximate");
    offline(&sandbox, "-L --chip H100").exited(2).said("GH100");
    offline(&sandbox, "--pmc ipc -- true").exited(2).said("--chip goes with --dry-run or -L");
}

#[test]
fn extra_counters_are_read_in_both_forms() {
    let sandbox = Sandbox::default();
    sandbox.write("short.yaml", "counters:\n  - name: twice\n    expression: 2 * SQ_WAVES\n  - name: bad\n    expression: 2 *\n");
    offline(&sandbox, "--dry-run -E short.yaml --pmc twice")
        .exited(2)
        .said("short.yaml:4:5")
        .said("expected a counter");
    let definitions = "[{architectures: [gfx90a], expression: SQ_WAVES}, {architectures: [GH100], expression: 2 * SQ_WAVES}]";
    sandbox.write("amd.yaml", format!("rocprofiler-sdk:\n  counters-schema-version: 1\n  counters: [{{name: mine, properties: [], definitions: {definitions}}}]"));
    for (chip, formula) in [
        ("GH100", "mine = 2 * smsp__warps_launched.sum"),
        ("GA100", "mine = smsp__warps_launched.sum"),
    ] {
        assert!(
            offline(&sandbox, &format!("--dry-run -E amd.yaml --pmc mine --chip {chip}"))
                .succeeded()
                .stdout
                .contains(formula)
        );
    }
}

#[test]
fn cupti_is_found_in_the_programs_python_environment() {
    let sandbox = Sandbox::default();
    let site = sandbox.path("venv/lib/python3.12/site-packages");
    std::fs::create_dir_all(&site).unwrap();
    std::os::unix::fs::symlink(wheels("oldest/nvidia"), site.join("nvidia")).unwrap();
    let mut command =
        sandbox.command("@gputrace --dry-run --chip GH100 --pmc ipc -- venv/bin/python train.py");
    Finished::of(command.env("LD_DEBUG", "files").env_remove("PYTHONPATH"))
        .succeeded()
        .said("site-packages/nvidia/cuda_cupti/lib/libcupti.so.12");
    offline(&sandbox, "-L --cupti /lib/x86_64-linux-gnu/libm.so.6")
        .exited(2)
        .said("cannot use /lib/x86_64-linux-gnu/libm.so.6 as CUPTI");
}

#[test]
fn job_files_plan_their_filters_formats_and_folders() {
    let inputs = concat!(env!("CARGO_MANIFEST_DIR"), "/inputs");
    let plan =
        |name| outline(offline(&Sandbox::default(), &format!("--dry-run -i {inputs}/{name}")));
    assert_eq!(
        plan("filtered-jobs.json"),
        [
            "run 1: folder pass_1",
            "kernels: --kernel-include-regex _kernel$ --kernel-exclude-regex ^add --kernel-iteration-range 2-2 4-6 -T",
            "writes: the capture, csv, json, named first_*",
            "on GH100: 1 pass",
            "run 2: folder pass_2",
            "on GH100: 1 pass, in turns of 3 dispatches",
            "on GH100: 1 pass, in turns of 3 dispatches",
        ]
    );
    assert_eq!(
        plan("rocprof-v1.txt"),
        [
            "run 1: folder pmc_1",
            "kernels: --kernel-names add_kernel divide_kernel --dispatch-range 3-5 --device 0 1",
            "on GH100: 1 pass",
        ]
    );
}

#[test]
fn a_users_counter_is_listed_as_approximate_if_its_input_is() {
    let sandbox = Sandbox::default();
    sandbox.write("mine.yaml", "counters: [{name: rough, expression: 2 * SQ_INSTS_VALU}]");
    let listing = offline(&sandbox, "-E mine.yaml -L ^rough$").succeeded().stdout;
    assert!(
        listing.contains("user, approximate") && listing.contains("as SQ_INSTS_VALU"),
        "{listing}"
    );
}

/// The lines of stderr with this label, such as `warning`.
fn messages(finished: &Finished, label: &str) -> Vec<String> {
    let start = format!("gputrace: {label}: ");
    finished.stderr.lines().filter_map(|line| line.strip_prefix(&start)).map(String::from).collect()
}

#[test]
fn one_run_reports_the_bad_names_of_every_row() {
    let sandbox = Sandbox::default();
    sandbox.write("bad.txt", "pmc: SQ_WAVE ipc dram__bytez\npmc: GPUBusy\npmc: ldst_executed\n");
    let refused = offline(&sandbox, "--dry-run -i bad.txt --set fast")
        .exited(2)
        .said("--set: there is no set `fast`")
        .said("bad.txt:1:1: unknown counter `SQ_WAVE`. Nearest: SQ_WAVES")
        .said("bad.txt:1:1: unknown counter `dram__bytez`. Nearest: dram__bytes")
        .said("bad.txt:3:1: `ldst_executed` cannot be measured on GH100");
    assert_eq!(messages(&refused, "error").len(), 4);
}

#[test]
fn a_set_does_without_device_memory_on_a_chip_that_does_not_count_it() {
    for chip in ["GA10B", "GB10B", "GB20B"] {
        let plan = offline(&Sandbox::default(), &format!("--dry-run --set basic --chip {chip}"))
            .succeeded()
            .printed("achieved_occupancy");
        assert_eq!(
            messages(&plan, "note"),
            [format!(
                "left out of the set basic: `dram_read_bytes`, `dram_write_bytes` cannot be measured on \
                 {chip}: this GPU has no `dram__` counters for device memory"
            )]
        );
    }
}

/// The names of a plan's counters, in order.
fn planned_counters(plan: &Finished) -> Vec<&str> {
    let lines = plan.stdout.lines().filter_map(|line| line.strip_prefix("    "));
    lines.filter_map(|line| line.split(' ').next()).filter(|word| *word != "raw").collect()
}

#[test]
fn amd_counters_with_no_equivalent_are_left_out_with_one_warning() {
    for (text, kept, left_out) in [
        (
            include_str!("../inputs/rocprof-derived.txt"),
            "Wavefronts VALUInsts LDSInsts FetchSize WriteSize",
            "SFetchInsts MemUnitStalled",
        ),
        (
            include_str!("../inputs/rocprof-hardware.txt"),
            "SQ_WAVES TCC_HIT_sum TCC_MISS_sum",
            "SQ_WAIT_INST_LDS SQ_INST_CYCLES_VMEM WriteUnitStalled",
        ),
    ] {
        let sandbox = Sandbox::default();
        sandbox.write("in.txt", text);
        let plan = offline(&sandbox, "--dry-run -i in.txt").succeeded().printed("2 runs");
        assert_eq!(planned_counters(&plan).join(" "), kept);

        let strict = offline(&sandbox, "--dry-run -i in.txt --strict")
            .exited(2)
            .said("in.txt:2:1: --strict");
        assert_eq!(messages(&plan, "warning").len(), 1);
        for said in [messages(&plan, "warning"), messages(&strict, "error")] {
            let text = said.concat();
            let quoted: Vec<_> = text.split('`').skip(1).step_by(2).collect();
            assert_eq!(quoted.join(" "), left_out);
        }
    }
}

#[test]
fn an_emptied_row_is_skipped_and_the_others_keep_their_folders() {
    let sandbox = Sandbox::default();
    sandbox.write("in.txt", "pmc: SQ_WAVES\npmc: TCC_HIT[0], GDSInsts\npmc: FETCH_SIZE\n");
    let plan = offline(&sandbox, "--dry-run -i in.txt")
        .said("nothing is left of in.txt:2:1, so pmc_2 is skipped");
    assert_eq!(
        outline(plan),
        ["run 1: folder pmc_1", "on GH100: 1 pass", "run 2: folder pmc_3", "on GH100: 1 pass"]
    );
    offline(&sandbox, "--dry-run -i in.txt --kernel-trace")
        .succeeded()
        .said("so pmc_2 only traces")
        .printed("run 2: folder pmc_2 traces: kernel run 3: folder pmc_3");
}

#[test]
fn an_emptied_group_loses_its_turn() {
    let groups =
        "--pmc-groups SQ_WAVES SFetchInsts:device=1 --pmc-groups GDSInsts --pmc-groups GPUBusy";
    let plan = offline(&Sandbox::default(), &format!("--dry-run {groups}")).succeeded();
    assert_eq!(planned_counters(&plan), ["SQ_WAVES", "GPUBusy"]);
    assert_eq!(plan.stdout.matches("in turns of").count(), 2);
}

#[test]
fn only_amds_names_are_left_out_and_never_all_of_them() {
    let sandbox = Sandbox::default();
    offline(&sandbox, "--dry-run --pmc SFetchInsts --pmc GDSInsts --kernel-trace")
        .exited(2)
        .without_warnings()
        .said("no counter is left to collect: `SFetchInsts` cannot be measured on GH100")
        .said("`GDSInsts`");
    offline(&sandbox, "--dry-run --pmc ipc ldst_executed").exited(2).said("`ldst_executed`");
    sandbox.write("mine.yaml", "counters: [{name: GDSInsts, expression: sm__no_such_counter}]");
    offline(&sandbox, "--dry-run -E mine.yaml --pmc ipc GDSInsts")
        .exited(2)
        .said("sm__no_such_counter");
}

#[test]
fn samples_and_exact_counts_get_runs_of_their_own() {
    let sandbox = Sandbox::default();
    let folders = |flags: &str| {
        let mut lines = outline(offline(&sandbox, &format!("--dry-run {flags} -d out -- true")));
        lines.retain(|line| line.starts_with("run ") || line.starts_with("samples"));
        lines.join("; ").replace("samples: program counters, with stall reasons", "samples")
    };
    assert_eq!(folders("--pc-sampling"), "run 1: folder out; samples");
    assert_eq!(
        folders("--pc-sampling --pmc ipc"),
        "run 1: folder out; run 2: folder out/pc_sampling; samples"
    );
    assert_eq!(
        folders("--set source"),
        "run 1: folder out/source_counts; run 2: folder out; samples"
    );
    assert_eq!(folders("--set source --pc-sampling=no"), "run 1: folder out");
    offline(&sandbox, "--dry-run --pmc excess_sectors ipc -- true")
        .exited(2)
        .said("cannot share a run");
}
