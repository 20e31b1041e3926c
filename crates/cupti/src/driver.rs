//! The few things that we ask the CUDA driver itself.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use libloading::os::unix::Library;
use model::Device;

use crate::abi::cuda::*;
use crate::abi::{self, Handle};
use crate::api::function_table;
use crate::error::{Error, Result};
use crate::version::Version;

function_table!(Driver {
    required {
        fn cuInit(flags: u32);
        fn cuDriverGetVersion(version: &mut u32);
        fn cuDeviceGetCount(count: &mut u32);
        fn cuDeviceGetName(name: *mut c_char, length: u32, device: u32);
        fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: u32);
        fn cuDeviceTotalMem_v2(bytes: &mut usize, device: u32);
        fn cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: u32);
        fn cuCtxGetLimit(value: &mut usize, limit: u32);
        fn cuCtxPushCurrent_v2(context: Handle);
        fn cuCtxPopCurrent_v2(context: &mut Handle);
        fn cuCtxSynchronize();
        fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: &mut usize);
        fn cuGraphNodeGetType(node: Handle, kind: &mut u32);
        fn cuGraphKernelNodeGetParams_v2(node: Handle, params: &mut CUDA_KERNEL_NODE_PARAMS_v2);
        fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: &mut Handle);
        fn cuStreamIsCapturing(stream: Handle, status: &mut u32);
        fn cuFuncGetAttribute(value: &mut u32, attribute: u32, function: Handle);
        fn cuKernelGetAttribute(value: &mut u32, attribute: u32, kernel: Handle, device: u32);
        fn cuGraphExecGetFlags(executable: Handle, flags: &mut u64);
        fn cuThreadExchangeStreamCaptureMode(mode: &mut u32);
        fn cuMemAlloc_v2(address: &mut u64, bytes: usize);
        fn cuMemsetD8Async(address: u64, value: u8, count: usize, stream: Handle);
        fn cuEventCreate(event: &mut Handle, flags: u32);
        fn cuEventRecord(event: Handle, stream: Handle);
        fn cuEventQuery(event: Handle);
        fn cuEventDestroy_v2(event: Handle);
    }
    optional {
        fn cuFuncGetName(name: &mut *const c_char, function: Handle);
        fn cuKernelGetName(name: &mut *const c_char, kernel: Handle);
    }
});

/// Whether the kernel exposes an NVIDIA GPU here. It loads nothing, so it is quick but not certain.
pub fn has_device_nodes() -> bool {
    // The second is WSL's and the third Tegra's. The last exists before the nodes are first made.
    ["/dev/nvidiactl", "/dev/dxg", "/dev/nvmap", "/proc/driver/nvidia/version"]
        .iter()
        .any(|node| Path::new(node).exists())
}

