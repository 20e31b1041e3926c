//! Finding a run's diagnostics in its manifest and its tally.

use capture::{Outcome, Run, UnknownValue};
use timeline::{Catalog, ProcessInfo, RecordedRun, Source, Tally};

use super::{Diagnostic, Diagnostics, Shortfall, in_flight};

impl Diagnostics {
    pub(crate) fn of_run(
        run: &RecordedRun,
        job_gaps: &[Diagnostic],
        tally: &Tally,
        catalog: &Catalog,
    ) -> Self {
        let mut all = Vec::new();
        all.extend(tally.problems.iter().cloned().map(Diagnostic::Problem));
        all.extend(tally.warnings.iter().cloned().map(Diagnostic::Warning));
        all.extend(tally.losses.iter().map(|(&cause, &count)| Diagnostic::Lost { cause, count }));
        all.extend(program_failures(run));
        all.extend_from_slice(job_gaps);
        all.extend(early_ending(run, tally, catalog));
        all.extend(unseen_processes(run, catalog));
        all.extend(in_flight::diagnostics(tally, catalog));
        all.extend(unknown_values(run).cloned().map(|unknown| {
            match unknown.path.contains(".domains[") {
                true => Diagnostic::UnknownDomain(unknown),
                false => Diagnostic::UnknownSetting(unknown),
            }
        }));
        all.extend(shortfalls(tally));
        Self(all)
    }
}

/// The values that only a later release knows, in this run's part of the manifest or in the part for the whole capture.
fn unknown_values<'a>(run: &RecordedRun<'a>) -> impl Iterator<Item = &'a UnknownValue> {
    let own_prefix = format!("runs[{}]", run.index);
    let all = run.source.captures.iter().flat_map(|capture| &capture.unknown_values);
    all.filter(move |it| it.path.starts_with(&own_prefix) || !it.path.starts_with("runs["))
}

/// How the program failed. It is not to blame if `--timeout` ended it.
fn failure_of(run: &Run) -> Option<Outcome> {
    run.outcome.filter(|&outcome| outcome != Outcome::Exited(0) && !run.timed_out)
}

fn program_failures(run: &RecordedRun) -> Vec<Diagnostic> {
    let failure = failure_of(run.about());
    let mut found = Vec::from_iter(failure.map(Diagnostic::ProgramFailed));
    found.extend(run.about().interrupted.then_some(Diagnostic::Interrupted));
    if run.source.is_merged() {
        found.extend(failed_parts(run.source, run.index));
    } else if let Some(Outcome::Signalled(signal)) = failure {
        found.push(Diagnostic::Signalled(signal));
    }
    found
}

fn failed_parts(source: &Source, index: usize) -> Option<Diagnostic> {
    let failures =
        source.runs(index).filter_map(|(capture, run)| Some((capture, failure_of(run)?)));
    let failures = Vec::from_iter(failures);
    // A part that exited is a better example than one that got a signal, since a launcher ends the other parts with a
    // signal.
    let &(capture, outcome) =
        failures.iter().min_by_key(|(_, outcome)| matches!(outcome, Outcome::Signalled(_)))?;
    let capture = source.captures[capture].path().to_owned();
    Some(Diagnostic::PartsFailed { count: failures.len() as u64, outcome, capture })
}

fn early_ending(run: &RecordedRun, tally: &Tally, catalog: &Catalog) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let has_outcome = run.about().outcome.is_some()
        || unknown_values(run).any(|unknown| unknown.path.ends_with(".outcome"));
    let is_running = !has_outcome && run.source.is_being_written();
    if is_running {
        found.push(Diagnostic::StillRunning);
    } else if !has_outcome {
        found.push(Diagnostic::LauncherKilled);
    } else if run.about().timed_out {
        found.push(Diagnostic::TimedOut);
    }
    let mut lacking = run.source.captures.iter().filter(|it| it.manifest.runs.len() <= run.index);
    if let Some(first) = lacking.next() {
        let captures = 1 + lacking.count() as u64;
        found.push(Diagnostic::RunMissing { captures, first: first.path().to_owned() });
    }
    if !tally.cut_short.is_empty() && !is_running {
        let pid = |&process: &u32| catalog.processes[process as usize].process.pid;
        found.push(Diagnostic::CutShort(tally.cut_short.iter().map(pid).collect()));
    }
    found
}

fn unseen_processes(run: &RecordedRun, catalog: &Catalog) -> Vec<Diagnostic> {
    let untraced = run.about().unfollowed.iter().filter(|process| process.used_gpu);
    let mut found = Vec::from_iter(untraced.cloned().map(Diagnostic::Untraced));
    found.extend(run.about().unwritten.clone().map(Diagnostic::Unwritten));
    let is_remote_rank = |info: &&ProcessInfo| {
        let host = &run.source.captures[info.capture].manifest.host;
        info.position.rank.is_some() && !host.ran(&info.process)
    };
    if let Some(remote) = catalog.processes.iter().find(is_remote_rank) {
        found.push(Diagnostic::RanksOnAnotherHost(remote.process.host.clone()));
    }
    found
}

fn shortfalls(tally: &Tally) -> impl Iterator<Item = Diagnostic> {
    // Naming every field makes a new kind of damage a compile error here.
    let capture::Damage {
        chunks,
        altered_files,
        unknown_records,
        stopped_processes,
        limited_processes,
    } = tally.damage;
    let counts = [
        (Shortfall::UnrecordedLaunches, tally.unrecorded_launches),
        (Shortfall::ProcessesStoppedByFailedWrite, stopped_processes),
        (Shortfall::ProcessesStoppedByMaxSize, limited_processes),
        (Shortfall::AlteredFiles, altered_files),
        (Shortfall::UnreadableChunks, chunks),
        (Shortfall::UntimedRecords, tally.untimed),
        (Shortfall::UnfinishedRanges, tally.unfinished_ranges),
        (Shortfall::StrayRangeEnds, tally.stray_range_ends),
        (Shortfall::StrayCounterValues, tally.stray_counter_values),
        (Shortfall::DanglingRecords, tally.dangling),
        (Shortfall::UnknownRecords, unknown_records),
        (Shortfall::PartialPayloads, tally.partial_payloads),
        (Shortfall::UnreadCounterSamples, tally.unread_counter_samples),
        (Shortfall::UnknownStacks, tally.unknown_stacks),
        (Shortfall::DeletedSegments, tally.deleted_segments),
    ];
    let found = counts.into_iter().filter(|&(_, count)| count > 0);
    found.map(|(shortfall, count)| Diagnostic::Counted(shortfall, count))
}
