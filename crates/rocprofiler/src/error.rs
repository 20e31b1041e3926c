//! Failures, each worded with its cause and its cure.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "rocprofiler-sdk cannot be loaded ({0}). Install ROCm's rocprofiler-sdk package, or name its ROCm with --rocm-root PATH"
    )]
    NoSdk(String),
    #[error(
        "rocprofiler-sdk {0} is not supported. Use ROCm 6.2 (SDK 0.4), 6.4 (SDK 0.6) or 7 (SDK 1)"
    )]
    UnsupportedVersion(String),
    #[error(
        "ROCm started before tracing did, and cannot be traced now. Start a context before the first HIP call"
    )]
    TooLate,
    #[error("rocprofiler-sdk has no {0}")]
    Lacks(String),
    #[error(
        "the counter `{0}` does not fit one pass, and AMD GPUs cannot replay kernels. Ask for its inputs"
    )]
    Oversized(String),
    #[error(
        "rocprofiler-sdk has counters for none of this machine's GPUs. If it should, check that this user can open /dev/dri/renderD*"
    )]
    NoCounters,
    #[error("{call} failed with {name} ({code})")]
    Sdk { call: &'static str, code: u32, name: String },
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}
