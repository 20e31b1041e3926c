//! The NVIDIA back end. It loads CUPTI and the CUDA driver at run time, and sends what they report
//! to a [`backend::Sink`].
//!
//! CUPTI allows one subscriber in a process. Ours hands each callback to the services `regions`, `graphs`,
//! `tracing`, `modules`, `sampling` and `counter_collection`, which share a `client::Client`. [`Tracer`] puts them
//! together, and is the only place that a new service must be added to.
#![allow(unsafe_code)]

mod abi;
mod api;
mod checkup;
mod client;
mod clock;
mod correlation;
mod counter_collection;
mod driver;
mod error;
mod functions;
mod graphs;
mod instruction_log;
mod locate;
mod modules;
mod pauses;
mod platform;
mod regions;
mod sampling;
mod subscriber;
mod tracer;
mod tracing;
mod version;

pub use driver::has_device_nodes;
pub use error::{Error, Result};
pub use locate::Search;
pub use tracer::Tracer;
