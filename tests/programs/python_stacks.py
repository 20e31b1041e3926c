"""Launches from awkward places, and prints what `traceback` says of each launch's stack, by the launch's number."""

import asyncio
import ctypes
import gc
import itertools
import json
import threading
import traceback

hip = ctypes.CDLL("./libamdhip64.so")
numbers = itertools.count(1)
expected = {}


def launch():
    number = next(numbers)
    stack, _ = traceback.extract_stack(), hip.hipLaunchKernel(number)
    expected[number] = [[frame.filename, frame.lineno, frame.name] for frame in stack]


def generator():
    launch()
    yield
    yield from (launch() for _ in range(2))


async def coroutine():
    await asyncio.sleep(0)
    launch()


class Größe:
    def __init__(self):
        launch()

    @property
    def 重み(self):
        return launch()

    def __del__(self):
        launch()


def recurse(depth):
    return recurse(depth - 1) if depth else launch()


def hot_loop():
    """Python rewrites the bytecode of a loop that has run for a while."""
    for index in range(3000):
        if index % 1000 == 999:
            launch()


def in_handlers():
    try:
        raise ValueError
    except ValueError:
        launch()
    finally:
        sorted(
            [1, 2],
            key=lambda _: launch() or 0,
        )


def in_reused_code():
    """Each code object is freed before the next is made, so most get the address of an earlier one."""
    addresses = []
    for index in range(60):
        blank_lines = "\n" * (index % 7 * 50)
        source = f"def made_{index % 3}():\n{blank_lines}    launch()\nmade_{index % 3}()"
        code = compile(source, f"<made {index % 2}>", "exec")
        addresses.append(id(code))
        exec(code, {"launch": launch})
        del code
        gc.collect()
    assert len(set(addresses)) < len(addresses)


def everything():
    list(generator())
    asyncio.run(coroutine())
    [launch() for _ in range(2)]
    _ = Größe().重み
    recurse(300)
    hot_loop()
    in_handlers()


everything()
in_reused_code()
threads = [threading.Thread(target=everything) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(json.dumps(expected))
