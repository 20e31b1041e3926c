//! Every format holds the same records, and keeps what rocprofv3's readers rely on.

use std::collections::BTreeSet;

use gputrace_tests::Sandbox;
use gputrace_tests::oracles::{perfetto, results, sqlite};
use serde_json::{Value, json};

const EVERY_FORMAT: &str = "-f csv json pftrace rocpd";

/// Each domain's key in JSON and Perfetto, its CSV file, and its rows in SQLite.
const DOMAINS: [(&str, &str, &str); 10] = [
    ("kernel_dispatch", "kernel", "kernels"),
    ("graph_launch", "graph_launch", "graph_launches"),
    ("memory_copy", "memory_copy", "memory_copies"),
    ("memory_set", "memory_set", "memory_sets"),
    ("hip_api", "cuda_api", "regions_and_samples where category = 'CUDA_RUNTIME_API'"),
    ("hsa_api", "cuda_driver_api", "regions_and_samples where category = 'CUDA_DRIVER_API'"),
    ("hip_api", "hip_api", "regions_and_samples where category like 'HIP%'"),
    ("hsa_api", "hsa_api", "regions_and_samples where category like 'HSA%'"),
    ("marker_api", "marker_api", "regions_and_samples where category like 'MARKER%'"),
    ("rccl_api", "rccl_api", "regions_and_samples where category = 'RCCL_API'"),
];

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_cached_key(Value::to_string);
    rows
}

/// Compares the id, start and end of every record, and returns how many there are.
pub fn compare_formats(sandbox: &Sandbox) -> usize {
    let json = results(sandbox, "results.json");
    let slices = DOMAINS.map(|(key, ..)| {
        format!("select extract_arg(arg_set_id, 'debug.corr_id') as id, ts, ts + dur as te from slice where category = '{key}'")
    });
    let rows = DOMAINS.map(|(.., rows)| format!("select stack_id, start, \"end\" from {rows}"));
    let slices = perfetto(sandbox, "results.pftrace", slices.each_ref().map(String::as_str));
    let rows = sqlite(sandbox, "results.db", rows.each_ref().map(String::as_str));
    let mut compared = 0;
    for (index, (key, file, _)) in DOMAINS.into_iter().enumerate() {
        // The two vendors' APIs share a key.
        let twin = DOMAINS.iter().find(|other| other.0 == key && other.1 != file);
        if twin.is_some_and(|twin| sandbox.path(format!("{}_trace.csv", twin.1)).exists()) {
            continue;
        }
        let file = format!("{file}_trace.csv");
        let csv = if sandbox.path(&file).exists() { sandbox.table(&file).rows } else { Vec::new() };
        let csv = sorted(csv.iter().map(|row| {
            json!(
                ["Correlation_Id", "Start_Timestamp", "End_Timestamp"]
                    .map(|column| row.integer(column))
            )
        }));
        let records = list(&json["buffer_records"][key]).iter().map(|record| {
            json!([
                record["correlation_id"]["internal"],
                record["start_timestamp"],
                record["end_timestamp"]
            ])
        });
        assert_eq!(sorted(records), csv, "{key} in JSON");
        assert_eq!(sorted(list(&slices[index]).to_vec()), csv, "{key} in Perfetto");
        assert_eq!(sorted(list(&rows[index]).to_vec()), csv, "{key} in SQLite");
        compared += csv.len();
    }
    compared
}

#[test]
fn every_format_has_every_record_of_a_gpu_capture_at_its_time() {
    for (name, flags, records) in [
        ("mixed", "", 216),
        ("mixed", "--group-by-queue", 216),
        ("graphs", "", 57),
        ("graphs", "--group-by-queue", 57),
        ("overlap", "", 147),
        ("pytorch", "", 4526),
        ("collectives", "", 6239),
        ("launches", "", 10_001),
        ("scratch", "", 156),
        ("steps", "--kernel-rename", 168),
        ("ipc", "", 16),
    ] {
        let sandbox = Sandbox::with_capture(name);
        sandbox.gputrace(&format!("report . {EVERY_FORMAT} {flags}")).without_warnings();
        assert_eq!(compare_formats(&sandbox), records, "{name}");
    }
}

