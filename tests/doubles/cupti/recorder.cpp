// Writes down what CUPTI and the driver do during one run of a program. README.md has the format.
//
// The driver loads it through CUDA_INJECTION64_PATH. RECORD_CUPTI is the library, RECORD_TO the file, and
// RECORD_MODE one of `trace`, `whole-graphs`, `count` and `replay`. The last two measure RECORD_METRICS.
#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <cstdio>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace {

void *cupti, *driver;
FILE *file;
std::string mode;

#define QUOTED(name) #name
#define CUPTI(name) ((decltype(&name))dlsym(cupti, #name))
// The header gives some functions a suffix with a macro, which must be expanded before it is quoted.
#define DRIVER(name) ((decltype(&name))dlsym(driver, QUOTED(name)))
#define PARAMS(Type) \
  Type { Type##_STRUCT_SIZE }

void require(int status, int line) {
  if (status == 0) return;
  std::fprintf(stderr, "recorder.cpp:%d: status %d\n", line, status);
  std::_Exit(98);
}
#define REQUIRE(call) require(call, __LINE__)

uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

uint64_t number(const void *handle) { return (uint64_t)handle; }

std::string hex(const void *bytes, size_t size) {
  std::string text;
  for (size_t i = 0; i < size; i++)
    for (int shift : {4, 0}) text += "0123456789abcdef"[((const uint8_t *)bytes)[i] >> shift & 15];
  return size ? text : "-";
}

template <typename... Fields> void write(Fields... fields) {
  std::ostringstream line;
  line.precision(17);
  ((line << fields << ' '), ...);
  std::fprintf(file, "%s\n", line.str().c_str());
}

// ---- The driver's answers

void write_answer(const char *function, uint64_t key, int detail, const std::string &bytes) {
  // The answers are never destroyed, since the program still makes calls while it exits.
  static auto &latest = *new std::map<std::tuple<std::string, uint64_t, int>, std::string>;
  auto &known = latest[{function, key, detail}];
  if (known != bytes) write(now(), "answer", function, key, detail, known = bytes);
}

template <typename Value> void ask(const char *function, const void *key, int detail, int (*query)(Value *, const void *, int)) {
  Value value = {};
  bool answered = query(&value, key, detail) == 0;
  write_answer(function, number(key), detail, answered ? hex(&value, sizeof value) : "refused");
}
#define ASK(Value, function, key, detail, call) \
  ask<Value>(function, key, detail, [](Value *value, const void *handle, int which) -> int { return call; })

void describe_device() {
  char name[64] = {};
  CUuuid uuid = {{1}};
  DRIVER(cuDeviceGetName)(name, sizeof name, 0);
  write_answer("cuDeviceGetName", 0, 0, hex(name, sizeof name));
  // The real UUID would identify the machine.
  write_answer("cuDeviceGetUuid_v2", 0, 0, hex(&uuid, sizeof uuid));
  ASK(size_t, "cuDeviceTotalMem_v2", nullptr, 0, DRIVER(cuDeviceTotalMem)(value, 0));
  for (int attribute = 1; attribute < CU_DEVICE_ATTRIBUTE_MAX; attribute++)
    ASK(int, "cuDeviceGetAttribute", nullptr, attribute, DRIVER(cuDeviceGetAttribute)(value, (CUdevice_attribute)which, 0));
}

void describe_function(const void *function) {
  for (int attribute : {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CU_FUNC_ATTRIBUTE_NUM_REGS}) {
    ASK(int, "cuFuncGetAttribute", function, attribute, DRIVER(cuFuncGetAttribute)(value, (CUfunction_attribute)which, (CUfunction)handle));
    ASK(int, "cuKernelGetAttribute", function, attribute, DRIVER(cuKernelGetAttribute)(value, (CUfunction_attribute)which, (CUkernel)handle, 0));
  }
  const char *name;
  bool is_function = DRIVER(cuFuncGetName)(&name, (CUfunction)function) == 0;
  write_answer("cuFuncGetName", number(function), 0, is_function ? hex(name, std::strlen(name) + 1) : "refused");
  if (!is_function && DRIVER(cuKernelGetName)(&name, (CUkernel)function) == 0)
    write_answer("cuKernelGetName", number(function), 0, hex(name, std::strlen(name) + 1));
}

void describe_node_id(const void *node) {
  if (node) ASK(uint64_t, "cuptiGetGraphNodeId", node, 0, CUPTI(cuptiGetGraphNodeId)((CUgraphNode)handle, value));
}

void describe_graph(CUgraph graph) {
  size_t count = 0;
  DRIVER(cuGraphGetNodes)(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count) DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count);
  write_answer("cuGraphGetNodes", number(graph), 0, hex(nodes.data(), count * sizeof(CUgraphNode)));
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type;
    DRIVER(cuGraphNodeGetType)(node, &type);
    write_answer("cuGraphNodeGetType", number(node), 0, hex(&type, sizeof type));
    describe_node_id(node);
    if (CUDA_KERNEL_NODE_PARAMS kernel = {}; type == CU_GRAPH_NODE_TYPE_KERNEL) {
      DRIVER(cuGraphKernelNodeGetParams)(node, &kernel);
      write_answer("cuGraphKernelNodeGetParams_v2", number(node), 0, hex(&kernel, sizeof kernel));
      describe_function(kernel.func ? (void *)kernel.func : kernel.kern);
    } else if (CUgraph child; type == CU_GRAPH_NODE_TYPE_GRAPH) {
      DRIVER(cuGraphChildGraphNodeGetGraph)(node, &child);
      write_answer("cuGraphChildGraphNodeGetGraph", number(node), 0, hex(&child, sizeof child));
      describe_graph(child);
    }
  }
}

