//! Tying work in a conditional node to its launch, where CUPTI gives it no correlation id.
//!
//! The launches of one executable graph run in turn, but the host can be many launches ahead, so the times of
//! the calls do not say which one was running. Each launch is therefore followed on its stream by a tiny
//! memset of our own, the end marker, whose record says when the launch had ended. The trace does not show it.

use std::collections::VecDeque;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use model::{Allocation, Record};

use crate::abi::Handle;
use crate::abi::cuda::CU_STREAM_CAPTURE_MODE_RELAXED;
use crate::driver::Driver;
use crate::error::Result;

/// An odd size, so that a later allocation of the program's at the same address is not taken for ours.
const MARKER_BYTES: usize = 3;
/// How many launches of a graph are remembered. The driver's queue holds far fewer.
const MOST_LAUNCHES: usize = 1 << 16;
/// How many destroyed graphs are remembered, for the sake of records that come late.
const MOST_DESTROYED_GRAPHS: usize = 1 << 10;
/// How many records are held back. An end marker is never this far behind the work that came after it.
const MOST_HELD: usize = 1 << 18;

/// The memory that end markers write to.
#[derive(Default)]
pub struct EndMarkers(Mutex<MarkerMemory>);

#[derive(Default)]
struct MarkerMemory {
    /// The address of each context's marker memory, by context id. The driver frees it with its context.
    by_context: HashMap<u32, u64>,
    addresses: HashSet<u64>,
}

impl EndMarkers {
    /// # Safety
    /// `stream` must be a handle that the program is passing to the driver, in the current context.
    pub unsafe fn enqueue(&self, driver: &Driver, context_id: u32, stream: Handle) -> Result<()> {
        let address = self.address_in(driver, context_id)?;
        // SAFETY: the memory is ours, and the stream is the caller's promise.
        unsafe { driver.cuMemsetD8Async(address, 0, MARKER_BYTES, stream) }
    }

    pub fn owns(&self, allocation: &Allocation) -> bool {
        allocation.bytes == MARKER_BYTES as u64
            && host::lock(&self.0).addresses.contains(&allocation.address)
    }

    fn address_in(&self, driver: &Driver, context_id: u32) -> Result<u64> {
        // The lock is held while allocating, so that `owns` is not asked about the address before it is known.
        let mut memory = host::lock(&self.0);
        if let Some(&address) = memory.by_context.get(&context_id) {
            return Ok(address);
        }
        let mut address = 0;
        // In any stricter mode, allocating would invalidate a stream capture on another thread.
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the arguments are valid places for results.
        unsafe {
            driver.cuThreadExchangeStreamCaptureMode(&mut mode)?;
            let allocated = driver.cuMemAlloc_v2(&mut address, MARKER_BYTES);
            driver.cuThreadExchangeStreamCaptureMode(&mut mode).and(allocated)?;
        }
        memory.by_context.insert(context_id, address);
        memory.addresses.insert(address);
        Ok(address)
    }
}

struct ConditionalLaunch {
    correlation: u64,
    called_at: u64,
    /// When its end marker ran. Until that record comes, it is the time of a later launch's marker, if any.
    ended_by: Option<u64>,
    has_end_marker: bool,
}

/// The launch that a piece of conditional work is taken to belong to.
struct Owner {
    correlation: u64,
    /// No record that is yet to come can change the answer.
    is_certain: bool,
}

/// The launches of graphs that have conditional nodes, and the work that is waiting to learn its launch.
#[derive(Default)]
pub struct ConditionalLaunches {
    /// The launches of each executable graph, by its id, in the order in which they were made.
    by_graph: HashMap<u32, VecDeque<ConditionalLaunch>>,
    /// The graph of each launch whose end marker has yet to come, by correlation id.
    unended: HashMap<u64, u32>,
    held: Vec<Record>,
    destroyed_graphs: VecDeque<u32>,
}

impl ConditionalLaunches {
    pub fn add_launch(&mut self, graph: u32, correlation: u64, called_at: u64) {
        let launches = self.by_graph.entry(graph).or_default();
        if launches.len() == MOST_LAUNCHES {
            launches.pop_front();
        }
        launches.push_back(ConditionalLaunch {
            correlation,
            called_at,
            ended_by: None,
            has_end_marker: false,
        });
        self.unended.insert(correlation, graph);
    }

    pub fn awaits_end_marker(&self, correlation: u64) -> bool {
        self.unended.contains_key(&correlation)
    }

    /// Forgets a launch that failed.
    pub fn remove_launch(&mut self, correlation: u64) {
        if let Some(launches) =
            self.unended.remove(&correlation).and_then(|graph| self.by_graph.get_mut(&graph))
        {
            launches.pop_back_if(|launch| launch.correlation == correlation);
        }
    }

    pub fn graph_destroyed(&mut self, graph: u32) {
        if self.by_graph.contains_key(&graph) {
            self.destroyed_graphs.push_back(graph);
        }
        let is_over_limit = self.destroyed_graphs.len() > MOST_DESTROYED_GRAPHS;
        if let Some(oldest) = self.destroyed_graphs.pop_front_if(|_| is_over_limit) {
            self.by_graph.remove(&oldest);
        }
    }

