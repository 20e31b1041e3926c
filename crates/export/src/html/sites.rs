//! The stacks of the timeline's blocks, as a tree in which stacks share their outer frames.

use foldhash::HashMap;
use serde_json::{Value, json};
use timeline::{CallSite, FrameId, Stacks};

use super::budget::{Budget, SITE_BYTES, cut};
use super::links::Links;

const LONGEST_FRAME: usize = 160;

/// Sites, nodes and frames are numbered from 1, since 0 means none.
pub struct Sites<'a> {
    stacks: &'a Stacks,
    /// Each site's innermost node, and its line.
    sites: Vec<Value>,
    site_numbers: HashMap<CallSite, usize>,
    /// Each node's outer node, and its frame.
    nodes: Vec<Value>,
    node_numbers: HashMap<(usize, FrameId), usize>,
    /// Each frame's text, and its line if the frame is the user's.
    frames: Vec<Value>,
    frame_numbers: HashMap<FrameId, usize>,
    site_budget: Budget,
    stack_budget: Budget,
}

impl<'a> Sites<'a> {
    pub fn new(stacks: &'a Stacks) -> Self {
        Self {
            stacks,
            sites: Vec::new(),
            site_numbers: HashMap::default(),
            nodes: Vec::new(),
            node_numbers: HashMap::default(),
            frames: Vec::new(),
            frame_numbers: HashMap::default(),
            site_budget: Budget(SITE_BYTES / 4),
            stack_budget: Budget(SITE_BYTES * 3 / 4),
        }
    }

    /// Once the page has no room for more stacks, a site has only its line.
    pub fn number(&mut self, site: CallSite, links: &mut Links) -> usize {
        if site.is_empty() {
            return 0;
        }
        if let Some(&known) = self.site_numbers.get(&site) {
            return known;
        }
        let line = links.line(self.stacks.origin(site).line);
        let frames = self.stacks.frames_of(site);
        let innermost =
            frames.into_iter().try_fold(0, |outer, frame| self.node(outer, frame, links));
        let entry = json!([innermost.unwrap_or(0), line]);
        let number = append(&mut self.sites, entry, &mut self.site_budget).unwrap_or(0);
        self.site_numbers.insert(site, number);
        number
    }

    fn node(&mut self, outer: usize, frame: FrameId, links: &mut Links) -> Option<usize> {
        if let Some(&known) = self.node_numbers.get(&(outer, frame)) {
            return Some(known);
        }
        let entry = json!([outer, self.frame(frame, links)?]);
        let number = append(&mut self.nodes, entry, &mut self.stack_budget)?;
        self.node_numbers.insert((outer, frame), number);
        Some(number)
    }

    fn frame(&mut self, frame: FrameId, links: &mut Links) -> Option<usize> {
        if let Some(&known) = self.frame_numbers.get(&frame) {
            return Some(known);
        }
        let text = cut(&self.stacks.frame(frame).to_string(), LONGEST_FRAME);
        let entry = json!([text, links.line(self.stacks.as_users_line(frame))]);
        let number = append(&mut self.frames, entry, &mut self.stack_budget)?;
        self.frame_numbers.insert(frame, number);
        Some(number)
    }

    pub fn data(&self) -> Value {
        json!({ "sites": self.sites, "nodes": self.nodes, "frames": self.frames })
    }
}

/// Returns the entry's number, if the budget has room for it.
fn append(list: &mut Vec<Value>, entry: Value, budget: &mut Budget) -> Option<usize> {
    budget.spend(&entry).then(|| {
        list.push(entry);
        list.len()
    })
}
