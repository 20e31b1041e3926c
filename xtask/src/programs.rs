//! The C, CUDA, HIP and Python programs that tests profile.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{shell, wheels};

pub fn files_in(folder: impl AsRef<Path>, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == extension));
    files.sort();
    Ok(files)
}

/// The CUDA toolkit that the test programs are built with.
pub fn cuda_toolkit() -> Result<PathBuf> {
    Ok(wheels::CURRENT.fetch()?.join("nvidia/cu13"))
}

pub fn build_markers(into: &Path) -> Result<()> {
    let include = cuda_toolkit()?.join("include");
    for name in ["hazards", "markers", "payloads"] {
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
    cc.arg(cuda_toolkit()?.join("include"));
    shell::run(cc.args(["-ldl", "-o"]).arg(into.join("libfloor.so")))
}

/// Runs `build` on a path in `target`, unless the file there is newer than all of `sources`. Then copies it `into`.
pub fn build_cached(
    name: &str,
    sources: &[PathBuf],
    into: &Path,
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let built = Path::new("target").join(name);
    let modified =
        |path: &PathBuf| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    if sources.iter().map(modified).max().flatten() > modified(&built) {
        // An interrupted build must not leave a part of the file, which would then count as up to date.
        let folder = Path::new("target/unfinished");
        fs::create_dir_all(folder)?;
        build(&folder.join(name))?;
        fs::rename(folder.join(name), &built)?;
    }
    fs::copy(built, into.join(name))?;
    Ok(())
}

/// The runtime is linked statically, which is nvcc's default and the harder case for injection.
fn nvcc_with_symbols() -> Result<Command> {
    let toolkit = cuda_toolkit()?;
    let mut nvcc = Command::new(toolkit.join("bin/nvcc"));
    nvcc.args(["-O2", "-cudart=static", "-Werror=all-warnings", "--threads=0"]);
    nvcc.arg("-gencode=arch=compute_90,code=sm_90").arg("-L").arg(toolkit.join("lib"));
    Ok(nvcc)
}

fn nvcc() -> Result<Command> {
    let mut nvcc = nvcc_with_symbols()?;
    nvcc.arg("-Xlinker=-s");
    Ok(nvcc)
}

/// Builds the programs that have debug information, and copies their sources, whose comments say what to expect of some
/// lines.
pub fn build_lines(into: &Path) -> Result<()> {
    for name in ["advice", "kernel_faults", "lines"] {
        let source = PathBuf::from(format!("kernels/lines/{name}.cu"));
        fs::copy(&source, into.join(format!("{name}.cu")))?;
        let inputs = [vec![source.clone()], files_in("kernels/cuda", "cuh")?].concat();
        build_cached(name, &inputs, into, |built| {
            let mut nvcc = nvcc_with_symbols()?;
            // A capture that is stored must not hold the path of the checkout that built its program.
            nvcc.arg(format!(
                "-Xcompiler=-fdebug-prefix-map={}=/src",
                std::env::current_dir()?.display()
            ));
            if name == "kernel_faults" {
                // A launch that ends its function would otherwise be a jump, and leave no frame with its line.
                nvcc.arg("-Xcompiler=-fno-optimize-sibling-calls");
            }
            shell::run(nvcc.args(["-g", "-lineinfo"]).arg(&source).arg("-o").arg(built))
        })?;
    }
    Ok(())
}

pub fn build_workloads(into: &Path) -> Result<()> {
    let sources = files_in("kernels/cuda", "cu")?;
    let inputs =
        [sources.clone(), files_in("kernels/cuda", "cuh")?, files_in("kernels", "h")?].concat();
    build_cached("workloads", &inputs, into, |built| {
        shell::run(
            nvcc()?
                .arg("-gencode=arch=compute_75,code=compute_75")
                .args(sources)
                .arg("-o")
                .arg(built),
        )
    })
}

/// Builds the program whose kernel launches another, and its linked device code, which the CUPTI double loads.
pub fn build_nested(into: &Path) -> Result<()> {
    let sources = files_in("kernels/nested", "cu")?;
    for (name, flags) in [("nested", &[][..]), ("nested.cubin", &["-dlink", "-cubin"])] {
        build_cached(name, &sources, into, |built| {
            shell::run(
                nvcc()?
                    .args(["-rdc=true", "-lcudadevrt"])
                    .args(flags)
                    .args(&sources)
                    .arg("-o")
                    .arg(built),
            )
        })?;
    }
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
