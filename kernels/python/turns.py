"""A training step of about 1,000 small kernels.

For each byte from the socket in BENCH_TURNS it takes four steps, and answers with the nanoseconds that each took.
With the argument `profiled`, torch.profiler records the GPU's side.
"""

import os
import socket
import sys
import time

import torch

STEPS = 4


def main() -> None:
    layers = [torch.nn.TransformerEncoderLayer(128, 4, 256, batch_first=True) for _ in range(12)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    inputs = torch.randn(8, 32, 128, device="cuda")

    def train() -> None:
        for _ in range(STEPS):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
        torch.cuda.synchronize()

    train()
    if sys.argv[1:] == ["profiled"]:
        profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
        profiler.start()
    with socket.socket(socket.AF_UNIX) as bench:
        bench.connect(os.environ["BENCH_TURNS"])
        while bench.recv(1):
            start = time.perf_counter_ns()
            train()
            bench.sendall(f"{(time.perf_counter_ns() - start) / STEPS}\n".encode())
    # Spares torch.profiler's long clean-up.
    os._exit(0)


if __name__ == "__main__":
    main()
