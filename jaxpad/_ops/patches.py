"""Unfold (im2col) and fold (col2im)."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core import dtypes
from jaxpad._core.dtypes import DType
from jaxpad._core.errors import BadTypeError, BadValueError, public
from jaxpad._core.index_map import IndexMap
from jaxpad._core.rules import Shape
from jaxpad._ops import arguments, checks, fills, windows
from jaxpad._ops.arguments import Integers, Modes, Nested, Widths
from jaxpad._primitives import sharding
from jaxpad._primitives.gather import GatherTranspose


@public
def unfold(
    x: ArrayLike,
    window_shape: Integers,
    *,
    axes: Integers,
    strides: Integers = 1,
    padding: Widths | str = "VALID",
    dilation: Integers = 1,
    mode: Modes = "constant",
    constant_values: fills.Fills = 0,
    window_axis: int = -1,
    implementation: Implementation = None,
) -> Array:
    """Copies out every window of an array.

    Each of `axes` becomes a count of windows. The window's own dimensions go in as one block,
    in the order of `axes`, where `jnp.expand_dims(x, window_axis)` would put one.

    Patches take as much memory as one copy of `x` for each element of the window, and so does
    their gradient. To multiply them by something and sum, use `window_sum` or `window_dot`, which
    never write them.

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
    x = arguments.array("x", x)
    sliding = windows.sliding(axes, strides, padding, dilation, mode, window_axis)
    window = arguments.integers("window_shape", window_shape)
    values = fills.normalise(constant_values, x.dtype, sliding.modes)
    return _unfold(x, values, window, sliding, routes.requested(implementation, x))


@jax.jit(static_argnums=(2, 3, 4), inline=True)
def _unfold(
    x: Array,
    values: Nested[fills.Fill],
    window: Nested[int],
    sliding: windows.Sliding,
    route: Route,
) -> Array:
    axes, _ = windows.layout(sliding, x.ndim)
    return fills.gather(x, values, axes, windows.index_map(x, window, sliding), route)


@public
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
    patches = arguments.array("patches", patches)
    if weights is not None:
        weights = arguments.array(
            "weights", jnp.asarray(weights) if isinstance(weights, (list, tuple)) else weights
        )
    sliding = windows.sliding(axes, strides, padding, dilation, mode, window_axis)
    mean = arguments.choice("reduce", reduce, ("sum", "mean")) == "mean"
    route = routes.requested(implementation, patches)
    return _fold(patches, weights, arguments.integers("shape", shape), sliding, mean, route)


@jax.jit(static_argnums=(2, 3, 4, 5), inline=True)
def _fold(
    patches: Array,
    weights: Array | None,
    shape: Nested[int],
    sliding: windows.Sliding,
    mean: bool,
    route: Route,
) -> Array:
    count = len(sliding.axes) if isinstance(sliding.axes, tuple) else 1
    ndim = patches.ndim - count
    # The least rank of an image that has these axes.
    least = max([count, *(max(a + 1, -a) for a in jax.tree.leaves(sliding.axes))])
    if ndim < least:
        raise BadValueError(
            f"patches must have a position axis and a window axis for each of axes={sliding.axes}, "
            f"and the image's other axes: {least + count} or more in all, got shape "
            f"{patches.shape}. If the positions were merged into one axis, reshape them apart."
        )
    axes, taps_at = windows.layout(sliding, ndim)
    window_shape = tuple(checks.size(patches.shape, taps_at + i) for i in range(count))
    checks.at_least("the window's size in patches", window_shape, axes, 1)
    sizes = checks.at_least("shape", shape, axes, 0)
    rules = windows.rules(axes, sizes, window_shape, sliding)
    index_map = checks.index_map(patches, ndim, rules, axes, taps_at, transposed=True)
    for axis, rule in rules.items():
        found = checks.size(patches.shape, index_map.position_axis(axis))
        if found != rule.positions:
            raise BadValueError(
                f"axis {axis} of size {rule.size} has {rule.positions} windows of {rule.taps}, but "
                f"patches of shape {patches.shape} hold {found}. Pass the strides, padding, "
                "dilation and window_axis that unfold took."
            )
    if weights is None and not mean:
        return GatherTranspose(index_map, route=route)(patches)
    if mean:
        _check_covered(index_map)
    dtype, weights = _promote(patches, weights, window_shape, mean)
    weights = lax.broadcast_in_dim(
        weights,
        (1,) * taps_at + weights.shape + (1,) * (ndim - taps_at),
        range(taps_at, taps_at + count),
    )
    return _weighted(GatherTranspose(index_map, dtype, mean, route=route), patches, weights)


# Not inlined, so that an eager gradient is one program, with no transfer from the host.
@jax.jit(static_argnums=0)
def _weighted(fold: GatherTranspose, patches: Array, weights: Array) -> Array:
    return fold(patches, weights)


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
        raise BadValueError(
            f'reduce="mean" needs every element in some window, but element {index} of axis '
            f"{axis} (size {rule.size}) lies in none: {cause}"
        )


def _promote(
    patches: Array, weights: Array | None, window_shape: Shape, mean: bool
) -> tuple[DType, Array]:
    """The result's dtype, and the weights at the precision in which the sum is taken."""
    if any(array is not None and dtypes.is_key(array.dtype) for array in (patches, weights)):
        raise BadTypeError("PRNG keys cannot be multiplied or averaged")
    if weights is None:
        dtype, weights = dtypes.inexact(patches.dtype), jnp.ones((1,) * len(window_shape), bool)
    elif weights.shape != window_shape:
        raise BadValueError(
            f"weights must have the window's shape {window_shape}, got {weights.shape}"
        )
    else:
        # Narrow weights must not narrow integers whose values they cannot hold.
        is_held = patches.dtype.itemsize == 1 and not mean
        dtype = patches.dtype if is_held else dtypes.inexact(patches.dtype)
        dtype = dtypes.promote(dtype, weights.dtype)
    wide = dtypes.accumulator(dtype)
    weights = sharding.reshard(weights, jax.typeof(weights).sharding.mesh, [None] * weights.ndim)
    return dtype, weights.astype(
        wide if dtypes.is_complex(weights.dtype) else jnp.finfo(wide).dtype
    )
