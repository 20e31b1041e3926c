//! `cargo xtask`: the project's checks and builds. Each fetches what it needs into `target/`.

mod bundle;
mod checks;
mod programs;
mod shell;
mod wheels;

use anyhow::Result;
use clap::{Arg, Command};

fn main() -> Result<()> {
    let passed_on = |help| Arg::new("arguments").num_args(0..).allow_hyphen_values(true).help(help);
    let matches = Command::new("cargo xtask")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(Command::new("lint").about("Run rustfmt, clippy, ruff and mypy"))
        .subcommand(
            Command::new("test")
                .about("Run every test that needs no GPU")
                .arg(passed_on("Parts of test names")),
        )
        .subcommand(
            Command::new("gpu-bundle")
                .about("Make gpu-bundle/, which runs the GPU tests with no Rust and no network"),
        )
        .subcommand(Command::new("amd-test").about("Run the tests that need an AMD GPU"))
        .subcommand(
            Command::new("bench")
                .about("Measure gputrace: `counters`, `tracing` or `gate` beside the peers on a GPU, or `host` anywhere")
                .arg(passed_on("Which benchmark")),
        )
        .get_matches();
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
    let (task, matches) = matches.subcommand().expect("a subcommand is required");
    let arguments: Vec<&String> =
        matches.try_get_many("arguments").ok().flatten().into_iter().flatten().collect();
    match task {
        "lint" => checks::lint(),
        "test" => checks::test(&arguments),
        "amd-test" => checks::amd_test(),
        "gpu-bundle" => bundle::make().map(drop),
        _ => shell::run(std::process::Command::new(bundle::make()?.join("bench")).args(arguments)),
    }
}
