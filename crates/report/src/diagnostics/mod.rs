//! What went wrong in a run, as data.
//!
//! The terminal, the files, `--strict` and the gate all decide by a diagnostic's [`Severity`]. None of them reads
//! its wording.

mod in_flight;
mod of_run;
mod text;

use std::path::PathBuf;

use capture::{Outcome, Unfollowed, UnknownValue, UnwrittenProcesses};
pub use in_flight::{Culprit, UnfinishedWork};
use model::{LossCause, Position};

/// What a diagnostic means for a run's results. They are ordered from least to most serious, and the gate gives the
/// most serious one as its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// No time or count in the results is affected.
    Note,
    /// The results are right, but the user may be surprised by them.
    Warning,
    /// Some records or their times are missing. `--strict` and the gate refuse the run.
    Loss,
    /// The capture stops short or has holes. It is refused too, and every output file says so.
    Gap,
    /// The program did not do all of its work. Only the gate refuses the run, and the terminal leaves it to the
    /// exit status.
    ProgramFailure,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Diagnostic {
    // The captures are not all the parts of one job.
    MixedJobs,
    MissingRanks {
        count: u64,
        team: Position,
        lowest: u64,
    },
    MissingHosts(u64),
    RunMissing {
        captures: u64,
        first: PathBuf,
    },

    // How the run ended.
    ProgramFailed(Outcome),
    Interrupted,
    Signalled(i32),
    /// The program failed in some of the captures that are being merged. One of them is given.
    PartsFailed {
        count: u64,
        outcome: Outcome,
        capture: PathBuf,
    },
    StillRunning,
    LauncherKilled,
    TimedOut,
    /// The pids of the processes that did not get to write their last records.
    CutShort(Vec<u32>),
    /// GPU code crashed. Here and below, a pid is given only if the run has several processes.
    Fault {
        pid: Option<u32>,
        cause: String,
        culprit: Culprit,
    },
    InFlight {
        pid: Option<u32>,
        work: UnfinishedWork,
    },

    // What the recording missed.
    /// A back end could not record, and says why in its own words.
    Problem(String),
    /// A back end's warning, in its own words.
    Warning(String),
    Lost {
        cause: LossCause,
        count: u64,
    },
    Counted(Shortfall, u64),
    /// A process used a GPU without the injector.
    Untraced(Unfollowed),
    Unwritten(UnwrittenProcesses),
    RanksOnAnotherHost(String),
    /// A later release wrote a domain that this one does not know. Its records are counted apart, as
    /// [`Shortfall::UnknownRecords`].
    UnknownDomain(UnknownValue),
    /// A later release wrote some other value, without which the run may be misread.
    UnknownSetting(UnknownValue),

    // Passes of counters do not line up.
    ScheduledRunsDiffer,
    WindowsDiffer,
    RunsDiverge(Divergence),
}

/// A kind of flaw of which only the number of cases is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// Streams with work in flight, besides those that are named.
    MoreStreamsInFlight,
    UnrecordedLaunches,
    ProcessesStoppedByFailedWrite,
    ProcessesStoppedByMaxSize,
    UnreadableChunks,
    AlteredFiles,
    UntimedRecords,
    StrayCounterValues,
    DanglingRecords,
    UnknownRecords,
    UnfinishedRanges,
    StrayRangeEnds,
    PartialPayloads,
    UnreadCounterSamples,
    UnknownStacks,
    DeletedSegments,
}

/// The first kernel execution that one pass of counters has and another lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Divergence {
    /// How many executions some pass lacks.
    pub rows: u64,
    /// The folders of the two runs.
    pub having_run: String,
    pub lacking_run: String,
    pub dispatch: u64,
    pub occurrence: u64,
    pub kernel: String,
    pub grid: [u64; 3],
}

