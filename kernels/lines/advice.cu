// `advice NAME [cured]`: loops with one planted problem, as in kernels/python/advice.py, which says what they print.
#include "../cuda/turns.cuh"

#include <functional>
#include <vector>

__global__ void work_kernel(unsigned long long nanoseconds) { spin(nanoseconds); }
__global__ void finish_kernel(unsigned long long nanoseconds) { spin(nanoseconds); }
__global__ void increment_kernel(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

__global__ void series_kernel(float *values, int count) {
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
    float value = values[at];
    for (int term = 0; term < 1000; term++) value = value * 0.5f + 1;
    values[at] = value;
  }
}

// Arithmetic, whose speed drifts with the host's as a real program's does.
static void host_work(int rounds) {
  volatile unsigned state = 1;
  for (int round = 0; round < rounds; round++) state = state * 1664525 + 1013904223;
}

// Returns the step of the loop with that name.
static std::function<void()> make_step(const std::string &name, bool is_cured) {
  const int blocks = multiprocessors();
  const int count = 1 << 22;
  float *values = zeroed_floats(count);
  cudaStream_t stream = new_stream();
  char *pinned;
  CHECK(cudaMallocHost(&pinned, 1 << 20));
  CHECK(cudaDeviceSynchronize());

  if (name == "tiny_launches") {
    auto sweep = [=] {
      for (int i = 0; i < 500; i++) increment_kernel<<<blocks, 32, 0, stream>>>(values); // planted: tiny_launches
    };
    cudaGraphExec_t graph = is_cured ? captured(stream, sweep) : nullptr;
    return [=] {
      is_cured ? (void)cudaGraphLaunch(graph, stream) : sweep();
      finish_kernel<<<blocks, 256, 0, stream>>>(100000);
    };
  }
  if (name == "small_copies") {
    const size_t piece = is_cured ? 1 << 19 : 1 << 10;
    return [=] {
      for (size_t at = 0; at < 1 << 19; at += piece)
        CHECK(cudaMemcpyAsync((char *)values + at, pinned + at, piece, cudaMemcpyHostToDevice, stream)); // planted: small_copies
      work_kernel<<<blocks, 256, 0, stream>>>(500000);
    };
  }
  if (name == "allocation") {
    return [=] {
      void *scratch = values;
      if (!is_cured) CHECK(cudaMalloc(&scratch, 256 << 20)); // planted: allocation
      work_kernel<<<blocks, 256, 0, stream>>>(500000);
      if (!is_cured) CHECK(cudaFree(scratch));
    };
  }
  if (name == "small_grid") {
    return [=] {
      series_kernel<<<is_cured ? count / 256 : 8, 256, 0, stream>>>(values, count); // planted: small_grid
      finish_kernel<<<blocks, 256, 0, stream>>>(1000000);
    };
  }
  // A solver that checks its residual after every ten sweeps. The host makes each step of `slower_solver` a fifth longer.
  const int rounds = name == "slower_solver" ? 1260000 : 1000000;
  return [=] {
    host_work(rounds);
    for (int sweep = 0; sweep < 10; sweep++) work_kernel<<<blocks, 256, 0, stream>>>(50000);
    CHECK(cudaMemcpyAsync(pinned, values, sizeof(float), cudaMemcpyDeviceToHost, stream));
    CHECK(cudaStreamSynchronize(stream));
  };
}

int main(int argc, char **argv) {
  auto step = make_step(argv[1], argc > 2);
  auto take_steps = [&](int count) {
    auto steps = [&] {
      for (int i = 0; i < count; i++) step();
      CHECK(cudaDeviceSynchronize());
    };
    return nanoseconds_for(steps) / count;
  };
  take_steps(5);
  if (std::getenv("BENCH_TURNS")) serve_turns([&] { return take_steps(30); });
  else std::printf("%f\n", take_steps(100));
}
