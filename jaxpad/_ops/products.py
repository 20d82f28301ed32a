"""Window products: what most callers do with patches, without the patches."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core import dtypes
from jaxpad._core.dtypes import DType
from jaxpad._core.errors import BadTypeError, BadValueError, public
from jaxpad._core.products import Product, Role
from jaxpad._ops import arguments, checks, windows
from jaxpad._ops.arguments import Integers, Modes, Nested, Widths
from jaxpad._primitives.products import WindowProduct
from jaxpad._primitives.total import Total


@public
def window_sum(
    x: ArrayLike,
    weights: ArrayLike,
    *,
    axes: Integers,
    strides: Integers = 1,
    padding: Widths | str = "VALID",
    dilation: Integers = 1,
    mode: Modes = "constant",
    window_axis: int = -1,
    implementation: Implementation = None,
) -> Array:
    """Sums every window of an array with weights, which may differ from one window to the next.

    This is `unfold(x, ...) * weights`, summed over the window's dimensions. The patches are never
    in memory, forward or backward. Products are summed in float32 or wider, and rounded once.

    Args:
        x: The array. It may have size 1 on an axis that passes through.
        weights: An array of the patches' rank, whose window dimensions give the window's shape.
            It may have size 1 on any other axis, which shares it among channels or positions.
        axes: The spatial axes.
        strides: As in `unfold`.
        padding: As in `unfold`.
        dilation: As in `unfold`.
        mode: As in `unfold`. The constant is zero.
        window_axis: Where `weights` has the window's dimensions, as `unfold` would place them.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> weights = jnp.array([[1, 0], [0, 1], [1, 1]])  # three windows of two
        >>> print(jaxpad.window_sum(jnp.array([10, 20, 30, 40]), weights, axes=0))
        [10 30 70]
    """
    x, weights = arguments.array("x", x), arguments.array("weights", weights)
    sliding = windows.sliding(axes, strides, padding, dilation, mode, window_axis)
    return _window_sum(x, weights, sliding, routes.requested(implementation, x))


@public
def window_dot(
    x: ArrayLike,
    y: ArrayLike,
    window_shape: Integers,
    *,
    axes: Integers,
    channel_axis: Integers,
    strides: Integers = 1,
    padding: Widths | str = "VALID",
    dilation: Integers = 1,
    mode: Modes = "constant",
    window_axis: int = -1,
    implementation: Implementation = None,
) -> Array:
    """Takes the dot product of each element of every window with that window's own vector.

    This is `unfold(x, ...) * y`, summed over the channels, so the result has the patches' shape
    less the channels. The patches are never in memory, forward or backward. Products are summed in
    float32 or wider, and rounded once. Complex numbers are not conjugated.

    Args:
        x: The array that the window slides over.
        y: An array with the axes of `x`, and one element for each window along `axes`. Either
            array may have size 1 on any other axis.
        window_shape: The window's size along each of `axes`.
        axes: The spatial axes.
        channel_axis: The axis of `x` to sum over, or several.
        strides: As in `unfold`.
        padding: As in `unfold`.
        dilation: As in `unfold`.
        mode: As in `unfold`. The constant is zero.
        window_axis: As in `unfold`. It counts the channels among the axes.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> x = jnp.array([[1, 0], [0, 1], [1, 1]])  # three positions of two channels
        >>> print(jaxpad.window_dot(x, x, 3, axes=0, channel_axis=1, padding="SAME"))
        [[0 1 0]
         [0 1 1]
         [1 2 0]]
    """
    x, y = arguments.array("x", x), arguments.array("y", y)
    sliding = windows.sliding(axes, strides, padding, dilation, mode, window_axis)
    window = arguments.integers("window_shape", window_shape)
    channels = arguments.integers("channel_axis", channel_axis)
    return _window_dot(x, y, window, channels, sliding, routes.requested(implementation, x))


@jax.jit(static_argnums=(2, 3), inline=True)
def _window_sum(x: Array, weights: Array, sliding: windows.Sliding, route: Route) -> Array:
    axes, taps_at = windows.layout(sliding, x.ndim)
    if weights.ndim != x.ndim + len(axes):
        raise BadValueError(
            f"weights must have the patches' {x.ndim + len(axes)} axes: those of x, of shape "
            f"{x.shape}, with the window's {len(axes)} at axis {taps_at}. Got shape "
            f"{weights.shape}; give it size 1 on each axis along which it is shared."
        )
    window = tuple(checks.size(weights.shape, taps_at + i) for i in range(len(axes)))
    checks.at_least("the window's size in weights", window, axes, 1)
    product = Product(windows.index_map(x, window, sliding), Role.VALUES)
    _check_fits(product, x, "weights", weights)
    dtype, operands = _promote(x, weights)
    return WindowProduct(product, dtype, route=route)(*operands)


@jax.jit(static_argnums=(2, 3, 4, 5), inline=True)
def _window_dot(
    x: Array,
    y: Array,
    window: Nested[int],
    channel_axis: Nested[int],
    sliding: windows.Sliding,
    route: Route,
) -> Array:
    index_map = windows.index_map(x, window, sliding)
    channels = checks.axes(channel_axis, x.ndim, "channel_axis")
    if both := sorted(index_map.windows.keys() & channels):
        raise BadValueError(f"axis {both[0]} is in both channel_axis and axes={sliding.axes}")
    if y.ndim != x.ndim:
        raise BadValueError(f"y must have the {x.ndim} axes of x, got shapes {x.shape}, {y.shape}")
    product = Product(index_map, Role.WEIGHTS, channels)
    _check_fits(product, x, "y", y)
    dtype, (x, y) = _promote(x, y)
    x, y = _sum_lone_channels(x, y, channels), _sum_lone_channels(y, x, channels)
    result = WindowProduct(product, dtype, channels, route=route)(x, y)
    return lax.squeeze(result, list(map(index_map.position_axis, channels)))


def _check_fits(product: Product, x: Array, name: str, other: Array) -> None:
    role, index_map = product.operands[1], product.index_map
    for i, ((axis, is_tap), size) in enumerate(zip(product.axes(role), other.shape, strict=True)):
        rule = index_map.rules[axis]
        if is_tap or (size == 1 and (role is Role.WEIGHTS or not rule)):
            continue
        if rule and size != rule.positions:
            wanted = f"axis {axis} of x has {rule.positions} windows of {rule.taps}"
            mend = "Check padding, strides and window_axis."
        elif not rule and x.shape[axis] not in (1, size):
            wanted, mend = (
                f"axis {axis} of x has size {x.shape[axis]}",
                "They must match, or one be 1.",
            )
        else:
            continue
        raise BadValueError(
            f"{wanted}, but axis {i} of {name} has size {size}, in shapes {x.shape} and "
            f"{other.shape}. {mend}"
        )


def _promote(*arrays: Array) -> tuple[DType, list[Array]]:
    """The dtype of the arrays' product. Real floats keep their own, as the kernels widen them."""
    if any(dtypes.is_key(array.dtype) for array in arrays):
        raise BadTypeError("PRNG keys cannot be multiplied")
    try:
        dtype = jnp.result_type(*arrays)
    except ValueError as error:
        names = " and ".join(str(array.dtype) for array in arrays)
        raise BadValueError(f"JAX does not promote {names}; convert one with astype") from error

    def factor(x: Array) -> Array:
        if x.weak_type or not dtypes.is_float(dtype):
            return x.astype(dtype)
        # A narrow float would round an integer before it is multiplied.
        return x if dtypes.is_float(x.dtype) else x.astype(dtypes.accumulator(dtype))

    return dtype, list(map(factor, arrays))


def _sum_lone_channels(x: Array, other: Array, channels: tuple[int, ...]) -> Array:
    """Sums the channels that `other` lacks, as a product sums only over axes that both have."""
    lone = tuple(axis for axis in channels if other.shape[axis] == 1 != x.shape[axis])
    return Total(lone, route=Route.XLA)(x.astype(dtypes.accumulator(x.dtype))) if lone else x
