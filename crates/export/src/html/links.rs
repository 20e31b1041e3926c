//! The kernels and lines that the page's parts refer to. Parts that give the same link light up together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use analysis::Statistics;
use foldhash::HashMap;
use serde_json::{Value, json};
use timeline::{Catalog, FrameId, Stacks};

use super::budget::{
    Budget, KERNEL_NAME_BYTES, LIST_BYTES, LONGEST_NAME, MOST_ROWS, NAME_WIDTH, cut, fitting,
};

const LONGEST_LINE: usize = 200;

pub struct Links<'a> {
    stacks: &'a Stacks,
    /// The short and the whole name of each kernel, graph and kind of copy, the one with the most time first.
    kernels: Vec<Value>,
    kernel_numbers: HashMap<&'a str, usize>,
    lines: BTreeMap<FrameId, Value>,
    line_budget: Budget,
}

impl<'a> Links<'a> {
    pub fn new(catalog: &'a Catalog, statistics: &'a Statistics) -> Self {
        let mut groups = Vec::from_iter(&statistics.work.groups);
        groups.sort_by_key(|group| Reverse(group.durations.total));
        let mut names = Vec::new();
        let mut kernel_numbers = HashMap::default();
        for group in groups.into_iter().take(MOST_ROWS) {
            let (name, _) = split_grouping(&group.name);
            kernel_numbers.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() - 1
            });
        }
        let short_names = filter::shortened_apart(&names, NAME_WIDTH).into_iter();
        let entries = short_names
            .zip(names)
            .map(|(short, name)| json!({ "short": short, "whole": cut(name, LONGEST_NAME) }));
        let kernels = fitting(KERNEL_NAME_BYTES, entries);
        kernel_numbers.retain(|_, number| *number < kernels.len());
        Self {
            stacks: &catalog.stacks,
            kernels,
            kernel_numbers,
            lines: BTreeMap::new(),
            line_budget: Budget(LIST_BYTES),
        }
    }

    /// The number of a kernel, a graph or a kind of copy. `None` if the page has no room for it.
    pub fn kernel(&self, name: &str) -> Option<usize> {
        self.kernel_numbers.get(split_grouping(name).0).copied()
    }

    /// Adds a line to the page and gives it back, unless the page has no room for it.
    pub fn line(&mut self, line: Option<FrameId>) -> Option<FrameId> {
        let line = line?;
        if !self.lines.contains_key(&line) {
            let entry = json!({
                "label": cut(&self.stacks.line_with_text(line), LONGEST_LINE),
                "place": cut(self.stacks.place(line), LONGEST_LINE),
            });
            self.line_budget.spend(&entry).then(|| self.lines.insert(line, entry))?;
        }
        Some(line)
    }

    pub fn kernels(&self) -> Value {
        json!(self.kernels)
    }

    pub fn lines(&self) -> Value {
        json!(self.lines)
    }
}

/// Splits a row's name into the kernel's own and what `--group-by` added, such as ` [variant 2]`.
pub fn split_grouping(name: &str) -> (&str, &str) {
    let is_grouping = |at: &usize| {
        let added = &name[*at..];
        added.ends_with(']')
            && ["blocks of", "variant", "other shapes"].iter().any(|word| added.contains(word))
    };
    name.split_at(name.rfind(" [").filter(is_grouping).unwrap_or(name.len()))
}
