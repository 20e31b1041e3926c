"""`lines.py NAME...`: jobs whose source lines are known. A comment says how many kernels a line must be given."""

import gc
import os
import sys
import threading
import time
from typing import Any


def double(values: Any) -> None:
    values.mul_(2)  # kernels: 9


def eager() -> None:
    import torch

    values = torch.ones(1 << 16, device="cuda")  # kernels: 1
    for _ in range(7):
        values.add_(1)  # kernels: 7
        torch.nn.functional.relu(values).sin_()  # kernels: 14
        double(values)
    for _ in range(2):
        thread = threading.Thread(target=double, args=[values])
        thread.start()
        thread.join()
    for _ in range(3):
        values[0].item()  # This line waits three times.


def graph() -> None:
    import torch

    values = torch.ones(1 << 16, device="cuda")
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        values.sin_()  # kernels: 5
        for _ in range(3):
            values.cos_()  # kernels: 15
    for _ in range(5):
        captured.replay()


def backward() -> None:
    import torch

    weights = torch.ones(64, 64, device="cuda", requires_grad=True)
    gradient = torch.ones(64, device="cuda")
    for _ in range(4):
        waves = weights.exp()  # kernels: 8
        # A view launches nothing on its way forward, and a fill and a copy on its way back.
        column = waves[:, 0]  # kernels: 8
        torch.autograd.grad(column, weights, gradient)


def fuse(values: Any) -> Any:  # kernels: 10
    return (values.sin() * 2 + 1).relu()


def compiled() -> None:
    import torch

    # Autotuning launches as often as fits a length of time.
    fused = torch.compile(fuse, options={"triton.autotune_pointwise": False, "compile_threads": 1})
    values = torch.ones(1 << 20, device="cuda")
    for _ in range(10):
        fused(values)
        values.neg_()  # kernels: 10


def compiled_module() -> None:
    """Prints a result, and how many frames and graphs were compiled for it."""
    import torch

    torch.manual_seed(0)
    layers = [torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)]
    model = torch.compile(torch.nn.Sequential(*layers).cuda(), backend="aot_eager")
    for _ in range(3):
        loss = model(torch.ones(8, 64, device="cuda")).sum()
        loss.backward()
    print(loss.item(), sorted((name, dict(counts)) for name, counts in torch._dynamo.utils.counters.items()))


def triton() -> None:
    import torch
    from triton_kernel import scale_kernel

    values = torch.ones(1 << 16, device="cuda")
    for _ in range(6):
        scale_kernel[(values.numel() // 512,)](values, 512)  # kernels: 6


def cupy() -> None:
    import cupy

    values = cupy.arange(1 << 20, dtype=cupy.float32)  # kernels: 1
    for _ in range(10):
        values = cupy.sqrt(values + 1)  # kernels: 20


def jax() -> None:
    # It would otherwise take most of the GPU's memory.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false")
    import jax

    step = jax.jit(lambda values: jax.numpy.tanh(values) / 2)
    values = jax.numpy.ones((256, 256))
    for _ in range(10):
        values = step(values)  # kernels: 10
    values.block_until_ready()


class SlowDataset:
    def __len__(self) -> int:
        return 40

    def __getitem__(self, index: int) -> float:
        time.sleep(0.05)
        return float(index)


def loader() -> None:
    """The GPU waits 2 s for a worker process, and then for the garbage collector."""
    import torch

    total = torch.zeros(2, device="cuda")
    for batch in torch.utils.data.DataLoader(SlowDataset(), batch_size=2, num_workers=1):
        total += batch.cuda()
    for _ in range(5):
        gc.collect()
        total.add_(1)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
