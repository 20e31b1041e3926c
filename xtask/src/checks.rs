//! What CI runs.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{self, cargo};
use crate::{cupti_double, programs, pythons, wheels};

/// Chooses the end-to-end tests of the injector, which is what differs between builds.
pub const INJECTOR_TESTS: [&str; 4] =
    ["hooks::", "endings::", "markers::", "--skip=markers::report_takes_no_more_memory"];

pub fn lint() -> Result<()> {
    shell::run(&mut cargo("fmt --all --check"))?;
    // `--all-targets` leaves out the test programs that plain `cargo test` does not run.
    for targets in
        ["--all-targets", "--test end-to-end --test gpu-tests --test amd-tests --test spark-tests"]
    {
        shell::run(&mut cargo(&format!(
            "clippy --locked --workspace {targets} -- --deny warnings"
        )))?;
    }
    let linters = wheels::LINTERS.fetch()?;
    shell::run(Command::new(linters.join("bin/ruff")).arg("check"))?;
    shell::run(Command::new(linters.join("bin/ruff")).args(["format", "--check"]))?;
    shell::run(Command::new("python3").args(["-m", "mypy"]).env("PYTHONPATH", linters))?;
    lint_javascript()
}

fn lint_javascript() -> Result<()> {
    const PACKAGES: [&str; 3] = ["eslint@9.39.1", "@eslint/js@9.39.1", "globals@16.5.0"];
    let mut npm = Command::new("npm");
    npm.args([
        "install",
        "--silent",
        "--no-audit",
        "--no-fund",
        "--prefer-offline",
        "--prefix=target/eslint",
    ]);
    shell::run(npm.args(PACKAGES))?;
    let modules = std::path::absolute("target/eslint/node_modules")?;
    shell::run(
        Command::new(modules.join(".bin/eslint")).arg("--max-warnings=0").env("NODE_PATH", modules),
    )
}

pub fn test(filters: &[&String]) -> Result<()> {
    // Fetching mostly waits for the network, so it runs beside the build.
    let fetching = std::thread::spawn(fetch_for_tests);
    // Naming a test turns on the features that tests ask of shared crates. Without it, our crates are built twice.
    let built = shell::build("build --locked --workspace --bins --test end-to-end");
    fetching.join().expect("fetching does not panic")?;
    let mut executables = built?;
    executables.retain(|(name, _)| !["xtask", "end-to-end"].contains(&name.as_str()));
    let folder = std::path::absolute("target/test-programs")?;
    programs::gather(executables, &folder)?;
    programs::build_markers(&folder)?;
    programs::build_nested(&folder)?;
    cupti_double::build(&folder.join("cupti-double"))?;
    // The next programs cannot run without a GPU, but they must go on compiling.
    programs::build_floor(&folder)?;
    programs::build_workloads(&folder)?;
    programs::build_lines(&folder)?;
    cupti_double::build_recorder(&folder)?;

    // Tests that need the wheels are marked as ignored, so that plain `cargo test` does not fail.
    for targets in ["--tests", "--test end-to-end"] {
        let mut test = cargo(&format!(
            "test --locked --workspace --no-fail-fast {targets} -- --include-ignored"
        ));
        run_tests(test.args(filters), &folder)?;
    }
    shell::run(cargo("test --locked --workspace --doc --").args(filters))
}

fn fetch_for_tests() -> Result<()> {
    let sets = [
        wheels::OLDEST,
        wheels::CURRENT,
        wheels::NEWEST,
        wheels::CRASHES_WITHOUT_DRIVER,
        wheels::AMD,
        wheels::ORACLES,
        wheels::TRACE_ANALYSIS,
    ];
    sets.iter().try_for_each(|set| set.fetch().map(drop))?;
    pythons::fetch()
}

/// `programs` is a folder that holds gputrace and the programs that it is to profile.
pub fn run_tests(tests: &mut Command, programs: &Path) -> Result<()> {
    tests.env("GPUTRACE_TEST_WHEELS", wheels::root()?).env("GPUTRACE_TEST_PROGRAMS", programs);
    shell::run(tests)
}

/// Needs Java.
pub fn spark_test() -> Result<()> {
    wheels::SPARK.fetch()?;
    let folder = std::path::absolute("target/spark-programs")?;
    programs::gather(shell::build("build --locked --workspace --bins")?, &folder)?;
    run_tests(&mut cargo("test --locked --workspace --test spark-tests"), &folder)
}

/// Needs an AMD GPU, and ROCm's `hipcc` on the PATH.
pub fn amd_test() -> Result<()> {
    let folder = std::path::absolute("target/amd-programs")?;
    programs::gather(shell::build("build --locked --release")?, &folder)?;
    programs::build_hip(&folder)?;
    shell::run(
        cargo("test --locked --workspace --test amd-tests -- --test-threads 1")
            .env("GPUTRACE_TEST_PROGRAMS", &folder),
    )
}
