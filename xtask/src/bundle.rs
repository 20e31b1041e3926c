//! A folder that runs the GPU tests and benchmarks on a host with no Rust and no network.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{programs, shell};

const MAX_BYTES: u64 = 40 << 20;

pub fn make() -> Result<PathBuf> {
    let bundle = PathBuf::from("gpu-bundle");
    let packages =
        "--package gputrace --package vector-ops --package gputrace-tests --package gputrace-sdk";
    programs::gather(
        shell::build(&format!(
            "build --locked --release {packages} --bins --examples --test gpu-tests"
        ))?,
        &bundle,
    )?;
    programs::build_markers(&bundle)?;
    programs::build_floor(&bundle)?;
    programs::build_workloads(&bundle)?;
    for script in programs::files_in("kernels/python", "py")? {
        fs::copy(&script, bundle.join(script.file_name().unwrap_or_default()))?;
    }
    let bytes: u64 = fs::read_dir(&bundle)?
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|about| about.len())
        .sum();
    ensure!(bytes < MAX_BYTES, "the bundle has grown to {} MiB", bytes >> 20);
    eprintln!("made gpu-bundle/ ({} MiB). On a GPU host, run gpu-bundle/gpu-tests", bytes >> 20);
    Ok(bundle)
}
