//! GPU time, waits and idle time by the user's source line, by PyTorch operator and by module.
//!
//! Costs are added up for each distinct stack while the events pass, and only then shared out among the three tables.

mod costs;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use costs::Costs;
use costs::GroupCosts;
use foldhash::HashMap;
use model::Body;
use timeline::{CallSite, Catalog, Event, FrameId, Origin, Purpose, Stacks};

use crate::CounterValue;
use crate::work::AddedWork;

/// Whose row of [`SourceStatistics::lines`] something belongs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    User(FrameId),
    /// No frame on the stack is the user's.
    LibraryCode,
    Unknown,
}

impl Line {
    pub const LIBRARY_CODE: &str = "(library code)";

    fn of(origin: Origin) -> Self {
        match origin.line {
            Some(frame) => Self::User(frame),
            None if origin.is_unknown => Self::Unknown,
            None => Self::LibraryCode,
        }
    }
}

pub struct LineRow {
    pub line: Line,
    /// The library function or operator under the line that cost most.
    pub callee: Option<FrameId>,
    pub costs: Costs,
}

pub struct OperatorRow {
    pub name: String,
    /// The costs leave out the operators that this one called.
    pub costs: Costs,
}

#[derive(Default)]
pub struct ModuleRow {
    /// The paths of the modules around this one, from the outermost in, and then its own.
    pub nesting: Vec<String>,
    /// The costs include the modules that this one called.
    pub costs: Costs,
    pub exclusive_gpu_time: u128,
}

impl ModuleRow {
    pub fn path(&self) -> &str {
        self.nesting.last().map_or("", String::as_str)
    }
}

/// The tables are filled by [`Self::finish`], each with its costliest row first.
#[derive(Default)]
pub struct SourceStatistics {
    pub lines: Vec<LineRow>,
    pub operators: Vec<OperatorRow>,
    pub modules: Vec<ModuleRow>,
    /// The GPU time of each group of work at each site.
    pub(crate) time_by_site: Vec<(CallSite, usize, u128)>,
    by_site: HashMap<CallSite, Costs>,
    /// By group of work, the user's line that has the most of it.
    busiest_lines: BTreeMap<usize, LineLoad>,
}

/// How much of a group's work one line has. Loads are ordered by GPU time, and by launches where the work has no times,
/// as with replayed kernels.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LineLoad {
    gpu_time: u128,
    launches: u64,
    line: FrameId,
}

impl SourceStatistics {
    #[inline(never)]
    pub(crate) fn add_host_event(&mut self, catalog: &Catalog, event: &Event) {
        let is_sync = catalog.purpose(event) == Some(Purpose::Waits);
        if matches!(event.body, Body::Call(_))
            && event.ancestor == 0
            && (is_sync || event.waits_for_copy)
        {
            let costs = self.by_site.entry(event.site).or_default();
            costs.work.waits += u64::from(is_sync);
            costs.wait_time += u128::from(event.duration().unwrap_or(0));
        }
    }

    #[inline(never)]
    pub(crate) fn add_work(&mut self, event: &Event, work: &AddedWork, values: &[CounterValue]) {
        let costs = self.by_site.entry(event.site).or_default();
        costs.work.add_work(event, work, values);
        let gpu_time = event.duration().unwrap_or(0).into();
        costs
            .groups
            .entry(work.group)
            .or_default()
            .add(GroupCosts { gpu_time, scatter: work.scatter });
    }

    /// With `by_steady_idle`, start-up's idle time and the host's waits do not count towards a line's rank.
    pub fn ranked_lines(&self, by_steady_idle: bool) -> Vec<&LineRow> {
        let mut rows = Vec::from_iter(&self.lines);
        if by_steady_idle {
            rows.sort_by_key(|row| Reverse(row.costs.work.gpu_time + row.costs.steady_idle_time));
        }
        rows
    }

    pub(crate) fn line_of_group(&self, group: usize) -> Option<FrameId> {
        self.busiest_lines.get(&group).map(|load| load.line)
    }

