"""`turns.py JOB [PROFILER]`: a job that takes turns with other copies of itself, so that they can be compared.

For each byte from the socket in BENCH_TURNS it repeats the job's step, and answers with the nanoseconds that each took.
"""

import os
import socket
import sys
import time
from collections.abc import Callable

import torch

Step = Callable[[], object]


def training_step_of(model: torch.nn.Module, inputs: torch.Tensor) -> Step:
    model = model.cuda()
    inputs = inputs.cuda()
    optimizer = torch.optim.Adam(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return step


def encoder() -> tuple[Step, int]:
    """A training step of about 1,000 small kernels. Each job returns its step, and how many of them make a turn."""
    layers = [torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True) for _ in range(12)]
    return training_step_of(torch.nn.Sequential(*layers), torch.randn(8, 32, 128)), 4


def wide_encoder() -> tuple[Step, int]:
    """A training step of PyTorch's own six-layer encoder, at its usual width."""
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    return training_step_of(torch.nn.TransformerEncoder(layer, 6), torch.randn(8, 64, 512)), 8


def convolutions() -> tuple[Step, int]:
    """A training step of an image model, whose kernels are cuDNN's."""
    layers: list[torch.nn.Module] = [torch.nn.Conv2d(3, 64, 3)]
    for _ in range(16):
        layers += [torch.nn.Conv2d(64, 64, 3, padding=1), torch.nn.BatchNorm2d(64), torch.nn.ReLU()]
    return training_step_of(torch.nn.Sequential(*layers), torch.randn(16, 3, 32, 32)), 8


def llama() -> tuple[Step, int]:
    """A training step of a transformers model, so small that the host sets its pace."""
    from llama import training_step

    return training_step(width=256, tokens=64), 4


def launch() -> tuple[Step, int]:
    """One small kernel."""
    return torch.ones(32, device="cuda").neg_, 20_000


def decode(mode: str) -> tuple[Step, int]:
    """A server's step, which waits for its result."""
    from server import decode_step

    step = decode_step(mode)
    # Cores differ in speed by more than standing by may cost, so every profiler's copy takes its turns on the same one.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    return step, 10 if mode == "graph" else 2


def start_profiler(name: str) -> object:
    if name == "proton":
        import triton.profiler

        return triton.profiler.start("proton", context="python")
    if name == "torch-with-stack":
        profiler = torch.profiler.profile(with_stack=True)
    else:
        profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    profiler.start()
    return profiler


def take_turn(step: Step, steps: int, depth: int) -> None:
    """Takes the steps from `depth` frames further down the stack."""
    if depth > 0:
        return take_turn(step, steps, depth - 1)
    for _ in range(steps):
        step()
    torch.cuda.synchronize()


def serve_turns(timed_turn: Callable[[], float]) -> None:
    with socket.socket(socket.AF_UNIX) as bench:
        bench.connect(os.environ["BENCH_TURNS"])
        while bench.recv(1):
            bench.sendall(f"{timed_turn()}\n".encode())


def main(job: str, profiler_name: str = "") -> None:
    if job.startswith("decode-"):
        step, steps = decode(job.removeprefix("decode-"))
    else:
        jobs = (encoder, wide_encoder, convolutions, llama, launch)
        step, steps = {each.__name__: each for each in jobs}[job]()
    # A lone launch is made from about as deep as a real model's are.
    depth = 25 if job == "launch" else 0
    take_turn(step, steps, depth)
    _profiler = profiler_name and start_profiler(profiler_name)

    def timed_turn() -> float:
        start = time.perf_counter_ns()
        take_turn(step, steps, depth)
        return (time.perf_counter_ns() - start) / steps

    serve_turns(timed_turn)
    # Spares torch.profiler's long clean-up.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
