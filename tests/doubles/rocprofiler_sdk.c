// A double of AMD's rocprofiler-sdk, in the ABI of -DVERSION=400, 600, 10000 or 10200. It shares no
// definition with gputrace, and has the real one's traps, which are marked. The `double_` functions
// play ROCm's runtimes and a GPU. Every record that it buffers is also written to `emitted.csv`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ONE (VERSION >= 10000)
#define OLDEST (VERSION < 500)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "double: %s\n", #condition), abort()))

typedef uint64_t u64;
typedef uint32_t u32;
typedef struct { u64 handle; } id;
typedef struct { u32 x, y, z; } dim3;
typedef struct { u64 internal, external; } async_correlation;
#if ONE
typedef struct { u64 internal, external, ancestor; } correlation;
typedef struct { size_t size; const char *name; u32 handle; } client;
#else
typedef async_correlation correlation;
typedef struct { const char *name; u32 handle; } client;
#endif
typedef struct { size_t size; int (*initialize)(void (*)(client), void *); void (*finalize)(void *); void *data; } tool;
typedef tool *(*configure_function)(u32, const char *, u32, client *);
typedef struct { u32 category, kind; void *payload; } header;
typedef struct { id context; u64 thread; correlation correlation; u32 kind; int operation; u32 phase; void *payload; } callback_record;
typedef struct { u64 size; id agent, queue; u64 kernel, dispatch; u32 private_size, group_size; dim3 workgroup, grid; uint8_t reserved[56]; } dispatch_info;
#define RECORD u64 size; u32 kind; int operation
typedef struct { RECORD; correlation correlation; u64 start, end, thread; } api_record;
typedef struct {
  RECORD; async_correlation correlation; u64 thread, start, end; dispatch_info info;
#if VERSION >= 10200
  int pipe;
#endif
} dispatch_record;
typedef struct {
  RECORD; async_correlation correlation; u64 thread, start, end; id to, from; u64 bytes;
#if ONE
  u64 to_address, from_address;
#endif
} copy_record;
typedef struct { RECORD; correlation correlation; u64 thread, start, end; id agent; u64 address, bytes; } allocation_record;
typedef struct {
  RECORD;
#if OLDEST
  id agent, queue; u64 thread, start, end; correlation correlation; u32 flags;
#else
  correlation correlation; id agent, queue; u64 thread, start, end; u32 flags;
#endif
#if VERSION >= 10200
  u64 bytes;
#endif
} scratch_record;
typedef struct { u64 size; union { const char *text; u64 range; char room[16]; }; u64 returned; } marker_data;
// The arguments are a union, which grows with HIP. Here every function has a name, and a launch has a stream too.
typedef struct { u64 size; const char *name; u64 stream, room[3 + (VERSION >= 10200)]; union { int status; char whole[24]; }; } call_data;
typedef struct { u64 size, start, end; dispatch_info info; } dispatch_data;
typedef struct {
  u64 size, kernel, code_object; const char *name; u64 object; u32 kernarg_size, kernarg_alignment, group_size, private_size, sgprs, vgprs, agprs;
#if !OLDEST
  u64 entry, address;
#endif
} symbol_data;
typedef struct {
  u64 size; async_correlation correlation;
#if !OLDEST
  u64 start, end;
#endif
  dispatch_info info;
} counting_data;
typedef struct {
  u64 id; double value; u64 dispatch, user;
#if !OLDEST
  id agent;
#endif
} counter_record;
typedef struct { id id; const char *name, *description, *block, *expression; uint8_t is_constant : 1, is_derived : 1; } counter_info;
typedef struct { u32 heap, flags, width, clock; u64 bytes; } memory_bank;
typedef struct {
  u64 size; id id; u32 type, cpu_cores, simds, bank_count, unused_1[4], waves_per_simd, lds_kb, unused_2[2], wave_size, xccs, cus, unused_3[4], simds_per_cu, unused_4, target;
  uint16_t vendor, device; u32 location, domain, unused_5[6], clock, unused_6[4], waves_per_cu, family, workgroup_max, grid_max;
  u64 memory, hive, gpu_id; dim3 workgroup_dims, grid_dims; const memory_bank *banks; void *unused_7[2]; const char *name, *vendor_name, *product, *model;
  u32 node, logical_node, ordinal;
#if !OLDEST
  u64 later[1 + (VERSION >= 10200)];
#endif
} agent;

