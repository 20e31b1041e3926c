//! What to record, and the activity kinds and functions that CUPTI must trace for it.

use std::collections::BTreeSet;

use backend::{Calls, Selection};
use record::Layer;

use crate::Result;
use crate::abi::activity::*;
use crate::tracer::Tracer;

/// What is switched on in CUPTI.
#[derive(Default)]
pub(crate) struct Enabled {
    kinds: BTreeSet<u32>,
    /// The layers whose kind is off, but some of whose functions are on.
    singly: BTreeSet<Layer>,
    /// Nothing has been switched yet, and CUDA is only just starting.
    is_early: bool,
}

impl Enabled {
    pub fn new(is_early: bool) -> Self {
        Self { is_early, ..Self::default() }
    }

    pub fn change_to(&mut self, selection: &Selection, tracer: &Tracer) -> Result<()> {
        let (cupti, mut kinds) = (tracer.cupti, work_kinds(selection, tracer));
        // Once CUDA has started, switching on a single function does nothing. Its layer must be
        // switched on whole, which also undoes the single ones, and the rest muted.
        let is_first = std::mem::take(&mut self.is_early);
        for layer in std::mem::take(&mut self.singly) {
            // SAFETY: no preconditions.
            unsafe { cupti.cuptiActivityEnable(kind_of(layer)) }?;
            self.kinds.insert(kind_of(layer));
        }
        let mut switches = Vec::new();
        for layer in crate::functions::LAYERS {
            let Some(calls) = selection.calls.get(&layer).filter(|_| !selection.paused) else {
                continue;
            };
            let (functions, singly) =
                (tracer.functions(layer), is_first && matches!(calls, Calls::Chosen(_)));
            let was_on = self.kinds.contains(&kind_of(layer));
            for (id, name) in functions.iter() {
                let on = calls.include(name);
                if on {
                    functions.want(id);
                }
                if on == singly || was_on {
                    switches.push((layer, id, on));
                }
            }
            self.singly.extend(singly.then_some(layer));
            kinds.extend((!singly).then(|| kind_of(layer)));
        }

        let before = std::mem::replace(&mut self.kinds, kinds);
        for &kind in before.difference(&self.kinds) {
            // SAFETY: no preconditions.
            unsafe { cupti.cuptiActivityDisable(kind) }?;
        }
        let switch_functions = || {
            for &(layer, id, on) in &switches {
                // CUPTI names some retired functions that it will not trace.
                // SAFETY: no preconditions.
                let _ = unsafe {
                    match layer {
                        Layer::Runtime => cupti.cuptiActivityEnableRuntimeApi(id, on.into()),
                        _ => cupti.cuptiActivityEnableDriverApi(id, on.into()),
                    }
                };
            }
        };
        if is_first {
            switch_functions();
        }
        for &kind in self.kinds.difference(&before) {
            // SAFETY: no preconditions.
            unsafe { cupti.cuptiActivityEnable(kind) }?;
        }
        if !is_first {
            switch_functions();
        }
        Ok(())
    }
}

/// The kinds that are not API calls.
fn work_kinds(selection: &Selection, tracer: &Tracer) -> BTreeSet<u32> {
    let mut kinds = BTreeSet::from_iter(selection.gpu_work.then_some(CUPTI_ACTIVITY_KIND_CONTEXT));
    if selection.gpu_work && (!selection.paused || tracer.pauses.keep_work_traced()) {
        // Copies come too, since graphs otherwise exhaust CUPTI's pool. Concurrent tracing adds instructions to every warp, which counters would see.
        let kernel = match selection.counting {
            Some(_) => CUPTI_ACTIVITY_KIND_KERNEL,
            None => CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        };
        let copies = [CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2];
        kinds.extend([kernel, CUPTI_ACTIVITY_KIND_MEMSET].into_iter().chain(copies));
        kinds.extend(selection.whole_graphs.then_some(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
    }
    kinds.extend(
        (selection.allocations && !selection.paused).then_some(CUPTI_ACTIVITY_KIND_MEMORY2),
    );
    kinds
}

fn kind_of(layer: Layer) -> u32 {
    match layer {
        Layer::Runtime => CUPTI_ACTIVITY_KIND_RUNTIME,
        _ => CUPTI_ACTIVITY_KIND_DRIVER,
    }
}
