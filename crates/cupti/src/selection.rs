//! What to record, and the activity kinds and functions that CUPTI must trace for it.
//!
//! Other threads may be inside CUDA during a change, and these then upset CUPTI for good:
//! - If a function is muted while a thread is in it, later kernels share a correlation id. See also [`stays_on`].
//! - If copies are switched on just before kernels, no later kernel is recorded.

use std::collections::{BTreeMap, BTreeSet};

use backend::{Calls, Selection};
use record::Layer;

use crate::Result;
use crate::abi::activity::*;
use crate::functions::LAYERS;
use crate::tracer::Tracer;

const COPY_KINDS: [u32; 3] =
    [CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMCPY2];

/// What is switched on in CUPTI.
#[derive(Default)]
pub(crate) struct Enabled {
    kinds: Vec<u32>,
    /// The layers whose kind is off, each with the callback ids of the functions that are on.
    singly: BTreeMap<Layer, BTreeSet<u32>>,
    /// Nothing has been switched yet, and CUDA is only just starting.
    pub is_early: bool,
}

impl Enabled {
    pub fn new(is_early: bool) -> Self {
        Self { is_early, ..Self::default() }
    }

    pub fn change_to(&mut self, selection: &Selection, tracer: &Tracer) -> Result<()> {
        let (cupti, mut kinds) = (tracer.cupti, work_kinds(selection));
        let is_early = std::mem::take(&mut self.is_early);
        for layer in LAYERS {
            let (functions, calls) = (tracer.functions(layer), selection.calls.get(&layer));
            let wanted = calls.map(|calls| functions.want(calls));
            // Once CUDA has started, switching on a single function does nothing.
            if let (true, Some(Calls::Chosen(_)), Some(ids)) = (is_early, calls, &wanted) {
                ids.iter().for_each(|&id| enable_function(tracer, layer, id));
                self.singly.insert(layer, ids.clone());
            }
            if let Some(on) = self.singly.get(&layer) {
                if wanted.as_ref().is_none_or(|ids| ids.is_subset(on)) {
                    continue;
                }
                // Switching the layer on whole undoes the single ones.
                self.singly.remove(&layer);
            }
            kinds.extend(wanted.map(|_| kind_of(layer)));
        }

        let staying =
            self.kinds.iter().filter(|&&kind| stays_on(kind, selection) && !kinds.contains(&kind));
        kinds.extend(Vec::from_iter(staying));
        let before = std::mem::replace(&mut self.kinds, kinds);
        for &kind in before.iter().filter(|kind| !self.kinds.contains(kind)) {
            // SAFETY: no preconditions.
            unsafe { cupti.cuptiActivityDisable(kind) }?;
        }
        for &kind in self.kinds.iter().filter(|kind| !before.contains(kind)) {
            // SAFETY: no preconditions.
            unsafe { cupti.cuptiActivityEnable(kind) }?;
        }
        Ok(())
    }
}

/// If they came on before the CUDA context was made, switching an API off is like muting, and switching
/// copies off loses all later work of a thread that is in a call.
fn stays_on(kind: u32, selection: &Selection) -> bool {
    match kind {
        // It stays with the copies, unless serial tracing takes its place.
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => selection.counting.is_none(),
        CUPTI_ACTIVITY_KIND_CONTEXT => true,
        _ => COPY_KINDS.contains(&kind) || LAYERS.map(kind_of).contains(&kind),
    }
}

fn enable_function(tracer: &Tracer, layer: Layer, id: u32) {
    // CUPTI names some retired functions that it will not trace.
    // SAFETY: no preconditions.
    let _ = unsafe {
        match layer {
            Layer::Runtime => tracer.cupti.cuptiActivityEnableRuntimeApi(id, 1),
            _ => tracer.cupti.cuptiActivityEnableDriverApi(id, 1),
        }
    };
}

/// The kinds that are not API calls, in the order in which they must be switched on.
fn work_kinds(selection: &Selection) -> Vec<u32> {
    let mut kinds = Vec::new();
    if selection.gpu_work {
        // Concurrent tracing adds instructions to every warp, which counters would see.
        let kernel = match selection.counting {
            Some(_) => CUPTI_ACTIVITY_KIND_KERNEL,
            None => CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        };
        kinds.extend([CUPTI_ACTIVITY_KIND_CONTEXT, kernel]);
        // Copies come too, since graphs otherwise exhaust CUPTI's pool.
        kinds.extend(COPY_KINDS);
        kinds.extend(selection.whole_graphs.then_some(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
    }
    kinds.extend(selection.allocations.then_some(CUPTI_ACTIVITY_KIND_MEMORY2));
    kinds
}

fn kind_of(layer: Layer) -> u32 {
    match layer {
        Layer::Runtime => CUPTI_ACTIVITY_KIND_RUNTIME,
        _ => CUPTI_ACTIVITY_KIND_DRIVER,
    }
}
