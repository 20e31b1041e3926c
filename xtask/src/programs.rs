//! The C, CUDA, HIP and Python programs that tests profile.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{shell, wheels};

pub fn files_in(folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == extension));
    files.sort();
    Ok(files)
}

pub fn build_markers(into: &Path) -> Result<()> {
    let include = wheels::CURRENT.fetch()?.join("nvidia/cu13/include");
    for name in ["markers", "payloads"] {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-Wall", "-Werror", "-Wno-unused-function"]);
        cc.arg(format!("kernels/nvtx/{name}.c")).arg("-isystem").arg(&include);
        shell::run(cc.args(["-pthread", "-ldl", "-o"]).arg(into.join(name)))?;
    }
    Ok(())
}

pub fn build_floor(into: &Path) -> Result<()> {
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "tests/bench/floor.c", "-isystem"]);
    cc.arg(wheels::CURRENT.fetch()?.join("nvidia/cu13/include"));
    shell::run(cc.args(["-ldl", "-o"]).arg(into.join("libfloor.so")))
}

/// The runtime is linked statically, which is nvcc's default and the harder case for injection.
pub fn build_workloads(into: &Path) -> Result<()> {
    let toolkit = wheels::CURRENT.fetch()?.join("nvidia/cu13");
    let (sources, built) = (files_in("kernels/cuda", "cu")?, PathBuf::from("target/workloads"));
    let modified = |path: &PathBuf| fs::metadata(path).and_then(|about| about.modified()).ok();
    let headers = [files_in("kernels/cuda", "cuh")?, files_in("kernels", "h")?].concat();
    if sources.iter().chain(&headers).map(modified).max().flatten() > modified(&built) {
        let mut nvcc = Command::new(toolkit.join("bin/nvcc"));
        nvcc.args(["-O2", "-cudart=static", "-Werror=all-warnings", "-Xlinker=-s", "--threads=0"]);
        nvcc.args([
            "-gencode=arch=compute_75,code=compute_75",
            "-gencode=arch=compute_90,code=sm_90",
        ]);
        shell::run(nvcc.args(sources).arg("-L").arg(toolkit.join("lib")).arg("-o").arg(&built))?;
    }
    fs::copy(built, into.join("workloads"))?;
    Ok(())
}

pub fn build_hip(into: &Path) -> Result<()> {
    let sample = vec![PathBuf::from("kernels/hip/vector_ops.hip")];
    for (name, sources, flags) in [
        ("vector_ops-hip", &sample, &[][..]),
        ("libvector_ops-hip.so", &sample, &["-shared", "-fPIC"]),
        ("workloads-hip", &files_in("kernels/hip/workloads", "hip")?, &["-pthread", "-ldl"]),
    ] {
        let mut hipcc = Command::new("hipcc");
        hipcc.args(["-O2", "-std=c++17"]).args(sources).args(flags);
        shell::run(hipcc.args(["-lroctx64", "-o"]).arg(into.join(name)))?;
    }
    Ok(())
}

/// Copies executables that cargo built into a new folder.
pub fn gather(executables: Vec<(String, PathBuf)>, into: &Path) -> Result<()> {
    let _ = fs::remove_dir_all(into);
    fs::create_dir_all(into)?;
    for (name, path) in executables {
        fs::copy(path, into.join(name))?;
    }
    Ok(())
}
