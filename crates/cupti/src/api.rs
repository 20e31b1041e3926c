//! The table of CUPTI's functions.

use std::ffi::{c_char, c_void};

use crate::abi::callback::SubscriberParams;
use crate::abi::profiler::*;
use crate::abi::{self, Handle};
use crate::{Error, Result};

/// Declares a struct of functions found by name. Each gets a method that turns its status into a
/// `Result` through the struct's own `check`.
macro_rules! function_table {
    ($table:ident { $(fn $name:ident($($argument:ident: $type:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub struct $table {
            library: libloading::os::unix::Library,
            $($name: unsafe extern "C" fn($($type),*) -> u32,)*
        }

        #[allow(non_snake_case)]
        impl $table {
            /// Fails with the name of the first function that the library lacks.
            pub fn bind(library: libloading::os::unix::Library) -> std::result::Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: the signature is the header's, and the library is kept with the pointer.
                    $($name: *unsafe { library.get(stringify!($name)) }.map_err(|_| stringify!($name))?,)*
                    library,
                })
            }

            $(
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> $crate::Result<()> {
                    // SAFETY: the caller meets the C function's requirements.
                    match unsafe { (self.$name)($($argument),*) } {
                        0 => Ok(()),
                        code => Err(self.failure(stringify!($name), code)),
                    }
                }
            )*
        }
    };
}
pub(crate) use function_table;

pub type Callback =
    unsafe extern "C" fn(user: *mut c_void, domain: u32, id: u32, data: *const c_void);
type BufferRequested =
    unsafe extern "C" fn(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize);
type BufferCompleted =
    unsafe extern "C" fn(context: Handle, stream: u32, buffer: *mut u8, size: usize, valid: usize);

function_table!(Cupti {
    fn cuptiGetVersion(version: &mut u32);
    fn cuptiSubscribe(subscriber: &mut Handle, callback: Callback, user: *mut c_void);
    fn cuptiEnableCallback(enable: u32, subscriber: Handle, domain: u32, id: u32);
    fn cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char);
    fn cuptiGetContextId(context: Handle, id: &mut u32);
    fn cuptiGetDeviceId(context: Handle, id: &mut u32);
    fn cuptiGetGraphNodeId(node: Handle, id: &mut u64);
    fn cuptiSetThreadIdType(kind: u32);
    fn cuptiActivityRegisterCallbacks(requested: BufferRequested, completed: BufferCompleted);
    fn cuptiActivityRegisterTimestampCallback(clock: extern "C" fn() -> u64);
    fn cuptiActivitySetAttribute(attribute: u32, size: &mut usize, value: *mut c_void);
    fn cuptiActivityEnable(kind: u32);
    fn cuptiActivityDisable(kind: u32);
    fn cuptiActivityEnableRuntimeApi(id: u32, enable: u8);
    fn cuptiActivityEnableDriverApi(id: u32, enable: u8);
    fn cuptiActivityFlushAll(flags: u32);
    fn cuptiActivityGetNumDroppedRecords(context: Handle, stream: u32, dropped: &mut usize);
    fn cuptiActivityGetNextRecord(buffer: *mut u8, valid: usize, record: &mut *const u32);
    fn cuptiProfilerInitialize(params: &mut CUpti_Profiler_Initialize_Params);
    fn cuptiDeviceGetChipName(params: &mut CUpti_Device_GetChipName_Params);
    fn cuptiProfilerHostGetSupportedChips(params: &mut CUpti_Profiler_Host_GetSupportedChips_Params);
    fn cuptiProfilerHostInitialize(params: &mut CUpti_Profiler_Host_Initialize_Params);
    fn cuptiProfilerHostDeinitialize(params: &mut CUpti_Profiler_Host_Deinitialize_Params);
    fn cuptiProfilerHostGetBaseMetrics(params: &mut CUpti_Profiler_Host_GetBaseMetrics_Params);
    fn cuptiProfilerHostGetSubMetrics(params: &mut CUpti_Profiler_Host_GetSubMetrics_Params);
    fn cuptiProfilerHostGetMetricProperties(params: &mut CUpti_Profiler_Host_GetMetricProperties_Params);
    fn cuptiProfilerHostConfigAddMetrics(params: &mut CUpti_Profiler_Host_ConfigAddMetrics_Params);
    fn cuptiProfilerHostGetConfigImageSize(params: &mut CUpti_Profiler_Host_GetConfigImageSize_Params);
    fn cuptiProfilerHostGetConfigImage(params: &mut CUpti_Profiler_Host_GetConfigImage_Params);
    fn cuptiProfilerHostGetNumOfPasses(params: &mut CUpti_Profiler_Host_GetNumOfPasses_Params);
    fn cuptiProfilerHostEvaluateToGpuValues(params: &mut CUpti_Profiler_Host_EvaluateToGpuValues_Params);
    fn cuptiRangeProfilerEnable(params: &mut CUpti_RangeProfiler_Enable_Params);
    fn cuptiRangeProfilerDisable(params: &mut CUpti_RangeProfiler_Disable_Params);
    fn cuptiRangeProfilerGetCounterDataSize(params: &mut CUpti_RangeProfiler_GetCounterDataSize_Params);
    fn cuptiRangeProfilerCounterDataImageInitialize(params: &mut CUpti_RangeProfiler_CounterDataImage_Initialize_Params);
    fn cuptiRangeProfilerSetConfig(params: &mut CUpti_RangeProfiler_SetConfig_Params);
    fn cuptiRangeProfilerStart(params: &mut CUpti_RangeProfiler_Start_Params);
    fn cuptiRangeProfilerStop(params: &mut CUpti_RangeProfiler_Stop_Params);
    fn cuptiRangeProfilerDecodeData(params: &mut CUpti_RangeProfiler_DecodeData_Params);
    fn cuptiRangeProfilerGetCounterDataInfo(params: &mut CUpti_RangeProfiler_GetCounterDataInfo_Params);
});

