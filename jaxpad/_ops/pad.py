"""Padding and its transpose."""

from typing import NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core.boundary import Mode
from jaxpad._core.errors import BadValueError, public
from jaxpad._core.rules import Shape, Window
from jaxpad._ops import arguments, checks, fills
from jaxpad._ops.arguments import Integers, Modes, Nested, Widths
from jaxpad._primitives.gather import GatherTranspose


class Padding(NamedTuple):
    """A pad's arguments in hashable form, not yet checked against a shape."""

    widths: Nested[int]
    modes: Nested[Mode]
    axes: Nested[int] | None

    @staticmethod
    def of(pad_width: Widths, mode: Modes, axes: Integers | None) -> "Padding":
        named = None if axes is None else arguments.integers("axes", axes)
        return Padding(arguments.integers("pad_width", pad_width), arguments.modes(mode), named)

    def checked_axes(self, ndim: int) -> tuple[int, ...]:
        return tuple(range(ndim)) if self.axes is None else checks.axes(self.axes, ndim)

    def per_axis(self, ndim: int) -> list[tuple[int, tuple[int, int], Mode]]:
        axes = self.checked_axes(ndim)
        widths = checks.pairs("pad_width", self.widths, axes)
        return list(zip(axes, widths, checks.per_axis("mode", self.modes, axes), strict=True))

    def rules(self, shape: Shape, *, is_padded: bool = False) -> dict[int, Window]:
        rules = {}
        for axis, (lo, hi), mode in self.per_axis(len(shape)):
            if lo == hi == 0:
                continue
            given = checks.size(shape, axis)
            size, padded = (given - lo - hi, given) if is_padded else (given, given + lo + hi)
            if min(size, padded) < 0:
                raise BadValueError(
                    f"pad_width ({lo}, {hi}) removes more than the {given} elements of axis {axis}"
                )
            rules[axis] = Window(size, padded, lo=lo, mode=mode)
        return rules


@public
def pad(
    x: ArrayLike,
    pad_width: Widths,
    mode: Modes = "constant",
    *,
    axes: Integers | None = None,
    constant_values: fills.Fills = 0,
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
    if reflect_type != "even":
        arguments.choice("reflect_type", reflect_type, ("even",), "use jnp.pad for 'odd'")
    x = arguments.array("x", x)
    padding = Padding.of(pad_width, mode, axes)
    values = fills.normalise(constant_values, x.dtype, padding.modes)
    return _pad(x, values, padding, routes.requested(implementation, x))


@jax.jit(static_argnums=(2, 3), inline=True)
def _pad(x: Array, values: Nested[fills.Fill], padding: Padding, route: Route) -> Array:
    index_map = checks.index_map(x, x.ndim, padding.rules(x.shape))
    return fills.gather(x, values, padding.checked_axes(x.ndim), index_map, route)


@public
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
    g = arguments.array("g", g)
    return _pad_transpose(g, Padding.of(pad_width, mode, axes), routes.requested(implementation, g))


@jax.jit(static_argnums=(1, 2), inline=True)
def _pad_transpose(g: Array, padding: Padding, route: Route) -> Array:
    rules = padding.rules(g.shape, is_padded=True)
    return GatherTranspose(checks.index_map(g, g.ndim, rules, transposed=True), route=route)(g)
