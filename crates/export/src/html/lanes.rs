//! The timeline's rows. When there are too many blocks, those that start close together become one.

use std::collections::BTreeMap;

use foldhash::HashMap;
use model::{Body, RangeKind, Span};
use serde_json::{Value, json};
use timeline::{Event, OTHER_NAMES};

use super::{cut, embedded};
use crate::RunContext;
use crate::agents::by_type;

const MOST_BLOCKS: usize = 50_000;
/// The GPUs may have this many lanes, and so may the host.
const MOST_LANES: usize = 24;
const DEEPEST_RANGE: usize = 6;
const NAMES_BYTES: usize = 400_000;
const LONGEST_NAME: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    /// An agent and a stream.
    Stream(u32, u32),
    /// A process, a thread or 0 for start/end ranges, and a depth or `CALLS`.
    Host(u32, u32, usize),
}

const CALLS: usize = usize::MAX;

struct Block {
    span: Span,
    events: u64,
    /// Their durations added up.
    busy: u64,
    /// The longest one's duration and name.
    longest: (u64, u32),
}

impl Block {
    fn absorb(&mut self, later: &Self) {
        self.span = self.span.joined(later.span);
        self.events += later.events;
        self.busy = self.busy.saturating_add(later.busy);
        self.longest = if later.longest.0 > self.longest.0 { later.longest } else { self.longest };
    }
}

#[derive(Default)]
struct Names {
    /// Names are numbered from 1, since 0 stands for those that did not fit.
    numbers: HashMap<String, u32>,
    bytes: usize,
}

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        let key = &name[..name.ceil_char_boundary(LONGEST_NAME + 1)];
        let next = self.numbers.len() as u32 + 1;
        match self.numbers.get(key) {
            Some(&known) => known,
            None if self.bytes >= NAMES_BYTES => 0,
            None => {
                self.bytes += embedded(&key.into()).len() + 1;
                *self.numbers.entry(key.to_owned()).or_insert(next)
            }
        }
    }
}

pub struct Lanes<'a> {
    run: &'a RunContext<'a>,
    lanes: BTreeMap<Lane, Vec<Block>>,
    blocks: usize,
    /// What starts within this long of a block joins it.
    resolution: u64,
    names: Names,
    /// By process and thread, when the range at each depth ends.
    range_ends: HashMap<(u32, u32), [u64; DEEPEST_RANGE]>,
    left_out: u64,
}

impl<'a> Lanes<'a> {
    pub fn new(run: &'a RunContext<'a>) -> Self {
        Self {
            run,
            lanes: BTreeMap::new(),
            blocks: 0,
            resolution: 0,
            names: Names::default(),
            range_ends: HashMap::default(),
            left_out: 0,
        }
    }

    pub fn add(&mut self, event: &Event) {
        let Some(span) = event.times() else { return };
        let lane = match (&event.body, event.placement()) {
            (_, Some(at)) => Some(Lane::Stream(at.device, at.stream)),
            (Body::Call(_), _) if event.ancestor == 0 => {
                Some(Lane::Host(event.process, event.thread, CALLS))
            }
            (Body::Range(range) | Body::Collective(range), _) if range.kind != RangeKind::Mark => {
                let thread = if range.kind == RangeKind::PushPop { event.thread } else { 0 };
                let ends = self.range_ends.entry((event.process, thread)).or_default();
                let depth = ends.iter().position(|&end| end <= span.start);
                depth
                    .inspect(|&depth| ends[depth] = span.end)
                    .map(|depth| Lane::Host(event.process, thread, depth))
            }
            _ => return,
        };
        let Some(lane) =
            lane.filter(|lane| self.lanes.contains_key(lane) || self.has_room_for(lane))
        else {
            self.left_out += 1;
            return;
        };
        let blocks = self.lanes.entry(lane).or_default();
        let length = span.end - span.start;
        let mut name = || self.names.number(&self.run.catalog.name(event, self.run.style.names));
        let block = |name| Block { span, events: 1, busy: length, longest: (length, name) };
        match blocks
            .last_mut()
            .filter(|last| span.start.saturating_sub(last.span.start) < self.resolution)
        {
            Some(last) => last.absorb(&block(if length > last.longest.0 { name() } else { 0 })),
            None => {
                blocks.push(block(name()));
                self.blocks += 1;
                if self.blocks > MOST_BLOCKS {
                    self.coarsen();
                }
            }
        }
    }

    fn has_room_for(&self, new: &Lane) -> bool {
        let is_alike = |lane: &&Lane| std::mem::discriminant(*lane) == std::mem::discriminant(new);
        self.lanes.keys().filter(is_alike).count() < MOST_LANES
    }

    fn coarsen(&mut self) {
        while self.blocks > MOST_BLOCKS * 3 / 4 {
            self.resolution = self.resolution.saturating_mul(2).max(1000);
            for blocks in self.lanes.values_mut() {
                blocks.dedup_by(|later, earlier| {
                    let is_close =
                        later.span.start.saturating_sub(earlier.span.start) < self.resolution;
                    is_close.then(|| earlier.absorb(later)).is_some()
                });
            }
            self.blocks = self.lanes.values().map(Vec::len).sum();
        }
    }

    pub fn data(&self) -> Value {
        let mut names = vec![OTHER_NAMES.to_owned(); self.names.numbers.len() + 1];
        self.names
            .numbers
            .iter()
            .for_each(|(name, &number)| names[number as usize] = cut(name, LONGEST_NAME));
        let lanes = self.lanes.iter().map(|(lane, blocks)| {
            let mut before = self.run.about.start;
            let blocks = blocks.iter().flat_map(|Block { span, events, busy, longest }| {
                let since =
                    span.start.wrapping_sub(std::mem::replace(&mut before, span.start)) as i64;
                let busy = if *events == 1 { 0 } else { *busy };
                [
                    since,
                    (span.end - span.start) as i64,
                    longest.1.into(),
                    *events as i64,
                    busy as i64,
                ]
            });
            json!({ "name": self.label(*lane), "blocks": blocks.collect::<Vec<_>>() })
        });
        json!({ "lanes": lanes.collect::<Vec<_>>(), "names": names, "resolution": self.resolution, "leftOut": self.left_out })
    }

    fn label(&self, lane: Lane) -> String {
        match lane {
            Lane::Stream(agent, stream) => format!("GPU {} stream {stream}", by_type(agent).1),
            Lane::Host(_, thread, CALLS) => format!("Thread {thread} calls"),
            Lane::Host(process, 0, 0) => format!(
                "Process {} ranges",
                self.run.catalog.processes[process as usize].process.pid
            ),
            Lane::Host(_, thread, 0) => format!("Thread {thread} ranges"),
            Lane::Host(..) => String::new(),
        }
    }
}
