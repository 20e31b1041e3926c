//! Whether captures are all the parts of one job, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use capture::{Capture, Manifest};
use model::{Position, Rank};

use crate::diagnostics::Diagnostic;

/// Ranks that ran further apart than this are from different jobs. It is longer than the ranks of one job take to
/// start, and than their hosts' clocks differ.
const LONGEST_WAIT_NS: u64 = 60_000_000_000;
/// Bounds the work that a damaged manifest can cause.
const MOST_RANKS: u64 = 1 << 24;

/// Ranks that ran together. A team has at least one rank.
type Team<'a> = Vec<(Rank, &'a Manifest)>;

pub fn gaps(captures: &[Capture]) -> Vec<Diagnostic> {
    if are_of_several_jobs(captures) {
        vec![Diagnostic::MixedJobs]
    } else {
        missing_parts(captures)
    }
}

pub fn are_of_several_jobs(captures: &[Capture]) -> bool {
    // Each task of an array is a job of its own.
    let mut jobs = BTreeMap::new();
    let mut positions = captures.iter().map(|capture| capture.manifest.position);
    positions.any(|at| *jobs.entry(at.task).or_insert(at.job) != at.job)
        || teams(captures).values().any(is_mixed)
}

pub fn missing_parts(captures: &[Capture]) -> Vec<Diagnostic> {
    let mut gaps = missing_ranks(captures);
    gaps.extend(missing_hosts(captures));
    gaps
}

/// Finds the hosts that have no capture, in a job that ran a launcher such as `torchrun` on each host, with no launcher
/// above them.
fn missing_hosts(captures: &[Capture]) -> Option<Diagnostic> {
    let unranked = captures.iter().map(|it| &it.manifest).filter(|it| it.position.rank.is_none());
    let needed = Vec::from_iter(unranked.filter_map(job::fewest_hosts_of));
    let missing = needed.iter().max()?.saturating_sub(needed.len());
    (missing > 0).then_some(Diagnostic::MissingHosts(missing as u64))
}

fn missing_ranks(captures: &[Capture]) -> Vec<Diagnostic> {
    let gap = |(position, team): (Position, Team)| {
        let (_, manifest) = team[0];
        let present = numbers(&team);
        // With no size, only the ranks below the highest are known to have run.
        let of = sizes(&team).last().or(present.last()).copied()?;
        let is_chosen = |number: u64| {
            job::starts_ranks(&manifest.command)
                || manifest.runs.iter().all(|run| run.request.takes_rank(number))
        };
        let mut missing = (0..of.min(MOST_RANKS))
            .filter(|number| !present.contains(number) && is_chosen(*number));
        let lowest = missing.next()?;
        Some(Diagnostic::MissingRanks { count: 1 + missing.count() as u64, team: position, lowest })
    };
    teams(captures).into_iter().filter_map(gap).collect()
}

fn teams(captures: &[Capture]) -> BTreeMap<Position, Team<'_>> {
    let mut teams = BTreeMap::<_, Team>::new();
    for manifest in captures.iter().map(|capture| &capture.manifest) {
        if let Some(rank) = manifest.position.rank {
            teams.entry(manifest.position.team()).or_default().push((rank, manifest));
        }
    }
    teams
}

fn numbers(team: &Team) -> BTreeSet<u64> {
    team.iter().map(|(rank, _)| rank.number).collect()
}

fn sizes(team: &Team) -> BTreeSet<u64> {
    team.iter().filter_map(|(rank, _)| rank.size()).collect()
}

fn is_mixed(team: &Team) -> bool {
    let mut chosen = team.iter().filter_map(|(_, it)| Some(&it.runs.first()?.request.ranks));
    let first_chosen = chosen.next();
    numbers(team).len() < team.len()
        || sizes(team).len() > 1
        || chosen.any(|other| Some(other) != first_chosen)
        || ran_apart(team)
}

/// Without a Slurm step id, a gap in time is the only sign that a rank's capture is left over from an earlier job.
fn ran_apart(team: &Team) -> bool {
    let mut spans = Vec::from_iter(team.iter().filter_map(|(_, manifest)| {
        let (first, last) = manifest.runs.first().zip(manifest.runs.last())?;
        let on_wall = |time: u64| time.saturating_add(manifest.host.booted_at());
        (manifest.position.step.is_none())
            .then(|| (on_wall(first.start), on_wall(last.end.max(last.start))))
    }));
    spans.sort_unstable();
    let mut latest_end = spans.first().map_or(0, |&(start, _)| start);
    spans.into_iter().any(|(start, end)| {
        let waited = start.saturating_sub(latest_end);
        latest_end = latest_end.max(end);
        waited > LONGEST_WAIT_NS
    })
}
