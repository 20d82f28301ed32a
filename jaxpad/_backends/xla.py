"""The "xla" route: index maps in plain `lax`, which runs anywhere and can fuse."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpad._backends import xla_axis, xla_gpu
from jaxpad._core import dtypes
from jaxpad._core.boundary import Mode
from jaxpad._core.dtypes import DType
from jaxpad._core.index_map import CellAxis, IndexMap, Side
from jaxpad._core.rules import Nearest, Rule, Window

# Up to this many taps, one term for each compiles quickly and saves a pass for each axis.
_MOST_JOINT_TAPS = 49
# Even one after another, this many like-signed float32 terms add up to within 1e-5.
_MOST_REDUCED_TERMS = 256
# XLA's CPU code for a gather of shorter rows is slow where it fuses with its consumer.
_LEAST_ROW_BYTES = 32


def gather(platform: str, index_map: IndexMap, image: Array, fill: Array | None = None) -> Array:
    if index_map.is_constant_pad and not dtypes.is_key(image.dtype):
        # In the array's own dtype, so that XLA can fold it into a convolution.
        return xla_axis.extend_constant(image, index_map.windows, fill)
    arrays = [image] if fill is None else [image, fill]
    return move_exactly(functools.partial(_gather, platform, index_map), *arrays)


def gather_transpose(platform: str, index_map: IndexMap, cells: Array) -> Array:
    add_readers = functools.partial(_add_readers, platform, index_map)
    if index_map.is_one_to_one:
        # Adding zeros keeps every bit of an integer.
        return _on_bits(lambda bits: add_readers(bits, bits.dtype), cells)
    return add_readers(cells, dtypes.accumulator(cells.dtype)).astype(cells.dtype)


def sums_in_many_passes(index_map: IndexMap) -> bool:
    """True if, on a GPU, the transpose moves more bytes than a kernel and its lost fusion."""
    windows = index_map.windows.values()
    strided = [rule for rule in windows if rule.stride > 1 and not rule.is_one_to_one]
    is_large = len(strided) > 1 and xla_gpu.term_count(index_map) > _MOST_JOINT_TAPS
    return is_large or any(_is_sparse(rule) for rule in windows)


def sum_axes(x: Array, axes: Sequence[int], devices: int) -> Array:
    """`x.sum(axes, keepdims=True)` in a fixed order, where XLA may split `x` among devices."""
    static = [axis for axis in axes if isinstance(x.shape[axis], int)]
    for axis in sorted(static, key=x.shape.__getitem__, reverse=True):
        # One partial sum for each shard that the axis may have, so that no data moves.
        size = x.shape[axis]
        shards = math.gcd(size, devices)
        x = x.reshape(*x.shape[:axis], shards, size // shards, *x.shape[axis + 1 :])
        x = xla_axis.sum_axis(x, axis + 1)
    return x.sum(axes, x.dtype, keepdims=True)


def summed_weights(
    index_map: IndexMap, weights: Array, transpose: Callable[[IndexMap, Array], Array]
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
        weights = transpose(one_axis, cells)
    return weights


def divide(total: Array, weight: Array) -> Array:
    """`total / weight`, or 0 with a finite gradient where the weight is 0."""
    weight = weight.astype(total.dtype)
    return jnp.where(weight == 0, 0, total / jnp.where(weight == 0, 1, weight))


def fill_mask(index_map: IndexMap, side: Side | None = None) -> Array:
    """True for the cells that read the fill, on one side or any. Broadcasts against the cells."""
    rank = len(index_map.cell_axes)
    mask = jnp.zeros((1,) * rank, bool)
    for number, (axis, rule) in enumerate(index_map.windows.items()):
        for is_high in (False, True):
            if rule.reads_fill and side in (None, (number, is_high)):
                places = index_map.position_axis(axis), index_map.tap_axis(axis)
                is_past = xla_axis.is_past_end(rule, is_high, rank, *places)
                if rule.mesh_axis:
                    end = lax.axis_size(rule.mesh_axis) - 1 if is_high else 0
                    is_past &= lax.axis_index(rule.mesh_axis) == end
                mask |= is_past
    return mask


def replace_fill(index_map: IndexMap, side: Side | None, cells: Array, fill: Array) -> Array:
    mask = fill_mask(index_map, side)
    return move_exactly(lambda cells, fill: jnp.where(mask, fill, cells), cells, fill)


def multiply_cells(index_map: IndexMap, cells: Array, factors: Array) -> Array:
    """The product, and zero where a cell reads the fill, even by an infinite factor."""
    products = cells * factors.astype(cells.dtype)
    return jnp.where(fill_mask(index_map), 0, products) if index_map.reads_fill else products


def move_exactly(move: Callable[..., Array], *arrays: Array) -> Array:
    """Applies a function that only moves elements, so that it keeps their bits."""
    dtype = arrays[0].dtype
    # XLA widens a narrow float even to move it, which alters a NaN.
    is_at_risk = dtypes.is_key(dtype) or (dtypes.is_float(dtype) and dtype.itemsize < 4)
    return _on_bits(move, *arrays) if is_at_risk else move(*arrays)


def _on_bits(move: Callable[..., Array], *arrays: Array) -> Array:
    """Applies `move` to integers that have the arrays' bits."""
    dtype = arrays[0].dtype
    if dtypes.is_key(dtype):
        words = [jax.random.key_data(array) for array in arrays]
        moved = jax.vmap(move, in_axes=-1, out_axes=-1)(*words)
        return jax.random.wrap_key_data(moved, impl=jax.random.key_impl(arrays[0]))
    if dtypes.is_complex(dtype):
        parts = (_on_bits(move, *map(part, arrays)) for part in (lax.real, lax.imag))
        return lax.complex(*parts)
    if dtypes.is_float(dtype) and jax.dtypes.itemsize_bits(dtype) == 6:
        # No integer is as wide, but these formats have no NaN, so float32 holds each value.
        return _on_bits(move, *(array.astype(np.float32) for array in arrays)).astype(dtype)
    if dtypes.is_float(dtype):
        bits = np.dtype(f"uint{jax.dtypes.itemsize_bits(dtype)}")
        moved = move(*(lax.bitcast_convert_type(array, bits) for array in arrays))
        return lax.bitcast_convert_type(moved, dtype)
    return move(*arrays)


