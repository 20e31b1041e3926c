//! Counter names, what they mean on a chip, and what fits in a pass.

mod catalogue;
mod expression;
mod parser;
mod plan;
mod resolve;

pub use catalogue::{Catalogue, Entry};
pub use expression::Expression;
pub use plan::{Planner, is_rollup_of};
use record::NativeCounter;
pub use resolve::Resolver;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    pub fn of(chip: &str) -> Self {
        if chip.to_ascii_lowercase().starts_with("gfx") { Self::Amd } else { Self::Nvidia }
    }

    /// The word for all of its chips, in a user's definitions.
    pub fn name(self) -> &'static str {
        if self == Self::Amd { "amd" } else { "nvidia" }
    }

    /// Whether its library can run a kernel several times, to collect more than fits a pass.
    pub fn replays(self) -> bool {
        self == Self::Nvidia
    }
}

/// The vendor's library, asked about one chip.
pub trait Oracle {
    fn chip(&self) -> &str;
    /// The names of the chip's counters, without suffixes.
    fn counters(&mut self) -> Result<Vec<String>>;
    fn describe(&mut self, names: &[String]) -> Result<Vec<NativeCounter>>;
    /// How many times a kernel must run to collect these.
    fn passes(&mut self, raw: &[String]) -> Result<u32>;
    /// Whether collecting this counter makes every dispatch much slower.
    fn is_costly(&self, raw: &str) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("unknown counter `{name}`. Nearest: {}", nearest.join(", "))]
    Unknown { name: String, nearest: Vec<String> },
    #[error("`{name}` cannot be measured on {chip}: {why}")]
    Unavailable { name: String, chip: String, why: String },
    #[error("the counter `{name}` is defined wrongly: {why}")]
    BadDefinition { name: String, why: String },
    #[error("{0}")]
    Vendor(String),
}

pub type Result<T> = std::result::Result<T, Error>;
