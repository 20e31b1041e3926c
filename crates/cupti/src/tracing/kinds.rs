//! What to record, and the activity kinds and functions that CUPTI must trace for it.
//!
//! Other threads may be inside CUDA during a change, and these then upset CUPTI for good:
//! - If a function is muted while a thread is in it, later kernels share a correlation id. See also [`stays_on`].
//! - If copies are switched on just before kernels, no later kernel is recorded.

use std::collections::{BTreeMap, BTreeSet};

use backend::{Calls, Selection};
use model::{Kind, Layer};

use crate::abi::activity::*;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::functions::LAYERS;

const COPY_KINDS: [u32; 3] =
    [CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMCPY2];

/// What is switched on in CUPTI.
#[derive(Default)]
pub struct EnabledKinds {
    /// Only the kinds that CUPTI has accepted.
    kinds: Vec<u32>,
    /// The optional kinds that CUPTI has refused. Each is reported once, and not asked for again.
    refused: Vec<u32>,
    /// The layers whose kind is off, each with the callback ids of the functions that are on.
    single_functions: BTreeMap<Layer, BTreeSet<u32>>,
}

impl EnabledKinds {
    /// `is_early` says that nothing has been switched yet, and that CUDA is only just starting.
    pub fn change_to(
        &mut self,
        client: &Client,
        selection: &Selection,
        is_early: bool,
    ) -> Result<()> {
        let mut kinds = work_kinds(selection);
        let uses_call_log = self.uses_call_log(selection);
        for layer in LAYERS {
            let calls = selection.calls.get(&layer);
            let wanted = calls.map(|calls| client.functions(layer).want(calls));
            if uses_call_log {
                continue;
            }
            // Once CUDA has started, switching on a single function does nothing.
            if let (true, Some(Calls::Chosen(_)), Some(ids)) = (is_early, calls, &wanted)
                && enable_functions(client, layer, ids)
            {
                self.single_functions.insert(layer, ids.clone());
            }
            if let Some(on) = self.single_functions.get(&layer) {
                if wanted.as_ref().is_none_or(|ids| ids.is_subset(on)) {
                    continue;
                }
                // Switching the layer on whole undoes the single ones.
                self.single_functions.remove(&layer);
            }
            kinds.extend(wanted.map(|_| kind_of(layer)));
        }

        let is_unwanted = |&kind: &u32| !kinds.contains(&kind) && !stays_on(kind, selection);
        for kind in Vec::from_iter(self.kinds.iter().copied().filter(is_unwanted)) {
            // SAFETY: no preconditions.
            unsafe { client.cupti.cuptiActivityDisable(kind) }?;
            self.kinds.retain(|&enabled| enabled != kind);
        }
        kinds.into_iter().try_for_each(|kind| self.enable(client, kind, selection.is_switchable))
    }

    /// Whether the records of calls are to come from our callbacks, and not from CUPTI.
    pub fn uses_call_log(&self, selection: &Selection) -> bool {
        let is_whole = |layer| {
            matches!(selection.calls.get(&layer), Some(Calls::All))
                || self.kinds.contains(&kind_of(layer))
        };
        selection.is_switchable && !LAYERS.into_iter().any(is_whole)
    }

    /// Switches off every kind but that of contexts. That is safe only if the kinds came on after the last context
    /// was made. See [`stays_on`].
    pub fn switch_off(&mut self, client: &Client) -> Result<()> {
        // The last to come on goes off first, so that copies are never on without kernels.
        while let Some(kind) = self.kinds.pop_if(|kind| *kind != CUPTI_ACTIVITY_KIND_CONTEXT) {
            // SAFETY: no preconditions.
            unsafe { client.cupti.cuptiActivityDisable(kind) }?;
        }
        Ok(())
    }

    fn enable(&mut self, client: &Client, kind: u32, is_late: bool) -> Result<()> {
        if self.kinds.contains(&kind) || self.refused.contains(&kind) {
            return Ok(());
        }
        // SAFETY: no preconditions.
        let enabled = unsafe {
            match is_late && kind == CUPTI_ACTIVITY_KIND_CONTEXT {
                // This also gives a record for each context that exists already.
                true => client.cupti.cuptiActivityEnableAndDump(kind),
                false => client.cupti.cuptiActivityEnable(kind),
            }
        };
        match (enabled, optional_records(kind)) {
            (Ok(()), _) => self.kinds.push(kind),
            (Err(error), Some(records)) => {
                client.problem(format!("{records} are not recorded: {error}"));
                self.refused.push(kind);
            }
            (Err(error), None) => return Err(error),
        }
        Ok(())
    }
}

/// Whether a kind is left on when it is no longer wanted. If it came on before the CUDA context was made, switching
/// it off harms a thread that is in a call: after an API kind its later kernels share a correlation id, and after a
/// copy kind its later work is lost.
fn stays_on(kind: u32, selection: &Selection) -> bool {
    match kind {
        // Concurrent kernel tracing stays on with the copies, unless serial tracing takes its place.
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => selection.counting.is_none(),
        CUPTI_ACTIVITY_KIND_CONTEXT => true,
        _ => COPY_KINDS.contains(&kind) || LAYERS.map(kind_of).contains(&kind),
    }
}

/// Switches on single functions. Returns false before CUPTI 12.5, which can trace only a whole layer.
fn enable_functions(client: &Client, layer: Layer, ids: &BTreeSet<u32>) -> bool {
    ids.iter().all(|&id| {
        // SAFETY: no preconditions.
        let enabled = unsafe {
            match layer {
                Layer::Runtime => client.cupti.cuptiActivityEnableRuntimeApi(id, 1),
                _ => client.cupti.cuptiActivityEnableDriverApi(id, 1),
            }
        };
        // Other failures are for functions that are retired, or newer than the driver.
        !matches!(enabled, Err(Error::Missing { .. }))
    })
}

/// What a kind records, if the rest of the trace is worth having without it.
fn optional_records(kind: u32) -> Option<&'static str> {
    Some(match kind {
        CUPTI_ACTIVITY_KIND_CONTEXT => "the numbers of default streams",
        CUPTI_ACTIVITY_KIND_MEMCPY => "copies",
        CUPTI_ACTIVITY_KIND_MEMCPY2 => "copies between GPUs",
        CUPTI_ACTIVITY_KIND_MEMSET => "memsets",
        CUPTI_ACTIVITY_KIND_MEMORY2 => "allocations",
        CUPTI_ACTIVITY_KIND_MEMORY_POOL => "the trims of memory pools",
        CUPTI_ACTIVITY_KIND_GRAPH_TRACE => "whole graphs",
        _ => return None,
    })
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
        kinds
            .extend(selection.traces(Kind::GraphLaunch).then_some(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
    }
    if selection.traces(Kind::Allocation) {
        kinds.extend([CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL]);
    }
    kinds
}

fn kind_of(layer: Layer) -> u32 {
    match layer {
        Layer::Runtime => CUPTI_ACTIVITY_KIND_RUNTIME,
        _ => CUPTI_ACTIVITY_KIND_DRIVER,
    }
}
