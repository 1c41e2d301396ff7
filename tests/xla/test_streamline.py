"""`streamline` may change the form of a function, and nothing but the rounding of its results."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

from perceptron_jax.engine.xla.streamline import streamline, with_transpose


def compiled(function, *args):
    return jax.jit(function).lower(*args).compile().as_text()


@pytest.mark.parametrize(
    ("formula", "left", "right"),
    [
        ("ik,jk->ij", (3, 70), (9, 70)),
        ("ik,kj->ij", (40, 3), (3, 50)),
        ("k,kj->j", (203,), (203, 7)),
        ("ik,kj->ij", (40, 50), (50, 30)),
        ("bik,bkj->bij", (2, 3, 5), (2, 5, 4)),
        ("kib,bjk->bij", (5, 3, 2), (2, 4, 5)),
        ("ijk,kjl->il", (2, 6, 7), (7, 6, 1)),
        ("i,j->ij", (3,), (4,)),
        ("ik,kj->ij", (3, 0), (0, 4)),
    ],
)
def test_products_of_whole_numbers_match_numpy_exactly(formula, left, right):
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, shape).astype(float) for shape in (left, right))
    product = streamline(lambda a, b: jnp.einsum(formula, 2 * a + 1, b.T))
    np.testing.assert_array_equal(jax.jit(product)(a, b.T), np.einsum(formula, 2 * a + 1, b))


def test_whole_numbers_and_narrow_floats_are_left_alone():
    def function(a, n):
        return lax.div(a, n), jnp.matmul(a, a, preferred_element_type=jnp.int32)

    quotient, product = streamline(function)(np.full(3, 100, np.int8), np.int8(7))
    assert (quotient.tolist(), product.tolist()) == ([14] * 3, 30_000)
    tiny = np.float16(1e-6)  # whose reciprocal overflows
    assert "mul" not in str(jax.make_jaxpr(streamline(jnp.divide))(np.full(3, tiny), tiny))


def test_it_reaches_into_loops_and_branches():
    def function(w, x):
        def step(w, row):
            return lax.cond(row[0] > 0, lambda: w - (w @ row) * row / row[1], lambda: w), None

        return lax.while_loop(
            lambda c: c[0] < 3, lambda c: (c[0] + 1, lax.scan(step, c[1], x)[0]), (0, w)
        )[1]

    w, x = np.ones(5), np.random.default_rng(0).normal(size=(6, 5))
    assert "dot_general" in str(jax.make_jaxpr(function)(w, x))
    assert "dot_general" not in str(jax.make_jaxpr(streamline(function))(w, x))
    np.testing.assert_allclose(streamline(function)(w, x), function(w, x), rtol=1e-12)


def test_adam_divides_each_weight_once():
    adam, w = optax.adam(0.1), jnp.linspace(1, 2, 37)
    args = (w, adam.init(w))
    lines = str(jax.make_jaxpr(streamline(adam.update))(*args)).splitlines()
    assert sum("[37] = div" in line for line in lines) == 1
    np.testing.assert_allclose(streamline(adam.update)(*args)[0], -0.1, rtol=1e-6)


def test_a_chain_that_two_kernels_reread_is_compiled_once():
    def function(a, b):
        chain = jnp.abs(a * a - 3)[:, None]
        return (chain * b).sum(0), (chain + b).max(1)

    args = np.arange(8.0), np.ones((8, 64))
    assert compiled(streamline(function), *args).count(" abs(") == 1
    assert compiled(function, *args).count(" abs(") == 2


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.T[None][0].T, lambda x: x.reshape(40, 300).T, lambda x: 2 * x],
    ids=["itself", "turned twice", "scrambled", "scaled"],
)
def test_a_transpose_made_ahead_stands_in_for_its_table_alone(view):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(300, 40)).astype("f"), random.normal(size=(6, 40)).astype("f")

    def both_ways(w, x, transposed):
        table = view(with_transpose(x, transposed))
        scores = w @ table.T
        return scores, scores @ table

    scores, back = jax.jit(streamline(both_ways))(w, x, x.T.copy())
    np.testing.assert_allclose(scores, w @ view(x).T, atol=1e-4)
    np.testing.assert_allclose(back, w @ view(x).T @ view(x), atol=1e-2)


@pytest.mark.parametrize("subscripts", ["ak,rk->ar", "abk,rk->abr", "uak,urk->uar"])
def test_a_long_table_against_a_few_columns(subscripts):
    sizes, random = {"a": 3, "b": 2, "k": 700, "r": 400, "u": 1}, np.random.default_rng(0)
    names = subscripts.partition("->")[0].split(",")
    w, x = (random.normal(size=[sizes[axis] for axis in own]).astype("f") for own in names)
    found = jax.jit(streamline(lambda w, x: jnp.einsum(subscripts, w, x)))(w, x)
    np.testing.assert_allclose(found, np.einsum(subscripts, w, x), atol=1e-3)
