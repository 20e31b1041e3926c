// Plays the recorded program on one thread, at its recorded pace or slower.
#include "double.h"

#include <dlfcn.h>
#include <fstream>
#include <iterator>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

namespace {

// The present time less the recorded time. It only grows, so that events keep their order.
uint64_t offset;
// The times at which the calls in progress began, by domain.
std::map<int, uint64_t> entry_times;
std::set<CUgraphNode> disabled_nodes;

void *handle(const std::string &word) { return (void *)std::stoull(word); }

bool is_launch(const std::string &function) { return function.find("cuLaunchKernel") == 0 || function == "cuGraphLaunch"; }

void inject_at_first_launch() {
  if (auto severity = fault("notify")) {
    CUpti_StateData state = {};
    state.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "an injected notification"};
    call_back(CUPTI_CB_DOMAIN_STATE, std::stoi(*severity), &state);
  }
  if (auto path = fault("module")) {
    std::ifstream file(*path, std::ios::binary);
    std::string cubin(std::istreambuf_iterator<char>(file), {});
    CUpti_ModuleResourceData module = {1, cubin.size(), cubin.data()};
    CUpti_ResourceData resource = {};
    resource.resourceDescriptor = &module;
    call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &resource);
  }
}

// Notes what is on as the driver carries a call out, which is after the callback at its entry.
void carry_out(const std::string &function, const CUpti_CallbackData &call) {
  std::lock_guard held(state_lock);
  CallState &state = calls[call.correlationId];
  state.kinds = kinds_on_in(call.context);
  if (function == "cuGraphNodeSetEnabled") {
    auto &change = *(cuGraphNodeSetEnabled_params *)call.functionParams;
    change.isEnabled ? (void)disabled_nodes.erase(change.hNode) : (void)disabled_nodes.insert(change.hNode);
  }
  if (!is_launch(function)) return;
  bool skips_a_node = function == "cuGraphLaunch" && !disabled_nodes.empty();
  if (skips_a_node && recording().cupti_version >= 130500 && state.kinds.count(CUPTI_ACTIVITY_KIND_KERNEL))
    misuse("tracing a graph with a disabled node serially would break the profiler");
  state.is_measured = measure(call.correlationId, function == "cuGraphLaunch");
  if (state.is_measured && state.kinds.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) misuse("concurrent tracing would corrupt the counters");
  if (runs_beside_a_peer(call.correlationId) && (state.is_measured || state.kinds.count(CUPTI_ACTIVITY_KIND_KERNEL)))
    misuse("a communication kernel that is run alone would hang");
}

void delay(const std::string &function, uint32_t correlation) {
  std::optional<std::string> milliseconds;
  if (is_launch(function) && calls[correlation].is_measured) milliseconds = fault("slow-launches");
  if (function.find("cuCtxSynchronize") == 0) milliseconds = fault("slow-waits");
  if (milliseconds) usleep(1000 * std::stoi(*milliseconds));
}

// CUPTI makes no record of a driver call inside a runtime call, so only the recorded ones are made.
void trace_call(CUpti_CallbackDomain domain, uint32_t id, uint32_t correlation) {
  int kind = domain == CUPTI_CB_DOMAIN_DRIVER_API ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
  for (ActivityRecord &recorded : recording().records) {
    if (recorded.kind() != kind || recorded.correlation() != correlation || recorded.as<CUpti_ActivityAPI>().cbid != id) continue;
    ActivityRecord record = recorded;
    record.as<CUpti_ActivityAPI>().threadId = gettid();
    record.set_times(entry_times[domain], timestamp());
    std::unique_lock held(state_lock);
    bool is_traced = traces_function(domain, id);
    held.unlock();
    if (is_traced) add_record(record);
    return;
  }
}

void play_call(const std::vector<std::string> &words) {
  bool is_entry = words[0] == "enter";
  auto domain = (CUpti_CallbackDomain)std::stoi(words[1]);
  uint32_t id = std::stoul(words[2]);
  int status = std::stoi(words[6]);
  Bytes arguments = from_hex(words[8]);
  Bytes pointed = from_hex(words[10]);
  if (int pointer = std::stoi(words[9]); pointer >= 0) ((void **)arguments.data())[pointer] = pointed.data();
  auto known = recording().functions.find({domain, id});
  std::string function = known == recording().functions.end() ? "" : known->second;

  CUpti_CallbackData call = {is_entry ? CUPTI_API_ENTER : CUPTI_API_EXIT, function.c_str(), arguments.data(), &status};
  call.correlationId = present_correlation = std::stoul(words[3]);
  call.context = (CUcontext)handle(words[4]);
  call.contextUid = std::stoul(words[5]);
  call.symbolName = words[7] == "-" ? nullptr : words[7].c_str();

  static std::once_flag first_launch;
  if (is_launch(function)) std::call_once(first_launch, inject_at_first_launch);
  if (is_entry) entry_times[domain] = timestamp();
  call_back(domain, id, &call);
  if (is_entry && domain == CUPTI_CB_DOMAIN_DRIVER_API) carry_out(function, call);
  if (is_entry) delay(function, call.correlationId);
  if (!is_entry) trace_call(domain, id, call.correlationId);
}

