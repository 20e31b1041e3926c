//! Where files go: placeholders, variables, ranks and the name that gputrace is run by.

use gputrace_tests::{Finished, Sandbox, program};

fn run_with(sandbox: &Sandbox, variables: &[(&str, &str)], arguments: &str) -> Finished {
    Finished::of(
        sandbox
            .command(&format!("@gputrace --marker-trace {arguments}"))
            .envs(variables.iter().copied()),
    )
}

#[test]
fn placeholders_are_filled_in() {
    let sandbox = Sandbox::default();
    let variables = [("LABEL", "night run"), ("SLURM_JOB_ID", "77")];
    run_with(
        &sandbox,
        &variables,
        "-d out/%env{LABEL}% -o {tag}-%args%-%j-%arg9%-%q{UNSET}end -- @markers many 1",
    )
    .succeeded();
    assert_eq!(
        sandbox.table("out/night_run/markers-many_1-77-end_marker_api_trace.csv").rows.len(),
        4
    );
}

#[test]
fn no_placeholder_leads_out_of_the_output_folder() {
    for value in ["..", "../..", "/tmp/x", ".", "a/../../b"] {
        let sandbox = Sandbox::default();
        let arguments = format!(
            "-d top/out/%env{{X}}% -o %env{{X}}%/%arg3%/%env{{X}}% -S --summary-output-file %env{{X}}%/s -- @markers many 1 {value}"
        );
        run_with(&sandbox, &[("X", value)], &arguments).succeeded();
        assert_eq!(
            (sandbox.list("."), sandbox.list("top")),
            (vec!["top".into()], vec!["out".into()]),
            "{value}"
        );
        assert_eq!(sandbox.list("top/out").len(), 1, "{value}");
    }
}

#[test]
fn a_pid_in_the_name_gives_each_process_its_own_files() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -d out/%pid% -- @markers family");
    let folders: Vec<_> =
        sandbox.list("out").into_iter().filter(|name| name.parse::<u32>().is_ok()).collect();
    let mut rows = Vec::new();
    for pid in folders {
        let trace = sandbox.table(&format!("out/{pid}/marker_api_trace.csv"));
        assert_eq!(trace.with("Process_Id", &pid), trace);
        rows.push(trace.rows.len());
    }
    rows.sort();
    assert_eq!(rows, [1, 1, 5]);
}

#[test]
fn rocprofv3s_variables_fill_what_flags_leave_unset() {
    let sandbox = Sandbox::default();
    let variables = [
        ("ROCPROF_OUTPUT_PATH", "out"),
        ("ROCPROF_OUTPUT_FILE_NAME", "unused"),
        ("ROCPROF_OUTPUT_FORMAT", "JSON"),
    ];
    run_with(&sandbox, &variables, "-o my -f pftrace --output-config -- @markers many 1")
        .succeeded();
    assert_eq!(
        sandbox.list("out"),
        ["my_capture.gputrace", "my_config.json", "my_results.json", "my_results.pftrace"]
    );
    let config = sandbox.json("out/my_config.json");
    assert_eq!(config["rocprofiler-sdk-tool"][0]["metadata"]["config"]["pftrace_output"], true);
}

#[test]
fn through_a_link_named_rocprofv3_it_takes_that_tools_defaults() {
    let sandbox = Sandbox::default();
    std::os::unix::fs::symlink(program("gputrace"), sandbox.path("rocprofv3")).unwrap();
    let line = format!("{} --marker-trace -d out -- sh -c", sandbox.path("rocprofv3").display());
    let script = format!("echo $(uname -n)/$$; exec {} many 1", program("markers"));
    let prefix = Finished::of(sandbox.command(&line).arg(script)).succeeded().stdout;
    assert!(sandbox.path(format!("out/{}_results.db", prefix.trim())).exists());
}

#[test]
fn ranks_keep_apart_and_only_the_chosen_ones_are_profiled() {
    let sandbox = Sandbox::default();
    let as_rank = |rank, arguments: &str| {
        run_with(
            &sandbox,
            &[("OMPI_COMM_WORLD_RANK", rank), ("OMPI_COMM_WORLD_SIZE", "4")],
            arguments,
        )
    };
    for rank in ["0", "1", "2", "3"] {
        let finished = as_rank(
            rank,
            "-d a --live-file a/live.txt --profile-mpi-ranks 0,2-3 -- @markers every-form",
        )
        .succeeded();
        assert!(!finished.stdout.is_empty(), "every rank runs");
    }
    assert_eq!(sandbox.list("a"), ["rank_0", "rank_2", "rank_3"]);
    assert!(sandbox.read("a/rank_2/live.txt").contains("on the worker"));
    as_rank("1", "-d b -o %rank%of%size% -- @markers many 1").succeeded();
    assert!(sandbox.path("b/1of4_marker_api_trace.csv").exists());
    as_rank("1", "--profile-mpi-ranks 4 -- true").exited(2).said("the job has 4 ranks");
}

#[test]
fn too_little_data_gives_no_files() {
    let sandbox = Sandbox::default();
    sandbox
        .gputrace("--marker-trace --minimum-output-data 1 -f csv json -d few -- @markers many 1")
        .said("--minimum-output-data");
    assert_eq!(sandbox.list("few"), ["capture.gputrace"]);
    sandbox.gputrace(
        "--marker-trace --minimum-output-data 1 -f csv json -d enough -- @markers many 2",
    );
    assert_eq!(
        sandbox.list("enough"),
        ["agent_info.csv", "capture.gputrace", "marker_api_trace.csv", "results.json"]
    );
}

#[test]
fn perfetto_is_another_name_for_pftrace() {
    let sandbox = Sandbox::default();
    run_with(&sandbox, &[], "--marker-trace -f perfetto -d out -- @markers many 1").succeeded();
    assert_eq!(sandbox.list("out"), ["capture.gputrace", "results.pftrace"]);
}

#[test]
fn a_job_file_sets_names_and_formats_and_what_is_lacking_gets_a_warning() {
    let sandbox = Sandbox::default();
    sandbox.write("job.yaml", include_str!("../inputs/traced-job.yaml"));
    run_with(&sandbox, &[("GPUTRACE_TEST_LABEL", "a")], "-i job.yaml -- @markers many 1")
        .succeeded()
        .said("--perfetto-buffer-size is not supported");
    assert_eq!(
        sandbox.list("runs/a/nested"),
        [
            "trace_results",
            "trace_results.db",
            "trace_results.def",
            "trace_results.otf2",
            "trace_results.pftrace",
            "trace_tables.txt"
        ]
    );
}
