//! The timeline's rows, and which of them an event goes in.

use foldhash::HashMap;
use model::{Body, RangeKind, Span};
use serde_json::{Value, json};
use timeline::{Catalog, Event};

use crate::agents::by_type;

/// The GPUs may have this many lanes, and so may the host.
const MOST_LANES: usize = 24;
const MOST_IDLE_LANES: usize = 8;
/// The kernels of one stream can overlap, and ranges nest. Each takes the first of this many lanes that is free.
const MOST_LEVELS_OF_STREAM: usize = 12;
const MOST_LEVELS_OF_HOST: usize = 6;

/// A group of lanes with one name. The order of the variants and their fields is the order on the page. Processes are
/// indices into the catalog.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    Steps,
    Idle {
        process: u32,
    },
    Stream {
        agent: u32,
        process: u32,
        stream: u32,
    },
    /// Start/end ranges belong to no thread, and have thread 0.
    Ranges {
        process: u32,
        thread: u32,
    },
    Calls {
        process: u32,
        thread: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub track: Track,
    level: usize,
}

#[derive(Default)]
pub struct Lanes {
    /// The lanes in the order of their first use. A lane is known by its index here.
    pub all: Vec<Lane>,
    /// For each level of a track, its lane and when the latest block in that lane ends.
    levels: HashMap<Track, Vec<(u32, u64)>>,
    /// How many blocks found no lane.
    pub left_out: u64,
}

impl Track {
    /// `None` for an event that the timeline does not show.
    #[inline]
    pub fn of(event: &Event) -> Option<Self> {
        let Event { process, thread, .. } = *event;
        match (&event.body, event.placement()) {
            (_, Some(at)) => Some(Self::Stream { agent: at.device, process, stream: at.stream }),
            (Body::Call(_), _) if event.ancestor == 0 => Some(Self::Calls { process, thread }),
            (Body::Range(range) | Body::Collective(range), _) => match range.kind {
                RangeKind::Mark => None,
                RangeKind::PushPop => Some(Self::Ranges { process, thread }),
                RangeKind::StartEnd => Some(Self::Ranges { process, thread: 0 }),
            },
            _ => None,
        }
    }

    /// What kind of block the track holds, as the page's script names it.
    fn kind(self) -> &'static str {
        match self {
            Self::Steps => "step",
            Self::Idle { .. } => "gap",
            Self::Stream { .. } => "work",
            Self::Ranges { .. } => "range",
            Self::Calls { .. } => "call",
        }
    }

    fn is_of_host(self) -> bool {
        matches!(self, Self::Ranges { .. } | Self::Calls { .. })
    }
}

impl Lanes {
    /// The lane for a block, if there is room for one. A track's blocks must come in the order of their starts.
    #[inline]
    pub fn place(&mut self, track: Track, span: Span) -> Option<u32> {
        let levels = self.levels.get_mut(&track).map_or(&mut [][..], Vec::as_mut_slice);
        let level = levels.len();
        if let Some((lane, end)) = levels.iter_mut().find(|(_, end)| *end <= span.start) {
            *end = span.end;
            return Some(*lane);
        }
        let most_levels =
            if track.is_of_host() { MOST_LEVELS_OF_HOST } else { MOST_LEVELS_OF_STREAM };
        if level == most_levels || !self.has_room_for(track) {
            self.left_out += 1;
            return None;
        }
        let lane = self.all.len() as u32;
        self.all.push(Lane { track, level });
        self.levels.entry(track).or_default().push((lane, span.end));
        Some(lane)
    }

    fn has_room_for(&self, new: Track) -> bool {
        let is_alike = |lane: &&Lane| {
            lane.track.kind() == new.kind() || lane.track.is_of_host() && new.is_of_host()
        };
        let most = if matches!(new, Track::Idle { .. }) { MOST_IDLE_LANES } else { MOST_LANES };
        self.all.iter().filter(is_alike).count() < most
    }
}

impl Lane {
    pub fn describe(self, catalog: &Catalog) -> Value {
        let (process, name) = match self.track {
            Track::Steps => (None, "Steps".into()),
            Track::Idle { process } => (Some(process), "GPU idle".into()),
            Track::Stream { agent, process, stream } => {
                (Some(process), format!("GPU {} stream {stream}", by_type(agent).1))
            }
            Track::Ranges { process, thread: 0 } => (Some(process), "Ranges".into()),
            Track::Ranges { process, thread } => (Some(process), format!("Thread {thread} ranges")),
            Track::Calls { process, thread } => (Some(process), format!("Thread {thread} calls")),
        };
        let owner = process.filter(|_| catalog.processes.len() > 1).map(|process| {
            let info = &catalog.processes[process as usize];
            info.position.rank.map_or_else(
                || format!("pid {}", info.process.pid),
                |rank| format!("rank {}", rank.number),
            )
        });
        json!({ "kind": self.track.kind(), "name": name, "process": process, "owner": owner, "level": self.level })
    }
}