    /// `idle` has the idle time that is charged to each site, in steady steps and outside them.
    pub(crate) fn finish<'a>(
        &mut self,
        stacks: &Stacks,
        idle: impl Iterator<Item = (&'a (CallSite, bool), &'a u64)>,
    ) {
        let mut sites = BTreeMap::from_iter(self.by_site.drain());
        for (&(site, is_steady), &time) in idle {
            let costs = sites.entry(site).or_default();
            costs.idle_time += u128::from(time);
            costs.steady_idle_time += u128::from(if is_steady { time } else { 0 });
        }
        for (_, costs) in sites.iter_mut().filter(|(site, _)| stacks.origin(**site).is_backward) {
            costs.backward_time = costs.work.gpu_time;
        }
        for (&site, costs) in &sites {
            let groups = costs.groups.iter();
            self.time_by_site.extend(groups.map(|(&group, costs)| (site, group, costs.gpu_time)));
        }
        self.lines = by_line(stacks, &sites);
        self.operators = by_operator(stacks, &sites);
        self.modules = by_module(stacks, &sites);
        for row in &self.lines {
            let Line::User(line) = row.line else { continue };
            for (&group, costs) in &row.costs.groups {
                let load =
                    LineLoad { gpu_time: costs.gpu_time, launches: costs.scatter.launches, line };
                let busiest = self.busiest_lines.entry(group).or_insert(load);
                *busiest = load.max(*busiest);
            }
        }
    }
}

fn by_line(stacks: &Stacks, sites: &BTreeMap<CallSite, Costs>) -> Vec<LineRow> {
    let mut lines = BTreeMap::<Line, (Costs, BTreeMap<&str, (u128, FrameId)>)>::new();
    for (&site, costs) in sites {
        let origin = stacks.origin(site);
        let (total, callees) = lines.entry(Line::of(origin)).or_default();
        total.absorb(costs);
        if let Some(callee) = origin.callee {
            // A function has a frame for each of its lines, so callees are told apart by name.
            callees.entry(&stacks.frame(callee).name).or_insert((0, callee)).0 += costs.weight();
        }
    }
    let mut rows = Vec::from_iter(lines.into_iter().map(|(line, (costs, callees))| LineRow {
        line,
        callee: callees.into_values().max().map(|(_, callee)| callee),
        costs,
    }));
    rows.sort_by_key(|row| Reverse(row.costs.weight()));
    rows
}

fn by_operator(stacks: &Stacks, sites: &BTreeMap<CallSite, Costs>) -> Vec<OperatorRow> {
    let mut operators = BTreeMap::<&str, Costs>::new();
    for (&site, costs) in sites {
        if let Some(operator) = stacks.origin(site).operator {
            operators.entry(&stacks.frame(operator).name).or_default().absorb(costs);
        }
    }
    let mut rows = Vec::from_iter(
        operators.into_iter().map(|(name, costs)| OperatorRow { name: name.into(), costs }),
    );
    rows.sort_by_key(|row| Reverse(row.costs.work.gpu_time));
    rows
}

fn by_module(stacks: &Stacks, sites: &BTreeMap<CallSite, Costs>) -> Vec<ModuleRow> {
    let mut modules = BTreeMap::<String, ModuleRow>::new();
    for (&site, costs) in sites {
        let paths = stacks.module_paths(site);
        for (depth, path) in (1..).zip(&paths) {
            let new_row = || ModuleRow { nesting: paths[..depth].to_vec(), ..ModuleRow::default() };
            let row = modules.entry(path.clone()).or_insert_with(new_row);
            row.costs.absorb(costs);
            row.exclusive_gpu_time += if depth == paths.len() { costs.work.gpu_time } else { 0 };
        }
    }
    let mut rows = Vec::from_iter(modules.into_values());
    rows.sort_by_key(|row| (Reverse(row.costs.work.gpu_time), row.nesting.len()));
    rows
}

#[cfg(test)]
mod tests {
    use model::{Frame, Metadata, NewStacks, StackId};

    use super::*;

    #[test]
    fn a_kernels_line_is_the_one_with_most_of_its_time_and_not_most_of_its_launches() {
        let frame = |line| Frame::Python { file: "train.py".into(), function: "step".into(), line };
        let new_stacks = NewStacks {
            first_frame: 1,
            frames: vec![frame(27), frame(28)],
            first_stack: 1,
            stacks: vec![(0, 1), (0, 2)],
            whole_stacks: vec![1, 2],
            ..NewStacks::default()
        };
        let mut stacks = Stacks::new([]);
        let ids = stacks.add_process(&[Metadata::Stacks(new_stacks)], &Default::default());
        let mut sources = SourceStatistics::default();
        for (stack, gpu_time, launches) in [(1, 9000, 1), (2, 100, 5)] {
            let site = CallSite::of_call(Some(ids[&StackId::new(stack).unwrap()]));
            let costs = sources.by_site.entry(site).or_default().groups.entry(0).or_default();
            costs.gpu_time = gpu_time;
            costs.scatter.launches = launches;
        }
        sources.finish(&stacks, [].into_iter());
        assert_eq!(stacks.frame(sources.line_of_group(0).unwrap()).line, Some(27));
    }
}