// Statuses from 13 up moved after 0.4.
enum { NO_COUNTER = 8, NOT_ZERO = 13 - OLDEST, BUSY = 14 - OLDEST, CONFIGURED = 15 - OLDEST, LOCKED = 16 - OLDEST, BAD_ABI = 18 - OLDEST, TOO_MANY = 38 - OLDEST, NO_CHIP = 39 - OLDEST };

const char *rocprofiler_get_status_name(int status) {
  if (status == BUSY) return "ROCPROFILER_STATUS_ERROR_BUFFER_BUSY";
  if (status == NO_CHIP) return "ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED";
  return status == LOCKED ? "ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED" : status == TOO_MANY ? "ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT" : "ROCPROFILER_STATUS_ERROR";
}

// ---- Kinds and operations, whose numbers differ by release ----

#define SHARED_KINDS "NONE", "HSA_CORE_API", "HSA_AMD_EXT_API", "HSA_IMAGE_EXT_API", "HSA_FINALIZE_EXT_API", "HIP_RUNTIME_API", "HIP_COMPILER_API", "MARKER_CORE_API", "MARKER_CONTROL_API", "MARKER_NAME_API"
static const char *buffer_kinds[] = {SHARED_KINDS, "MEMORY_COPY", "KERNEL_DISPATCH",
#if !ONE
  "PAGE_MIGRATION",
#endif
  "SCRATCH_MEMORY", "CORRELATION_ID_RETIREMENT",
#if !OLDEST
  "RCCL_API", "OMPT", "MEMORY_ALLOCATION",
#endif
  NULL};
static const char *callback_kinds[] = {SHARED_KINDS, "CODE_OBJECT", "SCRATCH_MEMORY", "KERNEL_DISPATCH", "MEMORY_COPY", NULL};

static const struct { const char *kind, *operations[10]; } named[] = {
#if OLDEST
    {"HIP_RUNTIME_API", {"hipFree", "hipGetDevice", "hipLaunchKernel", "hipMalloc", "hipMemcpy", "hipDeviceSynchronize", "hipGraphLaunch"}},
#else
    {"HIP_RUNTIME_API", {"hipDeviceSynchronize", "hipFree", "hipGetDevice", "hipGraphLaunch", "hipLaunchKernel", "hipMalloc", "hipMemcpy", "hipGetErrorString", "hipLaunchKernel_spt"}},
#endif
    {"HIP_COMPILER_API", {"__hipPushCallConfiguration", "__hipRegisterFatBinary"}},
    {"HSA_CORE_API", {"hsa_init", "hsa_agent_get_info"}},
    {"HSA_AMD_EXT_API", {"hsa_amd_memory_async_copy", "hsa_amd_memory_pool_allocate"}},
    {"HSA_IMAGE_EXT_API", {"hsa_ext_image_create"}},
    {"HSA_FINALIZE_EXT_API", {"hsa_ext_program_create"}},
    {"RCCL_API", {"ncclAllGather", "ncclAllReduce"}},
    {"MARKER_CORE_API", {"roctxMarkA", "roctxRangePushA", "roctxRangePop", "roctxRangeStartA", "roctxRangeStop"}},
    {"MARKER_CONTROL_API", {"roctxProfilerPause", "roctxProfilerResume"}},
    {"MARKER_NAME_API", {"roctxNameOsThread"}},
    {"CODE_OBJECT", {"CODE_OBJECT_NONE", "CODE_OBJECT_LOAD", "CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER"}},
    {"KERNEL_DISPATCH", {"KERNEL_DISPATCH_NONE", "KERNEL_DISPATCH_ENQUEUE", "KERNEL_DISPATCH_COMPLETE"}},
    {"MEMORY_COPY", {"MEMORY_COPY_NONE", "MEMORY_COPY_HOST_TO_HOST", "MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST", "MEMORY_COPY_DEVICE_TO_DEVICE"}},
    {"SCRATCH_MEMORY", {"SCRATCH_MEMORY_NONE", "SCRATCH_MEMORY_ALLOC", "SCRATCH_MEMORY_FREE", "SCRATCH_MEMORY_ASYNC_RECLAIM"}},
    {"MEMORY_ALLOCATION", {"MEMORY_ALLOCATION_NONE", "MEMORY_ALLOCATION_ALLOCATE", "MEMORY_ALLOCATION_VMEM_ALLOCATE", "MEMORY_ALLOCATION_FREE", "MEMORY_ALLOCATION_VMEM_FREE"}},
    {"", {NULL}}};

// 0 for a kind that this release lacks.
static int index_of(const char *const *names, const char *name) {
  for (int i = 0; names[i]; i++)
    if (strcmp(names[i], name) == 0) return i;
  return 0;
}

