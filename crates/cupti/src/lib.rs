//! The NVIDIA back end. It loads CUPTI and the CUDA driver at run time, and sends what they report
//! to a [`backend::Sink`].
#![allow(unsafe_code)]

mod abi;
mod activity;
mod api;
mod callbacks;
mod checkup;
mod clock;
mod counting;
mod driver;
mod error;
mod faults;
mod functions;
mod locate;
mod nodes;
mod pauses;
mod platform;
mod scratch;
mod selection;
mod symbols;
mod tracer;
mod translate;

pub use driver::has_device_nodes;
pub use error::{Error, Result};
pub use locate::Search;
pub use tracer::Tracer;