impl Diagnostic {
    pub fn severity(&self) -> Severity {
        match self {
            Self::ProgramFailed(_) | Self::Interrupted => Severity::ProgramFailure,
            Self::MixedJobs
            | Self::MissingRanks { .. }
            | Self::MissingHosts(_)
            | Self::RunMissing { .. }
            | Self::StillRunning
            | Self::LauncherKilled
            | Self::TimedOut
            | Self::CutShort(_)
            | Self::Fault { .. }
            | Self::InFlight { .. }
            | Self::Untraced(_)
            | Self::Unwritten(_)
            | Self::RanksOnAnotherHost(_)
            | Self::UnknownSetting(_) => Severity::Gap,
            Self::Problem(_) | Self::Lost { .. } => Severity::Loss,
            Self::Signalled(_)
            | Self::PartsFailed { .. }
            | Self::Warning(_)
            | Self::ScheduledRunsDiffer
            | Self::RunsDiverge(_) => Severity::Warning,
            Self::UnknownDomain(_) | Self::WindowsDiffer => Severity::Note,
            Self::Counted(shortfall, _) => shortfall.severity(),
        }
    }
}

impl Shortfall {
    fn severity(self) -> Severity {
        match self {
            Self::MoreStreamsInFlight
            | Self::UnrecordedLaunches
            | Self::ProcessesStoppedByFailedWrite
            | Self::ProcessesStoppedByMaxSize
            | Self::UnreadableChunks
            | Self::AlteredFiles => Severity::Gap,
            Self::UntimedRecords
            | Self::StrayCounterValues
            | Self::DanglingRecords
            | Self::UnknownRecords => Severity::Loss,
            Self::UnfinishedRanges | Self::StrayRangeEnds => Severity::Warning,
            Self::PartialPayloads
            | Self::UnreadCounterSamples
            | Self::UnknownStacks
            | Self::DeletedSegments => Severity::Note,
        }
    }
}

/// A run's diagnostics, in the order in which they are told.
#[derive(Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }

    /// The diagnostics that every output file carries.
    pub fn gaps(&self) -> impl Iterator<Item = &Diagnostic> {
        self.iter().filter(|diagnostic| diagnostic.severity() == Severity::Gap)
    }

    /// The messages of one severity.
    pub(crate) fn messages(&self, severity: Severity) -> Vec<String> {
        let alike = self.iter().filter(|diagnostic| diagnostic.severity() == severity);
        alike.map(Diagnostic::to_string).collect()
    }

    /// Whether everything that the program did was recorded. `--strict` asks this.
    pub fn has_no_loss(&self) -> bool {
        !self.iter().any(|it| matches!(it.severity(), Severity::Loss | Severity::Gap))
    }

    /// Why the gate must refuse the run, if it must.
    pub fn worst_flaw(&self) -> Option<&Diagnostic> {
        // The gate compares times and counters, and never samples.
        let loses_samples = |diagnostic: &Diagnostic| matches!(diagnostic, Diagnostic::Lost { cause, .. } if cause.affects_only_samples());
        let flaws = self.iter().filter(|diagnostic| {
            diagnostic.severity() >= Severity::Loss && !loses_samples(diagnostic)
        });
        flaws.min_by_key(|diagnostic| std::cmp::Reverse(diagnostic.severity()))
    }

    /// Whether a back end said that it could not record.
    pub fn has_problem(&self) -> bool {
        self.iter().any(|diagnostic| matches!(diagnostic, Diagnostic::Problem(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::Diagnostic::*;
    use super::*;

    #[test]
    fn strict_and_the_gate_decide_by_severity() {
        let untimed = Counted(Shortfall::UntimedRecords, 1);
        let failed = ProgramFailed(Outcome::Exited(3));
        for (diagnostics, has_no_loss, flaw) in [
            (vec![Warning("slow".into()), Counted(Shortfall::DeletedSegments, 2)], true, None),
            (vec![Signalled(9), failed.clone()], true, Some(&failed)),
            (vec![untimed.clone()], false, Some(&untimed)),
            (vec![untimed.clone(), TimedOut, MixedJobs], false, Some(&TimedOut)),
        ] {
            let diagnostics = Diagnostics(diagnostics);
            assert_eq!((diagnostics.has_no_loss(), diagnostics.worst_flaw()), (has_no_loss, flaw));
        }
    }
}
