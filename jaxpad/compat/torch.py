"""Functions of `torch.nn.functional`, on JAX arrays. `docs/porting.md` has the differences."""

from collections.abc import Sequence

import numpy as np
from jax import Array
from jax.typing import ArrayLike

import jaxpad
from jaxpad._core.errors import BadValueError, public
from jaxpad._core.filters import Method
from jaxpad.compat import _resize, _shared
from jaxpad.compat._shared import Scale, Size

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "fold",
    "interpolate",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
]

_MODES = _resize.MODES | {
    "nearest-exact": _resize.Interpolation(Method.NEAREST),
    "lanczos": _resize.Interpolation(Method.LANCZOS3, 2, antialiases=True),
    "inter-area": _resize.Interpolation(Method.AREA, 2),
}


@public
def pad(
    input: Array, pad: Sequence[int], mode: str = "constant", value: ArrayLike | None = None
) -> Array:
    """Pads by `(left, right, top, bottom, ...)`: from the last axis backwards. Negatives crop."""
    pairs = _shared.pad_pairs(pad, mode, _shared.rank(input, 0))
    axes = tuple(range(-1, -1 - len(pairs), -1))
    if mode == "circular" and min(pad, default=0) < 0:
        # PyTorch wraps what the crop leaves.
        input = jaxpad.pad(input, [(min(lo, 0), min(hi, 0)) for lo, hi in pairs], axes=axes)
        pairs = tuple((max(lo, 0), max(hi, 0)) for lo, hi in pairs)
    return jaxpad.pad(input, pairs, mode, axes=axes, constant_values=0 if value is None else value)


@public
def unfold(
    input: Array, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> Array:
    """`(N, C, H, W)` to `(N, C * kh * kw, L)`, with or without the batch axis."""
    _shared.rank(input, 3, 4)
    return _shared.im2col(input, *_windows(kernel_size, stride, padding, dilation))


@public
def fold(
    input: Array,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
) -> Array:
    """Sums `(N, C * kh * kw, L)` into `(N, C, *output_size)`, with or without the batch axis."""
    _shared.rank(input, 2, 3)
    size = _shared.integers("output_size", output_size, 2)
    windows = _windows(kernel_size, stride, padding, dilation)
    return _shared.col2im(input, size, *windows)


def _windows(
    kernel_size: Size, stride: Size, padding: Size, dilation: Size
) -> tuple[tuple[int, ...], ...]:
    return (
        _shared.integers("kernel_size", kernel_size, 2),
        _shared.integers("stride", stride, 2),
        _shared.integers("padding", padding, 2),
        _shared.integers("dilation", dilation, 2),
    )


@public
def pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    """`(..., C * r * r, H, W)` to `(..., C, H * r, W * r)`."""
    _shared.rank(input, 3)
    return jaxpad.pixel_shuffle(input, upscale_factor, axes=(-2, -1), channel_axis=-3)


@public
def pixel_unshuffle(input: Array, downscale_factor: int) -> Array:
    """`(..., C, H * r, W * r)` to `(..., C * r * r, H, W)`."""
    _shared.rank(input, 3)
    return jaxpad.pixel_unshuffle(input, downscale_factor, axes=(-2, -1), channel_axis=-3)


@public
def interpolate(
    input: Array,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """Resizes the axes after `(N, C)`. uint8 is rounded and saturated, and stays uint8."""
    axes = tuple(range(2, _shared.rank(input, 3, 5)))
    mode, antialias, sizes = str(mode), bool(antialias), input.shape[2:]
    method = _resize.method(_MODES, mode, axes, antialias)
    if align_corners is not None and method in (Method.NEAREST, Method.POOL, Method.AREA):
        raise BadValueError(f"align_corners does not apply to mode {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise BadValueError("mode 'lanczos' needs antialias=True, and cannot align corners")
    shape, given = _resize.target(sizes, size, scale_factor, recompute_scale_factor)
    if method is Method.NEAREST:
        return _resize.pick(input, shape, axes, mode == "nearest-exact", given)

    is_used = mode != "area" and not (mode == "inter-area" and shape == sizes)
    scales: list[float | None] = [*given] if given and is_used else [None] * len(axes)
    per_axis = list(zip(sizes, shape, scales, strict=True))
    if mode == "inter-area":
        grows = any((scale or m / n) > 1 for n, m, scale in per_axis if n)
        method = Method.TWO_TAP_AREA if grows else method
    elif antialias or mode != "bicubic":  # these copy an axis that keeps its size
        scales = [None if n == m else scale for n, m, scale in per_axis]
    align = "corners" if align_corners else "center"
    if input.dtype != np.uint8:
        return _resize.smooth(input, shape, axes, method, scales, align, antialias)
    if mode.endswith("area"):
        return _resize.to_uint8(_resize.smooth(input, shape, axes, method, scales))
    # As Pillow does, PyTorch returns to uint8 after each axis, which cuts off the overshoot.
    for axis, m, scale in reversed(list(zip(axes, shape, scales, strict=True))):
        input = _resize.to_uint8(
            _resize.smooth(input, (m,), (axis,), method, [scale], align, antialias)
        )
    return input


@public
def adaptive_avg_pool1d(input: Array, output_size: int | Sequence[int | None]) -> Array:
    """Averages `(N, C, L)` to `output_size`, with or without the batch axis."""
    _shared.rank(input, 2, 3)
    return _resize.adaptive_average(input, output_size, (-1,))


@public
def adaptive_avg_pool2d(input: Array, output_size: int | Sequence[int | None]) -> Array:
    """Averages `(N, C, H, W)` to `output_size`, with or without the batch axis."""
    _shared.rank(input, 3, 4)
    return _resize.adaptive_average(input, output_size, (-2, -1))


@public
def adaptive_avg_pool3d(input: Array, output_size: int | Sequence[int | None]) -> Array:
    """Averages `(N, C, D, H, W)` to `output_size`, with or without the batch axis."""
    _shared.rank(input, 4, 5)
    return _resize.adaptive_average(input, output_size, (-3, -2, -1))
