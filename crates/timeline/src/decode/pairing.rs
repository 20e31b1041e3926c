//! Pairing the two ends of one process's marker ranges.
//!
//! Nearly every range is paired in memory as its end arrives. The exceptions go to a sorter that brings their two
//! ends together: an end that is read before its start, and the open ranges of a program that never closes any.

use std::path::Path;

use foldhash::HashMap;
use model::{
    Attributes, Interner, MarkerAction, MarkerEvent, Range, RangeKind, RawPayload, Span, Text,
};
use serde::{Deserialize, Serialize};

use super::paired::PairedRange;
use crate::error::Result;
use crate::sorter::{Sortable, Sorter};

/// The memory that open ranges may take before they are moved to the sorter.
const OPEN_BYTES: usize = 8 << 20;

/// The memory that an open range takes.
#[inline]
fn bytes_of(open: &PairedRange) -> usize {
    size_of::<PairedRange>() + open.heap_bytes()
}

#[inline(always)]
fn closed(mut open: PairedRange, end: u64, structured: Vec<RawPayload>) -> PairedRange {
    open.span = Span::checked(open.span.start, end);
    if structured.is_empty() { open } else { open.with_payloads(structured) }
}

/// What the two ends of a range have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum RangeId {
    Started(u64),
    Pushed { stack: u64, depth: u64 },
}

/// One end of a range that could not be paired in memory.
#[derive(Serialize, Deserialize)]
struct Leftover {
    id: RangeId,
    opens: bool,
    edge: PairedRange,
}

impl Sortable for Leftover {
    type Key = (RangeId, u64);

    fn key(&self) -> Self::Key {
        (self.id, self.edge.span.start)
    }

    fn heap_bytes(&self) -> usize {
        self.edge.heap_bytes()
    }
}

/// A thread and a domain. Each such pair has a stack of its own.
type StackKey = (u32, Text);

#[derive(Default)]
struct Stack {
    /// The pushes that are still in memory, the innermost last.
    pushes: Vec<PairedRange>,
    /// How many pushes below those are in the sorter.
    evicted: u64,
    /// The stack's number in the sorter, while any of its pushes are there.
    number: u64,
}

/// The pops and ends that had no open range.
#[derive(Default)]
pub(crate) struct StrayEnds {
    pub all: u64,
    /// How many of them are in the domain of collective calls.
    pub of_collectives: u64,
}

impl StrayEnds {
    #[cold]
    fn add(&mut self, domain: &str) {
        self.all += 1;
        self.of_collectives += u64::from(domain == model::Marker::COLLECTIVE_DOMAIN);
    }
}

pub struct RangePairer {
    interner: Interner,
    /// The stack of the last push or pop, which is nearly always that of the next.
    current_key: StackKey,
    current_stack: Stack,
    other_stacks: HashMap<StackKey, Stack>,
    started: HashMap<u64, PairedRange>,
    open_bytes: usize,
    max_open_bytes: usize,
    stacks_evicted: u64,
    leftovers: Sorter<Leftover>,
    stray_ends: StrayEnds,
    /// The chunk that markers are now coming from.
    pub(crate) chunk: u32,
}

impl RangePairer {
    pub fn new(spill_folder: &Path) -> Self {
        Self {
            interner: Interner::default(),
            current_key: (0, Text::EMPTY),
            current_stack: Stack::default(),
            other_stacks: HashMap::default(),
            started: HashMap::default(),
            open_bytes: 0,
            max_open_bytes: OPEN_BYTES,
            stacks_evicted: 0,
            leftovers: Sorter::new(spill_folder),
            stray_ends: StrayEnds::default(),
            chunk: 0,
        }
    }

