#include "workload.h"

int main(int argc, char **argv) {
  auto chosen = workloads.find(argc > 1 ? argv[1] : "");
  if (chosen == workloads.end()) {
    std::fputs("usage: workloads-hip NAME [NUMBER], where NAME is one of:\n", stderr);
    for (auto &[name, run] : workloads) std::fprintf(stderr, "  %s\n", name.c_str());
    return 2;
  }
  chosen->second(argc > 2 ? std::atoi(argv[2]) : 0);
  CHECK(hipGetLastError());
}