def _is_compact(rules: Sequence[Rule]) -> bool:
    """True if no array that has some axes extended or cut is much larger than both ends."""
    sizes, cells = [rule.size for rule in rules], [rule.taps * rule.positions for rule in rules]
    spans = [len(rule.coordinates) if isinstance(rule, Window) else 0 for rule in rules]
    return math.prod(map(max, sizes, cells, spans)) <= 2 * (math.prod(sizes) + math.prod(cells))


def _is_sparse(rule: Window) -> bool:
    return not _is_compact([rule])


def _by_growth(index_map: IndexMap) -> list[tuple[int, Rule]]:
    """The spatial axes, from the one that a gather shrinks most to the one that it grows most."""
    axes = index_map.spatial.items()
    return sorted(axes, key=lambda item: item[1].taps * item[1].positions / max(item[1].size, 1))


def _factors(index_map: IndexMap) -> dict[int, int]:
    return {
        a: rule.denominator for a, rule in index_map.spatial.items() if isinstance(rule, Nearest)
    }


def _gather(platform: str, index_map: IndexMap, image: Array, fill: Array | None = None) -> Array:
    if index_map.is_broadcast:
        return xla_axis.repeat(image, _factors(index_map))
    # A resize indexes even its whole-factor axes: XLA would repeat a gather under a broadcast.
    # On a GPU each concatenation of slices is a pass, and indexing fuses into one kernel.
    if platform != "cuda" and index_map.windows and _is_compact(list(index_map.spatial.values())):
        return _gather_windows(platform, index_map, image, fill)
    fill = jnp.zeros((), image.dtype) if fill is None else fill
    if any(rule.size == 0 for rule in index_map.spatial.values()):
        return jnp.broadcast_to(fill, index_map.cell_shape(image.shape))
    # With a spatial axis innermost, a GPU would transpose between the gathers of single axes.
    is_at_once = platform == "cuda" and index_map.rules[-1] is not None
    cells = (xla_gpu.gather if is_at_once else _index_axis_by_axis)(index_map, image)
    return jnp.where(fill_mask(index_map), fill, cells) if index_map.reads_fill else cells


