//! One capture, or several that are read as one on a shared clock.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use capture::{Capture, Host, Manifest, Outcome, Run};
use model::{Collection, Request};

use crate::error::{Error, Result};

pub struct Source<'a> {
    pub captures: &'a [Capture],
    /// The capture whose settings stand for all. It is the first of those with the most runs, since a rank that
    /// fails does not start its later ones.
    pub representative: &'a Capture,
    /// For several captures, this is the representative's manifest with each run stretched over them all.
    pub manifest: Cow<'a, Manifest>,
    /// One host for each clock, which is a machine between two boots.
    pub hosts: Vec<&'a Host>,
    /// The clock of each capture.
    pub(crate) clocks: Vec<Clock>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    /// An index into the source's hosts.
    pub host: u32,
    /// What is added to the capture's times, to put them on the shared clock.
    pub shift: u64,
}

impl<'a> Source<'a> {
    pub fn single(capture: &'a Capture) -> Self {
        Self {
            captures: std::slice::from_ref(capture),
            representative: capture,
            manifest: Cow::Borrowed(&capture.manifest),
            hosts: vec![&capture.manifest.host],
            clocks: vec![Clock::default()],
        }
    }

    /// There must be at least one capture.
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
            source.hosts.iter().copied().min_by_key(|host| host.booted_at()).expect("there is one");
        let shift = |host: usize| source.hosts[host].booted_at() - reference.booted_at();
        source.clocks =
            hosts.into_iter().map(|host| Clock { host: host as u32, shift: shift(host) }).collect();
        source.captures = captures;

        let with_most_runs =
            captures.iter().rev().max_by_key(|capture| capture.manifest.runs.len());
        source.representative = with_most_runs.expect("there is one");
        let manifest = &source.representative.manifest;
        let is_unalike = |other: &&Capture| {
            let mut pairs = other.manifest.runs.iter().zip(&manifest.runs);
            pairs.any(|(own, theirs)| own.request.counters != theirs.request.counters)
        };
        if let Some(other) = captures.iter().find(is_unalike) {
            return Err(Error::Unalike(
                [source.representative, other].map(|it| it.path().to_owned()),
            ));
        }
        let runs = (0..manifest.runs.len()).map(|index| source.merged_run(index)).collect();
        source.manifest = Cow::Owned(Manifest {
            host: reference.clone(),
            runs,
            outputs: Vec::new(),
            ..manifest.clone()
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

    /// What the run was asked in each capture, on the shared clock.
    pub(crate) fn requests(&self, index: usize) -> BTreeMap<usize, Arc<Request>> {
        let shifted = |(capture, run): (usize, &Run)| {
            let mut request = run.request.clone();
            let shift = |time: &mut u64| *time = time.saturating_add(self.clocks[capture].shift);
            match &mut request.collection {
                Collection::Scheduled(schedule) => shift(&mut schedule.origin),
                Collection::Window(span) => {
                    [&mut span.start, &mut span.end].into_iter().for_each(shift)
                }
                _ => {}
            }
            (capture, Arc::new(request))
        };
        self.runs(index).map(shifted).collect()
    }

    fn merged_run(&self, index: usize) -> Run {
        let runs = self.runs(index).map(|(capture, run)| {
            let shift = self.clocks[capture].shift;
            Run {
                start: run.start.saturating_add(shift),
                end: run.end.saturating_add(shift),
                ..run.clone()
            }
        });
        let merged = runs.reduce(|mut whole, run| {
            whole.start = whole.start.min(run.start);
            whole.end = whole.end.max(run.end);
            if whole.outcome == Some(Outcome::Exited(0)) || run.outcome.is_none() {
                whole.outcome = run.outcome;
            }
            match (&mut whole.unwritten, run.unwritten) {
                (Some(earlier), Some(more)) => earlier.count += more.count,
                (earlier @ None, first) => *earlier = first,
                _ => {}
            }
            whole.timed_out |= run.timed_out;
            whole.interrupted |= run.interrupted;
            let is_new = |stray: &_| !whole.unfollowed.contains(stray);
            whole.unfollowed.extend(run.unfollowed.into_iter().filter(is_new).collect::<Vec<_>>());
            whole.request.domains.extend(run.request.domains);
            whole.request.stacks |= run.request.stacks;
            whole.request.pytorch |= run.request.pytorch;
            whole.request.whole_graphs |= run.request.whole_graphs;
            if let (Some(all), Some(own)) = (&mut whole.request.imported, run.request.imported) {
                all.lacks_bytes |= own.lacks_bytes;
                all.lacks_registers |= own.lacks_registers;
                all.lacks_calls |= own.lacks_calls;
                all.lacks_python &= own.lacks_python;
            }
            if whole.request.filter == Default::default() {
                whole.request.filter = run.request.filter;
            }
            whole
        });
        merged.expect("there is a capture")
    }
}

fn shares_clock(one: &Host, other: &Host) -> bool {
    /// The wall clock is corrected now and then. Copies of one virtual machine's snapshot differ by more.
    const SLACK_NS: u64 = 1_000_000_000;
    let is_same_boot =
        one.boot_id == other.boot_id && (!one.boot_id.is_empty() || one.name == other.name);
    is_same_boot && one.booted_at().abs_diff(other.booted_at()) < SLACK_NS
}
