//! The wording of diagnostics.

use std::fmt;

use analysis::words::{self, count};
use capture::{Outcome, UnknownValue};
use model::LossCause;

use super::{Culprit, Diagnostic, Divergence, Severity, Shortfall};

const MOST_PIDS: usize = 8;
const ONE_RUN_CURE: &str = "`--replay-mode kernel` collects everything in one run";

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message())
    }
}

impl Diagnostic {
    fn message(&self) -> String {
        match self {
            Self::MixedJobs => {
                "the ranks or steps are from different jobs. Remove the older ones' folders".into()
            }
            Self::MissingRanks { count: ranks, team, lowest } => {
                let label = team.label();
                let of_team = if label.is_empty() { label } else { format!(" of {label}") };
                let ranks = count(*ranks, "rank");
                format!(
                    "there is no capture for {ranks}{of_team}, of which the first is rank {lowest}"
                )
            }
            Self::MissingHosts(hosts) => {
                format!("there is no capture for {} of the job", count(*hosts, "host"))
            }
            Self::RunMissing { captures, first } => format!(
                "this run is missing from {}, of which the first is {}",
                count(*captures, "capture"),
                words::path(first)
            ),
            Self::ProgramFailed(outcome) => {
                format!("the program failed, with status {}", outcome.status())
            }
            Self::Interrupted => "the program was interrupted".into(),
            Self::Signalled(signal) => format!("the program was ended by {}", signal_name(*signal)),
            Self::PartsFailed { count: parts, outcome, capture } => {
                let how = match *outcome {
                    Outcome::Exited(status) => format!("status {status}"),
                    Outcome::Signalled(signal) => signal_name(signal),
                };
                let parts = count(*parts, "capture");
                format!(
                    "the program failed in {parts}, such as with {how} in {}",
                    words::path(capture)
                )
            }
            Self::StillRunning => {
                "this run is still going, so this is what it has recorded so far".into()
            }
            Self::LauncherKilled => {
                "gputrace was killed during this run, so the capture may stop short".into()
            }
            Self::TimedOut => "the program was ended by --timeout".into(),
            Self::CutShort(pids) => format!(
                "the latest GPU records may be missing from {} that did not finish recording (pid {})",
                count(pids.len(), "process"),
                Vec::from_iter(pids.iter().take(MOST_PIDS).map(u32::to_string)).join(", ")
            ),
            Self::Fault { pid, cause, culprit } => {
                let fault = format!("the GPU faulted{} with {cause}", in_process(*pid));
                match culprit {
                    Culprit::Unknown => fault,
                    Culprit::Known(work) => format!("{fault}, in {work}"),
                    Culprit::AmongWorkInFlight => {
                        format!("{fault}, in some of the work that was still in flight")
                    }
                }
            }
            Self::InFlight { pid, work } => format!("still in flight{}: {work}", in_process(*pid)),
            Self::Problem(message) | Self::Warning(message) => message.clone(),
            Self::Lost { cause, count } => loss(*cause, *count),
            Self::Counted(shortfall, number) => shortfall.message(*number),
            Self::Unwritten(processes) => format!(
                "{} could not write to the capture, so records are missing. The first was pid {}{}",
                count(processes.count, "process"),
                processes.first_pid,
                processes.first_cause.as_ref().map_or(String::new(), |cause| format!(": {cause}"))
            ),
            Self::Untraced(process) => {
                format!("{} used a GPU and was not traced: {}", process.name, process.why)
            }
            Self::RanksOnAnotherHost(host) => format!(
                "some ranks ran on {host}, whose clock this capture does not know. \
                 Put the launcher first, as in `srun gputrace -- ./app`"
            ),
            Self::UnknownDomain(UnknownValue { value, .. }) => {
                format!("the run also traced {value}, which only a newer gputrace can show")
            }
            Self::UnknownSetting(UnknownValue { path, value }) => format!(
                "only a newer gputrace knows the value {value} of {path} in the manifest, \
                 so this one may misread the run"
            ),
            Self::ScheduledRunsDiffer => format!(
                "there is no counters_by_dispatch.csv, as -P takes other launches in each run. {ONE_RUN_CURE}"
            ),
            Self::WindowsDiffer => "the window holds other kernels in each run, \
                 so some cells of counters_by_dispatch.csv are empty"
                .into(),
            Self::RunsDiverge(divergence) => divergence.message(),
        }
    }

    /// The short form that follows "cannot be judged:".
    pub(crate) fn as_refusal(&self) -> String {
        match self {
            Self::Lost { cause, .. } => cause.label().into(),
            Self::Counted(..) if self.severity() == Severity::Loss => {
                "records are missing, or have no times".into()
            }
            _ => self.message(),
        }
    }
}