#[test]
fn a_run_writes_every_format_too() {
    for (program, records) in
        [("every-form", 7), ("family", 7), ("many 500", 2000), ("staggered 1000", 1000)]
    {
        let sandbox = Sandbox::default();
        sandbox.gputrace(&format!("--marker-trace --stats {EVERY_FORMAT} -- @markers {program}"));
        assert_eq!(compare_formats(&sandbox), records, "{program}");
    }
}

#[test]
fn json_resolves_its_ids_as_rocprofv3s_readers_do() {
    let sandbox = Sandbox::with_capture("mixed");
    sandbox.gputrace("report . -f csv json --stats");
    let json = results(&sandbox, "results.json");
    let records = |key: &str| list(&json["buffer_records"][key]);
    let at = |list: &Value, index: &Value| list[index.as_u64().unwrap() as usize].clone();
    let operation = |record: &Value| {
        at(
            &at(&json["strings"]["buffer_records"], &record["kind"])["operations"],
            &record["operation"],
        )
    };
    let agent_type = |id: &Value| {
        list(&json["agents"]).iter().find(|agent| agent["id"] == *id).unwrap()["type"].clone()
    };

    let names = records("kernel_dispatch").iter().map(|kernel| {
        at(&json["kernel_symbols"], &kernel["dispatch_info"]["kernel_id"])["formatted_kernel_name"].take()
    });
    assert_eq!(names.collect::<Vec<_>>(), sandbox.table("kernel_trace.csv").cells("Kernel_Name"));
    assert_eq!(
        records("hip_api").iter().map(operation).collect::<Vec<_>>(),
        sandbox.table("cuda_api_trace.csv").cells("Function")
    );
    for copy in records("memory_copy") {
        let [from, to] = ["src_agent_id", "dst_agent_id"]
            .map(|side| if agent_type(&copy[side]) == 1 { "HOST" } else { "DEVICE" });
        assert_eq!(operation(copy), format!("MEMORY_COPY_{from}_TO_{to}"));
    }

    let ids = |keys: &[&str]| -> Vec<_> {
        keys.iter()
            .flat_map(|key| records(key))
            .map(|record| record["correlation_id"]["internal"].as_u64().unwrap())
            .collect()
    };
    let callers = ids(&["hip_api", "hsa_api", "marker_api"]);
    let distinct = BTreeSet::from_iter(callers.clone());
    assert_eq!((distinct.len(), distinct.first()), (callers.len(), Some(&1)));
    assert!(
        ids(&["kernel_dispatch", "memory_copy", "memory_set"])
            .iter()
            .all(|id| distinct.contains(id))
    );

    let domains = list(&json["summary"]).iter().map(|domain| {
        format!(
            "{} {} {}",
            domain["domain"].as_str().unwrap(),
            domain["stats"]["count"],
            domain["stats"]["sum"]
        )
    });
    assert_eq!(
        domains.collect::<BTreeSet<_>>(),
        BTreeSet::from_iter(sandbox.table("domain_stats.csv").cells("Name Calls TotalDurationNs"))
    );
}

#[test]
fn counters_are_the_same_in_every_format() {
    let sandbox = Sandbox::with_capture("counters");
    sandbox.gputrace(&format!("report . {EVERY_FORMAT}"));
    let json = results(&sandbox, "pmc_1/results.json");
    let id = &list(&json["counters"])
        .iter()
        .find(|counter| counter["name"] == "GRBM_COUNT")
        .unwrap()["id"];
    let in_json = list(&json["callback_records"]["counter_collection"]).iter().map(|dispatch| {
        let value =
            &list(&dispatch["records"]).iter().find(|record| record["counter_id"] == *id).unwrap()
                ["value"];
        json!([dispatch["dispatch_data"]["dispatch_info"]["dispatch_id"], value])
    });
    let csv = sandbox.table("pmc_1/counter_collection.csv").with("Counter_Name", "GRBM_COUNT").rows;
    let expected: Value = csv
        .iter()
        .map(|row| json!([row.integer("Dispatch_Id"), row.number("Counter_Value")]))
        .collect();
    assert_eq!(list(&expected).len(), 4);
    assert_eq!(in_json.collect::<Value>(), expected);
    let query = "select dispatch_id, value from counters_collection where counter_name = 'GRBM_COUNT' order by 1";
    assert_eq!(sqlite(&sandbox, "pmc_1/results.db", [query])[0], expected);
    let [arguments, track] = perfetto(
        &sandbox,
        "pmc_1/results.pftrace",
        [
            "select extract_arg(arg_set_id, 'debug.dispatch_id') as id, extract_arg(arg_set_id, 'debug.GRBM_COUNT') as v from slice order by ts",
            "select value from counter join counter_track t on track_id = t.id where t.name = 'Agent [1] PMC GRBM_COUNT' and value > 0 order by ts",
        ],
    );
    assert_eq!(arguments, expected);
    assert_eq!(track, list(&expected).iter().map(|pair| json!([pair[1]])).collect::<Value>());
}

