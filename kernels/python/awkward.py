"""`awkward.py NAME`: the things that Python programs do to profilers. Each makes a known number of `sin` kernels."""

import multiprocessing
import os
import signal
import sys
import time

import torch


def launch(kernels: int) -> None:
    values = torch.empty(64, device="cuda")
    for _ in range(kernels):
        values.sin_()


def workers() -> None:
    """1, 2 and 3 kernels in a worker of each kind, then 4 here, and a forked child that leaves the GPU alone."""
    fork, forkserver = multiprocessing.get_context("fork"), multiprocessing.get_context("forkserver")
    children = [
        fork.Process(target=launch, args=(1,)),
        forkserver.Process(target=launch, args=(2,)),
        multiprocessing.get_context("spawn").Process(target=launch, args=(3,)),
    ]
    for child in children:
        child.start()
    launch(4)
    children.append(fork.Process(target=time.sleep, args=(0,)))
    children[-1].start()
    for child in children:
        child.join()
    sys.exit(any(child.exitcode for child in children))


def rank() -> None:
    launch(int(os.environ["RANK"]) + 1)


def interrupted() -> None:
    launch(5)
    signal.raise_signal(signal.SIGINT)
    time.sleep(10)


def profiled() -> None:
    """Three kernels in each of two profiles, the first of which begins before the GPU is used, and one after each."""
    for _ in range(2):
        with torch.profiler.profile():
            launch(3)
        launch(1)
    print("done")


def proton() -> None:
    """As `profiled`, with Triton's profiler."""
    import triton.profiler

    for _ in range(2):
        triton.profiler.start("proton")
        launch(3)
        triton.profiler.finalize()
        launch(1)
    print("done")


if __name__ == "__main__":
    {function.__name__: function for function in [workers, rank, interrupted, profiled, proton]}[sys.argv[1]]()
