//! Numbers worked out from a timeline's events, and from comparing runs. This crate does no I/O.

mod activity;
mod collectives;
mod counter_statistics;
mod evaluator;
mod findings;
mod flame;
pub mod gate;
mod histogram;
mod ideals;
mod kernel_source;
mod launch_history;
mod lists;
mod memory;
mod names;
mod noise;
mod occupancy;
mod ranges;
mod ranks;
mod roofline;
mod series;
mod sources;
pub mod stalls;
mod statistics;
mod steps;
pub mod words;
mod work;

pub use activity::{Activity, GpuActivity};
pub use collectives::{CollectiveTimes, Collectives};
pub use counter_statistics::{CounterStatistics, KernelCounters, is_additive};
pub use evaluator::{CounterEvaluator, CounterValue};
pub use findings::{Example, Fault, Finding, FindingKind, LongestKernel, faults_of};
pub use flame::{Flame, FlameNode, FlameSubject};
pub use ideals::ideal_of;
pub use kernel_source::{KernelLine, KernelSource, hottest_lines};
pub use memory::MemoryInUse;
pub use occupancy::Occupancy;
pub use ranges::{Amounts, RangeRow, RangeStatistics};
pub use ranks::{RankRow, RankStatistics, Straggling};
pub use roofline::{PRECISIONS, Throughput, throughputs};
pub use series::{Durations, Spread};
pub use sources::{Costs, Line, LineRow, ModuleRow, OperatorRow, SourceStatistics};
pub use statistics::{CategoryStatistics, Options, Row, Statistics};
pub use steps::{
    Breakdown, Gap, Gaps, HostPlace, HostTime, IdleCause, MainLoop, Outlier, Part, Step,
    StepStatistics, range_has_name,
};
pub use work::{WorkGroup, WorkKind, WorkStatistics};
