//! What a graph's nodes really were at each launch, where CUPTI's records can be wrong about it.
//!
//! A record can have the name of a kernel that was unloaded, and serial tracing makes a record for a node that
//! is disabled. Records come late, so each change is kept with the correlation id of the call that made it.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::Arc;

use foldhash::HashMap;

use super::contents::{Contents, Shape};

/// How many states that no longer hold are kept for late records. Records are late by a few buffers at most.
const MOST_OUTDATED: usize = 1 << 17;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeState {
    /// `None` means that the record's own name is to be believed.
    pub name: Option<Arc<CStr>>,
    pub is_disabled: bool,
}

#[derive(Default)]
pub struct History {
    /// By the id of a node that runs: its states, each with the correlation id from which it holds.
    nodes: HashMap<u64, VecDeque<(u64, NodeState)>>,
    /// The kernels of each executable graph's child graphs, by the executable's id.
    child_kernels: HashMap<u32, ChildKernels>,
    /// The entries that no later launch can need, in the order in which they are to be forgotten.
    outdated: VecDeque<Outdated>,
}

enum Outdated {
    OldestStateOfNode(u64),
    ChildKernelsOfGraph(u32),
}

/// No callback gives the ids with which a child graph's nodes run, so they are known only by their shapes.
struct ChildKernels {
    /// The name of the kernel with each shape, or `None` if two different kernels have that shape.
    by_shape: HashMap<Shape, Option<Arc<CStr>>>,
    /// The correlation id of the first change to the graph, after which the shapes may be wrong.
    valid_until: u64,
}

impl History {
    pub fn change(&mut self, node: u64, correlation: u64, change: impl FnOnce(&mut NodeState)) {
        let before = self.state_at(node, correlation).cloned().unwrap_or_default();
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            let states = self.nodes.entry(node).or_default();
            states.push_back((correlation, after));
            if states.len() > 1 {
                self.forget_later(Outdated::OldestStateOfNode(node));
            }
        }
    }

    pub fn graph_destroyed(&mut self, graph: Option<u32>, nodes: impl Iterator<Item = u64>) {
        for node in nodes {
            if self.nodes.contains_key(&node) {
                self.forget_later(Outdated::OldestStateOfNode(node));
            }
        }
        if let Some(graph) = graph.filter(|graph| self.child_kernels.contains_key(graph)) {
            self.forget_later(Outdated::ChildKernelsOfGraph(graph));
        }
    }

    pub fn add_child_kernels(&mut self, graph: u32, contents: &Contents) {
        let mut by_shape = HashMap::default();
        for kernel in contents.kernels.iter().filter(|kernel| kernel.is_in_child_graph) {
            let name = by_shape.entry(kernel.shape).or_insert_with(|| kernel.name.clone());
            if *name != kernel.name {
                *name = None;
            }
        }
        // A kernel in a conditional node is unlisted, and could pass for one with its shape.
        if !by_shape.is_empty() && !contents.has_conditions {
            self.child_kernels.insert(graph, ChildKernels { by_shape, valid_until: u64::MAX });
        }
    }

    pub fn graph_changed(&mut self, graph: u32, correlation: u64) {
        if let Some(kernels) = self.child_kernels.get_mut(&graph) {
            kernels.valid_until = kernels.valid_until.min(correlation);
        }
    }

    /// What is known of a kernel node in the launch with this correlation id.
    #[inline]
    pub fn kernel(&self, graph: u32, node: u64, shape: Shape, correlation: u64) -> NodeState {
        if let Some(state) = self.state_at(node, correlation) {
            return state.clone();
        }
        let children =
            self.child_kernels.get(&graph).filter(|kernels| correlation < kernels.valid_until);
        let name = children.and_then(|kernels| kernels.by_shape.get(&shape)?.clone());
        NodeState { name, is_disabled: false }
    }

    fn state_at(&self, node: u64, correlation: u64) -> Option<&NodeState> {
        let states = self.nodes.get(&node)?;
        let earlier_states = states.partition_point(|(since, _)| *since <= correlation);
        states.get(earlier_states.checked_sub(1)?).map(|(_, state)| state)
    }

    fn forget_later(&mut self, entry: Outdated) {
        self.outdated.push_back(entry);
        let is_over_limit = self.outdated.len() > MOST_OUTDATED;
        match self.outdated.pop_front_if(|_| is_over_limit) {
            Some(Outdated::OldestStateOfNode(node)) => {
                let states = self.nodes.entry(node).or_default();
                states.pop_front();
                if states.is_empty() {
                    self.nodes.remove(&node);
                }
            }
            Some(Outdated::ChildKernelsOfGraph(graph)) => drop(self.child_kernels.remove(&graph)),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::contents::KernelNode;
    use super::*;

    const SMALL: Shape = [[1; 3]; 2];
    const LARGE: Shape = [[2; 3]; 2];

    #[test]
    fn a_late_record_gets_the_state_at_its_launch() {
        let mut history = History::default();
        history.change(7, 10, |state| state.name = Some(c"first".into()));
        history.change(7, 20, |state| state.is_disabled = true);
        history.change(7, 30, |state| *state = NodeState::default());
        let at = |correlation| history.kernel(1, 7, SMALL, correlation);
        assert_eq!(at(15), NodeState { name: Some(c"first".into()), is_disabled: false });
        assert_eq!(at(25), NodeState { name: Some(c"first".into()), is_disabled: true });
        assert_eq!([at(5), at(35)], [NodeState::default(), NodeState::default()]);
    }

    #[test]
    fn a_server_that_builds_and_changes_graphs_for_ever_keeps_a_bounded_history() {
        let mut history = History::default();
        history.change(0, 0, |state| state.name = Some(c"lasting".into()));
        let requests = MOST_OUTDATED as u64 + 10;
        for request in 1..=requests {
            history.change(0, request, |state| state.is_disabled = !state.is_disabled);
            history.change(request, request, |state| state.is_disabled = true);
            history.graph_destroyed(None, [request].into_iter());
        }
        assert_eq!(history.nodes.values().map(VecDeque::len).sum::<usize>(), MOST_OUTDATED + 1);
        assert_eq!(history.kernel(1, 0, SMALL, requests).name, Some(c"lasting".into()));
        assert!(history.kernel(1, requests - 100, SMALL, requests).is_disabled);
    }

    #[test]
    fn a_child_graphs_kernel_is_named_only_while_its_shape_is_its_own() {
        let kernel = |name: &CStr, shape| KernelNode {
            function: 0,
            handle: 0,
            id: 0,
            name: Some(name.into()),
            shape,
            is_in_child_graph: true,
            is_enabled: true,
        };
        let kernels =
            vec![kernel(c"alone", SMALL), kernel(c"twin", LARGE), kernel(c"other twin", LARGE)];
        let mut history = History::default();
        history.add_child_kernels(1, &Contents { kernels, ..Contents::default() });
        history.graph_changed(1, 20);
        assert_eq!(history.kernel(1, 7, SMALL, 15).name, Some(c"alone".into()));
        assert_eq!(history.kernel(1, 7, LARGE, 15).name, None);
        assert_eq!(history.kernel(1, 7, SMALL, 25).name, None);
    }
}