static const char *const *operations_of(const char *kind) {
  size_t i = 0;
  while (i + 1 < COUNT(named) && strcmp(named[i].kind, kind)) i++;
  return named[i].operations;
}

#define NAMING(form)                                                                                                       \
  int rocprofiler_iterate_##form##_tracing_kinds(int (*visit)(u32, void *), void *data) {                                   \
    for (u32 kind = 0; form##_kinds[kind] && !visit(kind, data); kind++) {}                                                 \
    return 0;                                                                                                               \
  }                                                                                                                         \
  int rocprofiler_iterate_##form##_tracing_kind_operations(u32 kind, int (*visit)(u32, int, void *), void *data) {          \
    const char *const *names = operations_of(form##_kinds[kind]);                                                           \
    for (int i = 0; names[i] && !visit(kind, i, data); i++) {}                                                              \
    return !names[0];                                                                                                       \
  }                                                                                                                         \
  int rocprofiler_query_##form##_tracing_kind_name(u32 kind, const char **name, u64 *length) { return !(*name = form##_kinds[kind]); } \
  int rocprofiler_query_##form##_tracing_kind_operation_name(u32 kind, int operation, const char **name, u64 *length) {     \
    return !(*name = operations_of(form##_kinds[kind])[operation]);                                                         \
  }
NAMING(buffer)
NAMING(callback)

// ---- Agents ----

// Trap: an agent's own `memory` is 0, and only its banks have sizes.
static const memory_bank bank = {1, .bytes = 192ull << 30};
#define GPU(number)                                                                                                      \
  {sizeof(agent), {0x7000 + number}, 2, .simds = 1216, .waves_per_simd = 8, .lds_kb = 64, .wave_size = 64, .xccs = 8,     \
   .cus = 304, .simds_per_cu = 4, .target = 90402, .vendor = 0x1002, .device = 0x74a1, .location = 0x500 + 0x100 * number, \
   .clock = 2100, .waves_per_cu = 32, .workgroup_max = 1024, .gpu_id = 40000 + number, .grid_dims = {1, 2, 3},            \
   .bank_count = 1, .banks = &bank, .name = "gfx942", .vendor_name = "AMD", .product = "Test double", .model = "none", .node = 2 + number, .ordinal = number}
static const agent agents[] = {{sizeof(agent), {0x6000}, 1, 8, .name = "CPU"}, GPU(0), GPU(1),
  // With DOUBLE_ODD_GPUS. Traps: one whose render node cannot be opened has no name, and some chips have no counters.
  {sizeof(agent), {0x7002}, 2, .name = "", .ordinal = 2}, {sizeof(agent), {0x7003}, 2, .name = "gfx1036", .ordinal = 3}};

int rocprofiler_query_available_agents(u32 version, int (*take)(u32, const void **, size_t, void *), size_t size, void *data) {
  if (size > sizeof(agent)) return BAD_ABI; // Trap.
  return take(version, (const void *[]){agents, agents + 1, agents + 2, agents + 3, agents + 4}, getenv("DOUBLE_ODD_GPUS") ? 5 : 3, data);
}

// ---- Contexts, services and buffers ----

typedef struct { int context; size_t watermark, bytes, count; void (*take)(id, id, header **, size_t, void *, u64); header *waiting[8192]; } buffer;
typedef struct { int context; u64 operations; buffer *into; void (*callback)(callback_record, u64 *, void *); } service;
// Several contexts may each have a callback for one kind.
static service buffered[32], called[32][4];
static struct {
  int context;
  void (*choose)(counting_data, id *, u64 *, void *);
  void (*take)(counting_data, counter_record *, size_t, u64, void *);
} counting;
static _Atomic int active[64], contexts, state; // `state` is 1 while tools initialise, then 2, and 3 once finalised.
static buffer buffers[16];
static size_t buffer_count;
enum { FIRST_BUFFER = 77 };
static pthread_mutex_t buffer_lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *emitted;

int rocprofiler_create_context(id *context) { return state != 1 ? LOCKED : context->handle ? NOT_ZERO : !(context->handle = ++contexts); }
int rocprofiler_start_context(id context) { return !(active[context.handle] = 1); }
int rocprofiler_stop_context(id context) { return active[context.handle] = 0; }

int rocprofiler_create_buffer(id context, size_t size, size_t watermark, u32 policy, typeof(buffers->take) take, void *data, id *made) {
  REQUIRE(policy == 2 && size <= 1 << 20 && watermark <= size); // Traps: DISCARD is broken, and memory is 32 times the size.
  if (state != 1) return LOCKED;
  if (made->handle - FIRST_BUFFER < buffer_count) return CONFIGURED;
  REQUIRE(buffer_count < COUNT(buffers));
  buffers[buffer_count] = (buffer){context.handle, watermark, .take = take};
  return made->handle = FIRST_BUFFER + buffer_count++, 0;
}

static buffer *buffer_of(id which) { return REQUIRE(which.handle - FIRST_BUFFER < buffer_count), buffers + (which.handle - FIRST_BUFFER); }

static int add_service(service *slot, id context, const int *operations, size_t count, buffer *into, typeof(slot->callback) callback) {
  if (state != 1) return LOCKED;
  if (slot->context) return CONFIGURED;
  *slot = (service){context.handle, count ? 0 : ~0ull, into, callback};
  while (count--) slot->operations |= 1ull << operations[count];
  return 0;
}

int rocprofiler_configure_buffer_tracing_service(id context, u32 kind, const int *operations, size_t count, id into) {
  return add_service(buffered + kind, context, operations, count, buffer_of(into), NULL);
}

int rocprofiler_configure_callback_tracing_service(id context, u32 kind, const int *operations, size_t count, typeof(buffered->callback) callback, void *data) {
  service *slot = called[kind];
  while (slot->context && slot->context != context.handle) REQUIRE(++slot < called[kind] + COUNT(*called));
  return add_service(slot, context, operations, count, NULL, callback);
}

#if ONE
static struct { int context; u32 kinds; int (*ask)(u64, id, u32, int, u64, u64 *, void *); } external_ids;

int rocprofiler_configure_external_correlation_id_request_service(id context, const u32 *kinds, size_t count, typeof(external_ids.ask) ask, void *data) {
  if (state != 1) return LOCKED;
  while (count--) external_ids.kinds |= 1 << kinds[count];
  return external_ids.context = context.handle, external_ids.ask = ask, 0;
}

// `kind` is 10 for a copy and 11 for a dispatch.
static u64 external_id(u32 kind) {
  u64 value = 0;
  if (active[external_ids.context] && external_ids.kinds >> kind & 1) external_ids.ask(gettid(), (id){external_ids.context}, kind, 1, 0, &value, NULL);
  return value;
}

typedef int argument_visitor(u32, int, u32, const void *, int, const char *, const char *, const char *, int, void *);

// Trap: a string is followed whatever the depth, so this is safe only while the call lasts.
int rocprofiler_iterate_callback_tracing_kind_operation_args(callback_record record, argument_visitor *visit, int depth, void *data) {
  // Trap: the addresses are in a copy of the arguments.
  const call_data copy = *(const call_data *)record.payload, *call = &copy;
  REQUIRE(depth == 0); // Trap: at a call's entry, its pointers may lead anywhere.
  visit(record.kind, record.operation, 0, &call->name, 1, "PKc", "name", call->name, 0, data);
  char stream[32];
  snprintf(stream, sizeof stream, "%#lx", call->stream);
  const char *function = operations_of(callback_kinds[record.kind])[record.operation];
  if (strstr(function, "Launch") || strstr(function, "Memcpy")) visit(record.kind, record.operation, 1, &call->stream, 1, "P12ihipStream_t", "stream", stream, 0, data);
  return 0;
}
#else
static u64 external_id(u32 kind) { return 0; }
#endif

static int wants(const service *service, int operation) { return active[service->context] && service->operations >> operation & 1; }

static void *deliver(void *which) {
  buffer *full = which;
  return full->take((id){full->context}, (id){FIRST_BUFFER + (full - buffers)}, full->waiting, full->count, NULL, 0), NULL;
}

// Trap: nothing delivers records but a flush and the watermark.
static int flush(buffer *full) {
  pthread_mutex_lock(&buffer_lock);
  pthread_t thread;
  if (full->count) pthread_create(&thread, NULL, deliver, full), pthread_join(thread, NULL);
  while (full->count) free(memset(full->waiting[--full->count], 0xee, sizeof(header) + 56));
  full->bytes = 0;
  return pthread_mutex_unlock(&buffer_lock);
}

// Trap: an early release refuses while it is busy, which here is two times in three.
int rocprofiler_flush_buffer(id which) {
  static _Atomic int tries;
  return REQUIRE(state != 3), !ONE && ++tries % 3 ? BUSY : flush(buffer_of(which));
}

// Every record begins with its size.
static void append(buffer *into, u32 category, u32 kind, const void *record) {
  u64 size = *(const u64 *)record;
  header *copy = malloc(sizeof *copy + size + 56);
  *copy = (header){category, kind, memcpy(copy + 1, record, size)};
  pthread_mutex_lock(&buffer_lock);
  into->waiting[into->count++] = copy;
  int is_full = (into->bytes += size) >= into->watermark;
  pthread_mutex_unlock(&buffer_lock);
  if (is_full && VERSION == 600) free(into->waiting[--into->count]); // Trap: 0.6 can lose a record at a flush, and does not count it.
  if (is_full) flush(into);
}

static void put(void *record, const char *name, u64 start, u64 end) {
  api_record *common = record;
  buffer *into = buffered[common->kind].into;
  if (emitted) fprintf(emitted, "%s,%s,%lu,%lu\n", buffer_kinds[common->kind], name, start, end), fflush(emitted);
  if (into->context != buffered[common->kind].context) return; // Trap: another context's buffer gets nothing, and no error says so.
  append(into, 1, common->kind, record);
}

// ---- Counters. A pass takes two of each block ----

static const struct { const char *name, *block; int instances; double per_wave; } counters[] = {
    {"SQ_WAVES", "SQ", 4, 1}, {"SQ_INSTS", "SQ", 4, 30}, {"SQ_BUSY_CU_CYCLES", "SQ", 4, 20}, {"GRBM_COUNT", "GRBM", 1, 8},
    {"GRBM_GUI_ACTIVE", "GRBM", 1, 6}, {"FETCH_SIZE", "TCC", 1, 0.5}, {"WRITE_SIZE", "TCC", 1, 0.25}, {"TCP_TOTAL_READ", "TCP", 2, 2},
    {"SQ_WAIT_ANY", "SQ", 4, 5}, {"simd_count", "", 1, 0}};

// Trap: in later releases a counter's id holds its agent too, and that of a record which names none has agent 0's.
static id counter_id(size_t index, u64 node) { return (id){100 + index | (VERSION >= 10200 ? node + 1 << 32 : 0)}; }
static size_t counter_index(id counter) { return (uint16_t)counter.handle - 100; }

int rocprofiler_iterate_agent_supported_counters(id agent, int (*take)(id, id *, size_t, void *), void *data) {
  id all[COUNT(counters)];
  // Trap: 0.4 gives no error for a chip that has no counters.
  if (agent.handle > agents[2].id.handle) return OLDEST ? take(agent, all, 0, data) : NO_CHIP;
  for (size_t i = 0; i < COUNT(counters); i++) all[i] = counter_id(i, 1 + agent.handle - agents[1].id.handle);
  return take(agent, all, COUNT(counters), data);
}

int rocprofiler_query_counter_info(id counter, u32 version, counter_info *info) {
  size_t i = counter_index(counter);
  *info = (counter_info){counter, counters[i].name, "Described by the double", counters[i].block, "", !*counters[i].block};
  return version != 1;
}

int rocprofiler_query_record_counter_id(u64 instance, id *counter) { return *counter = counter_id((instance >> 48) - 100, 0), 0; }

#if !ONE
#define rocprofiler_create_counter_config rocprofiler_create_profile_config
#define rocprofiler_destroy_counter_config rocprofiler_destroy_profile_config
#endif
#if OLDEST
#define rocprofiler_configure_callback_dispatch_counting_service rocprofiler_configure_callback_dispatch_profile_counting_service
#endif

// A configuration is a bit for each counter. Trap: those of a live one are merged in.
int rocprofiler_create_counter_config(id agent, id *chosen, size_t count, id *config) {
  u64 bits = config->handle;
  while (count--) bits |= 1ull << counter_index(chosen[count]);
  for (size_t i = 0; i < COUNT(counters); i++) {
    int in_block = 0;
    for (size_t j = 0; j < COUNT(counters); j++) in_block += bits >> j & 1 && strcmp(counters[i].block, counters[j].block) == 0;
    if (in_block > 2) return TOO_MANY;
  }
  return (config->handle = bits) ? 0 : NO_COUNTER;
}

int rocprofiler_destroy_counter_config(id config) { return 0; }

int rocprofiler_configure_callback_dispatch_counting_service(id context, typeof(counting.choose) choose, void *a, typeof(counting.take) take, void *b) {
  return state != 1 ? LOCKED : (counting.context = context.handle, counting.choose = choose, counting.take = take, 0);
}

// ---- PC sampling, which only the first GPU has in both forms ----

#if ONE
typedef struct { u64 size; u32 method, unit; u64 min, max, flags; } sampling_configuration;
typedef struct {
  u64 chiplet : 6, wave : 7, simd : 2, pipe : 4, cu : 4, array : 1, engine : 5, workgroup : 7, vm : 6, queue : 4, microengine : 2;
} hardware_id;
typedef struct {
  u64 size; hardware_id where; u64 code_object, offset, exec_mask, time, dispatch; async_correlation correlation; dim3 workgroup; uint8_t wave;
} host_trap_sample;
typedef struct {
  u64 size; uint8_t has_memory_counters, wave, issued : 1, type : 5; hardware_id where; u64 code_object, offset, exec_mask;
  dim3 workgroup; u32 waves; u64 time, dispatch; async_correlation correlation;
  u32 reason : 4, : 1, issue_valu : 1, : 10, : 1, stall_matrix : 1, : 9, dual_issue : 1, : 4; u32 memory_counters;
} stochastic_sample;
_Static_assert(sizeof(host_trap_sample) == 88 && sizeof(stochastic_sample) == 104, "the sizes in AMD's header");
enum { STOCHASTIC = 1, HOST_TRAP = 2, CYCLES = 2, TIME = 3 };
static struct { int context; u32 method; buffer *into; } sampling[2];

int rocprofiler_query_pc_sampling_agent_configurations(id agent, int (*take)(const sampling_configuration *, size_t, void *), void *data) {
  const sampling_configuration offered[] = {{40, HOST_TRAP, TIME, 512, ~0ull}, {40, STOCHASTIC, CYCLES, 256, 1u << 31, 1}};
  // Trap: the whole feature is refused without this variable.
  return !getenv("ROCPROFILER_PC_SAMPLING_BETA_ENABLED") || take(offered, agent.handle == agents[1].id.handle ? 2 : 1, data);
}

int rocprofiler_configure_pc_sampling_service(id context, id agent, u32 method, u32 unit, u64 interval, id into, int flags) {
  REQUIRE(method == HOST_TRAP ? unit == TIME && interval >= 512 : unit == CYCLES && !(interval & interval - 1));
  REQUIRE(context.handle != counting.context); // Trap: a context cannot have both.
  if (state != 1) return LOCKED;
  return sampling[agent.handle - agents[1].id.handle] = (typeof(*sampling)){context.handle, method, buffer_of(into)}, 0;
}

// Each kernel gets two samples, at offsets that tell its grid, and an invalid one.
static void sample(const dispatch_record *of) {
  typeof(*sampling) *service = sampling + (of->info.agent.handle - agents[1].id.handle);
  if (!active[service->context]) return;
  for (u64 i = 0; i < 2; i++) {
#define SAMPLE .where = {.chiplet = 5, .cu = 9, .microengine = 2}, .code_object = 1, .offset = of->info.grid.x + 4 * i, .exec_mask = ~i, \
    .time = of->start + i, .dispatch = of->info.dispatch, .correlation = of->correlation, .workgroup = {7, 0, 0}, .wave = 3
    if (service->method == HOST_TRAP) append(service->into, 2, 2, &(host_trap_sample){88, SAMPLE});
    else append(service->into, 2, 3, &(stochastic_sample){104, SAMPLE, .issued = i, .type = 5, .waves = 12, .reason = 3, .stall_matrix = 1, .dual_issue = 1});
  }
  append(service->into, 2, 1, &(u64){8});
}
#else
static void sample(const dispatch_record *of) {}
#endif

// ---- Finding tools ----

static tool tools[4];
static int tool_count, first_process;
static configure_function forced;

static void finalize_early(client which) { REQUIRE(!"the program is still running"); }

// Trap: a forked child does this too, with its parent's records waiting.
static void finalize(void) {
  // Trap: while it counts, it waits for a thread that a forked child does not have. The alarm ends that wait.
  if (active[counting.context] && getpid() != first_process) alarm(5), pause();
  for (int i = 0; i < tool_count; i++) tools[i].finalize(tools[i].data);
  state = 3;
}

static void configure(configure_function function) {
  static configure_function seen[8];
  size_t i = 0;
  while (seen[i] && seen[i] != function) i++;
  if (!function || seen[i]) return;
  client own = {.handle = 9}, before = own;
  tool *result = (seen[i] = function)(VERSION, "double", i, &own);
  REQUIRE(own.handle == before.handle);
  if (result) tools[tool_count++] = *result;
}

void double_start(void) {
  if (state) return;
  state = 1, first_process = getpid();
  atexit(finalize);
  configure(forced);
  char *list = strdup(getenv("ROCP_TOOL_LIBRARIES") ?: ""), *last = strrchr(list, ':');
  if (last) *last = 0; // Trap: what follows the last colon is ignored.
  for (char *path; (path = strsep(&list, ":")) && *path;) {
    void *library = dlopen(path, RTLD_LAZY);
    REQUIRE(library); // Trap.
    configure(dlsym(library, "rocprofiler_configure"));
  }
  for (int i = 0; i < tool_count; i++) tools[i].initialize(finalize_early, tools[i].data);
  state = 2;
}

int rocprofiler_force_configure(configure_function function) { return state ? LOCKED : (forced = function, double_start(), 0); }

// ---- The runtimes and the GPU. Only one thread uses them ----

static u64 last_correlation, last_dispatch, traced_call, next_stream;
static struct call { const char *kind, *name; u64 id, outer, start; int is_buffered; u64 kept[COUNT(*called)]; call_data data; } calls[8], *top = calls;
static struct { dispatch_record record; const char *name; int is_traced; id config; } queued[64];
static size_t queued_count;

static u64 now(void) {
  struct timespec time;
  return clock_gettime(CLOCK_BOOTTIME, &time), time.tv_sec * 1000000000ull + time.tv_nsec;
}

static u64 cause(void) { return traced_call ?: ++last_correlation; }

// Each service has a word in `kept`, which lasts from a call's entry to its exit. Returns how many were called.
static int call_back_keeping(u64 *kept, const char *kind_name, int operation, u32 phase, u64 correlation, void *payload) {
  int kind = index_of(callback_kinds, kind_name), count = 0;
  for (service *slot = called[kind]; slot < called[kind] + COUNT(*called); slot++, kept++)
    if (wants(slot, operation))
      count++, slot->callback((callback_record){{slot->context}, gettid(), {correlation, strcmp(kind_name, "KERNEL_DISPATCH") ? 0 : external_id(11)}, kind, operation, phase, payload}, kept, NULL);
  return count;
}
#define call_back(...) call_back_keeping((u64[COUNT(*called)]){0}, __VA_ARGS__)

void double_keep_log(void) { fputs("Kind,Name,Start,End\n", emitted = fopen("emitted.csv", "w")), fflush(emitted); }

void double_enter(const char *kind, const char *name) {
  int operation = index_of(operations_of(kind), name), is_buffered = wants(buffered + index_of(buffer_kinds, kind), operation);
  *++top = (struct call){kind, name, ++last_correlation, traced_call, now(), is_buffered};
  top->data = (call_data){sizeof(call_data), strdup(name), next_stream};
  if (call_back_keeping(top->kept, kind, operation, 1, top->id, &top->data) || is_buffered) traced_call = top->id;
}

// Sets the stream argument of the calls that follow.
void double_use_stream(u64 stream) { next_stream = stream; }

// Sets what the call that is under way returns.
void double_return(int status) { top->data.status = status; }

void double_leave(void) {
  int operation = index_of(operations_of(top->kind), top->name);
  api_record record = {sizeof record, index_of(buffer_kinds, top->kind), operation, {top->id}, top->start, now(), gettid()};
  int callbacks = call_back_keeping(top->kept, top->kind, operation, 2, top->id, &top->data);
  free(memset((char *)top->data.name, 'x', strlen(top->name)));
  // The log has no times for a call that a tool timed in its callbacks.
  if (!OLDEST && callbacks && !top->is_buffered && emitted) fprintf(emitted, "%s,%s,,\n", top->kind, top->name), fflush(emitted);
  if (top->is_buffered) put(&record, top->name, record.start, record.end);
  traced_call = top--->outer;
}

// Returns the id of a range that starts.
u64 double_roctx(const char *name, const char *text, u64 range) {
  const char *kind = strstr(name, "Profiler") ? "MARKER_CONTROL_API" : strstr(name, "Name") ? "MARKER_NAME_API" : "MARKER_CORE_API";
  char *fleeting = text ? strdup(text) : NULL;
  marker_data data = {sizeof data, {.range = text ? (u64)fleeting : range}};
  call_back(kind, index_of(operations_of(kind), name), 1, ++last_correlation, &data);
  data.returned = last_correlation;
  call_back(kind, index_of(operations_of(kind), name), 2, last_correlation, &data);
  return free(fleeting), data.returned;
}

// Each GPU has its own id for the same code.
void double_register(u64 kernel, const char *name) {
  for (u64 gpu = 0; gpu < 2; gpu++) {
    char *fleeting = strdup(name);
    symbol_data data = {sizeof data, 2 * kernel + gpu, 1, fleeting, .group_size = 512, .private_size = 16, .sgprs = 32, .vgprs = 12, .agprs = 4};
    if (OLDEST && getenv("DOUBLE_NO_ACCUMULATORS")) data.agprs = -64; // Trap: 0.4 subtracts its way below zero.
    call_back("CODE_OBJECT", 2, 1, 0, &data), call_back("CODE_OBJECT", 2, 2, 0, &data);
    free(memset(fleeting, 'x', strlen(name)));
  }
}

void double_dispatch(u64 kernel, const char *name, u32 gpu, u32 threads) {
  int kind = index_of(buffer_kinds, "KERNEL_DISPATCH");
  dispatch_info info = {offsetof(dispatch_info, reserved), agents[1 + gpu].id, {1 + gpu}, 2 * kernel + gpu, ++last_dispatch, 16, 612, {256, 1, 1}, {threads, 1, 1}};
  typeof(*queued) *entry = queued + queued_count++;
  *entry = (typeof(*entry)){{sizeof entry->record, kind, 2, {cause(), external_id(11)}, gettid(), .info = info}, name, wants(buffered + kind, 2)};
  for (u32 phase = 1; phase <= 2; phase++)
    call_back("KERNEL_DISPATCH", 1, phase, entry->record.correlation.internal, &(dispatch_data){sizeof(dispatch_data), .info = info});
  if (active[counting.context]) counting.choose((counting_data){sizeof(counting_data), entry->record.correlation, .info = info}, &entry->config, &(u64){0}, NULL);
}

static void send_values(const dispatch_record *of, id config) {
  counter_record values[32];
  size_t count = 0;
  for (u64 i = 0; i < COUNT(counters); i++)
    for (int instance = 0, n = counters[i].instances; config.handle >> i & 1 && instance < n; instance++) {
      // With several instances, the first has none of it and the second a double share.
      double share = n == 1 ? 1 : instance < 2 ? 2.0 * instance / n : 1.0 / n;
      values[count++] = (counter_record){(100 + i) << 48 | instance, share * counters[i].per_wave * of->info.grid.x / 64, of->info.dispatch};
    }
  if (count) counting.take((counting_data){sizeof(counting_data), of->correlation, .info = of->info}, values, count, 0, NULL);
}

// The GPU runs what is queued. Values come now before and now after their kernel's record.
void double_run(void) {
  for (size_t i = 0; i < queued_count; i++) {
    dispatch_record *record = &queued[i].record;
    record->start = now(), usleep(20), record->end = now();
    sample(record);
    if (i % 2) send_values(record, queued[i].config);
    if (queued[i].is_traced) put(record, queued[i].name, record->start, record->end);
    if (i % 2 == 0 && queued[i].config.handle) flush(buffered[record->kind].into), send_values(record, queued[i].config);
  }
  queued_count = 0;
}

// Fills in what three kinds of record share, and buffers it if it is wanted.
#define EMIT(type, kind_name, number, ...)                                                                    \
  type record = {.size = sizeof record, .kind = index_of(buffer_kinds, kind_name), .operation = number, __VA_ARGS__}; \
  record.correlation.internal = cause(), record.thread = gettid(), record.start = now(), usleep(5), record.end = now(); \
  if (wants(buffered + record.kind, number)) put(&record, operations_of(kind_name)[number], record.start, record.end)

// Agent 0 is the CPU.
void double_copy(int from, int to, u64 bytes) {
  EMIT(copy_record, "MEMORY_COPY", 1 + 2 * !!from + !!to, .correlation.external = external_id(10), .to = agents[to].id, .from = agents[from].id, .bytes = bytes);
}

// A free has no agent and no size. Trap: a call that fails has a record too.
void double_memory(int operation, u64 address, u64 bytes) {
  EMIT(allocation_record, "MEMORY_ALLOCATION", operation, .agent = {bytes ? agents[1].id.handle : 0}, .address = address, .bytes = bytes);
}

#if VERSION >= 10200
#define SCRATCH_BYTES .bytes = 4096
#else
#define SCRATCH_BYTES
#endif
void double_scratch(int operation) { EMIT(scratch_record, "SCRATCH_MEMORY", operation, .agent = agents[1].id, .queue = {1}, .flags = 2, SCRATCH_BYTES); }
