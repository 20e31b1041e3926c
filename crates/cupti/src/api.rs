//! The table of CUPTI's functions.

use std::ffi::{c_char, c_void};

use crate::abi::callback::SubscriberParams;
use crate::abi::instructions::*;
use crate::abi::profiler::*;
use crate::abi::{self, Handle, Padded};
use crate::error::{Error, Result};
use crate::version::Version;

/// Declares a struct of functions found by name. Each gets a method that turns its status into a
/// `Result` through the struct's own `failure`. An `optional` function that the library lacks fails only
/// when it is called.
macro_rules! function_table {
    ($table:ident { required { $($required:tt)* } optional { $($optional:tt)* } }) => {
        function_table!(@declare $table { $($required)* $($optional)* });
        function_table!(@bind $table { $($required)* });
    };
    (@bind $table:ident { $(fn $name:ident $arguments:tt;)* }) => {
        impl $table {
            /// Fails with the name of the first required function that the library lacks.
            pub fn bind(library: libloading::os::unix::Library) -> std::result::Result<Self, &'static str> {
                let table = Self::look_up(library);
                $(table.$name.ok_or(stringify!($name))?;)*
                Ok(table)
            }
        }
    };
    (@declare $table:ident { $(fn $name:ident($($argument:ident: $type:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub struct $table {
            #[allow(dead_code, reason = "it keeps the functions loaded")]
            library: libloading::os::unix::Library,
            $($name: Option<unsafe extern "C" fn($($type),*) -> u32>,)*
        }

        #[allow(non_snake_case)]
        impl $table {
            fn look_up(library: libloading::os::unix::Library) -> Self {
                Self {
                    // SAFETY: the signature is the header's, and the library is kept with the pointer.
                    $($name: unsafe { library.get(stringify!($name)) }.ok().map(|symbol| *symbol),)*
                    library,
                }
            }

            $(
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> $crate::error::Result<()> {
                    let Some(function) = self.$name else {
                        return Err($crate::error::Error::Missing { call: stringify!($name) });
                    };
                    // SAFETY: the caller meets the C function's requirements.
                    match unsafe { function($($argument),*) } {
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
    required {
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
        fn cuptiActivityFlushAll(flags: u32);
        fn cuptiActivityGetNumDroppedRecords(context: Handle, stream: u32, dropped: &mut usize);
        fn cuptiActivityGetNextRecord(buffer: *mut u8, valid: usize, record: &mut *const u32);
    }
    optional {
        fn cuptiSubscribe_v2(subscriber: &mut Handle, callback: Callback, user: *mut c_void, params: &mut Padded<SubscriberParams>);
        fn cuptiGetGraphExecId(executable: Handle, id: &mut u32);
        fn cuptiActivityEnableAndDump(kind: u32);
        fn cuptiActivityEnableContext(context: Handle, kind: u32);
        fn cuptiActivityDisableContext(context: Handle, kind: u32);
        fn cuptiActivityEnableRuntimeApi(id: u32, enable: u8);
        fn cuptiActivityEnableDriverApi(id: u32, enable: u8);
        fn cuptiProfilerInitialize(params: &mut Padded<CUpti_Profiler_Initialize_Params>);
        fn cuptiProfilerGetCounterAvailability(params: &mut Padded<CUpti_Profiler_GetCounterAvailability_Params>);
        fn cuptiDeviceGetChipName(params: &mut Padded<CUpti_Device_GetChipName_Params>);
        fn cuptiProfilerHostGetSupportedChips(params: &mut Padded<CUpti_Profiler_Host_GetSupportedChips_Params>);
        fn cuptiProfilerHostInitialize(params: &mut Padded<CUpti_Profiler_Host_Initialize_Params>);
        fn cuptiProfilerHostDeinitialize(params: &mut Padded<CUpti_Profiler_Host_Deinitialize_Params>);
        fn cuptiProfilerHostGetBaseMetrics(params: &mut Padded<CUpti_Profiler_Host_GetBaseMetrics_Params>);
        fn cuptiProfilerHostGetSubMetrics(params: &mut Padded<CUpti_Profiler_Host_GetSubMetrics_Params>);
        fn cuptiProfilerHostGetMetricProperties(params: &mut Padded<CUpti_Profiler_Host_GetMetricProperties_Params>);
        fn cuptiProfilerHostConfigAddMetrics(params: &mut Padded<CUpti_Profiler_Host_ConfigAddMetrics_Params>);
        fn cuptiProfilerHostGetConfigImageSize(params: &mut Padded<CUpti_Profiler_Host_GetConfigImageSize_Params>);
        fn cuptiProfilerHostGetConfigImage(params: &mut Padded<CUpti_Profiler_Host_GetConfigImage_Params>);
        fn cuptiProfilerHostGetNumOfPasses(params: &mut Padded<CUpti_Profiler_Host_GetNumOfPasses_Params>);
        fn cuptiProfilerHostEvaluateToGpuValues(params: &mut Padded<CUpti_Profiler_Host_EvaluateToGpuValues_Params>);
        fn cuptiRangeProfilerEnable(params: &mut Padded<CUpti_RangeProfiler_Enable_Params>);
        fn cuptiRangeProfilerDisable(params: &mut Padded<CUpti_RangeProfiler_Disable_Params>);
        fn cuptiRangeProfilerGetCounterDataSize(params: &mut Padded<CUpti_RangeProfiler_GetCounterDataSize_Params>);
        fn cuptiRangeProfilerCounterDataImageInitialize(params: &mut Padded<CUpti_RangeProfiler_CounterDataImage_Initialize_Params>);
        fn cuptiRangeProfilerSetConfig(params: &mut Padded<CUpti_RangeProfiler_SetConfig_Params>);
        fn cuptiRangeProfilerStart(params: &mut Padded<CUpti_RangeProfiler_Start_Params>);
        fn cuptiRangeProfilerStop(params: &mut Padded<CUpti_RangeProfiler_Stop_Params>);
        fn cuptiRangeProfilerDecodeData(params: &mut Padded<CUpti_RangeProfiler_DecodeData_Params>);
        fn cuptiRangeProfilerGetCounterDataInfo(params: &mut Padded<CUpti_RangeProfiler_GetCounterDataInfo_Params>);
        fn cuptiProfilerDeviceSupported(params: &mut Padded<CUpti_Profiler_DeviceSupported_Params>);
        fn cuptiGetCubinCrc(params: &mut Padded<CUpti_GetCubinCrcParams>);
        fn cuptiPCSamplingEnable(params: &mut Padded<CUpti_PCSamplingEnableParams>);
        fn cuptiPCSamplingDisable(params: &mut Padded<CUpti_PCSamplingDisableParams>);
        fn cuptiPCSamplingGetNumStallReasons(params: &mut Padded<CUpti_PCSamplingGetNumStallReasonsParams>);
        fn cuptiPCSamplingGetStallReasons(params: &mut Padded<CUpti_PCSamplingGetStallReasonsParams>);
        fn cuptiPCSamplingSetConfigurationAttribute(params: &mut Padded<CUpti_PCSamplingConfigurationInfoParams>);
        fn cuptiPCSamplingGetData(params: &mut Padded<CUpti_PCSamplingGetDataParams>);
        fn cuptiSassMetricsGetProperties(params: &mut Padded<CUpti_SassMetrics_GetProperties_Params>);
        fn cuptiSassMetricsSetConfig(params: &mut Padded<CUpti_SassMetricsSetConfig_Params>);
        fn cuptiSassMetricsUnsetConfig(params: &mut Padded<CUpti_SassMetricsUnsetConfig_Params>);
        fn cuptiSassMetricsEnable(params: &mut Padded<CUpti_SassMetricsEnable_Params>);
        fn cuptiSassMetricsDisable(params: &mut Padded<CUpti_SassMetricsDisable_Params>);
        fn cuptiSassMetricsGetDataProperties(params: &mut Padded<CUpti_SassMetricsGetDataProperties_Params>);
        fn cuptiSassMetricsFlushData(params: &mut Padded<CUpti_SassMetricsFlushData_Params>);
    }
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

    pub fn version(&self) -> Result<Version> {
        let mut number = 0;
        // SAFETY: the argument is a valid place for the result.
        unsafe { self.cuptiGetVersion(&mut number) }?;
        Ok(Version::of_cupti(number))
    }

    /// Becomes the process's one subscriber, or names the tool that is.
    pub fn subscribe(&self, callback: Callback) -> Result<Handle> {
        let mut subscriber = std::ptr::null_mut();
        let mut holder = [0 as c_char; 128];
        let mut params = Padded::new(SubscriberParams {
            struct_size: size_of::<SubscriberParams>(),
            name: c"gputrace".as_ptr(),
            holder: holder.as_mut_ptr(),
            holder_size: holder.len() - 1,
        });
        let no_data = std::ptr::null_mut();
        // SAFETY: every pointer outlives the call.
        let subscribed = unsafe {
            match self.cuptiSubscribe_v2(&mut subscriber, callback, no_data, &mut params) {
                Err(Error::Missing { .. }) => {
                    self.cuptiSubscribe(&mut subscriber, callback, no_data)
                }
                result => result,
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
        let mut device = 0;
        let mut id = 0;
        // SAFETY: CUPTI checks the handle, and the other arguments are places for results.
        unsafe {
            self.cuptiGetDeviceId(context, &mut device)?;
            self.cuptiGetContextId(context, &mut id)?;
        }
        Ok((device, id))
    }

    /// The id by which activity records know a graph's node.
    ///
    /// # Safety
    /// `node` must be null or live.
    pub unsafe fn node_id(&self, node: Handle) -> Option<u64> {
        let mut id = 0;
        // SAFETY: the caller's promise.
        (!node.is_null() && unsafe { self.cuptiGetGraphNodeId(node, &mut id) }.is_ok())
            .then_some(id)
    }
}
