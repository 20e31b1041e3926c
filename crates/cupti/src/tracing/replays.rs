//! What the trace shows of the range profiler's own work.
//!
//! After each pass over anything that it measures, the profiler runs a kernel named `WaitNs` under the same
//! correlation id and graph node. Those records are hidden, but they are the only sign of which node each of a
//! graph's ranges belongs to: CUPTI 13.0 also measures the copies and memsets that the driver runs as kernels.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CStr;
use std::sync::Mutex;

use foldhash::HashMap;

/// How many measured kernels are remembered. One launch's records are never far apart.
const MOST_REMEMBERED: usize = 64;

/// A kernel's record from serial tracing.
pub struct SerialRun<'a> {
    pub correlation: u64,
    /// The id of the kernel's node, or 0 outside a graph.
    pub node: u64,
    /// A number that rises in the order in which kernels ran.
    pub order: u64,
    pub name: &'a CStr,
}

#[derive(Default)]
pub struct Replays(Mutex<State>);

#[derive(Default)]
struct State {
    recently_measured: VecDeque<Measured>,
    /// For each watched graph launch, by correlation id: its nodes, by id.
    watched: HashMap<u64, HashMap<u64, NodeRuns>>,
}

struct Measured {
    correlation: u64,
    node: u64,
    /// The order of the first `WaitNs` after the kernel. Later records of the kernel are repeats.
    order: u64,
}

/// The earliest order of each kind of record that a node has.
#[derive(Default)]
struct NodeRuns {
    wait: Option<u64>,
    kernel: Option<u64>,
    /// The name of the node's own kernel.
    name: String,
}

impl Replays {
    /// Takes note of a record. Returns whether it is of the program's own run of a kernel, and not of a repeat or of
    /// the profiler's work.
    pub fn note_run(&self, run: &SerialRun) -> bool {
        let state = &mut *host::lock(&self.0);
        let SerialRun { correlation, node, order, name } = *run;
        let is_wait = name == c"WaitNs";
        let is_repeat = name == c"tools_memcmp"
            || state.recently_measured.iter().any(|earlier| {
                (earlier.correlation, earlier.node) == (correlation, node) && earlier.order < order
            });
        if is_repeat {
            return false;
        }
        if let Some(nodes) = state.watched.get_mut(&correlation) {
            let runs = nodes.entry(node).or_default();
            if !is_wait {
                runs.name = name.to_string_lossy().into_owned();
            }
            let first = if is_wait { &mut runs.wait } else { &mut runs.kernel };
            *first = Some(first.map_or(order, |first| first.min(order)));
        }
        if is_wait {
            state.recently_measured.truncate(MOST_REMEMBERED - 1);
            state.recently_measured.push_front(Measured { correlation, node, order });
        }
        !is_wait
    }

    /// Starts noting the records of a graph launch. It must come before the graph is launched.
    pub fn watch(&self, correlation: u64) {
        host::lock(&self.0).watched.insert(correlation, HashMap::default());
    }

    pub fn forget(&self, correlation: u64) {
        host::lock(&self.0).watched.remove(&correlation);
    }

    /// The names of a watched launch's kernels that have been traced so far, in the order in which they ran.
    pub fn kernel_names(&self, correlation: u64) -> Vec<String> {
        let state = host::lock(&self.0);
        let nodes = state.watched.get(&correlation).into_iter().flat_map(HashMap::values);
        let by_order =
            BTreeMap::from_iter(nodes.filter_map(|runs| Some((runs.kernel?, runs.name.clone()))));
        by_order.into_values().collect()
    }

    /// For each node of a watched launch that is so far known to have been measured, in the order of the
    /// ranges: whether it is a kernel of the program's.
    pub fn measured_nodes(&self, correlation: u64) -> Vec<bool> {
        let state = host::lock(&self.0);
        let nodes = state.watched.get(&correlation).into_iter().flat_map(HashMap::values);
        let by_order: BTreeMap<u64, bool> = nodes
            .filter_map(|runs| {
                let wait = runs.wait?;
                Some((wait, runs.kernel.is_some_and(|kernel| kernel < wait)))
            })
            .collect();
        by_order.into_values().collect()
    }
}
