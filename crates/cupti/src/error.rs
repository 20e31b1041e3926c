//! Failures, each worded with its cause and its cure.

use std::path::PathBuf;

use crate::abi::status;
use crate::version::Version;

pub type Result<T> = std::result::Result<T, Error>;

const GET_CUPTI: &str = "Install it (`pip install 'nvidia-cuda-cupti==13.0.*'` for CUDA 13, \
                         `nvidia-cuda-cupti-cu12` for CUDA 12, or the CUDA toolkit), or name it with --cupti PATH";

pub(crate) const COUNTER_PERMISSION_CURE: &str = ". Run as root, give the container `--cap-add SYS_ADMIN`, or allow all \
    users: put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d/nvidia-profiling.conf and \
    reboot. Tracing needs no permission, except on Jetson";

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
    #[error("CUPTI {version} at {} {why}. {cure}", path.display())]
    NoCounters { version: Version, path: PathBuf, why: String, cure: String },
    #[error("GPU {device} cannot give counters: {reason}")]
    Unsupported { device: u32, reason: String },
    #[error("the library is too old to have {call}")]
    Missing { call: &'static str },
    #[error(
        "CUPTI {version} is too old for this, which needs {needed}. Name a newer one with --cupti PATH"
    )]
    TooOld { version: Version, needed: &'static str },
    #[error(
        "another process is sampling it, and only one can. Give each process its own GPU, or choose one with \
         --processes or --profile-mpi-ranks"
    )]
    SamplerTaken,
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

/// The cause that a message gives before CUPTI's bare status, and the cure that it gives after.
fn explain(code: u32) -> (&'static str, &'static str) {
    match code {
        status::CUPTI_ERROR_NOT_SUPPORTED => ("this GPU or its driver does not support it: ", ""),
        status::CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => {
            ("this user may not profile the GPU: ", COUNTER_PERMISSION_CURE)
        }
        status::CUPTI_ERROR_HARDWARE_BUSY => (
            "the GPU's counters are held by another process, and only one can have them: ",
            ". Stop the other profiler (for DCGM, `dcgmi profile --pause`), or give each process its own GPU",
        ),
        status::CUPTI_ERROR_NOT_INITIALIZED => (
            "CUPTI could not start: ",
            ". Update the driver, or name a CUPTI no newer than it with --cupti PATH. For counters, \
             libnvperf_host.so and libnvperf_target.so must also lie beside CUPTI",
        ),
        status::CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED => (
            "CUPTI does not support this virtual GPU: ",
            ". Use a whole GPU, or one that is passed through",
        ),
        status::CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => (
            "profiling is switched off for this virtual GPU: ",
            ". The host's administrator can switch it on, with the vGPU setting `enable_profiling=1`",
        ),
        status::CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED => (
            "this GPU is in confidential-computing mode: ",
            ". Profiling needs that mode to be `devtools` or off",
        ),
        status::CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED => {
            ("CUPTI does not support crypto-mining (CMP) cards: ", ". Use another GPU")
        }
        status::CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED => {
            ("CUPTI cannot do this on a MIG instance: ", ". Use a whole GPU")
        }
        status::CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED => {
            ("CUPTI cannot do this while SLI is on: ", ". Switch SLI off")
        }
        status::CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED => (
            "CUPTI cannot do this under this WSL: ",
            ". Update Windows and its NVIDIA driver, or use Linux itself",
        ),
        status::CUPTI_ERROR_INVALID_CHIP_NAME => {
            ("this CUPTI does not know the GPU's chip: ", ". Name a newer CUPTI with --cupti PATH")
        }
        _ => ("", ""),
    }
}
