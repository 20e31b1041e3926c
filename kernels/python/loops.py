"""`loops.py NAME`: main loops with no markers. Each prints the mean of its steps after the fifth, in nanoseconds."""

import os
import sys
import time
from collections.abc import Callable

Step = Callable[[], object]


def eager() -> Step:
    from llama import training_step

    step = training_step(width=512, tokens=256)
    return lambda: step().item()


def compiled() -> Step:
    import torch

    layers = [layer for _ in range(6) for layer in (torch.nn.Linear(1024, 1024), torch.nn.GELU())]
    model = torch.compile(torch.nn.Sequential(*layers).cuda(), options={"compile_threads": 1})
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    inputs = torch.randn(4096, 1024, device="cuda")

    def step() -> float:
        optimizer.zero_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def decode() -> Step:
    """Each step replays a graph, and reads the token that it chose."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 12).cuda().eval().requires_grad_(False)
    state = torch.randn(1, 16, 512, device="cuda")
    model(state)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        token = model(state).argmax()

    def step() -> object:
        graph.replay()
        return token.item()

    return step


def jax() -> Step:
    # It would otherwise take most of the GPU's memory.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false")
    import jax

    def loss(weights: list[jax.Array], values: jax.Array) -> jax.Array:
        for matrix in weights:
            values = jax.numpy.tanh(values @ matrix)
        return (values * values).mean()

    gradient = jax.jit(jax.grad(loss))
    weights = [jax.numpy.ones((2048, 2048)) / 2048 for _ in range(4)]
    inputs = jax.numpy.ones((8192, 2048))
    return lambda: jax.block_until_ready(gradient(weights, inputs))


def main(name: str) -> None:
    step = globals()[name]()
    ends = []
    for _ in range(105):
        step()
        ends.append(time.perf_counter_ns())
    print((ends[-1] - ends[4]) / 100)


if __name__ == "__main__":
    main(sys.argv[1])
