"""Each index rule and its transpose along one axis, in plain `lax`.

No sum here depends on XLA's order of reduction, which changes with the core count, and the
program grows at most with the logarithm of a window or a width.
"""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpad import _jax
from jaxpad._core import boundary
from jaxpad._core.dtypes import DType
from jaxpad._core.rules import FloatNearest, Nearest, Rule, Window

# Slices fuse and vectorise better than a gather of elements, but each is an operation to compile.
_MOST_SLICES = 8


def extend_constant(x: Array, rules: Mapping[int, Window], fill: Array | None) -> Array:
    """Pads and crops each axis to its window rule's coordinates."""
    widths = [(0, 0, 0)] * x.ndim
    for axis, rule in rules.items():
        widths[axis] = (rule.lo, rule.hi, 0)
    return lax.pad(x, np.zeros((), x.dtype) if fill is None else fill, widths)


def extend(x: Array, axis: int, rule: Window) -> Array:
    """Gives the axis one element for each of the rule's coordinates, in a mode with no fill."""
    segments = list(
        itertools.islice(boundary.segments(rule.mode, rule.size, rule.coordinates), _MOST_SLICES)
    )
    if len(segments) < _MOST_SLICES:
        parts = []
        for segment in segments:
            part = lax.slice_in_dim(x, segment.indices.start, segment.indices.stop, axis=axis)
            part = lax.rev(part, [axis]) if segment.slope < 0 else part
            parts.append(
                jnp.broadcast_to(part, (*x.shape[:axis], segment.length, *x.shape[axis + 1 :]))
            )
        return lax.concatenate(parts, axis)
    return pick(x, axis, None, Window(rule.size, len(rule.coordinates), lo=rule.lo, mode=rule.mode))


def fold_border(x: Array, axis: int, rule: Window) -> Array:
    """The transpose of `extend`."""
    coordinates = rule.coordinates
    repeat = boundary.repetition(rule.mode, rule.size)
    if repeat and len(coordinates) > 2 * repeat.period:
        x = _pad(x, axis, coordinates.start % repeat.period, -coordinates.stop % repeat.period)
        x = sum_axis(_split(x, axis, repeat.period), axis)
        coordinates = range(repeat.period)
    terms = []
    for segment in boundary.segments(rule.mode, rule.size, coordinates):
        if segment.first is None:
            continue
        term = lax.slice_in_dim(x, segment.offset, segment.offset + segment.length, axis=axis)
        if segment.slope == 0:
            term = lax.expand_dims(sum_axis(term, axis), [axis])
        elif segment.slope < 0:
            term = lax.rev(term, [axis])
        terms.append(_pad(term, axis, segment.indices.start, rule.size - segment.indices.stop))
    if not terms:
        return _pad(lax.slice_in_dim(x, 0, 0, axis=axis), axis, 0, rule.size)
    return functools.reduce(operator.add, terms)


def cut_windows(x: Array, axis: int, tap_axis: int, rule: Window) -> Array:
    """Turns an extended axis into positions, and inserts the taps at `tap_axis`."""
    if rule.dilation == 1 and rule.stride == rule.taps:
        return jnp.moveaxis(_split(x, axis, rule.taps), axis + 1, tap_axis)
    if rule.taps <= _MOST_SLICES:
        length = (rule.positions - 1) * rule.stride + 1
        starts = range(0, rule.taps * rule.dilation, rule.dilation)
        slices = [lax.slice_in_dim(x, at, at + length, rule.stride, axis) for at in starts]
        return jnp.stack(slices, tap_axis)
    return pick(x, axis, tap_axis, extended(rule))


def extended(rule: Window) -> Window:
    """The same windows over an axis that has already been extended."""
    return Window(len(rule.coordinates), rule.positions, rule.taps, rule.stride, rule.dilation)


