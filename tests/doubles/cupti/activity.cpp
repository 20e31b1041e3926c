// CUPTI's callbacks and activity buffers. As in the real library, any caller can change any of these settings.
#include "double.h"

#include <algorithm>

std::map<uint32_t, CallState> calls;
uint32_t present_correlation;

namespace {

using Callback = std::pair<int, uint32_t>;

CUpti_CallbackFunc subscriber;
std::set<Callback> enabled_callbacks;
std::set<int> kinds;
// The contexts whose kinds have been set apart from the process's.
std::map<CUcontext, std::set<int>> context_kinds;
std::set<Callback> single_functions;
CUpti_TimestampCallbackFunc clock_function = now;
CUpti_BuffersCallbackRequestFunc request_buffer;
CUpti_BuffersCallbackCompleteFunc complete_buffer;
std::vector<ActivityRecord> undelivered;
size_t dropped;
// The size of each record in a buffer that has been handed over, by its address.
std::map<const void *, size_t> record_sizes;

// Records with the same name share its address, as CUPTI's do.
const char *interned(const std::string &name) {
  static auto &names = *new std::set<std::string>;
  return names.insert(name).first->c_str();
}

// Takes the records that a flush hands over. Work that is still running comes only by force, without times.
std::vector<ActivityRecord> take_ready(bool is_forced) {
  std::lock_guard held(state_lock);
  std::vector<ActivityRecord> ready, waiting;
  for (ActivityRecord &record : undelivered) {
    bool is_call = record.kind() == CUPTI_ACTIVITY_KIND_DRIVER || record.kind() == CUPTI_ACTIVITY_KIND_RUNTIME;
    bool is_running = record.end() > now();
    if (is_running && is_forced) record.set_times(0, 0);
    bool waits = !is_forced && (is_running || (fault("late") && !is_call));
    (waits ? waiting : ready).push_back(record);
  }
  undelivered = waiting;
  if (fault("late")) std::reverse(ready.begin(), ready.end());
  return ready;
}

int switch_function(CUpti_CallbackDomain domain, uint32_t id, bool is_on) {
  std::lock_guard held(state_lock);
  if (recording().refused_callbacks.count({domain, id})) return CUPTI_ERROR_INVALID_PARAMETER;
  if (is_on) single_functions.insert({domain, id});
  else single_functions.erase({domain, id});
  return 0;
}

int switch_kind(std::set<int> &set, int kind, bool is_on) {
  if (fault("refuse-kind") == std::to_string(kind)) return CUPTI_ERROR_INVALID_KIND;
  int rival = kind == CUPTI_ACTIVITY_KIND_KERNEL ? CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL : CUPTI_ACTIVITY_KIND_KERNEL;
  bool is_kernel = kind == CUPTI_ACTIVITY_KIND_KERNEL || kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  if (is_on && is_kernel && set.count(rival)) return CUPTI_ERROR_NOT_COMPATIBLE;
  if (is_on) set.insert(kind);
  else set.erase(kind);
  return 0;
}

} // namespace

std::set<int> kinds_on_in(CUcontext context) { return context_kinds.count(context) ? context_kinds[context] : kinds; }

bool traces_function(CUpti_CallbackDomain domain, uint32_t id) {
  int kind = domain == CUPTI_CB_DOMAIN_DRIVER_API ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
  return kinds.count(kind) || single_functions.count({domain, id});
}

uint64_t timestamp() { return clock_function(); }

void call_back(CUpti_CallbackDomain domain, uint32_t id, const void *data) {
  std::unique_lock held(state_lock);
  if (!enabled_callbacks.count({domain, id})) return;
  held.unlock();
  subscriber(nullptr, domain, id, data);
}

void add_record(ActivityRecord record) {
  static int kernels;
  std::lock_guard held(state_lock);
  if (record.is_kernel()) {
    std::string number = std::to_string(++kernels);
    record.as<CUpti_ActivityKernel9>().name = interned(record.kernel_name);
    if (fault("untimed") == number) record.set_times(0, 0);
    dropped += fault("counted-drop") == number;
    if (fault("counted-drop") == number || fault("silent-drop") == number) return;
  }
  if (record.kind() == CUPTI_ACTIVITY_KIND_GRAPH_TRACE && fault("graph-starts-on-host"))
    record.as<CUpti_ActivityGraphTrace2>().deviceId = record.as<CUpti_ActivityGraphTrace2>().contextId = INT32_MAX;
  undelivered.push_back(record);
}

CUPTI_FUNCTION(cuptiGetResultString, int, const char **text) {
  *text = "an injected error";
  return 0;
}

CUPTI_FUNCTION(cuptiSubscribe, void **handle, CUpti_CallbackFunc callback) {
  if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscriber = callback;
  *handle = &subscriber;
  return 0;
}

CUPTI_FUNCTION(cuptiSubscribe_v2, void **handle, CUpti_CallbackFunc callback) { return double_cuptiSubscribe(handle, callback); }

