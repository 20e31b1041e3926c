//! A folder that runs the GPU tests and benchmarks on a host with no Rust and no network.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cupti_double, programs, shell, wheels};

const MAX_BYTES: u64 = 72 << 20;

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
    programs::build_nested(&bundle)?;
    programs::build_lines(&bundle)?;
    cupti_double::build_recorder(&bundle)?;
    pack_cupti_releases(&bundle)?;
    wrap_gpu_tests(&bundle)?;
    for script in programs::files_in("kernels/python", "py")? {
        fs::copy(&script, bundle.join(script.file_name().unwrap_or_default()))?;
    }
    let bytes: u64 = fs::read_dir(&bundle)?
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|metadata| metadata.len())
        .sum();
    ensure!(bytes < MAX_BYTES, "the bundle has grown to {} MiB", bytes >> 20);
    eprintln!("made gpu-bundle/ ({} MiB). On a GPU host, run gpu-bundle/gpu-tests", bytes >> 20);
    Ok(bundle)
}

/// Packs a folder for each CUPTI release. Only the releases that give counters on a current driver need their nvperf
/// libraries.
fn pack_cupti_releases(into: &Path) -> Result<()> {
    let pins = [PathBuf::from("xtask/src/wheels.rs")];
    programs::build_cached("cupti-releases.tar.xz", &pins, into, |archive| {
        let staging = Path::new("target/cupti-releases");
        let _ = fs::remove_dir_all(staging);
        for release in wheels::CUPTI_RELEASES {
            let (folder, libraries) = match release.folder.starts_with("12") {
                true => ("nvidia/cuda_cupti/lib", &["libcupti.so.12"][..]),
                false => (
                    "nvidia/cu13/lib",
                    &["libcupti.so.13", "libnvperf_host.so", "libnvperf_target.so"][..],
                ),
            };
            let source = release.fetch()?.join(folder);
            let destination = staging.join(release.folder);
            fs::create_dir_all(&destination)?;
            for library in libraries {
                fs::copy(source.join(library), destination.join(library))?;
            }
        }
        // A dictionary that spans one release lets the next be stored as its differences.
        let xz = "--use-compress-program=xz --lzma2=preset=1,dict=64MiB";
        shell::run(
            Command::new("tar")
                .args([xz, "--sort=name", "-cf"])
                .arg(archive)
                .arg("-C")
                .arg(staging)
                .arg("."),
        )
    })
}

/// The tests share the GPU out among themselves, which needs them all to start at once. They also share
/// Python's compiled modules, which an installation that cannot be written to would compile for each process.
fn wrap_gpu_tests(bundle: &Path) -> Result<()> {
    const SCRIPT: &str = r#"#!/bin/sh
here=$(dirname "$(realpath "$0")")
export RUST_TEST_THREADS="${RUST_TEST_THREADS:-256}" PYTHONPYCACHEPREFIX="$here/python-cache"
unset PYTHONDONTWRITEBYTECODE
exec "$here/gpu-tests.bin" "$@"
"#;
    let script = bundle.join("gpu-tests");
    fs::rename(&script, bundle.join("gpu-tests.bin"))?;
    fs::write(&script, SCRIPT)?;
    Ok(fs::set_permissions(script, fs::Permissions::from_mode(0o755))?)
}
