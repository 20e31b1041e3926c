//! The driver functions that services watch, and their arguments.

use std::ffi::{CStr, c_char};

use crate::abi::Handle;
use crate::abi::callback::*;
use crate::abi::cuda::{GraphNodeParams, PER_THREAD_STREAM};

/// A watched call, at its entry or its exit.
///
/// Only the subscriber makes one, and lends it for the length of a callback. Its handles are those that
/// the program is passing to the driver.
pub struct DriverCall {
    pub action: Action,
    pub correlation: u64,
    pub context: Handle,
    /// CUPTI's id for the context. Unlike the handle, it is never reused for another context.
    pub context_id: u32,
    symbol_name: *const c_char,
}

#[derive(Clone, Copy)]
pub enum Action {
    LaunchKernel {
        function: Handle,
        stream: Handle,
    },
    LaunchGraph {
        executable: Handle,
        stream: Handle,
    },
    /// A retired way of launching, whose kernels are traced but not counted.
    LegacyLaunch,
    /// The executable graph is known only at the exit of a call that succeeded.
    Instantiate {
        graph: Handle,
        executable: Handle,
    },
    UpdateGraph {
        graph: Handle,
        executable: Handle,
    },
    DestroyGraph {
        executable: Handle,
    },
    AddKernelNode {
        function: Handle,
    },
    /// The function is `None` if the node is not a kernel, and in the retired form of this call.
    ChangeNode {
        executable: Handle,
        node: Handle,
        function: Option<Handle>,
    },
    EnableNode {
        executable: Handle,
        node: Handle,
        is_enabled: bool,
    },
    /// A synchronisation, or a copy to the host, which usually waits for the GPU too.
    WaitForGpu,
    ResizeScratch,
    BeginCapture,
    EndCapture {
        stream: Handle,
    },
    EndContext,
    /// `cudaProfilerStart` or `cudaProfilerStop`.
    Region {
        open: bool,
    },
    /// `cuDriverGetVersion`, which we call ourselves to learn the current correlation id.
    GetVersion,
}

impl DriverCall {
    /// The mangled name of the kernel that is being launched, or an empty one.
    #[inline]
    pub fn kernel_name(&self) -> &CStr {
        if self.symbol_name.is_null() || !matches!(self.action, Action::LaunchKernel { .. }) {
            return c"";
        }
        // SAFETY: in a launch's callback CUPTI gives a terminated name, which outlives the callback.
        unsafe { CStr::from_ptr(self.symbol_name) }
    }
}

/// How to read one watched function's arguments.
#[derive(Clone, Copy)]
pub struct WatchedFunction {
    layout: Layout,
    /// In the `_ptsz` form of a function, a null stream means the thread's own.
    is_per_thread: bool,
}

#[derive(Clone, Copy)]
enum Layout {
    Launch,
    LaunchWithConfig,
    GraphLaunch,
    Instantiate,
    UpdateGraph,
    DestroyGraph,
    AddKernelNode,
    ChangeKernelNode,
    ChangeAnyNode,
    ChangeOtherNode,
    EnableNode,
    EndCapture,
    LegacyLaunch,
    WaitForGpu,
    ResizeScratch,
    BeginCapture,
    EndContext,
    OpenRegion,
    CloseRegion,
    GetVersion,
}

impl WatchedFunction {
    pub fn named(function: &str) -> Option<Self> {
        let name = function.strip_suffix("_ptsz").unwrap_or(function);
        let begins = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let layout = match name {
            "cuLaunchKernel" | "cuLaunchCooperativeKernel" => Layout::Launch,
            "cuLaunchKernelEx" => Layout::LaunchWithConfig,
            "cuGraphLaunch" => Layout::GraphLaunch,
            "cuLaunch"
            | "cuLaunchGrid"
            | "cuLaunchGridAsync"
            | "cuLaunchCooperativeKernelMultiDevice" => Layout::LegacyLaunch,
            "cuGraphExecDestroy" => Layout::DestroyGraph,
            "cuGraphAddKernelNode_v2" => Layout::AddKernelNode,
            "cuGraphExecKernelNodeSetParams_v2" => Layout::ChangeKernelNode,
            "cuGraphExecNodeSetParams" => Layout::ChangeAnyNode,
            "cuGraphExecKernelNodeSetParams" | "cuGraphExecChildGraphNodeSetParams" => {
                Layout::ChangeOtherNode
            }
            "cuGraphNodeSetEnabled" => Layout::EnableNode,
            "cuCtxSetLimit" | "cuGraphUpload" => Layout::ResizeScratch,
            "cuProfilerStart" => Layout::OpenRegion,
            "cuProfilerStop" => Layout::CloseRegion,
            "cuDriverGetVersion" => Layout::GetVersion,
            _ if begins(&["cuGraphInstantiate"]) => Layout::Instantiate,
            _ if begins(&["cuGraphExecUpdate"]) => Layout::UpdateGraph,
            _ if begins(&["cuStreamBeginCapture", "cuStreamBeginRecapture"]) => {
                Layout::BeginCapture
            }
            _ if begins(&["cuStreamEndCapture"]) => Layout::EndCapture,
            _ if begins(&[
                "cuCtxDestroy",
                "cuDevicePrimaryCtxReset",
                "cuDevicePrimaryCtxRelease",
            ]) =>
            {
                Layout::EndContext
            }
            _ if begins(&[
                "cuCtxSynchronize",
                "cuStreamSynchronize",
                "cuEventSynchronize",
                "cuMemcpyDtoH",
            ]) =>
            {
                Layout::WaitForGpu
            }
            _ => return None,
        };
        Some(Self { layout, is_per_thread: name != function })
    }

