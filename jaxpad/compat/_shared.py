"""The translation that PyTorch and Paddle have in common."""

import math
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

import jaxpad
from jaxpad._core.errors import BadTypeError, BadValueError
from jaxpad._ops import arguments

Size = int | Sequence[int]
Scale = float | Sequence[float]
Pair = tuple[int, int]

_PAD_MODES = ("constant", "reflect", "replicate", "circular")


def rank(x: Array, least: int, most: float = math.inf) -> int:
    if not hasattr(x, "ndim"):
        raise BadTypeError(f"the input must be an array, got {type(x).__name__}")
    if not least <= x.ndim <= most:
        wanted = {least: "", math.inf: " or more"}.get(most, f" to {most}")
        raise BadValueError(f"the input must have {least}{wanted} axes, got shape {x.shape}")
    return x.ndim


def integers(name: str, value: object, *lengths: int) -> tuple[int, ...]:
    """A list of one of `lengths`. One int fills the first."""
    values = arguments.integers(name, value)
    if isinstance(values, int):
        return (values,) * lengths[0]
    if len(values) not in lengths or tuple in map(type, values):
        wanted = " or ".join(map(str, lengths))
        raise BadValueError(f"{name} must be an int or a list of {wanted}, got {value!r}")
    return cast(tuple[int, ...], values)


def pad_pairs(pad: Sequence[int], mode: str, ndim: int) -> tuple[Pair, ...]:
    """The `(lo, hi)` pairs of a flat list, in the list's own order."""
    if mode not in _PAD_MODES:
        raise BadValueError(f"mode must be one of {_PAD_MODES}, got {mode!r}")
    flat = arguments.integers("pad", pad)
    if isinstance(flat, int) or tuple in map(type, flat):
        raise BadTypeError(f"pad must be a list of ints, two for each axis, got {pad!r}")
    if len(flat) % 2 or len(flat) > 2 * ndim:
        raise BadValueError(
            "pad must hold two widths for each padded axis, of which there are at most "
            f"{ndim}, got {flat}"
        )
    return cast(tuple[Pair, ...], tuple(zip(flat[::2], flat[1::2], strict=True)))


# The next two are jitted because an eager reshape would copy the whole array.
@jax.jit(static_argnums=(1, 2, 3, 4), inline=True)
def im2col(x: Array, window: Pair, strides: Pair, padding: Any, dilation: Pair) -> Array:
    """`(..., C, H, W)` to `(..., C * kh * kw, L)`."""
    patches = jaxpad.unfold(x, window, **_sliding(strides, padding, dilation))
    # In an explicit mesh, one reshape that merged both groups would lose the channels' sharding.
    return lax.collapse(lax.collapse(patches, -2), -4, -1)


@jax.jit(static_argnums=(1, 2, 3, 4, 5), inline=True)
def col2im(
    x: Array, size: Pair, window: Pair, strides: Pair, padding: Any, dilation: Pair
) -> Array:
    """`(..., C * kh * kw, L)` to `(..., C, H, W)`."""
    sliding = _sliding(strides, padding, dilation)
    if min(size) < 0:
        raise BadValueError(f"the output's size must not be negative, got {size}")
    try:
        plane = jax.eval_shape(lambda: jaxpad.unfold(jnp.zeros(size), window, **sliding))
    except ValueError as error:
        raise BadValueError(f"an output of size {size} has no such windows: {error}") from None
    *batch, rows, columns = x.shape
    taps, counts = math.prod(window), plane.shape[-2:]
    if rows % taps != 0 or columns != math.prod(counts):
        raise BadValueError(
            f"an output of size {size} has {counts[0]} x {counts[1]} windows of {window}, "
            f"so the input's shape must end in (channels * {taps}, {math.prod(counts)}), "
            f"got {x.shape}"
        )
    patches = x.reshape(*batch, rows // taps, *window, columns)
    return jaxpad.fold(patches.reshape(*patches.shape[:-1], *counts), size, **sliding)


def _sliding(strides: Pair, padding: Any, dilation: Pair) -> dict[str, Any]:
    layout = {"axes": (-2, -1), "window_axis": -3}
    return {"strides": strides, "padding": padding, "dilation": dilation, **layout}
