//! One capture, or several that are read as one on a shared clock.

use std::borrow::Cow;
use std::collections::BTreeMap;

use record::capture::{Capture, Host, Manifest, Outcome, Run};
use record::{Collection, Request};

use crate::{Error, Result};

pub struct Source<'a> {
    pub captures: &'a [Capture],
    /// The first of those with the most runs. A rank that fails does not start its later ones.
    pub model: &'a Capture,
    /// For several, that of the model, with each run stretched over them all.
    pub manifest: Cow<'a, Manifest>,
    /// One for each clock, which is a machine between two boots.
    pub hosts: Vec<&'a Host>,
    /// By capture: which of the hosts, and what is added to its times.
    pub(crate) clocks: Vec<(u32, u64)>,
}

impl<'a> Source<'a> {
    pub fn single(capture: &'a Capture) -> Self {
        let (captures, manifest) =
            (std::slice::from_ref(capture), Cow::Borrowed(&capture.manifest));
        Self {
            captures,
            model: capture,
            manifest,
            hosts: vec![&capture.manifest.host],
            clocks: vec![(0, 0)],
        }
    }

    /// There must be at least one.
    pub fn merged(captures: &'a [Capture]) -> Result<Self> {
        let mut source = Self::single(&captures[0]);
        if captures.len() == 1 {
            return Ok(source);
        }
        let mut host_of = |capture: &'a Capture| {
            let host = &capture.manifest.host;
            source.hosts.iter().position(|known| shares_clock(known, host)).unwrap_or_else(|| {
                source.hosts.push(host);
                source.hosts.len() - 1
            })
        };
        let hosts: Vec<_> = captures.iter().map(&mut host_of).collect();
        // On the clock that started first, no time is negative.
        let reference =
            source.hosts.iter().copied().min_by_key(|host| booted_at(host)).expect("there is one");
        let shift = |host: usize| booted_at(source.hosts[host]) - booted_at(reference);
        source.clocks = hosts.into_iter().map(|host| (host as u32, shift(host))).collect();
        source.captures = captures;

        let with_most_runs =
            captures.iter().rev().max_by_key(|capture| capture.manifest.runs.len());
        source.model = with_most_runs.expect("there is one");
        let model = &source.model.manifest;
        let is_unalike = |other: &&Capture| {
            let mut pairs = other.manifest.runs.iter().zip(&model.runs);
            pairs.any(|(own, models)| own.request.counters != models.request.counters)
        };
        if let Some(other) = captures.iter().find(is_unalike) {
            return Err(Error::Unalike([source.model, other].map(|it| it.path().to_owned())));
        }
        let runs = (0..model.runs.len()).map(|index| source.merged_run(index)).collect();
        source.manifest = Cow::Owned(Manifest {
            host: reference.clone(),
            runs,
            outputs: Vec::new(),
            ..model.clone()
        });
        Ok(source)
    }

    pub fn is_merged(&self) -> bool {
        self.captures.len() > 1
    }

    pub fn is_being_written(&self) -> bool {
        self.captures.iter().any(Capture::is_being_written)
    }

    /// Run `index` of each capture that has it, with the capture's own index.
    pub fn runs(&self, index: usize) -> impl Iterator<Item = (usize, &'a Run)> + use<'a> {
        let captures = self.captures.iter().enumerate();
        captures.filter_map(move |(number, it)| Some((number, it.manifest.runs.get(index)?)))
    }

    /// What the run was asked in each capture, on the shared clock. There is at least one.
    pub(crate) fn requests(&self, index: usize) -> BTreeMap<usize, Request> {
        let shifted = |(capture, run): (usize, &Run)| {
            let mut request = run.request.clone();
            if let Collection::Scheduled(schedule) = &mut request.collection {
                schedule.origin = schedule.origin.saturating_add(self.clocks[capture].1);
            }
            (capture, request)
        };
        self.runs(index).map(shifted).collect()
    }

    fn merged_run(&self, index: usize) -> Run {
        let runs = self.runs(index).map(|(capture, run)| {
            let shift = self.clocks[capture].1;
            Run {
                start: run.start.saturating_add(shift),
                end: run.end.saturating_add(shift),
                ..run.clone()
            }
        });
        let merged = runs.reduce(|mut whole, run| {
            (whole.start, whole.end) = (whole.start.min(run.start), whole.end.max(run.end));
            if whole.outcome == Some(Outcome::Exited(0)) || run.outcome.is_none() {
                whole.outcome = run.outcome;
            }
            whole.timed_out |= run.timed_out;
            whole.interrupted |= run.interrupted;
            let is_new = |stray: &_| !whole.unfollowed.contains(stray);
            whole.unfollowed.extend(run.unfollowed.into_iter().filter(is_new).collect::<Vec<_>>());
            whole.request.domains.extend(run.request.domains);
            if whole.request.filter == Default::default() {
                whole.request.filter = run.request.filter;
            }
            whole
        });
        merged.expect("there is a capture")
    }
}

/// In Unix nanoseconds.
pub fn booted_at(host: &Host) -> u64 {
    host.unix_time_ns.saturating_sub(host.boot_time_ns)
}

fn shares_clock(one: &Host, other: &Host) -> bool {
    /// The wall clock is corrected now and then. Copies of one virtual machine's snapshot differ by more.
    const SLACK_NS: u64 = 1_000_000_000;
    let is_same_boot =
        one.boot_id == other.boot_id && (!one.boot_id.is_empty() || one.name == other.name);
    is_same_boot && booted_at(one).abs_diff(booted_at(other)) < SLACK_NS
}
