//! Choosing which kernels get which counters.

use std::sync::Arc;

/// A kernel that is about to be launched.
#[derive(Debug)]
pub struct Dispatch<'a> {
    /// The kernel is only being put into a graph, so the chooser says whether it may be wanted when the graph is launched.
    pub foreseen: bool,
    pub mangled_name: &'a str,
    /// A [`model::Device`]'s ordinal.
    pub device: u32,
    /// The kind of GPU, such as `GH100` or `gfx942`.
    pub chip: &'a str,
}

/// The counters to collect for a dispatch.
#[derive(Debug, PartialEq, Eq)]
pub struct CounterChoice {
    /// The vendor's own names.
    pub counters: Vec<String>,
    /// Replay kernels even if the counters fit one pass.
    pub replay: bool,
    /// The chooser's number for this group of counters. It comes back in the [`model::CounterSet`] of the values.
    pub group: u32,
}

/// What is to be done with a dispatch.
pub enum Verdict {
    Count(Arc<CounterChoice>),
    /// The kernel is not wanted. It may be measured all the same, where that is quicker than stopping.
    Skip,
    /// The kernel would deadlock if it were run alone, so it must not run under the profiler.
    Avoid {
        wanted: bool,
    },
}

impl Verdict {
    pub fn choice(&self) -> Option<&Arc<CounterChoice>> {
        if let Self::Count(choice) = self { Some(choice) } else { None }
    }
}

pub trait DispatchChooser: Sync {
    /// Called on the program's thread, once for each kernel.
    fn choose(&self, dispatch: &Dispatch) -> Verdict;
}
