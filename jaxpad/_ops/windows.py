"""The arguments that `unfold` shares with its relatives, and the rule that they give each axis."""

from collections.abc import Sequence
from typing import NamedTuple

from jax import Array

from jaxpad._core.boundary import Mode
from jaxpad._core.errors import BadValueError
from jaxpad._core.index_map import IndexMap
from jaxpad._core.rules import Window
from jaxpad._ops import arguments, checks
from jaxpad._ops.arguments import Integers, Modes, Nested, Widths

_NAMED_PADDINGS = ("VALID", "SAME", "SAME_LOWER", "COVER")
_FLAX_MEND = (
    "with a window that spans k, Flax's 'REFLECT' and 'CIRCULAR' are that name as mode= with "
    "((k - 1) // 2, k // 2) on each axis, and 'CAUSAL' is (k - 1, 0)"
)


class Sliding(NamedTuple):
    """The arguments in hashable form, not yet checked against a shape."""

    axes: Nested[int]
    strides: Nested[int]
    padding: Nested[int] | str
    dilation: Nested[int]
    modes: Nested[Mode]
    window_axis: Nested[int]


def sliding(
    axes: Integers,
    strides: Integers,
    padding: Widths | str,
    dilation: Integers,
    mode: Modes,
    window_axis: int,
) -> Sliding:
    return Sliding(
        arguments.integers("axes", axes),
        arguments.integers("strides", strides),
        arguments.choice("padding", padding, _NAMED_PADDINGS, _FLAX_MEND)
        if isinstance(padding, str)
        else arguments.integers("padding", padding),
        arguments.integers("dilation", dilation),
        arguments.modes(mode),
        arguments.integers("window_axis", window_axis),
    )


def layout(sliding: Sliding, ndim: int) -> tuple[tuple[int, ...], int]:
    """The image's spatial axes, and where the window's dimensions start in its patches."""
    return checks.axes(sliding.axes, ndim), checks.axis(
        "window_axis", sliding.window_axis, ndim + 1
    )


def index_map(x: Array, window: Nested[int], sliding: Sliding) -> IndexMap:
    """The map from `x` to its patches."""
    axes, taps_at = layout(sliding, x.ndim)
    sizes = [checks.size(x.shape, axis) for axis in axes]
    window_shape = checks.at_least("window_shape", window, axes, 1)
    return checks.index_map(x, x.ndim, rules(axes, sizes, window_shape, sliding), axes, taps_at)


def rules(
    axes: Sequence[int],
    sizes: Sequence[int],
    window_shape: Sequence[int],
    sliding: Sliding,
) -> dict[int, Window]:
    windows = {}
    for axis, size, taps, stride, dilation, padding, mode in zip(
        axes,
        sizes,
        window_shape,
        checks.at_least("strides", sliding.strides, axes, 1),
        checks.at_least("dilation", sliding.dilation, axes, 1),
        _padding_per_axis(sliding.padding, axes),
        checks.per_axis("mode", sliding.modes, axes),
        strict=True,
    ):
        extent = (taps - 1) * dilation + 1
        lo, hi = _widths(padding, size, extent, stride)
        if extent > lo + size + hi:
            raise BadValueError(
                f"a window of {taps} with dilation {dilation} spans {extent} elements, but axis "
                f"{axis} has {lo + size + hi}: size {size} with padding ({lo}, {hi}). Check that "
                "axes fits the layout, or pad more."
            )
        positions = (lo + size + hi - extent) // stride + 1
        windows[axis] = Window(size, positions, taps, stride, dilation, lo, mode)
    return windows


def _padding_per_axis(
    padding: Nested[int] | str, axes: Sequence[int]
) -> Sequence[str | tuple[int, int]]:
    if isinstance(padding, str):
        return [padding] * len(axes)
    if isinstance(padding, tuple) and len(axes) > 1:
        if len(padding) not in (1, len(axes)):
            raise BadValueError(
                "padding must be one value, or a width or a (lo, hi) pair for each of the axes "
                f"{tuple(axes)}, got {padding}"
            )
        # As in Flax, bare numbers are one width per axis.
        padding = tuple(item if isinstance(item, tuple) else (item, item) for item in padding)
    return checks.pairs("padding", padding, axes)


def _widths(padding: str | tuple[int, int], size: int, extent: int, stride: int) -> tuple[int, int]:
    if not isinstance(padding, str):
        return padding
    if padding == "VALID":
        return 0, 0
    if padding == "COVER":
        return 0, max(extent - size, (extent - size) % stride)
    total = max((size - 1) // stride * stride + extent - size, 0)
    lo = total // 2 if padding == "SAME" else total - total // 2
    return lo, total - lo
