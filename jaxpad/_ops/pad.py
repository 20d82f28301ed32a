"""Padding and its transpose."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxpad._backends import routes
from jaxpad._backends.routes import Implementation, Route
from jaxpad._core.boundary import Mode
from jaxpad._core.errors import BadTypeError, BadValueError, public
from jaxpad._core.rules import Shape, Window
from jaxpad._ops import arguments, checks, fills, jnp_pad
from jaxpad._ops.arguments import Integers, Modes, Nested, Widths
from jaxpad._primitives.gather import GatherTranspose

_TYPES = ("even", "odd")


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

    def is_symbolic(self, shape: Shape) -> bool:
        padded = [
            (shape[axis], *pair) for axis, pair, _ in self.per_axis(len(shape)) if pair != (0, 0)
        ]
        return any(map(jax.export.is_symbolic_dim, itertools.chain(*padded)))

    def rules(self, shape: Shape, *, is_padded: bool = False) -> dict[int, Window]:
        rules = {}
        for axis, (lo, hi), mode in self.per_axis(len(shape)):
            if lo == hi == 0:
                continue
            given = checks.size(shape, axis)
            if not (isinstance(lo, int) and isinstance(hi, int)):
                raise BadTypeError(f"pad_width must be static, got ({lo}, {hi}) for axis {axis}")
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
    pad_width: Widths | dict[int, Integers],
    mode: Modes | Callable[..., Array] = "constant",
    *,
    axes: Integers | None = None,
    constant_values: fills.Fills = 0,
    reflect_type: str = "even",
    implementation: Implementation = None,
    **options: object,
) -> Array:
    """Extends or crops an array. `a b c d` extended by two on each side gives:

        "constant", "zeros"      v v a b c d v v
        "reflect"                c b a b c d c b
        "symmetric"              b a a b c d d c
        "edge", "replicate"      a a a b c d d d
        "wrap", "circular"       c d a b c d a b

    It takes all that `jnp.pad` takes. The modes that compute new values are handed to that, and
    have no kernel: `"linear_ramp"`, `"maximum"`, `"mean"`, `"median"`, `"minimum"`, `"empty"`, a
    function, and odd reflections.

    Args:
        x: The array.
        pad_width: One width, one `(lo, hi)` pair, a pair for each of `axes`, or a dict of widths
            by axis. A width may exceed the axis. A negative one crops the extended axis.
        mode: One mode, or for each of `axes` one of the five above.
        axes: The axes to pad. None means all.
        constant_values: The fill, spelled like `pad_width`. It may be traced.
        reflect_type: `"even"`, or `"odd"` to subtract a mirror image from twice the end value.
        implementation: `"native"`, `"xla"`, or None to let jaxpad choose.
        **options: `stat_length` or `end_values`, spelled like `pad_width`, or keywords for `mode`.

    Examples:
        >>> print(jaxpad.pad(jnp.arange(4), (2, 1), "reflect"))
        [2 1 0 1 2 3 2]
    """
    x = arguments.array("x", x)
    route = routes.requested(implementation, x)
    computed = arguments.computed_mode(mode)
    if isinstance(pad_width, dict):
        pad_width = _for_every_axis(pad_width, axes, x.ndim)
    padding = Padding.of(pad_width, "constant" if computed else cast(Modes, mode), axes)
    if reflect_type != "even" and arguments.choice("reflect_type", reflect_type, _TYPES) == "odd":
        options["reflect_type"] = "odd"
    if computed or options:
        if not computed:
            fills.normalise(constant_values, x.dtype, padding.modes)  # for its checks
        if not (type(constant_values) is int and constant_values == 0):
            options["constant_values"] = constant_values
        return _by_jnp(x, padding, computed, options, route)
    return _pad(x, fills.normalise(constant_values, x.dtype, padding.modes), padding, route)


@jax.jit(static_argnums=(2, 3), inline=True)
def _pad(x: Array, values: Nested[fills.Fill], padding: Padding, route: Route) -> Array:
    axes = padding.checked_axes(x.ndim)
    if padding.is_symbolic(x.shape):
        options = {}
        if values is not None:
            given = jax.tree.map(
                lambda v: 0 if v is None else v, values, is_leaf=lambda v: v is None
            )
            options["constant_values"] = given
        return _by_jnp(x, padding, None, options, route)
    return fills.gather(x, values, axes, checks.index_map(x, x.ndim, padding.rules(x.shape)), route)


def _for_every_axis(widths: dict[int, Integers], axes: Integers | None, ndim: int) -> Widths:
    """As in NumPy, other per-axis arguments then cover all axes, whatever the dict names."""
    if axes is not None:
        raise BadValueError(f"a dict as pad_width names its own axes, but got axes={axes}")
    named = checks.axes(arguments.integers("pad_width", list(widths)), ndim)
    given = dict(zip(named, widths.values(), strict=True))
    rows = [arguments.integers("pad_width", given.get(axis, 0)) for axis in range(ndim)]
    return cast(Widths, [row if isinstance(row, tuple) else (row,) for row in rows])


def _by_jnp(
    x: Array,
    padding: Padding,
    computed: str | Callable[..., Array] | None,
    options: dict[str, Any],
    route: Route,
) -> Array:
    if route is Route.NATIVE:
        raise BadValueError(
            'implementation="native" only copies values, between sizes that are static; pass '
            'implementation=None or "xla"'
        )
    listed = [(a, pair, computed or mode.value) for a, pair, mode in padding.per_axis(x.ndim)]
    axes = padding.checked_axes(x.ndim)
    for name in ("constant_values", "stat_length", "end_values"):
        if options.get(name) is not None and axes and not callable(computed):
            pairs: Sequence[object] = checks.pairs(name, arguments.nested(options[name]), axes)
            options[name] = dict(zip(axes, pairs, strict=True))
    return jnp_pad.pad(x, listed, options)


@public
def pad_transpose(
    g: ArrayLike,
    pad_width: Widths | dict[int, Integers],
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
    if isinstance(pad_width, dict):
        pad_width = _for_every_axis(pad_width, axes, g.ndim)
    return _pad_transpose(g, Padding.of(pad_width, mode, axes), routes.requested(implementation, g))


@jax.jit(static_argnums=(1, 2), inline=True)
def _pad_transpose(g: Array, padding: Padding, route: Route) -> Array:
    rules = padding.rules(g.shape, is_padded=True)
    return GatherTranspose(checks.index_map(g, g.ndim, rules, transposed=True), route=route)(g)
