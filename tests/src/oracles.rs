//! Readers of our outputs that share no code with gputrace.

use std::path::PathBuf;

use serde_json::Value;

use crate::{Finished, Sandbox};

const HERE: &str = env!("CARGO_MANIFEST_DIR");

/// A folder of the wheels that `cargo xtask test` fetches.
pub fn wheels(folder: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("GPUTRACE_TEST_WHEELS").expect("use `cargo xtask test`"))
        .join(folder)
}

/// Runs one of the scripts in `tests/oracles` on `file`. The script prints a line of JSON for each question.
#[track_caller]
fn ask<const N: usize>(
    sandbox: &Sandbox,
    script: &str,
    file: &str,
    questions: [&str; N],
) -> [Value; N] {
    let mut python = sandbox.command("python3");
    python.arg(format!("{HERE}/oracles/{script}")).arg(file).args(questions).env(
        "PYTHONPATH",
        std::env::join_paths(["oracles", "spark", "trace-analysis"].map(wheels)).unwrap(),
    );
    let answers = Finished::of(&mut python).succeeded().stdout;
    let answers: Vec<_> = answers.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    answers.try_into().unwrap()
}

/// The rows of each query, from Perfetto's own engine, which must find no error in the trace.
#[track_caller]
pub fn perfetto<const N: usize>(sandbox: &Sandbox, file: &str, queries: [&str; N]) -> [Value; N] {
    ask(sandbox, "perfetto_query.py", file, queries)
}

/// The rows of each query, from Python's SQLite.
#[track_caller]
pub fn sqlite<const N: usize>(sandbox: &Sandbox, file: &str, queries: [&str; N]) -> [Value; N] {
    ask(sandbox, "sqlite_query.py", file, queries)
}

/// Each figure of Holistic Trace Analysis's breakdown of a folder of Kineto files, for each rank.
#[track_caller]
pub fn trace_analysis<const N: usize>(
    sandbox: &Sandbox,
    folder: &str,
    figures: [&str; N],
) -> [Value; N] {
    ask(sandbox, "trace_analysis.py", folder, figures)
}

/// Reads a JSON file, which must be valid by the schema of that name in `schemas`.
#[track_caller]
fn validated(sandbox: &Sandbox, file: &str, schema: &str) -> Value {
    let schema = format!("{HERE}/../schemas/{schema}.schema.json");
    assert_eq!(ask(sandbox, "violations.py", file, [&schema]), [Value::Array(Vec::new())]);
    sandbox.json(file)
}

/// The one object in a `results.json`, which must be valid by our schema.
#[track_caller]
pub fn results(sandbox: &Sandbox, file: &str) -> Value {
    validated(sandbox, file, "results")["rocprofiler-sdk-tool"][0].take()
}

/// A `summary.json`, which must be valid by our schema.
#[track_caller]
pub fn summary(sandbox: &Sandbox, file: &str) -> Value {
    validated(sandbox, file, "summary")
}

/// The value of each Playwright expression, on a page that must log no error and make no request.
#[track_caller]
pub fn browser<const N: usize>(
    sandbox: &Sandbox,
    file: &str,
    expressions: [&str; N],
) -> [Value; N] {
    ask(sandbox, "browser.py", file, expressions)
}

/// The rows of each query, from `duckdb` or `spark`, run in the sandbox.
#[track_caller]
pub fn sql<const N: usize>(sandbox: &Sandbox, engine: &str, queries: [&str; N]) -> [Value; N] {
    ask(sandbox, &format!("{engine}_query.py"), ".", queries)
}
