"""Three `sin` kernels in each of two of JAX's own profiles, and one after each."""

import os

# JAX would otherwise take most of the GPU's memory.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax  # noqa: E402


def main() -> None:
    values = jax.numpy.ones(64)
    for _ in range(2):
        with jax.profiler.trace("jax-profile"):
            for _ in range(3):
                values = jax.numpy.sin(values).block_until_ready()
        values = jax.numpy.sin(values).block_until_ready()
    print("done")


if __name__ == "__main__":
    main()
