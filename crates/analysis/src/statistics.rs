//! Everything that is worked out from one pass over a run's events.

use std::collections::BTreeMap;

use filter::NameStyle;
use foldhash::HashMap;
use record::{Counter, GroupBy, KernelFilter, Request};
use timeline::{Catalog, Category, Event, OTHER_NAMES, What};

use crate::findings::Symptoms;
use crate::memory::MemoryInUse;
use crate::{Activity, CounterStatistics, Durations, Finding, Occupancy, Ranges, Ranks, Work};

/// Markers can have a new name at every step. Past this many, the rest share a row.
const MAX_NAMES: usize = 100_000;

pub struct Statistics {
    domains: BTreeMap<Category, Domain>,
    pub work: Work,
    pub counters: CounterStatistics,
    pub ranges: Ranges,
    pub ranks: Ranks,
    /// `None` where a gap may hide work that was left out, or be the profiler's own doing.
    pub activity: Option<Activity>,
    /// The most at stake first.
    pub findings: Vec<Finding>,
    pub(crate) memory: MemoryInUse,
    symptoms: Symptoms,
}

#[derive(Default)]
struct Domain {
    all: Durations,
    /// Of what is not GPU work.
    by_name: HashMap<String, Durations>,
    /// Of what is.
    groups: Vec<usize>,
}

pub struct DomainStatistics<'a> {
    pub category: Category,
    pub all: &'a Durations,
    /// By total time, longest first.
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub name: &'a str,
    pub durations: &'a Durations,
    pub occupancy: Option<Occupancy>,
    /// Of copies and memsets.
    pub bytes: Option<u128>,
    /// While one was under way.
    pub bytes_per_second: Option<f64>,
}

impl Statistics {
    /// `view` is what narrows the run beyond its own request.
    pub fn new(
        catalog: &Catalog,
        request: &Request,
        view: &KernelFilter,
        style: NameStyle,
        group_by: GroupBy,
    ) -> Self {
        let is_whole = [&request.filter, view].map(KernelFilter::flags).concat().is_empty();
        let shows_gaps = is_whole && request.records_kernels() && request.counters.is_none();
        Self {
            domains: BTreeMap::new(),
            work: Work::new(style, group_by),
            counters: CounterStatistics::default(),
            ranges: Ranges::new(&catalog.paths, request.records_copies()),
            ranks: Ranks::new(catalog),
            activity: shows_gaps.then(Activity::default),
            findings: Vec::new(),
            memory: MemoryInUse::default(),
            symptoms: Symptoms::default(),
        }
    }

    /// Events come in time order, a kernel with its counters' values.
    #[inline]
    pub fn add(&mut self, catalog: &Catalog, event: &Event, values: &[(&Counter, Option<f64>)]) {
        let added = self.work.add(catalog, event);
        added.iter().for_each(|added| self.ranks.add(event, &self.work.groups[added.group]));
        self.memory.add(catalog, event);
        self.ranges.add(catalog, event, added, values, self.memory.now);
        let gap = self.activity.as_mut().and_then(|activity| activity.add(catalog, event));
        self.symptoms.add(catalog, event, added, gap);
        if let (What::Kernel(dispatch), Some(added)) = (&event.what, added) {
            let name = &self.work.groups[added.group].name;
            self.counters.add(catalog, dispatch, (added.group, name), values);
        }

        let category = catalog.category(event);
        let is_listed = !event.hidden && category != Category::Context;
        let Some(duration) = event.duration().filter(|_| is_listed) else { return };
        let domain = self.domains.entry(category).or_default();
        domain.all.add(duration);
        if let Some(added) = added {
            let is_first = self.work.groups[added.group].durations.spread.count == 1;
            return domain.groups.extend(is_first.then_some(added.group));
        }
        let name = catalog.name(event, NameStyle::default());
        if let Some(durations) = domain.by_name.get_mut(name) {
            return durations.add(duration);
        }
        let name = if domain.by_name.len() < MAX_NAMES { name } else { OTHER_NAMES };
        domain.by_name.entry(name.to_owned()).or_default().add(duration);
    }

    /// After the last event.
    pub fn finish(&mut self, catalog: &Catalog) {
        self.ranges.finish(&catalog.paths);
        self.ranks.finish();
        self.findings = std::mem::take(&mut self.symptoms).diagnose(catalog, self);
    }

    /// Events with no duration are left out.
    pub fn domains(&self) -> impl Iterator<Item = DomainStatistics<'_>> {
        self.domains.iter().map(|(&category, Domain { all, by_name, groups })| {
            let named = by_name.iter().map(|(name, durations)| Row {
                name,
                durations,
                occupancy: None,
                bytes: None,
                bytes_per_second: None,
            });
            let work = groups.iter().map(|&group| {
                let group = &self.work.groups[group];
                let (durations, moves) =
                    (&group.durations, group.kind == crate::WorkKind::Transfer);
                let is_timed = durations.spread.count == group.launches && durations.total > 0;
                Row {
                    name: &group.name,
                    durations,
                    occupancy: self.work.occupancy(group),
                    bytes: moves.then_some(group.bytes),
                    bytes_per_second: (moves && is_timed)
                        .then(|| 1e9 * group.bytes as f64 / durations.total as f64),
                }
            });
            let mut rows: Vec<_> = named.chain(work).collect();
            rows.sort_by_key(|row| (std::cmp::Reverse(row.durations.total), row.name));
            DomainStatistics { category, all, rows }
        })
    }
}