def _gather_windows(platform: str, index_map: IndexMap, image: Array, fill: Array | None) -> Array:
    cells, windows = image, index_map.windows
    constant = {axis: rule for axis, rule in windows.items() if rule.mode is Mode.CONSTANT}
    if constant:
        cells = xla_axis.extend_constant(cells, constant, fill)
    order = [CellAxis(axis, False) for axis in range(image.ndim)]
    # The last axis first: it is the dearest to cut, and the array is still small.
    for axis, rule in reversed(windows.items()):
        position = order.index(CellAxis(axis, False))
        order, tap_axis = _with_tap_axis(index_map, order, axis)
        # On a CPU, indexing copies whole rows, and is faster than concatenating slices of them.
        row = [size for size in image.shape[axis + 1 :] if isinstance(size, int)]
        by_rows = platform == "cpu" and math.prod(row) * image.dtype.itemsize >= _LEAST_ROW_BYTES
        # Taps that go behind other axes would take a transposition, which fuses badly.
        if by_rows and (axis not in constant if tap_axis is None else tap_axis <= position + 1):
            cells = xla_axis.pick(
                cells, position, tap_axis, xla_axis.extended(rule) if axis in constant else rule
            )
            continue
        if axis not in constant:
            cells = xla_axis.extend(cells, position, rule)
        if tap_axis is not None:
            cells = xla_axis.cut_windows(cells, position, tap_axis, rule)
    return cells


def _with_tap_axis(
    index_map: IndexMap, order: list[CellAxis], axis: int
) -> tuple[list[CellAxis], int | None]:
    """The order of an array's axes once `axis` has got its taps, and their place, if it has any."""
    if index_map.tap_axis(axis) is None:
        return order, None
    order = sorted([*order, CellAxis(axis, True)], key=index_map.cell_axes.index)
    return order, order.index(CellAxis(axis, True))


def _index_axis_by_axis(index_map: IndexMap, image: Array) -> Array:
    cells, order = image, [CellAxis(axis, False) for axis in range(image.ndim)]
    for axis, rule in _by_growth(index_map):
        position = order.index(CellAxis(axis, False))
        order, tap_axis = _with_tap_axis(index_map, order, axis)
        cells = xla_axis.pick(cells, position, tap_axis, rule)
    return cells


def _add_readers(platform: str, index_map: IndexMap, cells: Array, dtype: DType) -> Array:
    order, rules = list(index_map.cell_axes), list(index_map.spatial.items())
    is_small_block = math.prod(_factors(index_map).values()) <= _MOST_REDUCED_TERMS
    if platform == "cuda" and index_map.is_broadcast and is_small_block:
        # A GPU's reduction fuses best, and its order does not change from run to run.
        return xla_axis.sum_blocks(cells.astype(dtype), _factors(index_map))
    is_compact = _is_compact([rule for _, rule in rules])
    dense = {
        (index_map.position_axis(axis), tap_axis): rule
        for axis, rule in index_map.windows.items()
        if (tap_axis := index_map.tap_axis(axis)) is not None
        and (rule.stride == 1 or (platform == "cuda" and not rule.is_one_to_one))
    }
    if is_compact and dense and math.prod(r.taps for r in dense.values()) <= _MOST_JOINT_TAPS:
        cells = xla_axis.add_small_windows(cells, dense, dtype)
        order = [axis for i, axis in enumerate(order) if all(i != tap for _, tap in dense)]
    elif (
        platform == "cuda"
        and is_compact
        and dense
        and xla_gpu.term_count(index_map) <= _MOST_JOINT_TAPS
    ):
        cells = xla_gpu.overlap_add(index_map, cells.astype(dtype))
        order = [axis for axis in order if not axis.is_tap]
    cells, extended = cells.astype(dtype), []
    for axis, rule in rules if is_compact else reversed(_by_growth(index_map)):
        position, tap = order.index(CellAxis(axis, False)), CellAxis(axis, True)
        tap_axis = order.index(tap) if tap in order else None
        order = [other for other in order if other != tap]
        if not isinstance(rule, Window):
            cells = xla_axis.add_nearest(cells, position, rule)
        elif not is_compact and _is_sparse(rule):
            cells = xla_axis.add_sparse(cells, position, tap_axis, rule)
        else:
            if tap_axis is not None:
                cells = xla_axis.overlap_add(cells, position, tap_axis, rule)
            if is_compact:
                extended.append((axis, rule))
            else:
                cells = xla_axis.fold_border(cells, order.index(CellAxis(axis, False)), rule)
    # The last axis first, which XLA runs up to a third faster.
    for axis, rule in reversed(extended):
        cells = xla_axis.fold_border(cells, axis, rule)
    return cells
