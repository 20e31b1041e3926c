// Workloads with known kernels, copies, allocations and times.
#include "workload.cuh"

#include <atomic>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

__global__ void divide_kernel(float *values, float by) { values[blockIdx.x * blockDim.x + threadIdx.x] /= by; }
__global__ void divide_kernel_v2(float *values, float by) { values[threadIdx.x] *= 1 / by; }
__global__ void node_kernel(float *values) { values[threadIdx.x] += 1; }
__global__ void thread_kernel() {}

namespace tiles {
template <typename T, int Size> __global__ void reverse(T *values) {
  __shared__ T tile[Size];
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
} // namespace tiles

// 23 kernels, 10 copies, 5 memsets and 3 allocations, on two threads and three streams.
WORKLOAD(mixed) {
  const size_t bytes = 1 << 20;
  std::vector<char> pageable(bytes);
  float *device, *pinned, *pooled;
  CHECK(cudaMalloc(&device, bytes));
  CHECK(cudaMallocHost(&pinned, 65536));
  CHECK(cudaMallocAsync(&pooled, 8192, 0));

  for (int i = 0; i < 2; i++) CHECK(cudaMemcpy(device, pageable.data(), bytes, cudaMemcpyHostToDevice));
  CHECK(cudaMemset(device, 7, 12345));
  nvtxRangePushA("compute");
  for (int i = 0; i < 3; i++) divide_kernel<<<1024, 256>>>(device, 2);
  for (int i = 0; i < 2; i++) divide_kernel_v2<<<1, 64>>>(device, 2);
  tiles::reverse<float, 200><<<dim3(2, 3, 4), dim3(32, 2), 100>>>(device);
  nvtxRangePop();
  CHECK(cudaMemcpy(pooled, device, 8192, cudaMemcpyDeviceToDevice));
  for (int i = 0; i < 3; i++) CHECK(cudaMemcpy(pinned, device, 4096, cudaMemcpyDeviceToHost));

  cudaStream_t stream = new_stream();
  cudaGraphExec_t graph = captured(stream, [&] {
    CHECK(cudaMemsetAsync(device, 0, 256, stream));
    for (int i = 0; i < 3; i++) node_kernel<<<1, 32, 0, stream>>>(device);
    CHECK(cudaMemcpyAsync(pinned, device, 128, cudaMemcpyDeviceToHost, stream));
  });
  for (int i = 0; i < 4; i++) CHECK(cudaGraphLaunch(graph, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(pinned[0] != 3);

  std::thread([] {
    std::printf("second thread %d\n", gettid());
    cudaStream_t own = new_stream();
    for (int i = 0; i < 5; i++) thread_kernel<<<1, 32, 0, own>>>();
  }).join();

  CHECK(cudaFreeAsync(pooled, 0));
  CHECK(cudaFreeHost(pinned));
  CHECK(cudaFree(device));
}

__global__ void spin_kernel(unsigned long long nanoseconds) { spin(nanoseconds); }

// Kernels of 1, 2, ... 5 ms. The last are still running when main returns.
WORKLOAD(spin) {
  for (int milliseconds = 1; milliseconds <= 5; milliseconds++) spin_kernel<<<1, 1>>>(milliseconds * 1000000ull);
}

__global__ void eager_kernel(unsigned long long nanoseconds) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  spin(nanoseconds);
}

// 12 kernels on one stream, each of which lets the next start at once. From Hopper on they overlap.
WORKLOAD(overlap) {
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t launch = {1, 32, 0, new_stream(), &early, 1};
  nvtxRangePushA("chain");
  for (int i = 0; i < 12; i++) CHECK(cudaLaunchKernelEx(&launch, eager_kernel, 200000ull + i % 3 * 50000));
  nvtxRangePop();
  CHECK(cudaDeviceSynchronize());
}

template <int Floats> __global__ void stack_kernel(float *values, int index) {
  volatile float stack[Floats];
  for (int i = 0; i < Floats; i++) stack[i] = i;
  values[0] = stack[index];
}

// Prints the driver's own figures for each launch: local bytes per thread, and free memory taken.
WORKLOAD(scratch) {
  float *device = zeroed_floats(1);
  for (auto kernel : {stack_kernel<16>, stack_kernel<1024>, stack_kernel<1024>, stack_kernel<2048>, stack_kernel<512>}) {
    cudaFuncAttributes attributes;
    size_t before, after, total;
    CHECK(cudaFuncGetAttributes(&attributes, kernel));
    CHECK(cudaMemGetInfo(&before, &total));
    kernel<<<1, 32>>>(device, 3);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemGetInfo(&after, &total));
    std::printf("%zu %zu\n", attributes.localSizeBytes, before - after);
  }
}

// A graph's node is given one kernel and then another, and neither is ever launched by itself. Prints the driver's
// figure for the local bytes per thread of each.
WORKLOAD(scratch_in_graph) {
  float *device = zeroed_floats(1);
  int index = 3;
  void *arguments[] = {&device, &index};
  auto node_of = [&](auto kernel) {
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, kernel));
    std::printf("%zu\n", attributes.localSizeBytes);
    cudaGraphNodeParams node = {cudaGraphNodeTypeKernel};
    node.kernel.func = (void *)kernel;
    node.kernel.gridDim = dim3(1);
    node.kernel.blockDim = dim3(32);
    node.kernel.kernelParams = arguments;
    return node;
  };
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  CHECK(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams first = node_of(stack_kernel<16>);
  CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &first));
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphLaunch(executable, 0));
  CHECK(cudaDeviceSynchronize());
  cudaGraphNodeParams second = node_of(stack_kernel<512>);
  CHECK(cudaGraphExecNodeSetParams(executable, node, &second));
  CHECK(cudaGraphLaunch(executable, 0));
  CHECK(cudaDeviceSynchronize());
}