impl Driver {
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        let load = || {
            // SAFETY: the driver's initialisers have no preconditions.
            let library = unsafe { Library::new("libcuda.so.1") };
            let library =
                library.map_err(|_| Error::NoDriver("libcuda.so.1 cannot be loaded".into()))?;
            Self::bind(library)
                .map_err(|name| Error::NoDriver(format!("libcuda.so.1 is too old to have {name}")))
        };
        DRIVER.get_or_init(load).as_ref().map_err(Error::clone)
    }

    #[cold]
    fn failure(&self, call: &'static str, code: u32) -> Error {
        Error::Driver { call, code }
    }

    pub fn initialise(&self) -> Result<()> {
        // SAFETY: no preconditions.
        unsafe { self.cuInit(0) }.map_err(|error| Error::NoGpu(error.to_string()))
    }

    pub fn has_started(&self) -> bool {
        // SAFETY: the argument is a valid place for the result.
        let counted = unsafe { self.cuDeviceGetCount(&mut 0) };
        !matches!(counted, Err(Error::Driver { code: CUDA_ERROR_NOT_INITIALIZED, .. }))
    }

    /// The newest CUDA release that the driver supports.
    pub fn version(&self) -> Result<Version> {
        let mut version = 0;
        // SAFETY: the argument is a valid place for the result.
        unsafe { self.cuDriverGetVersion(&mut version) }?;
        Ok(Version::of_driver(version))
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        let mut count = 0;
        // SAFETY: the argument is a valid place for the result.
        unsafe { self.cuDeviceGetCount(&mut count) }?;
        (0..count).map(|ordinal| self.device(ordinal)).collect()
    }

    fn device(&self, ordinal: u32) -> Result<Device> {
        const NVIDIA_PCI_VENDOR: u32 = 0x10de;
        /// Every SM since Volta has four schedulers, each with its own lanes.
        const PARTITIONS_PER_SM: u32 = 4;
        let mut name = [0 as c_char; 256];
        let mut uuid = [0; 16];
        let mut memory_bytes = 0;
        // SAFETY: each pointer is to a place of the stated size, and the name's last byte stays zero.
        let product = unsafe {
            self.cuDeviceGetName(name.as_mut_ptr(), name.len() as u32 - 1, ordinal)?;
            self.cuDeviceGetUuid_v2(&mut uuid, ordinal)?;
            self.cuDeviceTotalMem_v2(&mut memory_bytes, ordinal)?;
            abi::string(name.as_ptr())
        };
        // An attribute that this driver lacks stays 0.
        let get = |attribute| {
            let mut value = 0;
            // SAFETY: the argument is a valid place for the result.
            let _ = unsafe { self.cuDeviceGetAttribute(&mut value, attribute, ordinal) };
            value
        };
        let capability = [
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        ]
        .map(get);
        let wave_size = get(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
        let transfers_per_second = 2 * 1000 * u64::from(get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE));
        Ok(Device {
            columns: Vec::new(),
            ordinal,
            uuid: format!("{:032x}", u128::from_be_bytes(uuid)),
            vendor: "NVIDIA".into(),
            product,
            architecture: format!("sm_{}{}", capability[0], capability[1]),
            capability,
            pci_vendor_id: NVIDIA_PCI_VENDOR,
            pci_device_id: get(CU_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID) >> 16,
            pci_domain: get(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
            pci_location: get(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) << 8
                | get(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID) << 3,
            compute_units: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            simds_per_unit: PARTITIONS_PER_SM,
            wave_size,
            max_waves_per_unit: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)
                / wave_size.max(1),
            max_workgroups_per_unit: get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
            registers_per_unit: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
            shared_bytes_per_unit: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
            reserved_shared_bytes_per_workgroup: get(
                CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK,
            ),
            register_granule: 8,
            shared_granule: if capability[0] < 8 { 256 } else { 128 },
            max_workgroup_size: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
            max_workgroup: [
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            ]
            .map(get),
            max_grid: [
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            ]
            .map(get),
            copy_engines: get(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT),
            clock_khz: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
            memory_bytes: memory_bytes as u64,
            memory_bytes_per_second: transfers_per_second
                * u64::from(get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH))
                / 8,
            l2_bytes: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE).into(),
        })
    }

    /// An attribute of what a launch call was given, which is a `CUfunction` or a `CUkernel`.
    ///
    /// # Safety
    /// `function` must be a handle that the program is passing to the driver.
    pub unsafe fn function_attribute(
        &self,
        function: Handle,
        attribute: u32,
        device: u32,
    ) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the driver tells the two kinds of handle apart, and refuses the wrong one.
        let asked = unsafe {
            (self.cuFuncGetAttribute(&mut value, attribute, function))
                .or_else(|_| self.cuKernelGetAttribute(&mut value, attribute, function, device))
        };
        asked.ok().map(|()| value)
    }

    /// The name of a `CUfunction` or `CUkernel`, on drivers from CUDA 12.3.
    ///
    /// # Safety
    /// As for [`Self::function_attribute`].
    pub unsafe fn function_name(&self, function: Handle) -> Option<Arc<CStr>> {
        let mut name = std::ptr::null();
        // SAFETY: the driver refuses the wrong kind of handle, and on success the name is a terminated string.
        unsafe {
            (self.cuFuncGetName(&mut name, function))
                .or_else(|_| self.cuKernelGetName(&mut name, function))
                .ok()?;
            (!name.is_null()).then(|| CStr::from_ptr(name).into())
        }
    }

    /// The local memory that the current context reserves for each thread.
    pub fn stack_bytes(&self) -> Option<u64> {
        let mut bytes = 0;
        // SAFETY: the argument is a valid place for the result.
        unsafe { self.cuCtxGetLimit(&mut bytes, CU_LIMIT_STACK_SIZE) }.ok().map(|()| bytes as u64)
    }

    /// # Safety
    /// `stream` must be a handle that the program is passing to the driver.
    pub unsafe fn is_capturing(&self, stream: Handle) -> bool {
        let mut status = 0;
        // SAFETY: the caller's promise.
        unsafe { self.cuStreamIsCapturing(stream, &mut status) }.is_ok() && status != 0
    }

    /// Runs `body` with `context` current on this thread.
    ///
    /// # Safety
    /// `context` must be live.
    pub unsafe fn within<T>(&self, context: Handle, body: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the caller's promise.
        unsafe { self.cuCtxPushCurrent_v2(context) }?;
        let result = body();
        // SAFETY: it pops what was pushed above.
        let _ = unsafe { self.cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
        result
    }
}
