"""`profiled.py STEPS [FILE]`: a small training loop that prints its own median step time in nanoseconds.

With FILE, it runs under torch.profiler and saves the trace there. It launches the same kernels either way.
"""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import profiler

Annotate = Callable[[str], AbstractContextManager[object]]


def load_batch() -> torch.Tensor:
    time.sleep(0.004)  # the slow loader
    return torch.ones(2048, 1024, device="cuda")


def train(steps: int, annotate: Annotate, end_step: Callable[[], None]) -> None:
    layers = [torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    times = []
    for _ in range(steps):
        start = time.perf_counter_ns()
        batch = load_batch()
        with annotate("forward"):
            loss = model(batch).square().mean()  # the forward pass
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        end_step()
        times.append(time.perf_counter_ns() - start)
    print("median", round(statistics.median(times)))


def main(steps: str, trace: str = "") -> None:
    # An optimizer imports much of PyTorch when it is first made, and that would fill a trace of Python's calls.
    torch.optim.SGD([torch.zeros(1)]).step()
    if not trace:
        train(int(steps), torch.cuda.nvtx.range, lambda: None)
        return
    with profiler.profile(schedule=lambda _: profiler.ProfilerAction.RECORD, with_stack=True) as recording:
        train(int(steps), profiler.record_function, recording.step)
    recording.export_chrome_trace(trace)


if __name__ == "__main__":
    main(*sys.argv[1:])
