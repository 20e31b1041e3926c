// A kernel that launches another, which needs a program of its own: its device code must be linked.
#include "../check.h"

__global__ void child_kernel() {}
__global__ void parent_kernel() { child_kernel<<<2, 32>>>(); }

int main() {
  parent_kernel<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());
}
