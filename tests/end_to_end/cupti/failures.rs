//! What CUPTI refuses, drops or reports reaches the user, with its own cause and no other.

use gputrace_tests::Finished;
use gputrace_tests::cuda::CudaHost;
use gputrace_tests::cuda::double::Double;

fn trace_with(faults: &str) -> (Double, Finished) {
    let double = Double::usual().with_faults(faults);
    let finished = double.profile("--sys-trace --strict", "vector-ops");
    assert!(finished.stdout.contains("right results"), "{finished:?}");
    (double, finished)
}

#[test]
fn a_launch_with_no_record_is_a_loss_that_no_gate_passes() {
    let (double, finished) = trace_with("silent-drop=5");
    finished.exited(125).said("1 launch succeeded and got no record").said("recorded 15 kernels");
    assert_eq!(double.table("incomplete.csv").rows.len(), 1);
    double.write("budget.yaml", "total: {launches: 15}");
    double.attempt("check . --budget budget.yaml").exited(2).said("got no record");
}

#[test]
fn a_graph_launch_with_no_record_is_a_loss_too() {
    let double = Double::usual().with_faults("silent-drop=1");
    double
        .profile("--strict", "host_graphs")
        .exited(125)
        .said("1 launch succeeded and got no record");
}

#[test]
fn dropped_and_untimed_records_are_counted() {
    trace_with("counted-drop=5").1.exited(125).said("dropped 1 record for lack of buffer space");
    let (double, finished) = trace_with("untimed=5");
    finished.exited(125).said("1 record came without times");
    assert_eq!(double.table("kernel_trace.csv").with("Duration", "").cells("Dispatch_Id"), ["5"]);
}

#[test]
fn cuptis_notifications_are_passed_on() {
    trace_with("notify=1").1.exited(125).said("CUPTI stopped with error 8");
    trace_with("notify=2").1.exited(125).said("CUPTI went on after error 8");
    trace_with("notify=3").1.succeeded().said("CUPTI warns: an injected notification");
}

#[test]
fn a_refused_optional_callback_or_setting_stops_nothing() {
    for faults in ["refuse-domain=6", "cuptiActivitySetAttribute=1"] {
        trace_with(faults).1.succeeded().said("recorded 16 kernels, 6 copies");
    }
}

#[test]
fn refused_launch_callbacks_are_reported_and_tracing_goes_on() {
    let (double, finished) = trace_with("refuse-domain=1");
    let cause = "CUPTI does not report the program's launches";
    finished.exited(125).said(cause).said("recorded 16 kernels, 6 copies");
    double.profile("--pmc SQ_WAVES", "vector-ops").exited(125).said(cause);
    let finished = double.profile("--selected-regions", "regions").said(cause);
    assert!(!finished.stderr.contains("no process called"), "{}", finished.stderr);
}

#[test]
fn a_refused_kind_costs_only_its_own_records() {
    let finished = trace_with("refuse-kind=49").1.exited(125);
    let finished =
        finished.said("allocations are not recorded").said("recorded 16 kernels, 6 copies");
    assert!(!finished.stderr.contains("allocated no GPU memory"), "{}", finished.stderr);
}

#[test]
fn a_failure_to_trace_is_never_blamed_on_the_program() {
    for (faults, cause) in [
        ("refuse-kind=10", "cuptiActivityEnable failed"),
        ("cuptiActivityRegisterCallbacks=41", "confidential-computing mode"),
        ("cuptiSubscribe_v2=39", "CUPTI is already held by another tool"),
        ("cuptiSubscribe_v2=40", "profiling is switched off for this virtual GPU"),
    ] {
        let finished =
            trace_with(faults).1.exited(125).said("GPU work is not recorded").said(cause);
        for false_cause in ["launched no kernel", "did not finish recording", "no process started"]
        {
            assert!(!finished.stderr.contains(false_cause), "{}", finished.stderr);
        }
    }
}

#[test]
fn a_gpu_that_cannot_count_is_refused_before_the_program_starts() {
    let double = Double::usual().with_faults("virtual-gpu");
    let finished = double.profile("--pmc SQ_WAVES", "vector-ops").exited(2);
    assert_eq!(finished.said("GPU 0 cannot give counters: it is a virtual GPU").stdout, "");
    let doctor = Finished::of(&mut double.command_playing("vector-ops.trace", "@gputrace doctor"));
    doctor.printed("GPU 0 cannot give counters: it is a virtual GPU");
}

#[test]
fn a_profiler_that_fails_lets_the_program_finish_and_says_why() {
    let double = Double::usual().with_faults("cuptiRangeProfilerEnable=35");
    let finished = double.profile("--pmc SQ_WAVES", "peers 0").exited(125);
    finished
        .said("may not profile the GPU")
        .said("NVreg_RestrictProfilingToAdminUsers")
        .said("recorded 7 kernels");
}

#[test]
fn a_kernel_that_faulted_is_named() {
    Double::usual()
        .profile("-T", "fault 0")
        .said("the GPU faulted with an illegal address, in faulty_kernel");
}

/// The test runs itself again over the double, since the SDK's state belongs to the process.
#[test]
fn a_context_that_cupti_refused_is_refused_again_and_leaves_nothing_started() {
    if std::env::var_os("CUPTI_DOUBLE_FAULTS").is_none() {
        let double = Double::usual().with_faults("refuse-kind=10");
        let this_program = std::env::current_exe().unwrap();
        let mut command = double.command_playing("mixed.trace", this_program.to_str().unwrap());
        command.args(["--exact", std::thread::current().name().unwrap()]);
        gputrace_tests::Finished::of(&mut command).succeeded().printed("1 passed");
        return;
    }
    let buffer = sdk::Buffer::new(sdk::BufferConfig::default(), |_| {}).unwrap();
    let mut kernels = sdk::Context::new();
    kernels.trace(sdk::Kind::KernelDispatch, sdk::Operations::All, &buffer).unwrap();
    for _ in 0..2 {
        let error = kernels.start().unwrap_err().to_string();
        assert!(error.contains("cuptiActivityEnable"), "{error}");
    }
    let mut allocations = sdk::Context::new();
    allocations.trace(sdk::Kind::Allocation, sdk::Operations::All, &buffer).unwrap();
    allocations.start().unwrap();
}

#[test]
fn a_gpu_that_cannot_be_sampled_is_still_traced() {
    for (double, cause) in [
        (Double::usual().with_faults("cuptiProfilerInitialize=35"), "may not profile the GPU"),
        (Double::usual().with_faults("cuptiProfilerInitialize=27"), "does not support it"),
        (Double::of_release("12.1"), "is too old for this"),
    ] {
        let finished = double.profile("--pc-sampling", "vector-ops").succeeded();
        finished.said("GPU 0 is not sampled").said(cause).said("recorded 16 kernels");
        double.attempt("report . --strict").exited(125);
    }
}
