// A few functions with HIP's names, over the double of rocprofiler-sdk. Any thread or language can call them.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

static void *sdk;
// The double serves one thread at a time.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

// Every argument is a pointer or a small number, so one type of function serves.
#define DO(name, ...) ((uint64_t (*)())dlsym(sdk, "double_" #name))(__VA_ARGS__)

static void enter(const char *name) {
  pthread_mutex_lock(&turn);
  if (!sdk) {
    sdk = dlopen(getenv("ROCPROFILER_REGISTER_LIBRARY"), RTLD_LAZY);
    DO(start);
    DO(register, (uint64_t)0, "kernel.kd");
  }
  DO(enter, "HIP_RUNTIME_API", name);
}

static void leave(void) {
  DO(leave);
  DO(run);
  pthread_mutex_unlock(&turn);
}

// The kernel's grid has `blocks` times 256 threads, by which a test can tell its launches apart.
void hipLaunchKernel(int blocks) {
  enter("hipLaunchKernel");
  DO(dispatch, (uint64_t)0, "kernel", 0, 256 * blocks);
  leave();
}

void hipMemcpy(void) {
  enter("hipMemcpy");
  DO(copy, 0, 1, (uint64_t)4096);
  leave();
}

void hipMalloc(void) {
  enter("hipMalloc");
  DO(memory, 1, (uint64_t)1 << 32, (uint64_t)4096);
  leave();
}

void hipDeviceSynchronize(void) {
  enter("hipDeviceSynchronize");
  leave();
}
