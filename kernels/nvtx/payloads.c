// `payloads NAME [NUMBER]`: programs that use NVTX's category names, structured payloads and counters.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvToolsExtSemanticsCounters.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define STATIC_ID(number) (NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + (number))

typedef nvtxPayloadSchemaEntry_t Entry;

static nvtxEventAttributes_t event(const char *text, uint32_t category, const nvtxPayloadData_t *payload) {
  return (nvtxEventAttributes_t){
      .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, .category = category,
      .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = text,
      .payloadType = payload ? NVTX_PAYLOAD_TYPE_EXT : 0, .reserved0 = 1, .payload.ullValue = (uintptr_t)payload};
}

static void mark(nvtxDomainHandle_t domain, const char *text, uint32_t category, const nvtxPayloadData_t *payload) {
  nvtxEventAttributes_t attributes = event(text, category, payload);
  nvtxDomainMarkEx(domain, &attributes);
}

// With an `id` of 0, the field is left out of the mask and holds rubbish, as in Python's nvtx package.
static uint64_t define(nvtxDomainHandle_t domain, uint64_t id, const Entry *entries, size_t count, size_t size) {
  nvtxPayloadSchemaAttr_t attributes = {
      .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                   NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE |
                   (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
      .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries, .numEntries = count,
      .payloadStaticSize = size, .packAlign = 1, .schemaId = id ? id : STATIC_ID(99)};
  return nvtxPayloadSchemaRegister(domain, &attributes);
}

// Each domain numbers its categories by itself.
static void categories(int number) {
  nvtxDomainHandle_t library = nvtxDomainCreateA("library");
  nvtxNameCategoryA(1, "io");
  nvtxNameCategoryW(2, L"réseau");
  nvtxDomainNameCategoryA(library, 1, "=solver");
  for (uint32_t category = 1; category <= 3; category++) mark(NULL, "plain", category, NULL);
  for (uint32_t category = 1; category <= 2; category++) mark(library, "own", category, NULL);
  nvtxDomainNameCategoryW(library, 2, L"named later");
}

static void nccl_call(const char *name, uint64_t schema, const void *arguments, size_t size) {
  nvtxDomainHandle_t nccl = nvtxDomainCreateA("NCCL");
  nvtxPayloadData_t payload = {schema, size, arguments};
  nvtxEventAttributes_t attributes = event(name, 0, &payload);
  nvtxDomainRangePushEx(nccl, &attributes);
  nvtxDomainRangePop(nccl);
}

// The schemas and calls of NCCL 2.28, and a broadcast as 2.21 makes it.
static void nccl(int number) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  nvtxEventAttributes_t init = event("ncclCommInitRankConfig", 0, NULL);
  nvtxDomainRangePushEx(domain, &init);
  nvtxPayloadEnum_t operations[] = {{"Sum", 0}, {"Product", 1}, {"Max", 2}};
  nvtxPayloadEnumRegister(domain, &(nvtxPayloadEnumAttr_t){
      .fieldMask = NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                   NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID,
      .entries = operations, .numEntries = COUNT(operations), .sizeOfEnum = 4, .schemaId = STATIC_ID(20)});
  // A communicator's id is known only when the call ends.
  struct { uint64_t id; int ranks, rank; } made = {UINT64_MAX, 8, 3};
  Entry of_init[] = {{0, TYPE(UINT64), "NCCL communicator ID"}, {0, TYPE(INT), "No. of ranks", .offset = 8},
                     {0, TYPE(INT), "Rank", .offset = 12}};
  define(domain, STATIC_ID(11), of_init, COUNT(of_init), sizeof made);
  nvtxRangePopPayload(domain, &(nvtxPayloadData_t){STATIC_ID(11), sizeof made, &made}, 1);

  struct { uint64_t id; size_t bytes; int operation; } reduce = {7, 5000000000, 2};
  Entry of_reduce[] = {{0, TYPE(UINT64), "NCCL communicator ID"}, {0, TYPE(SIZE), "Message size [bytes]", .offset = 8},
                       {0, STATIC_ID(20), "Reduction operation", .offset = 16}};
  define(domain, STATIC_ID(5), of_reduce, COUNT(of_reduce), sizeof reduce);
  nccl_call("ncclAllReduce", STATIC_ID(5), &reduce, sizeof reduce);

  struct { size_t bytes; int root; } broadcast = {4096, 1};
  Entry of_broadcast[] = {{0, TYPE(SIZE), "Bytes"}, {0, TYPE(INT), "Root", .offset = 8}};
  define(domain, STATIC_ID(6), of_broadcast, COUNT(of_broadcast), 0);
  nccl_call("ncclBroadcast", STATIC_ID(6), &broadcast, sizeof broadcast);
  mark(NULL, "plain", 0, NULL);
}

