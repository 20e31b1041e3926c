// `rocm-program NAME`: a program over the double of rocprofiler-sdk. It also plays rocprofiler-register.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef uint64_t u64;
static void *sdk;
static u64 ignore() { return 0; }

// Every argument is a pointer or a small number, so one type of function serves.
#define DO(name, ...) (sdk ? (u64(*)())dlsym(sdk, "double_" #name) : ignore)(__VA_ARGS__)
#define CALL(kind, name, ...) (DO(enter, kind, name), ##__VA_ARGS__, DO(leave))
#define HIP(name, ...) (DO(enter, "HIP_RUNTIME_API", name), ##__VA_ARGS__, DO(leave))
// The old ROCTx library reaches no tool, so there are markers only if the new one is preloaded.
#define ROCTX(name, text, range) (dlsym(RTLD_DEFAULT, "new_roctx") ? DO(roctx, "roctx" name, (char *)text, (u64)range) : 0)

static const char *kernels[] = {"addition_kernel", "subtract_kernel", "multiply_kernel", "divide_kernel"};

static void start(void) {
  const char *enabled = getenv("ROCPROFILER_REGISTER_ENABLED");
  if (enabled && *enabled == '0' || !getenv("ROCP_TOOL_LIBRARIES") && !dlsym(RTLD_DEFAULT, "rocprofiler_configure")) return;
  // As Python has it, out of the global scope.
  if (!(sdk = dlopen(getenv("ROCPROFILER_REGISTER_LIBRARY") ?: "librocprofiler-sdk.so", RTLD_LAZY | RTLD_LOCAL))) abort();
  DO(start), DO(keep_log), CALL("HIP_COMPILER_API", "__hipRegisterFatBinary");
  for (u64 i = 0; i < 4; i++) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "_Z%zu%sPfPKfS1_i.kd", strlen(kernels[i]), kernels[i]);
    DO(register, i, symbol);
  }
}

static void dispatch(u64 kernel, int gpu, int threads) { DO(dispatch, kernel, kernels[kernel], gpu, threads); }
static void launch(u64 kernel, int threads) { CALL("HIP_COMPILER_API", "__hipPushCallConfiguration"), HIP("hipLaunchKernel", dispatch(kernel, 0, threads)); }
static void copy(int from, int to) { HIP("hipMemcpy", DO(run), CALL("HSA_AMD_EXT_API", "hsa_amd_memory_async_copy", DO(copy, from, to, (u64)4 << 20))); }

// What kernels/hip/vector_ops.hip does.
static void vector_ops(void) {
  ROCTX("RangePushA", "vector-ops", 0);
  for (u64 i = 1; i <= 3; i++) HIP("hipMalloc", CALL("HSA_AMD_EXT_API", "hsa_amd_memory_pool_allocate", DO(memory, 1, i << 32, (u64)4 << 20)));
  copy(0, 1), copy(0, 1);
  for (int kernel = 0; kernel < 4; kernel++) {
    ROCTX("RangePushA", "launch", 0);
    for (int round = 0; round < 4; round++) launch(kernel, 1 << 20);
    ROCTX("RangePop", NULL, 0);
    copy(1, 0);
  }
  for (u64 i = 1; i <= 3; i++) HIP("hipFree", DO(memory, 3, i << 32, (u64)0));
  ROCTX("RangePop", NULL, 0);
}

static void everything(void) {
  ROCTX("NameOsThread", "main", 0), ROCTX("MarkA", "a mark", 0);
  u64 range = ROCTX("RangeStartA", "a range", 0);
  HIP("hipGetDevice", CALL("HSA_CORE_API", "hsa_agent_get_info"));
  CALL("HSA_IMAGE_EXT_API", "hsa_ext_image_create"), CALL("HSA_FINALIZE_EXT_API", "hsa_ext_program_create");
  CALL("RCCL_API", "ncclAllReduce");
  for (int operation = 1; operation <= 3; operation++) DO(scratch, operation);
  DO(memory, 2, (u64)9 << 32, (u64)4096), DO(memory, 4, (u64)9 << 32, (u64)0);
  // One call, and one correlation id, for three kernels on two GPUs.
  HIP("hipGraphLaunch", dispatch(3, 0, 256), dispatch(3, 1, 512), dispatch(3, 0, 768));
  copy(1, 2);
  ROCTX("RangeStop", NULL, range);
  vector_ops();
}

int main(int argc, char **argv) {
#define ON(name) if (strcmp(argv[1], name) == 0)
  ON("second-copy") dlopen(argv[2], RTLD_LAZY), start(), vector_ops();
  else start();
  ON("vector-ops") vector_ops();
  ON("everything") everything();
  ON("paused") for (int round = 1; round <= 5; round++) {
    launch(0, 256 * round), DO(run), CALL("RCCL_API", "ncclAllReduce");
    round % 2 ? ROCTX("ProfilerPause", NULL, 0) : ROCTX("ProfilerResume", NULL, 0);
  }
  ON("hsa-only") for (int round = 1; round <= 6; round++) {
    // A kernel that is issued just before a pause runs in it.
    dispatch(0, 0, 256 * round);
    round % 2 ? ROCTX("ProfilerResume", NULL, 0) : ROCTX("ProfilerPause", NULL, 0);
    DO(run);
  }
  ON("hsa-kernels") dispatch(0, 0, 256), dispatch(1, 0, 256), DO(run);
  ON("nested-regions") for (int round = 1; round <= 5; round++) {
    launch(0, 256 * round), DO(run);
    round <= 2 ? ROCTX("ProfilerResume", NULL, 0) : ROCTX("ProfilerPause", NULL, 0);
  }
  ON("streams") {
    // They are a stream, the default one under two names, another stream, the first again, and the thread's own.
    const u64 handles[] = {0x5000, 0, 1, 0x6000, 0x5000, 2};
    for (int i = 0; i < 6; i++) DO(use_stream, handles[i]), launch(0, 256 * (i + 1));
    DO(use_stream, (u64)0), HIP("hipLaunchKernel_spt", dispatch(0, 0, 256 * 7));
    DO(use_stream, (u64)0x6000), copy(0, 1);
    HIP("hipMalloc", DO(return, 2)), HIP("hipGetErrorString", DO(return, 0x7f001234));
  }
  ON("out-of-memory") DO(memory, 1, (u64)0, (u64)1 << 40), DO(memory, 1, (u64)1 << 32, (u64)4096);
  ON("many") for (int i = 0; i < 20000; i++) HIP("hipGetDevice");
  ON("forks") {
    launch(0, 256), DO(run);
    if (fork() == 0) exit(0);
    wait(NULL), _exit(0);
  }
  ON("child-exits") {
    int status;
    launch(0, 256), DO(run);
    if (fork() == 0) printf("the child wrote this\n"), exit(7);
    wait(&status), printf("the child ended with %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
  }
  ON("killed") launch(0, 256), DO(run), usleep(600000), raise(SIGKILL);
  ON("held-up") {
    pid_t self = getpid();
    if (fork() == 0) usleep(2500000), kill(self, SIGCONT), _exit(0);
    raise(SIGSTOP), usleep(300000);
  }
  ON("hangs") launch(0, 256), DO(run), ROCTX("RangePushA", "step", 0), launch(3, 256), launch(1, 256), raise(SIGTERM);
  ON("both") ((int (*)(void))dlsym(RTLD_DEFAULT, "InitializeInjection"))(), vector_ops();
  puts("ran to its end");
}
