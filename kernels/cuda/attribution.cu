// Workloads in which counters could land on the wrong kernel. Neighbouring launches differ in size,
// so a value that is off by one launch shows in the number of warps.
#include "workload.cuh"

#include <thread>
#include <vector>

__global__ void common_kernel() {}
__global__ void rare_kernel() {}
__global__ void add_one_kernel(float *value) {
  if (blockIdx.x + threadIdx.x == 0) atomicAdd(value, 1);
}
// Named as NCCL names its kernels.
__global__ void ncclDevKernel_AllReduce_Sum_f32_RING_LL() {}

// NUMBER launches, of which every hundredth is rare_kernel.
WORKLOAD(launches) {
  for (int i = 1; i <= number; i++) (i % 100 ? common_kernel : rare_kernel)<<<1 + i % 7, 32>>>();
  CHECK(cudaDeviceSynchronize());
}

// 600 launches from four threads, and a launch on each that fails.
WORKLOAD(threads) {
  std::vector<std::thread> threads;
  for (int t = 0; t < 4; t++)
    threads.emplace_back([t] {
      cudaStream_t stream = t % 2 ? new_stream() : cudaStreamPerThread;
      for (int i = 0; i < 150; i++) {
        common_kernel<<<1 + t * 150 + i, 64, 0, stream>>>();
        if (i == 70) common_kernel<<<1, 4096, 0, stream>>>();
      }
      CHECK(cudaStreamSynchronize(stream));
    });
  for (auto &thread : threads) thread.join();
}

// Launches of 1 and 2 blocks, one of 3 during a capture, twice a forked graph of 11 to 15, then 4, 5.
WORKLOAD(graph) {
  float *sum = zeroed_floats(2), result;
  cudaStream_t first = new_stream(), second = new_stream(), apart = new_stream();
  cudaEvent_t forked, joined;
  CHECK(cudaEventCreate(&forked));
  CHECK(cudaEventCreate(&joined));
  CHECK(cudaDeviceSynchronize());
  auto launch = [&](int blocks, cudaStream_t stream) { add_one_kernel<<<blocks, 32, 0, stream>>>(sum); };
  launch(1, first), launch(2, first);
  cudaGraphExec_t graph = captured(first, [&] {
    launch(11, first);
    CHECK(cudaEventRecord(forked, first));
    CHECK(cudaStreamWaitEvent(second, forked));
    launch(12, second), launch(13, second), launch(3, apart);
    CHECK(cudaMemsetAsync(sum + 1, 0, 4, first));
    launch(14, first);
    CHECK(cudaEventRecord(joined, second));
    CHECK(cudaStreamWaitEvent(first, joined));
    launch(15, first);
  });
  for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(graph, first));
  launch(4, first);
  void *arguments[] = {&sum};
  CHECK(cudaLaunchCooperativeKernel((void *)add_one_kernel, 5, 32, arguments, 0, first));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&result, sum, 4, cudaMemcpyDeviceToHost));
  CHECK(result != 15);
}

// A chain of 1 to 3 blocks, then 50 plain launches of 7, the chain again, and then it updated to 4 to 6.
WORKLOAD(regraph) {
  float *sum = zeroed_floats(1), result;
  cudaStream_t stream = new_stream();
  CHECK(cudaDeviceSynchronize());
  auto chain = [&](int first) {
    return recorded(stream, [&] {
      for (int blocks = first; blocks < first + 3; blocks++) add_one_kernel<<<blocks, 32, 0, stream>>>(sum);
    });
  };
  cudaGraphExec_t graph;
  cudaGraphExecUpdateResultInfo outcome;
  CHECK(cudaGraphInstantiate(&graph, chain(1), 0));
  CHECK(cudaGraphLaunch(graph, stream));
  for (int i = 0; i < 50; i++) common_kernel<<<7, 32, 0, stream>>>();
  CHECK(cudaGraphLaunch(graph, stream));
  CHECK(cudaGraphExecUpdate(graph, chain(4), &outcome));
  CHECK(cudaGraphLaunch(graph, stream));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&result, sum, 4, cudaMemcpyDeviceToHost));
  CHECK(result != 9);
}

// Launches of 1 to 6 blocks, with a reset after every two.
WORKLOAD(reset) {
  for (int blocks = 1; blocks <= 6; blocks++) {
    common_kernel<<<blocks, 32>>>();
    if (blocks % 2 == 0) CHECK(cudaDeviceSynchronize() || cudaDeviceReset());
  }
}

// Launches of 1 to 4 blocks, in two contexts by turns.
WORKLOAD(contexts) {
  CUcontext contexts[2];
  for (auto &context : contexts) CHECK(DRIVER(cuCtxCreate)(&context, nullptr, 0, 0));
  for (int blocks = 1; blocks <= 4; blocks++) {
    CHECK(DRIVER(cuCtxSetCurrent)(contexts[blocks % 2]));
    common_kernel<<<blocks, 32>>>();
    CHECK(cudaDeviceSynchronize());
  }
}

// Three steps. Step s launches 10s+1 blocks outside any range, 10s+2 in "forward", 10s+3 of
// rare_kernel in "forward" > "layer", and a communication kernel of 10s+4 in "backward".
WORKLOAD(steps) {
  for (int base = 10; base <= 30; base += 10) {
    common_kernel<<<base + 1, 32>>>();
    nvtxRangePushA("forward");
    common_kernel<<<base + 2, 32>>>();
    nvtxRangePushA("layer");
    rare_kernel<<<base + 3, 32>>>();
    nvtxRangePop();
    nvtxRangePop();
    nvtxRangeId_t backward = nvtxRangeStartA("backward");
    ncclDevKernel_AllReduce_Sum_f32_RING_LL<<<base + 4, 32>>>();
    nvtxRangeEnd(backward);
  }
  CHECK(cudaDeviceSynchronize());
}
