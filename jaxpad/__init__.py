"""Padding, unfold/fold, window products, pixel shuffle and resizing for JAX, on its own kernels."""

from jaxpad import compat as compat
from jaxpad._backends.routes import default_implementation
from jaxpad._info import info
from jaxpad._ops.halo import halo_pad
from jaxpad._ops.nearest import resize_nearest, upsample_nearest, upsample_nearest_transpose
from jaxpad._ops.pad import pad, pad_transpose
from jaxpad._ops.patches import fold, unfold
from jaxpad._ops.products import window_dot, window_sum
from jaxpad._ops.resize import resize
from jaxpad._ops.shuffle import pixel_shuffle, pixel_unshuffle
from jaxpad._ops.tiles import map_tiles

__version__ = "0.1.0"

__all__ = [
    "default_implementation",
    "fold",
    "halo_pad",
    "info",
    "map_tiles",
    "pad",
    "pad_transpose",
    "pixel_shuffle",
    "pixel_unshuffle",
    "resize",
    "resize_nearest",
    "unfold",
    "upsample_nearest",
    "upsample_nearest_transpose",
    "window_dot",
    "window_sum",
]