// ---- Counters

struct Profiler {
  static constexpr size_t CAPACITY = 256;
  std::vector<std::string> names;
  std::vector<const char *> metrics;
  CUcontext context;
  CUpti_Profiler_Host_Object *host;
  CUpti_RangeProfiler_Object *object;
  std::vector<uint8_t> config, data;
  bool is_running = false;
  // The launches since the last decode. Every range belongs to the last, if that launched a graph.
  std::vector<uint32_t> launches;

  explicit Profiler(CUcontext context) : context(context) {
    std::istringstream list(std::getenv("RECORD_METRICS"));
    for (std::string name; list >> name;) names.push_back(name);
    for (auto &name : names) metrics.push_back(name.c_str());
    write("metrics", std::getenv("RECORD_METRICS"));
    plan();
    enable();
  }

  void plan() {
    auto initialize = PARAMS(CUpti_Profiler_Initialize_Params);
    REQUIRE(CUPTI(cuptiProfilerInitialize)(&initialize));
    auto chip = PARAMS(CUpti_Device_GetChipName_Params);
    REQUIRE(CUPTI(cuptiDeviceGetChipName)(&chip));
    auto open = PARAMS(CUpti_Profiler_Host_Initialize_Params);
    open.pChipName = chip.pChipName;
    REQUIRE(CUPTI(cuptiProfilerHostInitialize)(&open));
    host = open.pHostObject;
    CUpti_Profiler_Host_ConfigAddMetrics_Params add = {CUpti_Profiler_Host_ConfigAddMetrics_Params_STRUCT_SIZE, nullptr, host, metrics.data(), metrics.size()};
    REQUIRE(CUPTI(cuptiProfilerHostConfigAddMetrics)(&add));
    auto size = PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params);
    size.pHostObject = host;
    REQUIRE(CUPTI(cuptiProfilerHostGetConfigImageSize)(&size));
    config.resize(size.configImageSize);
    CUpti_Profiler_Host_GetConfigImage_Params image = {CUpti_Profiler_Host_GetConfigImage_Params_STRUCT_SIZE, nullptr, host, config.size(), config.data()};
    REQUIRE(CUPTI(cuptiProfilerHostGetConfigImage)(&image));
  }

  void enable() {
    auto enable = PARAMS(CUpti_RangeProfiler_Enable_Params);
    enable.ctx = context;
    REQUIRE(CUPTI(cuptiRangeProfilerEnable)(&enable));
    object = enable.pRangeProfilerObject;
    CUpti_RangeProfiler_GetCounterDataSize_Params size = {CUpti_RangeProfiler_GetCounterDataSize_Params_STRUCT_SIZE, nullptr, object, metrics.data(), metrics.size(), CAPACITY, CAPACITY};
    REQUIRE(CUPTI(cuptiRangeProfilerGetCounterDataSize)(&size));
    data.resize(size.counterDataSize);
    clear();
    CUpti_RangeProfiler_SetConfig_Params settings = {CUpti_RangeProfiler_SetConfig_Params_STRUCT_SIZE, nullptr, object, config.size(), config.data(), data.size(), data.data()};
    settings.range = CUPTI_AutoRange;
    settings.replayMode = mode == "replay" ? CUPTI_KernelReplay : CUPTI_UserReplay;
    settings.maxRangesPerPass = CAPACITY;
    settings.numNestingLevels = settings.minNestingLevel = settings.targetNestingLevel = 1;
    REQUIRE(CUPTI(cuptiRangeProfilerSetConfig)(&settings));
  }

  void clear() {
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params image = {CUpti_RangeProfiler_CounterDataImage_Initialize_Params_STRUCT_SIZE, nullptr, object, data.size(), data.data()};
    REQUIRE(CUPTI(cuptiRangeProfilerCounterDataImageInitialize)(&image));
  }

  void start() {
    if (launches.size() == CAPACITY) collect();
    if (is_running) return;
    DRIVER(cuCtxSynchronize)();
    auto start = PARAMS(CUpti_RangeProfiler_Start_Params);
    start.pRangeProfilerObject = object;
    REQUIRE(CUPTI(cuptiRangeProfilerStart)(&start));
    is_running = true;
  }

  void collect() {
    if (!is_running) return;
    is_running = false;
    auto stop = PARAMS(CUpti_RangeProfiler_Stop_Params);
    auto decode = PARAMS(CUpti_RangeProfiler_DecodeData_Params);
    stop.pRangeProfilerObject = decode.pRangeProfilerObject = object;
    CUpti_RangeProfiler_GetCounterDataInfo_Params info = {CUpti_RangeProfiler_GetCounterDataInfo_Params_STRUCT_SIZE, nullptr, data.data(), data.size()};
    REQUIRE(CUPTI(cuptiRangeProfilerStop)(&stop));
    REQUIRE(CUPTI(cuptiRangeProfilerDecodeData)(&decode));
    REQUIRE(CUPTI(cuptiRangeProfilerGetCounterDataInfo)(&info));
    for (size_t range = 0; range < info.numTotalRanges; range++) {
      std::vector<double> values(metrics.size());
      CUpti_Profiler_Host_EvaluateToGpuValues_Params evaluate = {CUpti_Profiler_Host_EvaluateToGpuValues_Params_STRUCT_SIZE, nullptr, host, data.data(), data.size(), range, metrics.data(), metrics.size(), values.data()};
      REQUIRE(CUPTI(cuptiProfilerHostEvaluateToGpuValues)(&evaluate));
      std::string text;
      for (double value : values) text += std::to_string(value) + " ";
      write("range", launches[std::min(range, launches.size() - 1)], text);
    }
    launches.clear();
    clear();
  }
};

