//! What gputrace must say of the CUDA workloads. The same checks serve a real GPU and the CUPTI double.

pub mod counting;
pub mod double;
mod host;
pub mod main_commands;
pub mod tracing;

pub use host::{CudaHost, report_without, waves};
