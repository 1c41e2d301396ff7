"""A fair held-out score for a run that keeps its best held-out epoch.

Rows that choose an epoch are flattered by it. So the held-out rows are halved, and each half is
scored at the epoch that the other would choose.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

# The names under which a monitor measures the criterion in the even blocks, and in the odd ones.
HALVES = ("even_half", "odd_half")


class CrossFit(NamedTuple):
    """One run's record. The halves are the even and the odd bootstrap blocks.

    Attributes:
        least: each half's least loss so far.
        loss: each half's loss when the other's was least.
        error: each block's error when the other half's loss was least.
    """

    least: Float[Array, " 2"]
    loss: Float[Array, " 2"]
    error: Float[Array, " blocks"]


def observe(before: CrossFit, even: Array, odd: Array, error: Array) -> CrossFit:
    """Take note of an epoch's loss in each half and error in each block."""
    losses = jnp.stack([even, odd])
    is_least = losses <= before.least
    chosen = jnp.where(jnp.arange(len(error)) % 2 == 0, is_least[1], is_least[0])
    return CrossFit(
        jnp.where(is_least, losses, before.least),
        jnp.where(is_least[::-1], losses, before.loss),
        jnp.where(chosen, error, before.error),
    )
