// Workloads with known ranges, occupancies and regressions.
#include "workload.cuh"

__global__ void ranged_kernel() {}

// A graph of 3 kernels captured in "a" and 7 in "b", launched 50 times. Then 2 launches in "replay", and
// one in "updated" after it has been updated from 4 changed kernels captured in "c" and 6 unchanged in "d".
WORKLOAD(graph_ranges) {
  cudaStream_t stream = new_stream();
  auto record = [&](const char *first, int kernels, int blocks, const char *second) {
    auto launch = [&](int count, int grid) {
      for (int i = 0; i < count; i++) ranged_kernel<<<grid, 32, 0, stream>>>();
    };
    return recorded(stream, [&] {
      in_range(first, [&] { launch(kernels, blocks); });
      in_range(second, [&] { launch(10 - kernels, 1); });
    });
  };
  cudaGraph_t original = record("a", 3, 1, "b");
  cudaGraphExec_t graph;
  in_range("instantiate", [&] { CHECK(cudaGraphInstantiate(&graph, original, 0)); });
  CHECK(cudaGraphDestroy(original));
  for (int i = 0; i < 50; i++) CHECK(cudaGraphLaunch(graph, stream));
  for (int i = 0; i < 2; i++) in_range("replay", [&] { CHECK(cudaGraphLaunch(graph, stream)); });
  cudaGraphExecUpdateResultInfo outcome;
  CHECK(cudaGraphExecUpdate(graph, record("c", 4, 2, "d"), &outcome));
  in_range("updated", [&] { CHECK(cudaGraphLaunch(graph, stream)); });
  CHECK(cudaDeviceSynchronize());
}

template <int Live> __global__ void holding_kernel(float *values, int rounds) {
  float live[Live];
#pragma unroll
  for (int i = 0; i < Live; i++) live[i] = values[i];
  for (int round = 0; round < rounds; round++)
#pragma unroll
    for (int i = 0; i < Live; i++) live[i] = live[i] * 0.5f + live[(i + 1) % Live];
#pragma unroll
  for (int i = 0; i < Live; i++) values[i] = live[i];
}

// Launch N has N blocks. For each it prints N, and the runtime's own figure for its occupancy in percent.
WORKLOAD(occupancy) {
  float *values = zeroed_floats(256);
  int launch = 0, most_threads, blocks;
  CHECK(cudaDeviceGetAttribute(&most_threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
  for (auto kernel : {holding_kernel<1>, holding_kernel<30>, holding_kernel<70>, holding_kernel<150>})
    for (int threads : {32, 100, 256, 352})
      for (int shared : {0, 7000, 20000, 45670}) {
        CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared));
        kernel<<<++launch, threads, shared>>>(values, 1);
        std::printf("%d %f\n", launch, 100.0 * blocks * ((threads + 31) / 32 * 32) / most_threads);
      }
  CHECK(cudaDeviceSynchronize());
}

// As `occupancy`, for a kernel that asks for only a part of the multiprocessor's shared memory.
WORKLOAD(carve_out) {
  float *values = zeroed_floats(256);
  int launch = 0, most_threads, blocks;
  CHECK(cudaDeviceGetAttribute(&most_threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
  for (int percent : {0, 25, 50, 100})
    for (int shared : {0, 7000, 20000, 45670}) {
      CHECK(cudaFuncSetAttribute(holding_kernel<1>, cudaFuncAttributePreferredSharedMemoryCarveout, percent));
      CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, holding_kernel<1>, 128, shared));
      holding_kernel<1><<<++launch, 128, shared>>>(values, 1);
      std::printf("%d %f\n", launch, 100.0 * blocks * 128 / most_threads);
    }
  CHECK(cudaDeviceSynchronize());
}

template <bool Long> __global__ void chain_kernel(float *sink, int rounds) {
  float value = *sink;
#pragma unroll 1
  for (int round = 0; round < rounds; round++)
#pragma unroll
    for (int i = 0; i < 20; i++) value = value * 0.5f + 1;
  if (value == -1) *sink = 1;
}

// Fifty steps of five kernels of about 10 µs and one of about 1 ms. With NUMBER 1 the short kernel is 10%
// slower, with 2 the long one is, and with 3 the short one executes 1% more instructions.
WORKLOAD(gated) {
  float *sink = zeroed_floats(1);
  int brief = 190 + (number == 1 ? 22 : number == 3 ? 2 : 0), lengthy = number == 2 ? 24200 : 22000;
  for (int step = 0; step < 50; step++)
    in_range("step", [&] {
      for (int i = 0; i < 5; i++) chain_kernel<false><<<multiprocessors(), 128>>>(sink, brief);
      chain_kernel<true><<<multiprocessors(), 128>>>(sink, lengthy);
    });
  CHECK(cudaDeviceSynchronize());
}
