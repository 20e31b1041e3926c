//! Crashes of GPU code. CUDA reports one through every later call, in both of its APIs.

use std::sync::atomic::{AtomicBool, Ordering};

use backend::Sink;
use model::Metadata;

use crate::abi::cuda::*;

#[derive(Default)]
pub struct Faults {
    reported: AtomicBool,
}

impl Faults {
    /// Takes what a call returned, and reports the first fault.
    #[inline]
    pub fn notice(&self, status: u32, sink: &dyn Sink) {
        let cause = match status {
            CUDA_ERROR_ECC_UNCORRECTABLE => "an uncorrectable memory error",
            CUDA_ERROR_NVLINK_UNCORRECTABLE => "an uncorrectable NVLink error",
            CUDA_ERROR_CONTAINED => "an error that the hardware contained",
            CUDA_ERROR_ILLEGAL_ADDRESS => "an illegal address",
            CUDA_ERROR_LAUNCH_TIMEOUT => "the watchdog's time limit",
            CUDA_ERROR_ASSERT => "a failed assertion",
            CUDA_ERROR_HARDWARE_STACK_ERROR => "a stack error",
            CUDA_ERROR_ILLEGAL_INSTRUCTION => "an illegal instruction",
            CUDA_ERROR_MISALIGNED_ADDRESS => "a misaligned address",
            CUDA_ERROR_INVALID_ADDRESS_SPACE => "an address in the wrong space",
            CUDA_ERROR_INVALID_PC => "an invalid program counter",
            CUDA_ERROR_LAUNCH_FAILED => "a trap or other failure",
            CUDA_ERROR_TENSOR_MEMORY_LEAK => "tensor memory that a kernel did not free",
            _ => return,
        };
        if !self.reported.swap(true, Ordering::Relaxed) {
            sink.metadata(Metadata::Fault { cause: cause.into() });
        }
    }
}
