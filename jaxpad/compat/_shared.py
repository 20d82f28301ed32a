"""The translation that PyTorch and Paddle have in common."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

import jaxpad
from jaxpad._arguments import Checker

Size = int | Sequence[int]
Scale = float | Sequence[float]
Pair = tuple[int, int]

_PAD_MODES = ("constant", "reflect", "replicate", "circular")
_ALTERNATIVES = {
    "linear": 'jax.image.resize(method="linear")',
    "bilinear": 'jax.image.resize(method="linear")',
    "trilinear": 'jax.image.resize(method="linear")',
    "bicubic": 'jax.image.resize(method="cubic")',
    "lanczos": 'jax.image.resize(method="lanczos3")',
    "area": "jax.lax.reduce_window",
}


def rank(check: Checker, x: Any, least: int, most: float = math.inf) -> int:
    if not hasattr(x, "ndim"):
        raise check.error(f"the input must be an array, got {type(x).__name__}", TypeError)
    if not least <= x.ndim <= most:
        wanted = {least: "", math.inf: " or more"}.get(most, f" to {most}")
        raise check.error(f"the input must have {least}{wanted} axes, got shape {x.shape}")
    return x.ndim


def integers(check: Checker, name: str, value: Any, *lengths: int) -> tuple[int, ...]:
    """A list of one of `lengths`. One int fills the first."""
    values: Any = value if type(value) is int else check.integers(name, value)
    if type(values) is int:
        return (values,) * lengths[0]
    if len(values) not in lengths or tuple in map(type, values):
        wanted = " or ".join(map(str, lengths))
        raise check.error(f"{name} must be an int or a list of {wanted}, got {value!r}")
    return values


def pad_pairs(check: Checker, pad: Any, mode: str, ndim: int) -> tuple[Pair, ...]:
    """The `(lo, hi)` pairs of a flat list, in the list's own order."""
    if mode not in _PAD_MODES:
        raise check.error(f"mode must be one of {_PAD_MODES}, got {mode!r}")
    flat = check.integers("pad", pad)
    if type(flat) is int or tuple in map(type, flat):
        raise check.error(f"pad must be a list of ints, two for each axis, got {pad!r}", TypeError)
    if len(flat) % 2 or len(flat) > 2 * ndim:
        raise check.error(
            "pad must hold two widths for each padded axis, of which there are at most "
            f"{ndim}, got {flat}"
        )
    return tuple(zip(flat[::2], flat[1::2], strict=True))


# The next two are jitted because an eager reshape would copy the whole array.
@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4), inline=True)
def im2col(x: Array, window: Pair, strides: Pair, padding: Any, dilation: Pair) -> Array:
    """`(..., C, H, W)` to `(..., C * kh * kw, L)`."""
    patches = jaxpad.unfold(x, window, **_sliding(strides, padding, dilation))
    # In an explicit mesh, one reshape that merged both groups would lose the channels' sharding.
    return lax.collapse(lax.collapse(patches, -2), -4, -1)


@functools.partial(jax.jit, static_argnums=(0, 2, 3, 4, 5, 6), inline=True)
def col2im(
    check: Checker, x: Array, size: Pair, window: Pair, strides: Pair, padding: Any, dilation: Pair
) -> Array:
    """`(..., C * kh * kw, L)` to `(..., C, H, W)`."""
    sliding = _sliding(strides, padding, dilation)
    if min(size) < 0:
        raise check.error(f"the output's size must not be negative, got {size}")
    try:
        plane = jax.eval_shape(lambda: jaxpad.unfold(jnp.zeros(size), window, **sliding))
    except ValueError as error:
        raise check.error(f"an output of size {size} has no such windows: {error}") from None
    *batch, rows, columns = x.shape
    taps, counts = math.prod(window), plane.shape[-2:]
    if rows % taps != 0 or columns != math.prod(counts):
        raise check.error(
            f"an output of size {size} has {counts[0]} x {counts[1]} windows of {window}, "
            f"so the input's shape must end in (channels * {taps}, {math.prod(counts)}), "
            f"got {x.shape}"
        )
    patches = x.reshape(*batch, rows // taps, *window, columns)
    return jaxpad.fold(patches.reshape(*patches.shape[:-1], *counts), size, **sliding)


def _sliding(strides: Pair, padding: Any, dilation: Pair) -> dict[str, Any]:
    layout = {"axes": (-2, -1), "window_axis": -3}
    return {"strides": strides, "padding": padding, "dilation": dilation, **layout}


def nearest_rule(check: Checker, mode: str, rules: dict[str, str], smooths: bool) -> str:
    """`smooths` says that an option was set which only the other modes take."""
    if mode in _ALTERNATIVES:
        raise check.error(f"mode {mode!r} computes new values; use {_ALTERNATIVES[mode]}")
    if mode not in rules:
        raise check.error(f"mode must be one of {tuple(rules)}, got {mode!r}")
    if smooths:
        raise check.error(f"align_corners and antialias do not apply to mode {mode!r}")
    return rules[mode]


def target(
    check: Checker, sizes: Sequence[int], size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[tuple[int, ...], tuple[float, ...] | None]:
    """The spatial shape after `interpolate`, and the scales from which its indices come."""
    if (size is None) == (scale_factor is None):
        raise check.error(
            f"give exactly one of size and scale_factor, got {size} and {scale_factor}"
        )
    scales = None
    if size is None:
        scales = check.scales("scale_factor", scale_factor)
        if type(scales) is not tuple:
            scales = (float(scales),) * len(sizes)
        elif len(scales) == len(sizes) and tuple not in map(type, scales):
            scales = tuple(map(float, scales))
        else:
            raise check.error(
                f"scale_factor must be a number or a list of {len(sizes)}, got {scale_factor}"
            )
        # Both frameworks round the product as a double, so 90 * 0.7 is 62.
        shape = tuple([int(n * scale) for n, scale in zip(sizes, scales, strict=True)])
    elif recompute:
        raise check.error(f"recompute_scale_factor needs scale_factor, got size={size}")
    else:
        shape = integers(check, "size", size, len(sizes))
    if min(shape) < 1:
        raise check.error(f"the output's sizes must be positive, got {shape} from {sizes}")
    return shape, None if recompute else scales


def resize(x: Array, shape: Size, axes: Size, rule: str, scales: tuple[float, ...] | None) -> Array:
    if scales and not any([scale % 1 for scale in scales]):
        # The same result under either rule, from a call that has less to work out.
        return jaxpad.upsample_nearest(x, tuple(map(int, scales)), axes=axes)
    return jaxpad.resize_nearest(x, shape, axes=axes, rule=rule, scale=scales)
