// Launches from awkward places. For each launch it prints its number, and the addresses that glibc's unwinder finds
// in this program.
#include <algorithm>
#include <alloca.h>
#include <cstdio>
#include <dlfcn.h>
#include <execinfo.h>
#include <functional>
#include <thread>
#include <vector>

extern "C" void hipLaunchKernel(int);

static volatile int launches;

__attribute__((noinline)) static void launch() {
  void *addresses[256];
  int count = backtrace(addresses, 256);
  Dl_info own, found;
  dladdr((void *)launch, &own);
  std::printf("%d", launches + 1);
  // The first address is in this function, where the launch below has another line.
  for (int i = 1; i < count; i++)
    if (dladdr(addresses[i], &found) && found.dli_fbase == own.dli_fbase)
      std::printf(" %#zx", (char *)addresses[i] - 1 - (char *)own.dli_fbase);
  std::printf("\n");
  hipLaunchKernel(launches + 1);
  launches = launches + 1;
}

static volatile int sink;

static inline void inner() {
  launch();
  sink = 1;
}

template <int count> static inline void outer() {
  for (int i = 0; i < count; i++) inner();
  sink = 2;
}

__attribute__((noinline)) static void recurse(int depth) {
  depth ? recurse(depth - 1) : outer<1>();
  sink = depth;
}

// A frame whose size is known only at run time has other rules for unwinding.
__attribute__((noinline)) static void with_alloca(int bytes) {
  volatile char *room = (char *)alloca(bytes);
  room[0] = 1;
  launch();
  sink = room[0];
}

int main(int argc, char **) {
  outer<3>();
  recurse(40);
  with_alloca(1000 * argc);
  std::vector<int> values = {2, 1};
  std::sort(values.begin(), values.end(), [](int left, int right) { return launch(), left < right; });
  std::function<void()> erased = [] { outer<2>(); };
  std::thread(erased).join();
  try {
    throw 1;
  } catch (int) {
    inner();
  }
}
