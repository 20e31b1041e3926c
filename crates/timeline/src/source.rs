//! One capture, or several that are read as one on a shared clock.

use std::borrow::Cow;

use record::capture::{Capture, Host, Manifest, Outcome, Run};
use record::{Collection, Request};

use crate::{Error, Result};

pub struct Source<'a> {
    pub captures: &'a [Capture],
    /// For several, that of the first, with each run stretched over them all.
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
        Self { captures, manifest, hosts: vec![&capture.manifest.host], clocks: vec![(0, 0)] }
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

        let first = &captures[0].manifest;
        let counters =
            |manifest: &'a Manifest| manifest.runs.iter().map(|run| &run.request.counters);
        if let Some(other) =
            captures.iter().find(|other| counters(&other.manifest).ne(counters(first)))
        {
            return Err(Error::Unalike(
                [&captures[0], other].map(|capture| capture.path().to_owned()),
            ));
        }
        let runs = (0..first.runs.len()).map(|index| source.merged_run(index)).collect();
        source.manifest = Cow::Owned(Manifest {
            host: reference.clone(),
            runs,
            outputs: Vec::new(),
            ..first.clone()
        });
        Ok(source)
    }

    pub fn is_merged(&self) -> bool {
        self.captures.len() > 1
    }

    pub fn is_being_written(&self) -> bool {
        self.captures.iter().any(Capture::is_being_written)
    }

    /// What one capture's run was asked, on the shared clock.
    pub(crate) fn request(&self, capture: usize, index: usize) -> Request {
        let mut request = self.captures[capture].manifest.runs[index].request.clone();
        if let Collection::Scheduled(schedule) = &mut request.collection {
            schedule.origin = schedule.origin.saturating_add(self.clocks[capture].1);
        }
        request
    }

    fn merged_run(&self, index: usize) -> Run {
        let runs = self.captures.iter().zip(&self.clocks).map(|(capture, &(_, shift))| {
            let run = capture.manifest.runs[index].clone();
            Run {
                start: run.start.saturating_add(shift),
                end: run.end.saturating_add(shift),
                ..run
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
