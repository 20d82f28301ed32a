"""Six functions of `torch.nn.functional`, on JAX arrays. `docs/porting.md` has the differences."""

from collections.abc import Sequence

from jax import Array
from jax.typing import ArrayLike

import jaxpad
from jaxpad._core.errors import public
from jaxpad.compat import _shared
from jaxpad.compat._shared import Scale, Size

__all__ = ["fold", "interpolate", "pad", "pixel_shuffle", "pixel_unshuffle", "unfold"]


_RULES = {"nearest": "floor", "nearest-exact": "center"}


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
    """Resizes the axes after `(N, C)`, in mode `"nearest"` or `"nearest-exact"`."""
    axes = tuple(range(2, _shared.rank(input, 3, 5)))
    rule = _shared.nearest_rule(str(mode), _RULES, align_corners is not None or antialias)
    shape, scale = _shared.target(input.shape[2:], size, scale_factor, recompute_scale_factor)
    return _shared.resize(input, shape, axes, rule, scale)
