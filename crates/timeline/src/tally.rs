//! What a run's events do not show: what was lost, and why.

use std::collections::{BTreeMap, BTreeSet};

use capture::Damage;
use model::{Library, LossCause, Metadata};

use crate::stacks::CallSite;

#[derive(Debug)]
pub struct Loss {
    pub process: u32,
    pub noticed_at: u64,
    pub cause: LossCause,
    pub count: u64,
}

/// The first work on a stream that never finished, because its process hung, faulted or was cut off.
#[derive(Clone, Debug, PartialEq)]
pub struct InFlight {
    pub process: u32,
    pub work: InFlightWork,
    pub stream: u32,
    /// How much other unfinished work belongs to the same graph launch or to a racing thread. Any of it may be
    /// what was running.
    pub beside: u64,
    /// How much work was launched later on the same stream.
    pub behind: u64,
    /// The marker ranges around the launch, the outermost first.
    pub ranges: Vec<String>,
    pub site: CallSite,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InFlightWork {
    /// An index into the catalog's kernels.
    Kernel(u32),
    Graph(u32),
    /// A copy or a memset.
    Transfer,
}

/// What was lost or went wrong in a run. Processes are given by their indices in the catalog.
#[derive(Debug, Default)]
pub struct Tally {
    /// The vendors' libraries that traced a GPU. It is empty if no process started one.
    pub libraries: Vec<Library>,
    pub problems: BTreeSet<String>,
    /// Unlike problems, these do not make the run incomplete.
    pub warnings: BTreeSet<String>,
    /// Launches that succeeded and have no record.
    pub unrecorded_launches: u64,
    pub losses: BTreeMap<LossCause, u64>,
    pub timed_losses: Vec<Loss>,
    /// Processes that traced a GPU and did not get to write their last records.
    pub cut_short: Vec<u32>,
    /// Why GPU code crashed, by process.
    pub faults: BTreeMap<u32, String>,
    /// Calls of `cudaProfilerStart` and the like.
    pub regions: u64,
    /// Segments that were deleted on purpose, which is no loss.
    pub deleted_segments: u64,

    // The fields from here on are known only once the records have been read.
    pub damage: Damage,
    pub in_flight: Vec<InFlight>,
    /// Records that refer to a name or a device that the capture lacks.
    pub dangling: u64,
    pub untimed: u64,
    /// Kernels that have no times because they were replayed for their counters.
    pub untimed_by_replay: u64,
    /// Counter values whose kernel the capture lacks.
    pub stray_counter_values: u64,
    pub unfinished_ranges: u64,
    /// Pops and ends of ranges that were not open.
    pub stray_range_ends: u64,
    /// Markers whose structured payloads could not be decoded whole.
    pub partial_payloads: u64,
    /// Samples and batches of the program's own counters that could not be decoded or timed.
    pub unread_counter_samples: u64,
    /// GPU work whose stack could not be read, in a run that has stacks.
    pub unknown_stacks: u64,
    /// Launches before any filter.
    pub kernels_launched: u64,
}

impl Tally {
    pub(crate) fn add_metadata(&mut self, metadata: &[Metadata], process: u32) {
        for entry in metadata {
            match entry {
                Metadata::Library(library) if !self.libraries.contains(library) => {
                    self.libraries.push(library.clone())
                }
                Metadata::Region { open, .. } => self.regions += u64::from(*open),
                Metadata::Fault { cause } => _ = self.faults.insert(process, cause.clone()),
                Metadata::Problem { message } => _ = self.problems.insert(message.clone()),
                Metadata::Warning { message } => _ = self.warnings.insert(message.clone()),
                Metadata::UnrecordedLaunches { count } => {
                    self.unrecorded_launches = self.unrecorded_launches.saturating_add(*count)
                }
                &Metadata::Loss { cause, count, time } => {
                    self.timed_losses.push(Loss { process, noticed_at: time, cause, count });
                    let total = self.losses.entry(cause).or_default();
                    *total = total.saturating_add(count);
                }
                _ => {}
            }
        }
        self.cut_short.extend(model::is_unfinished(metadata).then_some(process));
    }

    /// Adds what was found in reading one process's records.
    pub(crate) fn add_findings(&mut self, process: Self) {
        self.damage += process.damage;
        self.in_flight.extend(process.in_flight);
        self.dangling += process.dangling;
        self.untimed += process.untimed;
        self.untimed_by_replay += process.untimed_by_replay;
        self.stray_counter_values += process.stray_counter_values;
        self.unfinished_ranges += process.unfinished_ranges;
        self.stray_range_ends += process.stray_range_ends;
        self.partial_payloads += process.partial_payloads;
        self.unread_counter_samples += process.unread_counter_samples;
        self.unknown_stacks += process.unknown_stacks;
        self.kernels_launched += process.kernels_launched;
    }
}
