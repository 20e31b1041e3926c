//! Everything that is worked out from one pass over a run's events.

use std::collections::BTreeMap;

use model::{GroupBy, KernelFilter, Kind, NameStyle, Request};
use timeline::{Catalog, Category, Event, Paths};

use crate::evaluator::CounterValue;
use crate::findings::Evidence;
use crate::lists::grow_to;
use crate::memory::MemoryInUse;
use crate::names::DurationsByName;
use crate::{
    Activity, CounterStatistics, Durations, Finding, Occupancy, RangeStatistics, RankStatistics,
    SourceStatistics, WorkKind, WorkStatistics,
};

pub struct Statistics {
    /// By kind, and then by API family.
    categories: Vec<Vec<CategoryTotals>>,
    pub work: WorkStatistics,
    pub counters: CounterStatistics,
    pub ranges: RangeStatistics,
    pub ranks: RankStatistics,
    /// This is `None` if the run has no stacks.
    pub sources: Option<SourceStatistics>,
    /// This is `None` where an idle gap may hide work that was left out, or may be the profiler's own doing.
    pub activity: Option<Activity>,
    /// The finding with the most at stake comes first.
    pub findings: Vec<Finding>,
    pub(crate) memory: MemoryInUse,
    evidence: Evidence,
}

#[derive(Default)]
struct CategoryTotals {
    all: Durations,
    /// The rows of a category that is not GPU work.
    by_name: DurationsByName,
    /// The rows of a category that is, as indices into the groups of work.
    groups: Vec<usize>,
}

/// The table of one category of events, which outputs call a domain.
pub struct CategoryStatistics<'a> {
    pub category: Category,
    pub all: &'a Durations,
    /// By total time, the longest first.
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub name: &'a str,
    pub durations: &'a Durations,
    pub occupancy: Option<Occupancy>,
    /// The bytes that copies or memsets moved.
    pub bytes: Option<u128>,
    /// Their rate while one of them was under way.
    pub bytes_per_second: Option<f64>,
}

impl Statistics {
    /// `view` is the filter that narrows the run beyond its own request.
    pub fn new(
        catalog: &Catalog,
        request: &Request,
        view: &KernelFilter,
        style: NameStyle,
        group_by: GroupBy,
    ) -> Self {
        let is_unfiltered = [&request.filter, view].iter().all(|filter| filter.flags().is_empty());
        let sees_idle_time =
            is_unfiltered && request.records_kernels() && request.counters.is_none();
        Self {
            categories: Kind::ALL.iter().map(|_| Vec::new()).collect(),
            work: WorkStatistics::new(style, group_by),
            counters: CounterStatistics::default(),
            ranges: RangeStatistics::new(request.records_copies()),
            ranks: RankStatistics::new(catalog),
            sources: request.stacks.then(SourceStatistics::default),
            activity: sees_idle_time.then(Activity::default),
            findings: Vec::new(),
            memory: MemoryInUse::default(),
            evidence: Evidence::default(),
        }
    }

    /// Events must come in time order. A kernel comes with its counters' values.
    #[inline]
    pub fn add(&mut self, catalog: &Catalog, event: &Event, values: &[CounterValue]) {
        let Some(work) = self.work.add(catalog, event) else {
            self.memory.add(catalog, event);
            self.ranges.add_host_event(catalog, event, self.memory.now);
            self.evidence.add_host_event(catalog, event);
            if let Some(sources) = &mut self.sources {
                sources.add_host_event(catalog, event);
            }
            if let Some((totals, duration)) = listed(&mut self.categories, catalog, event) {
                totals.by_name.add(catalog, event, duration);
            }
            return;
        };
        let group = &self.work.groups[work.group];
        self.ranks.add(event, group);
        self.ranges.add_work(event, &work, values);
        let gap = self.activity.as_mut().and_then(|activity| activity.add(catalog, event));
        if let Some(gap) = gap {
            self.evidence.add_work(event, &work, gap);
        }
        if let Some(sources) = &mut self.sources {
            sources.add_work(&catalog.stacks, event, &work, values, gap);
        }
        if event.counters().is_some() {
            self.counters.add(catalog, event, work.group, &group.name, values);
        }
        if let Some((totals, _)) = listed(&mut self.categories, catalog, event)
            && group.durations.spread.count == 1
        {
            totals.groups.push(work.group);
        }
    }

    /// Must be called after the last event.
    pub fn finish(&mut self, catalog: &Catalog, paths: &Paths) {
        self.ranges.finish(paths);
        self.ranks.finish();
        self.sources.iter_mut().for_each(|sources| sources.finish(&catalog.stacks));
        self.findings = std::mem::take(&mut self.evidence).diagnose(catalog, self);
    }

    /// A table for each category that has events with durations.
    pub fn categories(&self) -> impl Iterator<Item = CategoryStatistics<'_>> {
        let mut used = BTreeMap::new();
        for (&kind, families) in Kind::ALL.iter().zip(&self.categories) {
            let families = (0..).zip(families).filter(|(_, totals)| totals.all.spread.count > 0);
            used.extend(families.map(|(family, totals)| (Category { kind, family }, totals)));
        }
        used.into_iter().map(|(category, totals)| {
            let named = totals.by_name.rows().map(|(name, durations)| Row {
                name,
                durations,
                occupancy: None,
                bytes: None,
                bytes_per_second: None,
            });
            let of_work = totals.groups.iter().map(|&group| self.row_of_work(group));
            let mut rows = Vec::from_iter(named.chain(of_work));
            rows.sort_by_key(|row| (std::cmp::Reverse(row.durations.total), row.name));
            CategoryStatistics { category, all: &totals.all, rows }
        })
    }

    fn row_of_work(&self, group: usize) -> Row<'_> {
        let group = &self.work.groups[group];
        let durations = &group.durations;
        let moves_bytes = group.kind == WorkKind::Transfer;
        let all_are_timed = durations.spread.count == group.launches && durations.total > 0;
        let rate = || 1e9 * group.bytes as f64 / durations.total as f64;
        Row {
            name: &group.name,
            durations,
            occupancy: self.work.occupancy(group),
            bytes: moves_bytes.then_some(group.bytes),
            bytes_per_second: (moves_bytes && all_are_timed).then(rate),
        }
    }
}

/// Adds an event to its category's total, and returns the category and the duration. Events that are hidden or have
/// no duration are left out.
#[inline(always)]
fn listed<'a>(
    categories: &'a mut [Vec<CategoryTotals>],
    catalog: &Catalog,
    event: &Event,
) -> Option<(&'a mut CategoryTotals, u64)> {
    let Category { kind, family } = catalog.category(event);
    let duration = event.duration().filter(|_| !event.hidden && kind != Kind::Context)?;
    let totals = grow_to(&mut categories[kind as usize], family as usize);
    totals.all.add(duration);
    Some((totals, duration))
}
