//! The gate matches lines by file and function, and only when it is asked to.

use gputrace_tests::Sandbox;

use super::{profile_script, with_hip};

/// Both runs launch six kernels. In the second, two have moved to another function, and every line is further down.
fn with_two_runs() -> Sandbox {
    let sandbox = with_hip();
    for (folder, blank_lines, encodes, decodes) in [("before", "", 4, 2), ("after", "\n\n", 2, 4)] {
        let script = format!(
            "{blank_lines}def encode(): hip.hipLaunchKernel(1)\n\
             def decode(): hip.hipLaunchKernel(1)\n\
             for step in [encode] * {encodes} + [decode] * {decodes}: step()"
        );
        profile_script(&sandbox, &format!("-d {folder}"), &script);
    }
    sandbox
}

#[test]
fn diff_gates_on_lines_only_with_by() {
    let sandbox = with_two_runs();
    let diff = |base, by| {
        sandbox.attempt(&format!("diff {base} after --metric launches --fail-above 10% {by}"))
    };
    diff("before", "").succeeded();
    diff("before", "--by line").exited(1).printed("line app.py > decode");
    diff("before", "--by operator").exited(2).said("--pytorch");

    sandbox.gputrace("report before --save-baseline plain.json");
    assert!(sandbox.read("plain.json").contains(r#""gputrace_baseline": 1"#));
    diff("plain.json", "--by line").exited(2).said("has no rows by line");
    sandbox.gputrace("report before --save-baseline lines.json --by line");
    diff("lines.json", "").succeeded();
    sandbox.attempt("report before --save-baseline - --by line --user-code x").exited(2);
    diff("lines.json", "--by line").exited(1).printed("line app.py > decode");
}

#[test]
fn a_budget_can_limit_a_function() {
    let sandbox = with_two_runs();
    sandbox.write("budget.yaml", "lines:\n  decode: {launches: 3}\n");
    sandbox.gputrace("check --budget budget.yaml before");
    sandbox.attempt("check --budget budget.yaml after").exited(1);
}

#[test]
fn diff_names_the_line_that_made_the_steps_slower() {
    let sandbox = with_hip();
    for (folder, added_line) in [("before", ""), ("after", "    time.sleep(0.05)\n")] {
        let script = format!("for _ in range(8):\n{added_line}    hip.hipLaunchKernel(1)");
        profile_script(&sandbox, &format!("-d {folder}"), &script);
    }
    sandbox
        .gputrace("diff before after")
        .printed("where the change is In a step line app.py:3 time.sleep(0.05) +");
}
