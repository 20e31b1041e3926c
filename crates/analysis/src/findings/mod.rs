//! What holds a program back, where the trace shows it. docs/analysis.md gives each rule.

mod gaps;
mod kernels;

use model::Span;
use timeline::{Catalog, Event};

use crate::Statistics;
use crate::work::AddedWork;

const MOST_FINDINGS: usize = 5;
/// A finding is shown only if its stake is at least this share of the GPU's time, and this many nanoseconds.
const LEAST_SHARE: f64 = 0.1;
const LEAST_STAKE: f64 = 1e6;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub title: &'static str,
    /// The most that the cure could save, in nanoseconds.
    pub stake: f64,
    pub evidence: String,
    pub cure: &'static str,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { title, stake, evidence, cure } = self;
        write!(out, "{title} ({} at stake): {evidence}. {cure}.", crate::words::duration(*stake))
    }
}

/// What is gathered from the events, for the findings to be made from.
#[derive(Default)]
pub(crate) struct Evidence {
    gaps: gaps::IdleGaps,
    time_alone: kernels::TimeAlone,
}

impl Evidence {
    #[inline]
    pub fn add_host_event(&mut self, catalog: &Catalog, event: &Event) {
        self.gaps.add_call(catalog, event);
    }

    /// `gap` is the GPU's idle time before the work.
    #[inline]
    pub fn add_work(&mut self, event: &Event, work: &AddedWork, gap: Span) {
        self.gaps.add_work(event, gap);
        self.time_alone.add(event, work);
    }

    pub fn diagnose(self, catalog: &Catalog, statistics: &Statistics) -> Vec<Finding> {
        let throughputs = crate::throughputs(catalog, statistics);
        let gpu_time = match &statistics.activity {
            Some(activity) => {
                activity.gpus.values().map(|gpu| gpu.busy as f64).sum::<f64>()
                    + self.gaps.short_idle
            }
            None => (statistics.ranges.outside().inclusive.gpu_time as f64)
                .max(throughputs.iter().map(|throughput| throughput.time).sum()),
        };
        let work = &statistics.work;
        let of_kernels = [self.time_alone.small_grid(work), kernels::local_memory(work)];
        let all =
            self.gaps.findings().into_iter().chain(of_kernels).chain(kernels::bounds(&throughputs));
        let mut findings: Vec<_> = all
            .flatten()
            .filter(|found| found.stake >= LEAST_STAKE.max(LEAST_SHARE * gpu_time))
            .collect();
        findings.sort_by(|a, b| b.stake.total_cmp(&a.stake));
        findings.truncate(MOST_FINDINGS);
        findings
    }
}
