//! Judging a run against another, or against a budget.

mod across_tools;
mod baseline;
mod budget;
mod diff;
mod explanation;
mod measure;
mod overview;
mod profile;

pub use across_tools::have_other_kernels;
pub use baseline::BASELINE_MARK;
pub use budget::{Verdict, check};
pub use diff::{Change, Comparison, METHOD, Standing, compare};
pub use explanation::Explanation;
pub use measure::{KernelTotals, selection};
pub use overview::Overview;
pub use profile::*;
