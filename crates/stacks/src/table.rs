//! The process's table of distinct frames and stacks, which gives each its number.

use foldhash::{HashMap, HashSet};
use model::{Frame, NewStacks, StackId};

/// A program can make new code without end. Past these limits, a stack that is new counts as unknown.
const MAX_FRAMES: usize = 100_000;
pub const MAX_STACKS: usize = 500_000;

pub type FrameId = u32;

pub struct Table {
    frames: HashMap<Frame, FrameId>,
    /// Each stack's number, by the stack that it extends and its innermost frame.
    stacks: HashMap<(Option<StackId>, FrameId), StackId>,
    whole_stacks: HashSet<StackId>,
    unsent: NewStacks,
}

impl Table {
    /// The number of [`Frame::Unknown`].
    pub const UNKNOWN_FRAME: FrameId = 0;

    pub fn new() -> Self {
        let unsent = NewStacks { first_stack: 1, ..NewStacks::default() };
        let mut table = Self {
            frames: HashMap::default(),
            stacks: HashMap::default(),
            whole_stacks: HashSet::default(),
            unsent,
        };
        table.frame(Frame::Unknown);
        table
    }

    /// Whether half of the room is used. Samples stop adding then, to leave the rest to calls.
    pub fn is_half_full(&self) -> bool {
        self.frames.len() > MAX_FRAMES / 2 || self.stacks.len() > MAX_STACKS / 2
    }

    /// `None` if the frame is new and the table is full.
    pub fn frame(&mut self, frame: Frame) -> Option<FrameId> {
        if let Some(&known) = self.frames.get(&frame) {
            return Some(known);
        }
        let id = (self.frames.len() < MAX_FRAMES).then_some(self.frames.len() as FrameId)?;
        self.unsent.frames.push(frame.clone());
        self.frames.insert(frame, id);
        Some(id)
    }

    /// The stack that has `frame` on top of `outer`. `None` if it is new and the table is full.
    pub fn push(&mut self, outer: Option<StackId>, frame: FrameId) -> Option<StackId> {
        if let Some(&known) = self.stacks.get(&(outer, frame)) {
            return Some(known);
        }
        let id = StackId::new(self.stacks.len() as u32 + 1)
            .filter(|_| self.stacks.len() < MAX_STACKS)?;
        self.unsent.stacks.push((outer.map_or(0, StackId::get), frame));
        self.stacks.insert((outer, frame), id);
        Some(id)
    }

    /// See [`NewStacks::whole_stacks`].
    pub fn mark_whole(&mut self, stack: StackId) {
        if self.whole_stacks.insert(stack) {
            self.unsent.whole_stacks.push(stack.get());
        }
    }

    pub fn name_module(&mut self, id: u32, path: String) {
        self.unsent.module_paths.push((id, path));
    }

    /// What has been added since this was last called.
    pub fn take_new(&mut self) -> NewStacks {
        let next = NewStacks {
            first_frame: self.frames.len() as u32,
            first_stack: self.stacks.len() as u32 + 1,
            ..NewStacks::default()
        };
        std::mem::replace(&mut self.unsent, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_frame_and_stack_is_sent_once_under_its_own_number() {
        let mut table = Table::new();
        let operator = || Frame::Operator { name: "aten::mm".into() };
        let frame = table.frame(operator()).unwrap();
        let outer = table.push(None, frame);
        assert_eq!(table.take_new().frames, [Frame::Unknown, operator()]);

        assert_eq!(table.frame(operator()), Some(frame));
        assert_eq!(table.push(None, frame), outer);
        assert_eq!(table.push(outer, frame), StackId::new(2));
        let expected = NewStacks {
            first_frame: 2,
            first_stack: 2,
            stacks: vec![(1, 1)],
            ..NewStacks::default()
        };
        assert_eq!(table.take_new(), expected);
    }

    #[test]
    fn a_full_table_still_knows_the_stacks_that_it_has() {
        let mut table = Table::new();
        let first = table.push(None, Table::UNKNOWN_FRAME);
        let deeper = |&outer: &StackId| table.push(Some(outer), Table::UNKNOWN_FRAME);
        assert_eq!(std::iter::successors(first, deeper).count(), MAX_STACKS);
        assert_eq!(table.push(None, Table::UNKNOWN_FRAME), first);
    }
}
