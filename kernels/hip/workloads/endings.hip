// Workloads that end while kernels of 1, 2, ... 5 ms are still running.
#include "workload.h"

#include <csignal>
#include <unistd.h>

__global__ void spin_kernel(long long milliseconds) { spin(milliseconds); }

static void queue_five() {
  for (int milliseconds = 1; milliseconds <= 5; milliseconds++) spin_kernel<<<1, 1>>>(milliseconds);
}

WORKLOAD(returns) { queue_five(); }
WORKLOAD(exits) { queue_five(), _exit(0); }
WORKLOAD(aborts) { queue_five(), std::abort(); }
WORKLOAD(terminates) { queue_five(), std::raise(SIGTERM); }

WORKLOAD(hangs) {
  queue_five();
  spin_kernel<<<1, 1>>>(8000);
  CHECK(hipDeviceSynchronize());
}
