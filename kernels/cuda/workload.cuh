// The frame of `workloads NAME [NUMBER]`: small programs whose right profile is known in advance.
#pragma once

#include "../check.h"

#include <cuda.h>
#include <cuda_runtime.h>
#include <map>
#include <nvtx3/nvToolsExt.h>
#include <string>

std::map<std::string, void (*)(int)> &workloads();

#define WORKLOAD(name)                                              \
  static void name##_workload(int);                                 \
  static bool name##_known = (workloads()[#name] = name##_workload); \
  static void name##_workload([[maybe_unused]] int number)

// Declared here, since their header comes in a wheel of its own.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

inline void *driver_function(const char *name) {
  void *function;
  CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12080, cudaEnableDefault, nullptr));
  return function;
}

// A function of the driver, found at run time so that the program links on a machine without one.
#define DRIVER(name) ((decltype(&name))driver_function(#name))

template <typename Body> void in_range(const char *name, Body body) {
  nvtxRangePushA(name);
  body();
  nvtxRangePop();
}

inline __device__ unsigned long long gpu_time() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

inline __device__ void spin(unsigned long long nanoseconds) {
  for (unsigned long long start = gpu_time(); gpu_time() - start < nanoseconds;) {}
}

inline float *zeroed_floats(size_t count) {
  float *memory;
  CHECK(cudaMalloc(&memory, count * sizeof(float)));
  CHECK(cudaMemset(memory, 0, count * sizeof(float)));
  return memory;
}

inline int multiprocessors() {
  int count;
  CHECK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

// What `body` puts on `stream`, as a graph.
template <typename Body> cudaGraph_t recorded(cudaStream_t stream, Body body) {
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

template <typename Body> cudaGraphExec_t captured(cudaStream_t stream, Body body) {
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, recorded(stream, body), 0));
  return executable;
}
