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
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpad import _boundary
from jaxpad._index_map import Nearest, Window

# Slices fuse and vectorise better than a gather, but each is an operation to compile.
_MOST_SLICES = 8


def extend_constant(x: Array, rules: Mapping[int, Any], fill: Array | None) -> Array:
    """Pads and crops each axis to its window rule's coordinates."""
    widths = [(0, 0, 0)] * x.ndim
    for axis, rule in rules.items():
        widths[axis] = (rule.lo, rule.coordinates.stop - rule.size, 0)
    return lax.pad(x, np.zeros((), x.dtype) if fill is None else fill, widths)


def extend(x: Array, axis: int, rule: Window) -> Array:
    """Gives the axis one element for each of the rule's coordinates, in a mode with no fill."""
    legs = list(
        itertools.islice(_boundary.legs(rule.mode, rule.size, rule.coordinates), _MOST_SLICES)
    )
    if len(legs) < _MOST_SLICES:
        parts = []
        for leg in legs:
            part = lax.slice_in_dim(x, leg.indices.start, leg.indices.stop, axis=axis)
            part = lax.rev(part, [axis]) if leg.slope < 0 else part
            parts.append(
                jnp.broadcast_to(part, (*x.shape[:axis], leg.length, *x.shape[axis + 1 :]))
            )
        return lax.concatenate(parts, axis)
    with _index_dtype(len(rule.coordinates) + abs(rule.lo) + 2 * rule.size) as dtype:
        coordinates = lax.iota(dtype, len(rule.coordinates)) - rule.lo
        return _take(x, axis, _boundary.read(rule.mode, rule.size, coordinates))


def fold_border(x: Array, axis: int, rule: Window) -> Array:
    """The transpose of `extend`."""
    coordinates = rule.coordinates
    repeat = _boundary.repetition(rule.mode, rule.size)
    if repeat and len(coordinates) > 2 * repeat.period:
        x = _pad(x, axis, coordinates.start % repeat.period, -coordinates.stop % repeat.period)
        x = sum_axis(_split(x, axis, repeat.period), axis)
        coordinates = range(repeat.period)
    terms = []
    for leg in _boundary.legs(rule.mode, rule.size, coordinates):
        if leg.first is None:
            continue
        term = lax.slice_in_dim(x, leg.offset, leg.offset + leg.length, axis=axis)
        if leg.slope == 0:
            term = lax.expand_dims(sum_axis(term, axis), [axis])
        elif leg.slope < 0:
            term = lax.rev(term, [axis])
        terms.append(_pad(term, axis, leg.indices.start, rule.size - leg.indices.stop))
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
    with _index_dtype(len(rule.coordinates) + rule.stride) as dtype:
        positions, taps = lax.iota(dtype, rule.positions), lax.iota(dtype, rule.taps)
        indices = positions[:, None] * rule.stride + taps[None] * rule.dilation
        if tap_axis <= axis:
            return jnp.moveaxis(_take(x, axis, indices.T), axis, tap_axis)
        return jnp.moveaxis(_take(x, axis, indices), axis + 1, tap_axis)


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
        x = _pad(_merge(x, extended_axis), extended_axis, 0, 0, between=lattice - 1)
    else:
        x = _add_shifted(
            _pad(x, axis, 0, 0, between=rule.stride - 1), tap_axis, axis, rule.dilation
        )
    return lax.slice_in_dim(x, 0, len(rule.coordinates), axis=extended_axis)


def add_small_windows(x: Array, windows: Mapping[tuple[int, int], Window], dtype: Any) -> Array:
    """`overlap_add` on several axes of stride 1 at once, which XLA fuses into a single pass.

    The keys are the position and the tap axis. The terms are converted to `dtype`.
    """
    terms = []
    for taps in itertools.product(*(range(rule.taps) for rule in windows.values())):
        starts, stops, widths = [0] * x.ndim, list(x.shape), [(0, 0, 0)] * x.ndim
        for ((axis, tap_axis), rule), tap in zip(windows.items(), taps, strict=True):
            starts[tap_axis], stops[tap_axis] = tap, tap + 1
            widths[axis] = (tap * rule.dilation, (rule.taps - 1 - tap) * rule.dilation, 0)
        terms.append(
            lax.pad(lax.slice(x, starts, stops).astype(dtype), np.zeros((), dtype), widths)
        )
    return lax.squeeze(functools.reduce(operator.add, terms), [tap_axis for _, tap_axis in windows])


def repeat(x: Array, factors: Mapping[int, int]) -> Array:
    """`pick_nearest` by whole factors on several axes at once, which XLA fuses best."""
    copies = [axis + number + 1 for number, axis in enumerate(sorted(factors))]
    x = lax.expand_dims(x, copies)
    sizes = dict(zip(copies, (factors[axis] for axis in sorted(factors)), strict=True))
    x = jnp.broadcast_to(x, [sizes.get(axis, size) for axis, size in enumerate(x.shape)])
    for axis in reversed(copies):
        x = _merge(x, axis - 1)
    return x


def pick_nearest(x: Array, axis: int, rule: Nearest) -> Array:
    with _index_dtype((rule.size + 1) * rule.denominator + rule.numerator) as dtype:
        return _take(x, axis, rule.read(lax.iota(dtype, rule.positions)))


def add_nearest(x: Array, axis: int, rule: Nearest) -> Array:
    """The transpose of `pick_nearest`."""
    if rule.repeats_evenly:
        return sum_axis(_split(x, axis, rule.denominator), axis + 1)
    if not rule.positions:
        return _pad(x, axis, 0, rule.size)
    most_readers = min(-(-rule.denominator // rule.numerator), rule.positions)
    with _index_dtype((rule.size + 2) * rule.denominator + rule.numerator) as dtype:
        starts = lax.iota(dtype, rule.size + 1)[:, None] * rule.denominator - rule.offset
        starts = (-(-starts // rule.numerator)).clip(0, rule.positions)
        readers = starts[:-1] + lax.iota(dtype, most_readers)[None]
        reads = readers < starts[1:]
        terms = _take(x, axis, jnp.where(reads, readers, 0))
    reads = lax.broadcast_in_dim(reads, terms.shape, (axis, axis + 1))
    return sum_axis(lax.select(reads, terms, jnp.zeros_like(terms)), axis + 1)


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
def _index_dtype(largest: int) -> Iterator[Any]:
    wide = largest >= 2**31
    with jax.enable_x64(True) if wide else contextlib.nullcontext():
        yield np.int64 if wide else np.int32


def _take(x: Array, axis: int, indices: Array) -> Array:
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
