//! A run's call stacks, merged across its processes and with native addresses resolved.

mod frame;
mod kernels;
mod origin;
mod ownership;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use capture::Sources;
use filter::Pattern;
use foldhash::HashMap;
pub use frame::{FrameKind, SourceFrame};
pub use kernels::ChargedLine;
use model::{Frame, Metadata, NewStacks, StackId};
pub use origin::Origin;
use ownership::Ownership;
use serde::{Deserialize, Serialize};

/// What is shown for a stack that could not be read.
pub const UNKNOWN: &str = "(unknown)";
/// No process records a stack this deep, so one that claims to be is damaged. Reading it would take too long.
const MAX_DEPTH: u32 = 4096;

/// An index into the run's frames.
pub type FrameId = u32;

/// The whole stack behind an event.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CallSite {
    /// The stack of the call.
    pub call: Option<StackId>,
    /// For a graph's node, the stack at which the node was captured. It goes on top of the launch's.
    pub node: Option<StackId>,
}

impl CallSite {
    #[inline]
    pub fn of_call(call: Option<StackId>) -> Self {
        Self { call, node: None }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stacks {
    /// The patterns of `--user-code`.
    user_code: Vec<Pattern>,
    frames: Vec<FrameEntry>,
    /// Whether any frame is a module, which takes `--pytorch`.
    has_modules: bool,
    frame_index: HashMap<SourceFrame, FrameId>,
    /// The first frame that was seen at each place.
    place_index: HashMap<String, FrameId>,
    /// The stack with id `n` is at index `n - 1`.
    stacks: Vec<Stack>,
    stack_index: HashMap<(Option<StackId>, FrameId), StackId>,
}

#[derive(Clone, Debug)]
struct FrameEntry {
    frame: SourceFrame,
    ownership: Ownership,
    /// The frame's file and line, such as `/work/train.py:12`.
    place: String,
    /// The frame that stands for that place. A line with a lambda or a comprehension on it has several.
    line: FrameId,
    text: Option<String>,
}

#[derive(Clone, Debug)]
struct Stack {
    outer: Option<StackId>,
    frame: FrameId,
    depth: u32,
    /// Most stacks are only the outer parts of others, so this is worked out when it is first wanted.
    origin: OnceLock<Origin>,
}

impl Stacks {
    pub fn new<'a>(user_code: impl IntoIterator<Item = &'a String>) -> Self {
        Self {
            user_code: user_code.into_iter().map(|pattern| Pattern::new(pattern)).collect(),
            ..Self::default()
        }
    }

    /// Returns the run's id for each of the process's stacks. One that refers to something missing is left out.
    pub fn add_process(
        &mut self,
        metadata: &[Metadata],
        sources: &Sources,
    ) -> HashMap<StackId, StackId> {
        let additions = metadata
            .iter()
            .filter_map(|it| if let Metadata::Stacks(new) = it { Some(new) } else { None });
        let module_paths = additions.clone().flat_map(|new| &new.module_paths);
        let module_paths = HashMap::from_iter(module_paths.map(|(id, path)| (*id, path.as_str())));
        let mut frame_ids = HashMap::<u32, Vec<FrameId>>::default();
        let mut stack_ids = HashMap::default();
        for NewStacks { first_frame, frames, first_stack, stacks, .. } in additions {
            for (number, frame) in (*first_frame..u32::MAX).zip(frames) {
                let resolved = resolve(frame, number, sources, &module_paths).into_iter();
                frame_ids
                    .insert(number, resolved.map(|frame| self.add_frame(frame, sources)).collect());
            }
            for (number, &(outer, frame)) in (*first_stack..u32::MAX).zip(stacks) {
                let outer = match StackId::new(outer).map(|outer| stack_ids.get(&outer).copied()) {
                    Some(None) => continue,
                    outer => outer.flatten(),
                };
                let stack = frame_ids.get(&frame).and_then(|frames| self.extend(outer, frames));
                stack_ids.extend(StackId::new(number).zip(stack));
            }
        }
        stack_ids
    }

    fn add_frame(&mut self, frame: SourceFrame, sources: &Sources) -> FrameId {
        let text = frame.line.and_then(|line| sources.texts.get(&frame.file)?.get(&line));
        self.has_modules |= frame.kind == FrameKind::Module;
        let id = *self.frame_index.entry(frame).or_insert_with_key(|frame| {
            let ownership = ownership::ownership(frame, &self.user_code);
            let place = frame.place_in(&frame.file);
            let id = self.frames.len() as FrameId;
            let can_be_users = ownership != Ownership::Library;
            let line = if can_be_users {
                *self.place_index.entry(place.clone()).or_insert(id)
            } else {
                id
            };
            self.frames.push(FrameEntry {
                frame: frame.clone(),
                ownership,
                place,
                line,
                text: None,
            });
            id
        });
        let known_text = &mut self.frames[id as usize].text;
        *known_text = known_text.take().or_else(|| text.map(|text| text.trim_start().to_owned()));
        id
    }

    fn extend(&mut self, mut outer: Option<StackId>, frames: &[FrameId]) -> Option<StackId> {
        for &frame in frames {
            let depth = outer.map_or(0, |outer| self.stack(outer).depth) + 1;
            let next_id =
                StackId::new(self.stacks.len() as u32 + 1).filter(|_| depth <= MAX_DEPTH)?;
            let id = *self.stack_index.entry((outer, frame)).or_insert(next_id);
            if id == next_id {
                self.stacks.push(Stack { outer, frame, depth, origin: OnceLock::new() });
            }
            outer = Some(id);
        }
        outer
    }

    #[inline]
    fn stack(&self, id: StackId) -> &Stack {
        &self.stacks[id.get() as usize - 1]
    }

    #[inline]
    pub fn frame(&self, id: FrameId) -> &SourceFrame {
        &self.frames[id as usize].frame
    }

    fn ownership(&self, id: FrameId) -> Ownership {
        self.frames[id as usize].ownership
    }

    fn line_of(&self, id: FrameId) -> FrameId {
        self.frames[id as usize].line
    }

    /// The frame that stands for this one's line, unless the frame is a library's or is no code.
    pub fn as_users_line(&self, id: FrameId) -> Option<FrameId> {
        (self.ownership(id) != Ownership::Library).then(|| self.line_of(id))
    }

    /// A frame's place and its text, such as `train.py:12  loss.backward()`.
    pub fn line_with_text(&self, id: FrameId) -> String {
        let place = self.frame(id).short_place();
        self.text(id).map_or_else(|| place.clone(), |text| format!("{place}  {text}"))
    }

    /// A line's file, function and text. Unlike its number, those stay the same when the lines above it are edited.
    pub fn lasting_name(&self, id: FrameId) -> String {
        let frame = self.frame(id);
        format!("{} {} {}", frame.file_name(), frame.name, self.text(id).unwrap_or_default())
    }

    /// The text of a frame's line, if the capture has it.
    pub fn text(&self, id: FrameId) -> Option<&str> {
        self.frames[id as usize].text.as_deref()
    }

    /// A frame's file and line, such as `/work/train.py:12`.
    #[inline]
    pub fn place(&self, id: FrameId) -> &str {
        &self.frames[id as usize].place
    }

    /// The place of the user's line, or [`UNKNOWN`]. `None` if the stack is all library code.
    #[inline]
    pub fn source(&self, site: CallSite) -> Option<&str> {
        let Origin { line, is_unknown, .. } = self.origin(site);
        line.map(|line| self.place(line)).or(is_unknown.then_some(UNKNOWN))
    }

    /// A site's frames, from the outermost in.
    pub fn frames_of(&self, site: CallSite) -> Vec<FrameId> {
        let outwards = |innermost: Option<StackId>| {
            std::iter::successors(innermost, |&id| self.stack(id).outer)
                .map(|id| self.stack(id).frame)
        };
        let mut frames = Vec::from_iter(outwards(site.node).chain(outwards(site.call)));
        frames.reverse();
        frames
    }

    /// Where the work at a site came from. A node that was captured by library code alone takes the line that launched
    /// its graph.
    #[inline]
    pub fn origin(&self, site: CallSite) -> Origin {
        let of_call = self.origin_of_stack(site.call);
        let Some(node) = site.node else { return of_call };
        let of_node = self.origin_of_stack(Some(node));
        let Origin { line, callee, is_unknown, .. } =
            if of_node.line.is_some() { of_node } else { of_call };
        Origin {
            line,
            callee,
            is_unknown,
            operator: of_node.operator.or(of_call.operator),
            is_backward: of_node.is_backward || of_call.is_backward,
            is_collecting_garbage: false,
        }
    }

    #[inline]
    fn origin_of_stack(&self, stack: Option<StackId>) -> Origin {
        let work_out = || Origin::of(&self.frames_of(CallSite::of_call(stack)), self);
        stack.map_or_else(work_out, |stack| *self.stack(stack).origin.get_or_init(work_out))
    }

    /// The paths of the PyTorch modules around a call, from the outermost in.
    pub fn module_paths(&self, site: CallSite) -> Vec<String> {
        let of_stack = |stack| {
            let frames = self.frames_of(CallSite::of_call(stack));
            origin::module_paths(frames.iter().map(|&frame| self.frame(frame)), self.has_modules)
        };
        Some(of_stack(site.node))
            .filter(|paths| !paths.is_empty())
            .unwrap_or_else(|| of_stack(site.call))
    }

    /// Whether any frame is in PyTorch's Python package.
    pub fn has_pytorch(&self) -> bool {
        self.frames.iter().any(|entry| {
            entry.frame.kind == FrameKind::Backward || entry.frame.file.contains("packages/torch/")
        })
    }

    /// The lines whose text is worth keeping, by source file and binary. They are the user's lines, and the library
    /// lines under those, which a later `--user-code` may choose instead.
    pub fn lines_to_keep(
        &self,
        sites: impl Iterator<Item = CallSite>,
    ) -> BTreeMap<(&str, &str), BTreeSet<u32>> {
        let mut frames_to_keep = BTreeSet::new();
        for site in sites {
            let frames = self.frames_of(site);
            let user_line = self.origin(site).line;
            let depth = frames
                .iter()
                .rposition(|&frame| Some(self.line_of(frame)) == user_line)
                .unwrap_or(0);
            frames_to_keep.extend(&frames[depth..]);
        }
        let mut lines = BTreeMap::<_, BTreeSet<_>>::new();
        for frame in frames_to_keep.into_iter().map(|frame| self.frame(frame)) {
            if let Some(line) = frame.line {
                lines.entry((&*frame.file, &*frame.binary)).or_default().insert(line);
            }
        }
        lines
    }
}

/// A recorded frame as one or more that can be shown, from the outermost in.
fn resolve(
    frame: &Frame,
    number: u32,
    sources: &Sources,
    module_paths: &HashMap<u32, &str>,
) -> Vec<SourceFrame> {
    let code = |kind, name: &str, file: &str, line: u32, binary: &str| SourceFrame {
        kind,
        file: if file.is_empty() { binary } else { file }.to_owned(),
        line: (line != 0).then_some(line),
        name: name.to_owned(),
        binary: binary.to_owned(),
    };
    vec![match frame {
        Frame::Python { file, function, line } => {
            code(FrameKind::Python, function, file, *line, "")
        }
        Frame::Native { binary, address, .. } => match sources.native_frames.get(&number) {
            Some(locations) => {
                let located = |it: &capture::SourceLocation| {
                    code(FrameKind::Native, &it.function, &it.file, it.line, binary)
                };
                return locations.iter().map(located).collect();
            }
            None => code(FrameKind::Native, &format!("{address:#x}"), "", 0, binary),
        },
        Frame::Operator { name } => SourceFrame::named(FrameKind::Operator, name),
        Frame::Module { id, class } => match module_paths.get(id) {
            Some(path) => SourceFrame::named(FrameKind::Module, path),
            None => SourceFrame::named(FrameKind::Module, &format!("<{class}>")),
        },
        Frame::Backward { name } => SourceFrame::named(FrameKind::Backward, name),
        Frame::GarbageCollection => {
            SourceFrame::named(FrameKind::GarbageCollection, "(garbage collection)")
        }
        Frame::Unknown => SourceFrame::unknown(),
    }]
}
