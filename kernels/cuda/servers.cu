// Workloads that run until their standard input ends, as servers do. Each prints `ready`, and at its end checks its results.
#include "turns.cuh"

#include <atomic>
#include <thread>
#include <vector>

// Each block spins for 10 µs times the grid's height, and counts itself.
__global__ void counting_kernel(unsigned long long *count) {
  if (threadIdx.x != 0) return;
  spin(10000 * gridDim.y);
  atomicAdd(count, 1);
}

static std::atomic<bool> is_ending;

// Calls `round` on a stream of its own until the input ends. It returns how many blocks it has launched.
template <typename Round> static std::thread keep_launching(std::atomic<int> &warm_threads, Round round) {
  return std::thread([&warm_threads, round]() mutable {
    cudaStream_t stream = new_stream();
    unsigned long long *count, counted, launched = 0;
    CHECK(cudaMalloc(&count, sizeof *count));
    CHECK(cudaMemsetAsync(count, 0, sizeof *count, stream));
    for (bool is_first = true; is_first || !is_ending; is_first = false) {
      launched += round(stream, count);
      CHECK(cudaGetLastError());
      CHECK(cudaStreamSynchronize(stream));
      warm_threads += is_first;
    }
    CHECK(cudaMemcpy(&counted, count, sizeof counted, cudaMemcpyDeviceToHost));
    CHECK(counted != launched);
  });
}

static void serve(std::atomic<int> &warm_threads, std::vector<std::thread> &threads) {
  while (warm_threads < (int)threads.size()) usleep(1000);
  std::puts("ready");
  std::fflush(stdout);
  while (std::getchar() != EOF) {}
  is_ending = true;
  for (auto &thread : threads) thread.join();
  std::puts("right");
}

// Three threads launch grids whose widths go round from 1 to 31, so that a missing launch shows. A fourth replays a
// graph whose 20 nodes are 1 to 20 blocks wide. Every grid's height is 1, 2 or 3, by its width.
WORKLOAD(busy_server) {
  auto launch = [](int width, cudaStream_t stream, unsigned long long *count) {
    int height = 1 + width % 3;
    counting_kernel<<<dim3(width, height), 32, 0, stream>>>(count);
    return width * height;
  };
  auto launch_many = [launch](int kernels, cudaStream_t stream, unsigned long long *count) {
    int blocks = 0;
    for (int width = 1; width <= kernels; width++) blocks += launch(width, stream, count);
    return blocks;
  };
  std::atomic<int> warm_threads = 0;
  std::vector<std::thread> threads;
  // Capturing forbids other threads to wait for the GPU, so the graph is built first.
  auto replay = [launch_many, graph = cudaGraphExec_t(), blocks = 0](cudaStream_t stream, unsigned long long *count) mutable {
    if (!graph) graph = captured(stream, [&] { blocks = launch_many(20, stream, count); });
    for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(graph, stream));
    return 2 * blocks;
  };
  threads.push_back(keep_launching(warm_threads, replay));
  while (warm_threads == 0) usleep(1000);
  auto launch_round = [launch_many](cudaStream_t stream, unsigned long long *count) { return launch_many(31, stream, count); };
  for (int i = 0; i < 3; i++) threads.push_back(keep_launching(warm_threads, launch_round));
  serve(warm_threads, threads);
}

// It spends nearly all its time capturing a graph, which most calls from other threads would break.
WORKLOAD(capturing_server) {
  auto capture_and_run = [](cudaStream_t stream, unsigned long long *count) {
    cudaGraph_t original = recorded(stream, [&] {
      for (int i = 0; i < 20; i++) counting_kernel<<<1, 32, 0, stream>>>(count), usleep(2000);
    });
    cudaGraphExec_t graph;
    CHECK(cudaGraphInstantiate(&graph, original, 0));
    CHECK(cudaGraphLaunch(graph, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGraphExecDestroy(graph));
    CHECK(cudaGraphDestroy(original));
    return 20;
  };
  std::atomic<int> warm_threads = 0;
  std::vector<std::thread> threads;
  threads.push_back(keep_launching(warm_threads, capture_and_run));
  serve(warm_threads, threads);
}
