// `workloads-hip NAME`: small programs whose right profile is known in advance.
#include <csignal>
#include <cstdlib>
#include <hip/hip_runtime.h>
#include <string>
#include <unistd.h>

// The wall clock ticks at 100 MHz.
__global__ void spin_kernel(long long milliseconds) {
#if __HIP_DEVICE_COMPILE__
  for (long long start = wall_clock64(); wall_clock64() - start < milliseconds * 100000;) {}
#endif
}

int main(int argc, char **argv) {
  std::string ending = argc > 1 ? argv[1] : "";
  // Kernels of 1, 2, ... 5 ms. The last are still running when it ends.
  for (int milliseconds = 1; milliseconds <= 5; milliseconds++) spin_kernel<<<1, 1>>>(milliseconds);
  if (ending == "exit") _exit(0);
  if (ending == "abort") std::abort();
  if (ending == "signal") std::raise(SIGTERM);
  if (ending == "hang") {
    spin_kernel<<<1, 1>>>(8000);
    return hipDeviceSynchronize();
  }
}
