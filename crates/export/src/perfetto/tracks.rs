//! The tree of tracks, and placing slices on them.
//!
//! Perfetto silently misreads slices that overlap on a track without nesting, and touching ones that
//! are written out of order. So a track has as many lanes as it needs, which Perfetto draws as one,
//! and each lane's beginnings and ends are written in order.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashMap;
use model::Span;
use timeline::{Catalog, CounterSeries, ProcessInfo};

use super::proto::*;
use super::writer::{Slice, Writer};
use crate::{FinishedFile, Result, agents};

/// Only this many lanes are searched one by one, since a program that never ends its ranges needs a lane for each.
const SEARCHED_LANES: usize = 32;

/// A track within a process. `Thread` holds a thread's id, and in the other tuple variants the first number is an agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track<'a> {
    Process,
    Thread(u32),
    /// Start/end ranges, which belong to no thread.
    Ranges,
    Untimed,
    Losses,
    Agent(u32),
    Projections(u32),
    Stream(u32, u32),
    Queue(u32, u32),
    CopyQueue(u32, u32),
    CopyBytes(u32),
    AllocatedBytes(u32),
    ScratchBytes(u32),
    /// A hardware counter, with its name and unit.
    Counter(u32, &'a str, &'a str),
    /// One of the program's own counters, by the indices in a [`timeline::CounterSample`].
    MarkerCounter {
        process: u32,
        series: u32,
    },
}

#[derive(Default)]
struct TrackState {
    /// Each lane's uuid and the ends of its open slices, the innermost last.
    lanes: Vec<(u64, Vec<u64>)>,
    /// The lanes after the searched ones, by when each is free.
    overflow_lanes: BinaryHeap<Reverse<(u64, usize)>>,
    /// For a track of bytes, its present value, and the amounts that it will fall by at later times.
    level: u64,
    falls: BinaryHeap<Reverse<(u64, u64)>>,
}

pub struct Tracks<'a> {
    pub writer: Writer<'a>,
    catalog: &'a Catalog,
    /// The last image of each pid, whose names the pid's tracks take.
    processes: HashMap<u32, &'a ProcessInfo>,
    /// Each track's state, by pid. The images of a process that calls `exec` share a pid, and so share their tracks.
    states: BTreeMap<(u32, Track<'a>), TrackState>,
}

impl<'a> Tracks<'a> {
    pub fn new(writer: Writer<'a>, catalog: &'a Catalog) -> Self {
        let processes = catalog.processes.iter().map(|info| (info.process.pid, info)).collect();
        Self { writer, catalog, processes, states: BTreeMap::new() }
    }

    /// A track's slices must come in order of start, an enclosing one first.
    pub fn slice(&mut self, pid: u32, track: Track<'a>, span: Span, slice: &Slice) {
        let nests = matches!(track, Track::Thread(_) | Track::Projections(_));
        let TrackState { lanes, overflow_lanes, .. } = self.states.entry((pid, track)).or_default();
        let mut has_room = |(uuid, ends): &mut (u64, Vec<u64>)| {
            while let Some(end) = ends.pop_if(|end| *end <= span.start) {
                self.writer.end(*uuid, end);
            }
            ends.last().is_none_or(|&end| nests && span.end <= end)
        };
        let free = lanes.iter_mut().take(SEARCHED_LANES).position(&mut has_room).or_else(|| {
            let Reverse((_, lane)) =
                PeekMut::pop(overflow_lanes.peek_mut().filter(|next| next.0.0 <= span.start)?);
            has_room(&mut lanes[lane]).then_some(lane)
        });
        let lane = free.unwrap_or_else(|| self.add_lane(pid, track));
        let TrackState { lanes, overflow_lanes, .. } = self.states.entry((pid, track)).or_default();
        overflow_lanes.extend((lane >= SEARCHED_LANES).then_some(Reverse((span.end, lane))));
        let (uuid, ends) = &mut lanes[lane];
        if span.start == span.end {
            self.writer.begin(INSTANT, *uuid, span.start, slice);
        } else {
            ends.push(span.end);
            self.writer.begin(SLICE_BEGIN, *uuid, span.start, slice);
        }
    }

    pub fn set(&mut self, pid: u32, track: Track<'a>, time: u64, value: f64) {
        let uuid = self.uuid(pid, track);
        self.writer.counter(uuid, time, value);
    }

    /// Raises or lowers a count of bytes from `time` on.
    pub fn adjust(&mut self, pid: u32, track: Track<'a>, time: u64, rises: bool, bytes: u64) {
        let uuid = self.uuid(pid, track);
        let state = self.states.entry((pid, track)).or_default();
        state.fall_until(time, uuid, &mut self.writer);
        state.level = if rises {
            state.level.saturating_add(bytes)
        } else {
            state.level.saturating_sub(bytes)
        };
        self.writer.counter(uuid, time, state.level as f64);
    }

    /// Raises a count of bytes for the length of `span`.
    pub fn raise(&mut self, pid: u32, track: Track<'a>, span: Span, bytes: u64) {
        self.adjust(pid, track, span.start, true, bytes);
        self.states.entry((pid, track)).or_default().falls.push(Reverse((span.end, bytes)));
    }

    /// Ends what is still open, and completes the file.
    pub fn finish(mut self) -> Result<FinishedFile> {
        for state in self.states.values_mut() {
            for (uuid, ends) in &mut state.lanes {
                ends.drain(..).rev().for_each(|end| self.writer.end(*uuid, end));
            }
            state.fall_until(u64::MAX, state.lanes[0].0, &mut self.writer);
        }
        self.writer.finish()
    }

