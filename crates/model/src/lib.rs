//! Vendor-neutral records of GPU activity.
//!
//! A [`Record`] is something that happened. Each [`Kind`] of record declares its name, its domain and its
//! columns once, and the rest of gputrace works from that. [`Metadata`] is what records refer to, and what else
//! is known about a process.
//!
//! These types may change freely. The `capture` crate stores copies of them, and the `sdk` crate publishes
//! other copies. They implement serde's traits for temporary files and for the run's request.

pub mod budget;
mod column;
mod kinds;
mod marker_data;
mod metadata;
mod mirror;
mod rank;
mod record;
mod redact;
mod request;
mod span;
mod stacks;
mod text;
mod windows;

pub use column::{Column, Value};
pub use kinds::*;
pub use marker_data::*;
pub use metadata::*;
pub use mirror::Convert;
pub use rank::{JOB_VARIABLES, Position, RANK_VARIABLES, Rank};
pub use record::{Attribute, Attributes, Record, Scalar, StackId};
pub use redact::{redact_secrets, redact_source_line, without_arguments};
pub use request::*;
pub use span::Span;
pub use stacks::{Frame, NewStacks};
pub use text::{Interner, Text};
pub use windows::{Collection, Period, Schedule, Windows};
