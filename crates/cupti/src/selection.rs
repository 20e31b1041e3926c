//! What to record, and the activity kinds and functions that CUPTI must trace for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use record::Layer;

use crate::Result;
use crate::abi::activity::*;
use crate::counting::DispatchChooser;
use crate::tracer::Tracer;

#[derive(Clone, Default)]
pub enum Calls {
    #[default]
    None,
    /// Those whose function's name passes. The rest cost nothing.
    Chosen(Arc<dyn Fn(&str) -> bool + Send + Sync>),
    All,
}

#[derive(Clone, Default)]
pub struct Selection {
    pub runtime_calls: Calls,
    pub driver_calls: Calls,
    /// Kernels, copies and memsets. Tracing kernels alone exhausts CUPTI's pool under graphs.
    pub gpu_work: bool,
    /// A record for each graph launch, and none for its nodes.
    pub whole_graphs: bool,
    pub allocations: bool,
    pub scratch: bool,
    pub counting: Option<&'static dyn DispatchChooser>,
    /// Make no records for now, but go on learning about contexts, kernels and graphs.
    pub paused: bool,
}

/// What is switched on in CUPTI.
#[derive(Default)]
pub(crate) struct Enabled {
    kinds: BTreeSet<u32>,
    /// The layers whose kind is off, but some of whose functions are on.
    singly: BTreeSet<Layer>,
    has_been_set: bool,
}

impl Enabled {
    pub fn change_to(&mut self, selection: &Selection, tracer: &Tracer) -> Result<()> {
        let (cupti, mut kinds) = (tracer.cupti, work_kinds(selection, tracer));
        // Once CUDA has started, switching on a single function does nothing. Its layer must be
        // switched on whole, which also undoes the single ones, and the rest muted.
        let is_first = !std::mem::replace(&mut self.has_been_set, true);
        for layer in std::mem::take(&mut self.singly) {
            // SAFETY: no preconditions.
            unsafe { cupti.cuptiActivityEnable(kind_of(layer)) }?;
            self.kinds.insert(kind_of(layer));
        }
        let mut switches = Vec::new();
        for (layer, calls) in
            [(Layer::Runtime, &selection.runtime_calls), (Layer::Driver, &selection.driver_calls)]
        {
            if selection.paused || matches!(calls, Calls::None) {
                continue;
            }
            let takes =
                |name: &str| if let Calls::Chosen(takes) = calls { takes(name) } else { true };
            let (functions, singly) =
                (tracer.functions(layer), is_first && matches!(calls, Calls::Chosen(_)));
            let was_on = self.kinds.contains(&kind_of(layer));
            for (id, name) in functions.iter() {
                let on = takes(name);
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
                        Layer::Driver => cupti.cuptiActivityEnableDriverApi(id, on.into()),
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
        // Concurrent tracing adds instructions to every warp, which counters would see.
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
        Layer::Driver => CUPTI_ACTIVITY_KIND_DRIVER,
    }
}
