//! Everything that is worked out from one pass over a run's events.

use std::collections::BTreeMap;

use model::{Collection, GroupBy, Kind, NameStyle, Request};
use timeline::{Catalog, Category, Event, Paths, View};

use crate::evaluator::CounterValue;
use crate::findings::{self, Context};
use crate::kernel_source::{Scope, kernel_sources};
use crate::launch_history::LaunchHistory;
use crate::lists::grow_to;
use crate::memory::MemoryInUse;
use crate::names::DurationsByName;
use crate::{
    Activity, Collectives, CounterStatistics, Durations, Finding, KernelSource, MainLoop,
    Occupancy, RangeStatistics, RankStatistics, SourceStatistics, StepStatistics, WorkKind,
    WorkStatistics,
};

pub struct Statistics {
    /// By kind, and then by API family.
    categories: Vec<Vec<CategoryTotals>>,
    pub work: WorkStatistics,
    pub counters: CounterStatistics,
    pub ranges: RangeStatistics,
    pub ranks: RankStatistics,
    pub collectives: Collectives,
    /// This is `None` if the run has no stacks.
    pub sources: Option<SourceStatistics>,
    /// This is `None` where an idle gap may hide work that was left out, or may be the profiler's own doing.
    pub activity: Option<Activity>,
    /// This is `None` whenever `activity` is.
    pub steps: Option<StepStatistics>,
    /// The kernels that have samples or exact counts, the one with the most time first.
    pub kernel_sources: Vec<KernelSource>,
    /// The finding whose cure would save the most comes first.
    pub findings: Vec<Finding>,
    pub(crate) memory: MemoryInUse,
    /// A history for each of the catalog's kernels. Only a run with samples has them.
    pub(crate) launch_histories: Option<Vec<LaunchHistory>>,
    pinned_bytes_per_second: f64,
    /// Whether filters or windows leave some launches out.
    is_narrowed: bool,
    /// Whether a kernel can have some of its launches left out. Samples cannot be told apart by launch, so they then
    /// cover more than the kernel's traced time does.
    pub leaves_out_some_launches: bool,
}

/// How the user wants events grouped.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub names: NameStyle,
    pub group_by: GroupBy,
    /// The name of the ranges that mark the steps. Without it, they are found from the launches.
    pub step_range: Option<String>,
    /// Whether the noise in times must be judged closely, as the gate needs. That takes a little longer.
    pub judges_noise: bool,
    /// Whether single gaps in the GPU's work are kept with their causes, as the HTML report needs.
    pub keeps_gaps: bool,
}

#[derive(Default)]
struct CategoryTotals {
    /// The rows of a category that is not GPU work.
    by_name: DurationsByName,
    /// The rows of a category that is GPU work, as indices into the groups of work.
    groups: Vec<usize>,
}

/// The table of one category of events, which outputs call a domain.
pub struct CategoryStatistics<'a> {
    pub category: Category,
    pub all: Durations,
    /// By total time, the longest first.
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub name: &'a str,
    pub durations: &'a Durations,
    pub occupancy: Option<Occupancy>,
    /// The bytes that copies or memsets moved.
    pub bytes: Option<u128>,
    /// The rate of the copies or memsets while they were under way.
    pub bytes_per_second: Option<f64>,
}

impl Statistics {
    /// `view` narrows the run beyond its own request.
    pub fn new(catalog: &Catalog, request: &Request, view: &View, options: Options) -> Self {
        let filters = [&request.filter, &view.filter];
        let is_unfiltered = filters.iter().all(|filter| filter.flags().is_empty());
        let has_windows = request.collection != Collection::Always || view.window.is_some();
        let sees_idle_time =
            is_unfiltered && request.records_kernels() && request.counters.is_none();
        Self {
            categories: Kind::ALL.iter().map(|_| Vec::new()).collect(),
            work: WorkStatistics::new(&options),
            counters: CounterStatistics::default(),
            ranges: RangeStatistics::new(request.records_copies()),
            ranks: RankStatistics::new(catalog),
            collectives: Collectives::new(catalog),
            sources: request.stacks.then(SourceStatistics::default),
            activity: sees_idle_time.then(Activity::default),
            steps: sees_idle_time.then(|| StepStatistics::new(catalog, options)),
            kernel_sources: Vec::new(),
            is_narrowed: !is_unfiltered || has_windows,
            leaves_out_some_launches: has_windows
                || filters.iter().any(|filter| filter.counts_launches() || filter.marker.is_some()),
            findings: Vec::new(),
            memory: MemoryInUse::default(),
            launch_histories: request
                .sampling
                .map(|_| catalog.kernels.iter().map(|_| LaunchHistory::default()).collect()),
            pinned_bytes_per_second: findings::pinned_bytes_per_second(catalog),
        }
    }