impl Cupti {
    #[cold]
    fn failure(&self, call: &'static str, code: u32) -> Error {
        type ResultString = unsafe extern "C" fn(u32, &mut *const c_char) -> u32;
        let mut name = std::ptr::null();
        // SAFETY: CUPTI leaves the name null or points it at a static string.
        let name = unsafe {
            if let Ok(result_string) = self.library.get::<ResultString>("cuptiGetResultString") {
                result_string(code, &mut name);
            }
            abi::string(name)
        };
        Error::Cupti { call, code, name }
    }

    /// The CUDA release that this CUPTI belongs to, as major and minor.
    pub fn version(&self) -> Result<(u32, u32)> {
        let mut version = 0;
        // SAFETY: the argument is a valid place for the result.
        unsafe { self.cuptiGetVersion(&mut version) }?;
        // Before 13.0 it was a running number: 26 for 12.8, 27 for 12.9.
        Ok(match version {
            130_000.. => (version / 10_000, version / 100 % 100),
            27.. => (12, 9),
            26 => (12, 8),
            _ => (12, 0),
        })
    }

    /// Becomes the process's one subscriber, or names the tool that is.
    pub fn subscribe(&self, callback: Callback) -> Result<Handle> {
        type SubscribeV2 =
            unsafe extern "C" fn(&mut Handle, Callback, *mut c_void, &mut SubscriberParams) -> u32;
        let (mut subscriber, mut holder) = (std::ptr::null_mut(), [0 as c_char; 128]);
        let mut params = SubscriberParams {
            struct_size: size_of::<SubscriberParams>(),
            name: c"gputrace".as_ptr(),
            holder: holder.as_mut_ptr(),
            holder_size: holder.len() - 1,
        };
        // SAFETY: the signature is the header's, and every pointer outlives the call.
        let subscribed = unsafe {
            match self.library.get::<SubscribeV2>("cuptiSubscribe_v2") {
                Ok(subscribe) => {
                    match subscribe(&mut subscriber, callback, std::ptr::null_mut(), &mut params) {
                        0 => Ok(()),
                        code => Err(self.failure("cuptiSubscribe_v2", code)),
                    }
                }
                Err(_) => self.cuptiSubscribe(&mut subscriber, callback, std::ptr::null_mut()),
            }
        };
        match subscribed {
            Err(Error::Cupti {
                code: abi::status::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED,
                ..
            }) => {
                // SAFETY: the array's last byte is still zero.
                let holder = unsafe { abi::string(holder.as_ptr()) };
                Err(Error::Taken(if holder.is_empty() { "another tool".into() } else { holder }))
            }
            other => other.map(|()| subscriber),
        }
    }

    /// The device and the id by which activity records know a live context.
    pub fn identify(&self, context: Handle) -> Result<(u32, u32)> {
        let (mut device, mut id) = (0, 0);
        // SAFETY: CUPTI checks the handle, and the other arguments are places for results.
        unsafe {
            self.cuptiGetDeviceId(context, &mut device)?;
            self.cuptiGetContextId(context, &mut id)?;
        }
        Ok((device, id))
    }
}
