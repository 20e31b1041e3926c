// Taking turns with other copies of a program, as tests/bench/turns.rs arranges.
#pragma once

#include "workload.cuh"

#include <chrono>
#include <cstring>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

template <typename Body> double nanoseconds_for(Body body) {
  auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

inline size_t resident_bytes() {
  size_t pages;
  FILE *memory = std::fopen("/proc/self/statm", "r");
  CHECK(std::fscanf(memory, "%*d %zu", &pages) != 1);
  std::fclose(memory);
  return pages * getpagesize();
}

// For each byte from the socket in BENCH_TURNS, answers with the time that `timed_turn` returns.
template <typename Turn> void serve_turns(Turn timed_turn) {
  sockaddr_un address = {AF_UNIX};
  std::strncpy(address.sun_path, std::getenv("BENCH_TURNS"), sizeof address.sun_path - 1);
  int bench = socket(AF_UNIX, SOCK_STREAM, 0);
  CHECK(connect(bench, (sockaddr *)&address, sizeof address));
  for (char go; read(bench, &go, 1) == 1;) dprintf(bench, "%f\n", timed_turn());
}