    /// Returns the mark, or the range that the marker completes. A thread's markers must come in the order in which
    /// it made them.
    #[inline(always)]
    pub fn add(&mut self, event: &MarkerEvent, structured: Vec<RawPayload>) -> Option<PairedRange> {
        match event.marker.action {
            MarkerAction::Mark => return Some(self.edge(event, RangeKind::Mark, structured)),
            MarkerAction::Push => {
                let push = self.edge(event, RangeKind::PushPop, structured);
                self.open_bytes += bytes_of(&push);
                self.stack_of(event).pushes.push(push);
            }
            MarkerAction::Start => {
                let start = self.edge(event, RangeKind::StartEnd, structured);
                self.open_bytes += bytes_of(&start);
                if let Some(edge) = self.started.insert(event.range, start) {
                    self.leftovers.push(Leftover {
                        id: RangeId::Started(event.range),
                        opens: true,
                        edge,
                    });
                }
            }
            MarkerAction::Pop => return self.pop(event, structured),
            MarkerAction::End => return self.end(event, structured),
        }
        if self.open_bytes > self.max_open_bytes {
            self.evict();
        }
        None
    }

    #[inline(always)]
    fn edge(
        &mut self,
        event: &MarkerEvent,
        kind: RangeKind,
        structured: Vec<RawPayload>,
    ) -> PairedRange {
        let marker = &event.marker;
        let range = Range {
            kind,
            domain: self.interner.intern(marker.domain),
            text: self.interner.intern(marker.text),
            category: marker.category,
            payload: marker.payload,
            structured,
            unfinished: false,
        };
        PairedRange::new(
            Span::instant(event.time),
            event.thread,
            self.chunk,
            range,
            Attributes::default(),
        )
    }

    #[inline]
    fn stack_of(&mut self, event: &MarkerEvent) -> &mut Stack {
        let key = (event.thread, self.interner.intern(event.marker.domain));
        if key != self.current_key {
            self.switch_stack(key);
        }
        &mut self.current_stack
    }

    #[inline(never)]
    fn switch_stack(&mut self, key: StackKey) {
        let next_stack = self.other_stacks.remove(&key).unwrap_or_default();
        let previous_stack = std::mem::replace(&mut self.current_stack, next_stack);
        let previous_key = std::mem::replace(&mut self.current_key, key);
        if !previous_stack.pushes.is_empty() || previous_stack.evicted > 0 {
            self.other_stacks.insert(previous_key, previous_stack);
        }
    }

    #[inline(always)]
    fn pop(&mut self, event: &MarkerEvent, structured: Vec<RawPayload>) -> Option<PairedRange> {
        let stack = self.stack_of(event);
        if let Some(push) = stack.pushes.pop() {
            self.open_bytes -= bytes_of(&push);
            return Some(closed(push, event.time, structured));
        }
        if stack.evicted == 0 {
            self.stray_ends.add(event.marker.domain);
            return None;
        }
        stack.evicted -= 1;
        let id = RangeId::Pushed { stack: stack.number, depth: stack.evicted };
        self.add_leftover_end(id, event, structured);
        None
    }

    fn end(&mut self, event: &MarkerEvent, structured: Vec<RawPayload>) -> Option<PairedRange> {
        if self.started.get(&event.range).is_none_or(|start| start.span.start > event.time) {
            self.add_leftover_end(RangeId::Started(event.range), event, structured);
            return None;
        }
        let start = self.started.remove(&event.range)?;
        self.open_bytes -= bytes_of(&start);
        Some(closed(start, event.time, structured))
    }

    #[cold]
    fn add_leftover_end(&mut self, id: RangeId, event: &MarkerEvent, structured: Vec<RawPayload>) {
        let edge = self.edge(event, RangeKind::Mark, structured);
        self.leftovers.push(Leftover { id, opens: false, edge });
    }

    /// Moves every open range to the sorter.
    #[cold]
    fn evict(&mut self) {
        for stack in self.other_stacks.values_mut().chain([&mut self.current_stack]) {
            if stack.evicted == 0 {
                self.stacks_evicted += 1;
                stack.number = self.stacks_evicted;
            }
            for edge in std::mem::take(&mut stack.pushes) {
                let id = RangeId::Pushed { stack: stack.number, depth: stack.evicted };
                self.leftovers.push(Leftover { id, opens: true, edge });
                stack.evicted += 1;
            }
        }
        for (id, edge) in std::mem::take(&mut self.started) {
            self.leftovers.push(Leftover { id: RangeId::Started(id), opens: true, edge });
        }
        self.open_bytes = 0;
    }

