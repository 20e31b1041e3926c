//! From a process's own ids to numbers that are unique in the run.

use foldhash::HashMap;
use record::{
    Allocation, Body, ContextChange, CopyBatch, GraphLaunch, Memory, MemoryCopy, MemoryFill,
    Placement, QueueScratch,
};

use crate::catalog::LocalIds;
use crate::{Graph, ScratchChange, What};

#[derive(Default)]
pub struct Numbering {
    last_id: u64,
    last_dispatch: u64,
    contexts: Sequence,
    streams: Sequence,
    queues: Sequence,
    /// Which is being read, if there are several.
    pub capture: Option<usize>,
    /// The capture that first had each pid or thread id, and the numbers that it has in the others.
    id_owners: HashMap<u32, usize>,
    stand_ins: HashMap<(usize, u32), u32>,
}

/// Numbers ids from 1, in the order in which they are first seen.
#[derive(Default)]
struct Sequence {
    numbers: HashMap<(u32, u32), u32>,
    /// Nearly always the one that is asked for next.
    latest: Option<((u32, u32), u32)>,
}

impl Sequence {
    #[inline]
    fn of(&mut self, owner: u32, id: u32) -> u32 {
        if let Some((_, number)) = self.latest.filter(|latest| latest.0 == (owner, id)) {
            return number;
        }
        let next = self.numbers.len() as u32 + 1;
        self.latest.insert(((owner, id), *self.numbers.entry((owner, id)).or_insert(next))).1
    }
}

/// Each method gives `None` if the record refers to a device that the capture lacks.
impl Numbering {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// A pid or thread id, or a new number if another capture has had it.
    #[inline]
    pub fn thread(&mut self, id: u32) -> u32 {
        /// Above any that Linux gives.
        const FIRST_STAND_IN: u32 = 10_000_000;
        match self.capture {
            Some(capture) if *self.id_owners.entry(id).or_insert(capture) != capture && id != 0 => {
                let next = FIRST_STAND_IN + self.stand_ins.len() as u32;
                *self.stand_ins.entry((capture, id)).or_insert(next)
            }
            _ => id,
        }
    }

    pub fn next_dispatch(&mut self) -> u64 {
        self.last_dispatch += 1;
        self.last_dispatch
    }

    #[inline]
    pub fn place(&mut self, placement: Placement, local: &LocalIds) -> Option<Placement> {
        let placed = self.place_on_stream(placement, local)?;
        Some(Placement { queue: self.queues.of(placed.context, placement.queue), ..placed })
    }

    #[inline]
    pub fn place_on_stream(&mut self, placement: Placement, local: &LocalIds) -> Option<Placement> {
        let context = self.contexts.of(local.index, placement.context);
        let is_default = local.default_streams.get(&placement.context) == Some(&placement.stream);
        Some(Placement {
            device: *local.agents.get(&placement.device)?,
            context,
            stream: if is_default { 0 } else { self.streams.of(context, placement.stream) },
            queue: 0,
            graph: placement.graph,
        })
    }

    /// For the records that need nothing but new numbers.
    #[inline]
    pub fn renumber(&mut self, body: Body, local: &LocalIds) -> Option<What> {
        let agent = |device| local.agents.get(&device).copied();
        let memory = |memory: Memory| {
            let device = memory.device.map_or(Some(None), |device| agent(device).map(Some))?;
            Some(Memory { device, ..memory })
        };
        Some(match body {
            Body::Copy(copy) => {
                let placement = self.place(copy.placement, local)?;
                let source = memory(copy.source)?;
                let destination = memory(copy.destination)?;
                What::Copy(MemoryCopy { placement, source, destination, ..copy }, CopyBatch::SINGLE)
            }
            Body::Fill(fill) => What::Fill(MemoryFill {
                placement: self.place(fill.placement, local)?,
                destination: memory(fill.destination)?,
                ..fill
            }),
            Body::Graph(GraphLaunch { placement, graph }) => What::Graph(Graph {
                launch: GraphLaunch { placement: self.place_on_stream(placement, local)?, graph },
                name: format!("graph {graph}"),
            }),
            Body::Allocation(change) => {
                What::Allocation(Allocation { memory: memory(change.memory)?, ..change })
            }
            Body::Scratch(change) => What::Scratch(ScratchChange {
                operation: change.operation,
                device: agent(change.device)?,
                context: self.contexts.of(local.index, change.context),
                queue: 0,
                flags: 0,
                bytes: Some(change.bytes),
                bytes_per_work_item: Some(change.bytes_per_work_item),
            }),
            Body::QueueScratch(QueueScratch { operation, placement, flags, bytes }) => {
                let Placement { device, context, queue, .. } = self.place(placement, local)?;
                What::Scratch(ScratchChange {
                    operation,
                    device,
                    context,
                    queue,
                    flags,
                    bytes,
                    bytes_per_work_item: None,
                })
            }
            Body::Context(change) => What::Context(ContextChange {
                device: agent(change.device)?,
                context: self.contexts.of(local.index, change.context),
                ..change
            }),
            _ => return None,
        })
    }
}
