//! `cupti_callbacks.h`, and the arguments of the driver calls that we watch.

use std::ffi::{c_char, c_void};

use super::Handle;
use super::cuda::{CUDA_KERNEL_NODE_PARAMS_v2, CUlaunchConfig};

c_constants! {
    CUPTI_API_ENTER = 0,
    CUPTI_CB_DOMAIN_DRIVER_API = 1,
    CUPTI_CB_DOMAIN_RUNTIME_API = 2,
    CUPTI_CB_DOMAIN_RESOURCE = 3,
    CUPTI_CB_DOMAIN_STATE = 6,
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED = 1,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING = 2,
    CUPTI_CBID_RESOURCE_MODULE_LOADED = 6,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING = 7,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED = 13,
    CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED = 20,
    CUPTI_CBID_STATE_FATAL_ERROR = 1,
    CUPTI_CBID_STATE_ERROR = 2,
    CUPTI_CBID_STATE_WARNING = 3,
}

/// CUPTI 12 lacks this constant, so it is not checked against the headers.
pub const CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED: u32 = 22;

c_structs! {
    CUpti_CallbackData {
        callbackSite: u32, functionName: *const c_char, functionParams: *const c_void,
        functionReturnValue: *const u32, symbolName: *const c_char, context: Handle, contextUid: u32,
        correlationData: *mut u64, correlationId: u32,
    }
    CUpti_ResourceData { context: Handle, resourceHandle: Handle, resourceDescriptor: *const c_void }
    CUpti_ModuleResourceData { moduleId: u32, cubinSize: usize, pCubin: *const u8 }
    CUpti_GraphData { graph: Handle, originalGraph: Handle, node: Handle, originalNode: Handle }
    cuLaunchKernel_params {
        f: Handle, gridDimX: u32, gridDimY: u32, gridDimZ: u32, blockDimX: u32, blockDimY: u32, blockDimZ: u32,
        sharedMemBytes: u32, hStream: Handle,
    }
    cuLaunchKernelEx_params { config: *const CUlaunchConfig, f: Handle }
    cuGraphAddKernelNode_v2_params {
        phGraphNode: Handle, hGraph: Handle, dependencies: Handle, numDependencies: usize,
        nodeParams: *const CUDA_KERNEL_NODE_PARAMS_v2,
    }
    cuStreamEndCapture_params { hStream: Handle }
    cuGraphInstantiateWithFlags_params { phGraphExec: *const Handle, hGraph: Handle }
    cuGraphExecUpdate_v2_params { hGraphExec: Handle, hGraph: Handle }
    cuGraphExecDestroy_params { hGraphExec: Handle }
    cuGraphExecKernelNodeSetParams_v2_params {
        hGraphExec: Handle, hNode: Handle, nodeParams: *const CUDA_KERNEL_NODE_PARAMS_v2,
    }
    cuGraphNodeSetEnabled_params { hGraphExec: Handle, hNode: Handle, isEnabled: u32 }
    cuGraphLaunch_params { hGraph: Handle, hStream: Handle }
}

/// `CUpti_SubscriberParams`, which CUPTI 12 lacks.
#[repr(C)]
pub struct SubscriberParams {
    pub struct_size: usize,
    pub name: *const c_char,
    pub holder: *mut c_char,
    pub holder_size: usize,
}

/// The `notification` member of `CUpti_StateData`.
#[repr(C)]
pub struct Notification {
    pub result: u32,
    pub message: *const c_char,
}