void play_resource(const std::vector<std::string> &words) {
  CUpti_GraphData graph = {};
  graph.node = (CUgraphNode)handle(words[3]);
  graph.originalNode = (CUgraphNode)handle(words[4]);
  CUpti_ResourceData resource = {(CUcontext)handle(words[2])};
  resource.resourceDescriptor = &graph;
  call_back(CUPTI_CB_DOMAIN_RESOURCE, std::stoul(words[1]), &resource);
}

// Makes a record of work, if its kind was on when its call was made.
void deliver(ActivityRecord record, uint64_t time) {
  std::unique_lock held(state_lock);
  auto call = calls.find(record.correlation());
  CallState state = call == calls.end() ? CallState{kinds_on_in(nullptr)} : call->second;
  held.unlock();
  if (record.is_kernel()) {
    bool is_profilers = record.kernel_name == "WaitNs" || record.kernel_name == "tools_memcmp";
    if (is_profilers && !state.is_measured) return;
    record.kind() = state.kinds.count(CUPTI_ACTIVITY_KIND_KERNEL) ? CUPTI_ACTIVITY_KIND_KERNEL : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  }
  if (record.start()) record.set_times(time, time + record.end() - record.start());
  if (state.kinds.count(record.kind())) add_record(record);
}

void play_end_marker(uint32_t correlation, uint64_t time) {
  CUpti_ActivityMemset4 memset = {CUPTI_ACTIVITY_KIND_MEMSET, 0, 1, time, time + 1000};
  memset.correlationId = correlation;
  if (calls[correlation].has_end_marker) add_record({Bytes((uint8_t *)&memset, (uint8_t *)(&memset + 1))});
}

// Waits for an event's turn, and returns its time on the present clock.
uint64_t wait_for(const Event &event) {
  static bool has_launched;
  has_launched |= event.words[0] == "deliver" && recording().records[std::stoul(event.words[1])].is_kernel();
  // Starting CUDA takes half a second, in which nothing runs on the GPU that must keep its place.
  if (!has_launched || event.time + offset < now()) offset = now() - event.time;
  for (uint64_t present; (present = now()) < event.time + offset;) usleep((event.time + offset - present) / 2000);
  return event.time + offset;
}

void start_injection() {
  const char *path = std::getenv("CUDA_INJECTION64_PATH");
  if (void *library = path ? dlopen(path, RTLD_NOW) : nullptr) ((int (*)())dlsym(library, "InitializeInjection"))();
}

} // namespace

// `before_launch` may be null. It is called with the number of each launch, from 0, before the first of its calls.
extern "C" void replay(void (*before_launch)(int)) {
  start_injection();
  int launches = 0;
  uint64_t gpu_idle_at = 0;
  std::set<std::string> launch_correlations;
  for (Event &event : recording().events)
    if (event.words[0] == "enter" && event.words[7] != "-") launch_correlations.insert(event.words[3]);
  for (Event &event : recording().events) {
    const std::string &what = event.words[0];
    if (before_launch && what == "enter" && launch_correlations.erase(event.words[3])) before_launch(launches++);
    uint64_t time = wait_for(event);
    if (what == "enter" || what == "exit") play_call(event.words);
    if (what == "resource") play_resource(event.words);
    if (what == "answer") set_answer(event.words);
    if (what == "push") nvtxRangePushA(event.words[1].c_str());
    if (what == "pop") nvtxRangePop();
    if (what == "drained") play_end_marker(std::stoul(event.words[1]), time);
    if (what == "deliver") {
      ActivityRecord &record = recording().records[std::stoul(event.words[1])];
      gpu_idle_at = std::max(gpu_idle_at, time + record.end() - record.start());
      deliver(record, time);
    }
  }
  while (now() <= gpu_idle_at) usleep(100);
  for (auto &line : recording().output) std::puts(line.c_str());
}
