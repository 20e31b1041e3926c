//! Where the nodes of graphs come from. The nodes that run are copies, made when a graph is
//! instantiated, of those that the program captured or added.

use std::cell::Cell;

use record::{Body, NewNode, Record, Span};

use crate::abi::Handle;
use crate::abi::callback::*;
use crate::tracer::Tracer;

pub const CALLBACKS: [u32; 3] = [
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
    CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED,
];

thread_local! {
    /// The driver then adds nodes of its own, which no range of the program's has captured.
    pub static IS_INSTANTIATING: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
/// `resource` must be CUPTI's data for `callback`, which is one of [`CALLBACKS`].
pub unsafe fn on_node(tracer: &Tracer, callback: u32, resource: &CUpti_ResourceData) -> Option<()> {
    // SAFETY: these callbacks describe a graph.
    let graph = unsafe { resource.resourceDescriptor.cast::<CUpti_GraphData>().as_ref() }?;
    let id = |node: Handle| {
        let mut id = 0;
        // SAFETY: the handle is CUPTI's own, and lives until the callback returns.
        (!node.is_null() && unsafe { tracer.cupti.cuptiGetGraphNodeId(node, &mut id) }.is_ok())
            .then_some(id)
    };
    let (node, copy_of) = match callback {
        CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED if IS_INSTANTIATING.get() => return None,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => (id(graph.node)?, None),
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => (id(graph.node)?, Some(id(graph.originalNode)?)),
        // In an update, the "original" is the node that runs.
        _ => (id(graph.originalNode)?, Some(id(graph.node)?)),
    };
    tracer.sink.records(&[Record {
        span: Span::instant(host::now()),
        thread: host::thread_id(),
        correlation: 0,
        body: Body::NewNode(NewNode { node, copy_of }),
    }]);
    Some(())
}
