//! What a graph holds, as the driver lists it.

use std::ffi::CStr;
use std::sync::Arc;

use foldhash::HashMap;

use crate::abi::cuda::*;
use crate::abi::{Handle, Plain};
use crate::client::Client;

/// The blocks of a grid and the threads of a block.
pub type Shape = [[u32; 3]; 2];

#[derive(Clone)]
pub struct KernelNode {
    /// The address of the node's handle in the graph that was listed.
    pub handle: usize,
    /// The node's id in that graph. The copy that runs has another.
    pub id: u64,
    /// The address of the handle of the node's function.
    pub function: usize,
    /// The kernel's mangled name, or `None` on a driver older than CUDA 12.3.
    pub name: Option<Arc<CStr>>,
    pub shape: Shape,
    pub is_in_child_graph: bool,
    pub is_enabled: bool,
}

/// A graph's nodes. They include those of child graphs, but not the bodies of conditional nodes, which the driver cannot list.
#[derive(Clone, Default)]
pub struct Contents {
    pub kernels: Vec<KernelNode>,
    /// The number of copies and memsets.
    pub transfers: usize,
    pub has_conditions: bool,
}

impl Contents {
    /// # Safety
    /// `graph` must be a handle that the program is passing to the driver.
    pub unsafe fn of(client: &Client, graph: Handle) -> Option<Self> {
        let mut listing = Listing { client, contents: Self::default(), names: HashMap::default() };
        // SAFETY: the caller's promise.
        unsafe { listing.add_graph(graph, false) }?;
        Some(listing.contents)
    }

    pub fn enabled_kernels(&self) -> impl Iterator<Item = &KernelNode> {
        self.kernels.iter().filter(|kernel| kernel.is_enabled)
    }
}

struct Listing<'a> {
    client: &'a Client,
    contents: Contents,
    /// Each function's name, kept so that the nodes of one kernel share one copy of it.
    names: HashMap<Handle, Option<Arc<CStr>>>,
}

impl Listing<'_> {
    unsafe fn add_graph(&mut self, graph: Handle, is_child: bool) -> Option<()> {
        let driver = self.client.driver;
        let mut count = 0;
        // SAFETY: the list has room for `count` nodes, and every handle comes from the live graph.
        unsafe {
            driver.cuGraphGetNodes(graph, std::ptr::null_mut(), &mut count).ok()?;
            let mut nodes = vec![std::ptr::null_mut(); count];
            if count > 0 {
                driver.cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count).ok()?;
            }
            for node in nodes {
                let mut kind = 0;
                driver.cuGraphNodeGetType(node, &mut kind).ok()?;
                match kind {
                    CU_GRAPH_NODE_TYPE_KERNEL => self.add_kernel(node, is_child)?,
                    CU_GRAPH_NODE_TYPE_MEMCPY | CU_GRAPH_NODE_TYPE_MEMSET => {
                        self.contents.transfers += 1
                    }
                    CU_GRAPH_NODE_TYPE_CONDITIONAL => self.contents.has_conditions = true,
                    CU_GRAPH_NODE_TYPE_GRAPH => {
                        let mut child = std::ptr::null_mut();
                        driver.cuGraphChildGraphNodeGetGraph(node, &mut child).ok()?;
                        self.add_graph(child, true)?;
                    }
                    _ => {}
                }
            }
        }
        Some(())
    }

    unsafe fn add_kernel(&mut self, node: Handle, is_in_child_graph: bool) -> Option<()> {
        let Client { cupti, driver, .. } = self.client;
        let mut kernel = CUDA_KERNEL_NODE_PARAMS_v2::zeroed();
        // SAFETY: the node is live, and the function is the node's.
        unsafe {
            driver.cuGraphKernelNodeGetParams_v2(node, &mut kernel).ok()?;
            let function = kernel.function();
            let name = self.names.entry(function).or_insert_with(|| driver.function_name(function));
            self.contents.kernels.push(KernelNode {
                handle: node.addr(),
                id: cupti.node_id(node)?,
                function: function.expose_provenance(),
                name: name.clone(),
                shape: [
                    [kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ],
                    [kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ],
                ],
                is_in_child_graph,
                is_enabled: true,
            });
        }
        Some(())
    }
}
