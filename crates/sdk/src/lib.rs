//! Tracing from inside a process, on which the injector is built.
//!
//! A [`Context`] is a set of services that start and stop together. A buffered service sends its
//! records to a [`Buffer`], whose callback receives them in batches on a background thread. A
//! callback service is called on the program's own thread.
//!
//! All state belongs to one process: a forked child starts with no contexts.

mod buffer;
mod context;
mod hub;
pub mod probe;

pub use buffer::{Batch, Buffer, BufferConfig, Policy};
pub use context::{Context, Kind, Operations};
pub use cupti::{CounterChoice, Dispatch, Error as NvidiaError, Search, Verdict};
pub use hub::{attach_nvtx, flush, force_flush, set_paused, set_search, shutdown};
pub use nvtx::{
    Extension as NvtxExtension, GetExportTable, attach_extension as attach_nvtx_extension,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a buffer's watermark ({watermark} bytes) cannot be above its size ({size} bytes)")]
    WatermarkAboveSize { watermark: usize, size: usize },
    #[error("{0} is already configured in this context")]
    AlreadyConfigured(String),
    #[error("a context's services cannot change once it has been started")]
    ConfigurationLocked,
    #[error("only one started context can count dispatches")]
    CountingTaken,
    #[error("a buffer cannot be flushed from inside a buffer's callback")]
    FlushFromCallback,
    #[error("a buffer's callback panicked")]
    CallbackPanicked,
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error(transparent)]
    Nvidia(#[from] cupti::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
