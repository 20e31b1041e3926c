//! The sample that `gputrace demo` profiles: four element-wise kernels, in PTX over the driver API.
//!
//! It copies two vectors in, runs each kernel [`ROUNDS`] times, copies each result out and checks it
//! against the CPU's. Without a GPU only the CPU's half runs.
#![allow(unsafe_code)]

mod cuda;
mod nvtx;

use std::process::ExitCode;

pub use cuda::Gpu;

/// The vendor whose GPUs the sample runs on, since its kernels are PTX.
pub const VENDOR: &str = "NVIDIA";

const ELEMENTS: usize = 1 << 20;
const BLOCK: u32 = 256;
const ROUNDS: usize = 4;

/// What a profile of the sample must show.
pub const LAUNCHES: usize = OPERATIONS.len() * ROUNDS;
pub const WARPS: usize = LAUNCHES * ELEMENTS / 32;
pub const BYTES_COPIED: usize = (2 + OPERATIONS.len()) * ELEMENTS * size_of::<f32>();

struct Operation {
    kernel: &'static str,
    instruction: &'static str,
    on_cpu: fn(f32, f32) -> f32,
}

const OPERATIONS: [Operation; 4] = [
    Operation { kernel: "addition_kernel", instruction: "add.rn.f32", on_cpu: |a, b| a + b },
    Operation { kernel: "subtract_kernel", instruction: "sub.rn.f32", on_cpu: |a, b| a - b },
    Operation { kernel: "multiply_kernel", instruction: "mul.rn.f32", on_cpu: |a, b| a * b },
    Operation { kernel: "divide_kernel", instruction: "div.rn.f32", on_cpu: |a, b| a / b },
];

impl Operation {
    /// The mangled name that a C++ compiler would give `kernel(float*, const float*, const float*, int)`.
    fn symbol(&self) -> String {
        format!("_Z{}{}PfPKfS1_i", self.kernel.len(), self.kernel)
    }
}

/// The module that the driver compiles.
pub fn ptx() -> String {
    let kernel = |operation: &Operation| {
        include_str!("elementwise.ptx")
            .replace("KERNEL_NAME", &operation.symbol())
            .replace("INSTRUCTION", operation.instruction)
    };
    format!(
        ".version 6.3\n.target sm_70\n.address_size 64\n{}",
        OPERATIONS.iter().map(kernel).collect::<String>()
    )
}

pub fn main() -> ExitCode {
    match nvtx::range(c"vector-ops", run) {
        Ok(summary) => {
            println!("vector-ops: {summary}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("vector-ops: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<String, String> {
    let vector =
        |period: usize| (0..ELEMENTS).map(|index| (1 + index % period) as f32).collect::<Vec<_>>();
    let (a, b) = nvtx::range(c"make inputs", || (vector(1000), vector(7)));
    let on_cpu = |operation: &Operation| {
        a.iter().zip(&b).map(|(&a, &b)| (operation.on_cpu)(a, b)).collect::<Vec<_>>()
    };
    let expected = nvtx::range(c"compute on the CPU", || OPERATIONS.each_ref().map(on_cpu));
    let gpu = match nvtx::range(c"start the GPU", Gpu::open) {
        Ok(gpu) => gpu,
        Err(why) => return Ok(format!("no GPU ({why}), so only the CPU's half ran")),
    };

    let module = gpu.load(&ptx())?;
    let (on_gpu_a, on_gpu_b) =
        nvtx::range(c"copy in", || Ok::<_, String>((gpu.upload(&a)?, gpu.upload(&b)?)))?;
    let result = gpu.allocate(ELEMENTS)?;
    for (operation, expected) in OPERATIONS.iter().zip(expected) {
        let launch =
            |_| gpu.launch(module, &operation.symbol(), BLOCK, [&result, &on_gpu_a, &on_gpu_b]);
        nvtx::range(c"launch", || (0..ROUNDS).try_for_each(launch))?;
        if nvtx::range(c"copy out", || gpu.download(&result))? != expected {
            return Err(format!("{} gave a wrong result", operation.kernel));
        }
    }
    Ok(format!("{LAUNCHES} launches gave the right results"))
}
