//! The driver's objects whose making and ending services watch.

use crate::abi::Handle;
use crate::abi::callback::*;
use crate::api::Cupti;

/// The callbacks that are always on.
pub const LIFETIME_CALLBACKS: [u32; 3] = [
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
];

/// The callbacks that matter only while GPU work is traced.
pub const WORK_CALLBACKS: [u32; 3] = [
    CUPTI_CBID_RESOURCE_MODULE_LOADED,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
    CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED,
];

/// A change to a context, a module or a graph's node. Nodes are given by the ids that activity records have.
#[derive(Clone, Copy)]
pub enum ResourceChange<'a> {
    ContextCreated(Handle),
    ContextEnding(Handle),
    ModuleLoaded {
        cubin: &'a [u8],
    },
    /// The handles of its functions may now be used again, for other code.
    ModuleUnloading,
    NodeCreated {
        node: u64,
    },
    NodeCopied {
        copy: u64,
        original: u64,
    },
    /// A node of an executable graph has taken the settings of one in another graph.
    NodeUpdated {
        running: u64,
        source: u64,
    },
}

impl<'a> ResourceChange<'a> {
    /// # Safety
    /// `data` must be CUPTI's data for `callback`.
    pub unsafe fn read(cupti: &Cupti, callback: u32, data: &'a CUpti_ResourceData) -> Option<Self> {
        // SAFETY: the callback's id gives the descriptor's type, and what it points at outlives the callback.
        Some(unsafe {
            let graph = || data.resourceDescriptor.cast::<CUpti_GraphData>().as_ref();
            match callback {
                CUPTI_CBID_RESOURCE_CONTEXT_CREATED => Self::ContextCreated(data.context),
                CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => Self::ContextEnding(data.context),
                CUPTI_CBID_RESOURCE_MODULE_LOADED => {
                    let module =
                        data.resourceDescriptor.cast::<CUpti_ModuleResourceData>().as_ref();
                    let module = module.filter(|module| !module.pCubin.is_null())?;
                    Self::ModuleLoaded {
                        cubin: std::slice::from_raw_parts(module.pCubin, module.cubinSize),
                    }
                }
                CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING => Self::ModuleUnloading,
                CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => {
                    Self::NodeCreated { node: cupti.node_id(graph()?.node)? }
                }
                CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => Self::NodeCopied {
                    copy: cupti.node_id(graph()?.node)?,
                    original: cupti.node_id(graph()?.originalNode)?,
                },
                CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED => Self::NodeUpdated {
                    running: cupti.node_id(graph()?.originalNode)?,
                    source: cupti.node_id(graph()?.node)?,
                },
                _ => return None,
            }
        })
    }
}
