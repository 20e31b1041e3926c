//! Builds the injector, so that the binary can carry it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use sha2::{Digest, Sha256};

fn main() {
    // Clippy makes no binary, and checks the injector as a crate of its own. So under clippy an empty file is
    // embedded, which saves building the injector.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        println!("cargo::rustc-env=INJECTOR_PATH=/dev/null");
        println!("cargo::rustc-env=INJECTOR_DIGEST=none");
        return;
    }

    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../..");
    let target = variable("TARGET");
    let target_dir = PathBuf::from(variable("OUT_DIR")).join("injector");
    let (profile, folder) =
        if variable("PROFILE") == "release" { ("injector", "injector") } else { ("dev", "debug") };

    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(&workspace).args(["build", "--locked", "--package", "gputrace-injector"]);
    cargo.args(["--profile", profile, "--target", &target, "--target-dir"]).arg(&target_dir);
    // The outer build's flags and lint wrapper are not meant for a library in someone else's process.
    for outer in
        ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"]
    {
        cargo.env_remove(outer);
    }
    assert!(cargo.status().expect("cargo can be run").success(), "the injector did not build");

    let library = target_dir.join(&target).join(folder).join("libgputrace_injector.so");
    let digest = Sha256::digest(std::fs::read(&library).expect("the injector was built"));
    println!("cargo::rustc-env=INJECTOR_PATH={}", library.display());
    println!(
        "cargo::rustc-env=INJECTOR_DIGEST={}",
        digest[..12].iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    );

    // Cargo lists every source file that went into the library.
    let sources =
        std::fs::read_to_string(library.with_extension("d")).expect("cargo lists the sources");
    let sources = sources.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
    sources
        .split_whitespace()
        .for_each(|source| println!("cargo::rerun-if-changed={}", source.replace('\0', " ")));
    for input in ["Cargo.toml", "Cargo.lock", "crates/gputrace/demo"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}
