// Kernels written to have known counter values.
#include "workload.h"

// The values are zero, so nothing is written.
__global__ void read_kernel(const float *values, float *sink) {
  if (values[blockIdx.x * size_t(blockDim.x) + threadIdx.x] != 0) *sink = 1;
}

__global__ void write_kernel(float *values) { values[blockIdx.x * size_t(blockDim.x) + threadIdx.x] = threadIdx.x; }

// 4,096 multiply-adds for each work-item. They form one chain, so that none can be packed with another.
__global__ void fma_kernel(float *sink, float factor) {
  float chain = threadIdx.x;
  for (int i = 0; i < 4096; i++) chain = __builtin_fmaf(chain, factor, 1);
  if (chain == -1) *sink = 1;
}

// Streams 1 GiB in and then out, and runs fma_kernel on 65,536 work-items.
WORKLOAD(known) {
  const size_t count = (size_t(1) << 30) / sizeof(float);
  float *sink = device_floats(1), *large = device_floats(count);
  read_kernel<<<count / 256, 256>>>(large, sink);
  write_kernel<<<count / 256, 256>>>(large);
  fma_kernel<<<256, 256>>>(sink, 0.5f);
  CHECK(hipDeviceSynchronize());
}