Profiler *profiler;

void count(const std::string &function, const CUpti_CallbackData &call, bool is_captured) {
  bool is_entry = call.callbackSite == CUPTI_API_ENTER;
  bool is_graph = function == "cuGraphLaunch";
  bool is_launch = (is_graph || function == "cuLaunchKernel") && !is_captured;
  if (profiler && is_entry && (is_graph || function.find("BeginCapture") != function.npos)) profiler->collect();
  if (is_entry && (is_launch || function.find("cuGraphInstantiate") == 0)) {
    if (!profiler) profiler = new Profiler(call.context);
    profiler->start();
  }
  if (is_launch && !is_entry) profiler->launches.push_back(call.correlationId);
  if (is_graph && !is_entry) profiler->collect();
}

// ---- Callbacks

// The graph launches after which a memset of ours shows when the stream had drained.
std::set<uint32_t> &marked_launches = *new std::set<uint32_t>;
std::mutex marked_lock;
CUdeviceptr marker_memory;

void mark_end(const CUpti_CallbackData &call, CUstream stream) {
  {
    std::lock_guard held(marked_lock);
    marked_launches.insert(call.correlationId);
  }
  if (!marker_memory) REQUIRE(DRIVER(cuMemAlloc)(&marker_memory, 1));
  DRIVER(cuMemsetD8Async)(marker_memory, 0, 1, stream);
}

