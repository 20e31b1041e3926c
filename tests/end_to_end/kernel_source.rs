//! The lines inside kernels, from captures of kernel_faults.cu and kernel_lines.py that were made on a real GPU.

use gputrace_tests::{Finished, Sandbox, oracles};
use serde_json::{Value, json};

/// The warp-sized accesses to one of the matrices in 12 launches.
const ACCESSES: u64 = 12 * 8192 * 8192 / 32;

fn findings(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.gputrace("report . --stats --format json");
    oracles::summary(sandbox, "summary.json")["findings"].as_array().unwrap().clone()
}

#[test]
fn annotate_shows_the_faulty_line_with_its_stall_and_its_excess() {
    let sandbox = Sandbox::with_capture("kernels/faults");
    let printed = sandbox.gputrace("annotate . tiled_transpose").without_warnings().stdout;
    let line = printed.lines().find(|line| line.ends_with("// fault: bank_conflicts")).unwrap();
    assert!(line.contains("32.0x wavefronts"), "{line}");
    assert!(!printed.contains("strided_load"), "{printed}");
    sandbox.gputrace("annotate . block_sums").printed("in BlockReduce::Sum");
    sandbox.gputrace("annotate .").said("more kernels");
    sandbox.gputrace("annotate . _Z12strided").printed("strided_load(");
    sandbox.attempt("annotate . --device 3").exited(2).said("the GPUs that were chosen");
}

#[test]
fn a_tail_wave_is_not_judged_from_the_time_of_only_some_launches() {
    let sandbox = Sandbox::with_capture("kernels/faults");
    let report =
        |filter| sandbox.gputrace(&format!("report . --kernel-names follow_chain {filter}")).stdout;
    assert!(report("").contains("A tail wave"));
    assert!(!report("--launch-count 10").contains("A tail wave"));
}

#[test]
fn each_fault_is_found_at_its_line_and_the_cured_twins_have_none() {
    let faulty = Sandbox::with_capture("kernels/faults");
    let cured = Sandbox::with_capture("kernels/cured");
    for (kernel, title, fault) in [
        ("strided_load", "Uncoalesced access", "strided_load"),
        ("tiled_transpose", "Bank conflicts", "bank_conflicts"),
        ("sparse_series", "Divergent warps", "divergence"),
        ("many_sums", "Register spills", "spills"),
        ("shared_table", "Waiting at a barrier", "barrier"),
    ] {
        let printed = faulty.gputrace(&format!("annotate . {kernel}")).stdout;
        let marked = printed.lines().find(|line| line.ends_with(&format!("// fault: {fault}")));
        let numbers =
            marked.unwrap().split("  ").filter_map(|cell| cell.trim().parse::<u32>().ok());
        let place = format!("{title} at kernel_faults.cu:{}", numbers.last().unwrap());
        assert!(printed.contains(&place), "{place}\n{printed}");
    }
    faulty.gputrace("annotate . scale").printed("Low occupancy at");
    faulty.gputrace("annotate . follow_chain").printed("A tail wave at");
    for kernel in
        ["tiled_transpose", "sparse_series", "many_sums", "shared_table", "scale", "follow_chain"]
    {
        let printed = cured.gputrace(&format!("annotate . {kernel}")).stdout;
        assert!(!printed.contains("curing"), "{printed}");
    }
}

#[test]
fn a_kernels_finding_is_in_the_summary_with_what_it_saves() {
    let sandbox = Sandbox::with_capture("kernels/transpose");
    let found = findings(&sandbox);
    assert_eq!(found[0]["id"], "uncoalesced-access");
    let faulty_line =
        sandbox.table("kernel_source_stats.csv").only("Sectors", &(32 * ACCESSES).to_string());
    assert!(
        found[0]["source"].as_str().unwrap().ends_with(&format!(":{}", faulty_line.text("Line")))
    );
    let kernel_time = sandbox.table("kernel_stats.csv").rows[0].number("AverageNs");
    let share = found[0]["saving_ns"].as_f64().unwrap() / kernel_time;
    // The cured twin took 52% less.
    assert!((0.4..0.7).contains(&share), "{share}");
}

#[test]
fn the_memory_set_alone_finds_faults_and_shows_ideals() {
    let sandbox = Sandbox::with_capture("kernels/memory-set");
    let ids = Vec::from_iter(findings(&sandbox).iter().map(|finding| finding["id"].clone()));
    assert_eq!(ids, ["uncoalesced-access", "bank-conflicts"]);
    sandbox
        .gputrace("report . --stats --format table")
        .printed("gst_transactions_per_request 32 4 sectors/request");
}

