//! Joining several processes in parallel, and merging their events by time under ids that are unique in the run.

use std::sync::Arc;

use foldhash::HashMap;
use model::{Placement, Renumber};

use crate::attribute::Paths;
use crate::catalog::Catalog;
use crate::correlate::{Batcher, EventBatch, JoinOutcome, join_process};
use crate::error::Result;
use crate::event::Event;
use crate::input::ProcessInput;
use crate::numbering::Numbering;
use crate::parallel::map_in_parallel;
use crate::prefetch::SendBatch;
use crate::sorter::{Merge, Sortable};

/// Each process that is being joined has several threads and sorters, so this limit bounds the memory on a large machine.
pub const PROCESSES_AT_ONCE: usize = 4;

/// One process whose events have been set aside.
pub struct JoinedProcess {
    pub events: Merge<Event>,
    /// The parent and the name of each of its paths.
    pub paths: Vec<(u32, String)>,
    pub outcome: JoinOutcome,
}

pub fn join_in_parallel(inputs: Vec<ProcessInput>) -> Result<Vec<JoinedProcess>> {
    map_in_parallel(inputs, |input| join_and_set_aside(Arc::new(input)))
}

fn join_and_set_aside(input: Arc<ProcessInput>) -> Result<JoinedProcess> {
    let mut spool = input.spill.spool();
    let mut first_key = None;
    let mut paths = Vec::new();
    let outcome = join_process(&input, &mut |batch: EventBatch| {
        first_key = first_key.or(batch.events.first().map(Event::key));
        paths.extend(batch.new_paths);
        batch.events.iter().try_for_each(|event| spool.push(event))
    })?;
    let mut events = Merge::default();
    events.add_run(first_key, spool)?;
    Ok(JoinedProcess { events, paths, outcome })
}

/// How many numbers of each kind the earlier processes have used. These are added to a process's own numbers.
#[derive(Clone, Copy, Default)]
pub struct Offsets {
    id: u64,
    dispatch: u64,
    context: u32,
    stream: u32,
    queue: u32,
}

impl Offsets {
    /// The offsets of the process that follows one with this numbering.
    fn after(self, numbering: &Numbering) -> Self {
        Self {
            id: self.id + numbering.last_id,
            dispatch: self.dispatch + numbering.last_dispatch,
            context: self.context + numbering.contexts.count(),
            stream: self.stream + numbering.streams.count(),
            queue: self.queue + numbering.queues.count(),
        }
    }

    pub fn apply_to_stream(&self, stream: &mut u32) {
        add_unless_zero(stream, self.stream);
    }
}

/// 0 stands for the default stream, or for no id at all, in every process.
#[inline]
fn add_unless_zero<N: Default + PartialEq + std::ops::AddAssign>(number: &mut N, offset: N) {
    if *number != N::default() {
        *number += offset;
    }
}

/// The indices into the catalog are the run's already, so only the numbers that count from 1 change.
impl Renumber for Offsets {
    fn device(&mut self, _: &mut u32) -> Option<()> {
        Some(())
    }

    fn context(&mut self, context: &mut u32) {
        *context += self.context;
    }

    fn function(&mut self, _: &mut u32) -> Option<()> {
        Some(())
    }

    fn kernel_symbol(&mut self, _: &mut u32) -> Option<()> {
        Some(())
    }

    fn counter_set(&mut self, _: &mut u32) -> Option<()> {
        Some(())
    }

    fn stream(&mut self, placement: &mut Placement) -> Option<()> {
        self.context(&mut placement.context);
        self.apply_to_stream(&mut placement.stream);
        Some(())
    }

    fn queue(&mut self, placement: &mut Placement) -> Option<()> {
        placement.queue += self.queue;
        self.stream(placement)
    }
}

/// From one process's numbers to the run's.
#[derive(Default)]
pub struct Translation {
    pub offsets: Offsets,
    /// The run's path for each of the process's.
    paths: Vec<u32>,
    /// The pids and thread ids that another capture has too, each with the number that stands in for it.
    stand_ins: HashMap<u32, u32>,
}

impl Translation {
    #[inline]
    pub fn thread(&self, id: u32) -> u32 {
        self.stand_ins.get(&id).copied().unwrap_or(id)
    }

    #[inline]
    fn apply(&self, event: &mut Event) {
        let mut offsets = self.offsets;
        add_unless_zero(&mut event.id, offsets.id);
        add_unless_zero(&mut event.ancestor, offsets.id);
        add_unless_zero(&mut event.dispatch, offsets.dispatch);
        offsets.apply_to_stream(&mut event.linked_stream);
        event.body.renumber(&mut offsets);
        event.thread = self.thread(event.thread);
        event.path = self.paths[event.path as usize];
    }

    /// Gives the process's own entry in the catalog the same pids and thread ids as its events.
    pub fn apply_to_catalog(&self, catalog: &mut Catalog, process: usize) {
        let info = &mut catalog.processes[process];
        info.process.pid = self.thread(info.process.pid);
        info.process.parent_pid = self.thread(info.process.parent_pid);
        let names = std::mem::take(&mut info.thread_names).into_iter();
        info.thread_names = names.map(|(thread, name)| (self.thread(thread), name)).collect();
    }
}

/// Works out each process's [`Translation`]. It must be given the processes in order.
#[derive(Default)]
pub struct Translator {
    pub paths: Paths,
    next_offsets: Offsets,
    /// For each pid and thread id, the capture that had it first.
    id_owners: HashMap<u32, usize>,
    /// The stand-ins that have been given out, by capture and id.
    stand_ins: HashMap<(usize, u32), u32>,
}

impl Translator {
    pub fn add(
        &mut self,
        catalog: &Catalog,
        process: usize,
        joined: &JoinedProcess,
    ) -> Translation {
        let info = &catalog.processes[process];
        let numbering = &joined.outcome.numbering;
        let mut paths = vec![Paths::OUTSIDE];
        for (parent, name) in &joined.paths {
            paths.push(self.paths.child(paths[*parent as usize], name));
        }
        let mut named_threads = Vec::from_iter(info.thread_names.keys().copied());
        named_threads.sort();
        let pids = [info.process.pid, info.process.parent_pid];
        let ids = numbering.threads.iter().copied().chain(pids).chain(named_threads);
        let stand_ins = ids.filter_map(|id| Some((id, self.stand_in(info.capture, id)?))).collect();
        let offsets = self.next_offsets;
        self.next_offsets = offsets.after(numbering);
        Translation { offsets, paths, stand_ins }
    }

    /// A new number for a pid or a thread id, if another capture has had it.
    fn stand_in(&mut self, capture: usize, id: u32) -> Option<u32> {
        /// This is above any id that Linux gives.
        const FIRST_STAND_IN: u32 = 10_000_000;
        if id == 0 || *self.id_owners.entry(id).or_insert(capture) == capture {
            return None;
        }
        let next = FIRST_STAND_IN + self.stand_ins.len() as u32;
        Some(*self.stand_ins.entry((capture, id)).or_insert(next))
    }
}

pub fn send_merged(
    mut events: Merge<Event>,
    translations: &[Translation],
    paths: &Paths,
    send: SendBatch<EventBatch>,
) -> Result<()> {
    let mut batcher = Batcher::new(send);
    while let Some(mut event) = events.pop()? {
        translations[event.process as usize].apply(&mut event);
        batcher.push(event, paths)?;
    }
    batcher.flush(paths)
}
