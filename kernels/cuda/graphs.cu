// Graphs that hold more than a chain of kernels: conditions, copies, allocations and disabled nodes.
#include "workload.cuh"

__global__ void sized_kernel() {}
__global__ void set_turns_kernel(int *turns_left, int turns) { *turns_left = turns; }

__global__ void turn_kernel(cudaGraphConditionalHandle goes_on, int *turns_left) {
  spin(200000);
  cudaGraphSetConditional(goes_on, --*turns_left > 0);
}

// A graph whose loop runs turn_kernel until `turns_left` is 0. If it `has_frame`, a kernel of 2 blocks
// comes before the loop and one of 3 after it.
static cudaGraphExec_t loop_graph(cudaStream_t stream, int *turns_left, bool has_frame) {
  cudaGraph_t graph;
  CHECK(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;

  cudaGraphNode_t before, loop_node, after;
  cudaKernelNodeParams frame = {(void *)sized_kernel, 2, 32};
  if (has_frame) CHECK(cudaGraphAddKernelNode(&before, graph, nullptr, 0, &frame));
  CHECK(cudaGraphAddNode(&loop_node, graph, &before, nullptr, has_frame, &loop));
  frame.gridDim = 3;
  if (has_frame) CHECK(cudaGraphAddKernelNode(&after, graph, &loop_node, 1, &frame));

  cudaGraph_t body = loop.conditional.phGraph_out[0];
  CHECK(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  turn_kernel<<<1, 1, 0, stream>>>(loop.conditional.handle, turns_left);
  CHECK(cudaStreamEndCapture(stream, nullptr));
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  return executable;
}

// Three launches of a loop, which turns 2, 5 and 3 times, in ranges named "2", "5" and "3". All are queued
// before the first ends, and only the second is between the profiler's start and stop. NUMBER 1 adds the frame.
WORKLOAD(conditional) {
  cudaStream_t stream = new_stream();
  int *turns_left = (int *)zeroed_floats(1);
  cudaGraphExec_t graph = loop_graph(stream, turns_left, number);
  CHECK(cudaDeviceSynchronize());
  for (int turns : {2, 5, 3}) {
    set_turns_kernel<<<1, 1, 0, stream>>>(turns_left, turns);
    if (turns == 5) CHECK(cudaProfilerStart());
    in_range(std::to_string(turns).c_str(), [&] { CHECK(cudaGraphLaunch(graph, stream)); });
    if (turns == 5) CHECK(cudaProfilerStop());
  }
  CHECK(cudaDeviceSynchronize());
}

// 8 MiB are allocated throughout. A graph that is launched twice holds 96 and 64 MiB more at once. Its memory is
// then given back, and 100 MiB are allocated. So the most in use is 168 MiB.
WORKLOAD(graph_memory) {
  const size_t mebibyte = 1 << 20;
  cudaStream_t stream = new_stream();
  void *lasting, *first, *second, *last;
  CHECK(cudaMalloc(&lasting, 8 * mebibyte));
  cudaGraphExec_t graph = captured(stream, [&] {
    CHECK(cudaMallocAsync(&first, 96 * mebibyte, stream));
    CHECK(cudaMallocAsync(&second, 64 * mebibyte, stream));
    sized_kernel<<<1, 32, 0, stream>>>();
    CHECK(cudaFreeAsync(first, stream));
    CHECK(cudaFreeAsync(second, stream));
  });
  for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(graph, stream));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaDeviceGraphMemTrim(0));
  CHECK(cudaMalloc(&last, 100 * mebibyte));
}

