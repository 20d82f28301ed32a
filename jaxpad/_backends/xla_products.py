"""The "xla" route of the window products: a loop over the taps, with a shifted slice for each."""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpad._backends import xla, xla_axis
from jaxpad._core.dtypes import DType
from jaxpad._core.products import Product, Role
from jaxpad._core.rules import Shape

# This many taps of a sum share a pass over the result. Each is more code to compile.
_UNROLLED_TAPS = 9
# As in cpp/core/products/tiling.h. A longer sum carries its rounding error along.
_MOST_PLAIN_TERMS = 128


def multiply(
    product: Product,
    first: Array,
    second: Array,
    shape: Shape,
    dtype: DType,
    total: Callable[[Array], Array],
) -> Array:
    """All arrays have the cells' rank, and no window reaches past the image.

    `total` sums the products of one tap over the summed axes.
    """
    windows, rank = product.windows, len(shape)
    taps = math.prod(rule.taps for *_, rule in windows)
    is_compensated = (
        taps > _MOST_PLAIN_TERMS
        and product.target is not Role.WEIGHTS
        and jnp.issubdtype(dtype, jnp.inexact)
    )
    spans = {axis: (rule.positions - 1) * rule.stride + 1 for axis, _, rule in windows}
    strides = {axis: rule.stride for axis, _, rule in windows}

    def corners(number: Array) -> tuple[list[Array], list[Array]]:
        """Where a tap starts in the image, and in the weights."""
        in_image, in_weights = ([jnp.zeros_like(number)] * rank for _ in range(2))
        for axis, tap_axis, rule in reversed(windows):
            count = np.array(rule.taps, number.dtype)
            in_weights[tap_axis], number = lax.rem(number, count), lax.div(number, count)
            in_image[axis] = in_weights[tap_axis] * rule.dilation
        return in_image, in_weights

    def read_image(image: Array, corner: list[Array]) -> Array:
        span = _read(image, corner, spans).astype(dtype)
        return lax.slice(span, [0] * rank, span.shape, [strides.get(a, 1) for a in range(rank)])

    def read_weights(weights: Array, corner: list[Array]) -> Array:
        return _read(weights, corner, {tap_axis: 1 for _, tap_axis, _ in windows}).astype(dtype)

    def step(number: Array, state: list[Array]) -> list[Array]:
        in_image, in_weights = corners(number)
        if product.target is Role.VALUES:
            term = total(read_image(first, in_image) * read_weights(second, in_weights))
            return _add(state, term)
        if product.target is Role.WEIGHTS:
            return [
                _update(
                    state[0], total(read_image(first, in_image) * second.astype(dtype)), in_weights
                )
            ]
        term = total(read_weights(first, in_weights) * second.astype(dtype))
        gaps = [(0, 0, strides.get(axis, 1) - 1) for axis in range(rank)]
        term = lax.pad(term, np.zeros((), term.dtype), gaps)
        pieces = _add([_slice(whole, in_image, spans) for whole in state], term)
        return [_update(whole, piece, in_image) for whole, piece in zip(state, pieces, strict=True)]

    state = [lax.full_like(first, 0, dtype, shape)] * (1 + is_compensated)
    # The other two would keep a temporary for each unrolled tap.
    unroll = _UNROLLED_TAPS if product.target is Role.VALUES and not product.summed else 1
    with xla_axis.index_dtype(max([taps, *(rule.size for *_, rule in windows)])) as index:
        (_, (result, *_)), _ = lax.scan(
            lambda carry, _: ((carry[0] + 1, step(*carry)), None),
            (jnp.zeros((), index), state),
            length=taps,
            unroll=unroll,
        )
    return result


def _add(state: list[Array], term: Array) -> list[Array]:
    """Adds a term to a sum, or to a sum and its error by Kahan's method."""
    if len(state) == 1:
        return [state[0] + term]
    before, error = state
    term -= error
    after = before + term
    error = (after - before) - term
    # An infinite sum stays infinite, where its error would be NaN.
    return [after, jnp.where(jnp.isfinite(error), error, 0)]


def _read(x: Array, corner: list[Array], sizes: dict[int, int]) -> Array:
    """To slice a narrow float as such, XLA would keep a float32 copy of the whole array."""
    return xla.move_exactly(lambda x: _slice(x, corner, sizes), x)


def _slice(x: Array, corner: list[Array], sizes: dict[int, int]) -> Array:
    shape = [sizes.get(axis, size) for axis, size in enumerate(x.shape)]
    return lax.dynamic_slice(x, corner, shape, allow_negative_indices=False)


_update = functools.partial(lax.dynamic_update_slice, allow_negative_indices=False)
