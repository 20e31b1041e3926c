//! What a run lost, and why.

use record::LossCause;
use record::capture::{Outcome, Run};
use timeline::Source;

use super::{Closing, count};
use crate::convert::Recorded;

/// One for each number, noun and rest whose number is not 0.
pub fn sentences<const N: usize>(counted: [(u64, &str, &str); N]) -> impl Iterator<Item = String> {
    counted
        .into_iter()
        .filter(|(number, ..)| *number > 0)
        .map(|(number, noun, rest)| format!("{} {rest}", count(number, noun)))
}

impl Closing<'_> {
    pub(super) fn losses(&self) -> Vec<String> {
        let Recorded { tally, gaps, .. } = self.recorded;
        let mut lines: Vec<_> =
            tally.losses.iter().map(|(cause, number)| loss(*cause, *number)).collect();
        if self.source.is_merged() {
            lines.extend(failed_parts(self.source, self.index));
        } else if let Some(Outcome::Signalled(signal)) =
            self.run().outcome.filter(|_| !self.run().timed_out)
        {
            lines.push(format!("the program was ended by {}", signal_name(signal)));
        }
        lines.extend_from_slice(gaps);
        let counted = [
            (
                tally.untimed,
                "record",
                "came without times: the times are empty, and left out of statistics",
            ),
            (
                tally.unfinished_ranges,
                "marker range",
                "never ended: shown up to the process's last record, and left out of statistics",
            ),
            (tally.stray_range_ends, "range end", "had no open range, and could not be shown"),
            (
                tally.stray_samples,
                "counter sample",
                "had to be left out, as the capture lacks the kernel",
            ),
            (
                tally.dangling,
                "record",
                "had to be left out, as the capture lacks the name or device",
            ),
            (
                tally.damage.unknown_records,
                "record",
                "of a kind from a newer gputrace had to be left out",
            ),
        ];
        lines.extend(sentences(counted));
        lines
    }

    /// These are notes and not losses, since no time or count of the run depends on them.
    pub(super) fn unread_marker_data(&self) -> impl Iterator<Item = String> {
        let tally = &self.recorded.tally;
        sentences([
            (
                tally.partial_payloads,
                "marker",
                "had a structured payload that is not shown whole: gputrace decodes numbers, enums and text of a fixed size",
            ),
            (
                tally.unread_counter_samples,
                "NVTX counter submission",
                "had to be left out: gputrace needs a registered counter of numbers, and in a batch a time from nvtxTimestampGet for each sample",
            ),
        ])
    }
}

/// Those that exited come first, since a launcher ends the rest with a signal.
fn failed_parts(source: &Source, index: usize) -> Option<String> {
    let failure = |(capture, run): (usize, &Run)| {
        let path = super::path(source.captures[capture].path());
        match run.outcome.filter(|_| !run.timed_out)? {
            Outcome::Exited(0) => None,
            Outcome::Exited(status) => Some((false, format!("status {status} in {path}"))),
            Outcome::Signalled(signal) => {
                Some((true, format!("{} in {path}", signal_name(signal))))
            }
        }
    };
    let failures = Vec::from_iter(source.runs(index).filter_map(failure));
    let (_, first) = failures.iter().min_by_key(|(was_signalled, _)| *was_signalled)?;
    Some(format!(
        "the program failed in {}, such as with {first}",
        count(failures.len(), "capture")
    ))
}

fn signal_name(signal: i32) -> String {
    nix::sys::signal::Signal::try_from(signal)
        .map_or(format!("signal {signal}"), |it| it.to_string())
}

fn loss(cause: LossCause, number: u64) -> String {
    let (records, launches) = (count(number, "record"), count(number, "launch"));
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
        LossCause::Unreadable => {
            format!("{records} from the vendor's library could not be understood")
        }
        LossCause::Unknown => {
            format!("lost {records}, for a reason that only a newer gputrace knows")
        }
    }
}