// A launch of 1 block. Then twice a graph with kernels of 2 to 7 blocks, between which stand the other
// kinds of node. Then a launch of 8 blocks. With NUMBER 1 the graph also calls the host.
WORKLOAD(mixed_nodes) {
  cudaStream_t stream = new_stream();
  char *device = (char *)zeroed_floats(1 << 20), *pinned;
  CHECK(cudaMallocHost(&pinned, 4096));
  cudaEvent_t event;
  CHECK(cudaEventCreate(&event));
  CHECK(cudaDeviceSynchronize());
  auto launch = [&](int blocks) { sized_kernel<<<blocks, 32, 0, stream>>>(); };
  launch(1);
  cudaGraphExec_t graph = captured(stream, [&] {
    CHECK(cudaMemsetAsync(device, 7, 1024, stream));
    launch(2);
    CHECK(cudaMemcpyAsync(device + 1024, device, 1024, cudaMemcpyDeviceToDevice, stream));
    launch(3);
    CHECK(cudaMemcpyAsync(pinned, device + 1024, 1024, cudaMemcpyDeviceToHost, stream));
    launch(4);
    CHECK(cudaMemcpyAsync(device + 2048, pinned, 1024, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemset2DAsync(device + 8192, 512, 1, 101, 8, stream));
    launch(5);
    CHECK(cudaMemcpyAsync(device + (2 << 20), device, 2 << 20, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
    launch(6);
    if (number) CHECK(cudaLaunchHostFunc(stream, [](void *) {}, nullptr));
    launch(7);
  });
  for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(graph, stream));
  launch(8);
  CHECK(cudaDeviceSynchronize());
  CHECK(pinned[1023] != 7);
}

// A chain of 1 to 3 blocks is launched whole, without its second kernel, with none of them, and whole again.
WORKLOAD(disabled_nodes) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphNode_t nodes[3];
  CHECK(cudaGraphCreate(&graph, 0));
  for (int i = 0; i < 3; i++) {
    cudaKernelNodeParams kernel = {(void *)sized_kernel, i + 1, 32};
    CHECK(cudaGraphAddKernelNode(&nodes[i], graph, i ? &nodes[i - 1] : nullptr, i ? 1 : 0, &kernel));
  }
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  for (int enabled_bits : {0b111, 0b101, 0b000, 0b111}) {
    for (int i = 0; i < 3; i++) CHECK(cudaGraphNodeSetEnabled(executable, nodes[i], enabled_bits >> i & 1));
    CHECK(cudaGraphLaunch(executable, stream));
  }
  CHECK(cudaDeviceSynchronize());
}

__global__ void replacement_kernel() {}

// A graph is launched with a kernel of 1 block, and then with another kernel, of 2 blocks, in the same node.
WORKLOAD(replaced_node) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = recorded(stream, [&] { sized_kernel<<<1, 32, 0, stream>>>(); });
  cudaGraphNode_t node;
  size_t count = 1;
  CHECK(cudaGraphGetNodes(graph, &node, &count));
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphLaunch(executable, stream));
  cudaGraphNodeParams replacement = {cudaGraphNodeTypeKernel};
  replacement.kernel.func = (void *)replacement_kernel;
  replacement.kernel.gridDim = dim3(2);
  replacement.kernel.blockDim = dim3(32);
  CHECK(cudaGraphExecNodeSetParams(executable, node, &replacement));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaDeviceSynchronize());
}

// Launches a graph that begins on the host and ends with a kernel, one that never leaves the host, and an empty one.
WORKLOAD(host_graphs) {
  cudaStream_t stream = new_stream();
  auto call_host = [&] { CHECK(cudaLaunchHostFunc(stream, [](void *) {}, nullptr)); };
  auto host_then_kernel = [&] {
    call_host();
    sized_kernel<<<1, 32, 0, stream>>>();
  };
  CHECK(cudaGraphLaunch(captured(stream, host_then_kernel), stream));
  CHECK(cudaGraphLaunch(captured(stream, call_host), stream));
  CHECK(cudaGraphLaunch(captured(stream, [] {}), stream));
  CHECK(cudaDeviceSynchronize());
}

__global__ void relay_kernel(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphFireAndForget); }

// A graph whose one kernel launches another graph, from the GPU.
WORKLOAD(device_graph) {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t inner;
  cudaGraph_t kernel = recorded(stream, [&] { sized_kernel<<<2, 32, 0, stream>>>(); });
  CHECK(cudaGraphInstantiate(&inner, kernel, cudaGraphInstantiateFlagDeviceLaunch));
  CHECK(cudaGraphUpload(inner, stream));
  CHECK(cudaGraphLaunch(captured(stream, [&] { relay_kernel<<<1, 1, 0, stream>>>(inner); }), stream));
  CHECK(cudaDeviceSynchronize());
}
