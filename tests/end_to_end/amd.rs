//! The AMD back end, through the real launcher and injector, against a double of rocprofiler-sdk. This
//! shows that we follow its documented ABI, and nothing about real hardware.

use gputrace_tests::oracles::results;
use gputrace_tests::{Finished, Sandbox, amd};

use crate::formats::compare_formats;

const VERSIONS: [u32; 4] = [400, 600, 10_000, 10_200];
pub const PROGRAM: &str = "--rocm-root rocm -- ./rocm-program";

pub fn with_rocm(version: u32) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("sdk.c", include_str!("../doubles/rocprofiler_sdk.c"));
    sandbox.write("program.c", include_str!("../doubles/rocm_program.c"));
    sandbox.write("roctx.c", "int new_roctx;");
    let name = format!("librocprofiler-sdk.so.{}", (version / 10_000).min(1));
    for line in [
        "mkdir -p rocm/lib",
        &format!(
            "cc -shared -fPIC -DVERSION={version} sdk.c -pthread -ldl -Wl,-soname,{name} -o rocm/lib/{name}"
        ),
        "cc -shared -fPIC roctx.c -o rocm/lib/librocprofiler-sdk-roctx.so",
        "cc -std=gnu17 program.c -ldl -o rocm-program",
    ] {
        sandbox.run(line).succeeded();
    }
    sandbox
}

#[test]
fn the_three_main_commands_work_with_every_release() {
    for version in VERSIONS {
        amd::check_main_commands(&with_rocm(version), &format!("{PROGRAM} vector-ops"));
    }
}

#[test]
fn every_domain_has_what_the_sdk_emitted_in_every_format() {
    for version in VERSIONS {
        let sandbox = with_rocm(version);
        sandbox
            .gputrace(&format!("--sys-trace -T -f csv json pftrace rocpd {PROGRAM} everything"))
            .without_warnings();
        let table = |name: &str| sandbox.table(&format!("{name}_trace.csv"));
        let mut files = vec![
            ("hip_api", "Domain Function"),
            ("hsa_api", "Domain Function"),
            ("kernel", "Kind Kernel_Name"),
            ("memory_copy", "Kind Direction"),
            ("scratch_memory", "Kind Operation"),
        ];
        if version > 400 {
            files
                .extend([("rccl_api", "Domain Function"), ("memory_allocation", "Kind Operation")]);
        }
        let mut written: Vec<_> = files
            .iter()
            .flat_map(|(file, names)| {
                let untimed = table(file).cells(names);
                let timed = table(file).cells(&format!("{names} Start_Timestamp End_Timestamp"));
                // The double does not know the times of the calls that gputrace times in callbacks.
                let as_logged = move |(untimed, timed): (String, String)| {
                    let is_called_back = match version {
                        400 => false,
                        600 => ["hip_api", "hsa_api"].contains(file),
                        _ => untimed.starts_with("HIP_RUNTIME_API"),
                    };
                    if is_called_back { format!("{untimed}  ") } else { timed }
                };
                untimed.into_iter().zip(timed).map(as_logged)
            })
            .collect();
        let emitted = sandbox.table("emitted.csv");
        assert_eq!(emitted.tally("Kind").len(), files.len() + 4);
        let mut emitted = emitted.cells("Kind Name Start End");
        written.sort();
        emitted.sort();
        assert_eq!(written, emitted, "{version}");
        assert!(compare_formats(&sandbox) > 80);

        let kernels = table("kernel");
        assert_eq!(kernels.tally("LDS_Block_Size Dynamic_LDS_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count"), ["19 x 512 100 16 12 4 32"]);
        assert_eq!(
            kernels.cells("Agent_Id Queue_Id Grid_Size_X Kernel_Id")[..3],
            ["Agent 1 1 256 1", "Agent 2 2 512 1", "Agent 1 1 768 1"]
        );
        assert_eq!(
            table("memory_copy").tally("Source_Agent_Id Destination_Agent_Id Bytes"),
            [
                "2 x Agent 0 Agent 1 4194304",
                "4 x Agent 1 Agent 0 4194304",
                "1 x Agent 1 Agent 2 4194304"
            ]
        );
        let scratch_bytes = if version >= 10_200 { "4096" } else { "" };
        assert_eq!(
            table("scratch_memory").tally("Agent_Id Queue_Id Alloc_Flags Allocation_Size"),
            [format!("3 x Agent 1 1 2 {scratch_bytes}")]
        );
        let status = table("hip_api").only("Function", "hipGetDevice");
        assert_eq!(status.text("Status"), if version < 10_000 { "" } else { "0" });
        assert_eq!(
            table("marker_api").cells("Function Marker_Kind Thread_Name")[..3],
            ["a mark MARK main", "a range START_END main", "vector-ops PUSH_POP main"]
        );
        let json = results(&sandbox, "results.json");
        assert_eq!(json["buffer_records"]["scratch_memory"][2]["operation"], 3);
        if version > 400 {
            assert_eq!(table("memory_allocation").tally("Bytes"), ["2 x 4096", "6 x 4194304"]);
            assert_eq!(
                json["buffer_records"]["memory_allocation"][0]["address"],
                "0x0000000900000000"
            );
        }
        let gpu = sandbox.table("agent_info.csv").only("Node_Id", "2");
        assert_eq!(gpu.cells("Name Cu_Count Num_Xcc Gfx_Target_Version Device_Id Gpu_Id Grid_Max_Dim_Z Product_Name"), "gfx942 304 8 90402 29857 40001 3 Test double");
    }
}

