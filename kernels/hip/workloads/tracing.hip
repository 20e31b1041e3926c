// Workloads with known kernels, copies, allocations and markers.
#include "workload.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

__global__ void main_kernel() {}
__global__ void thread_kernel() {}

namespace tiles {
template <typename T, int Size> __global__ void reverse_kernel(T *values) {
  __shared__ T tile[Size];
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[Size - 1 - threadIdx.x];
}
} // namespace tiles

// 4 kernels in a range on the main thread, and 5 on a second thread's own stream.
WORKLOAD(mixed) {
  float *device = device_floats(256);
  roctxRangePushA("compute");
  for (int i = 0; i < 3; i++) main_kernel<<<1024, 256>>>();
  tiles::reverse_kernel<float, 256><<<dim3(2, 3, 4), dim3(32, 2), 512>>>(device);
  roctxRangePop();
  std::thread([] {
    std::printf("second thread %d\n", gettid());
    hipStream_t stream = own_stream();
    roctxMarkA("second");
    for (int i = 0; i < 5; i++) thread_kernel<<<1, block, 0, stream>>>();
    CHECK(hipStreamSynchronize(stream));
  }).join();
  CHECK(hipDeviceSynchronize());
}

// 96 MiB on the GPU and 48 MiB pinned. 2 x 48 MiB go in, and 3 x 32 MiB come out. HIP gives such large
// copies of pinned memory to a copy engine, and not to a kernel.
WORKLOAD(memory) {
  const size_t mebibyte = 1 << 20;
  char *device, *pinned;
  CHECK(hipMalloc(&device, 96 * mebibyte));
  CHECK(hipHostMalloc(&pinned, 48 * mebibyte));
  for (int i = 0; i < 2; i++) CHECK(hipMemcpy(device + i * 48 * mebibyte, pinned, 48 * mebibyte, hipMemcpyHostToDevice));
  for (int i = 0; i < 3; i++) CHECK(hipMemcpy(pinned, device + i * 32 * mebibyte, 32 * mebibyte, hipMemcpyDeviceToHost));
  std::printf("%#018zx\n", size_t(device));
  CHECK(hipHostFree(pinned));
  CHECK(hipFree(device));
}

template <int Floats> __global__ void stack_kernel(float *values, int index) {
  volatile float stack[Floats];
  for (int i = 0; i < Floats; i++) stack[i] = i;
  values[0] = stack[index];
}

// Prints HIP's own figure for each launch: the scratch bytes of a work-item.
WORKLOAD(scratch) {
  float *device = device_floats(1);
  for (auto kernel : {stack_kernel<256>, stack_kernel<1024>, stack_kernel<2048>}) {
    hipFuncAttributes attributes;
    CHECK(hipFuncGetAttributes(&attributes, (const void *)kernel));
    kernel<<<1, block>>>(device, 3);
    CHECK(hipDeviceSynchronize());
    std::printf("%zu\n", attributes.localSizeBytes);
  }
}

// Two children that are programs of their own and launch 1 and 2 kernels. Then 3 more, and a child that
// is forked with HIP running, and must not repeat them.
WORKLOAD(children) {
  auto in_child = [](auto body) {
    if (fork() == 0) body(), _exit(1);
    int status;
    wait(&status);
    CHECK(status);
  };
  for (const char *kernels : {"1", "2"}) in_child([&] { execl("/proc/self/exe", "workloads-hip", "launches", kernels, nullptr); });
  workloads["launches"](3);
  in_child([] { _exit(0); });
}

// libroctx64 lacks these two, so they come from the library that gputrace preloads.
static void control_profiler(const char *function) {
  auto control = (int (*)(uint64_t))dlsym(RTLD_DEFAULT, function);
  CHECK(control == nullptr || control(0));
}

__global__ void slow_kernel() { spin(20); }

// Rounds of 1 to 5 blocks, of which the 2nd and 4th are profiled. Each ends with a kernel that is still
// running when profiling stops.
WORKLOAD(regions) {
  for (int round = 1; round <= 5; round++) {
    if (round % 2 == 0) control_profiler("roctxProfilerResume");
    roctxMarkA(std::to_string(round).c_str());
    main_kernel<<<round, block>>>();
    slow_kernel<<<round, block>>>();
    if (round % 2 == 0) control_profiler("roctxProfilerPause");
  }
  CHECK(hipDeviceSynchronize());
}
