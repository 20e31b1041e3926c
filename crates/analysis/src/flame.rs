//! GPU time and idle time as a tree of stacks, which a flame graph draws.
//!
//! A PyTorch stack is some 60 frames deep, and most are plumbing. So the tree has only the user's frames, the library
//! function that the innermost of those called, and modules and operators.

use foldhash::HashMap;
use timeline::{CallSite, Catalog, FrameId, FrameKind, Stacks};

use crate::Statistics;

/// A deeper stack, as in a recursion, loses its middle.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FlameSubject {
    Everything,
    /// A line of the user's own code.
    Line(FrameId),
    /// A library function, a module or an operator.
    Library(FrameId),
    /// An index into the groups of work.
    Work(usize),
    Idle,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FlameNode {
    /// The index of the node that this one lies in, which is lower than its own. The root is its own parent.
    pub parent: usize,
    pub subject: FlameSubject,
    pub label: String,
    /// What the node is matched by in another run. It has no line number, since that moves with every edit.
    pub key: String,
    /// This time and the idle time both include the nodes inside this one.
    pub gpu_time: f64,
    pub idle_time: f64,
}

/// The first node is the root. If the run has steps, idle time outside the steady ones is left out, since start-up
/// would outweigh the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct Flame {
    pub nodes: Vec<FlameNode>,
}

struct Builder<'a> {
    stacks: &'a Stacks,
    statistics: &'a Statistics,
    nodes: Vec<FlameNode>,
    children: HashMap<(usize, FlameSubject), usize>,
}

impl Flame {
    /// In a run without stacks, the kernels and the idle time lie straight in the root.
    pub fn of(catalog: &Catalog, statistics: &Statistics) -> Self {
        let mut builder = Builder {
            stacks: &catalog.stacks,
            statistics,
            nodes: Vec::new(),
            children: HashMap::default(),
        };
        builder.add_node(0, FlameSubject::Everything);
        match &statistics.sources {
            Some(sources) => {
                for &(site, group, time) in &sources.time_by_site {
                    builder.add(site, FlameSubject::Work(group), time as f64);
                }
            }
            None => {
                for (index, group) in statistics.work.groups.iter().enumerate() {
                    builder.add(
                        CallSite::default(),
                        FlameSubject::Work(index),
                        group.durations.total as f64,
                    );
                }
            }
        }
        if let Some(steps) = &statistics.steps {
            for (&(site, is_steady), &time) in &steps.idle_by_site {
                if is_steady || steps.lead_loop().is_none() {
                    builder.add(site, FlameSubject::Idle, time as f64);
                }
            }
        }
        builder.key_outer_lines_by_callee();
        Self { nodes: builder.nodes }
    }
}

impl Builder<'_> {
    fn add(&mut self, site: CallSite, leaf: FlameSubject, time: f64) {
        if time == 0.0 {
            return;
        }
        let mut path = vec![0];
        for subject in self.frames_to_show(site).into_iter().chain([leaf]) {
            let parent = path[path.len() - 1];
            let known = self.children.get(&(parent, subject)).copied();
            path.push(known.unwrap_or_else(|| self.add_node(parent, subject)));
        }
        for index in path {
            let node = &mut self.nodes[index];
            if leaf == FlameSubject::Idle {
                node.idle_time += time;
            } else {
                node.gpu_time += time;
            }
        }
    }

    /// A capture keeps the text of a line only if it is the innermost of the user's on some stack, so an outer line may
    /// have its text in one run and not in another. Such a line is matched by the function that it calls instead.
    fn key_outer_lines_by_callee(&mut self) {
        let mut callees = HashMap::<usize, &str>::default();
        for node in &self.nodes {
            if let FlameSubject::Line(line) = node.subject {
                let function = self.stacks.frame(line).name.as_str();
                let first_by_name = callees.entry(node.parent).or_insert(function);
                *first_by_name = function.min(first_by_name);
            }
        }
        for (index, callee) in callees {
            if let FlameSubject::Line(line) = self.nodes[index].subject {
                let caller = self.stacks.frame(line);
                self.nodes[index].key =
                    format!("{} {} calls {callee}", caller.file_name(), caller.name);
            }
        }
    }

    fn frames_to_show(&self, site: CallSite) -> Vec<FlameSubject> {
        let callee = self.stacks.origin(site).callee;
        let mut subjects = Vec::new();
        for frame in self.stacks.frames_of(site) {
            let is_code =
                matches!(self.stacks.frame(frame).kind, FrameKind::Python | FrameKind::Native);
            match self.stacks.as_users_line(frame) {
                Some(line) => subjects.push(FlameSubject::Line(line)),
                None if !is_code || Some(frame) == callee => {
                    subjects.push(FlameSubject::Library(frame))
                }
                None => {}
            }
        }
        if subjects.len() > MAX_DEPTH {
            subjects.drain(MAX_DEPTH / 2..subjects.len() - MAX_DEPTH / 2);
        }
        subjects
    }

    fn add_node(&mut self, parent: usize, subject: FlameSubject) -> usize {
        let label = match subject {
            FlameSubject::Everything => "everything".into(),
            FlameSubject::Line(line) => self.stacks.line_with_text(line),
            FlameSubject::Library(frame) => self.stacks.frame(frame).name.clone(),
            FlameSubject::Work(group) => self.statistics.work.groups[group].name.clone(),
            FlameSubject::Idle => "GPU idle".into(),
        };
        let key = match subject {
            FlameSubject::Line(line) => self.stacks.lasting_name(line),
            _ => label.clone(),
        };
        let index = self.nodes.len();
        self.nodes.push(FlameNode { parent, subject, label, key, gpu_time: 0.0, idle_time: 0.0 });
        self.children.insert((parent, subject), index);
        index
    }
}