#[test]
fn sdk_1_gives_streams_statuses_and_arguments() {
    for version in [10_000, 10_200] {
        let sandbox = with_rocm(version);
        for flags in ["--kernel-trace --memory-copy-trace", "--sys-trace -f csv json rocpd"] {
            sandbox.gputrace(&format!("{flags} {PROGRAM} streams")).without_warnings();
            let kernels = sandbox.table("kernel_trace.csv");
            assert_eq!(kernels.cells("Stream_Id"), ["1", "0", "0", "2", "1", "3", "3"]);
            assert_eq!(kernels.tally("Queue_Id"), ["7 x 1"]);
            assert_eq!(sandbox.table("memory_copy_trace.csv").cells("Stream_Id"), ["2"]);
        }
        let calls = sandbox.table("hip_api_trace.csv");
        assert_eq!(calls.only("Function", "hipMalloc").text("Status"), "2");
        let error_string = calls.only("Function", "hipGetErrorString");
        assert_eq!(error_string.text("Status"), "", "it returns a pointer");

        let json = results(&sandbox, "results.json");
        let calls = json["buffer_records"]["hip_api"].as_array().unwrap();
        let launch = calls.iter().find(|call| call["args"][0]["value"] == "hipLaunchKernel");
        assert_eq!(
            launch.unwrap()["args"][1],
            serde_json::json!({ "type": "", "name": "stream", "value": "0x5000" })
        );
        let query = "SELECT count(*) FROM rocpd_arg WHERE name = 'stream' AND value = '0x6000'";
        let [rows] = gputrace_tests::oracles::sqlite(&sandbox, "results.db", [query]);
        assert_eq!(rows[0][0], 2);
    }
}

#[test]
fn each_flag_takes_its_own_part_of_an_api() {
    let sandbox = with_rocm(10_000);
    for (flags, file, domains) in [
        ("--hip-compiler-trace", "hip_api", &["HIP_COMPILER_API"][..]),
        ("--runtime-trace", "hip_api", &["HIP_RUNTIME_API"]),
        ("--hsa-amd-trace --hsa-image-trace", "hsa_api", &["HSA_AMD_EXT_API", "HSA_IMAGE_EXT_API"]),
        (
            "--hsa-trace --hsa-amd-trace=no --hsa-image-trace=no",
            "hsa_api",
            &["HSA_CORE_API", "HSA_FINALIZE_EXT_API"],
        ),
    ] {
        sandbox.gputrace(&format!("{flags} {PROGRAM} everything"));
        let tally = sandbox.table(&format!("{file}_trace.csv")).tally("Domain");
        assert_eq!(
            Vec::from_iter(tally.iter().filter_map(|line| line.rsplit(' ').next())),
            domains
        );
    }
    sandbox.gputrace(&format!("{PROGRAM} everything"));
    assert!(
        !sandbox.read("emitted.csv").contains("hipGetDevice"),
        "trivial calls are not even recorded"
    );
    sandbox.gputrace(&format!("--marker-trace {PROGRAM} vector-ops")).said("recorded 5 markers\n");
}