#[test]
fn every_format_has_the_same_lines() {
    let sandbox = Sandbox::with_capture("kernels/transpose");
    sandbox.gputrace("report . --stats -f csv json parquet pprof");
    let lines = sandbox.table("kernel_source_stats.csv");
    assert_eq!(
        lines.columns[..11].join(" "),
        "Kernel_Name File Line Samples Percentage Top_Stall Instructions Sectors Ideal_Sectors Wavefronts Ideal_Wavefronts"
    );
    // The strided load takes a sector for each thread, and the store one for every eight.
    assert_eq!(
        [lines.total("Sectors"), lines.total("Ideal_Sectors")],
        [36 * ACCESSES, 8 * ACCESSES]
    );
    let percentages: f64 = lines.rows.iter().map(|row| row.number("Percentage")).sum();
    assert!((percentages - 100.0).abs() < 0.01, "{percentages}");

    let expected =
        Value::from_iter(lines.rows.iter().map(|row| {
            json!([row.integer("Line"), row.integer("Samples"), row.integer("Sectors")])
        }));
    let results = oracles::results(&sandbox, "results.json");
    let in_json = results["kernel_source"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(in_json.map(|row| json!([row["line"], row["samples"], row["sectors"]]))),
        expected
    );
    let query = "SELECT line, samples, sectors FROM 'parquet/kernel_source/*/*/*.parquet'";
    assert_eq!(oracles::sql(&sandbox, "duckdb", [query]), [expected]);

    let mut pprof = sandbox.command("go tool pprof -top -lines -unit=ns results.pprof");
    let top = Finished::of(pprof.env("HOME", sandbox.path(""))).succeeded().stdout;
    let hottest = top.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap();
    assert!(hottest.contains(&format!("kernel_faults.cu:{}", lines.rows[0].text("Line"))), "{top}");
    assert!(top.contains(" main "), "{top}");
}

#[test]
fn time_in_tritons_library_is_charged_to_the_line_that_called_it() {
    let sandbox = Sandbox::with_capture("kernels/triton");
    sandbox.gputrace("annotate . normalise_often").printed("in sum (standard.py)");
    sandbox.gputrace("report . --stats");
    let files = sandbox.table("kernel_source_stats.csv").cells("File");
    assert!(
        files.iter().all(|file| file.is_empty() || file.ends_with("kernel_lines.py")),
        "{files:?}"
    );
}

#[test]
fn a_kernel_without_lines_has_its_stalls_and_says_how_to_get_lines() {
    let sandbox = Sandbox::with_capture("kernels/no-lines");
    sandbox.gputrace("annotate .").printed("(long_scoreboard)").printed("Build with -lineinfo");
    sandbox.gputrace("report . --stats").printed("Build with -lineinfo");
    let row = &sandbox.table("kernel_source_stats.csv").rows[0];
    assert_eq!(row.cells("File Line Top_Stall Sectors"), "  long_scoreboard ");
}

#[test]
fn annotate_says_what_it_lacks() {
    Sandbox::with_capture("training").attempt("annotate .").exited(2).said("--pc-sampling");
    Sandbox::with_capture("kernels/transpose")
        .attempt("annotate . scale")
        .exited(2)
        .said("strided_load");
}

#[test]
fn excess_sectors_and_wavefronts_gate() {
    let sandbox = Sandbox::default();
    sandbox.add_capture("kernels/faults", "faults");
    sandbox.add_capture("kernels/cured", "cured");
    for metric in ["excess_sectors", "excess_wavefronts"] {
        sandbox.gputrace(&format!("diff faults faults --metric {metric} --fail-above 0%"));
        sandbox.attempt(&format!("diff cured faults --metric {metric} --fail-above 0%")).exited(1);
    }
    // Of a column's 32 wavefronts, 31 are needless.
    for (limit, status) in [(31 * ACCESSES, 0), (31 * ACCESSES - 1, 1)] {
        sandbox.write(
            "budget.yaml",
            format!("kernels:\n  tiled_transpose<0>: {{excess_wavefronts: {limit}}}"),
        );
        sandbox.attempt("check faults --budget budget.yaml").exited(status);
    }
}
