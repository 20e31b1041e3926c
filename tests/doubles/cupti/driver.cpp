// The driver's functions that gputrace calls, and CUPTI's look-ups of ids. Most repeat a recorded answer.
#include "double.h"

#include <unistd.h>

namespace {

using Question = std::tuple<std::string, uint64_t, int>;

std::map<Question, Bytes> answers;
const CUdeviceptr MARKER_ADDRESS = 0xd0000000;

// CUPTI traces the driver calls that a tool makes, as if the program had made them.
void trace_call(const std::string &name) {
  std::unique_lock held(state_lock);
  for (auto &[function, known_name] : recording().functions)
    if (known_name == name && traces_function(CUPTI_CB_DOMAIN_DRIVER_API, function.second)) {
      CUpti_ActivityAPI call = {CUPTI_ACTIVITY_KIND_DRIVER, function.second, timestamp(), timestamp(), 0, (uint32_t)gettid(), present_correlation};
      held.unlock();
      return add_record({Bytes((uint8_t *)&call, (uint8_t *)(&call + 1))});
    }
}

Bytes *find_answer(const char *function, const void *key, int detail = 0) {
  // The GPU can be described before the program has been played, as in gputrace's probe.
  static std::once_flag described;
  std::call_once(described, [] {
    for (Event &event : recording().events)
      if (event.words[0] == "answer" && event.words[1].find("cuDevice") == 0) set_answer(event.words);
  });
  trace_call(function);
  std::lock_guard held(state_lock);
  auto known = answers.find({function, (uint64_t)key, detail});
  return known == answers.end() ? nullptr : &known->second;
}

int answer(void *value, const char *function, const void *key = nullptr, int detail = 0) {
  Bytes *bytes = find_answer(function, key, detail);
  if (bytes) std::memcpy(value, bytes->data(), bytes->size());
  return bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

int answer_name(const char **name, const char *function, const void *key) {
  Bytes *bytes = find_answer(function, key);
  if (bytes) *name = (const char *)bytes->data();
  return bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

// The correlation ids of each two communication kernels that ran at the same time.
const std::set<std::pair<uint32_t, uint32_t>> &peers() {
  static auto &pairs = *[] {
    std::vector<ActivityRecord> kernels;
    for (ActivityRecord &record : recording().records)
      if (record.kernel_name.find("nccl") != std::string::npos) kernels.push_back(record);
    auto *pairs = new std::set<std::pair<uint32_t, uint32_t>>;
    for (auto &first : kernels)
      for (auto &second : kernels)
        if (first.correlation() < second.correlation() && second.start() < first.end()) pairs->insert({first.correlation(), second.correlation()});
    return pairs;
  }();
  return pairs;
}

} // namespace

void set_answer(const std::vector<std::string> &words) {
  std::lock_guard held(state_lock);
  Question question = {words[1], std::stoull(words[2]), std::stoi(words[3])};
  if (words[4] == "refused") answers.erase(question);
  else answers[question] = from_hex(words[4]);
}

bool is_waiting_for_a_later_launch() {
  for (auto [first, second] : peers())
    if (calls.count(first) && !calls.count(second)) return true;
  return false;
}

bool runs_beside_a_peer(uint32_t correlation) {
  for (auto [first, second] : peers())
    if (first == correlation || second == correlation) return true;
  return false;
}

CUPTI_FUNCTION(cuptiGetContextId, void *context, uint32_t *id) { return answer(id, "cuptiGetContextId", context); }
CUPTI_FUNCTION(cuptiGetDeviceId, void *context, uint32_t *id) { return answer(id, "cuptiGetDeviceId", context); }
CUPTI_FUNCTION(cuptiGetGraphNodeId, void *node, uint64_t *id) { return answer(id, "cuptiGetGraphNodeId", node); }
CUPTI_FUNCTION(cuptiGetGraphExecId, void *graph, uint32_t *id) { return answer(id, "cuptiGetGraphExecId", graph); }

// The symbol is given apart, since the header has declared the name with other types.
#define DRIVER_FUNCTION(name, ...)                          \
  extern "C" int driver_##name(__VA_ARGS__) __asm__(#name); \
  int driver_##name(__VA_ARGS__)

DRIVER_FUNCTION(cuInit) { return 0; }
DRIVER_FUNCTION(cuCtxPushCurrent_v2) { return 0; }
DRIVER_FUNCTION(cuCtxPopCurrent_v2) { return 0; }
DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode) { return 0; }
DRIVER_FUNCTION(cuEventRecord) { return 0; }
DRIVER_FUNCTION(cuEventDestroy_v2) { return 0; }

DRIVER_FUNCTION(cuDeviceGetName, char *name) { return answer(name, "cuDeviceGetName"); }
DRIVER_FUNCTION(cuDeviceGetUuid_v2, void *uuid) { return answer(uuid, "cuDeviceGetUuid_v2"); }
DRIVER_FUNCTION(cuDeviceTotalMem_v2, size_t *bytes) { return answer(bytes, "cuDeviceTotalMem_v2"); }
DRIVER_FUNCTION(cuDeviceGetAttribute, int *value, int attribute) { return answer(value, "cuDeviceGetAttribute", nullptr, attribute); }
DRIVER_FUNCTION(cuCtxGetLimit, size_t *value, int limit) { return answer(value, "cuCtxGetLimit", nullptr, limit); }
DRIVER_FUNCTION(cuFuncGetAttribute, int *value, int attribute, void *function) { return answer(value, "cuFuncGetAttribute", function, attribute); }
DRIVER_FUNCTION(cuKernelGetAttribute, int *value, int attribute, void *kernel) { return answer(value, "cuKernelGetAttribute", kernel, attribute); }
DRIVER_FUNCTION(cuFuncGetName, const char **name, void *function) { return answer_name(name, "cuFuncGetName", function); }
DRIVER_FUNCTION(cuKernelGetName, const char **name, void *kernel) { return answer_name(name, "cuKernelGetName", kernel); }
DRIVER_FUNCTION(cuStreamIsCapturing, void *stream, int *status) { return answer(status, "cuStreamIsCapturing", stream); }
DRIVER_FUNCTION(cuGraphNodeGetType, void *node, int *type) { return answer(type, "cuGraphNodeGetType", node); }
DRIVER_FUNCTION(cuGraphKernelNodeGetParams_v2, void *node, void *params) { return answer(params, "cuGraphKernelNodeGetParams_v2", node); }
DRIVER_FUNCTION(cuGraphChildGraphNodeGetGraph, void *node, void *graph) { return answer(graph, "cuGraphChildGraphNodeGetGraph", node); }
DRIVER_FUNCTION(cuGraphExecGetFlags, void *graph, void *flags) { return answer(flags, "cuGraphExecGetFlags", graph); }

DRIVER_FUNCTION(cuGraphGetNodes, void *graph, void **nodes, size_t *count) {
  Bytes *list = find_answer("cuGraphGetNodes", graph);
  if (!list) return CUDA_ERROR_INVALID_HANDLE;
  if (nodes) std::memcpy(nodes, list->data(), list->size());
  *count = list->size() / sizeof(void *);
  return 0;
}

DRIVER_FUNCTION(cuDeviceGetCount, int *count) {
  *count = 1;
  return 0;
}

// gputrace learns the present correlation id from this function's callback.
DRIVER_FUNCTION(cuDriverGetVersion, int *version) {
  *version = recording().driver_version;
  CUpti_CallbackData call = {CUPTI_API_ENTER};
  call.correlationId = present_correlation;
  call_back(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion, &call);
  return 0;
}

DRIVER_FUNCTION(cuCtxSynchronize) {
  trace_call("cuCtxSynchronize");
  std::lock_guard held(state_lock);
  if (is_waiting_for_a_later_launch()) misuse("cuCtxSynchronize would wait for ever");
  return 0;
}

DRIVER_FUNCTION(cuEventCreate, void **event) {
  *event = &answers;
  return 0;
}

DRIVER_FUNCTION(cuEventQuery) {
  std::lock_guard held(state_lock);
  return is_waiting_for_a_later_launch() ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

DRIVER_FUNCTION(cuMemAlloc_v2, CUdeviceptr *address, size_t bytes) {
  trace_call("cuMemAlloc_v2");
  CUpti_ActivityMemory4 allocation = {CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION,
                                      CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, present_correlation, MARKER_ADDRESS, bytes, now()};
  if (kinds_on_in(nullptr).count(allocation.kind)) add_record({Bytes((uint8_t *)&allocation, (uint8_t *)(&allocation + 1))});
  *address = MARKER_ADDRESS;
  return 0;
}

// The memset's record is made when the recorded stream drains.
DRIVER_FUNCTION(cuMemsetD8Async) {
  trace_call("cuMemsetD8Async");
  std::lock_guard held(state_lock);
  calls[present_correlation].has_end_marker = true;
  return 0;
}
