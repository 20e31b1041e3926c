//! Which marker ranges that match a pattern are open.

use foldhash::{HashMap, HashSet};
use model::{Marker, MarkerAction};

use crate::Pattern;

/// A push/pop range covers its own thread, and a start/end range every thread of its process.
pub struct OpenRanges {
    pattern: Pattern,
    threads: HashMap<u32, ThreadRanges>,
    /// The ids of the start/end ranges that match.
    started: HashSet<u64>,
}

#[derive(Default)]
struct ThreadRanges {
    /// By domain, whether each open push matches.
    stacks: HashMap<String, Vec<bool>>,
    matching: usize,
}

impl OpenRanges {
    pub fn new(pattern: &str) -> Self {
        Self {
            pattern: Pattern::new(pattern),
            threads: HashMap::default(),
            started: HashSet::default(),
        }
    }

    /// Markers must come in the order in which they were made.
    pub fn add(&mut self, thread: u32, range: u64, marker: &Marker<impl AsRef<str>>) {
        let domain = marker.domain.as_ref();
        let matches = || self.pattern.is_in(marker.text.as_ref());
        match marker.action {
            MarkerAction::Push => {
                let matches = matches();
                let ranges = self.threads.entry(thread).or_default();
                ranges.stacks.entry(domain.to_owned()).or_default().push(matches);
                ranges.matching += usize::from(matches);
            }
            MarkerAction::Pop => {
                let ranges = self.threads.entry(thread).or_default();
                let popped = ranges.stacks.get_mut(domain).and_then(Vec::pop);
                ranges.matching -= usize::from(popped == Some(true));
            }
            MarkerAction::Start => self.started.extend(matches().then_some(range)),
            MarkerAction::End => _ = self.started.remove(&range),
            MarkerAction::Mark => {}
        }
    }

    pub fn cover(&self, thread: u32) -> bool {
        !self.started.is_empty() || self.threads.get(&thread).is_some_and(|it| it.matching > 0)
    }
}
