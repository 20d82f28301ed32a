"""Multiplies each resized axis by its banded matrix, on a kernel or in plain `lax`."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpad._backends import custom_call, lowering, xla_axis
from jaxpad._backends.routes import Target
from jaxpad._core import dtypes
from jaxpad._core.bands import Band, Resampling
from jaxpad._core.dtypes import DType

# A larger table would be slow to compile as a constant, so the program works it out as it runs.
_MAX_CONSTANT_ENTRIES = 2**19
# On the "xla" route, each tap up to this many is a gather of its own, which XLA fuses best.
_MAX_UNROLLED_TAPS = 8
# A loop adds the others, in so few steps that its rounding errors stay near 1e-6.
_MAX_PARTS = 32
# On a GPU, XLA makes one kernel of this many taps on all axes together, as in a linear enlargement.
_MAX_FUSED_TAPS = 8


def fusion(platform: str, rules: Mapping[int, Resampling], transposed: bool) -> str | None:
    """Why a kernel's speed would not make up for the fusion that it prevents."""
    taps = math.prod(rule.band(transposed).taps for rule in rules.values())
    is_fused = platform == "cuda" and taps <= _MAX_FUSED_TAPS
    return "XLA fuses it with its neighbours" if is_fused else None


def resize(target: Target, x: Array, rules: Mapping[int, Resampling], transposed: bool) -> Array:
    dtype = dtypes.inexact(x.dtype)
    wide = dtypes.accumulator(dtype)
    real = np.finfo(wide).dtype
    bands = {axis: rule.band(transposed) for axis, rule in sorted(rules.items())}
    tables = {axis: _table(rules[axis], transposed, real) for axis in bands}
    if target.kernels:
        is_read = x.dtype in lowering.NARROW_INTEGERS or (
            x.dtype == dtype and dtypes.has_zero(dtype)
        )
        return _call_kernel(target, x if is_read else x.astype(wide), bands, tables).astype(dtype)
    x = x.astype(wide)
    for axis in sorted(bands, key=lambda axis: bands[axis].outputs / bands[axis].size):
        x = _multiply(x, axis, bands[axis], tables[axis])
    return x.astype(dtype)


@contextlib.contextmanager
def _arrays_for(entries: float) -> Iterator[ModuleType]:
    """NumPy, or JAX with the same 64-bit types and rules of promotion."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        if entries <= _MAX_CONSTANT_ENTRIES:
            yield np
        else:
            with jax.enable_x64(True):
                yield jnp


def _table(rule: Resampling, transposed: bool, dtype: DType) -> Array | np.ndarray:
    with _arrays_for(rule.table_work(transposed)) as xp:
        return rule.table(xp, transposed, dtype)


def _call_kernel(
    target: Target, x: Array, bands: Mapping[int, Band], tables: Mapping[int, Array | np.ndarray]
) -> Array:
    """Emits the call that cpp/ffi/resize.h reads."""
    shape = tuple(bands[axis].outputs if axis in bands else n for axis, n in enumerate(x.shape))
    # XLA never splits the last axis, so one of size 1 goes there.
    spare = (1,) * (target.devices > 1)
    may_split = [axis not in bands for axis in range(x.ndim)] + [False] if spare else []
    x = x.reshape(x.shape + spare)
    through = (0,) * len(Band._fields)
    fields = [int(field) for axis in range(x.ndim) for field in bands.get(axis, through)]
    xp = np if all(isinstance(table, np.ndarray) for table in tables.values()) else jnp
    operands = x, xp.concatenate([table.ravel() for table in tables.values()])
    dtype, attributes = dtypes.inexact(x.dtype), {"bands": fields}
    result = custom_call.call(
        target, "resize", operands, shape + spare, dtype, attributes, may_split
    )
    return result.reshape(shape)


def _multiply(x: Array, axis: int, band: Band, table: Array | np.ndarray) -> Array:
    index = np.int32 if band.size < 2**29 else np.int64
    with _arrays_for(band.outputs * band.taps if index is np.int32 else math.inf) as xp:
        outputs = xp.arange(band.outputs)
        weights = xp.asarray(table)[band.table_row(outputs)] if band.repeats else table
        first = band.first(outputs).astype(index)[:, None]

        def terms(start: Array | int, count: int) -> Array:
            columns = first + start + lax.iota(index, count)
            columns = columns % band.size if band.wraps else columns.clip(max=band.size - 1)
            values, factors = xla_axis.take(x, axis, columns), _part(weights, 1, start, count)
            factors = lax.broadcast_in_dim(factors, values.shape, (axis, axis + 1))
            # Part by part, as a complex product would make NaN of an infinity.
            parts = [values.real, values.imag] if dtypes.is_complex(x.dtype) else [values]
            parts = [jnp.where(factors == 0, 0, part * factors) for part in parts]
            return lax.complex(*parts) if len(parts) == 2 else parts[0]

        sums = _add_parts(terms, band.taps)
        while (count := sums.shape[axis + 1]) > 1:
            sums = _add_parts(functools.partial(_part, sums, axis + 1), count)
        return sums.squeeze(axis + 1)


def _add_parts(part: Callable[[Array | int, int], Array], count: int) -> Array:
    """Cuts `count` terms into a few parts, each `part(start, width)`, and adds those in turn.

    So no sum is long, its order is fixed, and the terms are never all in memory.
    """
    if count <= _MAX_UNROLLED_TAPS:
        return functools.reduce(operator.add, [part(start, 1) for start in range(count)])
    width = -(-count // _MAX_PARTS)

    def add(index: Array, sums: Array) -> Array:
        return sums + part(index * width, width)

    return lax.fori_loop(1, -(-count // width), add, part(0, width))


def _part(x: Array | np.ndarray, axis: int, start: Array | int, width: int) -> Array:
    """Zeros fill a part that passes the end."""
    spare = [(0, -size % width if i == axis else 0, 0) for i, size in enumerate(x.shape)]
    return lax.dynamic_slice_in_dim(lax.pad(x, np.zeros((), x.dtype), spare), start, width, axis)
