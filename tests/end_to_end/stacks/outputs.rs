//! Which runs have stacks, and each output that shows them.

use gputrace_tests::oracles::{perfetto, results, sql};
use gputrace_tests::{Finished, Sandbox};
use serde_json::json;

use super::{profile_script, run, with_hip};

const SCRIPT: &str = "\
import sys; sys.path.append('site-packages'); import solver
hip.hipMalloc()
for _ in range(3): hip.hipLaunchKernel(1)
solver.solve(hip, password='hunter2')
hip.hipMemcpy()
hip.hipDeviceSynchronize()";

/// A sandbox with an installed package, whose function launches two kernels.
fn with_package() -> Sandbox {
    let sandbox = with_hip();
    run(&sandbox, "mkdir site-packages");
    let package = "def solve(hip, password):\n    for _ in range(2): hip.hipLaunchKernel(2)";
    sandbox.write("site-packages/solver.py", package);
    sandbox
}

/// The lines that launched or waited, in the order of their numbers.
fn busy_lines(sandbox: &Sandbox, file: &str, columns: &str) -> Vec<String> {
    let mut lines = sandbox.table(file);
    lines.rows.retain(|row| row.integer("GpuDurationNs") + row.integer("Syncs") > 0);
    lines.rows.sort_by_key(|row| row.integer("Line"));
    lines.cells(columns)
}

#[test]
fn stacks_are_on_by_default_and_are_no_collection_flag() {
    let sandbox = with_package();
    for (index, (flags, has_stacks, has_tables)) in [
        ("", true, true),
        ("--stacks", true, true),
        ("--stacks=no", false, false),
        ("--kernel-trace --stats", false, false),
        ("--kernel-trace --stacks", true, false),
        ("--kernel-trace --stacks --stats", true, true),
    ]
    .into_iter()
    .enumerate()
    {
        profile_script(&sandbox, &format!("-d {index} {flags}"), SCRIPT).without_warnings();
        let columns = sandbox.table(&format!("{index}/kernel_trace.csv")).columns;
        assert_eq!(columns.last().unwrap() == "Source", has_stacks, "{flags}");
        assert_eq!(
            sandbox.path(format!("{index}/source_stats.csv")).exists(),
            has_tables,
            "{flags}"
        );
    }
    sandbox.attempt("--pytorch --stacks=no -- true").exited(2).said("cannot go with");
}

#[test]
fn every_format_has_the_lines() {
    let sandbox = with_package();
    profile_script(&sandbox, "-f csv json pftrace parquet", SCRIPT)
        .said("app.py:4  for _ in range(3): hip.hipLaunchKernel(1)");
    assert_eq!(
        busy_lines(&sandbox, "source_stats.csv", "Line Kernels Syncs LibraryFunction"),
        ["4 3 0 ", "5 2 0 solve", "6 0 1 ", "7 0 1 "]
    );
    let place = |line: u32| format!("{}:{line}", sandbox.path("app.py").display());
    let sources = |trace: &str| sandbox.table(&format!("{trace}_trace.csv")).cells("Source");
    assert_eq!(sources("kernel"), [4, 4, 4, 5, 5].map(place));
    assert_eq!(sources("memory_copy"), [place(6)]);
    assert_eq!(sources("hip_api"), [3, 4, 4, 4, 5, 5, 6, 7].map(place));

    let expected = json!([[place(5), "<module> (app.py:5)\nsolve (solver.py:2)"]]);
    let from_parquet =
        "SELECT DISTINCT source, stack FROM 'parquet/kernels/**/*.parquet' WHERE source LIKE '%:5'";
    assert_eq!(sql(&sandbox, "duckdb", [from_parquet])[0], expected);
    let from_perfetto = "SELECT DISTINCT extract_arg(arg_set_id, 'debug.source') AS source, \
        extract_arg(arg_set_id, 'debug.stack') FROM slice WHERE source LIKE '%:5'";
    assert_eq!(perfetto(&sandbox, "results.pftrace", [from_perfetto])[0], expected);
    assert_eq!(results(&sandbox, "results.json")["stacks"].as_array().unwrap().len(), 5);
}

#[test]
fn user_code_moves_the_line_into_a_package_in_a_later_report() {
    let sandbox = with_package();
    profile_script(&sandbox, "", SCRIPT);
    sandbox.gputrace("report . -d wider --stats --user-code /solver");
    assert_eq!(
        busy_lines(&sandbox, "wider/source_stats.csv", "Line Function Kernels Text")[0],
        "2 solve 2 for _ in range(2): hip.hipLaunchKernel(2)"
    );
}

#[test]
fn a_lines_text_has_no_secret_and_can_be_left_out() {
    let sandbox = with_package();
    let text = || sandbox.table("source_stats.csv").only("Line", "5").text("Text").to_owned();
    profile_script(&sandbox, "", SCRIPT);
    assert!(text().starts_with("solver.solve(hip, password=") && !text().contains("hunter2"));
    for flag in ["--source-text=no", "--hide-arguments"] {
        profile_script(&sandbox, flag, SCRIPT);
        assert_eq!(text(), "");
    }
    // The program's own edit would otherwise give its lines another's text.
    profile_script(&sandbox, "", &format!("{SCRIPT}\nopen('app.py', 'w').write('edited\\n' * 9)"));
    assert_eq!(text(), "");
}

#[test]
fn pprof_reads_the_profile_and_its_total_is_the_gpu_time() {
    let sandbox = with_package();
    profile_script(&sandbox, "-f csv pprof folded", SCRIPT);
    let gpu_time: u64 = ["kernel_trace.csv", "memory_copy_trace.csv"]
        .iter()
        .flat_map(|file| sandbox.table(file).rows)
        .map(|row| row.integer("End_Timestamp") - row.integer("Start_Timestamp"))
        .sum();
    let mut pprof = sandbox.command("go tool pprof -top -lines -unit=ns results.pprof");
    Finished::of(pprof.env("HOME", sandbox.path("")))
        .succeeded()
        .printed(&format!("of {gpu_time}ns total"))
        .printed("site-packages/solver.py:2");

    let folded = sandbox.read("results.folded");
    let weight = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
    assert_eq!(folded.lines().map(weight).sum::<u64>(), gpu_time);
    assert!(folded.contains("<module> (app.py:5);solve (solver.py:2);kernel"), "{folded}");
}