struct Arguments {
  // How many words of the parameter block matter, and which of them points at more.
  size_t words = 0;
  int pointer = -1;
  size_t pointed_bytes = 0;
};

Arguments arguments_of(const std::string &function) {
  if (function == "cuLaunchKernel" || function == "cuLaunchCooperativeKernel") return {6};
  if (function == "cuLaunchKernelEx") return {2, 0, sizeof(CUlaunchConfig)};
  if (function == "cuGraphAddKernelNode_v2") return {5, 4, sizeof(CUDA_KERNEL_NODE_PARAMS)};
  if (function == "cuGraphExecKernelNodeSetParams_v2") return {3, 2, sizeof(CUDA_KERNEL_NODE_PARAMS)};
  if (function.find("cuGraphInstantiate") == 0) return {2, 0, sizeof(CUgraphExec)};
  if (function == "cuGraphNodeSetEnabled") return {3};
  if (function == "cuGraphLaunch" || function.find("cuGraphExecUpdate") == 0 || function == "cuStreamEndCapture") return {2};
  if (function == "cuGraphExecDestroy") return {1};
  return {};
}

// Asks the driver what gputrace may ask during this callback. Returns whether a launch is being captured.
bool describe(const std::string &function, const CUpti_CallbackData &call) {
  auto words = (void *const *)call.functionParams;
  bool is_entry = call.callbackSite == CUPTI_API_ENTER;
  bool builds = function.find("cuGraphInstantiate") == 0;
  void *stream = function == "cuLaunchKernel" ? words[5] : function == "cuGraphLaunch" ? words[1] : function == "cuStreamEndCapture" ? words[0] : nullptr;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream && DRIVER(cuStreamIsCapturing)((CUstream)stream, &status) == 0)
    write_answer("cuStreamIsCapturing", number(stream), 0, hex(&status, sizeof status));
  if (function.find("Launch") != function.npos)
    ASK(size_t, "cuCtxGetLimit", nullptr, CU_LIMIT_STACK_SIZE, DRIVER(cuCtxGetLimit)(value, (CUlimit)which));
  if (is_entry && function == "cuLaunchKernel") describe_function(words[0]);
  if (is_entry && function == "cuLaunchKernelEx") describe_function(words[1]);
  if (is_entry && (builds || function.find("cuGraphExecUpdate") == 0)) describe_graph((CUgraph)words[1]);
  if (!is_entry && builds) {
    CUgraphExec executable = *(CUgraphExec *)words[0];
    ASK(cuuint64_t, "cuGraphExecGetFlags", executable, 0, DRIVER(cuGraphExecGetFlags)((CUgraphExec)handle, value));
    if (CUPTI(cuptiGetGraphExecId)) ASK(uint32_t, "cuptiGetGraphExecId", executable, 0, CUPTI(cuptiGetGraphExecId)((CUgraphExec)handle, value));
  }
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData &call) {
  std::string function = call.functionName ? call.functionName : "";
  // The runtime makes over a hundred of these as it starts.
  if (function == "cuDeviceGetAttribute") return;
  bool is_entry = call.callbackSite == CUPTI_API_ENTER;
  bool counts = mode == "count" || mode == "replay";
  bool is_captured = domain == CUPTI_CB_DOMAIN_DRIVER_API && describe(function, call);
  if (counts && is_entry) count(function, call, is_captured);

  Arguments arguments = arguments_of(function);
  auto words = (void *const *)call.functionParams;
  bool has_symbol = function.find("cuLaunchKernel") == 0 && call.symbolName;
  int status = !is_entry && domain == CUPTI_CB_DOMAIN_DRIVER_API ? *(int *)call.functionReturnValue : 0;
  write(now(), is_entry ? "enter" : "exit", domain, id, call.correlationId, number(call.context), call.contextUid, status,
        has_symbol ? call.symbolName : "-", hex(words, arguments.words * sizeof(void *)), arguments.pointer,
        hex(arguments.pointer < 0 ? nullptr : words[arguments.pointer], arguments.pointed_bytes));

  if (counts && !is_entry) count(function, call, is_captured);
  if (mode == "trace" && !is_entry && function == "cuGraphLaunch") mark_end(call, (CUstream)words[1]);
}

