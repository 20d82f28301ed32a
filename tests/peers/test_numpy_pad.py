"""`pad` against `numpy.pad` and `jnp.pad`, over every spelling of their arguments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxpad

X = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)
MODES = ("constant", "reflect", "symmetric", "edge", "wrap")
SHAPES = {
    "one": 2,
    "one in a list": [2],
    "one in two lists": [[2]],
    "a pair": [1, 3],
    "a pair in a list": [[1, 3]],
    "one per axis": [[1], [0], [2]],
    "a pair per axis": [[1, 2], [0, 3], [5, 1]],
}


def as_tuples(value, leaf=int):
    return (
        tuple(as_tuples(item, leaf) for item in value) if isinstance(value, list) else leaf(value)
    )


CONTAINERS = {
    "lists": lambda value: value,
    "tuples": as_tuples,
    "NumPy scalars": lambda value: as_tuples(value, np.int16),
    "a NumPy array": np.array,
    "a JAX array": jnp.array,
}
SPELLINGS = [
    pytest.param(convert(value), id=f"{shape}, as {container}")
    for shape, value in SHAPES.items()
    for container, convert in CONTAINERS.items()
]


def assert_agrees(*args, **kwargs):
    ours = jaxpad.pad(X, *args, **kwargs)
    assert_array_equal(ours, np.pad(X, *args, **kwargs), strict=True)
    assert_array_equal(ours, jnp.pad(X, *args, **kwargs), strict=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pad_width", SPELLINGS)
def test_pad_width(pad_width, mode):
    if np.shape(pad_width)[1:] == (1,):  # NumPy takes a column of widths, and `jnp.pad` does not
        assert_array_equal(jaxpad.pad(X, pad_width, mode), np.pad(X, pad_width, mode), strict=True)
    else:
        assert_agrees(pad_width, mode)


@pytest.mark.parametrize("constant_values", SPELLINGS)
def test_constant_values(constant_values):
    assert_agrees(((1, 2), (2, 1), (1, 1)), constant_values=constant_values)


@pytest.mark.parametrize("mode", MODES)
def test_gradient_of_a_pad_longer_than_its_axis(mode):
    def gradient(pad):
        y, pullback = jax.vjp(lambda x: pad(x, ((3, 0), (7, 4), (2, 9)), mode), X)
        return pullback(jnp.arange(y.size, dtype=y.dtype).reshape(y.shape))[0]

    assert_array_equal(gradient(jaxpad.pad), gradient(jnp.pad))


@pytest.mark.parametrize("fills", SHAPES.values(), ids=SHAPES)
def test_gradient_of_traced_constant_values(fills):
    # NumPy marks each fill's cells.
    fills = np.array(fills, np.float32)
    y, pullback = jax.vjp(lambda fills: jaxpad.pad(X, (1, 2), constant_values=fills), fills)
    cotangent = np.arange(y.size, dtype=y.dtype).reshape(y.shape)
    units = np.eye(fills.size).reshape(-1, *fills.shape)
    expected = [np.vdot(cotangent, np.pad(0 * X, (1, 2), constant_values=unit)) for unit in units]
    assert_array_equal(pullback(cotangent)[0], np.reshape(expected, fills.shape))


@pytest.mark.parametrize("pad_width", [(1, 2, 3), ((1, 2), (3, 4)), 1.5, ((1, 2, 3),) * 3])
@pytest.mark.parametrize("pad", [np.pad, jnp.pad, jaxpad.pad])
def test_all_refuse_the_same_widths(pad, pad_width):
    with pytest.raises((TypeError, ValueError)):
        pad(X, pad_width)
