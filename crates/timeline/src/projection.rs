//! Marker ranges on the GPU's timeline: from the first to the last of the work that was issued inside them.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use model::{RangeKind, Span, Text};
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::error::Result;
use crate::event::Event;
use crate::sorter::{Sortable, Sorter};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub process: u32,
    pub agent: u32,
    /// The range's own id.
    pub id: u64,
    pub text: Text,
    pub span: Span,
}

impl Sortable for Projection {
    /// Ids rise with time, so an enclosing range comes before those inside it.
    type Key = (u64, u64);

    fn key(&self) -> Self::Key {
        (self.span.start, self.id)
    }

    fn heap_bytes(&self) -> usize {
        self.text.heap_bytes()
    }
}

/// Something that the host did at one time. Sweeping over these in order finds the work that each range issued.
#[derive(Serialize, Deserialize)]
struct SweepEvent {
    time: u64,
    process: u32,
    /// The thread, or `None` for a start/end range, which covers every thread.
    thread: Option<u32>,
    action: Action,
}

#[derive(Serialize, Deserialize)]
enum Action {
    Open,
    Issue { agent: u32, work: Span },
    Close { opened_at: u64, id: u64, text: Text },
}

impl Sortable for SweepEvent {
    type Key = (u64, u8);

    /// A range holds the calls at both of its ends.
    fn key(&self) -> Self::Key {
        let rank = match self.action {
            Action::Open => 0,
            Action::Issue { .. } => 1,
            Action::Close { .. } => 2,
        };
        (self.time, rank)
    }

    fn heap_bytes(&self) -> usize {
        if let Action::Close { text, .. } = &self.action { text.heap_bytes() } else { 0 }
    }
}

/// Works out the projections from the events that are shown, which may come in any order.
pub struct Projector<'a> {
    catalog: &'a Catalog,
    sweep: Sorter<SweepEvent>,
    projections: Sorter<Projection>,
}

impl<'a> Projector<'a> {
    pub fn new(catalog: &'a Catalog, spill_folder: &Path) -> Self {
        Self { catalog, sweep: Sorter::new(spill_folder), projections: Sorter::new(spill_folder) }
    }

    #[inline]
    pub fn add(&mut self, event: &Event) {
        let has_a_gpu = self.catalog.agents.len() > 1;
        if has_a_gpu && self.catalog.process(event).has_markers {
            self.add_to_sweep(event);
        }
    }

    fn add_to_sweep(&mut self, event: &Event) {
        let mut push = |time, thread, action| {
            self.sweep.push(SweepEvent { time, process: event.process, thread, action })
        };
        if let Some(range) = event.body.range().filter(|range| range.kind != RangeKind::Mark) {
            let thread = (range.kind == RangeKind::PushPop).then_some(event.thread);
            let opened_at = event.span.start;
            push(opened_at, thread, Action::Open);
            let close = Action::Close { opened_at, id: event.id, text: range.text.clone() };
            push(event.span.end.max(opened_at), thread, close);
        } else if let Some((placement, work)) = event.placement().zip(event.times())
            && event.issued_at != 0
        {
            push(
                event.issued_at,
                Some(event.thread),
                Action::Issue { agent: placement.device, work },
            );
        }
    }

    /// The projections, by their starts.
    pub fn finish(mut self) -> Result<Sorter<Projection>> {
        let mut owners: HashMap<(u32, Option<u32>), OpenRanges> = HashMap::default();
        while let Some(SweepEvent { time, process, thread, action }) = self.sweep.pop()? {
            match action {
                Action::Open => owners.entry((process, thread)).or_default().open(time),
                Action::Issue { agent, work } => {
                    for owner in [(process, thread), (process, None)] {
                        owners.get_mut(&owner).into_iter().for_each(|open| open.issue(agent, work));
                    }
                }
                Action::Close { opened_at, id, text } => {
                    let open = owners.entry((process, thread)).or_default();
                    open.close(opened_at, |agent, span| {
                        self.projections.push(Projection {
                            process,
                            agent,
                            id,
                            text: text.clone(),
                            span,
                        })
                    });
                }
            }
        }
        Ok(self.projections)
    }
}

