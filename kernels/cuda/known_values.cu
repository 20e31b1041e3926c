// Kernels written to have known counter values.
#include "workload.cuh"

#include <mma.h>

// Reads every byte once. The values are zero, so nothing is written.
__global__ void read_kernel(const float4 *values, float *sink) {
  float4 value = values[blockIdx.x * size_t(blockDim.x) + threadIdx.x];
  if (value.x + value.y + value.z + value.w != 0) *sink = 1;
}

__global__ void write_kernel(float4 *values) { values[blockIdx.x * size_t(blockDim.x) + threadIdx.x] = {1, 2, 3, float(threadIdx.x)}; }

// 65,536 multiply-adds for each thread, in 8 chains, so that every scheduler issues in every cycle.
__global__ void __launch_bounds__(1024) fma_kernel(float *sink, float factor) {
  float chains[8] = {1, 2, 3, 4, 5, 6, 7, 8};
#pragma unroll 1
  for (int round = 0; round < 128; round++)
#pragma unroll
    for (int i = 0; i < 512; i++) asm volatile("fma.rn.f32 %0, %0, %1, 0f3F800000;" : "+f"(chains[i % 8]) : "f"(factor));
  for (float chain : chains)
    if (chain == -1) *sink = 1;
}

// 1,000 products of 16x16 matrices for each warp.
__global__ void tensor_kernel(const half *matrix, float *result) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> sum;
  load_matrix_sync(a, matrix, 16);
  load_matrix_sync(b, matrix, 16);
  fill_fragment(sum, 0);
  for (int i = 0; i < 1000; i++) mma_sync(sum, a, b, sum);
  store_matrix_sync(result, sum, 16, mem_row_major);
}

// Each warp stores and loads 1,000 times, with all of its lanes on one bank.
__global__ void conflict_kernel(float *sink) {
  volatile __shared__ float tile[32 * 32];
  for (int i = 0; i < 1000; i++) {
    tile[threadIdx.x * 32] = i;
    if (tile[threadIdx.x * 32] < 0) *sink = 1;
  }
}

// Streams 1 GiB in and then out, and runs one block of each other kernel on every multiprocessor.
WORKLOAD(known) {
  const size_t vectors = (size_t(1) << 30) / sizeof(float4);
  float *small = zeroed_floats(1024), *large = zeroed_floats(vectors * 4);
  read_kernel<<<vectors / 256, 256>>>((float4 *)large, small);
  write_kernel<<<vectors / 256, 256>>>((float4 *)large);
  fma_kernel<<<multiprocessors(), 1024>>>(small, 0.5f);
  tensor_kernel<<<multiprocessors(), 128>>>((half *)small, small + 512);
  conflict_kernel<<<multiprocessors(), 32>>>(small);
  CHECK(cudaDeviceSynchronize());
}
