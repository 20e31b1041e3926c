//! What a run's events do not show: what was lost, and why.

use std::collections::{BTreeMap, BTreeSet};

use record::capture::Damage;
use record::{Fact, Library, LossCause};

use crate::InFlight;

#[derive(Debug)]
pub struct Loss {
    pub process: u32,
    pub noticed_at: u64,
    pub cause: LossCause,
    pub count: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// The vendor libraries that traced a GPU. Empty if no process started one.
    pub libraries: Vec<Library>,
    pub problems: BTreeSet<String>,
    /// Unlike problems, they do not make the run incomplete.
    pub warnings: BTreeSet<String>,
    /// Launches that succeeded and have no record.
    pub unrecorded_launches: u64,
    pub losses: BTreeMap<LossCause, u64>,
    pub timed_losses: Vec<Loss>,
    /// Processes that traced a GPU and did not get to write their last records.
    pub cut_short: Vec<u32>,
    pub in_flight: Vec<InFlight>,
    /// Why GPU code crashed, by process.
    pub faults: BTreeMap<u32, String>,
    pub damage: Damage,
    /// Records that refer to a name or a device that the capture lacks.
    pub dangling: u64,
    pub untimed: u64,
    /// Kernels that have no times because of how their counters were collected.
    pub untimed_by_counting: u64,
    /// Counter values whose kernel the capture lacks.
    pub stray_samples: u64,
    pub unfinished_ranges: u64,
    /// Pops and ends of ranges that were not open.
    pub stray_range_ends: u64,
    /// Markers whose structured payloads could not be decoded whole.
    pub partial_payloads: u64,
    /// Samples and batches of the program's own counters that could not be decoded or timed.
    pub unread_counter_samples: u64,
    /// Launches before any filter.
    pub kernels_launched: u64,
    /// Calls of `cudaProfilerStart` and the like.
    pub regions: u64,
}

impl Tally {
    /// Whether anything that the program did is missing. A range that it never ended is not.
    pub fn lacks_something(&self) -> bool {
        self.damage != Damage::default()
            || self.dangling + self.untimed + self.stray_samples > 0
            || self.unrecorded_launches > 0
            || !(self.problems.is_empty() && self.losses.is_empty() && self.cut_short.is_empty())
    }

    pub(crate) fn add_facts(&mut self, facts: &[Fact], process: u32) {
        for fact in facts {
            match fact {
                Fact::Library(library) if !self.libraries.contains(library) => {
                    self.libraries.push(library.clone())
                }
                Fact::Region { open, .. } => self.regions += u64::from(*open),
                Fact::Fault { cause } => drop(self.faults.insert(process, cause.clone())),
                Fact::Problem { message } => drop(self.problems.insert(message.clone())),
                Fact::Warning { message } => drop(self.warnings.insert(message.clone())),
                Fact::UnrecordedLaunches { count } => {
                    self.unrecorded_launches = self.unrecorded_launches.saturating_add(*count)
                }
                Fact::Loss { cause, count, time } => {
                    self.timed_losses.push(Loss {
                        process,
                        noticed_at: *time,
                        cause: *cause,
                        count: *count,
                    });
                    let total = self.losses.entry(*cause).or_default();
                    *total = total.saturating_add(*count);
                }
                _ => {}
            }
        }
        self.cut_short.extend(record::is_unfinished(facts).then_some(process));
    }
}
