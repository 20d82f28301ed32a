"""Pixel unshuffle (space to depth) and pixel shuffle (depth to space)."""

import math

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core.errors import BadValueError, public
from jaxpad._core.rules import Window
from jaxpad._ops import arguments, checks
from jaxpad._ops.arguments import Integers, Nested
from jaxpad._primitives.regroup import Regroup

_LAYOUTS = "NCHW takes axes=(2, 3), channel_axis=1, and NHWC axes=(1, 2), channel_axis=-1."


@public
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
    return _call(x, factor, axes, channel_axis, order, implementation, gathers=True)


@public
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
    return _call(x, factor, axes, channel_axis, order, implementation, gathers=False)


def _call(
    x: ArrayLike,
    factor: Integers,
    axes: Integers,
    channel_axis: int,
    order: str,
    implementation: Implementation,
    gathers: bool,
) -> Array:
    x = arguments.array("x", x)
    return _regroup(
        x,
        arguments.integers("factor", factor),
        arguments.integers("axes", axes),
        arguments.integers("channel_axis", channel_axis),
        arguments.choice("order", order, ("CRD", "DCR")) == "CRD",
        gathers,
        routes.requested(implementation, x),
    )


@jax.jit(static_argnums=(1, 2, 3, 4, 5, 6), inline=True)
def _regroup(
    x: Array,
    factor: Nested[int],
    axes: Nested[int],
    channel_axis: Nested[int],
    channel_major: bool,
    gathers: bool,
    route: Route,
) -> Array:
    spatial, channels = checks.axes(axes, x.ndim), checks.axis("channel_axis", channel_axis, x.ndim)
    if channels in spatial:
        raise BadValueError(
            f"channel_axis {channels} is also among the spatial axes {spatial}. {_LAYOUTS}"
        )
    rules = {}
    for axis, f in checks.factors(factor, spatial).items():
        count = checks.blocks(x.shape, axis, f, _LAYOUTS) if gathers else checks.size(x.shape, axis)
        rules[axis] = Window(count * f, count, taps=f, stride=f)
    image, block = list(x.shape), tuple(rule.taps for rule in rules.values())
    if not gathers:
        image[channels], left_over = divmod(x.shape[channels], math.prod(block))
        if left_over != 0:
            raise BadValueError(
                f"the {x.shape[channels]} channels on axis {channels} of shape {x.shape} are not "
                f"a multiple of {math.prod(block)}, the product of the factors {block}. {_LAYOUTS}"
            )
        image = [rules[axis].size if axis in rules else size for axis, size in enumerate(image)]
    like = jax.ShapeDtypeStruct(image, x.dtype)
    index_map = checks.index_map(like, x.ndim, rules, tuple(rules), channels + channel_major)
    return Regroup(index_map, channels, gathers, route=route)(x) if rules else x
