//! The tree of marker ranges. Ranges with the same name inside the same ranges share a path.

use std::borrow::Cow;

use foldhash::HashMap;
use model::Text;

/// Ranges can have a new name at every step. Past this many paths, the rest of a range's children share one.
const MAX_PATHS: usize = 50_000;
const LONGEST_NAME: usize = 1000;
pub const OTHER_NAMES: &str = "(other names)";

#[derive(Clone, Debug, Default)]
pub struct RangePath {
    /// The path that this one lies in. Its number is lower than this path's own.
    pub parent: u32,
    /// The depth is 1 for a range that lies in no other.
    pub depth: u32,
    pub name: String,
    children: HashMap<String, u32>,
}

#[derive(Debug)]
pub struct Paths {
    paths: Vec<RangePath>,
    /// A cache of [`Self::child`], by the parent and the id of an interned text.
    children_by_text: HashMap<(u32, u16), u32>,
    /// A cache of [`Self::graft`], by the paths at a graph's launch and at its node's capture.
    grafts: HashMap<(u32, u32), u32>,
}

impl Default for Paths {
    fn default() -> Self {
        let paths = vec![RangePath::default()];
        Self { paths, children_by_text: HashMap::default(), grafts: HashMap::default() }
    }
}

impl Paths {
    /// The path of what is in no range.
    pub const OUTSIDE: u32 = 0;
    /// Deeper ranges, as in a recursion, count as the one at this depth.
    pub const MAX_DEPTH: u32 = 64;

    pub fn get(&self, path: u32) -> &RangePath {
        &self.paths[path as usize]
    }

    /// How many paths there are, including [`Self::OUTSIDE`].
    pub fn count(&self) -> usize {
        self.paths.len()
    }

    /// A path and those around it, the innermost first, without [`Self::OUTSIDE`].
    pub fn outward(&self, path: u32) -> impl Iterator<Item = u32> + '_ {
        std::iter::successors(Some(path), |&path| Some(self.get(path).parent))
            .take_while(|&path| path != Self::OUTSIDE)
    }

    /// The whole path as text, such as `step > forward`.
    pub fn text(&self, path: u32) -> String {
        let mut names: Vec<_> = self.outward(path).map(|path| &*self.get(path).name).collect();
        names.reverse();
        names.join(" > ")
    }

    /// As [`Self::child`], but quicker for a text that is interned.
    #[inline]
    pub(crate) fn child_by_text(&mut self, parent: u32, text: &Text) -> u32 {
        let key = text.id().map(|id| (parent, id));
        if let Some(&known) = key.and_then(|key| self.children_by_text.get(&key)) {
            return known;
        }
        let child = self.child(parent, text);
        if self.children_by_text.len() < MAX_PATHS {
            self.children_by_text.extend(key.map(|key| (key, child)));
        }
        child
    }

    /// The path of a range with this text inside `parent`, which is added if it is new.
    pub(crate) fn child(&mut self, parent: u32, text: &str) -> u32 {
        let text = without_serials(text);
        let RangePath { depth, children, .. } = self.get(parent);
        let name = &text[..text.floor_char_boundary(LONGEST_NAME)];
        let is_full = self.paths.len() >= MAX_PATHS;
        let known = children.get(name).or_else(|| children.get(OTHER_NAMES).filter(|_| is_full));
        match known {
            Some(&known) => known,
            None if *depth == Self::MAX_DEPTH
                || is_full && self.get(parent).name == OTHER_NAMES =>
            {
                parent
            }
            None => self.add(parent, if is_full { OTHER_NAMES } else { name }.to_owned()),
        }
    }

    /// Adds a path that does not exist yet, and returns its number.
    pub(crate) fn add(&mut self, parent: u32, name: String) -> u32 {
        let number = self.paths.len() as u32;
        let depth = self.get(parent).depth + 1;
        self.paths[parent as usize].children.insert(name.clone(), number);
        self.paths.push(RangePath { parent, depth, name, children: HashMap::default() });
        number
    }

    /// Puts the ranges in which a node was captured inside those in which its graph was launched. Those
    /// that begin both paths count once.
    pub(crate) fn graft(&mut self, launch: u32, capture: u32) -> u32 {
        if let Some(&known) = self.grafts.get(&(launch, capture)) {
            return known;
        }
        let shared: Vec<_> = self.outward(launch).collect();
        let own: Vec<_> = self.outward(capture).take_while(|path| !shared.contains(path)).collect();
        let grafted = own.into_iter().rev().fold(launch, |parent, path| {
            let name = self.get(path).name.clone();
            self.child(parent, &name)
        });
        if self.grafts.len() < MAX_PATHS {
            self.grafts.insert((launch, capture), grafted);
        }
        grafted
    }
}

/// PyTorch's `emit_nvtx` numbers every call of an operator, as in `aten::mm, seq = 5, op_id = 7`.
fn without_serials(text: &str) -> Cow<'_, str> {
    if !text.contains(" = ") {
        return text.into();
    }
    let is_serial = |field: &str| {
        field.split_once(" = ").is_some_and(|(key, value)| {
            ["seq", "op_id"].contains(&key) && value.parse::<i64>().is_ok()
        })
    };
    let kept = text.split(", input_op_ids = ").next().unwrap_or(text);
    kept.split(", ").filter(|field| !is_serial(field)).collect::<Vec<_>>().join(", ").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(paths: &mut Paths, text: &str) -> u32 {
        text.split_terminator(" > ").fold(Paths::OUTSIDE, |parent, name| paths.child(parent, name))
    }

    #[test]
    fn a_range_that_is_open_at_capture_and_at_launch_counts_once() {
        let mut paths = Paths::default();
        for (launch, capture, expected) in [
            ("", "a", "a"),
            ("step", "", "step"),
            ("step", "a > b", "step > a > b"),
            ("main > replay", "main > build > a", "main > replay > build > a"),
            ("main > replay", "main", "main > replay"),
        ] {
            let launch = path(&mut paths, launch);
            let capture = path(&mut paths, capture);
            let grafted = paths.graft(launch, capture);
            assert_eq!(paths.text(grafted), expected);
        }
    }

    #[test]
    fn an_operator_keeps_its_sizes_and_loses_its_serial_numbers() {
        let text =
            "aten::mm, seq = 5, op_id = 7, sizes = [[2, 3], []], input_op_ids = [(0,-1), (4,0)]";
        assert_eq!(without_serials(text), "aten::mm, sizes = [[2, 3], []]");
        assert_eq!(without_serials("load, seq = fast"), "load, seq = fast");
    }

    #[test]
    fn endless_names_and_depths_make_a_bounded_tree() {
        let mut paths = Paths::default();
        let deepest = (0..1000).fold(Paths::OUTSIDE, |parent, _| paths.child(parent, "again"));
        assert_eq!(paths.get(deepest).depth, Paths::MAX_DEPTH);
        for step in 0..2 * MAX_PATHS {
            path(&mut paths, &format!("step {step} > inner {step}"));
        }
        assert!(paths.count() <= MAX_PATHS + 2, "{}", paths.count());
    }
}
