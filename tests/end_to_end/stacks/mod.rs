//! Stacks, read by the real injector in real programs. The GPU behind them is the double of AMD's SDK.

mod gate;
mod idle;
mod native;
mod outputs;
mod python;
mod pytorch;

use std::collections::BTreeMap;

use gputrace_tests::{Finished, Sandbox};
use serde_json::Value;

/// A sandbox with `libamdhip64.so`, which any program can launch through.
fn with_hip() -> Sandbox {
    let sandbox = crate::amd::with_rocm(10_200);
    sandbox.write("hip.c", include_str!("../../doubles/hip_runtime.c"));
    run(&sandbox, "cc -std=gnu17 -O2 -shared -fPIC hip.c -pthread -ldl -o libamdhip64.so");
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Finished {
    sandbox.run(line).succeeded()
}

/// Profiles a Python script, as `app.py`. Its own lines begin at 2, after one that defines `hip`.
#[track_caller]
fn profile_script(sandbox: &Sandbox, flags: &str, script: &str) -> Finished {
    let first_line = "import ctypes, time; hip = ctypes.CDLL('./libamdhip64.so')";
    sandbox.write("app.py", format!("{first_line}\n{script}"));
    sandbox.gputrace(&format!("--rocm-root rocm {flags} -- python3 app.py"))
}

/// The frames of each kernel in `results.json`, from the outermost in, by the kernel's number of blocks.
fn stacks_of_kernels(sandbox: &Sandbox) -> BTreeMap<u64, Vec<Value>> {
    let document = sandbox.json("results.json");
    let results = &document["rocprofiler-sdk-tool"][0];
    let entry = |table: &str, id: &Value| &results[table][id.as_u64().unwrap() as usize - 1];
    let stack_of = |kernel: &Value| {
        let blocks = kernel["dispatch_info"]["grid_size"]["x"].as_u64().unwrap() / 256;
        let frames = entry("stacks", &kernel["stack_id"])["frames"].as_array().unwrap();
        (blocks, frames.iter().map(|frame| entry("stack_frames", frame).clone()).collect())
    };
    results["buffer_records"]["kernel_dispatch"].as_array().unwrap().iter().map(stack_of).collect()
}
