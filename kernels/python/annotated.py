"""Ten matrix products under `emit_nvtx`, and then 20 replays of a graph with 2 kernels in `a` and 3 in `b`."""

import torch


def main() -> None:
    values = torch.ones(256, 256, device="cuda")
    with torch.autograd.profiler.emit_nvtx():
        for _ in range(10):
            torch.relu(values @ values)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for name, kernels in [("a", 2), ("b", 3)]:
            with torch.cuda.nvtx.range(name):
                for _ in range(kernels):
                    values.sin_()
    for _ in range(20):
        with torch.cuda.nvtx.range("decode"):
            graph.replay()
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()
