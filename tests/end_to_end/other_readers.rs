//! The outputs and hooks that are for other tools, checked with those tools.

use gputrace_tests::{Finished, Sandbox, oracles};

#[test]
fn holistic_trace_analysis_agrees_on_the_gpus_busy_time() {
    let sandbox = Sandbox::with_capture("training");
    sandbox.gputrace("report . --stats");
    sandbox.gputrace("report . -f kineto -d trace");
    let gpu = &sandbox.table("gpu_stats.csv").rows[0];
    let [whole, idle] =
        oracles::trace_analysis(&sandbox, "trace", ["kernel_time(us)", "idle_time(us)"]);
    let [whole, idle] = [whole, idle].map(|by_rank| 1e3 * by_rank[0].as_f64().unwrap());
    for (theirs, column) in [(whole - idle, "BusyNs"), (idle, "IdleNs")] {
        assert!(
            (theirs / gpu.number(column) - 1.0).abs() < 1e-3,
            "{column}: {theirs} against {gpu:?}"
        );
    }
}

#[test]
fn otf2_print_reads_every_event_of_an_archive() {
    let sandbox = Sandbox::with_capture("overlap");
    for _ in 0..2 {
        sandbox.gputrace("report . -f csv otf2 -o run").without_warnings();
    }
    assert!(sandbox.list("").iter().all(|name| !name.contains("bak") && !name.contains("otf2-")));
    let printed =
        sandbox.run("otf2-print --warnings-as-errors run_results.otf2").succeeded().stdout;
    let entered = |time: u64, name: &str| {
        printed.lines().any(|line| {
            line.starts_with("ENTER") && line.contains(&format!(" {time} ")) && line.contains(name)
        })
    };
    let kernels = sandbox.table("run_kernel_trace.csv").rows;
    assert!(
        kernels
            .iter()
            .all(|kernel| entered(kernel.integer("Start_Timestamp"), kernel.text("Kernel_Name")))
    );
    assert_eq!(printed.matches("\"kernel_dispatch\"").count(), kernels.len());
    assert_eq!(printed.matches("\nENTER").count(), printed.matches("\nLEAVE").count());
}

#[test]
fn an_archive_of_an_incomplete_run_says_so() {
    for (capture, is_incomplete) in [("hang", true), ("overlap", false)] {
        let sandbox = Sandbox::with_capture(capture);
        sandbox.gputrace("report . -f otf2");
        let about = sandbox.run("otf2-print --show-info results.otf2").succeeded().stdout;
        assert_eq!(about.contains("Incomplete: "), is_incomplete, "{about}");
    }
}

#[test]
fn without_libotf2_that_format_is_left_out_or_refused() {
    let sandbox = Sandbox::with_capture("overlap");
    let report = |flags: &str| {
        Finished::of(
            sandbox
                .command(&format!("@gputrace report . {flags}"))
                .env("GPUTRACE_OTF2", "/nowhere/libotf2.so"),
        )
    };
    report("-f csv otf2").succeeded().said("the otf2 format is left out").said("kernel_trace.csv");
    report("-f otf2").exited(2).said("cannot write otf2: it needs libotf2");
    report("--strict -f csv otf2").exited(2).said("cannot write otf2");
}

#[test]
fn a_kokkos_programs_labels_become_ranges() {
    let sandbox = Sandbox::default();
    sandbox.write("solver.cpp", include_str!("../programs/kokkos.cpp"));
    let compile = "c++ -isystem /usr/include/trilinos solver.cpp -ltrilinos_kokkoscore -o solver";
    sandbox.run(compile).succeeded();
    sandbox.gputrace("--kokkos-trace --stats -- ./solver").printed("4950");
    let markers = sandbox.table("marker_api_trace.csv").tally("Function Marker_Kind");
    for expected in [
        "3 x relax PUSH_POP",
        "3 x residual PUSH_POP",
        "1 x whole solve START_END",
        "1 x converged MARK",
    ] {
        assert!(markers.iter().any(|row| row == expected), "{markers:?}");
    }
    assert_eq!(
        sandbox
            .table("range_stats.csv")
            .only("Path", "whole solve > solver > relax")
            .integer("Calls"),
        3
    );
}

#[test]
fn strict_rocpd_has_only_rocprofv3s_tables_and_says_what_they_cannot_hold() {
    for capture in ["training", "hang"] {
        let sandbox = Sandbox::with_capture(capture);
        sandbox.gputrace("report . -f rocpd rocpd-strict").said("warning: -f rocpd-strict: ");
        let timed =
            "SELECT kernel_id, start, \"end\" FROM rocpd_kernel_dispatch WHERE start IS NOT NULL";
        let [kernels, memsets, untimed] = oracles::sqlite(
            &sandbox,
            "results.db",
            [
                timed,
                "SELECT count(*) FROM rocpd_memory_set",
                "SELECT count(*) FROM kernels WHERE start IS NULL",
            ],
        );
        let [strict_kernels, objects, dangling, version, gaps] = oracles::sqlite(
            &sandbox,
            "strict_results.db",
            [
                timed,
                "SELECT count(*) FROM sqlite_master WHERE name NOT GLOB 'sqlite_*' GROUP BY type",
                "SELECT * FROM pragma_foreign_key_check",
                "SELECT group_concat(value, ' ') FROM rocpd_metadata WHERE tag LIKE 'schema_version%'",
                "SELECT value FROM rocpd_metadata WHERE value LIKE '%cannot hold%'",
            ],
        );
        assert_eq!(strict_kernels, kernels);
        assert_eq!(
            objects,
            serde_json::json!([[20], [20]]),
            "there are 20 tables, each with a view"
        );
        assert_eq!(dangling, serde_json::json!([]));
        assert_eq!(version[0][0], "3.0.0 3 0 0");
        let left_out = [("kernel_dispatch", &untimed[0][0]), ("memory_set", &memsets[0][0])];
        let expected = left_out.iter().filter(|(_, rows)| **rows != 0).map(|(table, rows)| {
            [format!("rocprofv3's schema cannot hold {rows} of the rows of rocpd_{table}")]
        });
        assert_eq!(gaps, serde_json::Value::from_iter(expected));
        assert!(gaps[0][0].is_string(), "one capture has memsets, and the other a hung kernel");
    }
}

/// rocprofv3's tools join databases with `SELECT *`. These are its columns in schema 3.0.0.
#[test]
fn rocpd_has_rocprofv3s_order_of_columns_and_its_required_values() {
    let sandbox = Sandbox::with_capture("training");
    sandbox.gputrace("report . -f rocpd json");
    let columns = |table: &str| {
        format!("SELECT group_concat(name, ' ') FROM pragma_table_info('rocpd_{table}')")
    };
    let orphans = "SELECT count(*) FROM rocpd_info_kernel_symbol WHERE coalesce(code_object_id, 0) NOT IN (SELECT id FROM rocpd_info_code_object)";
    let [kernels, regions, orphans] = oracles::sqlite(
        &sandbox,
        "results.db",
        [&columns("kernel_dispatch"), &columns("region"), orphans],
    );
    assert_eq!(
        kernels[0][0],
        "id guid nid pid tid agent_id kernel_id dispatch_id queue_id stream_id start end private_segment_size group_segment_size \
         workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y grid_size_z region_name_id event_id extdata"
    );
    assert_eq!(regions[0][0], "id guid nid pid tid start end name_id event_id extdata");
    assert_eq!(orphans[0][0], 0);
    let json = oracles::results(&sandbox, "results.json");
    assert_eq!(
        json["host_functions"][1]["device_function"],
        json["kernel_symbols"][1]["kernel_name"]
    );
}
