//! `-f parquet`, read by DuckDB.

use gputrace_tests::made_up::{self, JOB_START};
use gputrace_tests::oracles::sql;
use gputrace_tests::{Sandbox, clusters};
use serde_json::json;

#[test]
fn duckdbs_answers_equal_our_own_statistics() {
    clusters::check_queries("duckdb");
}

#[test]
fn every_table_holds_what_its_csv_does() {
    let sandbox = Sandbox::with_capture("mixed");
    sandbox
        .gputrace("report . -f csv parquet --run-name first/try")
        .said("agent_info.csv, parquet\n");
    assert_eq!(sandbox.list("parquet/kernels"), ["run=first_try"]);
    for (table, files) in [
        ("kernels", "kernel"),
        ("copies", "memory_copy"),
        ("memsets", "memory_set"),
        ("calls", "cuda_api cuda_driver_api"),
        ("markers", "marker_api"),
        ("allocations", "memory_allocation"),
    ] {
        let files = files
            .split(' ')
            .map(|stem| format!("{stem}_trace.csv"))
            .filter(|file| sandbox.path(file).exists());
        let rows: Vec<_> = files.flat_map(|file| sandbox.table(&file).rows).collect();
        let total = |column| {
            rows.iter().filter_map(|row| row.text(column).parse::<u64>().ok()).sum::<u64>()
        };
        let query = format!(
            "select count(*), sum(duration_ns), sum(correlation_id) from 'parquet/{table}/*/*/*.parquet'"
        );
        assert_eq!(
            sql(&sandbox, "duckdb", [&query]),
            [json!([[rows.len(), total("Duration"), total("Correlation_Id")]])],
            "{table}"
        );
    }
    let [types, compression, in_range, bytes] = sql(
        &sandbox,
        "duckdb",
        [
            "select distinct typeof(name), typeof(start_ns), typeof(is_communication) from 'parquet/kernels/*/*/*.parquet'",
            "select distinct compression from parquet_metadata('parquet/*/*/*/*.parquet')",
            "select count(*) from 'parquet/kernels/*/*/*.parquet' where range_path = 'compute'",
            "select sum(bytes) from 'parquet/copies/*/*/*.parquet'",
        ],
    );
    assert_eq!(
        [types, compression, in_range, bytes],
        [
            json!([["VARCHAR", "BIGINT", "BOOLEAN"]]),
            json!([["ZSTD"]]),
            json!([[6]]),
            json!([[2_118_144]])
        ]
    );
}

#[test]
fn counters_and_a_bad_ending_have_tables_and_unknown_times_are_null() {
    let sandbox = Sandbox::with_capture("gated/counted");
    sandbox.add_capture("hang", "hang");
    sandbox.gputrace("report . -f csv parquet");
    sandbox.gputrace("report hang -f parquet");
    let [counted, untimed, reasons] = sql(
        &sandbox,
        "duckdb",
        [
            "select count(*), sum(value) from 'parquet/counters/*/*/*.parquet' join 'parquet/kernels/*/*/*.parquet' using (dispatch_id)",
            "select count(*) from 'hang/parquet/kernels/*/*/*.parquet' where start_ns is null and duration_ns is null",
            "select count(*) from 'hang/parquet/incomplete/*/*/*.parquet' where reason like '%--timeout%'",
        ],
    );
    let total: f64 = sandbox
        .table("counter_collection.csv")
        .rows
        .iter()
        .map(|row| row.number("Counter_Value"))
        .sum();
    assert_eq!([counted, untimed, reasons], [json!([[300, total]]), json!([[3]]), json!([[1]])]);
}

#[test]
fn ranks_write_the_same_rows_alone_as_merged_and_on_the_wall_clock() {
    let sandbox = Sandbox::default();
    made_up::job(&sandbox.path("out"), 5, 0);
    (0..5).for_each(|rank| drop(sandbox.gputrace(&format!("report out/rank_{rank} -f parquet"))));
    sandbox.gputrace("report out -d merged -f parquet");
    let query = |root| {
        format!(
            "select rank, host, min(start_ns), count(*) from '{root}/parquet/kernels/*/*/*.parquet' group by all order by all"
        )
    };
    let expected = json!(Vec::from_iter((0..5).map(|rank| json!([
        rank,
        format!("node{}", rank / 2),
        JOB_START + 100,
        20
    ]))));
    assert_eq!(
        sql(&sandbox, "duckdb", [&query("out/*"), &query("merged")]),
        [expected.clone(), expected]
    );
}

#[test]
fn a_table_longer_than_a_row_group_is_whole_and_a_new_run_removes_it() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("-f parquet -- @markers many 20000");
    let query =
        "select name, count(*) from 'parquet/markers/*/*/*.parquet' group by all order by all";
    assert_eq!(sql(&sandbox, "duckdb", [query]), [json!([["even", 40_000], ["odd", 40_000]])]);
    sandbox.gputrace("-f none -- true");
    assert!(!sandbox.path("parquet").exists());
}

#[test]
fn every_pass_and_step_has_a_partition_of_its_own() {
    let sandbox = Sandbox::default();
    sandbox.write("two.yaml", "jobs: [{marker_trace: true}, {marker_trace: true}]");
    for step in [0, 1] {
        let flags = "-i two.yaml -f parquet --run-name try";
        let line =
            format!("env SLURM_JOB_ID=7 SLURM_STEP_ID={step} @gputrace {flags} -- @markers many 1");
        sandbox.run(&line).succeeded();
    }
    let query = "select run, count(*) from '**/markers/*/*/*.parquet' group by all order by all";
    let runs =
        ["0.pass_1", "0.pass_2", "1.pass_1", "1.pass_2"].map(|end| (format!("try.step_{end}"), 4));
    assert_eq!(sql(&sandbox, "duckdb", [query]), [json!(runs)]);
}
