//! Vendor-neutral records of GPU activity, and the capture format that stores them.
//!
//! A [`Record`] is something that happened. A [`Fact`] is something that records refer to, or that
//! is known about the process. Both are stored as they are declared here, so a change to either is a
//! change of format: see docs/capture-format.md.

mod activity;
pub mod capture;
mod encoding;
mod fact;
mod marker;
mod marker_data;
mod rank;
mod redact;
mod request;
mod windows;

pub use activity::*;
pub use encoding::append_encoded;
pub use fact::*;
pub use marker::*;
pub use marker_data::*;
pub use rank::{JOB_VARIABLES, Position, RANK_VARIABLES, Rank};
pub use redact::redact_secrets;
pub use request::*;
pub use windows::{Collection, Period, Schedule, Windows};
