//! Making a profile.

use std::collections::{BTreeMap, BTreeSet};

use model::{Collection, Counter, Domain, GroupBy, Import, Memset, Request};
use timeline::{Agent, Catalog, Paths, Stacks, View};

use super::explanation::step_costs;
use super::overview::Overview;
use super::profile::*;
use crate::noise::Scatter;
use crate::{Amounts, Costs, Line, MainLoop, SourceStatistics, Spread, Statistics, WorkKind};

/// The flags that narrow a run, or a view of it, to a part of the program.
pub fn selection(request: &Request, view: &View) -> String {
    let mut flags = [request.filter.flags(), view.filter.flags()].concat();
    let processes = [&request.scope.processes, &view.scope.processes].into_iter().flatten();
    flags.extend(processes.map(|pattern| format!("--processes {pattern}")));
    flags.extend(match &request.collection {
        Collection::Always => None,
        Collection::Regions => Some("--selected-regions".into()),
        Collection::Controlled | Collection::Window(_) => {
            Some("a window of a running program".into())
        }
        Collection::Scheduled(schedule) => {
            let periods = schedule.periods.iter().map(|period| {
                let [delay, duration] =
                    [period.delay, period.duration].map(|time| time as f64 / 1e9);
                format!(" {delay}:{duration}:{}", period.repeat)
            });
            Some(format!("-P{}", periods.collect::<String>()))
        }
    });
    if !request.ranks.is_empty() {
        flags.push(format!("--profile-mpi-ranks {}", model::range_words(&request.ranks).join(",")));
    }
    flags.extend(request.whole_graphs.then(|| "--cuda-graph-trace graph".into()));
    flags.extend_from_slice(&view.window_flags);
    flags.join(" ")
}

/// A row of `kernel_stats.csv`.
pub struct KernelTotals {
    pub name: String,
    pub calls: u64,
    pub nanoseconds: f64,
    pub deviation: f64,
}

impl Profile {
    /// The profile of one pass. `filters` is the pass's [`selection`].
    pub fn of_pass(
        catalog: &Catalog,
        paths: &Paths,
        statistics: &Statistics,
        request: &Request,
        group_by: GroupBy,
        filters: &str,
    ) -> Self {
        let everything = &statistics.ranges.outside().inclusive;
        let kernel_counters = statistics.counters.kernels();
        let counters = kernel_counters.iter().flat_map(|kernel| &kernel.counters);
        let counters: BTreeMap<_, _> =
            counters.map(|(counter, _)| (&counter.name, counter)).collect();
        let metrics = metrics(request, everything, counters.into_values(), filters);

        let groups = &statistics.work.groups;
        let mut spreads: Vec<BTreeMap<&str, Spread>> = vec![BTreeMap::new(); groups.len()];
        for kernel in kernel_counters {
            for (counter, spread) in &kernel.counters {
                let sum = spreads[kernel.group].entry(&counter.name).or_default();
                sum.total += spread.total;
                sum.count += spread.count;
            }
        }
        let mut items = Items { metrics: &metrics, by_key: BTreeMap::new() };
        for (group, spreads) in groups.iter().zip(spreads) {
            let mut values = vec![(TIME, group.durations.total as f64)];
            values.extend(match group.kind {
                WorkKind::Kernel => {
                    vec![(LAUNCHES, group.launches as f64), (REGISTERS, group.registers.into())]
                }
                WorkKind::Graph => vec![(LAUNCHES, group.launches as f64)],
                WorkKind::Transfer if group.name == Memset::NAME => Vec::new(),
                WorkKind::Transfer => vec![(BYTES, group.bytes as f64)],
            });
            values.extend(spreads.into_iter().filter_map(|(name, spread)| {
                let is_mean = metrics.get(name)?.combines == Combines::Mean;
                Some((name, if is_mean { spread.mean()? } else { spread.total }))
            }));
            let kind =
                if group.kind == WorkKind::Transfer { Subject::Copy } else { Subject::Kernel };
            items.add(kind, vec![group.name.clone()], values, group.scatter.noise_squared());
        }

        let peak = Amounts { peak_memory: statistics.memory.peak, ..everything.clone() };
        let noise = groups.iter().map(|group| group.scatter.noise_squared()).sum();
        let mut values = amounts(&peak, &metrics);
        values.extend(
            groups.iter().map(|group| group.registers).max().map(|most| (REGISTERS, most.into())),
        );
        items.add(Subject::Total, Vec::new(), values, noise);
        let noises = statistics.ranges.noise_squared(paths);
        // torch.profiler's own ranges are in no other tool's run of the same program.
        let is_added_by_the_tool =
            |name: &str| request.imported.is_some() && name == Import::STEP_RANGE;
        for row in statistics
            .ranges
            .rows()
            .into_iter()
            .filter(|row| !is_added_by_the_tool(&paths.get(row.path).name))
        {
            let mut name: Vec<_> =
                paths.outward(row.path).map(|at| paths.get(at).name.clone()).collect();
            name.reverse();
            name.retain(|part| !is_added_by_the_tool(part));
            let mut values = amounts(&row.inclusive, &metrics);
            values.push((CALLS, row.calls as f64));
            items.add(Subject::Range, name, values, noises[row.path as usize]);
        }
        let breakdowns = match &statistics.sources {
            Some(sources) => items.add_sources(sources, &catalog.stacks, request),
            None => BTreeSet::new(),
        };
        let used = |agent: &u32| statistics.work.agents.contains(agent);
        let gpus = (0..).zip(&catalog.agents).filter_map(|(number, agent)| match agent {
            Agent::Gpu(gpu) if used(&number) => Some(gpu.product.clone()),
            _ => None,
        });
        let has_ranges = request.domains.contains(&Domain::Marker);
        let ranks = Some(statistics.ranks.count());
        let step_range = statistics.steps.as_ref().and_then(|steps| steps.step_range.clone());
        let mut profile = Self {
            gpus: gpus.collect(),
            ranks,
            group_by,
            has_ranges,
            breakdowns,
            step_range: step_range.filter(|name| !is_added_by_the_tool(name)),
            steady_steps: None,
            tool: request.imported.as_ref().map(|import| import.tool.clone()),
            compares_kernels_only_in_total: false,
            items: items.finish(),
            metrics,
            step_costs: step_costs(&catalog.stacks, statistics, request),
            overview: Some(Overview::of(catalog, statistics)),
        };
        if let Some(steps) = statistics.lead_loop() {
            profile.add_steps(steps, filters);
        }
        profile.take_time_from_counter();
        profile
    }

