//! Tests that need an NVIDIA GPU, counter permission, ncu, nsys and PyTorch. Each module but `on_gpu` and `turns`
//! is an area, which `gpu-tests AREA::` runs by itself.

mod analysis;
mod attribution;
mod collection;
mod counters;
mod endings;
mod frameworks;
mod graphs;
mod kernel_findings;
mod kernel_lines;
mod library;
mod main_job;
mod neighbours;
mod on_gpu;
mod releases;
mod servers;
mod source_lines;
mod steps;
mod switching;
mod tracing;
mod turns;
mod waiting;

use gputrace_tests::cuda::waves;
use on_gpu::OnGpu;
