// Workloads in which counters could land on the wrong kernel. Neighbouring launches differ in size.
#include "workload.h"

#include <thread>

__global__ void common_kernel() {}
__global__ void rare_kernel() {}
// Named as RCCL names its kernels.
__global__ void ncclDevKernel_Generic() {}

// NUMBER launches of 1 to 7 blocks, of which every hundredth is rare_kernel.
WORKLOAD(launches) {
  for (int i = 1; i <= number; i++) {
    auto kernel = i % 100 ? common_kernel : rare_kernel;
    kernel<<<1 + i % 7, block>>>();
  }
  CHECK(hipDeviceSynchronize());
}

// Launches of 1 to 600 blocks, from four threads with a stream each.
WORKLOAD(threads) {
  auto launch_from = [](int first) {
    hipStream_t stream = own_stream();
    for (int blocks = first; blocks <= 600; blocks += 4) common_kernel<<<blocks, block, 0, stream>>>();
    CHECK(hipStreamSynchronize(stream));
  };
  std::thread threads[] = {std::thread(launch_from, 1), std::thread(launch_from, 2), std::thread(launch_from, 3), std::thread(launch_from, 4)};
  for (auto &thread : threads) thread.join();
}

// A launch of 1 block, twice a graph of 11 to 13, and a launch of 2.
WORKLOAD(graph) {
  hipStream_t stream = own_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  common_kernel<<<1, block, 0, stream>>>();
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int blocks = 11; blocks <= 13; blocks++) rare_kernel<<<blocks, block, 0, stream>>>();
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 2; i++) CHECK(hipGraphLaunch(executable, stream));
  common_kernel<<<2, block, 0, stream>>>();
  CHECK(hipStreamSynchronize(stream));
}

// Three steps. Step s launches 10s+1 blocks outside any range, 10s+2 in "forward", 10s+3 of
// rare_kernel in "forward" > "layer", and a communication kernel of 10s+4 in "backward".
WORKLOAD(steps) {
  for (int base : {10, 20, 30}) {
    common_kernel<<<base + 1, block>>>();
    roctxRangePushA("forward");
    common_kernel<<<base + 2, block>>>();
    roctxRangePushA("layer");
    rare_kernel<<<base + 3, block>>>();
    roctxRangePop(), roctxRangePop();
    auto backward = roctxRangeStartA("backward");
    ncclDevKernel_Generic<<<base + 4, block>>>();
    roctxRangeStop(backward);
  }
  CHECK(hipDeviceSynchronize());
}
