//! Numbers worked out from a timeline's events, and from comparing runs. No I/O.

mod activity;
mod counter_statistics;
mod evaluator;
mod findings;
pub mod gate;
mod memory;
mod noise;
mod occupancy;
mod ranges;
mod ranks;
mod roofline;
mod series;
mod statistics;
pub mod words;
mod work;

pub use activity::{Activity, GpuActivity};
pub use counter_statistics::{CounterStatistics, KernelCounters, is_additive};
pub use evaluator::Evaluator;
pub use findings::Finding;
pub use occupancy::Occupancy;
pub use ranges::{Amounts, RangeRow, Ranges};
pub use ranks::{RankRow, Ranks, Straggling};
pub use roofline::{Load, PRECISIONS, loads};
pub use series::{Durations, Spread};
pub use statistics::{DomainStatistics, Row, Statistics};
pub use work::{Group, Work, WorkKind};
