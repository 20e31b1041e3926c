//! `cupti_pcsampling.h` and `cupti_sass_metrics.h`.

use std::ffi::c_char;

use super::Handle;

type Name = *const c_char;

c_constants! {
    CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS = 1,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD = 1,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON = 2,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SCRATCH_BUFFER_SIZE = 3,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE = 4,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE = 5,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER = 8,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN = 9,
    CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU = 0,
}

c_structs! {
    CUpti_GetCubinCrcParams { size: usize, cubinSize: usize, cubin: *const u8, cubinCrc: u64 }

    CUpti_PCSamplingEnableParams { size: usize, pPriv: Handle, ctx: Handle }
    CUpti_PCSamplingDisableParams { size: usize, pPriv: Handle, ctx: Handle }
    CUpti_PCSamplingGetNumStallReasonsParams { size: usize, pPriv: Handle, ctx: Handle, numStallReasons: *mut usize }
    CUpti_PCSamplingGetStallReasonsParams {
        size: usize, pPriv: Handle, ctx: Handle, numStallReasons: usize, stallReasonIndex: *mut u32,
        stallReasons: *mut *mut c_char,
    }
    CUpti_PCSamplingConfigurationInfo { attributeType: u32, attributeStatus: u32, attributeData: [u64; 3] }
    CUpti_PCSamplingConfigurationInfoParams {
        size: usize, pPriv: Handle, ctx: Handle, numAttributes: usize,
        pPCSamplingConfigurationInfo: *mut CUpti_PCSamplingConfigurationInfo,
    }
    CUpti_PCSamplingGetDataParams { size: usize, pPriv: Handle, ctx: Handle, pcSamplingData: *mut CUpti_PCSamplingData }
    CUpti_PCSamplingData {
        size: usize, collectNumPcs: usize, totalSamples: u64, droppedSamples: u64, totalNumPcs: usize,
        remainingNumPcs: usize, rangeId: u64, pPcData: *mut CUpti_PCSamplingPCData, nonUsrKernelsTotalSamples: u64,
        hardwareBufferFull: u8,
    }
    CUpti_PCSamplingPCData {
        size: usize, cubinCrc: u64, pcOffset: u64, functionIndex: u32, pad: u32, functionName: Name,
        stallReasonCount: usize, stallReason: *mut CUpti_PCSamplingStallReason, correlationId: u32,
    }
    CUpti_PCSamplingStallReason { pcSamplingStallReasonIndex: u32, samples: u32 }

    CUpti_SassMetrics_MetricDetails { metricId: u64, pMetricName: Name, pMetricDescription: Name }
    CUpti_SassMetrics_GetProperties_Params {
        structSize: usize, pPriv: Handle, pChipName: Name, pMetricName: Name, metric: CUpti_SassMetrics_MetricDetails,
    }
    CUpti_SassMetrics_Config { metricId: u64, outputGranularity: u8 }
    CUpti_SassMetricsSetConfig_Params {
        structSize: usize, pPriv: Handle, numOfMetricConfig: usize, pConfigs: *mut CUpti_SassMetrics_Config,
        deviceIndex: u32,
    }
    CUpti_SassMetricsUnsetConfig_Params { structSize: usize, pPriv: Handle, deviceIndex: u32 }
    CUpti_SassMetricsEnable_Params { structSize: usize, pPriv: Handle, ctx: Handle, enableLazyPatching: u8 }
    CUpti_SassMetricsDisable_Params { structSize: usize, pPriv: Handle, ctx: Handle, numOfDroppedRecords: usize }
    CUpti_SassMetricsGetDataProperties_Params {
        structSize: usize, pPriv: Handle, ctx: Handle, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
    }
    CUpti_SassMetrics_InstanceValue { metricId: u64, value: u64 }
    CUpti_SassMetrics_Data {
        structSize: usize, pPriv: Handle, cubinCrc: u32, functionIndex: u32, functionName: Name, pcOffset: u32,
        pInstanceValues: *mut CUpti_SassMetrics_InstanceValue,
    }
    CUpti_SassMetricsFlushData_Params {
        structSize: usize, pPriv: Handle, ctx: Handle, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
        pMetricsData: *mut CUpti_SassMetrics_Data,
    }
}
