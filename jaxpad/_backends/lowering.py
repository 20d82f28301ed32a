"""Runs an index map, or its transpose, on a kernel or in plain `lax`."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpad._backends import halos, kernels, native, xla
from jaxpad._backends.routes import Target
from jaxpad._core import dtypes
from jaxpad._core.dtypes import DType
from jaxpad._core.index_map import IndexMap, Side

# What `visit_weighted_sum` in cpp/core/accumulate.h widens to float32 as it reads.
NARROW_INTEGERS = tuple(map(np.dtype, ["bool", "int8", "uint8", "int16", "uint16"]))


def too_many_axes(spatial: int) -> str | None:
    most = native.CPU.max_spatial_axes
    return f"the kernels take at most {most} spatial axes" if spatial > most else None


def fusion(platform: str, index_map: IndexMap, dtype: DType, gathers: bool) -> str | None:
    """Why a kernel's speed would not make up for the fusion that it prevents.

    docs/performance.md has the figures: times on a CPU, and bytes moved on a GPU.
    """
    if platform == "cuda":
        is_fused = gathers or not xla.sums_in_many_passes(index_map)
        return "XLA fuses it with its neighbours" if is_fused else None
    if dtype.itemsize < 4:
        return None  # XLA's CPU code for narrow elements is too slow to gain
    if index_map.on_one_shard.is_constant_pad:
        return "XLA fuses a constant pad"
    return "XLA fuses an upsampling" if index_map.is_broadcast else None


def gather(
    target: Target,
    index_map: IndexMap,
    image: Array,
    fills: Sequence[tuple[Side | None, Array]] = (),
) -> Array:
    """Each fill comes with its side, or with None for all sides. A later one wins the corners."""
    fill = None
    if len(fills) == 1 and fills[0][0] is None and not fills[0][1].ndim:
        fill, fills = fills[0][1], ()
    if target.kernels:
        cells = kernels.run(target, "gather", index_map, image, fill)
    else:
        cells = xla.gather(target.platform, index_map.on_one_shard, image, fill)
    for side, fill in fills:
        cells = xla.replace_fill(index_map, side, cells, fill)
    return halos.send(index_map, cells)


def gather_transpose(target: Target, index_map: IndexMap, cells: Array) -> Array:
    if index_map != index_map.on_one_shard:
        return halos.add_back(index_map, cells, functools.partial(gather_transpose, target))
    if not target.kernels:
        return xla.gather_transpose(target.platform, index_map, cells)
    if index_map.is_one_to_one:
        return kernels.run(target, "place", index_map, cells)
    terms = cells if dtypes.has_zero(cells.dtype) else cells.astype(jnp.float32)
    return kernels.run(target, "sum", index_map, terms).astype(cells.dtype)


def weighted_gather(
    target: Target, index_map: IndexMap, image: Array, weights: Array, dtype: DType
) -> Array:
    if weights.size == 1:
        # The image is the smaller array to multiply.
        scaled = (image * weights.reshape(()).astype(image.dtype)).astype(dtype)
        return gather(target, index_map, scaled)
    kernels_round = dtypes.has_zero(dtype) and not dtypes.is_sub_byte(dtype)
    if not (target.kernels and kernels_round and _are_per_tap(weights, index_map)):
        return xla.multiply_cells(index_map, gather(target, index_map, image), weights).astype(
            dtype
        )
    weights = _for_every_tap(weights, index_map)
    return kernels.run(target, "weighted_gather", index_map, image, weights, dtype)


def weighted_sum(
    target: Target, index_map: IndexMap, cells: Array, weights: Array, dtype: DType, mean: bool
) -> Array:
    wide = dtypes.accumulator(dtype)
    if not (target.kernels and _are_per_tap(weights, index_map)):
        image = gather_transpose(target, index_map, cells.astype(wide) * weights.astype(wide))
        if mean:
            transpose = functools.partial(xla.gather_transpose, target.platform)
            image = xla.divide(image, xla.summed_weights(index_map, weights, transpose))
        return image.astype(dtype)
    widens = dtypes.accumulator(cells.dtype) == wide and dtypes.has_zero(cells.dtype)
    if not (widens or (cells.dtype in NARROW_INTEGERS and wide == np.float32)):
        cells = cells.astype(wide)
    operation = "weighted_mean" if mean else "weighted_sum"
    weights = _for_every_tap(weights, index_map)
    rounded = dtype if dtype == cells.dtype else wide
    return kernels.run(target, operation, index_map, cells, weights, rounded).astype(dtype)


def _are_per_tap(weights: Array, index_map: IndexMap) -> bool:
    """The kernels take one real weight per tap. XLA multiplies by any others."""
    sizes = zip(weights.shape, index_map.cell_axes, strict=True)
    is_batched = any(size != 1 and not axis.is_tap for size, axis in sizes)
    return not (is_batched or dtypes.is_complex(weights.dtype))


def _for_every_tap(weights: Array, index_map: IndexMap) -> Array:
    rules = [index_map.rules[axis] if is_tap else None for axis, is_tap in index_map.cell_axes]
    return jnp.broadcast_to(weights, [rule.taps if rule else 1 for rule in rules])
