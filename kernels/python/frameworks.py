"""`frameworks.py NAME...`: short jobs in well-known frameworks, each of which launches the same work in every run."""

import os
import sys


def generate() -> None:
    """A GPT-2 with random weights writes 32 tokens."""
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=4)).cuda().eval()
    prompt = torch.arange(16, device="cuda")[None]
    for block in model.transformer.h:
        for name, module in [("attention", block.attn), ("mlp", block.mlp)]:
            module.forward = torch.cuda.nvtx.range(name)(module.forward)
    model.transformer.forward = torch.cuda.nvtx.range("transformer")(model.transformer.forward)
    print(model.generate(prompt, min_new_tokens=32, max_new_tokens=32, do_sample=False, pad_token_id=0).shape)


def compiled() -> None:
    """Ten calls of a function that `torch.compile` fuses, and then launches as a graph."""
    import torch

    # Autotuning launches as often as fits a length of time.
    options = {"triton.autotune_pointwise": False, "triton.cudagraphs": True, "compile_threads": 1}
    function = torch.compile(lambda values: (values.sin() * 2 + 1).relu(), options=options)
    values = torch.ones(1 << 20, device="cuda")
    print(sum(function(values)[0].item() for _ in range(10)))


def triton() -> None:
    """One kernel in three variants, launched 2, 3 and 4 times."""
    import torch
    from triton_kernel import scale_kernel

    values = torch.ones(1 << 16, device="cuda")
    for launches, block in [(2, 128), (3, 512), (4, 2048)]:
        for _ in range(launches):
            scale_kernel[(values.numel() // block,)](values, block)
    print(values[0].item())


def jax() -> None:
    # It would otherwise take most of the GPU's memory, and time its own choices of kernel.
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", XLA_FLAGS="--xla_gpu_autotune_level=0")
    import jax

    step = jax.jit(lambda values: jax.numpy.tanh(values @ values) / 256)
    values = jax.numpy.ones((256, 256))
    for _ in range(10):
        values = step(values)
    print(values.sum())


def cupy() -> None:
    import cupy

    values = cupy.arange(1 << 20, dtype=cupy.float32)
    for _ in range(10):
        values = cupy.sqrt(values + 1)
    print(cupy.sort(values).sum())


def rank() -> None:
    """Rank N makes 10 (N + 1) large matrix products."""
    import torch

    values = torch.zeros(2048, 2048, device="cuda")
    for _ in range(10 * (int(os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"]) + 1)):
        values = values @ values
    torch.cuda.synchronize()


if __name__ == "__main__":
    jobs = {function.__name__: function for function in [generate, compiled, triton, jax, cupy, rank]}
    for name in sys.argv[1:]:
        jobs[name]()
