#pragma once

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                   \
  do {                                                                                \
    if (int failed = (call)) {                                                        \
      std::fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, failed); \
      std::exit(1);                                                                   \
    }                                                                                 \
  } while (0)
