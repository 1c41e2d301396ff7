"""The JAX settings under which a sweep traces, compiles and runs."""

import contextlib
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """A sweep's own precision, with no TF32 on a GPU, in this thread and for now alone.

    A sweep is always compiled, so this also lifts the caller's `jax.disable_jit`.
    """
    with (
        jax.enable_x64(dtype == "float64"),
        jax.default_matmul_precision("highest"),
        jax.disable_jit(False),
    ):
        yield