def overlap_add(x: Array, axis: int, tap_axis: int, rule: Window) -> Array:
    """The transpose of `cut_windows`, for position and tap axes in any places."""
    lattice = math.gcd(rule.stride, rule.dilation)
    phases = rule.stride // lattice
    # Taps that lie `phases` apart land on the same coordinates, some positions further on.
    if rule.taps > phases:
        x = _split(_pad(x, tap_axis, 0, -rule.taps % phases), tap_axis, phases)
        x = _add_shifted(x, tap_axis, axis + (axis > tap_axis), rule.dilation // lattice)
    extended_axis = axis - (axis > tap_axis)
    if rule.dilation == lattice:
        x = jnp.moveaxis(
            _pad(x, tap_axis, 0, phases - x.shape[tap_axis]), tap_axis, extended_axis + 1
        )
        x = _merge(x, extended_axis)
    else:
        # No two of the taps that are left overlap, so each coordinate picks its one reader.
        steps = Window(0, x.shape[axis], x.shape[tap_axis], phases, rule.dilation // lattice)
        x = _merge(jnp.moveaxis(x, tap_axis, extended_axis + 1), extended_axis)
        with readers(steps, 0) as (tap, position, exists):
            x = _take_or_zero(x, extended_axis, position * steps.taps + tap, exists)
    x = _pad(x, extended_axis, 0, 0, between=lattice - 1)
    return lax.slice_in_dim(x, 0, len(rule.coordinates), axis=extended_axis)


@contextlib.contextmanager
def readers(rule: Window, number: int) -> Iterator[tuple[Array, Array, Array]]:
    """For each coordinate, the tap and position of its reader `number`, and whether it has one."""
    lattice = math.gcd(rule.stride, rule.dilation)
    phases, span = rule.stride // lattice, len(rule.coordinates)
    with index_dtype(2 * span + rule.stride * max(rule.stride, rule.dilation)) as dtype:
        coordinates = lax.iota(dtype, span)
        inverse = pow(rule.dilation // lattice, -1, phases)
        tap = coordinates // lattice % phases * inverse % phases + number * phases
        position, off = divmod(coordinates - tap * rule.dilation, rule.stride)
        yield (
            tap,
            position,
            (off == 0) & (tap < rule.taps) & (position >= 0) & (position < rule.positions),
        )


def add_sparse(x: Array, axis: int, tap_axis: int | None, rule: Window) -> Array:
    """The transpose of `pick`, with no array as long as the padding between sparse windows."""
    if tap_axis is not None:
        axis -= axis > tap_axis
        x = _merge(jnp.moveaxis(x, tap_axis, axis + 1), axis)
    with _coordinates(rule, 2, 0, 1) as coordinates:
        indices = coordinates.ravel()
        if rule.mode is not boundary.Mode.CONSTANT:
            indices = boundary.read(rule.mode, rule.size, indices)
        places = lax.iota(indices.dtype, indices.size)
        indices, order = lax.sort_key_val(indices, places)

        # Each index's readers are now neighbours. Running sums leave their total in the last.
        def add_earlier(level: Array, x: Array) -> Array:
            earlier = places - (1 << level).astype(places.dtype)
            return x + _take_or_zero(
                x, axis, earlier, (earlier >= 0) & (indices[earlier] == indices)
            )

        x = lax.fori_loop(0, (indices.size - 1).bit_length(), add_earlier, take(x, axis, order))
        wanted = lax.iota(indices.dtype, rule.size)
        last = jnp.searchsorted(indices, wanted, side="right") - 1
        return _take_or_zero(x, axis, last, (last >= 0) & (indices[last] == wanted))


def add_small_windows(x: Array, windows: Mapping[tuple[int, int], Window], dtype: DType) -> Array:
    """`overlap_add` on several axes at once, which XLA fuses into a single pass.

    The keys are the position and the tap axis. The terms are converted to `dtype`.
    """
    terms = []
    for taps in itertools.product(*(range(rule.taps) for rule in windows.values())):
        starts, stops, widths = [0] * x.ndim, list(x.shape), [(0, 0, 0)] * x.ndim
        for ((axis, tap_axis), rule), tap in zip(windows.items(), taps, strict=True):
            starts[tap_axis], stops[tap_axis] = tap, tap + 1
            widths[axis] = (
                tap * rule.dilation,
                (rule.taps - 1 - tap) * rule.dilation,
                rule.stride - 1,
            )
        terms.append(
            lax.pad(lax.slice(x, starts, stops).astype(dtype), np.zeros((), dtype), widths)
        )
    return lax.squeeze(functools.reduce(operator.add, terms), [tap_axis for _, tap_axis in windows])


def repeat(x: Array, factors: Mapping[int, int]) -> Array:
    """`pick` by whole factors on several axes at once, which XLA fuses best."""
    copies = [axis + number + 1 for number, axis in enumerate(sorted(factors))]
    x = lax.expand_dims(x, copies)
    sizes = dict(zip(copies, (factors[axis] for axis in sorted(factors)), strict=True))
    x = jnp.broadcast_to(x, [sizes.get(axis, size) for axis, size in enumerate(x.shape)])
    for axis in reversed(copies):
        x = _merge(x, axis - 1)
    return x


def sum_blocks(x: Array, factors: Mapping[int, int]) -> Array:
    """The transpose of `repeat`, as one reduction."""
    for axis in sorted(factors, reverse=True):
        x = _split(x, axis, factors[axis])
    return x.sum([axis + number + 1 for number, axis in enumerate(sorted(factors))], x.dtype)


def read_indices(rule: Rule, rank: int, axis: int, tap_axis: int | None) -> Array:
    """What each cell reads, laid out as by `_coordinates`. The fill counts as an end."""
    if isinstance(rule, Window):
        with _coordinates(rule, rank, axis, tap_axis) as found:
            return boundary.read(rule.mode, rule.size, found) if rule.overhangs else found
    with index_dtype(_largest_product(rule)) as dtype:
        if isinstance(rule, FloatNearest):
            found = jnp.asarray(rule.read(np.arange(rule.positions)), dtype)
        else:
            found = lax.iota(dtype, rule.positions) * rule.numerator + rule.offset
            found = (found // rule.denominator).clip(max=rule.size - 1)
        return lax.expand_dims(found, [i for i in range(rank) if i != axis])


def pick(x: Array, axis: int, tap_axis: int | None, rule: Rule) -> Array:
    """Any rule, by indexing. The taps go in at `tap_axis`."""
    if tap_axis is None:
        return take(x, axis, read_indices(rule, 1, 0, None))
    taps_lead = tap_axis <= axis
    x = take(x, axis, read_indices(rule, 2, int(taps_lead), int(not taps_lead)))
    return jnp.moveaxis(x, axis + (not taps_lead), tap_axis)


def is_past_end(rule: Window, is_high: bool, rank: int, axis: int, tap_axis: int | None) -> Array:
    with _coordinates(rule, rank, axis, tap_axis) as coordinates:
        return coordinates >= rule.size if is_high else coordinates < 0


def add_nearest(x: Array, axis: int, rule: Nearest | FloatNearest) -> Array:
    """The transpose of `pick`."""
    if isinstance(rule, Nearest) and rule.repeats_evenly:
        return sum_axis(_split(x, axis, rule.denominator), axis + 1)
    if not rule.positions:
        return _pad(x, axis, 0, rule.size)
    with index_dtype(_largest_product(rule)) as dtype:
        # The first position that reads each index. Those from `end` on read past the last.
        if isinstance(rule, Nearest):
            most_readers = min(-(-rule.denominator // rule.numerator), rule.positions)
            end = min(
                -((rule.offset - rule.size * rule.denominator) // rule.numerator), rule.positions
            )
            starts = rule.offset - lax.iota(dtype, rule.size + 1) * rule.denominator
            starts = (-(starts // rule.numerator)).clip(0, rule.positions)
        else:
            table = np.searchsorted(rule.read(np.arange(rule.positions)), np.arange(rule.size + 1))
            most_readers = int(np.diff(table[:-1]).max(initial=1))
            end = table[-1] = min(int(table[-2]) + most_readers, rule.positions)
            starts = jnp.asarray(table, dtype)
        readers = starts[:-1, None] + lax.iota(dtype, most_readers)[None]
        total = sum_axis(_take_or_zero(x, axis, readers, readers < starts[1:, None]), axis + 1)
    if end < rule.positions:
        rest = sum_axis(lax.slice_in_dim(x, max(end, 0), None, axis=axis), axis)
        total += _pad(lax.expand_dims(rest, [axis]), axis, rule.size - 1, 0)
    return total


def _largest_product(rule: Nearest | FloatNearest) -> int:
    if isinstance(rule, FloatNearest):
        return 2 * (rule.positions + rule.size)
    return (rule.size + 2) * rule.denominator + (rule.positions + 1) * rule.numerator


def sum_axis(x: Array, axis: int) -> Array:
    """`x.sum(axis)` in a fixed order."""
    return _add_shifted(x, axis, axis, 0)


def _add_shifted(x: Array, axis: int, shifted_axis: int, shift: int) -> Array:
    """Sums over `axis`, with term i moved by `i * shift`. The result may end in spare zeros."""
    if x.shape[axis] == 0:
        x = _pad(x, axis, 0, 1)
    while (count := x.shape[axis]) > 1:
        radix = min(count, _MOST_SLICES)
        terms = []
        for i in range(radix):
            term = lax.slice_in_dim(x, i, count, radix, axis)
            term = _pad(term, axis, 0, -(-count // radix) - term.shape[axis])
            terms.append(_pad(term, shifted_axis, i * shift, (radix - 1 - i) * shift))
        x, shift = functools.reduce(operator.add, terms), shift * radix
    return lax.squeeze(x, [axis])


@contextlib.contextmanager
def index_dtype(largest: int) -> Iterator[DType]:
    wide = largest >= 2**31
    with jax.enable_x64(True) if wide else contextlib.nullcontext():
        yield np.dtype(np.int64 if wide else np.int32)


@contextlib.contextmanager
def _coordinates(rule: Window, rank: int, axis: int, tap_axis: int | None) -> Iterator[Array]:
    """Each cell's coordinate, in an array of `rank` axes that has size 1 on the others."""
    shape = [
        rule.positions if i == axis else rule.taps if i == tap_axis else 1 for i in range(rank)
    ]
    with index_dtype(len(rule.coordinates) + abs(rule.lo) + 2 * rule.size + rule.stride) as dtype:
        coordinates = lax.broadcasted_iota(dtype, shape, axis) * rule.stride - rule.lo
        if tap_axis is not None:
            coordinates += lax.broadcasted_iota(dtype, shape, tap_axis) * rule.dilation
        yield coordinates


def _take_or_zero(x: Array, axis: int, indices: Array, exists: Array) -> Array:
    taken = take(x, axis, jnp.where(exists, indices, 0))
    exists = lax.broadcast_in_dim(exists, taken.shape, range(axis, axis + exists.ndim))
    return lax.select(exists, taken, jnp.zeros_like(taken))


def take(x: Array, axis: int, indices: Array) -> Array:
    with _jax.keeping_dtypes(indices):
        return x.at[(*itertools.repeat(slice(None), axis), indices)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )


def _pad(x: Array, axis: int, lo: int, hi: int, between: int = 0) -> Array:
    if not (lo or hi or between):
        return x
    widths = [(lo, hi, between) if i == axis else (0, 0, 0) for i in range(x.ndim)]
    return lax.pad(x, np.zeros((), x.dtype), widths)


def _split(x: Array, axis: int, inner: int) -> Array:
    return x.reshape((*x.shape[:axis], x.shape[axis] // inner, inner, *x.shape[axis + 1 :]))


def _merge(x: Array, axis: int) -> Array:
    return lax.collapse(x, axis, axis + 2)
