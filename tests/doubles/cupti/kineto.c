// A profiler that makes the calls of Kineto in PyTorch 2.15, which takes CUPTI's buffers without subscribing.
//
// It is linked against CUPTI. With -DLOOK_UP it finds the functions with dlsym, as Proton and JAX do, in the
// library that RIVAL_CUPTI names.
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LOOK_UP
#define CUPTI(name) ((__typeof__(&name))dlsym(dlopen(getenv("RIVAL_CUPTI"), RTLD_LAZY), #name))
#else
#define CUPTI(name) name
#endif

static const CUpti_ActivityKind KINDS[] = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_RUNTIME};
static int buffers_taken, refusals;

// Kineto's clock counts cycles, and not nanoseconds.
static uint64_t cycles(void) { return 1; }

static void lend(uint8_t **buffer, size_t *size, size_t *most_records) {
  *size = 1 << 20;
  *buffer = calloc(1, *size);
  *most_records = 0;
}

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) { buffers_taken++; }

void start_profile(void) {
  uint8_t per_thread = 1;
  size_t size = sizeof per_thread;
  CUPTI(cuptiActivitySetAttribute)(CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &size, &per_thread);
  CUPTI(cuptiActivityRegisterTimestampCallback)(cycles);
  refusals += CUPTI(cuptiActivityRegisterCallbacks)(lend, take) != CUPTI_SUCCESS;
  for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) CUPTI(cuptiActivityEnable)(KINDS[i]);
}

void stop_profile(void) {
  for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) CUPTI(cuptiActivityDisable)(KINDS[i]);
  CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  CUPTI(cuptiFinalize)();
  printf("the rival took %d buffers, after %d refusals\n", buffers_taken, refusals);
}