// Schemas that leave their offsets and ids to the tool, on both ends of a start/end range.
static void layouts(int number) {
  struct Tile { int8_t rows; uint16_t columns; };
  struct { char name[5]; double loss; int32_t secret; struct Tile tile; float pair[2]; size_t bytes; } step = {
      "a\"b", 0.25, 9, {-3, 600}, {1.5, -2}, 64};
  Entry of_tile[] = {{0, TYPE(INT8), "rows"}, {0, TYPE(UINT16), "columns"}};
  Entry of_step[] = {{0, TYPE(CSTRING), "name", .arrayOrUnionDetail = sizeof step.name},
                     {0, TYPE(DOUBLE), "loss"},
                     {NVTX_PAYLOAD_ENTRY_FLAG_HIDE, TYPE(INT32), "secret"},
                     {0, define(NULL, 0, of_tile, COUNT(of_tile), sizeof step.tile), "tile"},
                     {NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE, TYPE(FLOAT), "pair", .arrayOrUnionDetail = 2},
                     {0, TYPE(SIZE), "Bytes"}};
  nvtxPayloadData_t first = {define(NULL, 0, of_step, COUNT(of_step), sizeof step), sizeof step, &step};
  nvtxPayloadData_t last[] = {{TYPE(INT64), 8, &(int64_t){-1}}, {TYPE(CSTRING), 4, "done"}};
  nvtxRangeEndPayload(NULL, nvtxRangeStartPayload(NULL, &first, 1), last, COUNT(last));
}

// Payloads that are less than their schemas say. They end where readable memory does.
static void misdescribed(int number) {
  size_t page = sysconf(_SC_PAGESIZE);
  char *end = (char *)mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
  mprotect(end, page, PROT_NONE);
  int32_t *last = (int32_t *)end - 1;
  *last = 5;
  Entry entries[] = {{0, TYPE(INT32), "inside"}, {0, TYPE(INT64), "beyond"}};
  uint64_t schema = define(NULL, 0, entries, COUNT(entries), 1 << 20);
  mark(NULL, "short", 0, &(nvtxPayloadData_t){schema, sizeof *last, last});
  mark(NULL, "unsized", 0, &(nvtxPayloadData_t){schema, SIZE_MAX, last});
  mark(NULL, "null", 0, &(nvtxPayloadData_t){schema, 16, NULL});
  mark(NULL, "unregistered", 0, &(nvtxPayloadData_t){STATIC_ID(1), sizeof *last, last});
  Entry other[] = {{0, TYPE(FLOAT), "other"}};
  define(NULL, STATIC_ID(2), entries, 1, 4);
  define(NULL, STATIC_ID(2), other, 1, 4);
  mark(NULL, "ambiguous", 0, &(nvtxPayloadData_t){STATIC_ID(2), sizeof *last, last});
}

static void *mark_with_own_numbers(void *count) {
  for (int i = 0; i < *(int *)count; i++) {
    mark(NULL, "numbered", i, &(nvtxPayloadData_t){TYPE(INT), sizeof i, &i});
    nvtxMarkA("bare");
  }
  return NULL;
}

