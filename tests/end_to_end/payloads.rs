//! NVTX's category names, structured payloads and counters, through NVIDIA's own headers.

use gputrace_tests::Sandbox;
use gputrace_tests::oracles::{perfetto, results, sql, sqlite};
use serde_json::json;

const MARKERS: &str = "marker_api_trace.csv";
const COUNTERS: &str = "marker_counter_trace.csv";

#[test]
fn a_category_has_the_name_that_its_domain_gave_it() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f csv json pftrace -- @payloads categories");
    assert_eq!(
        sandbox.table(MARKERS).cells("Marker_Domain Category Category_Name"),
        [" 1 io", " 2 réseau", " 3 ", "library 1 '=solver", "library 2 named later"]
    );
    let document = results(&sandbox, "results.json");
    let markers = document["buffer_records"]["marker_api"].as_array().unwrap();
    let names = json!(["io", "réseau", null, "=solver", "named later"]);
    assert_eq!(json!(Vec::from_iter(markers.iter().map(|it| &it["category_name"]))), names);
    let query = "select extract_arg(arg_set_id, 'debug.category') as number, \
                 extract_arg(arg_set_id, 'debug.category_name') as name from slice order by ts limit 1";
    assert_eq!(perfetto(&sandbox, "results.pftrace", [query]), [json!([[1, "io"]])]);
}

#[test]
fn an_nccl_call_has_its_message_size_and_arguments_in_every_format() {
    let sandbox = Sandbox::default();
    let formats = "csv json pftrace rocpd parquet";
    let finished = sandbox.gputrace(&format!("--rccl-trace -f {formats} -- @payloads nccl"));
    assert!(!finished.without_warnings().stderr.contains("structured payload"));
    assert_eq!(
        sandbox.table("rccl_api_trace.csv").cells("Function Bytes Payload_Fields"),
        [
            r#"ncclCommInitRankConfig  {"NCCL communicator ID":18446744073709551615,"No. of ranks":8,"Rank":3}"#,
            r#"ncclAllReduce 5000000000 {"NCCL communicator ID":7,"Message size [bytes]":5000000000,"Reduction operation":"Max"}"#,
            r#"ncclBroadcast 4096 {"Bytes":4096,"Root":1}"#,
        ]
    );
    let broadcast = &results(&sandbox, "results.json")["buffer_records"]["rccl_api"][2];
    assert_eq!(broadcast["bytes"], 4096);
    assert_eq!(broadcast["payload_fields"], json!({"Bytes": 4096, "Root": 1}));

    let expected = [json!([[5_000_000_000u64, "Max"]])];
    let query = "select extract_arg(arg_set_id, 'debug.bytes') as bytes, \
                 extract_arg(arg_set_id, 'debug.payload_fields.Reduction operation') as operation \
                 from slice where name = 'ncclAllReduce'";
    assert_eq!(perfetto(&sandbox, "results.pftrace", [query]), expected);
    let query = r#"select json_extract(extdata, '$.bytes'), json_extract(extdata, '$.payload_fields."Reduction operation"')
                   from regions where name = 'ncclAllReduce'"#;
    assert_eq!(sqlite(&sandbox, "results.db", [query]), expected);
    let query = "select bytes from 'parquet/markers/*/*/*.parquet' order by start_ns";
    assert_eq!(sql(&sandbox, "duckdb", [query]), [json!([[null], [5_000_000_000u64], [4096]])]);
}

#[test]
fn fields_are_found_where_the_c_compiler_put_them() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f csv pftrace -- @payloads layouts");
    let range = sandbox.table(MARKERS).only("Marker_Kind", "START_END");
    assert_eq!(
        range.text("Payload_Fields"),
        r#"{"name":"a\"b","loss":0.25,"tile.rows":-3,"tile.columns":600,"pair[0]":1.5,"pair[1]":-2.0,"Bytes":64,"value":-1,"value #9":"done"}"#
    );
    assert_eq!(range.text("Bytes"), "", "only NCCL's fields are known to be message sizes");
    let query = "select count(*) as fields from args where key like 'debug.payload_fields.%'";
    assert_eq!(perfetto(&sandbox, "results.pftrace", [query]), [json!([[9]])]);
}

#[test]
fn a_payload_is_read_no_further_than_its_own_size() {
    let sandbox = Sandbox::default();
    sandbox
        .gputrace("--marker-trace --strict -- @payloads misdescribed")
        .said("5 markers had a structured payload that is not shown whole");
    assert_eq!(
        sandbox.table(MARKERS).cells("Function Payload_Fields"),
        [r#"short {"inside":5}"#, "unsized ", "null ", "unregistered ", "ambiguous "]
    );
}

#[test]
fn each_payload_stays_with_its_marker_across_pages_threads_and_sigkill() {
    let sandbox = Sandbox::default();
    sandbox.attempt("--marker-trace -- @payloads killed 5000").exited(128 + 9);
    let trace = sandbox.table(MARKERS);
    assert_eq!(trace.with("Function", "bare").tally("Payload_Fields"), ["10000 x "]);
    let numbered = trace.with("Function", "numbered").rows;
    assert_eq!(numbered.len(), 10_000);
    for row in numbered {
        assert_eq!(row.text("Payload_Fields"), format!(r#"{{"value":{}}}"#, row.text("Category")));
    }
}

#[test]
fn counters_become_rows_and_tracks_in_the_order_of_their_own_times() {
    let sandbox = Sandbox::default();
    let finished = sandbox
        .gputrace("--marker-trace -f csv pftrace -- @payloads counters")
        .said("recorded 7 NVTX counter values");
    assert!(!finished.stderr.contains("left out"), "{}", finished.stderr);
    assert_eq!(
        sandbox.table(COUNTERS).cells("Marker_Domain Counter_Name Value Unit"),
        [
            "train loss 0.5 ",
            " queue -7 ",
            "train loss 0.25 ",
            "train pool.used 2048 bytes",
            "train pool.blocks 3 ",
            " queue 0 ",
            "train loss 0.125 ",
        ]
    );
    let query = "select name, unit, value from counter join process_counter_track track \
                 on track.id = track_id order by name, ts";
    let tracks = json!([
        ["queue", null, -7.0],
        ["queue", null, 0.0],
        ["train: loss", null, 0.5],
        ["train: loss", null, 0.25],
        ["train: loss", null, 0.125],
        ["train: pool.blocks", null, 3.0],
        ["train: pool.used", "bytes", 2048.0],
    ]);
    assert_eq!(perfetto(&sandbox, "results.pftrace", [query]), [tracks]);
}

#[test]
fn samples_that_cannot_be_placed_are_counted_and_left_out() {
    let sandbox = Sandbox::default();
    sandbox
        .gputrace("--marker-trace -- @payloads counters 1")
        .said("4 NVTX counter submissions had to be left out");
    assert_eq!(sandbox.table(COUNTERS).rows.len(), 7);
}

#[test]
fn a_forked_child_knows_what_its_parent_defined() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -- @payloads forked").without_warnings();
    assert_eq!(
        sandbox.table(MARKERS).cells("Function Category_Name Payload_Fields"),
        ["category io ", r#"payload  {"batch":4}"#]
    );
    assert_eq!(sandbox.table(COUNTERS).cells("Counter_Name Value"), ["queue 6"]);
}
