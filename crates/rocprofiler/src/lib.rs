//! The AMD back end. It loads rocprofiler-sdk at run time, and sends what that reports to a
//! [`backend::Sink`]. docs/amd.md says what it has been checked against.
#![allow(unsafe_code)]

mod abi;
mod agents;
mod api;
mod callbacks;
mod chip;
mod counting;
mod error;
mod kernels;
mod kinds;
mod locate;
mod registration;
mod tracer;
mod translate;

pub use chip::Chip;
pub use error::{Error, Result};
pub use locate::{Installation, find, seems_present};
pub use registration::{configure, start_now};
pub use tracer::{Setup, Tracer};
