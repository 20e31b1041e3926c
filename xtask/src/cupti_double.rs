//! Building the CUPTI double, and the tools that record for it and play against it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::programs::{build_cached, cuda_toolkit, files_in};
use crate::shell;

const SOURCES: &str = "tests/doubles/cupti";

/// Makes the `libcuda.so.1` that replays recordings, in a folder of its own for the loader's path.
pub fn build(into: &Path) -> Result<()> {
    fs::create_dir_all(into)?;
    let parts = ["activity.cpp", "driver.cpp", "profiler.cpp", "recording.cpp", "replay.cpp"];
    build_library("libcuda.so.1", &parts, into)?;
    build_library("libdevice_node.so", &["device_node.c"], into)
}

/// Makes the tools that run against the real CUPTI.
pub fn build_recorder(into: &Path) -> Result<()> {
    fs::copy(Path::new(SOURCES).join("record.sh"), into.join("record.sh"))?;
    build_library("librecorder.so", &["recorder.cpp"], into)?;
    build_library("libkineto.so", &["kineto.c"], into)
}

fn build_library(name: &str, files: &[&str], into: &Path) -> Result<()> {
    let sources = Vec::from_iter(files.iter().map(|file| PathBuf::from(SOURCES).join(file)));
    let inputs = [sources.clone(), files_in(SOURCES, "h")?].concat();
    build_cached(name, &inputs, into, |built| {
        let mut compiler = Command::new(if files[0].ends_with(".cpp") { "c++" } else { "cc" });
        compiler.args(["-Wall", "-Werror", "-shared", "-fPIC", "-s"]);
        compiler.arg(format!("-Wl,-soname,{name}")).args(sources);
        compiler.arg("-isystem").arg(cuda_toolkit()?.join("include"));
        shell::run(compiler.args(["-ldl", "-o"]).arg(built))
    })
}
