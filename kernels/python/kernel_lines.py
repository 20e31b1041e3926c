"""`kernel_lines.py LAUNCHES NAME...` runs kernels that are compiled at run time. A comment marks the slow line."""

import sys
from collections.abc import Callable

import torch
import triton
import triton.language as tl

WIDTH = 8192

NVRTC_SOURCE = """extern "C" __global__ void nvrtc_series(float *values) {
  float value = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int term = 0; term < 2000; term++) value = value * 0.5f + 1;
  values[blockIdx.x * blockDim.x + threadIdx.x] = value;
}"""


def column_sums(matrix: tl.tensor, sums: tl.tensor, width: tl.constexpr) -> None:
    column = tl.program_id(0)
    rows = tl.arange(0, width)
    values = tl.load(matrix + rows * width + column)  # fault: column_sums
    tl.store(sums + column, tl.sum(values))


def normalise_often(matrix: tl.tensor, width: tl.constexpr) -> None:
    places = matrix + tl.program_id(0) * width + tl.arange(0, width)
    values = tl.load(places)
    for _ in range(200):
        total = tl.sum(values)  # fault: normalise_often
        values = values * 0.5 + total * 0.0001
    tl.store(places, values)


def make_launcher(name: str) -> Callable[[], object]:
    matrix = torch.ones(WIDTH, WIDTH, device="cuda")
    sums = torch.empty(WIDTH, device="cuda")
    if name == "column_sums":
        kernel = triton.jit(column_sums)
        return lambda: kernel[(WIDTH,)](matrix, sums, WIDTH)
    if name == "normalise_often":
        kernel = triton.jit(normalise_often)
        return lambda: kernel[(WIDTH,)](matrix, 256)
    if name == "nvrtc":
        kernel = torch.cuda._compile_kernel(NVRTC_SOURCE, "nvrtc_series", nvcc_options=["-lineinfo"])
        return lambda: kernel(grid=(WIDTH, 1, 1), block=(256, 1, 1), args=[matrix])
    compiled = torch.compile(lambda values: (values - values.mean(dim=1, keepdim=True)).tanh())
    return lambda: compiled(matrix)


def main(launches: str, *names: str) -> None:
    for name in names:
        launch = make_launcher(name)
        for _ in range(int(launches)):
            launch()
        torch.cuda.synchronize()


if __name__ == "__main__":
    main(*sys.argv[1:])