// Two children, which launch 1 and 2 kernels and leave without running atexit. Then 3 more, and a
// child that is forked with CUDA already running.
WORKLOAD(children) {
  auto launch = [](int kernels) {
    for (int i = 0; i < kernels; i++) thread_kernel<<<1, 32>>>();
    CHECK(cudaDeviceSynchronize());
  };
  auto in_child = [](auto body) {
    if (fork() == 0) body();
    int status;
    wait(&status);
    CHECK(status);
  };
  for (int kernels : {1, 2}) in_child([&] { launch(kernels), _exit(0); });
  launch(3);
  in_child([] { _exit(0); });
}

// Rounds of 1 to 5 blocks, of which the 2nd and 4th are profiled. Each has a kernel, a copy, a mark and a
// graph that was built at the start, and ends with a kernel that is still running when profiling stops.
WORKLOAD(regions) {
  float *device = zeroed_floats(64);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t graph = captured(stream, [&] {
    for (int i = 0; i < 2; i++) node_kernel<<<1, 32, 0, stream>>>(device);
  });
  for (int round = 1; round <= 5; round++) {
    if (round % 2 == 0) CHECK(cudaProfilerStart());
    nvtxMarkA(std::to_string(round).c_str());
    thread_kernel<<<round, 32>>>();
    CHECK(cudaMemcpy(device, device + 32, round, cudaMemcpyDeviceToDevice));
    CHECK(cudaGraphLaunch(graph, stream));
    spin_kernel<<<round, 32, 0, stream>>>(20000000);
    if (round % 2 == 0) CHECK(cudaProfilerStop());
  }
  CHECK(cudaDeviceSynchronize());
}

// NUMBER profiled regions, beside three threads that never stop launching. A launch has 2 blocks if it is
// surely in a region, 3 if it is surely not, and otherwise 1. Prints how many had 2.
WORKLOAD(busy_regions) {
  std::atomic<int> blocks{3}, inside{0}, turns[3] = {};
  std::vector<std::thread> threads;
  for (auto &turn : turns)
    threads.emplace_back([&] {
      for (int now; (now = blocks); turn++) thread_kernel<<<now, 32>>>(), inside += now == 2;
    });
  auto change_to = [&](int now) {
    blocks = now;
    for (auto &turn : turns)
      for (int before = turn; turn < before + 2;) usleep(100);
  };
  for (int region = 0; region < number; region++) {
    change_to(3), change_to(1);
    CHECK(cudaProfilerStart());
    change_to(2), change_to(1);
    CHECK(cudaProfilerStop());
  }
  blocks = 0;
  for (auto &thread : threads) thread.join();
  CHECK(cudaDeviceSynchronize());
  printf("%d\n", inside.load());
}

// A launch every millisecond or so, for NUMBER ms. Each has one block more than the last.
WORKLOAD(ticks) {
  for (int tick = 1; tick <= number; tick++) thread_kernel<<<tick, 32>>>(), usleep(900);
  CHECK(cudaDeviceSynchronize());
}
