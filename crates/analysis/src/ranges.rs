//! GPU work by the path of marker ranges in which it was launched.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::Body;
use timeline::{Catalog, Event, Paths, Purpose};

use crate::noise::Scatter;
use crate::work::AddedWork;
use crate::{CounterValue, Durations};

/// What some part of a run had the GPU do.
#[derive(Clone, Debug, Default)]
pub struct Amounts {
    pub kernels: u64,
    /// Launches of graphs whose nodes were not traced.
    pub graph_launches: u64,
    /// The time of kernels, graphs, copies and memsets, added up even where they overlap.
    pub gpu_time: u128,
    /// The part of `gpu_time` in copies and memsets.
    pub copy_time: u128,
    /// The bytes that were copied. Memsets do not count.
    pub bytes: u128,
    pub waits: u64,
    pub(crate) untimed: u64,
    pub(crate) peak_memory: u128,
    /// Each counter's total, with the number of kernels that had a value.
    pub(crate) counters: BTreeMap<String, (f64, u64)>,
}

impl Amounts {
    /// `None` if some of the work has no times, as replayed kernels have none.
    pub fn known_gpu_time(&self) -> Option<u128> {
        (self.untimed == 0).then_some(self.gpu_time)
    }

    #[inline]
    pub(crate) fn add_work(&mut self, event: &Event, work: &AddedWork, values: &[CounterValue]) {
        let time = u128::from(event.duration().unwrap_or(0));
        self.gpu_time += time;
        self.untimed += u64::from(event.duration().is_none());
        match event.body {
            Body::Kernel(_) => self.kernels += 1,
            Body::GraphLaunch(_) => self.graph_launches += 1,
            Body::Copy(_) => {
                self.copy_time += time;
                self.bytes += u128::from(work.bytes);
            }
            _ => self.copy_time += time,
        }
        for (counter, value) in values {
            value.iter().for_each(|&value| self.add_to_counter(&counter.name, (value, 1)));
        }
    }

    pub(crate) fn absorb(&mut self, inner: &Self) {
        self.kernels += inner.kernels;
        self.graph_launches += inner.graph_launches;
        self.gpu_time += inner.gpu_time;
        self.copy_time += inner.copy_time;
        self.bytes += inner.bytes;
        self.waits += inner.waits;
        self.untimed += inner.untimed;
        self.peak_memory = self.peak_memory.max(inner.peak_memory);
        inner.counters.iter().for_each(|(name, sum)| self.add_to_counter(name, *sum));
    }

    fn add_to_counter(&mut self, name: &str, (total, kernels): (f64, u64)) {
        match self.counters.get_mut(name) {
            Some(sum) => *sum = (sum.0 + total, sum.1 + kernels),
            None => drop(self.counters.insert(name.to_owned(), (total, kernels))),
        }
    }
}

#[derive(Default)]
pub struct RangeRow {
    pub path: u32,
    /// The number of calls includes the ranges that never ended, which have no host time.
    pub calls: u64,
    pub host: Durations,
    /// The work that was launched inside the range, and in no range within it.
    pub own: Amounts,
    pub inclusive: Amounts,
    children: Vec<u32>,
}

impl RangeRow {
    /// `None` if the range never ended on the host, as for one that only a graph's nodes lie in.
    pub fn host_time(&self) -> Option<u128> {
        (self.host.count > 0).then_some(self.host.total)
    }
}

pub struct RangeStatistics {
    /// Whether copies were recorded.
    pub has_copies: bool,
    /// By path.
    rows: Vec<RangeRow>,
    /// By path and group of work.
    scatters: HashMap<(u32, usize), Scatter>,
}

impl RangeStatistics {
    pub(crate) fn new(has_copies: bool) -> Self {
        Self { has_copies, rows: Vec::new(), scatters: HashMap::default() }
    }

    /// Paths appear as the run is read, so the rows grow to hold them.
    #[inline]
    fn row_mut(&mut self, path: u32) -> &mut RangeRow {
        while self.rows.len() <= path as usize {
            self.rows.push(RangeRow { path: self.rows.len() as u32, ..RangeRow::default() });
        }
        &mut self.rows[path as usize]
    }

    #[inline]
    pub(crate) fn add_host_event(&mut self, catalog: &Catalog, event: &Event, memory_in_use: u128) {
        let RangeRow { calls, host, own, .. } = self.row_mut(event.path);
        match &event.body {
            Body::Range(_) | Body::Collective(_) if event.path != Paths::OUTSIDE => {
                *calls += 1;
                event.duration().into_iter().for_each(|duration| host.add(duration));
                own.peak_memory = own.peak_memory.max(memory_in_use);
            }
            Body::Allocation(_) => own.peak_memory = own.peak_memory.max(memory_in_use),
            Body::Call(_) => own.waits += u64::from(catalog.purpose(event) == Some(Purpose::Waits)),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn add_work(&mut self, event: &Event, work: &AddedWork, values: &[CounterValue]) {
        self.row_mut(event.path).own.add_work(event, work, values);
        if event.path != Paths::OUTSIDE {
            self.scatters.entry((event.path, work.group)).or_default().add(work.scatter);
        }
    }

    /// Adds each row to its parent. Children have higher numbers than their parents, so one pass is enough.
    pub(crate) fn finish(&mut self, paths: &Paths) {
        self.row_mut(paths.count() as u32 - 1);
        for path in (0..self.rows.len()).rev() {
            let (before, [row, ..]) = self.rows.split_at_mut(path) else { continue };
            row.inclusive.absorb(&row.own);
            let has_any = row.calls + row.own.kernels + row.own.waits > 0
                || row.own.gpu_time > 0
                || !row.children.is_empty();
            if let Some(parent) = before.get_mut(paths.get(row.path).parent as usize) {
                parent.inclusive.absorb(&row.inclusive);
                parent.children.extend(has_any.then_some(row.path));
            }
        }
    }

    /// The row above all ranges. Its own work was launched in no range, and its inclusive work is everything.
    pub fn outside(&self) -> &RangeRow {
        &self.rows[Paths::OUTSIDE as usize]
    }

    /// Lists each range followed by those in it. Among siblings, the one with the most GPU time comes first.
    pub fn rows(&self) -> Vec<&RangeRow> {
        let mut rows = Vec::new();
        let mut waiting = vec![self.outside()];
        while let Some(row) = waiting.pop() {
            let first = waiting.len();
            waiting.extend(row.children.iter().map(|&path| &self.rows[path as usize]));
            waiting[first..]
                .sort_by_key(|row| (row.inclusive.gpu_time, std::cmp::Reverse(row.path)));
            rows.extend((row.path != Paths::OUTSIDE).then_some(row));
        }
        rows
    }

    /// By path, the square of the noise in its inclusive GPU time.
    pub(crate) fn noise_squared(&self, paths: &Paths) -> Vec<f64> {
        let mut inclusive: BTreeMap<_, Scatter> = BTreeMap::new();
        for (&(path, group), &scatter) in &self.scatters {
            paths
                .outward(path)
                .for_each(|path| inclusive.entry((path, group)).or_default().add(scatter));
        }
        let mut squares = vec![0.0; self.rows.len()];
        inclusive
            .into_iter()
            .for_each(|((path, _), all)| squares[path as usize] += all.noise_squared());
        squares
    }
}