#[test]
fn kernels_of_one_call_get_their_own_counters() {
    for version in VERSIONS {
        let sandbox = with_rocm(version);
        sandbox.gputrace(&format!("--pmc inst_per_warp SQ_WAVES SQ_WAVES.max GPUBusy tcp_total_read dram_read_bytes --launch-count 3 {PROGRAM} everything")).without_warnings();
        let rows = sandbox.table("counters_by_dispatch.csv").rows;
        let columns = [
            "SQ_WAVES",
            "SQ_WAVES.max",
            "inst_per_warp",
            "GPUBusy",
            "TCP_TOTAL_READ",
            "dram_read_bytes",
        ];
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| columns.map(|column| row.number(column)))),
            [4.0, 8.0, 12.0].map(|waves| [
                waves,
                waves / 2.0,
                30.0,
                75.0,
                2.0 * waves,
                512.0 * waves
            ])
        );
    }
}

#[test]
fn the_planner_asks_the_sdk_what_fits() {
    for version in [400, 10_000] {
        let sandbox = with_rocm(version);
        let row = "--pmc SQ_WAVES ipc";
        let refused = sandbox.attempt(&format!("{row} {PROGRAM} vector-ops")).exited(2);
        assert_eq!(refused.said("need 2 passes, and gfx942 cannot replay kernels").stdout, "");
        sandbox
            .attempt(&format!("--pmc SQ_WAVES --replay-mode kernel {PROGRAM} vector-ops"))
            .exited(2)
            .said("gfx942 cannot replay kernels. Use `--replay-mode application`");
        let split =
            sandbox.gputrace(&format!("{row} --replay-mode application {PROGRAM} vector-ops"));
        assert_eq!(split.stdout.lines().count(), 2);
        assert_eq!(
            sandbox.table("counters_by_dispatch.csv").tally("SQ_WAVES ipc"),
            ["16 x 16384.000000 1.500000"]
        );
        sandbox
            .attempt(&format!("--pmc SQ_WAVEZ {PROGRAM} vector-ops"))
            .exited(2)
            .said("Nearest: SQ_WAVES");
        sandbox
            .attempt(&format!("--pmc stall_sync {PROGRAM} vector-ops"))
            .exited(2)
            .said("no honest equivalent");
        let listed = sandbox.gputrace("--rocm-root rocm -L").stdout;
        let lines =
            |start: &str| Vec::from_iter(listed.lines().filter(|line| line.starts_with(start)));
        assert!(
            matches!(lines("SQ_WAVES ")[..], [only] if only.contains("Described by the double")),
            "{listed}"
        );
        assert!(lines("ipc ")[0].contains("approximate") && lines("simd_count").is_empty());
    }
}

#[test]
fn a_program_can_pause_and_resume() {
    let sandbox = with_rocm(10_000);
    for (flags, grids) in [
        ("", &["256", "768", "1280"][..]),
        ("--selected-regions", &["768", "1280"]),
        ("--runtime-trace", &["256", "768", "1280"]),
    ] {
        sandbox.gputrace(&format!("{flags} {PROGRAM} paused")).without_warnings();
        assert_eq!(sandbox.table("kernel_trace.csv").cells("Grid_Size_X"), grids, "{flags}");
    }
    assert_eq!(sandbox.table("rccl_api_trace.csv").rows.len(), 3);
}

#[test]
fn endings_lose_nothing_and_repeat_nothing() {
    let sandbox = with_rocm(600);
    for (ending, status) in [("forks", 0), ("killed", 128 + 9)] {
        sandbox
            .attempt(&format!("{PROGRAM} {ending}"))
            .exited(status)
            .said("recorded 1 kernel, 1 API call\n");
    }
    sandbox.attempt(&format!("{PROGRAM} hangs")).exited(128 + 15).said(
        "still in flight: divide_kernel(float*, float const*, float const*, int) on stream 1, launched at /",
    ).said("/rocm-program:launch in step, with 1 more");
}

