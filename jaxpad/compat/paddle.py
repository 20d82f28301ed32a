"""Functions of `paddle.nn.functional`, on JAX arrays. `docs/porting.md` has the differences.

Each takes Paddle's `name` and ignores it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

import jaxpad
from jaxpad._core.errors import BadTypeError, BadValueError, public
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


# For each rank, the spatial axes of each data format. The default comes first.
_FORMATS: dict[int, dict[str, tuple[int, ...]]] = {
    3: {"NCL": (2,), "NCW": (2,), "NLC": (1,), "NWC": (1,)},
    4: {"NCHW": (2, 3), "NHWC": (1, 2)},
    5: {"NCDHW": (2, 3, 4), "NDHWC": (1, 2, 3)},
}


def _aliases[**P](**names: str) -> Callable[[Callable[P, Array]], Callable[P, Array]]:
    """Paddle also takes PyTorch's names for some arguments."""

    def decorate(function: Callable[P, Array]) -> Callable[P, Array]:
        @functools.wraps(function)
        def renaming(*args: P.args, **kwargs: P.kwargs) -> Array:
            for alias in names.keys() & kwargs.keys():
                if names[alias] in kwargs:
                    raise BadTypeError(f"got both {names[alias]} and its alias {alias}")
                kwargs[names[alias]] = kwargs.pop(alias)
            return function(*args, **kwargs)

        return renaming

    return decorate


def _spatial_axes(x: Array, data_format: str | None) -> tuple[int, ...]:
    formats = _FORMATS[_shared.rank(x, 3, 5)]
    name = next(iter(formats)) if data_format is None else str(data_format).upper()
    if name not in formats:
        raise BadValueError(
            f"data_format must be one of {tuple(formats)} for an input of shape "
            f"{x.shape}, got {data_format!r}"
        )
    return formats[name]


