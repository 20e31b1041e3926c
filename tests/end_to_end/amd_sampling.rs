//! PC sampling on AMD, against the double of rocprofiler-sdk. It says nothing about real hardware.

use gputrace_tests::oracles::results;
use serde_json::json;

use crate::amd::{PROGRAM, with_rocm};

const HOST_TRAP: &str = "--pc-sampling-beta-enabled --pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 1000";

#[test]
fn host_trap_samples_have_rocprofv3s_columns_and_their_kernels_ids() {
    let sandbox = with_rocm(10_000);
    sandbox
        .gputrace(&format!("{HOST_TRAP} --kernel-trace --stats {PROGRAM} everything"))
        .without_warnings();
    let samples = sandbox.table("pc_sampling_host_trap.csv");
    assert_eq!(
        samples.columns.join(" "),
        "Sample_Timestamp Exec_Mask Dispatch_Id Instruction Instruction_Comment Correlation_Id"
    );
    let kernels = sandbox.table("kernel_trace.csv");
    assert_eq!(samples.rows.len(), 2 * kernels.rows.len());
    // The first three kernels share one call, so only their times tell their samples apart.
    for kernel in &kernels.rows {
        let expected = [0, 1].map(|index| {
            let time = kernel.integer("Start_Timestamp") + index;
            let offset = kernel.integer("Grid_Size_X") + 4 * index;
            format!(
                "{time} {} code object 1 + {offset:#x} {}",
                !index,
                kernel.text("Correlation_Id")
            )
        });
        let own = samples.with("Dispatch_Id", kernel.text("Dispatch_Id"));
        assert_eq!(
            own.cells("Sample_Timestamp Exec_Mask Instruction_Comment Correlation_Id"),
            expected
        );
    }
    let statistics = sandbox.table("pc_sampling_host_trap_stats.csv");
    assert_eq!(statistics.rows[0].cells("Name Calls"), "code object 1 + 0x100000 16");
    sandbox.attempt("annotate .").exited(2).said("pc_sampling_*.csv");
}

#[test]
fn stochastic_samples_are_the_default_and_follow_the_kernel_filter() {
    let sandbox = with_rocm(10_200);
    sandbox
        .gputrace(&format!(
            "--pc-sampling --kernel-names divide_kernel -f csv json {PROGRAM} vector-ops"
        ))
        .without_warnings();
    let samples = sandbox.table("pc_sampling_stochastic.csv");
    let state = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_LDS ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT 12";
    assert_eq!(
        samples.tally("Wave_Issued_Instruction Instruction_Type Stall_Reason Wave_Count"),
        [format!("4 x 0 {state}"), format!("4 x 1 {state}")]
    );
    let results = results(&sandbox, "results.json");
    let record = &results["buffer_records"]["pc_sample_stochastic"][0]["record"];
    assert_eq!(record["dispatch_id"], 13);
    assert_eq!(record["pc"], json!({ "code_object_id": 1, "code_object_offset": 1 << 20 }));
    let set_fields = |name: &str| {
        let fields =
            record[name].as_object().unwrap().iter().filter(|(_, value)| value.as_u64() > Some(0));
        Vec::from_iter(fields.map(|(field, value)| format!("{field}={value}"))).join(" ")
    };
    assert_eq!(set_fields("hw_id"), "chiplet=5 cu_or_wgp_id=9 microengine_id=2");
    assert_eq!(set_fields("snapshot"), "dual_issue_valu=1 arb_state_stall_matrix=1");
    assert_eq!(set_fields("wrkgrp_id"), "x=7");
}

#[test]
fn samples_get_a_run_of_their_own_beside_counters() {
    let sandbox = with_rocm(10_000);
    sandbox
        .gputrace(&format!("{HOST_TRAP} --pmc SQ_WAVES {PROGRAM} vector-ops"))
        .without_warnings();
    assert_eq!(sandbox.table("counter_collection.csv").rows.len(), 16);
    assert_eq!(sandbox.table("pc_sampling/pc_sampling_host_trap.csv").rows.len(), 32);
}

#[test]
fn a_gpu_that_cannot_be_sampled_says_what_it_offers_and_is_still_traced() {
    for (version, flags, message) in [
        (
            10_000,
            "--pc-sampling-interval 1000",
            "the method stochastic with the unit cycles and a power of two from 256",
        ),
        (
            10_000,
            "--pc-sampling-method stochastic",
            "GPU 1 is not sampled: it offers only the method host_trap",
        ),
        (600, "--pc-sampling", "needs ROCm 7"),
    ] {
        let sandbox = with_rocm(version);
        sandbox
            .gputrace(&format!("{flags} {PROGRAM} vector-ops"))
            .said(message)
            .said("recorded 16 kernels");
        sandbox.attempt("report . --strict").exited(125);
    }
}
