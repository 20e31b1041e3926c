// A workload for each finding. With NUMBER 1 it is cured, and does the same work.
#include "workload.cuh"

#include <chrono>
#include <vector>

__global__ void increment_kernel(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
__global__ void step_kernel(unsigned long long nanoseconds) { spin(nanoseconds); }

static void step(int microseconds) { step_kernel<<<multiprocessors(), 256>>>(1000ull * microseconds); }

static char *pinned_bytes(size_t count) {
  char *memory;
  CHECK(cudaMallocHost(&memory, count));
  return memory;
}

WORKLOAD(tiny_launches) {
  float *values = zeroed_floats(1 << 20);
  cudaStream_t stream = new_stream();
  CHECK(cudaDeviceSynchronize());
  auto hundred = [&] {
    for (int i = 0; i < 100; i++) increment_kernel<<<128, 32, 0, stream>>>(values);
  };
  cudaGraphExec_t graph = number ? captured(stream, hundred) : nullptr;
  for (int round = 0; round < 20; round++) number ? (void)cudaGraphLaunch(graph, stream) : hundred();
  CHECK(cudaDeviceSynchronize());
}

// The host works for 100 µs at each step, which can overlap the GPU's 150.
WORKLOAD(sync_loop) {
  for (int i = 0; i < 100; i++) {
    step(150);
    if (!number) CHECK(cudaDeviceSynchronize());
    for (auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(100); std::chrono::steady_clock::now() < end;) {}
  }
  CHECK(cudaDeviceSynchronize());
}

WORKLOAD(pageable_copies) {
  const size_t bytes = 64 << 20;
  std::vector<char> pageable(bytes);
  char *host = number ? pinned_bytes(bytes) : pageable.data();
  float *device = zeroed_floats(bytes / 4);
  for (int i = 0; i < 4; i++) {
    CHECK(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
    step(1000);
  }
  CHECK(cudaDeviceSynchronize());
}

WORKLOAD(small_copies) {
  const size_t bytes = 1 << 20, piece = number ? bytes : 1024;
  char *host = pinned_bytes(bytes), *device = (char *)zeroed_floats(bytes / 4);
  for (size_t at = 0; at < bytes; at += piece) CHECK(cudaMemcpyAsync(device + at, host + at, piece, cudaMemcpyHostToDevice));
  step(2000);
  CHECK(cudaDeviceSynchronize());
}

WORKLOAD(allocation_loop) {
  void *buffer = nullptr;
  for (int i = 0; i < 100; i++) {
    if (!number || i == 0) CHECK(cudaMalloc(&buffer, 16 << 20));
    step(150);
    if (!number || i == 99) CHECK(cudaFree(buffer));
  }
}

__global__ void series_kernel(float *values, int count) {
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
    float value = values[at];
    for (int term = 0; term < 1000; term++) value = value * 0.5f + 1;
    values[at] = value;
  }
}

WORKLOAD(small_grid) {
  const int count = 1 << 22;
  float *values = zeroed_floats(count);
  for (int i = 0; i < 10; i++) series_kernel<<<number ? count / 256 : 4, 256>>>(values, count);
  CHECK(cudaDeviceSynchronize());
}

// It keeps 64 values live, which do not fit 32 registers.
template <int Registers> __global__ void __maxnreg__(Registers) mixing_kernel(float *values, int rounds) {
  float live[64], sum = 0;
#pragma unroll
  for (int i = 0; i < 64; i++) live[i] = values[i] + threadIdx.x;
  for (int round = 0; round < rounds; round++)
#pragma unroll
    for (int i = 0; i < 64; i++) live[i] = live[i] * 0.5f + live[(i + 7) % 64];
#pragma unroll
  for (int i = 0; i < 64; i++) sum += live[i];
  if (sum == -1) values[64] = sum;
}

WORKLOAD(spills) {
  float *values = zeroed_floats(65);
  for (int i = 0; i < 10; i++) (number ? mixing_kernel<128> : mixing_kernel<32>)<<<4 * multiprocessors(), 256>>>(values, 1000);
  CHECK(cudaDeviceSynchronize());
}

__global__ void halve_kernel(float4 *values) {
  float4 &value = values[blockIdx.x * blockDim.x + threadIdx.x];
  value = {value.x / 2, value.y / 2, value.z / 2, value.w / 2};
}

// 16 sweeps over 256 MiB, or over one piece after another that stays in the cache.
WORKLOAD(memory_bound) {
  const int vectors = 16 << 20, piece = number ? vectors / 32 : vectors;
  float4 *values = (float4 *)zeroed_floats(4 * size_t(vectors));
  for (int at = 0; at < vectors; at += piece)
    for (int sweep = 0; sweep < 16; sweep++) halve_kernel<<<piece / 256, 256>>>(values + at);
  CHECK(cudaDeviceSynchronize());
}

// Takes eight values through 8,192 steps of x = a x + 1, one by one or by squaring the step.
template <bool Squares> __global__ void recurrence_kernel(float *values, float a) {
  float *own = values + blockIdx.x * blockDim.x + threadIdx.x, b = 1, x[8], sum = 0;
#pragma unroll
  for (int i = 0; i < 8; i++) x[i] = *own + i;
  for (int doubling = 0; Squares && doubling < 13; doubling++) b += a * b, a *= a;
#pragma unroll 32
  for (int step = 0; step < (Squares ? 1 : 8192); step++)
#pragma unroll
    for (int i = 0; i < 8; i++) x[i] = a * x[i] + b;
#pragma unroll
  for (int i = 0; i < 8; i++) sum += x[i];
  *own = sum;
}

WORKLOAD(compute_bound) {
  float *values = zeroed_floats(1 << 20);
  for (int i = 0; i < 2; i++) (number ? recurrence_kernel<true> : recurrence_kernel<false>)<<<4096, 256>>>(values, 0.5f);
  CHECK(cudaDeviceSynchronize());
}
