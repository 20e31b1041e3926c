// Workloads whose code or memory is managed in a way that CUPTI's records hide.
#include "workload.cuh"

#include <vector>

static cudaGraph_t with_child(cudaGraph_t child) {
  cudaGraph_t parent;
  cudaGraphNode_t node;
  CHECK(cudaGraphCreate(&parent, 0));
  CHECK(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, child));
  return parent;
}

static void launch_once(cudaGraph_t graph, cudaStream_t stream) {
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaGraphExecDestroy(executable));
}

// Loads, launches and unloads 12 modules in turn. The kernel of module N is named kernel_N, and has N blocks.
// With NUMBER 1 each is launched through a graph, and with 2 through a graph inside another.
WORKLOAD(reloads) {
  cudaStream_t stream = new_stream();
  for (int blocks = 1; blocks <= 12; blocks++) {
    std::string name = "kernel_" + std::to_string(blocks);
    std::string ptx = ".version 6.3\n.target sm_70\n.address_size 64\n.entry " + name + "() { exit; }";
    CUmodule module;
    CUfunction function;
    CHECK(DRIVER(cuModuleLoadData)(&module, ptx.c_str()));
    CHECK(DRIVER(cuModuleGetFunction)(&function, module, name.c_str()));
    auto launch = [&] { CHECK(DRIVER(cuLaunchKernel)(function, blocks, 1, 1, 32, 1, 1, 0, stream, nullptr, nullptr)); };
    if (number) launch_once(number == 2 ? with_child(recorded(stream, launch)) : recorded(stream, launch), stream);
    else launch();
    CHECK(cudaStreamSynchronize(stream));
    CHECK(DRIVER(cuModuleUnload)(module));
  }
}

// One call that makes 8 copies of 4 KiB to the GPU.
WORKLOAD(batched_copies) {
  const size_t copies = 8, bytes = 4096;
  char *device = (char *)zeroed_floats(copies * bytes), *pinned;
  CHECK(cudaMallocHost(&pinned, 4 * copies * bytes));
  std::vector<void *> destinations;
  std::vector<const void *> sources;
  for (size_t copy = 0; copy < copies; copy++) {
    destinations.push_back(device + 2 * copy * bytes);
    sources.push_back(pinned + 2 * copy * bytes);
  }
  std::vector<size_t> sizes(copies, bytes);
  cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
  size_t first_copy = 0;
  CHECK(cudaMemcpyBatchAsync(destinations.data(), sources.data(), sizes.data(), copies, &attributes, &first_copy, 1, new_stream()));
  CHECK(cudaDeviceSynchronize());
}

// Takes 1 MiB and then 40 MiB from a pool that keeps what it has, frees both and trims the pool. It prints what
// the pool holds, by the driver's own count, after each allocation and after the trim.
WORKLOAD(pool) {
  cudaStream_t stream = new_stream();
  cudaMemPool_t pool;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  unsigned long long keep_all = ~0ull;
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  auto print_size = [&] {
    unsigned long long reserved;
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
    std::printf("%llu\n", reserved);
  };
  void *small, *large;
  CHECK(cudaMallocAsync(&small, 1 << 20, stream));
  print_size();
  CHECK(cudaMallocAsync(&large, 40 << 20, stream));
  print_size();
  CHECK(cudaFreeAsync(small, stream));
  CHECK(cudaFreeAsync(large, stream));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaMemPoolTrimTo(pool, 0));
  print_size();
}
