"""Forms that index all spatial axes at once, which XLA fuses into one kernel on a GPU."""

import functools
import itertools
import math
import operator

import jax.numpy as jnp
from jax import Array, lax

from jaxpad import _jax
from jaxpad._backends import xla_axis
from jaxpad._core.index_map import IndexMap


def _reader_counts(index_map: IndexMap) -> list[int]:
    rules = index_map.windows.values()
    return [-(-rule.taps * math.gcd(rule.stride, rule.dilation) // rule.stride) for rule in rules]


def term_count(index_map: IndexMap) -> int:
    """The most windows that overlap at one coordinate."""
    return math.prod(_reader_counts(index_map))


def gather(index_map: IndexMap, image: Array) -> Array:
    spatial = index_map.spatial
    places = [i for i, (axis, _) in enumerate(index_map.cell_axes) if axis in spatial]
    parts = []
    for axis, rule in spatial.items():
        tap_axis = index_map.tap_axis(axis)
        at = (
            places.index(index_map.position_axis(axis)),
            None if tap_axis is None else places.index(tap_axis),
        )
        parts.append(xla_axis.read_indices(rule, len(places), *at))
    others = tuple(i for i in range(len(index_map.cell_axes)) if i not in places)
    return _take_points(image, dict(zip(spatial, parts, strict=True)), others)


def overlap_add(index_map: IndexMap, cells: Array) -> Array:
    """Sums the windows onto the padded axes, with one gather for each term."""
    windows, rank = index_map.windows, len(index_map.rules)
    places = [i for i, (axis, _) in enumerate(index_map.cell_axes) if axis in windows]
    others = tuple(axis for axis in range(rank) if axis not in windows)
    terms = []
    for numbers in itertools.product(*map(range, _reader_counts(index_map))):
        parts, exists = dict[int | None, Array](), jnp.ones((1,) * rank, bool)
        for i, ((axis, rule), number) in enumerate(zip(windows.items(), numbers, strict=True)):
            with xla_axis.readers(rule, number) as (tap, position, found):
                for place, index in (
                    (index_map.tap_axis(axis), tap),
                    (index_map.position_axis(axis), position),
                ):
                    spare = [j for j in range(len(windows)) if j != i]
                    parts[place] = lax.expand_dims(jnp.where(found, index, 0), spare)
                exists &= lax.expand_dims(found, [j for j in range(rank) if j != axis])
        term = _take_points(cells, {place: parts[place] for place in places}, others)
        terms.append(jnp.where(exists, term, jnp.zeros_like(term)))
    return functools.reduce(operator.add, terms)


def _take_points(x: Array, indices: dict[int, Array], others: tuple[int, ...]) -> Array:
    """`indices` holds ascending axes. The axes that it lacks go to `others` in the result."""
    numbers = lax.GatherDimensionNumbers(others, tuple(indices), tuple(indices))
    sizes = [1 if axis in indices else size for axis, size in enumerate(x.shape)]
    with _jax.keeping_dtypes(*indices.values()):
        widest = max((part.dtype for part in indices.values()), key=lambda dtype: dtype.itemsize)
        parts = jnp.broadcast_arrays(*(part.astype(widest) for part in indices.values()))
        return lax.gather(x, jnp.stack(parts, -1), numbers, sizes, mode="promise_in_bounds")
