//! Making stacks from a trace that has a span for each call of a function or an operator.
//!
//! The spans are walked in the order of time. Those that are open on a thread are its stack at that moment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use model::{Body, Frame, HostSample, NewStacks, Record, Span, StackId};
use serde::{Deserialize, Serialize};
use timeline::{Sortable, Sorter};

use crate::error::Result;
use crate::process::ProcessTables;
use crate::trace::ProcessRecord;

/// A thread that stays in one Python function for this long gets a sample there. The analysis asks about nothing shorter.
const SHORTEST_SAMPLE_NS: u64 = 100_000;
/// A backward pass needs the stacks of only the latest forward operators.
const MOST_FORWARD_STACKS: usize = 1 << 18;
/// Only a damaged trace nests deeper, and the timeline would not read such a stack.
const DEEPEST_STACK: usize = 2048;
/// PyTorch begins the name of each operator in which it runs a node of the autograd graph with this.
const BACKWARD_PREFIX: &str = "autograd::engine::evaluate_function: ";

#[derive(Serialize, Deserialize)]
pub struct HostEvent {
    pub process: u32,
    pub thread: u32,
    pub span: Span,
    pub activity: HostActivity,
}

#[derive(Serialize, Deserialize)]
pub enum HostActivity {
    Scope(Scope),
    Call(Record),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Scope {
    /// An index into the process's frames.
    pub frame: u32,
    /// The number that PyTorch gives both to a forward operator and to the backward node that it made.
    pub sequence: Option<u64>,
}

/// A span comes before those inside it, even if they have the same times.
impl Sortable for HostEvent {
    type Key = (u64, Reverse<u64>, bool);

    fn key(&self) -> Self::Key {
        (self.span.start, Reverse(self.span.end), matches!(self.activity, HostActivity::Call(_)))
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

#[derive(Default)]
pub struct StackTable {
    frames: Vec<Frame>,
    frame_ids: HashMap<Frame, u32>,
    stacks: Vec<(u32, u32)>,
    stack_ids: HashMap<(u32, u32), u32>,
    whole_stacks: BTreeSet<u32>,
}

impl StackTable {
    pub fn frame(&mut self, frame: Frame) -> u32 {
        *self.frame_ids.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            self.frames.len() as u32 - 1
        })
    }

    pub fn operator(&mut self, name: &str) -> u32 {
        self.frame(match name.strip_prefix(BACKWARD_PREFIX) {
            Some(node) => Frame::Backward { name: node.into() },
            None => Frame::Operator { name: name.into() },
        })
    }

    /// The stack that has `frame` on top of the stack `outer`. An `outer` of 0 is the empty stack.
    fn extend(&mut self, outer: u32, frame: u32) -> u32 {
        *self.stack_ids.entry((outer, frame)).or_insert_with(|| {
            self.stacks.push((outer, frame));
            self.stacks.len() as u32
        })
    }

    pub fn has_frames(&self) -> bool {
        !self.frames.is_empty()
    }

    pub fn has_python(&self) -> bool {
        self.frames.iter().any(|frame| matches!(frame, Frame::Python { .. }))
    }

    pub fn has_operators(&self) -> bool {
        self.frames.iter().any(|frame| matches!(frame, Frame::Operator { .. }))
    }

    /// The tables in pieces, each of which is small enough to be one entry of metadata.
    pub fn entries(&self) -> impl Iterator<Item = NewStacks> {
        const PIECE: usize = 1024;
        let frames = (0..).step_by(PIECE).zip(self.frames.chunks(PIECE));
        let frames = frames.map(|(first_frame, frames)| NewStacks {
            first_frame,
            frames: frames.into(),
            ..NewStacks::default()
        });
        let stacks = (1..).step_by(PIECE).zip(self.stacks.chunks(PIECE));
        let stacks = stacks.map(|(first_stack, stacks)| NewStacks {
            first_stack,
            stacks: stacks.into(),
            whole_stacks: self
                .whole_stacks
                .range(first_stack..first_stack + PIECE as u32)
                .copied()
                .collect(),
            ..NewStacks::default()
        });
        frames.chain(stacks)
    }
}

struct OpenScope {
    end: u64,
    frame: u32,
    /// The stack that ends with this frame. It is made only when something needs it, since most scopes launch nothing.
    stack: Option<u32>,
}

#[derive(Default)]
struct Thread {
    open: Vec<OpenScope>,
    /// The thread has been in its innermost scope, and outside any call, since this time.
    unchanged_since: u64,
}

impl Thread {
    /// The stack of the open scopes, or 0 if none is open.
    fn stack(&mut self, table: &mut StackTable) -> u32 {
        let known = self.open.iter().rposition(|scope| scope.stack.is_some()).unwrap_or(0);
        let extend = |outer, scope: &mut OpenScope| {
            *scope.stack.get_or_insert_with(|| table.extend(outer, scope.frame))
        };
        self.open[known..].iter_mut().fold(0, extend)
    }