    /// Events must come in time order. A kernel comes with its counters' values.
    #[inline]
    pub fn add(&mut self, catalog: &Catalog, event: &Event, values: &[CounterValue]) {
        let Some(work) = self.work.add(catalog, event) else {
            self.memory.add(catalog, event);
            self.ranges.add_host_event(catalog, event, self.memory.now);
            self.with_steps(catalog, |steps, context| {
                steps.add_host_event(catalog, context, event)
            });
            if let Some(sources) = &mut self.sources {
                sources.add_host_event(catalog, event);
            }
            if let Some((totals, duration)) = category_totals(&mut self.categories, catalog, event)
            {
                totals.by_name.add(catalog, event, duration);
            }
            return;
        };
        let group = &self.work.groups[work.group];
        self.ranks.add(event, group);
        self.collectives.add(event, work.group, group);
        self.ranges.add_work(event, &work, values);
        if let Some(sources) = &mut self.sources {
            sources.add_work(event, &work, values);
        }
        if let Some(histories) = &mut self.launch_histories
            && let Some((kernel, duration)) = event.kernel().zip(event.duration())
        {
            histories[kernel.symbol as usize].add(event.span.start, duration);
        }
        if event.counters().is_some() {
            self.counters.add(catalog, event, work.group, &group.name, values);
        }
        if group.durations.count == 1
            && let Some((totals, _)) = category_totals(&mut self.categories, catalog, event)
        {
            totals.groups.push(work.group);
        }
        if let Some(follows_pause) =
            self.activity.as_mut().and_then(|activity| activity.add(catalog, event))
        {
            self.with_steps(catalog, |steps, context| {
                steps.add_work(context, event, &work, follows_pause)
            });
        }
    }

    #[inline(always)]
    fn with_steps(
        &mut self,
        catalog: &Catalog,
        action: impl FnOnce(&mut StepStatistics, &Context),
    ) {
        let context = Context {
            stacks: &catalog.stacks,
            work: &self.work,
            pinned_bytes_per_second: self.pinned_bytes_per_second,
            sees_inside_kernels: !catalog.instructions.functions.is_empty(),
        };
        if let Some(steps) = &mut self.steps {
            action(steps, &context);
        }
    }

    /// The main loop of the process whose steps stand for the run's.
    pub fn lead_loop(&self) -> Option<&MainLoop> {
        self.steps.as_ref()?.lead_loop()
    }

    /// The most that was allocated on the GPUs at once. `None` if no allocation was recorded.
    pub fn peak_memory(&self) -> Option<u128> {
        Some(self.memory.peak).filter(|&peak| peak > 0)
    }

    /// Must be called after the last event.
    pub fn finish(&mut self, catalog: &Catalog, paths: &Paths) {
        self.ranges.finish(paths);
        self.ranks.finish();
        self.collectives.finish();
        self.with_steps(catalog, |steps, context| steps.finish(context));
        if let Some(sources) = &mut self.sources {
            sources
                .finish(&catalog.stacks, self.steps.iter().flat_map(|steps| &steps.idle_by_site));
        }
        self.kernel_sources = self.kernel_sources_of(catalog, None);
        self.findings = findings::ranked(catalog, self);
    }

    /// As [`Self::kernel_sources`], with the samples and counts of one rank alone if that is given.
    pub fn kernel_sources_of(&self, catalog: &Catalog, rank: Option<u64>) -> Vec<KernelSource> {
        kernel_sources(catalog, &self.work, Scope { is_narrowed: self.is_narrowed, rank })
    }

    /// A table for each category that has events with durations.
    pub fn categories(&self) -> impl Iterator<Item = CategoryStatistics<'_>> {
        let mut used = BTreeMap::new();
        for (&kind, families) in Kind::ALL.iter().zip(&self.categories) {
            let families = (0..).zip(families);
            used.extend(families.map(|(family, totals)| (Category { kind, family }, totals)));
        }
        used.into_iter().filter_map(|(category, totals)| {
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
            let mut all = Durations::default();
            rows.iter().for_each(|row| all.merge(row.durations));
            (all.count > 0).then_some(CategoryStatistics { category, all, rows })
        })
    }

    fn row_of_work(&self, group: usize) -> Row<'_> {
        let group = &self.work.groups[group];
        let durations = &group.durations;
        let moves_bytes = group.kind == WorkKind::Transfer && !group.lacks_bytes;
        let all_are_timed = durations.count == group.launches && durations.total > 0;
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

/// The totals of an event's category, and the event's duration, unless the event is hidden or has no duration.
#[inline(always)]
fn category_totals<'a>(
    categories: &'a mut [Vec<CategoryTotals>],
    catalog: &Catalog,
    event: &Event,
) -> Option<(&'a mut CategoryTotals, u64)> {
    let Category { kind, family } = catalog.category(event);
    let duration = event.duration().filter(|_| !event.hidden && kind != Kind::Context)?;
    Some((grow_to(&mut categories[kind as usize], family as usize), duration))
}
