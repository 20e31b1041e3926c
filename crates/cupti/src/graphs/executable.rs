//! An executable graph. Its nodes are copies of the program's, and have ids of their own.

use std::ffi::CStr;
use std::sync::Arc;

use foldhash::HashMap;

use super::contents::Contents;

pub struct Executable {
    /// The graph's id in activity records, or `None` before CUPTI 12.3.
    pub id: Option<u32>,
    pub contents: Contents,
    /// The kernel nodes, by the address of the handle with which the program changes each.
    kernels: HashMap<usize, KernelSlot>,
    disabled_kernels: usize,
}

#[derive(Clone, Copy)]
struct KernelSlot {
    /// Its place in [`Contents::kernels`].
    index: usize,
    /// The id of the node's copy that runs, or `None` in a child graph.
    running_id: Option<u64>,
}

impl Executable {
    /// `copies` gives the id of each copy by the id of its original.
    pub fn new(id: Option<u32>, contents: Contents, copies: &HashMap<u64, u64>) -> Self {
        let slots = contents.kernels.iter().enumerate().map(|(index, kernel)| {
            let running_id = copies.get(&kernel.id).copied().filter(|_| !kernel.is_in_child_graph);
            (kernel.handle, KernelSlot { index, running_id })
        });
        Self { id, kernels: slots.collect(), contents, disabled_kernels: 0 }
    }

    pub fn launches_a_kernel(&self) -> bool {
        self.contents.kernels.len() > self.disabled_kernels
    }

    /// The kernel nodes whose running ids are known, with their names.
    pub fn running_kernels(&self) -> impl Iterator<Item = (u64, Option<Arc<CStr>>)> {
        (self.kernels.values()).filter_map(|slot| {
            Some((slot.running_id?, self.contents.kernels[slot.index].name.clone()))
        })
    }

    /// Takes the kernels' names from a graph of the same form. An update leaves disabled nodes disabled.
    pub fn update(&mut self, source: &Contents) {
        for (kernel, replacement) in self.contents.kernels.iter_mut().zip(&source.kernels) {
            kernel.name.clone_from(&replacement.name);
        }
    }

    /// Returns the node's running id, if it is a kernel's and is known.
    pub fn rename(&mut self, node: usize, name: Option<&Arc<CStr>>) -> Option<u64> {
        let slot = self.kernels.get(&node)?;
        if let Some(name) = name {
            self.contents.kernels[slot.index].name = Some(Arc::clone(name));
        }
        slot.running_id
    }

    /// Returns the node's running id, if it is a kernel's and is known.
    pub fn enable(&mut self, node: usize, is_enabled: bool) -> Option<u64> {
        let slot = self.kernels.get(&node)?;
        let was_enabled =
            std::mem::replace(&mut self.contents.kernels[slot.index].is_enabled, is_enabled);
        self.disabled_kernels =
            self.disabled_kernels + usize::from(was_enabled) - usize::from(is_enabled);
        slot.running_id
    }
}