CUPTI_FUNCTION(cuptiEnableCallback, uint32_t is_on, void *, int domain, uint32_t id) {
  std::lock_guard held(state_lock);
  if (recording().refused_callbacks.count({domain, id}) || fault("refuse-domain") == std::to_string(domain))
    return CUPTI_ERROR_INVALID_PARAMETER;
  if (!is_on) misuse("a callback was switched off, which loses the later work of a thread that is inside the call");
  enabled_callbacks.insert({domain, id});
  return 0;
}

CUPTI_FUNCTION(cuptiGetCallbackName, int domain, uint32_t id, const char **name) {
  auto known = recording().functions.find({domain, id});
  if (known == recording().functions.end()) return CUPTI_ERROR_INVALID_PARAMETER;
  *name = known->second.c_str();
  return 0;
}

CUPTI_FUNCTION(cuptiSetThreadIdType) { return 0; }
CUPTI_FUNCTION(cuptiActivitySetAttribute) { return 0; }
// Only this function's presence matters: it tells gputrace that the release needs the driver.
CUPTI_FUNCTION(cuptiActivityGetStructSize) { return CUPTI_ERROR_API_NOT_IMPLEMENTED; }

CUPTI_FUNCTION(cuptiActivityRegisterTimestampCallback, CUpti_TimestampCallbackFunc function) {
  clock_function = function;
  return 0;
}

CUPTI_FUNCTION(cuptiActivityRegisterCallbacks, CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request;
  complete_buffer = complete;
  return 0;
}

CUPTI_FUNCTION(cuptiActivityEnable, int kind) {
  std::lock_guard held(state_lock);
  return switch_kind(kinds, kind, true);
}

CUPTI_FUNCTION(cuptiActivityEnableAndDump, int kind) {
  if (int status = double_cuptiActivityEnable(kind)) return status;
  for (ActivityRecord &record : recording().records)
    if (record.kind() == kind) add_record(record);
  return 0;
}

// For a test's program: `unused` before anyone subscribes, and then whether kernels are traced.
extern "C" const char *cupti_state() {
  std::lock_guard held(state_lock);
  return !subscriber ? "unused" : kinds.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ? "on" : "off";
}

CUPTI_FUNCTION(cuptiActivityDisable, int kind) {
  std::lock_guard held(state_lock);
  return switch_kind(kinds, kind, false);
}

CUPTI_FUNCTION(cuptiActivityEnableContext, CUcontext context, int kind) {
  std::lock_guard held(state_lock);
  return switch_kind(context_kinds.emplace(context, kinds).first->second, kind, true);
}

CUPTI_FUNCTION(cuptiActivityDisableContext, CUcontext context, int kind) {
  std::lock_guard held(state_lock);
  return switch_kind(context_kinds.emplace(context, kinds).first->second, kind, false);
}

CUPTI_FUNCTION(cuptiActivityEnableRuntimeApi, uint32_t id, uint8_t is_on) { return switch_function(CUPTI_CB_DOMAIN_RUNTIME_API, id, is_on); }
CUPTI_FUNCTION(cuptiActivityEnableDriverApi, uint32_t id, uint8_t is_on) { return switch_function(CUPTI_CB_DOMAIN_DRIVER_API, id, is_on); }

CUPTI_FUNCTION(cuptiFinalize) {
  std::lock_guard held(state_lock);
  kinds.clear();
  single_functions.clear();
  enabled_callbacks.clear();
  undelivered.clear();
  return 0;
}

CUPTI_FUNCTION(cuptiActivityFlushAll, uint32_t flags) {
  static std::mutex one_flush;
  std::lock_guard alone(one_flush);
  std::vector<ActivityRecord> ready = take_ready(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  for (size_t next = 0; next < ready.size();) {
    uint8_t *buffer;
    size_t size, most_records, valid = 0;
    request_buffer(&buffer, &size, &most_records);
    // A reader must not rely on what lies beyond a short record.
    std::memset(buffer, 0x55, size);
    for (; next < ready.size() && valid + ready[next].bytes.size() <= size; valid += ready[next++].bytes.size()) {
      std::memcpy(buffer + valid, ready[next].bytes.data(), ready[next].bytes.size());
      record_sizes[buffer + valid] = ready[next].bytes.size();
    }
    complete_buffer(nullptr, 0, buffer, size, valid);
  }
  return 0;
}

CUPTI_FUNCTION(cuptiActivityGetNextRecord, uint8_t *buffer, size_t valid, uint8_t **record) {
  *record = *record ? *record + record_sizes[*record] : buffer;
  return *record < buffer + valid ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUPTI_FUNCTION(cuptiActivityGetNumDroppedRecords, CUcontext, uint32_t, size_t *count) {
  std::lock_guard held(state_lock);
  *count = dropped;
  dropped = 0;
  return 0;
}
