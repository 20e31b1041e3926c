"""`advice.py NAME [cured]`: training loops with planted problems, and their twins that have the worst one cured.

A comment marks the line that the top finding must name. The program prints its own mean step, in nanoseconds, with the
first steps left out. With BENCH_TURNS set, it takes its steps in turns instead, as turns.py does.
"""

import gc
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from turns import serve_turns

Step = Callable[[], object]
STEPS = 60
WARM_UP_STEPS = 4


class Trainer:
    """A perceptron whose step keeps the GPU busy for about 8 ms, with few launches."""

    def __init__(self) -> None:
        layers = [layer for _ in range(4) for layer in (torch.nn.Linear(2048, 2048), torch.nn.GELU())]
        self.model = torch.nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-6)
        self.inputs = torch.randn(4096, 2048, device="cuda")

    def forward(self) -> Any:
        self.optimizer.zero_grad()
        return self.model(self.inputs)

    def learn(self, loss: Any) -> Any:
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def step(self) -> Any:
        return self.learn(self.forward().square().mean())


class Batches:
    def __init__(self, seconds_each: float) -> None:
        self.seconds_each = seconds_each

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> Any:
        time.sleep(self.seconds_each)
        return torch.ones(16)


def loader(seconds_each: float) -> Any:
    return iter(torch.utils.data.DataLoader(Batches(seconds_each), batch_size=None, num_workers=1))


def python_work(rounds: int) -> int:
    return sum(index * index for index in range(rounds))  # planted: preprocessing, several_with_python


def slow_loader(is_cured: bool) -> Step:
    batches = loader(0 if is_cured else 0.03)
    trainer = Trainer()

    def step() -> None:
        next(batches)  # planted: slow_loader
        trainer.step().item()

    return step


def preprocessing(is_cured: bool) -> Step:
    trainer = Trainer()

    def step() -> None:
        python_work(0 if is_cured else 500_000)
        trainer.step()

    return step


def garbage(is_cured: bool) -> Step:
    trainer = Trainer()

    def step() -> None:
        trainer.step().item()
        gc.collect(0 if is_cured else 2)  # planted: garbage

    return step


def sliced_loss(outputs: Any, is_cured: bool) -> Any:
    if is_cured:
        return outputs[:256].square().sum()
    total = outputs.new_zeros(())
    for row in outputs[:256].unbind():
        total = total + row.square().sum()  # planted: python_loop
    return total


def python_loop(is_cured: bool) -> Step:
    trainer = Trainer()
    return lambda: trainer.learn(sliced_loss(trainer.forward(), is_cured))


def item_in_loop(is_cured: bool) -> Step:
    """Each product takes about as long as the host needs to prepare the next."""
    values = torch.randn(1536, 1536, device="cuda")
    weights = torch.randn(1536, 1536, device="cuda")

    def step() -> None:
        for _ in range(40):
            total = (values @ weights).sum()
            if not is_cured:
                total.item()  # planted: item_in_loop
            python_work(1500)
        values.neg_()

    return step


def pageable_batch(is_cured: bool) -> Step:
    trainer = Trainer()
    batch = torch.randn(32 << 20, pin_memory=is_cured)

    def step() -> None:
        batch.to("cuda", non_blocking=is_cured)  # planted: pageable_batch
        trainer.step()

    return step


def several_with_loader(is_cured: bool) -> Step:
    """The loader is the worst, and hides the other three."""
    batches = loader(0 if is_cured else 0.08)
    trainer = Trainer()
    batch = torch.randn(8 << 20)

    def step() -> None:
        next(batches)  # planted: several_with_loader
        batch.cuda()
        trainer.learn(sliced_loss(trainer.forward(), is_cured=False)).item()

    return step


def several_with_python(is_cured: bool) -> Step:
    trainer = Trainer()
    batch = torch.randn(8 << 20)

    def step() -> None:
        python_work(0 if is_cured else 1_000_000)
        batch.cuda()
        trainer.step().item()

    return step


def healthy(_is_cured: bool) -> Step:
    return Trainer().step


def main(name: str, twin: str = "") -> None:
    step = globals()[name](twin == "cured")

    def take_steps(count: int) -> float:
        start = time.perf_counter_ns()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter_ns() - start) / count

    if "BENCH_TURNS" in os.environ:
        # A loader fills its queue between turns, so the first steps of each are quick.
        return serve_turns(lambda: [take_steps(WARM_UP_STEPS), take_steps(10)][1])
    for count in (WARM_UP_STEPS, STEPS):
        mean = take_steps(count)
    print(mean)


if __name__ == "__main__":
    main(*sys.argv[1:])