/// The open ranges of one thread or one process, and how far their work reaches on each GPU.
#[derive(Default)]
struct OpenRanges {
    count: u64,
    /// For each agent, the earliest start and the latest end. An end is kept as its complement, so that the least
    /// value is wanted of both.
    reaches: BTreeMap<u32, [MinimumSince; 2]>,
}

impl OpenRanges {
    fn open(&mut self, time: u64) {
        self.count += 1;
        self.reaches.values_mut().flatten().for_each(|minimum| minimum.open(time, 1));
    }

    fn issue(&mut self, agent: u32, work: Span) {
        let [starts, ends] = self.reaches.entry(agent).or_insert_with(|| {
            let mut minimum = MinimumSince::default();
            minimum.open(0, self.count);
            [minimum.clone(), minimum]
        });
        starts.add(work.start);
        ends.add(!work.end);
    }

    fn close(&mut self, opened_at: u64, mut visit: impl FnMut(u32, Span)) {
        self.count -= 1;
        for (&agent, [starts, ends]) in &mut self.reaches {
            if let (Some(start), Some(end)) = (starts.close(opened_at), ends.close(opened_at)) {
                visit(agent, Span { start, end: !end });
            }
        }
    }
}

/// For each open range, the least value that has been added since it opened.
///
/// A range that opened earlier has seen more values, so its minimum is no higher. Ranges with the same minimum share
/// an entry, and a new value merges only the latest entries. No step therefore looks at all the open ranges.
#[derive(Clone, Default)]
struct MinimumSince {
    /// Each shared minimum, by the time at which the first of its ranges opened.
    entries: BTreeMap<u64, SharedMinimum>,
    /// The ranges that have seen no value yet: when the first of them opened, and how many they are.
    fresh: Option<(u64, u64)>,
}

#[derive(Clone, Copy)]
struct SharedMinimum {
    value: u64,
    ranges: u64,
}

impl MinimumSince {
    fn open(&mut self, time: u64, ranges: u64) {
        self.fresh.get_or_insert((time, 0)).1 += ranges;
    }

    fn add(&mut self, value: u64) {
        let (mut since, mut ranges) = self.fresh.take().unwrap_or((u64::MAX, 0));
        while let Some(latest) = self.entries.last_entry().filter(|it| it.get().value >= value) {
            since = *latest.key();
            ranges += latest.remove().ranges;
        }
        if ranges > 0 {
            self.entries.insert(since, SharedMinimum { value, ranges });
        }
    }

    fn close(&mut self, opened_at: u64) -> Option<u64> {
        if let Some((_, ranges)) = self.fresh.as_mut().filter(|(since, _)| *since <= opened_at) {
            *ranges -= 1;
            return None;
        }
        let (&since, shared) = self.entries.range_mut(..=opened_at).next_back()?;
        shared.ranges -= 1;
        let SharedMinimum { value, ranges } = *shared;
        if ranges == 0 {
            self.entries.remove(&since);
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// At each step a range opens, a value is added, or any open range closes.
        #[test]
        fn each_range_gets_the_least_value_since_it_opened(steps in prop::collection::vec((0..3u8, 0..50usize), 0..120)) {
            let mut minimum = MinimumSince::default();
            let mut open: Vec<(u64, Option<u64>)> = Vec::new();
            for (time, (action, number)) in (1..).zip(steps) {
                let value = number as u64;
                if action == 0 {
                    minimum.open(time, 1);
                    open.push((time, None));
                } else if action == 1 {
                    minimum.add(value);
                    open.iter_mut().for_each(|(_, least)| *least = Some(least.unwrap_or(value).min(value)));
                } else if !open.is_empty() {
                    let (opened_at, least) = open.remove(number % open.len());
                    prop_assert_eq!(minimum.close(opened_at), least);
                }
                prop_assert!(minimum.entries.len() <= open.len());
            }
        }
    }
}
