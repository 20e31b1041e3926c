// The least that tracing through CUPTI can cost: a client that asks for records and throws them away.
//
// FLOOR_CUPTI names the library. FLOOR chooses the calls: `runtime`, `essential` or `all`. With
// `+callback` after it, an empty function is also called at each launch. With `idle`, CUPTI is started and traces nothing.
// With `stopped`, the essential calls have empty callbacks, and the GPU's work is traced only for a moment near the start.
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUPTI(function) ((typeof(&function))dlsym(cupti, #function))
#define MUST(call) \
  if (call) fprintf(stderr, "floor: %s failed\n", #call), abort()

static void *cupti;
static _Atomic(uint8_t *) spare;

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
  *size = 4 << 20;
  *most_records = 0;
  if (!(*buffer = __atomic_exchange_n(&spare, NULL, __ATOMIC_ACQ_REL))) *buffer = malloc(*size);
}

static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
  free(__atomic_exchange_n(&spare, buffer, __ATOMIC_ACQ_REL));
}

static void ignore(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

static int is_essential(CUpti_CallbackDomain domain, uint32_t id) {
  const char *name, *actions[] = {"Launch", "Memcpy", "Memset", "Malloc", "MemAlloc", "Free", "Synchronize", "WaitEvent"};
  if (CUPTI(cuptiGetCallbackName)(domain, id, &name)) return 0;
  for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
    if (strstr(name, actions[i])) return 1;
  return 0;
}

// Has the GPU's work traced from the 100th callback to the 200th.
static void trace_for_a_moment(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  static long callbacks;
  CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET};
  callbacks++;
  for (int i = 0; i < 3 && callbacks == 100; i++) MUST(CUPTI(cuptiActivityEnable)(kinds[i]));
  for (int i = 2; i >= 0 && callbacks == 200; i--) MUST(CUPTI(cuptiActivityDisable)(kinds[i]));
}

static void call_back_for_essential_calls(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain) {
  for (uint32_t id = 1; id < 2048; id++)
    if (is_essential(domain, id)) CUPTI(cuptiEnableCallback)(1, subscriber, domain, id);
}

int InitializeInjection(void) {
  const char *calls = getenv("FLOOR");
  int has_stopped = strcmp(calls, "stopped") == 0;
  CUpti_SubscriberHandle subscriber;
  MUST(!(cupti = dlopen(getenv("FLOOR_CUPTI"), RTLD_LAZY)));
  MUST(CUPTI(cuptiSubscribe)(&subscriber, has_stopped ? trace_for_a_moment : ignore, NULL));
  MUST(CUPTI(cuptiActivityRegisterCallbacks)(lend, take_back));
  if (strcmp(calls, "idle") == 0) return 1;
  if (has_stopped) {
    call_back_for_essential_calls(subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
    call_back_for_essential_calls(subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    return 1;
  }
  if (strstr(calls, "+callback")) {
    MUST(CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
    MUST(CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx));
  }
  for (uint32_t id = 1; strstr(calls, "essential") && id < 2048; id++) {
    if (is_essential(CUPTI_CB_DOMAIN_RUNTIME_API, id)) CUPTI(cuptiActivityEnableRuntimeApi)(id, 1);
    if (is_essential(CUPTI_CB_DOMAIN_DRIVER_API, id)) CUPTI(cuptiActivityEnableDriverApi)(id, 1);
  }
  typeof(&cuptiActivityEnable) enable = CUPTI(cuptiActivityEnable);
  MUST(enable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) || enable(CUPTI_ACTIVITY_KIND_MEMCPY) || enable(CUPTI_ACTIVITY_KIND_MEMSET));
  if (!strstr(calls, "essential")) MUST(enable(CUPTI_ACTIVITY_KIND_RUNTIME) || enable(CUPTI_ACTIVITY_KIND_MEMORY2));
  if (strstr(calls, "all") == calls) MUST(enable(CUPTI_ACTIVITY_KIND_DRIVER));
  return 1;
}