    fn uuid(&mut self, pid: u32, track: Track<'a>) -> u64 {
        if self.states.entry((pid, track)).or_default().lanes.is_empty() {
            self.add_lane(pid, track);
        }
        self.states[&(pid, track)].lanes[0].0
    }

    /// Returns the new lane's index.
    fn add_lane(&mut self, pid: u32, track: Track<'a>) -> usize {
        let lane = self.states[&(pid, track)].lanes.len();
        let descriptor = self.describe(pid, track, lane);
        let uuid = self.writer.track(descriptor);
        self.states.entry((pid, track)).or_default().lanes.push((uuid, Vec::new()));
        lane
    }

    fn describe(&mut self, pid: u32, track: Track<'a>, lane: usize) -> TrackDescriptor {
        let catalog = self.catalog;
        let info = self.processes.get(&pid).copied();
        let program = info.and_then(|info| info.process.names().last()).unwrap_or_default();
        let on = |agent| format!("Agent [{agent}] ({})", agents::by_type(agent).0);
        let bytes = || Some(CounterDescriptor { unit: Some(UNIT_BYTES), unit_name: None });
        let (parent, rank, name, counter) = match track {
            Track::Process => {
                let cmdline = info.map(|info| info.process.command.clone()).unwrap_or_default();
                let label = info.map(|info| info.position.label()).unwrap_or_default();
                let process = ProcessDescriptor {
                    pid: Some(pid as i32),
                    cmdline,
                    process_name: Some(format!("{label} {program}").trim_start().into()),
                };
                return TrackDescriptor { process: Some(process), ..Default::default() };
            }
            Track::Thread(tid) if lane == 0 => {
                let named = info.and_then(|info| info.thread_names.get(&tid)).map(String::as_str);
                let name = named.unwrap_or(if tid == pid { program } else { "Thread" });
                let thread = ThreadDescriptor {
                    pid: Some(pid as i32),
                    tid: Some(tid as i32),
                    thread_name: Some(name.into()),
                };
                let parent_uuid = Some(self.uuid(pid, Track::Process));
                return TrackDescriptor { thread: Some(thread), parent_uuid, ..Default::default() };
            }
            Track::Thread(tid) => (track, 0, format!("Crossing ranges of thread {tid}"), None),
            Track::Ranges => (Track::Process, 0, "Start/end ranges".into(), None),
            Track::Untimed => (Track::Process, 0, "Work without times".into(), None),
            Track::Losses => (Track::Process, 0, "Lost data".into(), None),
            Track::Agent(agent) => {
                let (kind, number) = agents::by_type(agent);
                let [_, _, product, _] = agents::names(&catalog.agents[agent as usize]);
                (Track::Process, 0, format!("{kind} {number}: {product}"), None)
            }
            Track::Projections(agent) => (Track::Agent(agent), 0, "Marker ranges".into(), None),
            Track::Stream(agent, stream) => {
                (Track::Agent(agent), 1 + stream, format!("Stream {stream}"), None)
            }
            Track::Queue(agent, queue) => {
                (Track::Agent(agent), 1 + queue, format!("Compute queue {queue}"), None)
            }
            Track::CopyQueue(agent, queue) => {
                (Track::Agent(agent), 1 + queue, format!("Copy queue {queue}"), None)
            }
            Track::CopyBytes(agent) => {
                (Track::Agent(agent), u32::MAX, format!("COPY BYTES to {}", on(agent)), bytes())
            }
            Track::AllocatedBytes(agent) => {
                (Track::Agent(agent), u32::MAX, format!("ALLOCATE BYTES on {}", on(agent)), bytes())
            }
            Track::ScratchBytes(agent) => {
                (Track::Agent(agent), u32::MAX, format!("SCRATCH MEMORY on {}", on(agent)), bytes())
            }
            Track::MarkerCounter { process, series } => {
                let definitions = &catalog.processes[process as usize].definitions;
                let CounterSeries { domain, name, unit } = &definitions.series[series as usize];
                let name =
                    if domain.is_empty() { name.clone() } else { format!("{domain}: {name}") };
                let unit_name = (!unit.is_empty()).then(|| unit.clone());
                (Track::Process, 0, name, Some(CounterDescriptor { unit: None, unit_name }))
            }
            Track::Counter(agent, name, unit) => {
                let counter = CounterDescriptor { unit: None, unit_name: Some(unit.into()) };
                (
                    Track::Agent(agent),
                    u32::MAX,
                    format!("Agent [{agent}] PMC {name}"),
                    Some(counter),
                )
            }
        };
        let has_lanes = counter.is_none() && !matches!(track, Track::Agent(_));
        TrackDescriptor {
            parent_uuid: Some(self.uuid(pid, parent)),
            sibling_order_rank: Some(rank.try_into().unwrap_or(i32::MAX)),
            child_ordering: matches!(track, Track::Agent(_)).then_some(ORDER_BY_RANK),
            sibling_merge_behavior: has_lanes.then_some(MERGE_BY_KEY),
            sibling_merge_key: has_lanes.then(|| name.clone()),
            name: Some(name),
            counter,
            ..Default::default()
        }
    }
}

impl TrackState {
    fn fall_until(&mut self, time: u64, uuid: u64, writer: &mut Writer) {
        while let Some(&Reverse((at, bytes))) = self.falls.peek().filter(|fall| fall.0.0 <= time) {
            self.falls.pop();
            self.level = self.level.saturating_sub(bytes);
            writer.counter(uuid, at, self.level as f64);
        }
    }
}
