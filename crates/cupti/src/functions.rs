//! The functions of CUDA's two APIs, named by CUPTI itself so that no table here can go stale.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use backend::{Calls, Sink};
use model::{Function, Layer, Metadata};

use crate::abi::{self, callback::*};
use crate::api::Cupti;

/// A bound above every callback id in CUPTI 13. Ids have gaps, so CUPTI is asked about every id below it.
const ID_LIMIT: u32 = 2048;

pub const LAYERS: [Layer; 2] = [Layer::Runtime, Layer::Driver];

pub fn callback_domain(layer: Layer) -> u32 {
    if layer == Layer::Runtime { CUPTI_CB_DOMAIN_RUNTIME_API } else { CUPTI_CB_DOMAIN_DRIVER_API }
}

pub struct Functions {
    layer: Layer,
    by_callback_id: Vec<Option<Entry>>,
}

struct Entry {
    name: String,
    /// Our id for the function, which is given when the function is first seen in a record.
    id: OnceLock<u32>,
    /// Whether a selection has asked for this function. CUPTI records others too, if their layer is switched on whole.
    wanted: AtomicBool,
}

impl Functions {
    pub fn new(cupti: &Cupti, layer: Layer) -> Self {
        let domain = callback_domain(layer);
        let entry = |callback_id| {
            let mut name = std::ptr::null();
            // SAFETY: on success CUPTI points the name at a static string.
            let name = unsafe {
                cupti
                    .cuptiGetCallbackName(domain, callback_id, &mut name)
                    .ok()
                    .map(|()| abi::string(name))?
            };
            // CUPTI 12.1 reports success for an id that it does not know, and gives no name.
            if name.is_empty() {
                return None;
            }
            Some(Entry {
                name: without_release_suffix(&name).to_owned(),
                id: OnceLock::new(),
                wanted: false.into(),
            })
        };
        Self { layer, by_callback_id: (0..ID_LIMIT).map(entry).collect() }
    }

    /// Each callback id with its function's name.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &str)> {
        (0..)
            .zip(&self.by_callback_id)
            .filter_map(|(id, entry)| Some((id, entry.as_ref()?.name.as_str())))
    }

    pub fn name(&self, callback_id: u32) -> Option<&str> {
        Some(&self.entry(callback_id)?.name)
    }

    #[inline]
    fn entry(&self, callback_id: u32) -> Option<&Entry> {
        self.by_callback_id.get(callback_id as usize)?.as_ref()
    }

    /// Keeps the records of these calls from now on, and returns their callback ids.
    pub fn want(&self, calls: &Calls) -> BTreeSet<u32> {
        let mut ids = BTreeSet::new();
        for (id, entry) in (0..).zip(&self.by_callback_id) {
            if let Some(entry) = entry.as_ref().filter(|entry| calls.include(&entry.name)) {
                entry.wanted.store(true, Ordering::Relaxed);
                ids.insert(id);
            }
        }
        ids
    }

    /// The id of a wanted [`Function`], announced to `sink` the first time.
    #[inline]
    pub fn id(&self, callback_id: u32, sink: &dyn Sink) -> Option<u32> {
        let entry = self.entry(callback_id).filter(|entry| entry.wanted.load(Ordering::Relaxed))?;
        Some(*entry.id.get_or_init(|| {
            let (domain, family) = match self.layer {
                Layer::Runtime => ("CUDA_RUNTIME_API", "cuda_api"),
                _ => ("CUDA_DRIVER_API", "cuda_driver_api"),
            };
            let id = sink.next_id();
            sink.metadata(Metadata::Function(Function {
                id,
                name: entry.name.clone(),
                layer: self.layer,
                domain: domain.into(),
                family: family.into(),
            }));
            id
        }))
    }
}

/// `cudaMalloc_v3020` is `cudaMalloc` since CUDA 3.2, whereas `cuMemAlloc_v2` is a real symbol.
fn without_release_suffix(name: &str) -> &str {
    match name.rsplit_once("_v") {
        Some((stem, release))
            if release.len() >= 4 && release.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            stem
        }
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_release_suffixes_are_dropped() {
        assert_eq!(without_release_suffix("cudaLaunchKernel_ptsz_v7000"), "cudaLaunchKernel_ptsz");
        assert_eq!(without_release_suffix("cuMemAlloc_v2"), "cuMemAlloc_v2");
    }
}
