//! `cupti_profiler_host.h` and `cupti_range_profiler.h`.

use std::ffi::c_char;

use super::Handle;

type Name = *const c_char;
type Names = *const *const c_char;

c_constants! {
    CUPTI_METRIC_TYPE__COUNT = 3,
    CUPTI_AutoRange = 1,
    CUPTI_KernelReplay = 2,
    CUPTI_UserReplay = 3,
    CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED = 1,
    CUPTI_PROFILER_CONFIGURATION_DISABLED = 2,
}

c_structs! {
    CUpti_Profiler_Initialize_Params { structSize: usize, pPriv: Handle }
    CUpti_Profiler_GetCounterAvailability_Params {
        structSize: usize, pPriv: Handle, ctx: Handle, counterAvailabilityImageSize: usize, pCounterAvailabilityImage: *mut u8,
    }
    CUpti_Device_GetChipName_Params { structSize: usize, pPriv: Handle, deviceIndex: usize, pChipName: Name }
    CUpti_Profiler_DeviceSupported_Params {
        structSize: usize, pPriv: Handle, cuDevice: u32, isSupported: u32, architecture: u32, sli: u32, vGpu: u32,
        confidentialCompute: u32, cmp: u32, wsl: u32, api: u32,
    }

    CUpti_Profiler_Host_GetSupportedChips_Params { structSize: usize, pPriv: Handle, numChips: usize, ppChipNames: Names }
    CUpti_Profiler_Host_Initialize_Params {
        structSize: usize, pPriv: Handle, profilerType: u32, pChipName: Name,
        pCounterAvailabilityImage: *const u8, pHostObject: Handle,
    }
    CUpti_Profiler_Host_Deinitialize_Params { structSize: usize, pPriv: Handle, pHostObject: Handle }
    CUpti_Profiler_Host_GetBaseMetrics_Params {
        structSize: usize, pPriv: Handle, pHostObject: Handle, metricType: u32, ppMetricNames: Names, numMetrics: usize,
    }
    CUpti_Profiler_Host_GetSubMetrics_Params {
        structSize: usize, pPriv: Handle, pHostObject: Handle, metricType: u32, pMetricName: Name,
        numOfSubmetrics: usize, ppSubMetrics: Names,
    }
    CUpti_Profiler_Host_GetMetricProperties_Params {
        structSize: usize, pPriv: Handle, pHostObject: Handle, pMetricName: Name,
        pDescription: Name, pHwUnit: Name, pDimUnit: Name, metricType: u32,
    }
    CUpti_Profiler_Host_ConfigAddMetrics_Params {
        structSize: usize, pPriv: Handle, pHostObject: Handle, ppMetricNames: Names, numMetrics: usize,
    }
    CUpti_Profiler_Host_GetConfigImageSize_Params {
        structSize: usize, pPriv: Handle, pHostObject: Handle, configImageSize: usize,
    }
    CUpti_Profiler_Host_GetConfigImage_Params {
        structSize: usize, pPriv: Handle, pHostObject: Handle, configImageSize: usize, pConfigImage: *mut u8,
    }
    CUpti_Profiler_Host_GetNumOfPasses_Params {
        structSize: usize, pPriv: Handle, configImageSize: usize, pConfigImage: *mut u8, numOfPasses: usize,
    }
    CUpti_Profiler_Host_EvaluateToGpuValues_Params {
        structSize: usize, pPriv: Handle, pHostObject: Handle, pCounterDataImage: *const u8,
        counterDataImageSize: usize, rangeIndex: usize, ppMetricNames: Names, numMetrics: usize, pMetricValues: *mut f64,
    }

    CUpti_RangeProfiler_Enable_Params { structSize: usize, pPriv: Handle, ctx: Handle, pRangeProfilerObject: Handle }
    CUpti_RangeProfiler_Disable_Params { structSize: usize, pPriv: Handle, pRangeProfilerObject: Handle }
    CUpti_RangeProfiler_GetCounterDataSize_Params {
        structSize: usize, pPriv: Handle, pRangeProfilerObject: Handle, pMetricNames: Names, numMetrics: usize,
        maxNumOfRanges: usize, maxNumRangeTreeNodes: u32, counterDataSize: usize,
    }
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params {
        structSize: usize, pPriv: Handle, pRangeProfilerObject: Handle, counterDataSize: usize, pCounterData: *mut u8,
    }
    CUpti_RangeProfiler_SetConfig_Params {
        structSize: usize, pPriv: Handle, pRangeProfilerObject: Handle, configSize: usize, pConfig: *const u8,
        counterDataImageSize: usize, pCounterDataImage: *mut u8, range: u32, replayMode: u32, maxRangesPerPass: usize,
        numNestingLevels: u16, minNestingLevel: u16, passIndex: usize, targetNestingLevel: u16,
    }
    CUpti_RangeProfiler_Start_Params { structSize: usize, pPriv: Handle, pRangeProfilerObject: Handle }
    CUpti_RangeProfiler_Stop_Params {
        structSize: usize, pPriv: Handle, pRangeProfilerObject: Handle, passIndex: usize,
        targetNestingLevel: usize, isAllPassSubmitted: u8,
    }
    CUpti_RangeProfiler_DecodeData_Params {
        structSize: usize, pPriv: Handle, pRangeProfilerObject: Handle, numOfRangeDropped: usize,
    }
    CUpti_RangeProfiler_GetCounterDataInfo_Params {
        structSize: usize, pPriv: Handle, pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalRanges: usize,
    }
}
