"""The "xla" route: the primitives in plain `lax`, which runs anywhere and can fuse."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpad import _dtypes, _xla_axis
from jaxpad._boundary import Mode
from jaxpad._index_map import CellAxis, IndexMap, Nearest

# Up to this many taps, one term for each compiles quickly and saves a pass for each axis.
_MOST_JOINT_TAPS = 49


def gather(image: Array, fill: Array | None = None, *, index_map: IndexMap) -> Array:
    if index_map.is_constant_pad and not _dtypes.is_key(image.dtype):
        # In the array's own dtype, so that XLA can fold it into a convolution.
        return _xla_axis.extend_constant(image, index_map.spatial, fill)
    arrays = [image] if fill is None else [image, fill]
    return move_exactly(functools.partial(_gather, index_map=index_map), *arrays)


def gather_transpose(cells: Array, *, index_map: IndexMap) -> Array:
    add_readers = functools.partial(_add_readers, index_map=index_map)
    if index_map.is_one_to_one:
        # Adding zeros keeps every bit of an integer.
        return _on_bits(lambda bits: add_readers(bits, bits.dtype), cells)
    return add_readers(cells, _dtypes.accumulator(cells.dtype)).astype(cells.dtype)


def blend(
    cells: Array,
    weights: Array,
    *,
    index_map: IndexMap,
    mean: bool,
    dtype: _dtypes.DType,
    transpose: Callable[..., Array] = gather_transpose,
) -> Array:
    wide = _dtypes.accumulator(dtype)
    image = transpose(cells.astype(wide) * weights.astype(wide), index_map=index_map)
    if mean:
        image = divide(image, summed_weights(weights, index_map))
    return image.astype(dtype)


def summed_weights(
    weights: Array, index_map: IndexMap, transpose: Callable[..., Array] = gather_transpose
) -> Array:
    """What a mean divides by. One axis at a time, so that its work adds and does not multiply."""
    # With each tap axis in the place of its positions, no step needs a transposition.
    rank = len(index_map.rules)
    order = [index_map.cell_axes.index(CellAxis(a, a in index_map.windows)) for a in range(rank)]
    spare = [index_map.position_axis(axis) for axis in index_map.windows]
    weights = lax.squeeze(lax.transpose(weights, spare + order), range(len(spare)))
    for axis, rule in reversed(index_map.windows.items()):
        one_axis = IndexMap.build(weights.ndim, {axis: rule}, [axis], axis + 1)
        cells = jnp.broadcast_to(jnp.expand_dims(weights, axis), one_axis.cell_shape(weights.shape))
        weights = transpose(cells, index_map=one_axis)
    return weights


def divide(total: Array, weight: Array) -> Array:
    """`total / weight`, or 0 with a finite gradient where the weight is 0."""
    weight = weight.astype(total.dtype)
    return jnp.where(weight == 0, 0, total / jnp.where(weight == 0, 1, weight))


def fill_mask(index_map: IndexMap) -> Array:
    """True for the cells that read the fill. Broadcasts against the cell array."""
    shape = index_map.image_shape((1,) * len(index_map.cell_axes))
    return gather(jnp.zeros(shape, bool), jnp.ones((), bool), index_map=index_map)


def multiply_cells(cells: Array, factors: Array, index_map: IndexMap) -> Array:
    """The product, and zero where a cell reads the fill, even by an infinite factor."""
    products = cells * factors.astype(cells.dtype)
    return jnp.where(fill_mask(index_map), 0, products) if index_map.reads_fill else products


def replace_fill(cells: Array, fill: Array, index_map: IndexMap) -> Array:
    """Puts in a fill that varies along the pass-through axes."""
    return move_exactly(
        lambda cells, fill: jnp.where(fill_mask(index_map), fill, cells), cells, fill
    )


def move_exactly(move: Callable[..., Array], *arrays: Array) -> Array:
    """Applies a function that only moves elements, so that it keeps their bits."""
    dtype = arrays[0].dtype
    # XLA widens a narrow float even to move it, which alters a NaN.
    is_at_risk = _dtypes.is_key(dtype) or (_dtypes.is_float(dtype) and dtype.itemsize < 4)
    return _on_bits(move, *arrays) if is_at_risk else move(*arrays)


def _on_bits(move: Callable[..., Array], *arrays: Array) -> Array:
    """Applies `move` to integers that have the arrays' bits."""
    dtype = arrays[0].dtype
    if _dtypes.is_key(dtype):
        words = [jax.random.key_data(array) for array in arrays]
        moved = jax.vmap(move, in_axes=-1, out_axes=-1)(*words)
        return jax.random.wrap_key_data(moved, impl=jax.random.key_impl(arrays[0]))
    if _dtypes.is_complex(dtype):
        parts = (_on_bits(move, *map(part, arrays)) for part in (lax.real, lax.imag))
        return lax.complex(*parts)
    if _dtypes.is_float(dtype):
        bits = np.dtype(f"uint{jax.dtypes.itemsize_bits(dtype)}")
        moved = move(*(lax.bitcast_convert_type(array, bits) for array in arrays))
        return lax.bitcast_convert_type(moved, dtype)
    return move(*arrays)