    fn add_steps(&mut self, steps: &MainLoop, filters: &str) {
        self.steady_steps = Some(steps.steady_steps());
        let totals = [
            (STEP_TIME, "ns", steps.breakdown.total()),
            (IDLE, "ns", steps.breakdown.idle()),
            (STEP_LAUNCHES, "", steps.kernels),
        ];
        for (name, unit, total) in totals {
            let metric = Metric {
                unit: unit.into(),
                combines: Combines::Max,
                filters: filters.into(),
                serialised: false,
            };
            self.metrics.insert(name.into(), metric);
            for item in self.items.iter_mut().filter(|item| item.kind == Subject::Total) {
                item.values.insert(name.into(), steps.per_step(total).round());
            }
        }
    }

    /// Replayed kernels have no timestamps, but a counter may have timed them.
    fn take_time_from_counter(&mut self) {
        const COUNTER: &str = "gpu_time";
        let Some(counter) = self.metrics.get(COUNTER).filter(|_| !self.metrics.contains_key(TIME))
        else {
            return;
        };
        self.metrics.insert(TIME.into(), counter.clone());
        for item in &mut self.items {
            let Some((time, launches)) = item.value(COUNTER).zip(item.value(LAUNCHES)) else {
                continue;
            };
            let squares = launches * Scatter::assumed_square(time / launches.max(1.0));
            item.noise = Scatter::new(launches as u64, squares).noise_squared().sqrt().round();
            item.values.insert(TIME.into(), time);
        }
    }

    pub fn of_kernel_totals(kernels: &[KernelTotals]) -> Self {
        let metrics = [(TIME, "ns"), (LAUNCHES, "")].map(|(name, unit)| {
            let unit = unit.into();
            let filters = String::new();
            (name.to_owned(), Metric { unit, combines: Combines::Sum, filters, serialised: false })
        });
        let metrics = BTreeMap::from(metrics);
        let mut items = Items { metrics: &metrics, by_key: BTreeMap::new() };
        for KernelTotals { name, calls, nanoseconds, deviation } in kernels {
            let squares = deviation.powi(2) * calls.saturating_sub(1) as f64
                + Scatter::assumed_square(nanoseconds / (*calls).max(1) as f64);
            let noise = Scatter::new(*calls, squares).noise_squared();
            let values = vec![(TIME, *nanoseconds), (LAUNCHES, *calls as f64)];
            items.add(Subject::Kernel, vec![name.clone()], values.clone(), noise);
            items.add(Subject::Total, Vec::new(), values, noise);
        }
        Self { items: items.finish(), metrics, ..Self::default() }
    }
}

