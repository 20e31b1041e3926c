//! Python's stacks, against Python's own `traceback`.

use std::collections::BTreeMap;

use gputrace_tests::oracles;
use serde_json::{Value, json};

use super::{profile_script, run, stacks_of_kernels, with_hip};

#[test]
fn stacks_equal_tracebacks_on_every_version() {
    let sandbox = with_hip();
    sandbox.write("app.py", include_str!("../../programs/python_stacks.py"));
    for version in ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"] {
        let python = oracles::wheels(&format!("python{version}/bin/python3"));
        let arguments = format!("--rocm-root rocm -f json -- {} app.py", python.display());
        let printed = sandbox.gputrace(&arguments).without_warnings().stdout;
        let expected: BTreeMap<u64, Value> = serde_json::from_str(&printed).unwrap();
        let recorded = stacks_of_kernels(&sandbox);
        assert!(expected.len() > 100 && recorded.len() == expected.len(), "{version}");

        // We give a function's qualified name, and `traceback` only its last part.
        let as_in_traceback = |frame: &Value| {
            json!([
                frame["file"],
                frame["line"],
                frame["name"].as_str().unwrap().rsplit('.').next()
            ])
        };
        for (launch, frames) in recorded {
            let frames = Value::from_iter(frames.iter().map(as_in_traceback));
            assert_eq!(frames, expected[&launch], "Python {version}, launch {launch}");
        }
    }
}

#[test]
fn a_stack_that_is_too_deep_keeps_its_inner_end() {
    let sandbox = with_hip();
    let script = "def down(depth): down(depth - 1) if depth else hip.hipLaunchKernel(1)\ndown(700)";
    profile_script(&sandbox, "--strict -f csv json", script).without_warnings();
    let frames = &stacks_of_kernels(&sandbox)[&1];
    assert_eq!((frames.len(), &frames[0]["kind"]), (513, &json!("unknown")));
    assert_eq!(sandbox.table("source_stats.csv").cells("Line Function Kernels"), ["2 down 1"]);
}

#[test]
fn a_line_with_a_generator_on_it_is_still_one_line() {
    let sandbox = with_hip();
    profile_script(
        &sandbox,
        "",
        "hip.hipLaunchKernel(1); list(hip.hipLaunchKernel(1) for _ in range(2))",
    );
    assert_eq!(sandbox.table("source_stats.csv").cells("Line Function Kernels"), ["2 <module> 3"]);
}

#[test]
fn an_unknown_version_is_said_once_and_is_no_loss() {
    let sandbox = with_hip();
    // This program has all that gputrace asks of a Python before it looks at the version.
    let source = r#"
        const char *Py_GetVersion(void) { return "3.99.0 (main)"; }
        int Py_IsInitialized(void) { return 1; }
        void *PyGILState_GetThisThreadState(void) { return (void *)8; }
        void hipLaunchKernel(int);
        int main(void) { for (int i = 1; i <= 3; i++) hipLaunchKernel(i); }"#;
    sandbox.write("future.c", source);
    run(&sandbox, "cc -rdynamic future.c ./libamdhip64.so -o future");
    let finished = sandbox.gputrace("--rocm-root rocm --strict -- ./future");
    assert_eq!(finished.stderr.matches("and this is 3.99.0").count(), 1, "{}", finished.stderr);
    finished.said("3 GPU operations had a stack that could not be read");
    assert_eq!(sandbox.table("kernel_trace.csv").tally("Source"), ["3 x (unknown)"]);
    sandbox.gputrace("diff . . --by line --fail-above 1%");
}
