"""Nearest-neighbour upsampling and resizing."""

import functools
import numbers
from collections.abc import Sequence
from fractions import Fraction

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core.errors import public
from jaxpad._core.rules import FloatNearest, Nearest, Rule, Shape
from jaxpad._ops import arguments, checks
from jaxpad._ops.arguments import Integers, Nested
from jaxpad._primitives.gather import Gather, GatherTranspose


@public
def upsample_nearest(
    x: ArrayLike, factor: Integers, *, axes: Integers, implementation: Implementation = None
) -> Array:
    """Repeats each element along `axes`.

    Args:
        x: The array.
        factor: How often, for each of `axes`.
        axes: The spatial axes.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.upsample_nearest(jnp.arange(3), 2, axes=0))
        [0 0 1 1 2 2]
    """
    x = arguments.array("x", x)
    factors, named = arguments.integers("factor", factor), arguments.integers("axes", axes)
    return _upsample(x, factors, named, routes.requested(implementation, x))


@jax.jit(static_argnums=(1, 2, 3), inline=True)
def _upsample(x: Array, factor: Nested[int], axes: Nested[int], route: Route) -> Array:
    factors = checks.factors(factor, checks.axes(axes, x.ndim))
    if route is not Route.NATIVE:
        for axis in [axis for axis in factors if jax.export.is_symbolic_dim(x.shape[axis])]:
            x = x.repeat(factors.pop(axis), axis)
    rules = {axis: _repeat(checks.size(x.shape, axis), f) for axis, f in factors.items()}
    return Gather(checks.index_map(x, x.ndim, rules), route=route)(x)


@public
def upsample_nearest_transpose(
    g: ArrayLike, factor: Integers, *, axes: Integers, implementation: Implementation = None
) -> Array:
    """The transpose of `upsample_nearest`: sums each block.

    Args:
        g: The array.
        factor: The block's size along each of `axes`, which it must divide.
        axes: The spatial axes.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.upsample_nearest_transpose(jnp.arange(6), 2, axes=0))
        [1 5 9]
    """
    g = arguments.array("g", g)
    factors, named = arguments.integers("factor", factor), arguments.integers("axes", axes)
    return _upsample_transpose(g, factors, named, routes.requested(implementation, g))


@jax.jit(static_argnums=(1, 2, 3), inline=True)
def _upsample_transpose(g: Array, factor: Nested[int], axes: Nested[int], route: Route) -> Array:
    factors = checks.factors(factor, checks.axes(axes, g.ndim))
    rules = {axis: _repeat(checks.blocks(g.shape, axis, f), f) for axis, f in factors.items()}
    return GatherTranspose(checks.index_map(g, g.ndim, rules, transposed=True), route=route)(g)


def _repeat(size: int, factor: int) -> Nearest:
    return Nearest(size, size * factor, 1, 0, factor)


@public
def resize_nearest(
    x: ArrayLike,
    shape: Integers,
    *,
    axes: Integers,
    rule: str = "center",
    scale: float | Fraction | Sequence[float | Fraction] | None = None,
    implementation: Implementation = None,
) -> Array:
    """Resizes `axes` up or down, with indices in exact integer arithmetic.

    Args:
        x: The array.
        shape: The new size of each of `axes`.
        axes: The spatial axes.
        rule: From `n` elements to `m`, output `i` reads `(2*i + 1) * n // (2*m)` under
            `"center"`, and `i * n // m` under `"floor"`. `jax.image.resize` follows the first
            and PyTorch's `"nearest"` the second, in float32, so at a few sizes they differ.
        scale: Stands in for `m / n` on each axis, as PyTorch's `scale_factor` does. A float
            means the simplest fraction that rounds to it. Reads past the end take the last element.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.resize_nearest(jnp.arange(3), 5, axes=0))
        [0 0 1 2 2]
    """
    x = arguments.array("x", x)
    return _resize(
        x,
        arguments.integers("shape", shape),
        arguments.integers("axes", axes),
        arguments.choice("rule", rule, ("center", "floor")) == "center",
        None if scale is None else fractions(arguments.scales("scale", scale)),
        routes.requested(implementation, x),
    )


@jax.jit(static_argnums=(1, 2, 3, 4, 5), inline=True)
def _resize(
    x: Array,
    shape: Nested[int],
    axes: Nested[int],
    centred: bool,
    scale: Nested[Fraction | None],
    route: Route,
) -> Array:
    spatial = checks.axes(axes, x.ndim)
    sizes = checks.at_least("shape", shape, spatial, 0)
    scales: tuple[Fraction | None, ...] = checks.per_axis("scale", scale, spatial)
    rules = {
        axis: exact_rule(checks.size(x.shape, axis), positions, centred, ratio)
        for axis, positions, ratio in zip(spatial, sizes, scales, strict=True)
    }
    return Gather(checks.index_map(x, x.ndim, rules), route=route)(x)


@jax.jit(static_argnums=(1, 2, 3, 4, 5), inline=True)
def resize_in_float32(
    x: Array,
    shape: Shape,
    axes: Shape,
    centred: bool,
    scales: tuple[float, ...] | None,
    route: Route,
) -> Array:
    """`resize_nearest` with the indices of PyTorch and Paddle, for the ports."""
    rules: dict[int, Rule] = {}
    for number, (axis, positions) in enumerate(zip(axes, shape, strict=True)):
        size, scale = checks.size(x.shape, axis), scales[number] if scales else None
        exact = exact_rule(size, positions, centred, _simplest_fraction(scale) if scale else None)
        step = np.float32(1 / scale) if scale else np.float32(size) / np.float32(positions)
        rounded = FloatNearest(size, positions, float(step), centred)
        # For most sizes the two agree, and the exact rule's period makes it faster.
        rules[axis] = exact if rounded.agrees_with(exact) else rounded
    return Gather(checks.index_map(x, x.ndim, rules), route=route)(x)


def exact_rule(size: int, positions: int, centred: bool, scale: Fraction | None) -> Nearest:
    step = 1 / scale if scale else Fraction(size or 1, positions or 1)
    step = min(step, Fraction(2 * size or 1))  # a longer one overshoots just the same
    return Nearest(
        size, positions, 2 * step.numerator, centred * step.numerator, 2 * step.denominator
    )


def fractions(scale: Nested[float | Fraction]) -> Nested[Fraction]:
    return tuple(map(fractions, scale)) if isinstance(scale, tuple) else _simplest_fraction(scale)


@functools.lru_cache(maxsize=256, typed=True)
def _simplest_fraction(scale: float | Fraction) -> Fraction:
    if isinstance(scale, numbers.Rational):
        return Fraction(int(scale.numerator), int(scale.denominator))
    # 1.7 means 17/10 and 1 / 3 means a third, although neither float is.
    exact = Fraction(float(scale))
    for digits in range(1, 9):
        fraction = exact.limit_denominator(10**digits)
        if type(scale)(float(fraction)) == scale:
            return fraction
    return fraction or exact
