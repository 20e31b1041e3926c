//! GPU tracing from inside a process, on NVIDIA and AMD. gputrace's injector is built on it.
//!
//! # Contexts and buffers
//!
//! A [`Context`] is a set of services that start and stop together. A buffered service sends its
//! [`Record`]s to a [`Buffer`], whose callback gets them in batches on a thread of its own.
//!
//! ```no_run
//! use gputrace_sdk::{Buffer, BufferConfig, Context, Kind, Operations};
//!
//! let buffer = Buffer::new(BufferConfig::default(), |batch| {
//!     for record in batch.records {
//!         println!("{} took {:?} ns", gputrace_sdk::name_of(record), record.span.duration());
//!     }
//! })?;
//! let mut context = Context::new();
//! context.trace(Kind::KernelDispatch, Operations::All, &buffer)?;
//! context.trace(Kind::RuntimeApi, Operations::named(["cudaMalloc", "hipMalloc"]), &buffer)?;
//! context.start()?;
//! // Use the GPU, and wait for it.
//! gputrace_sdk::shutdown()?;
//! # Ok::<(), gputrace_sdk::Error>(())
//! ```
//!
//! The first context that needs a GPU loads CUPTI or rocprofiler-sdk, whichever the machine has. On AMD
//! that must come before the first HIP call. After it, contexts can start and stop at any time,
//! even while other threads launch. [`set_paused`] pauses them all. On NVIDIA, tracing some of an API's
//! calls costs as much as tracing them all, except in a [`tool`]. The cost of tracing calls, kernels and
//! copies outlasts the context.
//!
//! A call and the work that it issued share a [`Record::correlation`]. Records come in no particular
//! order, and a kernel's may come before its call's. A context that starts beside another can get records
//! from before its start.
//!
//! # When records arrive
//!
//! The vendor's library hands records over 256 KiB at a time. A buffer then wakes its callback once its
//! watermark is passed. [`flush`] delivers all that has finished, and [`shutdown`] all that there is:
//! nothing is delivered at exit unless one of them is called. Markers need no GPU:
//!
//! ```
//! use gputrace_sdk::{Buffer, BufferConfig, Context, Kind, Operations};
//!
//! let (sender, names) = std::sync::mpsc::channel();
//! let buffer = Buffer::new(BufferConfig::default(), move |batch| {
//!     batch.records.iter().for_each(|record| sender.send(gputrace_sdk::name_of(record)).unwrap());
//! })?;
//! let mut context = Context::new();
//! context.trace(Kind::Marker, Operations::named(["MARK"]), &buffer)?;
//!
//! gputrace_sdk::mark("too early");
//! context.start()?;
//! gputrace_sdk::range("not a mark", || gputrace_sdk::mark("in time"));
//! context.stop()?;
//! gputrace_sdk::mark("too late");
//! assert_eq!(Vec::from_iter(names.try_iter()), ["in time"]);
//! # Ok::<(), gputrace_sdk::Error>(())
//! ```
//!
//! A full buffer makes the producer wait, or drops and counts: see [`Policy`].
//!
//! # Callbacks and counters
//!
//! [`Context::on_call`] runs on the program's own thread, at the entry and the exit of API calls.
//! [`Context::count_dispatches`] collects hardware counters, which [`Counters`] knows by any of their names.
//!
//! ```no_run
//! use gputrace_sdk::{Body, Buffer, BufferConfig, Context, Counters};
//!
//! let counters = Counters::plan(&["ipc"])?;
//! let reader = counters.clone();
//! let buffer = Buffer::new(BufferConfig::default(), move |batch| {
//!     for record in batch.records {
//!         if let Body::Counters(raw) = &record.body {
//!             println!("{:?}", reader.values(raw, 0));
//!         }
//!     }
//! })?;
//! let mut context = Context::new();
//! context.count_dispatches(&buffer, move |dispatch| counters.choose(dispatch))?;
//! context.start()?;
//! # Ok::<(), gputrace_sdk::Error>(())
//! ```
//!
//! # Mistakes
//!
//! Misuse is an [`Error`], never a deadlock. A callback cannot flush, pause, start or stop. A marker that a
//! marker callback makes is dropped. If a callback panics, the next flush says so.
//!
//! ```
//! use gputrace_sdk::{Buffer, BufferConfig, Error, Policy};
//!
//! let config = BufferConfig { size: 1024, watermark: 2048, policy: Policy::Discard };
//! assert!(matches!(Buffer::new(config, |_| {}), Err(Error::WatermarkAboveSize { .. })));
//! ```
//!
//! All state belongs to one process: a forked child starts with no contexts, and must make its own buffers.
//!
//! The crate's `examples/` are four whole programs. A tool that is loaded into other programs also needs
//! [`tool`].

mod buffer;
mod callback;
mod context;
mod counters;
mod hub;
mod markers;
mod names;
mod operations;
#[doc(hidden)]
pub mod probe;
mod services;
pub mod tool;
mod types;
mod vendors;

pub use backend::{CallEvent, CounterChoice, Dispatch, Phase, Verdict};
pub use buffer::{Batch, Buffer, BufferConfig, Policy};
pub use context::Context;
pub use hub::{flush, force_flush, set_paused, set_search, shutdown, stop_dropped_contexts};
pub use markers::{mark, range};
pub use model::{Layer, Marker, MarkerAction, Payload, Span};
pub use names::{device, name_of};
pub use operations::{Kind, Operations};
pub use types::*;
pub use vendors::Search;

pub use self::counters::Counters;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("a buffer's watermark ({watermark} bytes) cannot be above its size ({size} bytes)")]
    WatermarkAboveSize { watermark: usize, size: usize },
    #[error("{0} is already configured in this context")]
    AlreadyConfigured(String),
    #[error("{0:?} is not an API, so it has no calls")]
    NotAnApi(Kind),
    #[error("a context's services cannot change once it has been started")]
    ConfigurationLocked,
    #[error("only one started context can count dispatches")]
    CountingTaken,
    #[error("a callback cannot flush, start or stop")]
    InCallback,
    #[error("a callback panicked")]
    CallbackPanicked,
    #[error("a buffer cannot be used in a forked child")]
    Forked,
    #[error("tracing has been shut down")]
    ShutDown,
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error(
        "CUPTI is already held by {0}, and a process can have only one GPU profiler. Run without the other tool"
    )]
    Taken(String),
    /// A counter is unknown, or cannot be measured here.
    #[error("{0}")]
    Counter(String),
    /// There is no GPU or no library for it, or that library failed. The text gives the cure.
    #[error("{0}")]
    Vendor(String),
}

pub type Result<T> = std::result::Result<T, Error>;
