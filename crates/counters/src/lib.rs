//! Counter names, what they mean on a chip, and what fits in a pass.

mod catalogue;
mod expression;
mod instances;
mod parser;
mod plan;
mod resolve;

pub use backend::{CounterRules, Oracle};
pub use catalogue::{Catalogue, Entry, Meaning};
pub use expression::Expression;
pub use plan::{Planner, is_rollup_of};
pub use resolve::Resolver;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("unknown counter `{name}`. Nearest: {}", nearest.join(", "))]
    Unknown { name: String, nearest: Vec<String> },
    #[error("`{name}` cannot be measured on {chip}: {why}")]
    Unavailable { name: String, chip: String, why: String },
    #[error("the counter `{name}` is defined wrongly: {why}")]
    BadDefinition { name: String, why: String },
    #[error("these counters need {passes} passes, and {chip} cannot replay kernels")]
    CannotReplay { chip: String, passes: u32 },
    #[error("{0}")]
    Vendor(String),
}

pub type Result<T> = std::result::Result<T, Error>;