    /// Whether pauses need this function, so that it is watched even while no GPU work is traced.
    pub fn marks_pauses(self) -> bool {
        matches!(self.layout, Layout::OpenRegion | Layout::CloseRegion | Layout::GetVersion)
    }

    pub fn launches(self) -> bool {
        matches!(
            self.layout,
            Layout::Launch | Layout::LaunchWithConfig | Layout::GraphLaunch | Layout::LegacyLaunch
        )
    }

    /// Whether this function waits for the GPU. That matters only to counter collection, which watches for hangs.
    pub fn waits_for_gpu(self) -> bool {
        matches!(self.layout, Layout::WaitForGpu)
    }

    /// `None` if the program passed a null pointer, which the driver will refuse.
    ///
    /// # Safety
    /// `data` must be CUPTI's data for a call of this function.
    #[inline]
    pub unsafe fn read(self, data: &CUpti_CallbackData, correlation: u64) -> Option<DriverCall> {
        Some(DriverCall {
            // SAFETY: the caller's promise.
            action: unsafe { self.action(data) }?,
            correlation,
            context: data.context,
            context_id: data.contextUid,
            symbol_name: data.symbolName,
        })
    }

    /// # Safety
    /// As for [`Self::read`].
    #[inline]
    unsafe fn action(self, data: &CUpti_CallbackData) -> Option<Action> {
        let arguments = data.functionParams;
        let stream = |stream: Handle| {
            if stream.is_null() && self.is_per_thread { PER_THREAD_STREAM } else { stream }
        };
        // SAFETY: the functions that share a layout all begin with the arguments that are read here.
        Some(unsafe {
            match self.layout {
                Layout::Launch => {
                    let launch = arguments.cast::<cuLaunchKernel_params>().as_ref()?;
                    Action::LaunchKernel { function: launch.f, stream: stream(launch.hStream) }
                }
                Layout::LaunchWithConfig => {
                    let launch = arguments.cast::<cuLaunchKernelEx_params>().as_ref()?;
                    let stream = stream(launch.config.as_ref()?.hStream);
                    Action::LaunchKernel { function: launch.f, stream }
                }
                Layout::GraphLaunch => {
                    let launch = arguments.cast::<cuGraphLaunch_params>().as_ref()?;
                    Action::LaunchGraph {
                        executable: launch.hGraph,
                        stream: stream(launch.hStream),
                    }
                }
                Layout::Instantiate => {
                    let build = arguments.cast::<cuGraphInstantiateWithFlags_params>().as_ref()?;
                    let executable = *build.phGraphExec.as_ref()?;
                    Action::Instantiate { graph: build.hGraph, executable }
                }
                Layout::UpdateGraph => {
                    let update = arguments.cast::<cuGraphExecUpdate_v2_params>().as_ref()?;
                    Action::UpdateGraph { graph: update.hGraph, executable: update.hGraphExec }
                }
                Layout::DestroyGraph => {
                    let destroy = arguments.cast::<cuGraphExecDestroy_params>().as_ref()?;
                    Action::DestroyGraph { executable: destroy.hGraphExec }
                }
                Layout::AddKernelNode => {
                    let add = arguments.cast::<cuGraphAddKernelNode_v2_params>().as_ref()?;
                    Action::AddKernelNode { function: add.nodeParams.as_ref()?.function() }
                }
                Layout::ChangeKernelNode | Layout::ChangeAnyNode | Layout::ChangeOtherNode => {
                    let change =
                        arguments.cast::<cuGraphExecKernelNodeSetParams_v2_params>().as_ref()?;
                    let function = match self.layout {
                        Layout::ChangeKernelNode => Some(change.nodeParams.as_ref()?.function()),
                        Layout::ChangeAnyNode => {
                            change.nodeParams.cast::<GraphNodeParams>().as_ref()?.kernel_function()
                        }
                        _ => None,
                    };
                    Action::ChangeNode {
                        executable: change.hGraphExec,
                        node: change.hNode,
                        function,
                    }
                }
                Layout::EnableNode => {
                    let change = arguments.cast::<cuGraphNodeSetEnabled_params>().as_ref()?;
                    let is_enabled = change.isEnabled != 0;
                    Action::EnableNode {
                        executable: change.hGraphExec,
                        node: change.hNode,
                        is_enabled,
                    }
                }
                Layout::EndCapture => {
                    let end = arguments.cast::<cuStreamEndCapture_params>().as_ref()?;
                    Action::EndCapture { stream: stream(end.hStream) }
                }
                Layout::LegacyLaunch => Action::LegacyLaunch,
                Layout::WaitForGpu => Action::WaitForGpu,
                Layout::ResizeScratch => Action::ResizeScratch,
                Layout::BeginCapture => Action::BeginCapture,
                Layout::EndContext => Action::EndContext,
                Layout::OpenRegion => Action::Region { open: true },
                Layout::CloseRegion => Action::Region { open: false },
                Layout::GetVersion => Action::GetVersion,
            }
        })
    }
}
