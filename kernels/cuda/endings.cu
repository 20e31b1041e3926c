// Workloads that end badly.
#include "workload.cuh"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

__global__ void early_kernel() {}
__global__ void later_kernel() {}
__global__ void slow_kernel(unsigned long long milliseconds) { spin(milliseconds * 1000000); }
__global__ void faulty_kernel(int *nowhere) { *nowhere = 1; }

// Ten kernels, and one of 30 ms that is still running when this returns.
static void launch_eleven() {
  for (int i = 0; i < 10; i++) early_kernel<<<1, 32>>>();
  slow_kernel<<<1, 1>>>(30);
}

static void crash() {
  static int *volatile nowhere;
  *nowhere = 0;
}

static void once(int number) { raise(number); }

#define ENDING(name, ...) \
  WORKLOAD(name) {        \
    launch_eleven();      \
    __VA_ARGS__;          \
  }

ENDING(by_return)
ENDING(by_exit_call, _exit(3))
ENDING(by_quick_exit, quick_exit(4))
ENDING(by_exec, execlp("sh", "sh", "-c", "exit 5", nullptr))
ENDING(by_reset, CHECK(cudaDeviceReset()); _exit(0))
ENDING(by_abort, abort())
ENDING(by_crash, crash())
ENDING(by_crash_beside_exit, std::thread(crash).detach(), usleep(10000))
ENDING(by_signal, kill(getpid(), number), std::puts("survived"), std::fflush(stdout))
ENDING(by_restored_default, signal(SIGTERM, once), signal(SIGTERM, SIG_DFL), std::puts("ready"), std::fflush(stdout), sleep(10))
ENDING(by_kill_when_idle, CHECK(cudaDeviceSynchronize()); usleep(250000), raise(SIGKILL))

WORKLOAD(by_one_shot_handler) {
  launch_eleven();
  struct sigaction action = {};
  action.sa_handler = once;
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGTERM, &action, nullptr);
  raise(SIGTERM);
}

// Two execs that fail, of which only the second could have been thought to work. Then one more kernel.
WORKLOAD(failed_exec) {
  launch_eleven();
  execlp("no such program", "", nullptr);
  CHECK(errno != ENOENT);
  execl("/", "", nullptr);
  CHECK(errno != EACCES);
  later_kernel<<<1, 32>>>();
  CHECK(cudaDeviceSynchronize());
  if (number) raise(number);
}

// It finds the default action, and its own handler runs and lets it go on.
WORKLOAD(own_handler) {
  static volatile sig_atomic_t caught;
  launch_eleven();
  struct sigaction before;
  sigaction(SIGSEGV, nullptr, &before);
  CHECK(before.sa_handler != SIG_DFL);
  CHECK(signal(SIGTERM, [](int) { caught = 1; }) != SIG_DFL);
  kill(getpid(), SIGTERM);
  CHECK(!caught);
  later_kernel<<<1, 32>>>();
}

// NUMBER threads launch for ten seconds. It prints its pid once they are under way. The file `progress`
// has two 64-bit numbers: the kernels launched, and those known to have finished.
WORKLOAD(busy) {
  int file = open("progress", O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(ftruncate(file, 16));
  auto progress = (std::atomic<long> *)mmap(nullptr, 16, PROT_WRITE, MAP_SHARED, file, 0);
  auto launch = [=] {
    cudaStream_t stream = new_stream();
    for (time_t start = time(nullptr); time(nullptr) < start + 10; progress[1] += 100) {
      for (int i = 0; i < 100; i++) {
        early_kernel<<<1, 32, 0, stream>>>();
        if (++progress[0] == 500) std::printf("%d\n", getpid()), std::fflush(stdout);
      }
      CHECK(cudaStreamSynchronize(stream));
    }
  };
  for (int i = 1; i < number; i++) std::thread(launch).detach();
  launch();
  _exit(0);
}

// After eleven kernels, one that takes NUMBER ms with two behind it.
WORKLOAD(hang) {
  launch_eleven();
  // Loading a kernel waits for those that are running.
  later_kernel<<<1, 32>>>();
  CHECK(cudaDeviceSynchronize());
  cudaStream_t stream = new_stream();
  nvtxRangePushA("step");
  nvtxRangePushA("exchange");
  slow_kernel<<<1, 1, 0, stream>>>(number);
  nvtxRangePop();
  for (int i = 0; i < 2; i++) later_kernel<<<1, 32, 0, stream>>>();
  CHECK(cudaDeviceSynchronize());
}

// After eleven kernels, one that writes to a null pointer. With NUMBER 1 it is inside a graph.
WORKLOAD(fault) {
  cudaStream_t stream = cudaStreamPerThread;
  auto launch = [&] {
    early_kernel<<<1, 32, 0, stream>>>();
    faulty_kernel<<<1, 1, 0, stream>>>(nullptr);
    early_kernel<<<1, 32, 0, stream>>>();
  };
  launch_eleven();
  nvtxRangePushA("step");
  if (number) cudaGraphLaunch(captured(stream, launch), stream);
  else launch();
  nvtxRangePop();
  CHECK(cudaDeviceSynchronize());
}