    /// Visits the ranges that [`Self::add`] did not return, each with the chunk in which it ended. Those that never
    /// ended have no such chunk, and last until `last_time`.
    pub(crate) fn finish(
        &mut self,
        last_time: u64,
        mut visit: impl FnMut(PairedRange, Option<u32>) -> Result<()>,
    ) -> Result<StrayEnds> {
        self.evict();
        self.other_stacks.clear();
        self.current_stack = Stack::default();
        let unfinished = |mut start: PairedRange| {
            start.unfinished = true;
            closed(start, last_time, Vec::new())
        };
        // The starts of one id that are still open. There are several only if the id was used again before it ended.
        let mut open: Vec<Leftover> = Vec::new();
        while let Some(next) = self.leftovers.pop()? {
            while let Some(start) = open.pop_if(|start| start.id != next.id) {
                visit(unfinished(start.edge), None)?;
            }
            if next.opens {
                open.push(next);
                continue;
            }
            let PairedRange { span, first_chunk: last_chunk, .. } = next.edge;
            let (end, _) = next.edge.into_range();
            match open.pop() {
                Some(start) => {
                    visit(closed(start.edge, span.start, end.structured), Some(last_chunk))?
                }
                None => self.stray_ends.add(&end.domain),
            }
        }
        open.into_iter().try_for_each(|start| visit(unfinished(start.edge), None))?;
        Ok(std::mem::take(&mut self.stray_ends))
    }
}

#[cfg(test)]
mod tests {
    use model::Marker;
    use proptest::prelude::*;

    use super::*;

    const LAST_TIME: u64 = 1000;

    /// An action, a thread, a domain and a range id. Each marker's time is its position, from 1.
    type Step = (MarkerAction, u32, &'static str, u64);

    /// Returns the ranges' spans in order, and the number of stray ends.
    fn pair(steps: &[Step], max_open_bytes: usize) -> (Vec<(u64, u64)>, u64) {
        let mut pairer = RangePairer { max_open_bytes, ..RangePairer::new(&std::env::temp_dir()) };
        let mut ranges = Vec::new();
        for (time, &(action, thread, domain, range)) in (1..).zip(steps) {
            let marker = Marker { action, domain, text: "", category: 0, payload: None };
            ranges.extend(pairer.add(&MarkerEvent { time, thread, range, marker }, Vec::new()));
        }
        let keep = |range, _| {
            ranges.push(range);
            Ok(())
        };
        let stray_ends = pairer.finish(LAST_TIME, keep).unwrap();
        let mut spans = Vec::from_iter(ranges.iter().map(|it| (it.span.start, it.span.end)));
        spans.sort();
        (spans, stray_ends.all)
    }

    #[test]
    fn each_thread_and_domain_has_a_stack_and_any_thread_may_end_a_started_range() {
        use MarkerAction::*;
        let steps = [
            (Push, 1, "", 0),
            (Push, 1, "io", 0),
            (Pop, 2, "", 0),
            (Pop, 1, "", 0),
            (Start, 1, "", 7),
            (End, 2, "", 7),
            (End, 2, "", 8),
        ];
        assert_eq!(pair(&steps, OPEN_BYTES), (vec![(1, 4), (2, LAST_TIME), (5, 6)], 2));
    }

    fn any_step() -> impl Strategy<Value = Step> {
        use MarkerAction::*;
        let action = prop::sample::select(vec![Push, Push, Pop, Pop, Start, End, Mark]);
        (action, 0..2u32, prop::sample::select(vec!["", "io"]), 0..4u64)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn running_short_of_memory_changes_no_pair(steps in prop::collection::vec(any_step(), 0..80), room in 0..6usize) {
            prop_assert_eq!(pair(&steps, room * size_of::<PairedRange>()), pair(&steps, OPEN_BYTES));
        }
    }
}
