//! The limits that a budget file sets. The `job` crate reads them, and `analysis` holds a run to them.

use serde::{Deserialize, Serialize};

/// What a rule, or a row of a baseline, is about. Baselines store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Total,
    /// A kernel, or a whole graph.
    Kernel,
    /// The copies in one direction, or memsets.
    Copy,
    Range,
}

pub struct Rule {
    pub subject: Subject,
    /// Chooses kernels or ranges by name. It is empty for the total.
    pub pattern: String,
    /// The file, line and column at which the pattern was written.
    pub origin: String,
    pub limits: Vec<Limit>,
}

pub struct Limit {
    pub metric: String,
    pub bound: Bound,
    pub value: f64,
    /// `ns` or `bytes`, if the limit was written with a unit.
    pub unit: Option<&'static str>,
    /// The file, line and column at which the limit was written.
    pub origin: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Max,
    Min,
}
