"""Lowers each primitive to a kernel call or to plain `lax`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxpad import _dtypes, _native, _routes, _sharding, _xla
from jaxpad._index_map import IndexMap
from jaxpad._kernel import Kernels
from jaxpad._native import Operation

# What `visit_weighted_sum` in cpp/core/accumulate.h widens to float32 as it reads.
_NARROW_INTEGERS = tuple(map(np.dtype, ["bool", "int8", "uint8", "int16", "uint16"]))


def gather(
    kernels: Kernels | None, image: Array, fill: Array | None = None, *, index_map: IndexMap
) -> Array:
    if fill is not None and fill.ndim:
        return _xla.replace_fill(gather(kernels, image, index_map=index_map), fill, index_map)
    if not kernels:
        return _xla.gather(image, fill, index_map=index_map)
    return kernels.run(Operation.GATHER, index_map, image, fill)


def gather_transpose(kernels: Kernels | None, cells: Array, *, index_map: IndexMap) -> Array:
    if not kernels:
        return _xla.gather_transpose(cells, index_map=index_map)
    if index_map.is_one_to_one:
        return kernels.run(Operation.PLACE, index_map, cells)
    terms = cells if _dtypes.has_zero(cells.dtype) else cells.astype(jnp.float32)
    return kernels.run(Operation.SUM, index_map, terms).astype(cells.dtype)


def blend(
    kernels: Kernels | None,
    cells: Array,
    weights: Array,
    *,
    index_map: IndexMap,
    mean: bool,
    dtype: _dtypes.DType,
) -> Array:
    if not (kernels and _are_per_tap(weights, index_map)):
        transpose = functools.partial(gather_transpose, kernels)
        return _xla.blend(
            cells, weights, index_map=index_map, mean=mean, dtype=dtype, transpose=transpose
        )
    wide = _dtypes.accumulator(dtype)
    widens = _dtypes.accumulator(cells.dtype) == wide and _dtypes.has_zero(cells.dtype)
    if not (widens or (cells.dtype in _NARROW_INTEGERS and wide == np.float32)):
        cells = cells.astype(wide)
    operation = Operation.WEIGHTED_MEAN if mean else Operation.WEIGHTED_SUM
    weights = _for_every_tap(weights, index_map)
    result_dtype = dtype if dtype == cells.dtype else wide
    return kernels.run(operation, index_map, cells, weights, result_dtype).astype(dtype)


def weighted_gather(
    kernels: Kernels | None,
    image: Array,
    weights: Array,
    *,
    index_map: IndexMap,
    dtype: _dtypes.DType,
) -> Array:
    if weights.size == 1:
        # The image is the smaller array to multiply.
        scaled = (image * weights.reshape(()).astype(image.dtype)).astype(dtype)
        return gather(kernels, scaled, index_map=index_map)
    kernels_round = _dtypes.has_zero(dtype) and not _dtypes.is_sub_byte(dtype)
    if not (kernels and kernels_round and _are_per_tap(weights, index_map)):
        cells = gather(kernels, image, index_map=index_map)
        return _xla.multiply_cells(cells, weights, index_map).astype(dtype)
    weights = _for_every_tap(weights, index_map)
    return kernels.run(Operation.WEIGHTED_GATHER, index_map, image, weights, dtype)


def _are_per_tap(weights: Array, index_map: IndexMap) -> bool:
    """The kernels take one real weight per tap. XLA multiplies by any others."""
    sizes = zip(weights.shape, index_map.cell_axes, strict=True)
    is_batched = any(size != 1 and not axis.is_tap for size, axis in sizes)
    return not (is_batched or _dtypes.is_complex(weights.dtype))


def _for_every_tap(weights: Array, index_map: IndexMap) -> Array:
    rules = [index_map.rules[axis] if is_tap else None for axis, is_tap in index_map.cell_axes]
    return jnp.broadcast_to(weights, [rule.taps if rule else 1 for rule in rules])


def _obstacle(ctx: Any, index_map: IndexMap) -> str | None:
    """Why no kernel can take this call, on any platform."""
    dtype = ctx.avals_in[0].dtype
    if ctx.module_context.lowering_parameters.for_export:
        return "an exported program must run without jaxpad"
    if _dtypes.is_key(dtype) or _dtypes.is_sub_byte(dtype):
        return f"the kernels do not take {dtype}"
    if len(index_map.spatial) > _native.MAX_SPATIAL_AXES:
        return f"the kernels take at most {_native.MAX_SPATIAL_AXES} spatial axes"
    return None


def register(primitive: Primitive, implement: Callable[..., Array]) -> None:
    """`implement` takes the kernels, or None for "xla", and then the primitive's arguments."""

    def lower(ctx: Any, *operands: Any, wish: _routes.Preference, **params: Any) -> Sequence[Any]:
        if _sharding.has_explicit_axes(ctx):
            function = _sharding.per_shard(
                ctx, functools.partial(primitive.bind, wish=wish, **params)
            )
        else:
            index_map = params["index_map"]
            platform = "/".join(ctx.platforms or ctx.module_context.platforms)
            obstacle = _obstacle(ctx, index_map)
            itemsize = ctx.avals_in[0].dtype.itemsize
            backend = _routes.choose(primitive.name, platform, index_map, itemsize, wish, obstacle)
            kernels = Kernels(backend, _sharding.may_be_split(ctx)) if backend else None
            function = functools.partial(implement, kernels, **params)
        return mlir.lower_fun(function, multiple_results=False)(ctx, *operands)

    mlir.register_lowering(primitive, lower)
