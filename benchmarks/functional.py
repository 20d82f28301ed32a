"""Each operation as a call to `torch.nn.functional`, or to a module with its signatures."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.operations import (
    Case,
    Fold,
    Form,
    Interpolate,
    Pad,
    Resize,
    Unfold,
    Unshuffle,
    Upsample,
    Widths,
)

MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def last_axis_first(widths: Widths) -> list[int]:
    return [width for pair in reversed(widths) for width in pair]


def is_im2col(case: Case) -> bool:
    """Whether the frameworks' `unfold` and `fold` give the case's windows."""
    return case.rank == 2 and case.channels == "first" and not case.windows.taps_innermost


def as_columns(case: Case, patches: Any) -> Any:
    return patches.reshape(case.shape[0], -1, int(np.prod(case.windows.counts(case.sizes))))


def form(case: Case, functional: ModuleType) -> Form | None:
    """The call on an array with its channels first, or None where there is no such call."""
    match case.operation:
        case Pad(mode, widths) if mode in MODES:
            return lambda x: functional.pad(x, last_axis_first(widths), MODES[mode])
        case Unfold(window, strides, dilation, pad) if is_im2col(case) and pad.mode in MODES:

            def unfold(x: Any) -> Any:
                lows = [low for low, _ in pad.widths]
                if not _is_even_zero_pad(pad):
                    x = functional.pad(x, last_axis_first(pad.widths), MODES[pad.mode])
                    lows = [0, 0]
                columns = functional.unfold(x, window, dilation, lows, strides)
                return columns.reshape(case.patches_shape)

            return unfold
        case Fold(Unfold(window, strides, dilation, pad)) if is_im2col(case):
            if _is_even_zero_pad(pad):
                arguments = (case.sizes, window, dilation, [low for low, _ in pad.widths], strides)
                return lambda patches: functional.fold(as_columns(case, patches), *arguments)
        case Unshuffle((height, width), "CRD") if height == width:
            return lambda x: functional.pixel_unshuffle(x, height)
        case Upsample(factor):
            return lambda x: functional.interpolate(x, scale_factor=factor)
        case Resize(sizes, rule):
            mode = "nearest-exact" if rule == "center" else "nearest"
            return lambda x: functional.interpolate(x, sizes, mode=mode)
        case Interpolate(sizes, "pool"):
            return lambda x: functional.interpolate(x, sizes, mode="area")
        case Interpolate(sizes, method, corners, antialias):
            if case.rank == 2 or (method == "linear" and not antialias):
                mode = ("", "bi", "tri")[case.rank - 1] + method
                return lambda x: functional.interpolate(
                    x, sizes, None, mode, corners, None, antialias
                )
    return None


def _is_even_zero_pad(pad: Pad) -> bool:
    return pad.mode == "constant" and all(low == high for low, high in pad.widths)
