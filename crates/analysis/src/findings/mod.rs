//! What holds a program back, and what curing it would save. docs/analysis.md gives each rule.

mod calls;
mod communication;
mod experiment;
mod faults;
mod host_work;
mod inside_kernels;
mod kernels;
mod longest_kernel;
mod replay;

pub(crate) use experiment::{Prediction, predict_savings};
pub use faults::{Fault, faults_of};
pub use longest_kernel::LongestKernel;
use model::Span;
use timeline::{Agent, Catalog, FrameId, Stacks};

use crate::words::duration;
use crate::{MainLoop, Statistics, WorkStatistics};

const MOST_FINDINGS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    HostBusy,
    SyncInLoop,
    TinyLaunches,
    SmallCopies,
    PageableCopies,
    AllocationInLoop,
    SmallGrid,
    RegisterSpills,
    MemoryBound,
    ComputeBound,
    UncoalescedAccess,
    BankConflicts,
    Divergence,
    BarrierWaits,
    LowOccupancy,
    TailWave,
    ExposedCommunication,
}

impl FindingKind {
    /// The id by which scripts know this kind, which never changes, and the kind's title.
    pub fn id_and_title(self) -> (&'static str, &'static str) {
        match self {
            Self::HostBusy => ("host-busy", "The host is busy"),
            Self::SyncInLoop => ("sync-in-loop", "Synchronisation in a loop"),
            Self::TinyLaunches => ("tiny-launches", "Many tiny launches"),
            Self::SmallCopies => ("small-copies", "Many small copies"),
            Self::PageableCopies => ("pageable-copies", "Pageable copies"),
            Self::AllocationInLoop => ("allocation-in-loop", "Allocation in a loop"),
            Self::SmallGrid => ("small-grid", "A grid too small for the GPU"),
            Self::RegisterSpills => ("register-spills", "Register spills"),
            Self::MemoryBound => ("memory-bound", "Memory-bound"),
            Self::ComputeBound => ("compute-bound", "Compute-bound"),
            Self::UncoalescedAccess => ("uncoalesced-access", "Uncoalesced access"),
            Self::BankConflicts => ("bank-conflicts", "Bank conflicts"),
            Self::Divergence => ("divergence", "Divergent warps"),
            Self::BarrierWaits => ("barrier-waits", "Waiting at a barrier"),
            Self::LowOccupancy => ("low-occupancy", "Low occupancy"),
            Self::TailWave => ("tail-wave", "A tail wave"),
            Self::ExposedCommunication => {
                ("exposed-communication", "Communication that is not hidden")
            }
        }
    }
}

/// One occurrence of what a finding is about, for a timeline to show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Example {
    Call(Span),
    Work(Span),
    /// A stretch in which the host made no GPU call.
    HostWork(Span),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: FindingKind,
    /// The user's line to change.
    pub line: Option<FrameId>,
    /// For a finding about one kernel, its name.
    pub kernel: Option<String>,
    pub example: Option<Example>,
    /// The nanoseconds that the cure alone would save in each steady step, or in all if there is no loop. `None` if that
    /// cannot be predicted.
    pub saving: Option<f64>,
    pub evidence: String,
    pub cure: &'static str,
    /// The cause lies before or after the loop, so no step would be shorter for its cure.
    pub is_outside_steps: bool,
}

impl Finding {
    fn predicted(
        kind: FindingKind,
        line: Option<FrameId>,
        saving: f64,
        evidence: String,
        cure: &'static str,
        example: Example,
    ) -> Self {
        Self {
            kind,
            line,
            kernel: None,
            example: Some(example),
            saving: Some(saving),
            evidence,
            cure,
            is_outside_steps: false,
        }
    }

    /// The finding in one line, such as `Pageable copies at train.py:12 (curing it saves 9.10 ms a step, 14%)`.
    pub fn heading(&self, stacks: &Stacks, statistics: &Statistics) -> String {
        let (_, title) = self.kind.id_and_title();
        let place = self.line.map(|line| format!(" at {}", stacks.frame(line).short_place()));
        let step_time = statistics.lead_loop().map(MainLoop::untraced_time);
        let gain = match (self.saving, step_time) {
            (Some(saving), Some(step)) => format!(
                "curing it saves {} a step, {:.0}%",
                duration(saving),
                100.0 * saving / step
            ),
            (Some(saving), None) => format!("curing it saves {}", duration(saving)),
            (None, _) if self.is_outside_steps => "outside the steps".into(),
            (None, _) => "what curing it saves is not known".into(),
        };
        format!("{title}{} ({gain})", place.unwrap_or_default())
    }
}

/// What is known of the run, apart from a process's own operations.
pub(crate) struct Context<'a> {
    pub stacks: &'a Stacks,
    pub work: &'a WorkStatistics,
    pub pinned_bytes_per_second: f64,
    /// Whether the run can have findings inside kernels, for which more must be predicted.
    pub sees_inside_kernels: bool,
}

/// The bandwidth that a copy from pinned memory reaches. The trace does not say which link a GPU has, so its generation
/// decides: PCIe 5 from NVIDIA's Hopper on, and PCIe 4 otherwise.
pub(crate) fn pinned_bytes_per_second(catalog: &Catalog) -> f64 {
    let has_pcie_5 = |agent: &Agent| matches!(agent, Agent::Gpu(gpu) if gpu.capability[0] >= 9);
    if catalog.agents.iter().any(has_pcie_5) { 50e9 } else { 25e9 }
}

/// The run's findings. Those with a prediction come first, the largest saving at the top.
pub(crate) fn ranked(catalog: &Catalog, statistics: &Statistics) -> Vec<Finding> {
    let mut findings =
        statistics.steps.as_ref().map(|steps| steps.findings.clone()).unwrap_or_default();
    findings.extend(kernels::findings(statistics, &crate::throughputs(catalog, statistics)));
    findings.extend(communication::finding(statistics));
    findings.extend(inside_kernels::findings(catalog, statistics));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.saving.map(|saving| saving as u64)));
    // Two findings of one kind would read alike, unless they name different lines or different kernels.
    let mut seen = Vec::new();
    findings.retain(|finding| {
        let kernel = finding.kernel.clone().filter(|_| finding.line.is_none());
        let key = (finding.kind, finding.line, kernel);
        let is_new = !seen.contains(&key);
        seen.push(key);
        is_new
    });
    findings.truncate(MOST_FINDINGS);
    findings
}

fn kernel_name(name: &str) -> String {
    const WIDTH: usize = 60;
    filter::shortened_apart(&[name], WIDTH).concat()
}
