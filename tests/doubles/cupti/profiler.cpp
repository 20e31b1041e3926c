// The range profiler. Its values are the recorded ones, and its planning is the real CUPTI's.
#include "double.h"

#include <algorithm>
#include <cmath>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <dlfcn.h>

namespace {

using Range = std::map<std::string, double>;

bool is_running, replays_kernels, is_broken;
size_t capacity, dropped;
std::vector<Range> measured, decoded;

// The library in the folder that CUPTI_DOUBLE_PLANNER names.
void *real_cupti() {
  static void *library = [] {
    std::string folder = std::getenv("CUPTI_DOUBLE_PLANNER");
    for (auto name : {"/libnvperf_host.so", "/libnvperf_target.so"}) dlopen((folder + name).c_str(), RTLD_LAZY);
    return dlopen((folder + "/libcupti.so.13").c_str(), RTLD_LAZY);
  }();
  if (!library) misuse("the real CUPTI cannot be loaded");
  return library;
}

// A recording that was only traced has no values, so each kernel gets the one that its shape decides.
std::vector<Range> ranges_of(uint32_t correlation) {
  std::vector<Range> ranges;
  for (auto [range, end] = recording().ranges.equal_range(correlation); range != end; ++range) {
    Range &values = ranges.emplace_back();
    for (size_t i = 0; i < range->second.size(); i++) values[recording().metrics[i]] = range->second[i];
  }
  for (ActivityRecord &record : recording().records)
    if (recording().metrics.empty() && record.is_kernel() && record.correlation() == correlation) {
      auto &kernel = record.as<CUpti_ActivityKernel9>();
      int warps_per_block = (kernel.blockX * kernel.blockY * kernel.blockZ + 31) / 32;
      ranges.push_back({{"smsp__warps_launched.sum", 1.0 * kernel.gridX * kernel.gridY * kernel.gridZ * warps_per_block}});
    }
  return ranges;
}

} // namespace

bool measure(uint32_t correlation, bool is_graph) {
  if (!is_running) return false;
  if (is_graph && !replays_kernels) is_broken = true;
  // A CUPTI for an older CUDA than the driver's reports success and measures nothing.
  if (recording().cupti_version < 130000) return true;
  for (Range &range : ranges_of(correlation)) {
    if (measured.size() < capacity) measured.push_back(range);
    else dropped++;
  }
  return true;
}

#define PLANNING(name) \
  CUPTI_FUNCTION(name, void *params) { return ((int (*)(void *))dlsym(real_cupti(), #name))(params); }
PLANNING(cuptiProfilerHostGetSupportedChips)
PLANNING(cuptiProfilerHostDeinitialize)
PLANNING(cuptiProfilerHostGetBaseMetrics)
PLANNING(cuptiProfilerHostGetSubMetrics)
PLANNING(cuptiProfilerHostGetMetricProperties)
PLANNING(cuptiProfilerHostConfigAddMetrics)
PLANNING(cuptiProfilerHostGetConfigImageSize)
PLANNING(cuptiProfilerHostGetConfigImage)
PLANNING(cuptiProfilerHostGetNumOfPasses)

// CUPTI 13.2 writes past the end of this block, so the caller must have left room there.
CUPTI_FUNCTION(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params *params) {
  const uint8_t zeros[64] = {};
  if (std::memcmp((uint8_t *)params + params->structSize, zeros, sizeof zeros)) misuse("CUPTI would overwrite the caller's stack");
  return ((int (*)(void *))dlsym(real_cupti(), "cuptiProfilerHostInitialize"))(params);
}

CUPTI_FUNCTION(cuptiProfilerInitialize) { return 0; }
CUPTI_FUNCTION(cuptiRangeProfilerDisable) { return 0; }

CUPTI_FUNCTION(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params *params) {
  params->pChipName = "GH100";
  return 0;
}

CUPTI_FUNCTION(cuptiProfilerDeviceSupported, CUpti_Profiler_DeviceSupported_Params *params) {
  params->isSupported = fault("virtual-gpu") ? CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED : CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
  params->vGpu = fault("virtual-gpu") ? CUPTI_PROFILER_CONFIGURATION_DISABLED : CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
  return 0;
}

CUPTI_FUNCTION(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params *params) {
  params->pRangeProfilerObject = (CUpti_RangeProfiler_Object *)&measured;
  return 0;
}

CUPTI_FUNCTION(cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params *params) {
  params->counterDataSize = 64;
  return 0;
}

CUPTI_FUNCTION(cuptiRangeProfilerCounterDataImageInitialize) {
  std::lock_guard held(state_lock);
  decoded.clear();
  return 0;
}

CUPTI_FUNCTION(cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params *params) {
  std::lock_guard held(state_lock);
  capacity = params->maxRangesPerPass;
  replays_kernels = params->replayMode == CUPTI_KernelReplay;
  return 0;
}

CUPTI_FUNCTION(cuptiRangeProfilerStart) {
  std::lock_guard held(state_lock);
  is_running = true;
  return 0;
}

CUPTI_FUNCTION(cuptiRangeProfilerStop) {
  std::lock_guard held(state_lock);
  if (is_waiting_for_a_later_launch()) misuse("stopping the profiler would wait for ever");
  is_running = false;
  return is_broken ? CUPTI_ERROR_UNKNOWN : CUPTI_SUCCESS;
}

CUPTI_FUNCTION(cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params *params) {
  static bool is_first = true;
  std::lock_guard held(state_lock);
  if (is_running) misuse("the profiler must be stopped before it is decoded");
  if (is_first && fault("extra-range")) measured.emplace_back();
  is_first = false;
  decoded.insert(decoded.end(), measured.begin(), measured.end());
  measured.clear();
  params->numOfRangeDropped = dropped;
  dropped = 0;
  return 0;
}

CUPTI_FUNCTION(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo_Params *params) {
  std::lock_guard held(state_lock);
  params->numTotalRanges = decoded.size();
  return 0;
}

CUPTI_FUNCTION(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params *params) {
  std::lock_guard held(state_lock);
  Range &range = decoded.at(params->rangeIndex);
  for (size_t i = 0; i < params->numMetrics; i++)
    params->pMetricValues[i] = range.count(params->ppMetricNames[i]) ? range[params->ppMetricNames[i]] : NAN;
  return 0;
}
