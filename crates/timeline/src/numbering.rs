//! From one process's own ids to small numbers in the order of first use.
//!
//! Each process is numbered from 1 by itself, so that processes can be joined in parallel. [`crate::merge`] then adds
//! the totals of the processes before it.

use foldhash::{HashMap, HashSet};
use model::{Placement, Renumber};
use serde::{Deserialize, Serialize};

use crate::catalog::LocalIds;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Numbering {
    pub last_id: u64,
    pub last_dispatch: u64,
    pub contexts: Sequence,
    pub streams: Sequence,
    pub queues: Sequence,
    /// The process's threads, in the order in which they were first seen.
    pub threads: Vec<u32>,
    seen_threads: HashSet<u32>,
    /// The last thread that was noted, which is nearly always the next.
    recent_thread: u32,
}

/// Numbers ids from 1. Each id is unique only together with its owner, such as a stream's context.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sequence(HashMap<(u32, u32), u32>);

impl Sequence {
    fn number(&mut self, owner: u32, id: u32) -> u32 {
        let next = self.count() + 1;
        *self.0.entry((owner, id)).or_insert(next)
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }
}

impl Numbering {
    #[inline]
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    #[inline]
    pub fn next_dispatch(&mut self) -> u64 {
        self.last_dispatch += 1;
        self.last_dispatch
    }

    #[inline]
    pub fn note_thread(&mut self, thread: u32) {
        if thread != self.recent_thread {
            self.recent_thread = thread;
            self.threads.extend(self.seen_threads.insert(thread).then_some(thread));
        }
    }
}

/// A device, a context, a stream and a queue.
type Place = [u32; 4];

/// Renumbers the ids in one process's records.
pub struct ProcessIds<'a> {
    local: &'a LocalIds,
    pub numbering: Numbering,
    /// The last place that was renumbered, and what it became. Most work runs where the work before it did.
    recent_place: Option<(Place, Place)>,
}

impl<'a> ProcessIds<'a> {
    pub fn new(local: &'a LocalIds, numbering: Numbering) -> Self {
        Self { local, numbering, recent_place: None }
    }

    #[inline(never)]
    fn renumber_place(&mut self, mut placement: Placement) -> Option<Place> {
        let own_queue = placement.queue;
        self.stream(&mut placement)?;
        let queue = self.numbering.queues.number(placement.context, own_queue);
        Some([placement.device, placement.context, placement.stream, queue])
    }
}

#[inline]
fn look_up(indices: &HashMap<u32, u32>, id: &mut u32) -> Option<()> {
    *id = *indices.get(id)?;
    Some(())
}

impl Renumber for ProcessIds<'_> {
    fn device(&mut self, device: &mut u32) -> Option<()> {
        look_up(&self.local.agents, device)
    }

    fn context(&mut self, context: &mut u32) {
        *context = self.numbering.contexts.number(0, *context);
    }

    #[inline]
    fn function(&mut self, function: &mut u32) -> Option<()> {
        look_up(&self.local.functions, function)
    }

    #[inline]
    fn kernel_symbol(&mut self, symbol: &mut u32) -> Option<()> {
        look_up(&self.local.kernels, symbol)
    }

    fn counter_set(&mut self, set: &mut u32) -> Option<()> {
        look_up(&self.local.counter_sets, set)
    }

    /// The default stream of every context is stream 0.
    fn stream(&mut self, placement: &mut Placement) -> Option<()> {
        let is_default =
            self.local.default_streams.get(&placement.context) == Some(&placement.stream);
        self.context(&mut placement.context);
        self.device(&mut placement.device)?;
        let streams = &mut self.numbering.streams;
        placement.stream =
            if is_default { 0 } else { streams.number(placement.context, placement.stream) };
        placement.queue = 0;
        Some(())
    }

    #[inline]
    fn queue(&mut self, placement: &mut Placement) -> Option<()> {
        let own = [placement.device, placement.context, placement.stream, placement.queue];
        let renumbered = match self.recent_place {
            Some((recent, renumbered)) if recent == own => renumbered,
            _ => self.renumber_place(*placement)?,
        };
        self.recent_place = Some((own, renumbered));
        [placement.device, placement.context, placement.stream, placement.queue] = renumbered;
        Some(())
    }
}
