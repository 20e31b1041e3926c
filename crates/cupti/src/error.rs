//! Failures, each worded with its cause and its cure.

use std::path::PathBuf;

use crate::abi::status;

pub type Result<T> = std::result::Result<T, Error>;

const GET_CUPTI: &str = "Install it (`pip install nvidia-cuda-cupti` for CUDA 13, `nvidia-cuda-cupti-cu12` for \
                         CUDA 12, or the CUDA toolkit), or name it with --cupti PATH";

pub(crate) const COUNTER_PERMISSION_CURE: &str = ". Run as root, give the container `--cap-add SYS_ADMIN`, or allow all \
    users: put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia-profiling.conf and \
    reboot. Tracing needs no permission";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the NVIDIA driver is not installed ({0}). Install it, or in a container pass `--gpus all`"
    )]
    NoDriver(String),
    #[error(
        "the NVIDIA driver has no usable GPU ({0}). Check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    )]
    NoGpu(String),
    #[error("no usable CUPTI library was found{}. {GET_CUPTI}", rejected.iter().map(|why| format!("; {why}")).collect::<String>())]
    NoCupti { rejected: Vec<String> },
    #[error("cannot use {} as CUPTI: {why}. {GET_CUPTI}", path.display())]
    UnusableCupti { path: PathBuf, why: String },
    #[error("CUPTI is already held by {0}")]
    Taken(String),
    #[error(
        "CUPTI {cupti} returned no usable results with this driver, which is for CUDA {driver}. Install \
         CUPTI {driver} (`pip install nvidia-cuda-cupti`) and name it with --cupti PATH"
    )]
    CuptiBehindDriver { cupti: u32, driver: u32 },
    #[error("{call} failed with CUDA error {code}")]
    Driver { call: &'static str, code: u32 },
    #[error("{}{call} failed with {name} ({code}){}", explain(*code).0, explain(*code).1)]
    Cupti { call: &'static str, code: u32, name: String },
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}

/// What goes before and after the bare status.
fn explain(code: u32) -> (&'static str, &'static str) {
    match code {
        status::CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => {
            ("this user may not read GPU counters: ", COUNTER_PERMISSION_CURE)
        }
        status::CUPTI_ERROR_HARDWARE_BUSY => (
            "the GPU's counters are held by another process, and only one can have them: ",
            ". Stop the other profiler (for DCGM, `dcgmi profile --pause`), or give each process its own GPU",
        ),
        status::CUPTI_ERROR_NOT_INITIALIZED => (
            "CUPTI cannot work with this driver: ",
            ". Update the driver, or name a CUPTI no newer than it with --cupti PATH",
        ),
        _ => ("", ""),
    }
}