#[test]
fn the_buffer_flags_decide_between_waiting_and_dropping() {
    let sandbox = with_rocm(10_000);
    let small = "--hip-runtime-trace --buffer-size 4K";
    sandbox.gputrace(&format!("{small} --strict {PROGRAM} many")).said("recorded 20,000 API calls");
    sandbox
        .gputrace(&format!(
            "{small} --buffer-watermark 4K --buffer-policy discard -f csv json {PROGRAM} many"
        ))
        .said("a full buffer discarded");
    let dropped = results(&sandbox, "results.json")["metadata"]["losses"]
        .as_array()
        .unwrap()
        .iter()
        .map(|loss| loss["count"].as_u64().unwrap())
        .sum::<u64>();
    assert_eq!(sandbox.table("hip_api_trace.csv").rows.len() as u64 + dropped, 20_000);
    sandbox
        .attempt(&format!("{small} --buffer-watermark 8K -- true"))
        .exited(2)
        .said("cannot be above --buffer-size");
}

#[test]
fn an_sdk_that_is_missing_or_unsupported_leaves_the_program_unharmed() {
    for (version, shown) in [(500, "0.5.0"), (20_000, "2.0.0")] {
        let sandbox = with_rocm(version);
        let finished = sandbox
            .gputrace(&format!("{PROGRAM} vector-ops"))
            .said(&format!("rocprofiler-sdk {shown} is not supported"));
        assert_eq!(finished.stdout, "ran to its end\n");
        sandbox
            .attempt(&format!("--pmc SQ_WAVES {PROGRAM} vector-ops"))
            .exited(2)
            .said("is not supported");
    }
    let sandbox = with_rocm(600);
    sandbox.attempt("--strict --rocm-root nowhere -- ./rocm-program vector-ops").exited(125);
    let finished = sandbox
        .gputrace("--rocm-root nowhere -- ./rocm-program vector-ops")
        .said("AMD GPUs are not traced");
    assert_eq!(finished.stdout, "ran to its end\n");
    assert_eq!(
        sandbox.gputrace("--marker-trace -- ./rocm-program vector-ops").stdout,
        "ran to its end\n"
    );
}

#[test]
fn the_sdk_that_calls_is_the_one_that_is_used() {
    let sandbox = with_rocm(10_000);
    let other = with_rocm(10_200);
    let copy = other.path("rocm/lib/librocprofiler-sdk.so.1");
    sandbox
        .gputrace(&format!("--kernel-trace {PROGRAM} second-copy {}", copy.display()))
        .without_warnings()
        .said("recorded 16 kernels");
}

#[test]
fn what_cannot_be_recorded_is_said() {
    let sandbox = with_rocm(400);
    sandbox
        .gputrace(&format!("--sys-trace {PROGRAM} everything"))
        .said("rocprofiler-sdk 0.4.0 cannot record allocations");
    std::fs::remove_file(sandbox.path("rocm/lib/librocprofiler-sdk-roctx.so")).unwrap();
    sandbox.gputrace(&format!("{PROGRAM} vector-ops")).said("ROCTx markers may be missing");
}

#[test]
fn another_tool_does_not_hide_ours() {
    let sandbox = with_rocm(10_000);
    let mut command = sandbox.command(&format!("@gputrace --kernel-trace {PROGRAM} vector-ops"));
    Finished::of(command.env("ROCP_TOOL_LIBRARIES", "libm.so.6"))
        .succeeded()
        .said("recorded 16 kernels");
}

#[test]
fn both_vendors_can_start_in_one_process() {
    let sandbox = crate::hooks::add_double(with_rocm(10_000));
    let line = format!(
        "env LD_LIBRARY_PATH=. @gputrace --kernel-trace --strict -f json --cupti libcuda.so.1 {PROGRAM} both"
    );
    sandbox.run(&line).succeeded().said("recorded 16 kernels");
    let libraries = results(&sandbox, "results.json")["metadata"]["libraries"].take();
    assert_eq!([&libraries[0]["name"], &libraries[1]["name"]], ["rocprofiler-sdk", "CUPTI"]);
}

