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
    /// The user's lines in one function of one file.
    Line,
    /// A PyTorch operator or autograd node.
    Operator,
    /// A PyTorch module, with those inside it.
    Module,
}

impl Subject {
    /// The subjects that come from stacks, by their names in `--by`. A profile has them only if they are asked for.
    pub const FROM_STACKS: [(&str, Self); 3] =
        [("line", Self::Line), ("operator", Self::Operator), ("module", Self::Module)];

    /// Whether an item includes those whose names begin with its own.
    pub fn nests(self) -> bool {
        matches!(self, Self::Range | Self::Module)
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Total => "total",
            Self::Kernel => "kernel",
            Self::Copy => "copy",
            Self::Range => "range",
            Self::Line => "line",
            Self::Operator => "operator",
            Self::Module => "module",
        }
    }
}

pub struct Rule {
    pub subject: Subject,
    /// Chooses items by name. It is empty for the total.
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
