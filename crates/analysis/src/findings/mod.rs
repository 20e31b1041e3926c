//! What holds a program back, where the trace shows it. docs/analysis.md gives each rule.

mod gaps;
mod kernels;

use record::Span;
use timeline::{Catalog, Event};

use crate::Statistics;
use crate::work::Added;

const MOST_FINDINGS: usize = 5;
/// A finding needs both: this share of the GPU's time, and this many nanoseconds.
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

#[derive(Default)]
pub(crate) struct Symptoms {
    gaps: gaps::Gaps,
    kernels: kernels::Solitude,
}

impl Symptoms {
    /// `gap` is the GPU's idle time before the event.
    #[inline]
    pub fn add(
        &mut self,
        catalog: &Catalog,
        event: &Event,
        work: Option<Added>,
        gap: Option<Span>,
    ) {
        match work.zip(gap) {
            Some((work, gap)) => {
                self.gaps.add_work(event, gap);
                self.kernels.add(event, work);
            }
            None => self.gaps.add_call(catalog, event),
        }
    }

    pub fn diagnose(self, catalog: &Catalog, statistics: &Statistics) -> Vec<Finding> {
        let loads = crate::loads(catalog, statistics);
        let whole = match &statistics.activity {
            Some(activity) => {
                activity.gpus.values().map(|gpu| gpu.busy as f64).sum::<f64>()
                    + self.gaps.short_idle
            }
            None => (statistics.ranges.outside().inclusive.gpu_time as f64)
                .max(loads.iter().map(|load| load.time).sum()),
        };
        let work = &statistics.work;
        let of_kernels = [self.kernels.small_grid(work), kernels::local_memory(work)];
        let all = self.gaps.findings().into_iter().chain(of_kernels).chain(kernels::bounds(&loads));
        let mut findings: Vec<_> = all
            .flatten()
            .filter(|found| found.stake >= LEAST_STAKE.max(LEAST_SHARE * whole))
            .collect();
        findings.sort_by(|a, b| b.stake.total_cmp(&a.stake));
        findings.truncate(MOST_FINDINGS);
        findings
    }
}
