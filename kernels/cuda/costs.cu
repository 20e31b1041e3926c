// Workloads that show what tracing costs.
#include "turns.cuh"

#include <thread>
#include <vector>

__global__ void empty_kernel() {}

// Calls `body` from `depth` frames further down the stack. Each frame is a function of its own, as in a real program.
template <int depth, typename Body> __attribute__((noinline)) void deep_down(const Body &body) {
  if constexpr (depth == 0) body();
  else deep_down<depth - 1>(body);
  // Without something after it, the call would become a jump and leave no frame.
  asm volatile("");
}

// In each turn, makes 30,000 launches on `number` threads together, and answers with the nanoseconds that each took.
static void take_turns(int number) {
  const int launches = 30000;
  std::vector<cudaStream_t> streams;
  for (int i = 0; i < number; i++) streams.push_back(new_stream());
  auto launch = [&](cudaStream_t stream) {
    for (int i = 0; i < launches / number; i++) empty_kernel<<<1, 32, 0, stream>>>();
    CHECK(cudaStreamSynchronize(stream));
  };
  auto launch_on_all = [&] {
    std::vector<std::thread> others;
    for (int i = 1; i < number; i++) others.emplace_back(launch, streams[i]);
    launch(streams[0]);
    for (auto &thread : others) thread.join();
  };
  serve_turns([&] { return nanoseconds_for(launch_on_all) / launches; });
}

WORKLOAD(turns) { take_turns(number); }

// The same on one thread, whose stack is at least 30 frames deep at each launch.
WORKLOAD(deep_turns) {
  deep_down<22>([] { take_turns(1); });
}

// In each turn, launches a graph of 1,000 kernels 40 times, and answers with the nanoseconds that each node took.
WORKLOAD(graph_turns) {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t graph = captured(stream, [&] {
    for (int i = 0; i < 1000; i++) empty_kernel<<<1, 32, 0, stream>>>();
  });
  auto replay = [&] {
    for (int i = 0; i < 40; i++) CHECK(cudaGraphLaunch(graph, stream));
    CHECK(cudaStreamSynchronize(stream));
  };
  serve_turns([&] { return nanoseconds_for(replay) / 40000; });
}

// NUMBER launches of a graph of a memset, 1,000 kernels and a copy. After a tenth and after all of them,
// it prints the bytes that it has resident and the bytes in use on the GPU. Then the nanoseconds a node.
WORKLOAD(soak) {
  float *device = zeroed_floats(64);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t graph = captured(stream, [&] {
    CHECK(cudaMemsetAsync(device, 0, 128, stream));
    for (int i = 0; i < 1000; i++) empty_kernel<<<1, 32, 0, stream>>>();
    CHECK(cudaMemcpyAsync(device + 32, device, 128, cudaMemcpyDeviceToDevice, stream));
  });
  auto start = std::chrono::steady_clock::now();
  for (int launch = 1; launch <= number; launch++) {
    CHECK(cudaGraphLaunch(graph, stream));
    if (launch % 10 == 0) CHECK(cudaStreamSynchronize(stream));
    if (launch != number / 10 && launch != number) continue;
    size_t free, total;
    CHECK(cudaMemGetInfo(&free, &total));
    std::printf("%zu %zu ", resident_bytes(), total - free);
  }
  std::printf("%f\n", std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / number / 1002);
}