fn metrics<'a>(
    request: &Request,
    everything: &Amounts,
    counters: impl Iterator<Item = &'a Counter>,
    filters: &str,
) -> BTreeMap<String, Metric> {
    let is_timed = everything.known_gpu_time().is_some();
    let sees_all_memory = request.domains.contains(&Domain::Allocation)
        && request.collection == Collection::Always
        && !["--from", "--to", "--window"].iter().any(|flag| filters.contains(flag));
    let import = request.imported.clone().unwrap_or_default();
    let built_in = [
        (TIME, "ns", Combines::Sum, is_timed),
        (COPY_TIME, "ns", Combines::Sum, is_timed && request.records_copies()),
        (LAUNCHES, "", Combines::Sum, true),
        (BYTES, "bytes", Combines::Sum, request.records_copies() && !import.lacks_bytes),
        (SYNCS, "", Combines::Sum, !import.lacks_calls),
        (PEAK_MEMORY, "bytes", Combines::Max, sees_all_memory),
        (REGISTERS, "", Combines::Max, !import.lacks_registers),
        (CALLS, "", Combines::Sum, request.domains.contains(&Domain::Marker)),
    ];
    let metric = |name: &str, unit: &str, combines, serialised| {
        (
            name.to_owned(),
            Metric { unit: unit.into(), combines, filters: filters.into(), serialised },
        )
    };
    // An additive counter that some kernels lack is left out, since its total would seem smaller than it is.
    let counters = counters.filter_map(|counter| {
        let counted = everything.counters.get(&counter.name).map_or(0, |(_, kernels)| *kernels);
        let combines = if crate::is_additive(counter) { Combines::Sum } else { Combines::Mean };
        (combines == Combines::Mean || counted == everything.kernels)
            .then(|| metric(&counter.name, &counter.unit, combines, counter.unit == "ns"))
    });
    let built_in = built_in.into_iter().filter(|(.., is_measured)| *is_measured);
    let built_in = built_in.map(|(name, unit, combines, _)| {
        metric(name, unit, combines, unit == "ns" && request.counters.is_some())
    });
    counters.chain(built_in).collect()
}

fn amounts<'a>(amounts: &Amounts, metrics: &'a BTreeMap<String, Metric>) -> Vec<(&'a str, f64)> {
    let value = |name: &str, metric: &Metric| {
        Some(match name {
            TIME => amounts.gpu_time as f64,
            COPY_TIME => amounts.copy_time as f64,
            LAUNCHES => (amounts.kernels + amounts.graph_launches) as f64,
            BYTES => amounts.bytes as f64,
            SYNCS => amounts.waits as f64,
            PEAK_MEMORY => amounts.peak_memory as f64,
            _ if name == CALLS || metric.combines != Combines::Sum => return None,
            _ => amounts.counters.get(name).map_or(0.0, |(total, _)| *total),
        })
    };
    metrics
        .iter()
        .filter_map(|(name, metric)| Some((name.as_str(), value(name, metric)?)))
        .collect()
}

/// Gathers a profile's items. Kernels whose names read alike make one item.
struct Items<'a> {
    metrics: &'a BTreeMap<String, Metric>,
    by_key: BTreeMap<(Subject, Vec<String>), Item>,
}

impl Items<'_> {
    fn add(
        &mut self,
        kind: Subject,
        name: Vec<String>,
        values: Vec<(&str, f64)>,
        noise_squared: f64,
    ) {
        let new = Item { kind, name, values: BTreeMap::new(), noise: 0.0, copy_noise: 0.0 };
        let item = self.by_key.entry(new.key()).or_insert(new);
        item.noise += noise_squared;
        let launches =
            values.iter().find(|(name, _)| *name == LAUNCHES).map_or(0.0, |value| value.1);
        let share = launches / (launches + item.value(LAUNCHES).unwrap_or(0.0));
        for (name, value) in values {
            let Some(metric) = self.metrics.get(name).filter(|_| value.is_finite()) else {
                continue;
            };
            let combined = item.value(name).map_or(value, |before| match metric.combines {
                Combines::Sum => before + value,
                Combines::Max => before.max(value),
                Combines::Mean => before + (value - before) * share,
            });
            item.values.insert(name.to_owned(), combined);
        }
    }

    /// Returns the kinds of item that the run has. Without `--pytorch`, operators and modules are known only in part.
    fn add_sources(
        &mut self,
        sources: &SourceStatistics,
        stacks: &Stacks,
        request: &Request,
    ) -> BTreeSet<Subject> {
        let metrics = self.metrics;
        let mut add = |kind, name, costs: &Costs| {
            let mut values = amounts(&costs.work, metrics);
            values.retain(|(metric, _)| *metric != PEAK_MEMORY);
            // A line that was only seen in a sample would come and go by chance.
            if values.iter().any(|&(_, value)| value != 0.0) {
                self.add(kind, name, values, costs.noise_squared());
            }
        };
        // A line's number changes with every edit above it, and its folder with every checkout.
        for row in &sources.lines {
            let name = match row.line {
                Line::User(frame) => {
                    vec![stacks.frame(frame).file_name().into(), stacks.frame(frame).name.clone()]
                }
                Line::LibraryCode => vec![Line::LIBRARY_CODE.into()],
                // An unknown stack is no loss, so it must not fail the gate either.
                Line::Unknown => continue,
            };
            add(Subject::Line, name, &row.costs);
        }
        if !request.pytorch {
            return [Subject::Line].into();
        }
        sources
            .operators
            .iter()
            .for_each(|row| add(Subject::Operator, vec![row.name.clone()], &row.costs));
        sources
            .modules
            .iter()
            .for_each(|row| add(Subject::Module, row.nesting.clone(), &row.costs));
        [Subject::Line, Subject::Operator, Subject::Module].into()
    }

    fn finish(self) -> Vec<Item> {
        self.by_key
            .into_values()
            .map(|item| Item { noise: item.noise.sqrt().round(), ..item })
            .collect()
    }
}
