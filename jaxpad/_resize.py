"""Nearest-neighbour upsampling and resizing."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxpad import _primitives
from jaxpad._arguments import Checker, Integers
from jaxpad._boundary import Mode
from jaxpad._index_map import Nearest, Window
from jaxpad._routes import Implementation, Preference

_UPSAMPLE = Checker("upsample_nearest")
_UPSAMPLE_TRANSPOSE = Checker("upsample_nearest_transpose")
_RESIZE = Checker("resize_nearest")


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
    return _upsample(*_freeze(_UPSAMPLE, "x", x, factor, axes, implementation))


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
    return _upsample_transpose(*_freeze(_UPSAMPLE_TRANSPOSE, "g", g, factor, axes, implementation))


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
            `"center"`, as in `jax.image.resize`, and `i * n // m` under `"floor"`, as in
            PyTorch's `"nearest"`.
        scale: Stands in for `m / n` on each axis, as PyTorch's `scale_factor` does. A float
            means the simplest fraction that rounds to it. Reads past the end take the last element.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.resize_nearest(jnp.arange(3), 5, axes=0))
        [0 0 1 2 2]
    """
    check = _RESIZE
    x = check.array("x", x)
    return _resize(
        x,
        check.integers("shape", shape),
        check.integers("axes", axes),
        check.choice("rule", rule, ("center", "floor")) == "center",
        None if scale is None else _fractions(check.scales("scale", scale)),
        check.preference(implementation, x),
    )


def _freeze(
    check: Checker, name: str, x: Any, factor: Any, axes: Any, implementation: Any
) -> tuple[Any, ...]:
    x = check.array(name, x)
    wish = check.preference(implementation, x)
    return x, check.integers("factor", factor), check.integers("axes", axes), wish


def _repeat(size: int, factor: int) -> Nearest:
    return Nearest(size, size * factor, 1, 0, factor)


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _upsample(x: Array, factor: Any, axes: Any, wish: Preference) -> Array:
    check = _UPSAMPLE
    factors = check.factors(factor, check.axes(axes, x.ndim))
    rules = {axis: _repeat(check.size(x.shape, axis), f) for axis, f in factors.items()}
    return _primitives.gather(x, None, check.index_map(x, x.ndim, rules), wish)


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _upsample_transpose(g: Array, factor: Any, axes: Any, wish: Preference) -> Array:
    check = _UPSAMPLE_TRANSPOSE
    factors = check.factors(factor, check.axes(axes, g.ndim))
    rules = {axis: _repeat(check.blocks(g.shape, axis, f), f) for axis, f in factors.items()}
    return _primitives.gather_transpose(g, check.index_map(g, g.ndim, rules, transposed=True), wish)


def _fractions(scale: Any) -> Any:
    return tuple(map(_fractions, scale)) if isinstance(scale, tuple) else _simplest_fraction(scale)


@functools.lru_cache(maxsize=256, typed=True)
def _simplest_fraction(scale: Any) -> Fraction:
    if isinstance(scale, numbers.Rational):
        return Fraction(int(scale.numerator), int(scale.denominator))
    # 1.7 means 17/10 and 1 / 3 means a third, although neither float is.
    exact = Fraction(float(scale))
    for digits in range(1, 9):
        fraction = exact.limit_denominator(10**digits)
        if type(scale)(float(fraction)) == scale:
            return fraction
    return fraction or exact


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4, 5), inline=True)
def _resize(x: Array, shape: Any, axes: Any, center: bool, scales: Any, wish: Preference) -> Array:
    check = _RESIZE
    axes = check.axes(axes, x.ndim)
    sizes, scales = check.at_least("shape", shape, axes, 0), check.per_axis("scale", scales, axes)
    before, rules, after = {}, {}, {}
    for axis, positions, scale in zip(axes, sizes, scales, strict=True):
        size = check.size(x.shape, axis)
        step = 1 / scale if scale else Fraction(size or 1, positions or 1)
        step = min(step, Fraction(2 * size or 1))  # a longer one overshoots just the same
        rule = Nearest(
            size, positions, 2 * step.numerator, center * step.numerator, 2 * step.denominator
        )
        if size and positions and rule.read(positions - 1) >= size:
            # The first position that overshoots reads an edge pad, and the others repeat it.
            last = math.ceil(size / step - Fraction(center, 2))
            rule = dataclasses.replace(rule, size=rule.read(last) + 1, positions=last + 1)
            before[axis] = Window(size, rule.size, mode=Mode.EDGE)
            after[axis] = Window(rule.positions, positions, mode=Mode.EDGE)
        rules[axis] = rule
    for steps in (before, rules, after):
        x = _primitives.gather(x, None, check.index_map(x, x.ndim, steps), wish)
    return x
