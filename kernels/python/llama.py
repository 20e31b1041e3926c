"""`llama.py STEPS [profiled]`: an ordinary training loop for a small Llama with random weights.

It prints the last loss. With `profiled`, torch.profiler records the run, and `operators.csv` gets its GPU times.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers


def training_step(width: int, tokens: int) -> Callable[[], Any]:
    """Returns a function that takes one step and gives its loss."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=width, intermediate_size=4 * width, num_hidden_layers=6, num_attention_heads=8, vocab_size=8192
    )
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config)
        batch = torch.randint(config.vocab_size, (4, tokens))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> Any:
        optimizer.zero_grad()
        loss = model(input_ids=batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        return loss

    return step


def train(steps: int) -> None:
    step = training_step(width=1024, tokens=512)
    losses = [step().item() for _ in range(steps)]
    print(f"loss {losses[-1]:.3f}")


def train_with_torch_profiler(steps: int) -> None:
    with torch.profiler.profile() as profiler:
        train(steps)
    with open("operators.csv", "w") as table:
        print("Name,GpuDurationNs", file=table)
        for event in profiler.key_averages():
            if event.key.startswith("aten::"):
                print(f"{event.key},{event.self_device_time_total * 1000:.0f}", file=table)


if __name__ == "__main__":
    (train_with_torch_profiler if "profiled" in sys.argv else train)(int(sys.argv[1]))
