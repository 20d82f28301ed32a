"""Padding and its transpose."""

import functools
from typing import Any

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxpad import _fill, _primitives
from jaxpad._arguments import Checker, Integers, Modes, Widths
from jaxpad._index_map import IndexMap, Window
from jaxpad._routes import Implementation, Preference

_PAD = Checker("pad")
_PAD_TRANSPOSE = Checker("pad_transpose")


def pad(
    x: ArrayLike,
    pad_width: Widths,
    mode: Modes = "constant",
    *,
    axes: Integers | None = None,
    constant_values: _fill.Fills = 0,
    reflect_type: str = "even",
    implementation: Implementation = None,
) -> Array:
    """Extends or crops an array. `a b c d` extended by two on each side gives:

        "constant", "zeros"      v v a b c d v v
        "reflect"                c b a b c d c b
        "symmetric"              b a a b c d d c
        "edge", "replicate"      a a a b c d d d
        "wrap", "circular"       c d a b c d a b

    Args:
        x: The array.
        pad_width: One width, one `(lo, hi)` pair, or a pair for each of `axes`. A width may
            exceed the axis. A negative one crops the extended axis.
        mode: One name, or one for each of `axes`.
        axes: The axes to pad. None means all.
        constant_values: The fill, spelled like `pad_width`. It may be traced.
        reflect_type: Only `"even"`, the default of `jnp.pad`.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.pad(jnp.arange(4), (2, 1), "reflect"))
        [2 1 0 1 2 3 2]
    """
    check = _PAD
    if reflect_type != "even":
        check.choice("reflect_type", reflect_type, ("even",), "use jnp.pad for 'odd'")
    x = check.array("x", x)
    widths, modes, axes = freeze(check, pad_width, mode, axes)
    fills = _fill.normalise(check, constant_values, x.dtype, modes)
    return _pad(x, fills, widths, modes, axes, check.preference(implementation, x))


def pad_transpose(
    g: ArrayLike,
    pad_width: Widths,
    mode: Modes = "constant",
    *,
    axes: Integers | None = None,
    implementation: Implementation = None,
) -> Array:
    """The transpose of `pad`: adds each border cell onto the element that it was copied from.

    Args:
        g: An array of the padded shape.
        pad_width: As given to `pad`.
        mode: As given to `pad`.
        axes: As given to `pad`.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.

    Examples:
        >>> print(jaxpad.pad_transpose(jnp.array([10, 1, 2, 3, 20]), 1, "wrap"))
        [21  2 13]
    """
    check = _PAD_TRANSPOSE
    g = check.array("g", g)
    arguments = freeze(check, pad_width, mode, axes)
    return _pad_transpose(g, *arguments, check.preference(implementation, g))


def freeze(check: Checker, pad_width: Any, mode: Any, axes: Any) -> tuple[Any, Any, Any]:
    axes = None if axes is None else check.integers("axes", axes)
    return check.integers("pad_width", pad_width), check.modes(mode), axes


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5), inline=True)
def _pad(x: Array, fills: Any, widths: Any, modes: Any, axes: Any, wish: Preference) -> Array:
    axes, index_map = build_map(_PAD, x, widths, modes, axes, transposed=False)
    return _fill.gather(_PAD, x, fills, axes, index_map, wish)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4), inline=True)
def _pad_transpose(g: Array, widths: Any, modes: Any, axes: Any, wish: Preference) -> Array:
    _, index_map = build_map(_PAD_TRANSPOSE, g, widths, modes, axes, transposed=True)
    return _primitives.gather_transpose(g, index_map, wish)


def build_map(
    check: Checker, x: Array, widths: Any, modes: Any, axes: Any, *, transposed: bool
) -> tuple[tuple[int, ...], IndexMap]:
    axes = tuple(range(x.ndim)) if axes is None else check.axes(axes, x.ndim)
    widths, modes = check.pairs("pad_width", widths, axes), check.per_axis("mode", modes, axes)
    rules = {}
    for axis, (lo, hi), mode in zip(axes, widths, modes, strict=True):
        if lo == hi == 0:
            continue
        given = check.size(x.shape, axis)
        size, padded = (given - lo - hi, given) if transposed else (given, given + lo + hi)
        if min(size, padded) < 0:
            raise check.error(
                f"pad_width ({lo}, {hi}) removes more than the {given} elements of axis {axis}"
            )
        rules[axis] = Window(size, padded, lo=lo, mode=mode)
    return axes, check.index_map(x, x.ndim, rules, transposed=transposed)
