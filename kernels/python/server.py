"""`server.py MODE [collect]`: a decode loop that runs until its standard input ends.

MODE is `eager` or `graph`. It prints `ready`, checks every step's result, and at its end prints `right`. With
`collect`, one step, three seconds in, includes a garbage collection of about 100 ms.
"""

import gc
import sys
import threading
import time
from collections.abc import Callable

import torch
from torch.nn import functional

WIDTH = 1024
LAYERS = 16
HEADS = 8
CACHED_TOKENS = 256


class Layer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query, self.output = (torch.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.gate, self.up = (torch.nn.Linear(WIDTH, 4 * WIDTH, bias=False) for _ in range(2))
        self.down = torch.nn.Linear(4 * WIDTH, WIDTH, bias=False)
        self.cache = torch.nn.Parameter(torch.randn(HEADS, CACHED_TOKENS, WIDTH // HEADS))

    def forward(self, token: torch.Tensor) -> torch.Tensor:
        query = self.query(normalized(token)).view(HEADS, 1, -1)
        attended = (query @ self.cache.mT * 0.1).softmax(-1) @ self.cache
        token = token + self.output(attended.view(1, -1))
        hidden = normalized(token)
        return token + self.down(functional.silu(self.gate(hidden)) * self.up(hidden))


def normalized(token: torch.Tensor) -> torch.Tensor:
    return token * (token.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


def decode_step(mode: str) -> Callable[[], float]:
    """A step of about 350 small kernels, which waits for its result as a server does for each token."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = torch.nn.Sequential(*(Layer() for _ in range(LAYERS))).half().requires_grad_(False)
        token = torch.randn(1, WIDTH).half()
    if mode == "eager":
        return lambda: model(token).sum().item()
    model(token)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = model(token).sum()

    def replay() -> float:
        graph.replay()
        return float(result.item())

    return replay


def slow_garbage() -> list[list[int]]:
    """So many objects that a full collection takes 100 ms."""
    objects: list[list[int]] = []
    while True:
        start = time.perf_counter()
        gc.collect()
        if time.perf_counter() - start >= 0.1:
            return objects
        objects.extend([] for _ in range(300_000))


def main(mode: str, collects: str = "") -> None:
    gc.disable()
    step = decode_step(mode)
    expected = step()
    _garbage = collects and slow_garbage()
    input_reader = threading.Thread(target=sys.stdin.read)
    input_reader.start()
    print("ready", flush=True)
    collect_at = time.monotonic() + 3 if collects else float("inf")
    while input_reader.is_alive():
        assert step() == expected
        if time.monotonic() > collect_at:
            collect_at = float("inf")
            gc.collect()  # the planted collection
    print("right")


if __name__ == "__main__":
    main(*sys.argv[1:])