#[test]
fn work_without_times_is_null_and_never_drawn_at_zero() {
    let sandbox = Sandbox::with_capture("graph-counters");
    sandbox.gputrace(&format!("report . {EVERY_FORMAT}"));
    let json = results(&sandbox, "results.json");
    let kernels = list(&json["buffer_records"]["kernel_dispatch"]);
    assert_eq!(kernels.iter().filter(|kernel| kernel["start_timestamp"].is_null()).count(), 4);
    assert_eq!(
        sqlite(
            &sandbox,
            "results.db",
            [
                "select count(*), count(duration) from kernels",
                "select sum(total_calls) from top_kernels"
            ]
        ),
        [json!([[15, 11]]), json!([[11]])]
    );
    let query = format!(
        "select count(*) as n from slice join track on track_id = track.id where track.name = 'Work without times' and ts > {}",
        json["metadata"]["init_time"]
    );
    assert_eq!(perfetto(&sandbox, "results.pftrace", [&query]), [json!([[4]])]);
}

#[test]
fn rocpds_top_kernels_are_the_statistics_in_microseconds() {
    let sandbox = Sandbox::with_capture("pytorch");
    sandbox.gputrace("report . -f csv rocpd --stats");
    let query =
        "select name, total_calls, cast(round(total_duration * 1000) as integer) from top_kernels";
    let expected = sandbox.table("kernel_stats.csv").rows.into_iter();
    let expected = expected
        .map(|row| json!([row.text("Name"), row.integer("Calls"), row.integer("TotalDurationNs")]));
    assert_eq!(
        sorted(list(&sqlite(&sandbox, "results.db", [query])[0]).to_vec()),
        sorted(expected)
    );
}

#[test]
fn rocpds_totals_leave_out_a_range_that_never_ended() {
    let sandbox = Sandbox::default();
    sandbox.gputrace("--marker-trace -f rocpd -- @markers every-form");
    let names = json!([["across threads"], ["outer"], ["registered"], ["wide 世界"]]);
    assert_eq!(sqlite(&sandbox, "results.db", ["select name from top order by name"]), [names]);
}

#[test]
fn awkward_names_stay_exact_outside_csv() {
    let sandbox = Sandbox::default();
    let flags =
        format!("--marker-trace {EVERY_FORMAT} -S -D --live --output-config --log-level info");
    let finished = gputrace_tests::Finished::of(
        sandbox
            .command(&format!("@gputrace {flags} -- @markers awkward-text 0"))
            .arg("\x1b]0;\"title\n"),
    )
    .succeeded();
    assert!(!finished.stderr.contains('\x1b'));
    let names =
        ["say \"hi\",\nthen stop", "=cmd()", "\x1b[2J bad \u{fffd} byte", &"x".repeat(100_000)];
    let json = results(&sandbox, "results.json");
    assert_eq!(json["metadata"]["command"][3], "\x1b]0;\"title\n");
    assert_eq!(
        list(&json["strings"]["marker_api"]).iter().map(|pair| &pair["value"]).collect::<Vec<_>>(),
        names
    );
    let rows = [json!(names.map(|name| [name]))];
    assert_eq!(
        sqlite(&sandbox, "results.db", ["select name from regions_and_samples order by start"]),
        rows
    );
    assert_eq!(perfetto(&sandbox, "results.pftrace", ["select name from slice order by ts"]), rows);
}
