//! `cargo xtask`: the project's checks and builds. Each fetches what it needs into `target/`.

mod bundle;
mod checks;
mod cupti_double;
mod dist;
mod emulation;
mod glibc;
mod installs;
mod programs;
mod pythons;
mod released;
mod shell;
mod wheels;

use anyhow::Result;
use clap::{Arg, ArgAction, Command};

fn main() -> Result<()> {
    let passed_on = |help| Arg::new("arguments").num_args(0..).allow_hyphen_values(true).help(help);
    let debug = Arg::new("debug")
        .long("debug")
        .action(ArgAction::SetTrue)
        .help("Do not optimise, which is quicker");
    let matches = Command::new("cargo xtask")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(Command::new("lint").about("Run rustfmt, clippy, ruff, mypy and ESLint"))
        .subcommand(
            Command::new("test")
                .about("Run every test that needs no GPU")
                .arg(passed_on("Parts of test names")),
        )
        .subcommand(
            Command::new("gpu-bundle")
                .about("Make gpu-bundle/, which runs the GPU tests with no Rust and no network"),
        )
        .subcommand(
            Command::new("dist").about("Make a manylinux2014 wheel in target/dist").arg(&debug).arg(
                Arg::new("arch")
                    .long("arch")
                    .value_parser(["x86_64", "aarch64"])
                    .default_value(std::env::consts::ARCH)
                    .help("The processor to build for"),
            ),
        )
        .subcommand(
            Command::new("wheel-test")
                .about("Make the wheel, install it with each extra, and run it outside the checkout")
                .arg(&debug),
        )
        .subcommand(
            Command::new("cargo-install-test")
                .about("Run `cargo install` with --path and with --git, and each result outside the checkout")
                .arg(&debug),
        )
        .subcommand(
            Command::new("aarch64-test")
                .about("Make the aarch64 wheel, and test its injector under qemu-user")
                .arg(&debug),
        )
        .subcommand(Command::new(emulation::SUBCOMMAND).hide(true).arg(passed_on("The tests").required(true)))
        .subcommand(Command::new("spark-test").about("Run the queries of docs/clusters.md on a local Spark"))
        .subcommand(Command::new("amd-test").about("Run the tests that need an AMD GPU"))
        .subcommand(
            Command::new("bench")
                .about("Measure gputrace: `counters`, `tracing`, `sampling`, `live`, `gate` or `advice` on a GPU, or `host` anywhere")
                .arg(passed_on("Which benchmark")),
        )
        .get_matches();
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
    let (task, matches) = matches.subcommand().expect("a subcommand is required");
    let arguments: Vec<&String> =
        matches.try_get_many("arguments").ok().flatten().into_iter().flatten().collect();
    let is_debug = || matches.get_flag("debug");
    match task {
        "dist" => {
            let arch: &String = matches.get_one("arch").expect("it has a default");
            dist::make(arch, is_debug()).map(drop)
        }
        "wheel-test" => installs::wheel_test(is_debug()),
        "cargo-install-test" => installs::cargo_install_test(is_debug()),
        "aarch64-test" => emulation::aarch64_test(is_debug()),
        emulation::SUBCOMMAND => emulation::run_emulated(arguments[0].as_ref()),
        "lint" => checks::lint(),
        "test" => checks::test(&arguments),
        "spark-test" => checks::spark_test(),
        "amd-test" => checks::amd_test(),
        "gpu-bundle" => bundle::make().map(drop),
        _ => bench(&arguments),
    }
}

fn bench(arguments: &[&String]) -> Result<()> {
    let bundle = bundle::make()?;
    if arguments.first().is_none_or(|part| *part == "host") {
        std::fs::copy(released::build()?, bundle.join("gputrace-released"))?;
    }
    shell::run(std::process::Command::new(bundle.join("bench")).args(arguments))
}