    /// Takes the end markers out of `records`, and gives conditional work its launch's correlation id. Work
    /// whose launch is not yet certain is held back for a later batch, unless this `is_last`.
    pub fn correlate(&mut self, records: &mut Vec<Record>, is_last: bool) {
        if self.by_graph.is_empty() {
            return;
        }
        let count_with_markers = records.len();
        records.retain(|record| !self.take_end_marker(record));
        // Only an end marker can settle held work, so a long loop is not searched again for each buffer.
        let has_end_marker = records.len() < count_with_markers;
        let mut work =
            if has_end_marker || is_last { std::mem::take(&mut self.held) } else { Vec::new() };
        work.extend(records.extract_if(.., |record| lacks_launch(record)));
        for mut record in work {
            let owner = self.owner_of(&record);
            record.correlation = owner.as_ref().map_or(0, |owner| owner.correlation);
            let must_wait = !is_last && owner.is_some_and(|owner| !owner.is_certain);
            if must_wait { self.held.push(record) } else { records.push(record) }
        }
        if self.held.len() > MOST_HELD {
            records.extend(self.held.drain(..MOST_HELD / 2));
        }
    }

    fn take_end_marker(&mut self, record: &Record) -> bool {
        let is_plain_memset =
            matches!(record.body, model::Body::Memset(memset) if memset.placement.graph.is_none());
        let Some(graph) =
            is_plain_memset.then(|| self.unended.remove(&record.correlation)).flatten()
        else {
            return false;
        };
        let launches = self.by_graph.entry(graph).or_default();
        let found = launches.binary_search_by_key(&record.correlation, |launch| launch.correlation);
        if let (Ok(index), Some(_)) = (found, record.span.duration()) {
            // Earlier launches whose markers are late or lost had ended by then too.
            let unmarked = launches.range_mut(..=index).rev().take_while(|it| !it.has_end_marker);
            unmarked.for_each(|launch| launch.ended_by = Some(record.span.start));
            launches[index].has_end_marker = true;
        }
        true
    }

    /// The first launch that is not known to have ended before the work began.
    fn owner_of(&self, work: &Record) -> Option<Owner> {
        let launches = self.by_graph.get(&graph_of(work)?)?;
        // Work with no times had not ended, so it belongs to the launch that was running last.
        let start = work.span.duration().map_or(u64::MAX, |_| work.span.start);
        let ended =
            launches.partition_point(|launch| launch.ended_by.is_some_and(|end| end <= start));
        let launch = launches.get(ended).or(launches.back())?;
        let is_certain = launch.has_end_marker
            || launches.get(ended + 1).is_none_or(|next| next.called_at > start);
        Some(Owner { correlation: launch.correlation, is_certain })
    }
}

/// Whether a record is of a graph's work, and yet is tied to no launch.
pub fn lacks_launch(record: &Record) -> bool {
    record.correlation == 0 && graph_of(record).is_some()
}

fn graph_of(record: &Record) -> Option<u32> {
    Some(record.body.placement()?.graph?.graph)
}

#[cfg(test)]
mod tests {
    use model::{Body, GraphNode, Memory, MemoryKind, Memset, Placement, Span};

    use super::*;

    fn memset(correlation: u64, start: u64, graph: Option<u32>) -> Record {
        let graph = graph.map(|graph| GraphNode { graph, node: 1, order: 0 });
        let body = Body::Memset(Memset {
            placement: Placement { graph, ..Placement::default() },
            destination: Memory { device: Some(0), kind: MemoryKind::Device },
            bytes: 1,
            value: 0,
        });
        Record::new(Span::instant(start), 0, correlation, body)
    }

    #[test]
    fn work_waits_until_the_end_markers_say_which_launch_was_running() {
        let mut launches = ConditionalLaunches::default();
        for (correlation, called_at) in [(1, 10), (2, 20), (3, 30)] {
            launches.add_launch(7, correlation, called_at);
        }
        let mut deliver = |mut records: Vec<Record>, is_last| {
            launches.correlate(&mut records, is_last);
            Vec::from_iter(records.iter().map(|record| (record.span.start, record.correlation)))
        };
        let body = |start| memset(0, start, Some(7));
        assert_eq!(deliver([15, 40, 60, 80].map(body).into(), false), [(15, 1)]);
        assert_eq!(
            deliver(vec![memset(1, 50, None), memset(9, 55, None)], false),
            [(55, 9), (40, 1)]
        );
        assert_eq!(deliver(vec![memset(2, 70, None)], false), [(60, 2), (80, 3)]);
        assert_eq!(deliver(vec![memset(0, 90, Some(8))], true), [(90, 0)]);
    }

    fn queued_launches(count: u64) -> ConditionalLaunches {
        let mut launches = ConditionalLaunches::default();
        (1..=count).for_each(|correlation| launches.add_launch(7, correlation, correlation));
        launches
    }

    #[test]
    fn a_lost_end_marker_does_not_misplace_the_work_of_later_launches() {
        for lost in 1..=5 {
            let markers = (1..=8).filter(|&launch| launch != lost);
            let mut records =
                Vec::from_iter(markers.map(|launch| memset(launch, launch * 100, None)));
            records.push(memset(0, 650, Some(7)));
            queued_launches(8).correlate(&mut records, false);
            assert_eq!(Vec::from_iter(records.iter().map(|record| record.correlation)), [7]);
        }
    }

    #[test]
    fn a_long_loop_is_not_held_in_memory_to_its_end() {
        let mut launches = queued_launches(2);
        let mut records = vec![memset(0, 50, Some(7)); MOST_HELD + 1];
        launches.correlate(&mut records, false);
        assert_eq!(records.len(), MOST_HELD / 2);
        assert!(records.iter().all(|record| record.correlation == 1));
    }
}