@public
@_aliases(input="x")
def pad(
    x: Array,
    pad: Sequence[int],
    mode: str = "constant",
    value: ArrayLike = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Array:
    """Pads the spatial axes by `[left, right, top, bottom, front, back]`. Negatives crop.

    In constant mode a list of another length ignores `data_format` and runs from the last axis
    backwards, unless it covers every axis and `pad_from_left_axis` is set.
    """
    ndim = _shared.rank(x, 0)
    pairs = _shared.pad_pairs(pad, mode, ndim)
    if ndim in _FORMATS and len(pairs) == ndim - 2:
        axes = _spatial_axes(x, data_format)[::-1]
    elif mode != "constant":
        raise BadValueError(
            f"mode {mode!r} needs an input of 3 to 5 axes, and two widths for each but "
            f"the batch and the channels, got shape {x.shape} and pad={pad}"
        )
    elif len(pairs) == ndim and pad_from_left_axis:
        axes = tuple(range(ndim))
    else:
        axes = tuple(range(-1, -1 - len(pairs), -1))
    return jaxpad.pad(x, pairs, mode, axes=axes, constant_values=value if mode == "constant" else 0)


@public
def unfold(
    x: Array,
    kernel_sizes: Size,
    strides: Size = 1,
    paddings: Size = 0,
    dilations: Size = 1,
    name: str | None = None,
) -> Array:
    """`(N, C, H, W)` to `(N, C * kh * kw, L)`. Four paddings are `[top, left, bottom, right]`."""
    _shared.rank(x, 4, 4)
    return _shared.im2col(x, *_windows(kernel_sizes, strides, paddings, dilations))


@public
@_aliases(
    input="x",
    output_size="output_sizes",
    kernel_size="kernel_sizes",
    stride="strides",
    padding="paddings",
    dilation="dilations",
)
def fold(
    x: Array,
    output_sizes: Size,
    kernel_sizes: Size,
    strides: Size = 1,
    paddings: Size = 0,
    dilations: Size = 1,
    name: str | None = None,
) -> Array:
    """Sums `(N, C * kh * kw, L)` into `(N, C, *output_sizes)`: the transpose of `unfold`."""
    _shared.rank(x, 3, 3)
    size = _shared.integers("output_sizes", output_sizes, 2)
    return _shared.col2im(x, size, *_windows(kernel_sizes, strides, paddings, dilations))


def _windows(kernel_sizes: Size, strides: Size, paddings: Size, dilations: Size) -> tuple[Any, ...]:
    sides = _shared.integers("paddings", paddings, 2, 4)
    return (
        _shared.integers("kernel_sizes", kernel_sizes, 2),
        _shared.integers("strides", strides, 2),
        ((sides[0], sides[-2]), (sides[1], sides[-1])),
        _shared.integers("dilations", dilations, 2),
    )


@public
def pixel_shuffle(
    x: Array, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Array:
    """`(N, C * r * r, H, W)` to `(N, C, H * r, W * r)`, or the same in `"NHWC"`."""
    axes, channel_axis = _image_axes(x, data_format)
    return jaxpad.pixel_shuffle(x, upscale_factor, axes=axes, channel_axis=channel_axis)


@public
def pixel_unshuffle(
    x: Array, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Array:
    """`(N, C, H * r, W * r)` to `(N, C * r * r, H, W)`, or the same in `"NHWC"`."""
    axes, channel_axis = _image_axes(x, data_format)
    return jaxpad.pixel_unshuffle(x, downscale_factor, axes=axes, channel_axis=channel_axis)


def _image_axes(x: Array, data_format: str) -> tuple[tuple[int, ...], int]:
    _shared.rank(x, 4, 4)
    axes = _spatial_axes(x, data_format)
    return axes, 3 if 1 in axes else 1


@public
@_aliases(input="x")
def interpolate(
    x: Array,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Array:
    """Resizes the spatial axes. uint8 is rounded down and saturated, and stays uint8."""
    if isinstance(align_mode, bool | np.bool_ | None):
        # Paddle also takes PyTorch's order for the sixth and seventh arguments.
        recompute_scale_factor, align_mode = bool(align_mode), 0
        if isinstance(data_format, bool):
            antialias, data_format = data_format, None
    axes = _spatial_axes(x, data_format)
    mode, antialias, sizes = str(mode).lower(), bool(antialias), x.shape[axes[0] : axes[-1] + 1]
    method = _resize.method(_resize.MODES, mode, axes, antialias)
    if align_corners and mode == "nearest":
        raise BadValueError("align_corners does not apply to mode 'nearest'")
    if align_mode not in (0, 1):
        raise BadValueError(f"align_mode must be 0 or 1, got {align_mode}")
    shape, given = _resize.target(sizes, size, scale_factor, recompute_scale_factor)
    if shape == sizes or mode == "area":
        given = None  # Paddle copies an array whose shape stays, whatever the scale
    if mode == "nearest":
        return _resize.pick(x, shape, axes, False, given)

    scales: _resize.Scales = given or [None] * len(axes)
    if mode in ("bilinear", "bicubic") and not antialias:
        scales = [_resize.NO_STEP if m == 1 else s for m, s in zip(shape, scales, strict=True)]
    align = "origin" if align_mode and method is Method.LINEAR and not antialias else "center"
    if align_corners and mode != "area":
        align = "corners"
    result = _resize.smooth(x, shape, axes, method, scales, align, antialias)
    # The bias keeps a whole number that was rounded to just below itself.
    return _resize.to_uint8(result, 1e-4) if x.dtype == np.uint8 else result


@public
@_aliases(input="x")
def adaptive_avg_pool1d(x: Array, output_size: int, name: str | None = None) -> Array:
    """Averages `(N, C, L)` to `output_size`."""
    _shared.rank(x, 3, 3)
    return _resize.adaptive_average(x, output_size, (2,))


@public
@_aliases(input="x")
def adaptive_avg_pool2d(
    x: Array,
    output_size: int | Sequence[int | None],
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """Averages the spatial axes to `output_size`."""
    _shared.rank(x, 4, 4)
    return _resize.adaptive_average(x, output_size, _spatial_axes(x, data_format))


@public
@_aliases(input="x")
def adaptive_avg_pool3d(
    x: Array,
    output_size: int | Sequence[int | None],
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Array:
    """Averages the spatial axes to `output_size`."""
    _shared.rank(x, 5, 5)
    return _resize.adaptive_average(x, output_size, _spatial_axes(x, data_format))
