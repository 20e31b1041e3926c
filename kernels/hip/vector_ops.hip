// `vector-ops` for AMD's GPUs: four element-wise kernels, each run four times and checked against the CPU.
#include "../check.h"

#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>
#include <vector>

#define KERNEL(name, sign)                                                     \
  __global__ void name(float *out, const float *a, const float *b, int count) { \
    int i = blockIdx.x * blockDim.x + threadIdx.x;                              \
    if (i < count) out[i] = a[i] sign b[i];                                     \
  }
KERNEL(addition_kernel, +)
KERNEL(subtract_kernel, -)
KERNEL(multiply_kernel, *)
KERNEL(divide_kernel, /)

// It is also built as a library, for a test that traces it from inside.
extern "C" int vector_ops() {
  const int count = 1 << 20, block = 256;
  const size_t bytes = count * sizeof(float);
  const struct {
    void (*kernel)(float *, const float *, const float *, int);
    float result;
  } operations[] = {{addition_kernel, 10}, {subtract_kernel, 6}, {multiply_kernel, 16}, {divide_kernel, 4}};

  roctxRangePushA("vector-ops");
  float *a, *b, *out;
  for (float **vector : {&a, &b, &out}) CHECK(hipMalloc(vector, bytes));
  CHECK(hipMemcpy(a, std::vector<float>(count, 8).data(), bytes, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(b, std::vector<float>(count, 2).data(), bytes, hipMemcpyHostToDevice));
  for (auto &operation : operations) {
    roctxRangePushA("launch");
    for (int round = 0; round < 4; round++) operation.kernel<<<count / block, block>>>(out, a, b, count);
    roctxRangePop();
    std::vector<float> results(count);
    CHECK(hipMemcpy(results.data(), out, bytes, hipMemcpyDeviceToHost));
    if (results != std::vector<float>(count, operation.result)) return std::fputs("a wrong result\n", stderr), 1;
  }
  for (float *vector : {a, b, out}) CHECK(hipFree(vector));
  roctxRangePop();
  std::puts("vector-ops: 16 launches gave the right results");
  return 0;
}

int main() { return vector_ops(); }