impl Shortfall {
    fn message(self, number: u64) -> String {
        let (noun, rest) = match self {
            Self::MoreStreamsInFlight => {
                return format!("work was still in flight on {} besides", count(number, "stream"));
            }
            Self::UnrecordedLaunches => {
                ("launch", "succeeded and got no record from the vendor's library")
            }
            Self::ProcessesStoppedByFailedWrite => {
                ("process", "stopped recording when a write failed, so later records are missing")
            }
            Self::ProcessesStoppedByMaxSize => {
                ("process", "stopped recording at --max-size, so later records are missing")
            }
            Self::UnreadableChunks => {
                ("chunk", "of the capture could not be read, so records are missing")
            }
            Self::AlteredFiles => (
                "file",
                "of the capture went missing or changed after the run, so records may be missing. \
                 Copy the whole capture again",
            ),
            Self::UntimedRecords => {
                ("record", "came without times: the times are empty, and left out of statistics")
            }
            Self::StrayCounterValues => {
                ("counter sample", "had to be left out, as the capture lacks the kernel")
            }
            Self::DanglingRecords => {
                ("record", "had to be left out, as the capture lacks the name or device")
            }
            Self::UnknownRecords => {
                ("record", "of a kind from a newer gputrace had to be left out")
            }
            Self::UnfinishedRanges => (
                "marker range",
                "never ended: shown up to the process's last record, and left out of statistics",
            ),
            Self::StrayRangeEnds => ("range end", "had no open range, and could not be shown"),
            Self::PartialPayloads => (
                "marker",
                "had a structured payload that is not shown whole: \
                 gputrace decodes numbers, enums and text of a fixed size",
            ),
            Self::UnreadCounterSamples => (
                "NVTX counter submission",
                "had to be left out: gputrace needs a registered counter of numbers, \
                 and in a batch a time from nvtxTimestampGet for each sample",
            ),
            Self::UnknownStacks => {
                ("GPU operation", "had a stack that could not be read, which is shown as (unknown)")
            }
            Self::DeletedSegments => {
                ("old segment", "had been deleted on purpose, so this is the later part of the run")
            }
        };
        format!("{} {rest}", count(number, noun))
    }
}

impl Divergence {
    fn message(&self) -> String {
        let Self { rows, having_run, lacking_run, dispatch, occurrence, kernel, grid: [x, y, z] } =
            self;
        format!(
            "the runs launched different kernels, so some cells are empty in {} of counters_by_dispatch.csv. \
             They diverge at dispatch {dispatch} of {having_run}, which {lacking_run} lacks: \
             launch {occurrence} of {kernel} with {x}x{y}x{z} threads. {ONE_RUN_CURE}",
            count(*rows, "row")
        )
    }
}

fn in_process(pid: Option<u32>) -> String {
    pid.map_or_else(String::new, |pid| format!(" in process {pid}"))
}

fn signal_name(signal: i32) -> String {
    nix::sys::signal::Signal::try_from(signal)
        .map_or(format!("signal {signal}"), |it| it.to_string())
}

fn loss(cause: LossCause, number: u64) -> String {
    let records = count(number, "record");
    let launches = count(number, "launch");
    match cause {
        LossCause::DroppedByVendor => {
            format!("the vendor's library dropped {records} for lack of buffer space")
        }
        LossCause::Discarded => format!("a full buffer discarded {records}"),
        LossCause::CountersMismatched => format!(
            "no counters for {launches}: the profiler's results could not be matched to the launches"
        ),
        LossCause::GraphNotCounted => format!(
            "no counters for the kernels of {}, which ran unharmed",
            count(number, "graph launch")
        ),
        LossCause::LaunchedDuringCapture => format!(
            "no counters for {launches} made while a stream was being captured, which counting would break"
        ),
        LossCause::CommunicationSkipped => format!(
            "no counters for {launches} with a communication kernel, which would deadlock if run alone, or beside one. If a kernel only has the name of one, --kernel-names has it counted"
        ),
        LossCause::SamplesDropped => format!(
            "up to {} did not fit a buffer, so the lines' shares are of the rest. A longer --pc-sampling-interval makes fewer",
            count(number, "PC sample")
        ),
        LossCause::NotSampled => {
            format!("there are no PC samples from {}", count(number, "GPU context"))
        }
        LossCause::Unreadable => {
            format!("{records} from the vendor's library could not be understood")
        }
        LossCause::Unknown => {
            format!("lost {records}, for a reason that only a newer gputrace knows")
        }
    }
}
