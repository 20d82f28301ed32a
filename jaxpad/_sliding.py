"""The arguments that `unfold` and `fold` share, and the window rule that they give each axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxpad._arguments import Checker, Pair
from jaxpad._index_map import Window

_NAMED_PADDINGS = ("VALID", "SAME", "SAME_LOWER", "COVER")
_FLAX_MEND = (
    "with a window that spans k, Flax's 'REFLECT' and 'CIRCULAR' are that name as mode= with "
    "((k - 1) // 2, k // 2) on each axis, and 'CAUSAL' is (k - 1, 0)"
)


class Sliding(NamedTuple):
    """The arguments in hashable form, not yet checked against a shape."""

    axes: Any
    strides: Any
    padding: Any
    dilation: Any
    modes: Any
    window_axis: Any


def freeze(
    check: Checker,
    axes: Any,
    strides: Any,
    padding: Any,
    dilation: Any,
    mode: Any,
    window_axis: Any,
) -> Sliding:
    return Sliding(
        check.integers("axes", axes),
        check.integers("strides", strides),
        check.choice("padding", padding, _NAMED_PADDINGS, _FLAX_MEND)
        if isinstance(padding, str)
        else check.integers("padding", padding),
        check.integers("dilation", dilation),
        check.modes(mode),
        check.integers("window_axis", window_axis),
    )


def rules(
    check: Checker,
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
        check.at_least("strides", sliding.strides, axes, 1),
        check.at_least("dilation", sliding.dilation, axes, 1),
        _padding_per_axis(check, sliding.padding, axes),
        check.per_axis("mode", sliding.modes, axes),
        strict=True,
    ):
        extent = (taps - 1) * dilation + 1
        lo, hi = _widths(padding, size, extent, stride)
        if extent > lo + size + hi:
            raise check.error(
                f"a window of {taps} with dilation {dilation} spans {extent} elements, but axis "
                f"{axis} has {lo + size + hi}: size {size} with padding ({lo}, {hi}). Check that "
                "axes fits the layout, or pad more."
            )
        positions = (lo + size + hi - extent) // stride + 1
        windows[axis] = Window(size, positions, taps, stride, dilation, lo, mode)
    return windows


def _padding_per_axis(check: Checker, padding: Any, axes: Sequence[int]) -> Sequence[str | Pair]:
    if isinstance(padding, str):
        return [padding] * len(axes)
    if isinstance(padding, tuple) and len(axes) > 1:
        if len(padding) not in (1, len(axes)):
            raise check.error(
                "padding must be one value, or a width or a (lo, hi) pair for each of the axes "
                f"{tuple(axes)}, got {padding}"
            )
        # As in Flax, bare numbers are one width per axis.
        padding = tuple(item if isinstance(item, tuple) else (item, item) for item in padding)
    return check.pairs("padding", padding, axes)


def _widths(padding: str | Pair, size: int, extent: int, stride: int) -> Pair:
    if not isinstance(padding, str):
        return padding
    if padding == "VALID":
        return 0, 0
    if padding == "COVER":
        return 0, max(extent - size, (extent - size) % stride)
    total = max((size - 1) // stride * stride + extent - size, 0)
    lo = total // 2 if padding == "SAME" else total - total // 2
    return lo, total - lo