def _gather(image: Array, fill: Array | None = None, *, index_map: IndexMap) -> Array:
    cells, windows = image, index_map.windows
    constant = {axis: rule for axis, rule in windows.items() if rule.mode is Mode.CONSTANT}
    if constant:
        cells = _xla_axis.extend_constant(cells, constant, fill)
    for axis, window in windows.items():
        if axis not in constant:
            cells = _xla_axis.extend(cells, axis, window)
    nearest = {axis: rule for axis, rule in index_map.spatial.items() if isinstance(rule, Nearest)}
    if index_map.is_broadcast:
        cells = _xla_axis.repeat(cells, {axis: rule.denominator for axis, rule in nearest.items()})
    else:
        # Even a whole factor is picked here, as a broadcast would fuse the other picks into itself.
        for axis, rule in nearest.items():
            cells = _xla_axis.pick_nearest(cells, axis, rule)
    order = [CellAxis(axis, False) for axis in range(image.ndim)]
    # The last axis first: it is the dearest to cut, and the array is still small.
    for axis, window in reversed(windows.items()):
        position = order.index(CellAxis(axis, False))
        if index_map.tap_axis(axis) is not None:
            order = sorted([*order, CellAxis(axis, True)], key=index_map.cell_axes.index)
            cells = _xla_axis.cut_windows(
                cells, position, order.index(CellAxis(axis, True)), window
            )
    return cells


def _add_readers(cells: Array, dtype: _dtypes.DType, *, index_map: IndexMap) -> Array:
    order = list(index_map.cell_axes)
    dense = {
        (index_map.position_axis(axis), tap_axis): rule
        for axis, rule in index_map.windows.items()
        if rule.stride == 1 and (tap_axis := index_map.tap_axis(axis)) is not None
    }
    if dense and math.prod(rule.taps for rule in dense.values()) <= _MOST_JOINT_TAPS:
        cells = _xla_axis.add_small_windows(cells, dense, dtype)
        order = [axis for i, axis in enumerate(order) if all(i != tap for _, tap in dense)]
    cells = cells.astype(dtype)
    for axis, rule in index_map.spatial.items():
        position, tap = CellAxis(axis, False), CellAxis(axis, True)
        if isinstance(rule, Nearest):
            cells = _xla_axis.add_nearest(cells, order.index(position), rule)
        elif tap in order:
            cells = _xla_axis.overlap_add(cells, order.index(position), order.index(tap), rule)
            order.remove(tap)
    # The last axis first, which XLA runs up to a third faster.
    for axis, window in reversed(index_map.windows.items()):
        cells = _xla_axis.fold_border(cells, axis, window)
    return cells
