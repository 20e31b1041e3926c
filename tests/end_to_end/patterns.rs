//! Every pattern ends, in the launcher and inside the program.

use gputrace_tests::{Finished, Sandbox};

/// A pattern that does not end would hang the test, so this gives the command a minute of processor time.
fn with_limited_time(sandbox: &Sandbox, arguments: &str) -> Finished {
    sandbox.run(&format!("prlimit --cpu=60 @gputrace {arguments}"))
}

#[test]
fn nested_repetition_chooses_what_its_plain_form_does() {
    let sandbox = Sandbox::with_capture("transformers");
    let kernels = [r"(\w+_?)+gemm", r"\wgemm"].map(|pattern| {
        with_limited_time(&sandbox, &format!("report . --kernel-include-regex {pattern}"))
            .succeeded();
        sandbox.table("kernel_trace.csv").tally("Kernel_Name")
    });
    assert!(!kernels[0].is_empty() && kernels[0] == kernels[1]);
}

#[test]
fn look_around_and_back_references_still_work() {
    let sandbox = Sandbox::with_capture("mixed");
    for (pattern, expected) in
        [("^divide(?!_kernel_v2)", "3 x divide_kernel"), (r"^(r)eve\1se", "1 x reverse")]
    {
        sandbox.gputrace(&format!("report . -T --kernel-include-regex {pattern}"));
        assert_eq!(sandbox.table("kernel_trace.csv").tally("Kernel_Name"), [expected]);
    }
}

#[test]
fn a_pattern_that_backtracks_too_long_gives_an_error_and_no_output() {
    let sandbox = Sandbox::with_capture("transformers");
    let finished = with_limited_time(&sandbox, r"report . --kernel-include-regex (\w+_?)+\1(?=!)");
    finished.exited(125).said("needs too many steps");
    assert_eq!(sandbox.list("."), ["capture.gputrace"]);
}

#[test]
fn brackets_past_the_limit_are_refused() {
    let pattern = format!("{}k{}", "(".repeat(20_000), ")".repeat(20_000));
    let finished = Sandbox::default().attempt(&format!("--kernel-include-regex {pattern} -- true"));
    finished.exited(2).said("nested");
}