#[test]
fn the_sdk_is_looked_for_once_for_all_runs() {
    let sandbox = with_rocm(10_000);
    sandbox.write("jobs.yaml", "jobs: [{kernel_trace: true}, {hip_trace: true}]");
    let mut command = sandbox.command(&format!("@gputrace -i jobs.yaml {PROGRAM} vector-ops"));
    let log = Finished::of(command.env("LD_DEBUG", "files")).succeeded().stderr;
    let is_load =
        |line: &&str| line.contains("calling init") && line.contains("rocprofiler-sdk.so");
    assert_eq!(log.lines().filter(is_load).count(), 3, "the probe, and each of two runs");
}

#[test]
fn a_survey_names_the_library_and_the_gpus_or_says_why_not() {
    let survey = |version| {
        let sandbox = with_rocm(version);
        let questions = r#"{"Search": {"rocm_root": "rocm", "program": ""}}
            {"Survey": {"vendor": "AMD"}}"#;
        sandbox.write("questions", questions);
        let input = std::fs::File::open(sandbox.path("questions")).unwrap();
        let answers = Finished::of(sandbox.command("@gputrace __probe").stdin(input)).stdout;
        let last = answers.rsplit("answer ").next().unwrap();
        serde_json::from_str::<serde_json::Value>(last).unwrap()["Ok"].take()
    };
    let found = survey(600);
    assert_eq!(found["library"]["Ok"]["version"], "0.6.0");
    assert!(found["library"]["Ok"]["path"].as_str().unwrap().ends_with("/librocprofiler-sdk.so.0"));
    assert_eq!(found["gpus"]["Ok"][1]["architecture"], "gfx942");
    assert!(survey(500)["library"]["Err"].as_str().unwrap().contains("0.5.0 is not supported"));
}

#[test]
fn an_allocation_that_failed_is_left_out() {
    let sandbox = with_rocm(10_000);
    sandbox
        .gputrace(&format!("--memory-allocation-trace {PROGRAM} out-of-memory"))
        .without_warnings();
    assert_eq!(sandbox.table("memory_allocation_trace.csv").cells("Bytes"), ["4096"]);
}

#[test]
fn a_gpu_with_no_name_or_no_counters_does_not_stop_the_others() {
    let sandbox = with_rocm(10_000);
    let mut command = sandbox.command(&format!("@gputrace --pmc SQ_WAVES {PROGRAM} vector-ops"));
    Finished::of(command.env("DOUBLE_ODD_GPUS", "1")).succeeded().without_warnings();
    assert_eq!(sandbox.table("counters_by_dispatch.csv").tally("SQ_WAVES"), ["16 x 16384.000000"]);
}

#[test]
fn a_window_that_recording_resumed_late_for_is_a_loss() {
    let sandbox = with_rocm(10_000);
    let held_up = |period| sandbox.attempt(&format!("--strict -P {period} {PROGRAM} held-up"));
    held_up("2:0.1:1").exited(125).said("recording resumed after a window of -P had begun");
    held_up("60:1:1").succeeded();
}

#[test]
fn windows_keep_the_kernels_that_are_dispatched_without_hip() {
    let sandbox = with_rocm(10_000);
    sandbox.gputrace(&format!("--kernel-trace -P 0:60:1 {PROGRAM} hsa-kernels")).said("2 kernels");
    sandbox
        .gputrace(&format!("--kernel-trace --selected-regions {PROGRAM} hsa-only"))
        .without_warnings();
    assert_eq!(sandbox.table("kernel_trace.csv").cells("Grid_Size_X"), ["512", "1024", "1536"]);
}

#[test]
fn regions_nest_only_if_they_are_counted() {
    let sandbox = with_rocm(10_000);
    for (flag, expected) in
        [("", &["512", "768"][..]), ("--selected-regions-ref-count", &["512", "768", "1024"])]
    {
        sandbox
            .gputrace(&format!("--kernel-trace --selected-regions {flag} {PROGRAM} nested-regions"))
            .without_warnings();
        assert_eq!(sandbox.table("kernel_trace.csv").cells("Grid_Size_X"), expected);
    }
}

