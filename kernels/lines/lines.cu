// `lines [hang|fault]`: a program with debug information. A comment says how many kernels a line must be given.
#include "../cuda/workload.cuh"

#include <cstring>
#include <thread>
#include <unistd.h>

__global__ void plain_kernel(float *values) { values[threadIdx.x] += 1; }
static __global__ void static_kernel(float *values) { values[threadIdx.x] -= 1; }
extern "C" __global__ void unmangled_kernel(float *values) { values[threadIdx.x] /= 2; }

namespace solver {
template <typename Value, int factor> __global__ void template_kernel(Value *values) { values[threadIdx.x] *= factor; }
}

__global__ void slow_kernel(unsigned long long nanoseconds) { spin(nanoseconds); }

static inline __attribute__((always_inline)) void inlined(float *values) {
  plain_kernel<<<1, 32>>>(values); // kernels: 5
}

static void launch_graph(float *values) {
  cudaStream_t stream = new_stream();
  cudaGraphExec_t executable = captured(stream, [&] {
    plain_kernel<<<1, 32, 0, stream>>>(values); // kernels: 6
    for (int i = 0; i < 2; i++) static_kernel<<<1, 32, 0, stream>>>(values); // kernels: 12
  });
  for (int i = 0; i < 6; i++) CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
}

int main(int argc, char **argv) {
  const char *ending = argc > 1 ? argv[1] : "";
  float *values;
  CHECK(cudaMalloc(&values, 32 * sizeof(float)));
  for (int i = 0; i < 3; i++) {
    static_kernel<<<1, 32>>>(values); // kernels: 3
    unmangled_kernel<<<1, 32>>>(values); // kernels: 3
    solver::template_kernel<float, 2><<<1, 32>>>(values); // kernels: 3
    inlined(values);
  }
  inlined(values);
  // With nothing after it, the launch would be a tail call, which leaves no frame.
  std::thread([=] {
    inlined(values);
    CHECK(cudaGetLastError());
  }).join();
  launch_graph(values);

  plain_kernel<<<2, 32>>>(values); // This is the call before the gap.
  usleep(300000);
  static_kernel<<<2, 32>>>(values); // This is the call after the gap.

  if (std::strcmp(ending, "hang") == 0) slow_kernel<<<1, 1>>>(6000000000);
  if (std::strcmp(ending, "fault") == 0) plain_kernel<<<1, 32>>>(nullptr);
  CHECK(cudaDeviceSynchronize());
}
