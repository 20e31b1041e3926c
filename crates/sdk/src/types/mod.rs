//! The public copies of the model's records and metadata.
//!
//! Clients match on these and build them, so a released struct never gains a field and a closed enum never gains
//! a variant. The model is free to change, and is converted to these as it is delivered.

mod facts;
mod records;

pub use facts::*;
pub use records::*;