    fn whole_stack(&mut self, table: &mut StackTable) -> Option<StackId> {
        StackId::new(self.stack(table)).inspect(|stack| _ = table.whole_stacks.insert(stack.get()))
    }

    /// Closes the scopes that end by `time`, and adds a sample for each long stay in one of them.
    fn advance_to(
        &mut self,
        time: u64,
        table: &mut StackTable,
        mut add_sample: impl FnMut(Span, Option<StackId>, HostSample),
    ) {
        while let Some(&OpenScope { end, frame, .. }) = self.open.last() {
            let stay = Span { start: self.unchanged_since, end: end.min(time) };
            let is_python = |scope: &OpenScope| {
                matches!(table.frames[scope.frame as usize], Frame::Python { .. })
            };
            if stay.end.saturating_sub(stay.start) >= SHORTEST_SAMPLE_NS
                && self.open.iter().any(is_python)
            {
                let is_running = !is_a_wait(&table.frames[frame as usize]);
                add_sample(stay, self.whole_stack(table), HostSample { is_running });
            }
            self.unchanged_since = self.unchanged_since.max(stay.end);
            if end > time {
                return;
            }
            self.open.pop();
        }
        self.unchanged_since = self.unchanged_since.max(time);
    }
}

/// A trace does not say whether a thread was on a processor, so that is told from the built-in function that it was in.
fn is_a_wait(frame: &Frame) -> bool {
    const WAITS: &str =
        "sleep acquire wait waitpid poll select read readline readinto recv recv_into accept";
    let Frame::Python { file, function, .. } = frame else { return false };
    let name = function.rsplit('.').next().unwrap_or_default();
    file == Frame::BUILT_IN_FILE && WAITS.split(' ').any(|wait| wait == name)
}

/// Gives each call its stack, and moves it to `records`. Samples of the threads go there too.
pub fn add_stacks(
    mut events: Sorter<HostEvent>,
    processes: &mut BTreeMap<u32, ProcessTables>,
    records: &mut Sorter<ProcessRecord>,
) -> Result<()> {
    let mut threads = HashMap::<(u32, u32), Thread>::default();
    // The stack of each forward operator, by its sequence number and its process.
    let mut forward_stacks = BTreeMap::<(u64, u32), u32>::new();
    while let Some(HostEvent { process, thread: thread_id, span, activity }) = events.pop()? {
        let table = &mut processes.entry(process).or_default().stacks;
        let thread = threads.entry((process, thread_id)).or_default();
        thread.advance_to(span.start, table, |span, stack, sample| {
            let record =
                Record { stack, ..Record::new(span, thread_id, 0, Body::HostSample(sample)) };
            records.push(ProcessRecord { process, record });
        });
        match activity {
            HostActivity::Call(call) => {
                thread.unchanged_since = thread.unchanged_since.max(span.end);
                records.push(ProcessRecord {
                    process,
                    record: Record { stack: thread.whole_stack(table), ..call },
                });
            }
            HostActivity::Scope(_) if thread.open.len() >= DEEPEST_STACK => {}
            HostActivity::Scope(Scope { frame, sequence }) => {
                let key = sequence.map(|sequence| (sequence, process));
                let is_backward =
                    |frame: u32| matches!(table.frames[frame as usize], Frame::Backward { .. });
                let is_in_backward = thread.open.iter().any(|scope| is_backward(scope.frame));
                let begins_backward = is_backward(frame);
                // A backward node goes on top of its forward operator's stack, so that its work is charged to that line.
                let forward =
                    key.filter(|_| begins_backward).and_then(|key| forward_stacks.get(&key));
                let stack = forward.map(|&forward| table.extend(forward, frame));
                // Rounding can make a span end just after the one around it.
                let end = thread.open.last().map_or(span.end, |outer| outer.end.min(span.end));
                thread.open.push(OpenScope { end, frame, stack });
                if let Some(key) = key.filter(|_| !begins_backward && !is_in_backward) {
                    forward_stacks.insert(key, thread.stack(table));
                }
                if forward_stacks.len() > MOST_FORWARD_STACKS {
                    forward_stacks.pop_first();
                }
            }
        }
    }
    Ok(())
}
