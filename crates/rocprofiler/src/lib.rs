//! The AMD back end. It loads rocprofiler-sdk at run time, and sends what that reports to a
//! [`backend::Sink`]. docs/amd.md says what it has been checked against.
#![allow(unsafe_code)]

mod abi;
mod agents;
mod api;
mod callbacks;
mod checkup;
mod chip;
mod counter_collection;
mod error;
mod forked_exit;
mod hip_calls;
mod kernels;
mod kinds;
mod launch;
mod locate;
mod platform;
mod registration;
mod sampling;
mod tracer;
mod translate;

pub use error::{Error, Result};
pub use locate::Search;
pub use registration::{configure, configure_attach, start_now};
pub use tracer::{Setup, Tracer};
