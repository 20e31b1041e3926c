"""Triton reads a kernel's source and its globals, so it has a module of its own."""

import triton
import triton.language as tl


def scale(values: tl.tensor, block: tl.constexpr) -> None:
    places = values + tl.program_id(0) * block + tl.arange(0, block)
    tl.store(places, tl.load(places) * 2)


scale_kernel = triton.jit(scale)
