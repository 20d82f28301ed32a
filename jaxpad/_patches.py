"""Unfold (im2col) and fold (col2im)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpad import _blend, _dtypes, _fill, _primitives, _sharding, _sliding
from jaxpad._arguments import Checker, Integers, Modes, Widths
from jaxpad._index_map import IndexMap
from jaxpad._routes import Implementation, Preference
from jaxpad._sliding import Sliding

_UNFOLD = Checker("unfold")
_FOLD = Checker("fold")

# Not inlined, so that an eager gradient is one program, with no transfer from the host.
_blend_call = jax.jit(_blend.blend, static_argnums=(2, 3), static_argnames=("mean", "dtype"))


def unfold(
    x: ArrayLike,
    window_shape: Integers,
    *,
    axes: Integers,
    strides: Integers = 1,
    padding: Widths | str = "VALID",
    dilation: Integers = 1,
    mode: Modes = "constant",
    constant_values: _fill.Fills = 0,
    window_axis: int = -1,
    implementation: Implementation = None,
) -> Array:
    """Copies out every window of an array.

    Each of `axes` becomes a count of windows. The window's own dimensions go in as one block,
    in the order of `axes`, where `jnp.expand_dims(x, window_axis)` would put one.

    Args:
        x: The array.
        window_shape: The window's size along each of `axes`.
        axes: The spatial axes.
        strides: The step from one window to the next.
        padding: One width, a width or a `(lo, hi)` pair for each of `axes`, `"VALID"`, `"SAME"`
            or `"SAME_LOWER"` as in `lax`, or `"COVER"`: the least padding at the high end with
            which a window reaches the last element.
        dilation: The step between a window's elements.
        mode: How the padding is filled, as in `pad`.
        constant_values: The fill, as in `pad`.
        window_axis: Where the window's dimensions go.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.unfold(jnp.arange(5), 3, axes=0, strides=2))
        [[0 1 2]
         [2 3 4]]
    """
    check = _UNFOLD
    x = check.array("x", x)
    sliding = _sliding.freeze(check, axes, strides, padding, dilation, mode, window_axis)
    window_shape = check.integers("window_shape", window_shape)
    fills = _fill.normalise(check, constant_values, x.dtype, sliding.modes)
    return _unfold(x, fills, window_shape, sliding, check.preference(implementation, x))


def fold(
    patches: ArrayLike,
    shape: Integers,
    *,
    axes: Integers,
    strides: Integers = 1,
    padding: Widths | str = "VALID",
    dilation: Integers = 1,
    mode: Modes = "constant",
    window_axis: int = -1,
    reduce: str = "sum",
    weights: ArrayLike | None = None,
    implementation: Implementation = None,
) -> Array:
    """Adds windows back onto an image: the transpose of `unfold`.

    Args:
        patches: An array laid out as `unfold` returns it.
        shape: The image's size along each of `axes`.
        axes: The image's spatial axes, as given to `unfold`.
        strides: As given to `unfold`.
        padding: As given to `unfold`.
        dilation: As given to `unfold`.
        mode: As given to `unfold`.
        window_axis: As given to `unfold`.
        reduce: `"sum"`, or `"mean"` to divide by the summed weights. A mean is 0 where they sum
            to zero, and raises if some element lies in no window.
        weights: An array of the window's shape that multiplies each patch. With weights or a
            mean, the work is done in float32 or wider, and integers give a float result.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> patches = jaxpad.unfold(jnp.arange(5), 3, axes=0, strides=2)
        >>> print(jaxpad.fold(patches, 5, axes=0, strides=2))
        [0 1 4 3 4]
        >>> print(jaxpad.fold(patches, 5, axes=0, strides=2, reduce="mean"))
        [0. 1. 2. 3. 4.]
    """
    check = _FOLD
    patches = check.array("patches", patches)
    if weights is not None:
        weights = check.array(
            "weights", jnp.asarray(weights) if isinstance(weights, (list, tuple)) else weights
        )
    sliding = _sliding.freeze(check, axes, strides, padding, dilation, mode, window_axis)
    mean = check.choice("reduce", reduce, ("sum", "mean")) == "mean"
    wish = check.preference(implementation, patches)
    return _fold(patches, weights, check.integers("shape", shape), sliding, mean, wish)


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def _unfold(x: Array, fills: Any, window_shape: Any, sliding: Sliding, wish: Preference) -> Array:
    check = _UNFOLD
    axes = check.axes(sliding.axes, x.ndim)
    taps_at = check.axis("window_axis", sliding.window_axis, x.ndim + 1)
    sizes = [check.size(x.shape, axis) for axis in axes]
    window_shape = check.at_least("window_shape", window_shape, axes, 1)
    rules = _sliding.rules(check, axes, sizes, window_shape, sliding)
    index_map = check.index_map(x, x.ndim, rules, axes, taps_at)
    return _fill.gather(check, x, fills, axes, index_map, wish)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5), inline=True)
def _fold(
    patches: Array,
    weights: Array | None,
    shape: Any,
    sliding: Sliding,
    mean: bool,
    wish: Preference,
) -> Array:
    check = _FOLD
    count = len(sliding.axes) if isinstance(sliding.axes, tuple) else 1
    ndim = patches.ndim - count
    if ndim < count:
        raise check.error(
            f"patches must have a position axis and a window axis for each of axes={sliding.axes}, "
            f"got shape {patches.shape}"
        )
    axes = check.axes(sliding.axes, ndim)
    taps_at = check.axis("window_axis", sliding.window_axis, ndim + 1)
    window_shape = tuple(check.size(patches.shape, taps_at + i) for i in range(count))
    check.at_least("the window's size in patches", window_shape, axes, 1)
    sizes = check.at_least("shape", shape, axes, 0)
    rules = _sliding.rules(check, axes, sizes, window_shape, sliding)
    index_map = check.index_map(patches, ndim, rules, axes, taps_at, transposed=True)
    for axis, rule in rules.items():
        found = check.size(patches.shape, index_map.position_axis(axis))
        if found != rule.positions:
            raise check.error(
                f"axis {axis} of size {rule.size} has {rule.positions} windows of {rule.taps}, but "
                f"patches of shape {patches.shape} hold {found}. Pass the strides, padding, "
                "dilation and window_axis that unfold took."
            )
    if weights is None and not mean:
        return _primitives.gather_transpose(patches, index_map, wish)
    if mean:
        _check_covered(index_map)
    dtype, weights = _promote(patches, weights, window_shape)
    weights = lax.broadcast_in_dim(
        weights,
        (1,) * taps_at + weights.shape + (1,) * (ndim - taps_at),
        range(taps_at, taps_at + count),
    )
    return _blend_call(patches, weights, index_map, wish, mean=mean, dtype=dtype)


def _check_covered(index_map: IndexMap) -> None:
    for axis, rule in index_map.windows.items():
        if (index := rule.first_unread()) is None:
            continue
        if index >= rule.coordinates.stop:
            cause = 'the windows stop short of the tail; use padding="COVER" here and in unfold'
        elif index < rule.coordinates.start:
            cause = "negative padding crops it away"
        else:
            cause = f"stride {rule.stride} and dilation {rule.dilation} leave gaps"
        raise _FOLD.error(
            f'reduce="mean" needs every element in some window, but element {index} of axis '
            f"{axis} (size {rule.size}) lies in none: {cause}"
        )


def _promote(
    patches: Array, weights: Array | None, window_shape: tuple[int, ...]
) -> tuple[Any, Array]:
    """The result's dtype, and the weights at the precision in which the sum is taken."""
    if any(array is not None and _dtypes.is_key(array.dtype) for array in (patches, weights)):
        raise _FOLD.error("PRNG keys cannot be multiplied or averaged", TypeError)
    if weights is None:
        dtype, weights = _dtypes.inexact(patches.dtype), jnp.ones((1,) * len(window_shape), bool)
    elif weights.shape != window_shape:
        raise _FOLD.error(
            f"weights must have the window's shape {window_shape}, got {weights.shape}"
        )
    else:
        dtype = _dtypes.promote(patches.dtype, weights.dtype)
    wide = _dtypes.accumulator(dtype)
    weights = _sharding.reshard(weights, dict.fromkeys(range(weights.ndim)))
    return dtype, weights.astype(
        wide if _dtypes.is_complex(weights.dtype) else jnp.finfo(wide).dtype
    )
