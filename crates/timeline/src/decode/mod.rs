//! The first stage: from a process's chunks to its ranges in time order, and its other records in the order of
//! their correlation ids.

mod markers;
mod paired;
mod pairing;
mod records;
mod supplements;

pub(crate) use markers::{MarkerFindings, read_markers};
pub(crate) use paired::PairedRange;
pub use pairing::RangePairer;
pub(crate) use records::{RecordBatch, Uncorrelated, correlation_key, read_records, start_of};
pub(crate) use supplements::{CapturedNode, Supplements, ThreadSample};
