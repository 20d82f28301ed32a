"""Pixel unshuffle (space to depth) and pixel shuffle (depth to space)."""

import functools
import math
from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxpad import _regroup
from jaxpad._arguments import Checker, Integers
from jaxpad._index_map import Window
from jaxpad._routes import Implementation, Preference

_UNSHUFFLE = Checker("pixel_unshuffle")
_SHUFFLE = Checker("pixel_shuffle")
_LAYOUTS = "NCHW takes axes=(2, 3), channel_axis=1, and NHWC axes=(1, 2), channel_axis=-1."


def pixel_unshuffle(
    x: ArrayLike,
    factor: Integers,
    *,
    axes: Integers,
    channel_axis: int,
    order: str = "CRD",
    implementation: Implementation = None,
) -> Array:
    """Moves blocks of pixels into the channels. The inverse of `pixel_shuffle`.

    Args:
        x: The array.
        factor: The block's size along each of `axes`, which it must divide.
        axes: The spatial axes.
        channel_axis: The axis that grows.
        order: `"CRD"` orders the new channels `(c, *block)`, as PyTorch and Paddle do.
            `"DCR"` orders them `(*block, c)`, as TensorFlow does.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.pixel_unshuffle(jnp.arange(6)[None], 2, axes=1, channel_axis=0))
        [[0 2 4]
         [1 3 5]]
    """
    return _unshuffle(*_freeze(_UNSHUFFLE, x, factor, axes, channel_axis, order, implementation))


def pixel_shuffle(
    x: ArrayLike,
    factor: Integers,
    *,
    axes: Integers,
    channel_axis: int,
    order: str = "CRD",
    implementation: Implementation = None,
) -> Array:
    """Spreads channels over blocks of pixels. The inverse of `pixel_unshuffle`.

    Args:
        x: The array.
        factor: The block's size along each of `axes`. Their product must divide the channels.
        axes: The spatial axes.
        channel_axis: The axis that shrinks.
        order: `"CRD"` reads the channels as `(c, *block)`, as PyTorch and Paddle do.
            `"DCR"` reads them as `(*block, c)`, as TensorFlow does.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.pixel_shuffle(jnp.array([[0, 2], [1, 3]]), 2, axes=1, channel_axis=0))
        [[0 1 2 3]]
    """
    return _shuffle(*_freeze(_SHUFFLE, x, factor, axes, channel_axis, order, implementation))


def _freeze(
    check: Checker,
    x: Any,
    factor: Any,
    axes: Any,
    channel_axis: Any,
    order: Any,
    implementation: Any,
) -> tuple[Any, ...]:
    x = check.array("x", x)
    return (
        x,
        check.integers("factor", factor),
        check.integers("axes", axes),
        check.integers("channel_axis", channel_axis),
        check.choice("order", order, ("CRD", "DCR")) == "CRD",
        check.preference(implementation, x),
    )


def _blocks(
    check: Checker, x: Array, factor: Any, axes: Any, channel_axis: Any
) -> tuple[dict[int, int], int]:
    """The factor of each axis that has one above 1, and the channel axis."""
    axes, channel_axis = check.axes(axes, x.ndim), check.axis("channel_axis", channel_axis, x.ndim)
    if channel_axis in axes:
        raise check.error(
            f"channel_axis {channel_axis} is also among the spatial axes {axes}. {_LAYOUTS}"
        )
    return check.factors(factor, axes), channel_axis


def _tiling(blocks: int, factor: int) -> Window:
    return Window(blocks * factor, blocks, taps=factor, stride=factor)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4, 5), inline=True)
def _unshuffle(
    x: Array, factor: Any, axes: Any, channel_axis: Any, channel_major: bool, wish: Preference
) -> Array:
    check = _UNSHUFFLE
    factors, channel_axis = _blocks(check, x, factor, axes, channel_axis)
    rules = {
        axis: _tiling(check.blocks(x.shape, axis, f, _LAYOUTS), f) for axis, f in factors.items()
    }
    index_map = check.index_map(x, x.ndim, rules, tuple(rules), channel_axis + channel_major)
    return _regroup.regroup(x, index_map, channel_axis, wish, gathers=True)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4, 5), inline=True)
def _shuffle(
    x: Array, factor: Any, axes: Any, channel_axis: Any, channel_major: bool, wish: Preference
) -> Array:
    check = _SHUFFLE
    factors, channel_axis = _blocks(check, x, factor, axes, channel_axis)
    block = tuple(factors.values())
    channels, left_over = divmod(x.shape[channel_axis], math.prod(block))
    if left_over != 0:
        raise check.error(
            f"the {x.shape[channel_axis]} channels on axis {channel_axis} of shape {x.shape} are "
            f"not a multiple of {math.prod(block)}, the product of the factors {block}. {_LAYOUTS}"
        )
    rules = {axis: _tiling(check.size(x.shape, axis), f) for axis, f in factors.items()}
    split = (channels, *block) if channel_major else (*block, channels)
    cells = jax.ShapeDtypeStruct(
        (*x.shape[:channel_axis], *split, *x.shape[channel_axis + 1 :]), x.dtype
    )
    taps_at = channel_axis + channel_major
    index_map = check.index_map(cells, x.ndim, rules, tuple(rules), taps_at, transposed=True)
    return _regroup.regroup(x, index_map, channel_axis, wish, gathers=False)