void on_resource(CUpti_CallbackId id, const CUpti_ResourceData &resource) {
  CUpti_GraphData graph = {};
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
    describe_device();
    ASK(uint32_t, "cuptiGetContextId", resource.context, 0, CUPTI(cuptiGetContextId)((CUcontext)handle, value));
    ASK(uint32_t, "cuptiGetDeviceId", resource.context, 0, CUPTI(cuptiGetDeviceId)((CUcontext)handle, value));
  } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
    graph.node = ((CUpti_GraphData *)resource.resourceDescriptor)->node;
  } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED || id == CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED) {
    graph = *(CUpti_GraphData *)resource.resourceDescriptor;
  } else if (id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING && id != CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    return;
  }
  describe_node_id(graph.node);
  describe_node_id(graph.originalNode);
  write(now(), "resource", id, number(resource.context), number(graph.node), number(graph.originalNode));
}

void on_callback(void *, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  // Our own calls of the driver call back too.
  static thread_local bool is_in_callback;
  if (is_in_callback) return;
  is_in_callback = true;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) on_resource(id, *(const CUpti_ResourceData *)data);
  else on_call(domain, id, *(const CUpti_CallbackData *)data);
  is_in_callback = false;
}

// ---- Activity records

void write_record(CUpti_Activity *record, size_t size) {
  std::lock_guard held(marked_lock);
  auto *kernel = (CUpti_ActivityKernel9 *)record;
  auto *memset = (CUpti_ActivityMemset4 *)record;
  auto *marker = (CUpti_ActivityMarker2 *)record;
  bool is_kernel = record->kind == CUPTI_ACTIVITY_KIND_KERNEL || record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  if (record->kind == CUPTI_ACTIVITY_KIND_MARKER) {
    if (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_START) write(marker->timestamp, "push", marker->name);
    if (marker->flags & CUPTI_ACTIVITY_FLAG_MARKER_END) write(marker->timestamp, "pop");
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET && !memset->graphId && marked_launches.count(memset->correlationId)) {
    write(memset->start, "drained", memset->correlationId);
  } else if (record->kind != CUPTI_ACTIVITY_KIND_MEMORY2 || !marker_memory || ((CUpti_ActivityMemory3 *)record)->address != marker_memory) {
    write("record", hex(record, size), is_kernel ? kernel->name : "-");
  }
}

