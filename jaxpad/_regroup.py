"""The primitive of the shuffles: a gather or its transpose, with the taps merged into the channels.

A separate reshape would cost a pass under `vmap`, because JAX moves a mapped axis to the front to
reshape. Both of this primitive's arrays have the image's axes, and the same sharding.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, xla

from jaxpad import _lowering, _sharding
from jaxpad._index_map import IndexMap
from jaxpad._kernel import Kernels
from jaxpad._routes import Preference

regroup_p = Primitive("jaxpad_regroup")


def regroup(
    x: Array, index_map: IndexMap, channel_axis: int, wish: Preference, *, gathers: bool
) -> Array:
    """The map's taps lie next to the channels, and its windows tile the image."""
    if not index_map.spatial:
        return x
    aval = jax.typeof(x)
    parts, whole = _sharding.partitions(aval), list(index_map.spatial)
    channels = x.shape[channel_axis] // (1 if gathers else math.prod(_block(index_map)))
    shards = _sharding.shard_count(aval, parts[channel_axis])
    if index_map.cell_axes[channel_axis].is_tap or (shards > 1 and channels % shards):
        whole.append(channel_axis)  # data would move between its shards
    params = {"index_map": index_map, "channel_axis": channel_axis, "gathers": gathers}
    result = regroup_p.bind(_sharding.reshard(x, dict.fromkeys(whole)), wish=wish, **params)
    return _sharding.reshard(result, {axis: parts[axis] for axis in whole})


def _block(index_map: IndexMap) -> list[int]:
    return [index_map.spatial[axis].taps for axis, is_tap in index_map.cell_axes if is_tap]


def _result_type(x: Any, *, index_map: IndexMap, channel_axis: int, gathers: bool, **_: Any) -> Any:
    shape, taps = list(x.shape), math.prod(_block(index_map))
    for axis, rule in index_map.spatial.items():
        shape[axis] = rule.positions if gathers else rule.size
    shape[channel_axis] = shape[channel_axis] * taps if gathers else shape[channel_axis] // taps
    return x.update(shape=tuple(shape))


def _implement(
    kernels: Kernels | None, x: Array, *, index_map: IndexMap, channel_axis: int, gathers: bool
) -> Array:
    block = _block(index_map)
    if gathers:
        cells = _lowering.gather(kernels, x, index_map=index_map)
        return lax.collapse(cells, channel_axis, channel_axis + len(block) + 1)
    shape = list(x.shape)
    shape[channel_axis] //= math.prod(block)
    cells = x.reshape(index_map.cell_shape(tuple(shape)))
    return _lowering.gather_transpose(kernels, cells, index_map=index_map)


def _batch(
    operands: Sequence[Array],
    axes: Sequence[int],
    *,
    index_map: IndexMap,
    channel_axis: int,
    **params: Any,
) -> tuple[Array, int]:
    (axis,) = axes
    is_before = axis <= channel_axis
    index_map, _ = index_map.with_cell_axis(axis if is_before else axis + len(_block(index_map)))
    channel_axis += is_before
    return regroup_p.bind(*operands, index_map=index_map, channel_axis=channel_axis, **params), axis


regroup_p.def_impl(functools.partial(xla.apply_primitive, regroup_p))
regroup_p.def_abstract_eval(_result_type)
ad.deflinear2(
    regroup_p, lambda g, _, *, gathers, **params: [regroup_p.bind(g, gathers=not gathers, **params)]
)
batching.primitive_batchers[regroup_p] = _batch
_lowering.register(regroup_p, _implement)