// NUMBER marks on each of two threads, whose payloads repeat their categories. Then SIGKILL.
static void killed(int number) {
  pthread_t thread;
  pthread_create(&thread, NULL, mark_with_own_numbers, &number);
  mark_with_own_numbers(&number);
  pthread_join(thread, NULL);
  raise(SIGKILL);
}

static uint64_t counter(nvtxDomainHandle_t domain, const char *name, uint64_t schema, const void *semantics) {
  nvtxCounterAttr_t attributes = {sizeof attributes, schema, name, .semantics = semantics};
  return nvtxCounterRegister(domain, &attributes);
}

static void counters(int number) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("train");
  nvtxSemanticsCounter_t in_kib = {{sizeof in_kib, NVTX_SEMANTIC_ID_COUNTERS_V1, NVTX_COUNTER_SEMANTIC_VERSION},
                                   .unit = "bytes", .unitScaleNumerator = 1024, .unitScaleDenominator = 1};
  nvtxSemanticsTime_t timed = {{sizeof timed, NVTX_SEMANTIC_ID_TIME_V1, NVTX_TIME_SEMANTIC_VERSION},
                               NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED};
  uint64_t queue = counter(NULL, "queue", TYPE(INT64), NULL);
  uint64_t loss = counter(domain, "loss", TYPE(DOUBLE), &timed);
  Entry entries[] = {{0, TYPE(UINT32), "used", .semantics = &in_kib.header}, {0, TYPE(INT32), "blocks"}};
  uint64_t pool = counter(domain, "pool", define(domain, 0, entries, COUNT(entries), 8), NULL);

  int64_t times[2];
  times[0] = nvtxTimestampGet();
  nvtxCounterSampleInt64(NULL, queue, -7);
  times[1] = nvtxTimestampGet();
  nvtxCounterSample(domain, pool, (int32_t[]){2, 3}, 8);
  nvtxCounterSampleNoValue(NULL, queue, NVTX_COUNTER_SAMPLE_UNAVAILABLE);
  nvtxCounterSampleNoValue(NULL, queue, NVTX_COUNTER_SAMPLE_ZERO);
  nvtxCounterSampleFloat64(domain, loss, 0.125);
  nvtxCounterBatch_t batch = {loss, (double[]){0.5, 0.25}, 16, 0, times, sizeof times};
  nvtxCounterBatchSubmit(domain, &batch);
  if (number == 0) return;
  // A batch with no timestamps, two samples on an unnamed clock, and a counter that does not exist.
  nvtxCounterBatchSubmit(domain, &(nvtxCounterBatch_t){loss, batch.counters, 16});
  batch.counterId = queue;
  nvtxCounterBatchSubmit(NULL, &batch);
  nvtxCounterSampleInt64(NULL, 12345, 1);
}

// Each child uses one thing that only its parent defined.
static void forked(int number) {
  nvtxNameCategoryA(1, "io");
  Entry entries[] = {{0, TYPE(INT), "batch"}};
  uint64_t schema = define(NULL, 0, entries, COUNT(entries), sizeof(int));
  uint64_t queue = counter(NULL, "queue", TYPE(INT64), NULL);
  for (int child = 0; child < 3; child++) {
    if (fork() == 0) {
      if (child == 0) mark(NULL, "category", 1, NULL);
      if (child == 1) mark(NULL, "payload", 0, &(nvtxPayloadData_t){schema, sizeof(int), &(int){4}});
      if (child == 2) nvtxCounterSampleInt64(NULL, queue, 6);
      _exit(0);
    }
    wait(NULL);
  }
}

int main(int argc, char **argv) {
  struct { const char *name; void (*run)(int); } programs[] = {
      {"categories", categories}, {"nccl", nccl}, {"layouts", layouts}, {"misdescribed", misdescribed},
      {"killed", killed}, {"counters", counters}, {"forked", forked}};
  for (size_t i = 0; argc > 1 && i < COUNT(programs); i++)
    if (strcmp(argv[1], programs[i].name) == 0) return programs[i].run(argc > 2 ? atoi(argv[2]) : 0), 0;
  return 2;
}