void lend_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
  *size = 1 << 20;
  *buffer = (uint8_t *)std::calloc(1, *size);
  *most_records = 0;
}

void read_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid) {
  std::vector<uint8_t *> starts;
  for (CUpti_Activity *record = nullptr; CUPTI(cuptiActivityGetNextRecord)(buffer, valid, &record) == 0;) starts.push_back((uint8_t *)record);
  starts.push_back(buffer + valid);
  for (size_t i = 0; i + 1 < starts.size(); i++) write_record((CUpti_Activity *)starts[i], starts[i + 1] - starts[i]);
  std::free(buffer);
}

void finish() {
  if (profiler) {
    DRIVER(cuCtxPushCurrent)(profiler->context);
    profiler->collect();
  }
  CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  std::fflush(file);
}

// Switches every callback on, and writes down what this release has and refuses.
void subscribe() {
  CUpti_SubscriberHandle subscriber;
  REQUIRE(CUPTI(cuptiSubscribe)(&subscriber, on_callback, nullptr));
  for (auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CB_DOMAIN_STATE})
    for (uint32_t id = 1; id < (domain == CUPTI_CB_DOMAIN_STATE ? 4 : domain == CUPTI_CB_DOMAIN_RESOURCE ? 32 : 2048); id++) {
      const char *name = nullptr;
      bool is_api = domain <= CUPTI_CB_DOMAIN_RUNTIME_API;
      if (is_api && (CUPTI(cuptiGetCallbackName)(domain, id, &name) || !name)) continue;
      if (is_api) write("function", domain, id, name);
      if (CUPTI(cuptiEnableCallback)(domain != CUPTI_CB_DOMAIN_STATE, subscriber, domain, id)) write("refuses", domain, id);
    }
  for (auto name : {"cuptiSubscribe_v2", "cuptiGetGraphExecId", "cuptiActivityEnableRuntimeApi", "cuptiActivityEnableDriverApi",
                    "cuptiActivityGetStructSize", "cuptiRangeProfilerEnable"})
    if (!dlsym(cupti, name)) write("lacks", name);
}

} // namespace

extern "C" int InitializeInjection() {
  std::string path = std::getenv("RECORD_CUPTI");
  mode = std::getenv("RECORD_MODE");
  file = std::fopen(std::getenv("RECORD_TO"), "w");
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  cupti = dlopen(path.c_str(), RTLD_NOW);
  REQUIRE(!file || !driver || !cupti);
  for (auto sibling : {"/libnvperf_host.so", "/libnvperf_target.so"}) dlopen((path.substr(0, path.rfind('/')) + sibling).c_str(), RTLD_LAZY);

  uint32_t cupti_version;
  int driver_version;
  REQUIRE(CUPTI(cuptiGetVersion)(&cupti_version));
  REQUIRE(DRIVER(cuDriverGetVersion)(&driver_version));
  write("versions", cupti_version, driver_version);
  subscribe();
  // Without this, a GPU fault takes the times of every kernel that has not been flushed.
  uint8_t is_pinned = 1;
  size_t size = sizeof is_pinned;
  REQUIRE(CUPTI(cuptiActivitySetAttribute)(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, &size, &is_pinned));
  REQUIRE(CUPTI(cuptiActivityRegisterTimestampCallback)(now));
  REQUIRE(CUPTI(cuptiActivityRegisterCallbacks)(lend_buffer, read_buffer));
  bool counts = mode == "count" || mode == "replay";
  for (auto kind : {counts ? CUPTI_ACTIVITY_KIND_KERNEL : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_CONTEXT,
                    CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL,
                    CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER, CUPTI_ACTIVITY_KIND_MARKER})
    REQUIRE(CUPTI(cuptiActivityEnable)(kind));
  if (mode == "whole-graphs") REQUIRE(CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_GRAPH_TRACE));
  std::atexit(finish);
  return 1;
}