#[test]
fn the_oldest_sdks_odd_answers_are_put_right() {
    let sandbox = with_rocm(400);
    let mut command =
        sandbox.command(&format!("@gputrace --kernel-trace --pmc SQ_WAVES {PROGRAM} vector-ops"));
    Finished::of(command.env("DOUBLE_ODD_GPUS", "1").env("DOUBLE_NO_ACCUMULATORS", "1"))
        .succeeded();
    assert_eq!(sandbox.table("counter_collection.csv").tally("Accum_VGPR_Count"), ["16 x 0"]);
}

#[test]
fn doctor_gives_a_gpus_memory_and_names_one_that_cannot_be_opened() {
    let sandbox = with_rocm(10_000);
    let mut command = sandbox.command("@gputrace --doctor --rocm-root rocm");
    Finished::of(command.env("DOUBLE_ODD_GPUS", "1"))
        .printed("192 GiB")
        .printed("GPU 2 cannot be opened");
}

#[test]
fn no_call_is_lost_to_the_buffers_of_sdk_0_6() {
    let sandbox = with_rocm(600);
    sandbox
        .gputrace(&format!("--hip-runtime-trace --strict {PROGRAM} many"))
        .said("recorded 20,000 API calls");
}

#[test]
fn a_forked_child_can_exit_while_counters_are_collected() {
    with_rocm(10_000)
        .gputrace(&format!("--pmc SQ_WAVES {PROGRAM} child-exits"))
        .printed("the child wrote this the child ended with 7")
        .said("1 kernel");
}

#[test]
fn a_set_keeps_what_fits_one_pass_unless_the_program_may_run_again() {
    let sandbox = with_rocm(10_000);
    let once = sandbox.gputrace(&format!("--set basic {PROGRAM} vector-ops"));
    assert_eq!(once.said("`ipc` would need another pass").stdout, "ran to its end\n");
    assert_eq!(
        sandbox.table("counters_by_dispatch.csv").tally("warps_launched GPUBusy"),
        ["16 x 16384.000000 75.000000"]
    );
    sandbox.gputrace(&format!("--set basic --replay-mode application {PROGRAM} vector-ops"));
    assert_eq!(sandbox.table("counters_by_dispatch.csv").tally("ipc"), ["16 x 1.500000"]);
    sandbox.gputrace(&format!("--set stalls {PROGRAM} vector-ops"));
    assert_eq!(
        sandbox.table("counters_by_dispatch.csv").tally("SQ_WAIT_ANY"),
        ["16 x 81920.000000"]
    );
}

#[test]
fn times_and_rates_come_from_the_kernels_record() {
    let sandbox = with_rocm(10_000);
    for counters in ["--pmc gpu_time", "--set memory"] {
        sandbox.gputrace(&format!("{counters} {PROGRAM} vector-ops")).said("16 kernels");
        for row in sandbox.table("counters_by_dispatch.csv").rows {
            assert_eq!(row.number("gpu_time"), row.number("Duration"));
        }
    }
    let row = &sandbox.table("counters_by_dispatch.csv").rows[0];
    let expected = 1e9 * 512.0 * 16384.0 / row.number("Duration");
    assert!((row.number("dram_read_throughput") / expected - 1.0).abs() < 1e-6);
}

#[test]
fn a_rocm_wheel_is_found_through_the_virtual_environment() {
    let sandbox = with_rocm(10_000);
    for line in [
        "mkdir -p venv/lib/python3.12/dist-packages",
        "mv rocm venv/lib/python3.12/dist-packages/_rocm_sdk_core",
    ] {
        sandbox.run(line).succeeded();
    }
    sandbox.write(
        "questions",
        r#"{"Search": {"program": "/bin/true"}}
        {"Survey": {"vendor": "AMD"}}"#,
    );
    let input = std::fs::File::open(sandbox.path("questions")).unwrap();
    Finished::of(
        sandbox.command("@gputrace __probe").env("VIRTUAL_ENV", sandbox.path("venv")).stdin(input),
    )
    .printed("_rocm_sdk_core/lib/librocprofiler-sdk.so.1");
}
