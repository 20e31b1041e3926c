// The frame of `workloads-hip NAME [NUMBER]`: small programs whose right profile is known in advance.
// HIP copies and fills with kernels of its own, so each of ours has `_kernel` in its name.
#pragma once

#include "../../check.h"

#include <hip/hip_runtime.h>
#include <map>
#include <roctracer/roctx.h>
#include <string>

inline std::map<std::string, void (*)(int)> workloads;

#define WORKLOAD(name)                                             \
  static void name##_workload(int);                                \
  static bool name##_known = (workloads[#name] = name##_workload); \
  static void name##_workload([[maybe_unused]] int number)

// A whole number of waves on every chip.
constexpr int block = 64;

// The wall clock ticks at 100 MHz.
inline __device__ void spin([[maybe_unused]] long long milliseconds) {
#if __HIP_DEVICE_COMPILE__
  for (long long start = wall_clock64(); wall_clock64() - start < milliseconds * 100000;) {}
#endif
}

inline float *device_floats(size_t count) {
  float *memory;
  CHECK(hipMalloc(&memory, count * sizeof(float)));
  CHECK(hipMemset(memory, 0, count * sizeof(float)));
  CHECK(hipDeviceSynchronize());
  return memory;
}

inline hipStream_t own_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}
